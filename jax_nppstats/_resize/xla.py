"""Resizing and its transpose in plain JAX. Both are gathers, so neither needs atomics."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jax_nppstats._core.call import Call
from jax_nppstats._core.dtypes import convert, working_dtype
from jax_nppstats._core.shapes import Shape
from jax_nppstats._resize.settings import Settings
from jax_nppstats._resize.taps import FILL, Taps, taps_along

_MOST_UNROLLED_TAPS = 8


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

    def terms(pixels: np.ndarray, weights: np.ndarray, pivot: jax.Array | None) -> jax.Array:
        values = read(pixels) if pivot is None else 0.5 * read(pixels) - pivot
        products = _along(weights, axis).astype(dtype) * values
        return products if weights.all() else jnp.where(_along(weights != 0, axis), products, 0)

    pixels, weights = taps.lists()
    # Differences from the heaviest tap keep flat images exactly flat. Halved, none can overflow.
    pivot = None
    if not settings.transposed and weights.shape[1] > 1:
        heaviest = read(taps.heaviest())
        pivot = jnp.where(jnp.isfinite(heaviest), 0.5 * heaviest, 0)
    if weights.shape[1] > _MOST_UNROLLED_TAPS:
        pivots = None if pivot is None else jnp.expand_dims(pivot, axis)
        total = terms(pixels, weights, pivots).sum(axis)
    else:
        each = (terms(*tap, pivot) for tap in zip(pixels.T, weights.T, strict=True))
        total = functools.reduce(jnp.add, each)
    return total if pivot is None else 2 * (total + pivot)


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
    settings, (image,), axes = call.settings, call.images, call.layout.pixel_axes
    if settings.only_picks:
        return [_nearest(image, settings, axes)]
    passes = {axis: taps_along(k, settings) for k, axis in enumerate(axes)}
    blends = any((taps.weights != 1).any() for taps in passes.values()) or settings.transposed
    dtype = working_dtype([image]) if blends else image.dtype
    # The pass that leaves the less behind goes first.
    for axis in sorted(axes, key=lambda axis: passes[axis].size / image.shape[axis]):
        image = _blend(image, passes[axis], axis, settings, dtype)
    return [_saturated(image, call.dtype) if blends else image]
