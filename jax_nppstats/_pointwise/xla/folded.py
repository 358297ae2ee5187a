"""Lays a few long rows over each other first, which a CPU vectorises across many channels."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._pointwise.request import Call
from jax_nppstats._pointwise.statistics import Statistic, Totals, as_bits, take
from jax_nppstats._pointwise.xla import cores, terms


def _total(call: Call, statistic: Statistic, images: list[jax.Array]) -> jax.Array:
    term = terms.magnitude(statistic.source, images[0], images[-1], call.keep)
    # Twice, because XLA bills a call on a part of the images for the whole of them.
    term = cores.spread(term, 2 * cores.bytes_read(call, images))
    is_peak = statistic.reduction == "max"
    values = as_bits(term) if is_peak else terms.summand(call, statistic, term)
    step = lax.max if is_peak else lax.add

    row = functools.reduce(step, jnp.unstack(values, axis=call.batch_rank))
    by_pixel = (*row.shape[: call.batch_rank], call.layout.width, len(call.request.channels))
    row = lax.optimization_barrier(row).reshape(by_pixel)
    (total,) = cores.reduce([row], [step], [-2], row.dtype.itemsize)
    return (total.view(term.dtype) if is_peak else total).astype(jnp.float64)


def totals(call: Call, statistics: list[Statistic], images: list[jax.Array]) -> Totals:
    images = [take(image, call.request.channels) for image in images]
    if call.mask is None:  # Then the vectors can run on across pixels.
        images = [lax.collapse(image, image.ndim - 2) for image in images]
    return {statistic: _total(call, statistic, images) for statistic in statistics}
