"""A plain reduction for each statistic, which XLA can fuse with a gradient on a GPU."""

import math

import jax
import jax.numpy as jnp

from jax_nppstats._core.shapes import Shape, is_static
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.statistics import Statistic, Totals, Values

_LEAST_RUN = 32
_LONG_ROW = 512
_MANY_CHANNELS = 16


def first_axes(call: Comparison) -> Shape:
    """What to reduce first, if anything.

    Interleaved channels that are kept apart need that to keep all lanes reading, and a row of small
    integers adds up in 32 bits.
    """
    layout = call.layout
    if not is_static(layout.shape):
        return ()
    if call.keeps_last_axis:
        axes = (-2, -3) if layout.channels >= _MANY_CHANNELS else (-3,)
        return next(((axis,) for axis in axes if layout.shape[axis] >= _LEAST_RUN), ())
    row = (-1,) if layout.planar else (-2, -1)
    is_long = math.prod(layout.shape[axis] for axis in row) >= _LONG_ROW
    return row if is_long and call.has_small_integers and call.is_flat else ()


def fits_32_bits(call: Comparison, statistic: Statistic) -> bool:
    """Whether the first reduction is of integers, and exact in uint32."""
    if statistic.term == "relative" or "weights" in call.operands or not call.has_small_integers:
        return False
    first, layout = first_axes(call), call.layout
    run = (
        math.prod(layout.shape[k] for k in first)
        if first
        else call.values_per_result(layout.pixels)
    )
    largest = (256**call.dtype.itemsize - 1) ** (2 if statistic.reduction == "squares" else 1)
    return statistic.reduction == "max" or (is_static([run]) and run * largest < 2**32)


def _operands(call: Comparison, statistic: Statistic, values: Values) -> jax.Array:
    terms = statistic.terms(values)
    if fits_32_bits(call, statistic):
        return terms * terms if statistic.reduction == "squares" else terms
    return terms if statistic.reduction == "max" else statistic.operands(terms, values)


def _total(call: Comparison, statistic: Statistic, operands: jax.Array) -> jax.Array:
    if first := first_axes(call):
        lines = jax.lax.optimization_barrier(statistic.merge(operands, first))
        operands = jnp.expand_dims(lines.astype(jnp.float64), first)
    if call.separates_channels:
        return statistic.merge(operands, call.layout.pixel_axes)
    return statistic.merge(operands, call.layout.axes)[..., None]


def totals(call: Comparison, statistics: list[Statistic], values: Values) -> Totals:
    values = jax.tree.map(call.selected, values)
    operands = [_operands(call, s, values) for s in statistics]
    is_pair_of_sums = len(operands) == 2 and all(
        s.reduction != "max" and one.dtype == jnp.float64 and one.shape == operands[0].shape
        for s, one in zip(statistics, operands, strict=True)
    )
    if is_pair_of_sums and call.keeps_last_axis and first_axes(call) == (-2,):
        # XLA has room for one float64 sum in such a pass. Side by side, two find ref in the cache.
        lines = jax.lax.optimization_barrier(jnp.stack(operands, -3).sum(-2))
        return dict(zip(statistics, jnp.unstack(lines.sum(-3), axis=-2), strict=True))
    pairs = zip(statistics, operands, strict=True)
    return {s: _total(call, s, one).astype(jnp.float64) for s, one in pairs}
