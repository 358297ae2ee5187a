"""Lays a few long rows over each other first, which a CPU vectorises across many channels."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._core.storage import stored
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.statistics import Statistic, Totals, Values
from jax_nppstats._pointwise.xla import cores


def _total(call: Comparison, statistic: Statistic, values: Values, step_bytes: int) -> jax.Array:
    terms = cores.on_every_core(statistic.terms(values), step_bytes)
    rows = jnp.unstack(statistic.operands(terms, values), axis=call.batch_rank)
    row = functools.reduce(statistic.step, rows)
    by_pixel = (*row.shape[: call.batch_rank], call.layout.width, len(call.channels))
    row = stored(row).reshape(by_pixel)
    (total,) = cores.reduce([row], [statistic.step], [-2], row.dtype.itemsize)
    return statistic.total(total, terms)


def totals(call: Comparison, statistics: list[Statistic], values: Values) -> Totals:
    # Twice, because XLA bills a call on a part of the images for the whole of them.
    step_bytes = 2 * cores.bytes_read(call, values)
    values = jax.tree.map(call.selected, values)
    if values.keep is None:  # Then the vectors can run on across pixels.
        values = jax.tree.map(lambda image: lax.collapse(image, image.ndim - 2), values)
    return {statistic: _total(call, statistic, values, step_bytes) for statistic in statistics}
