"""Resizing and its transpose in plain JAX. Both are gathers, so neither needs atomics."""

import functools
import itertools
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from jax_nppstats._core.call import Call
from jax_nppstats._core.dtypes import convert, working_dtype
from jax_nppstats._core.shapes import Shape
from jax_nppstats._core.storage import stored
from jax_nppstats._resize.settings import Settings
from jax_nppstats._resize.taps import FILL, Taps, taps_along

_MOST_UNROLLED_TAPS = 20
_MOST_FUSED_TAPS = 12
_MANY_CHANNELS, _MOST_TAP_PAIRS = 128, 16  # For these, a GPU is faster with no pass between.


def _along(values: np.ndarray, axis: int) -> np.ndarray:
    return values.reshape(values.shape + (1,) * (-1 - axis))


def _blend(
    image: jax.Array, taps: Taps, axis: int, settings: Settings, dtype: np.dtype
) -> jax.Array:
    def read(pixels: np.ndarray) -> jax.Array:
        # The barrier keeps XLA from spending seconds on folding a constant image.
        indices = jax.lax.optimization_barrier(jnp.asarray(pixels))
        values = convert(jnp.take(image, indices, axis, mode="clip"), dtype)
        is_fill = _along(pixels == FILL, axis)
        return jnp.where(is_fill, settings.fill, values) if is_fill.any() else values

    def half(values: jax.Array) -> jax.Array:
        return jnp.where(jnp.isfinite(values), 0.5 * values, 0)

    def weighted(values: jax.Array, weights: np.ndarray) -> jax.Array:
        products = _along(weights, axis).astype(dtype) * values
        return products if weights.all() else jnp.where(_along(weights != 0, axis), products, 0)

    # A long list is cut into parts, which are summed side by side, so the program stays small.
    parts = math.ceil(taps.most / _MOST_UNROLLED_TAPS)
    length = math.ceil(taps.most / parts)
    pixels, weights = taps.lists(parts * length)
    heaviest_first = np.argsort(-weights, kind="stable")
    pixels, weights = (np.take_along_axis(a, heaviest_first, 1) for a in (pixels, weights))
    pixels = np.where(weights == 0, 0, pixels)  # One pixel is cheaper to read in vain than many.
    values = list(map(read, pixels.reshape(-1, length).T))
    # Differences from the heaviest tap keep flat images exactly flat. Halved, none can overflow.
    if has_pivots := taps.most > 1 and not settings.transposed:
        pivots = half(values[0] if parts == 1 else read(pixels[:, 0].repeat(parts)))
        values = [0.5 * one - pivots for one in values]
    total = functools.reduce(jnp.add, map(weighted, values, weights.reshape(-1, length).T))
    if parts > 1:
        before, after = total.shape[:axis], total.shape[axis:][1:]
        total = stored(total)  # A CPU fuses no gather with a reduction.
        total = total.reshape(*before, taps.size, parts, *after).sum(axis)
    if not has_pivots:
        return total
    return 2 * (total + (pivots if parts == 1 else half(read(pixels[:, 0]))))


def _blend_both(image: jax.Array, rows: Taps, columns: Taps, dtype: np.dtype) -> jax.Array:
    """Of interleaved images, with no fill and no pivot: one gather for each pair of taps."""
    width, flat = image.shape[-2], jax.lax.collapse(image, image.ndim - 3, image.ndim - 1)

    def taps_of(taps: Taps) -> Iterator[tuple[jax.Array, jax.Array]]:
        pixels, weights = taps.lists()
        return zip(*jax.lax.optimization_barrier((pixels.T, weights.T.astype(dtype))), strict=True)

    def term(down: tuple[jax.Array, ...], across: tuple[jax.Array, ...]) -> jax.Array:
        values = jnp.take(flat, jnp.add.outer(down[0] * width, across[0]), -2, mode="clip")
        weights = jnp.outer(down[1], across[1]).reshape(
            (1,) * (image.ndim - 3) + (rows.size, -1, 1)
        )
        return jnp.where(weights != 0, weights * convert(values, dtype), 0)

    pairs = itertools.product(taps_of(rows), taps_of(columns))
    return functools.reduce(jnp.add, itertools.starmap(term, pairs))


def _nearest(image: jax.Array, settings: Settings, axes: Shape) -> jax.Array:
    """Working an index out is a little faster than waiting for it from a table."""
    for n, m, axis in zip(settings.source, settings.target, axes, strict=True):
        outputs = jnp.arange(m, dtype=jnp.uint32 if 2 * n * m < 2**32 else jnp.uint64)
        numerator, denominator = settings.filter.coordinates(n, m, outputs)
        image = jnp.take(image, numerator // denominator, axis, mode="clip")
    return image


def _saturated(values: jax.Array, dtype: np.dtype) -> jax.Array:
    if dtype == np.bool_:
        return values > 0.5
    # XLA's conversion stops at an integer type's limits.
    return (values if jnp.issubdtype(dtype, jnp.floating) else jnp.round(values)).astype(dtype)


def compute(call: Call[Settings]) -> list[jax.Array]:
    settings, (image,), layout = call.settings, call.images, call.layout
    if settings.only_picks:
        return [_nearest(image, settings, layout.pixel_axes)]
    rows, columns = (taps_along(axis, settings) for axis in (0, 1))
    blends = settings.transposed or any((taps.weights != 1).any() for taps in (rows, columns))
    dtype = working_dtype([image]) if blends else image.dtype

    is_wide = call.on_cuda and not layout.planar and layout.channels >= _MANY_CHANNELS
    if settings.transposed and is_wide and rows.most * columns.most <= _MOST_TAP_PAIRS:
        return [_blend_both(image, rows, columns, dtype).astype(call.dtype)]

    def across(image: jax.Array) -> jax.Array:
        return _blend(image, columns, layout.pixel_axes[1], settings, dtype)

    def down(image: jax.Array) -> jax.Array:
        if call.on_cuda:
            return _blend(image, rows, layout.pixel_axes[0], settings, dtype)
        # With a row as one axis, a CPU can vectorise along it.
        axis = image.ndim + layout.pixel_axes[0]
        outer, row = image.shape[:axis], image.shape[axis + 1 :]
        flat = image.reshape(*outer, layout.height, math.prod(row))
        return _blend(flat, rows, -2, settings, dtype).reshape(*outer, rows.size, *row)

    # Fused, the first pass is made again for each tap of the second. A GPU has time for that
    # while an output has few taps in all. Otherwise going across, which costs more, is done on
    # the fewer rows.
    if call.on_cuda and rows.most * columns.most <= _MOST_FUSED_TAPS:
        image = across(down(image)) if rows.most >= columns.most else down(across(image))
    elif rows.size < layout.height:
        image = across(stored(down(image)))
    else:
        image = down(stored(across(image)))
    return [_saturated(image, call.dtype) if blends else image]
