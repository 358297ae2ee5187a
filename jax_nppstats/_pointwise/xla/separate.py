"""A plain reduction for each statistic, which XLA can fuse with a gradient on a GPU."""

import math

import jax
import jax.numpy as jnp

from jax_nppstats._core.shapes import Shape, is_static
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.statistics import Statistic, Totals, Values
from jax_nppstats._pointwise.xla import rows

_SHORT_ROW = 64
_MANY_CHANNELS = 16


def first_axes(call: Comparison) -> Shape:
    """What to reduce first, if anything.

    Interleaved channels that are kept apart need that to keep all lanes reading, and a row of small
    integers adds up in 32 bits. In a gradient's pass, the runs that XLA would cut by itself take so
    many registers to index that too few threads are left to hide the reads.
    """
    layout = call.layout
    if not is_static(layout.shape):
        return ()
    if call.keeps_last_axis:
        axes = (-2, -3) if layout.channels >= _MANY_CHANNELS else (-3,)
        return next(((axis,) for axis in axes if layout.shape[axis] >= rows.LEAST_RUN), ())
    row = (-1,) if layout.planar else (-2, -1)
    length = math.prod(layout.shape[axis] for axis in row)
    if call.settings.shares_gradients_pass:
        return row if length >= _SHORT_ROW else ()
    return row if call.has_small_integers and call.is_flat and rows.are_long(call) else ()


def fits_32_bits(call: Comparison, statistic: Statistic) -> bool:
    """Whether the first reduction is of integers, and exact in uint32."""
    if statistic.term == "relative" or not call.sums_integers:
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
    return {s: _total(call, s, _operands(call, s, values)).astype(jnp.float64) for s in statistics}
