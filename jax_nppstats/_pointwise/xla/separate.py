"""A plain reduction for each statistic, which XLA can fuse with a gradient on a GPU."""

import jax
import jax.numpy as jnp

from jax_nppstats._pointwise.request import Call
from jax_nppstats._pointwise.statistics import Statistic, Totals, take
from jax_nppstats._pointwise.xla import terms
from jax_nppstats._primitive import is_static

_LEAST_RUN = 32
_MANY_CHANNELS = 16


def first_axis(call: Call) -> int | None:
    """The pixel axis to reduce first, so that interleaved channels keep all lanes reading."""
    layout = call.layout
    if not call.keeps_last_axis or not is_static(layout.shape):
        return None
    axes = (-2, -3) if layout.channels >= _MANY_CHANNELS else (-3,)
    return next((axis for axis in axes if layout.shape[axis] >= _LEAST_RUN), None)


def fits_32_bits(call: Call, statistic: Statistic) -> bool:
    """Whether the first reduction is of integers, and exact in uint32."""
    if statistic.source == "relative" or not terms.has_small_integers(call):
        return False
    axis, layout = first_axis(call), call.layout
    run = call.values_per_result(layout.pixels) if axis is None else layout.shape[axis]
    largest = (256**call.dtype.itemsize - 1) ** (2 if statistic.reduction == "squares" else 1)
    return statistic.reduction == "max" or (is_static([run]) and run * largest < 2**32)


def _total(call: Call, statistic: Statistic, x: jax.Array, ref: jax.Array) -> jax.Array:
    term = terms.magnitude(statistic.source, x, ref, call.keep)
    if fits_32_bits(call, statistic):
        term = term * term if statistic.reduction == "squares" else term
    elif statistic.reduction != "max":
        term = terms.summand(call, statistic, term)
    if not call.separates_channels:
        return statistic.merge(term, (-3, -2, -1))[..., None]
    if (axis := first_axis(call)) is None:
        return statistic.merge(term, call.layout.pixel_axes)
    lines = jax.lax.optimization_barrier(statistic.merge(term, axis))
    return statistic.merge(lines.astype(jnp.float64), -2)


def totals(call: Call, statistics: list[Statistic], images: list[jax.Array]) -> Totals:
    images = [take(image, call.request.channels, call.layout.channel_axis) for image in images]
    return {s: _total(call, s, images[0], images[-1]).astype(jnp.float64) for s in statistics}
