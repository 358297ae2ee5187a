"""Resizing and its transpose in plain JAX. Both are gathers, so neither needs atomics."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jax_nppstats._core.call import Call
from jax_nppstats._core.dtypes import convert, working_dtype
from jax_nppstats._core.shapes import Shape
from jax_nppstats._resize.taps import FILL, Settings, Taps

_MAX_UNROLLED_READERS = 8


def _along(values: np.ndarray, axis: int) -> np.ndarray:
    return values.reshape(values.shape + (1,) * (-1 - axis))


def _gather(image: jax.Array, indices: np.ndarray, axis: int) -> jax.Array:
    # The barrier keeps XLA from spending seconds on folding a constant image.
    return jnp.take(image, jax.lax.optimization_barrier(jnp.asarray(indices)), axis, mode="clip")


def _blend(
    image: jax.Array, taps: Taps, axis: int, fill: float | None, dtype: np.dtype
) -> jax.Array:
    def read(indices: np.ndarray) -> jax.Array:
        values = convert(_gather(image, indices, axis), dtype)
        return values if fill is None else jnp.where(_along(indices == FILL, axis), fill, values)

    first = read(taps.first)
    if not taps.share.any():
        return first
    second, share = read(taps.second), _along(taps.share, axis)
    blended = (1 - share).astype(dtype) * first + share.astype(dtype) * second
    return jnp.where(first == second, first, blended)  # Keeps flat images exactly flat.


def _nearest(image: jax.Array, settings: Settings, axes: Shape) -> jax.Array:
    """Working an index out is a little faster than waiting for it from a table."""
    for k, axis in enumerate(axes):
        small = 2 * settings.source[k] * settings.target[k] < 2**32
        outputs = jnp.arange(settings.target[k], dtype=jnp.uint32 if small else jnp.uint64)
        numerator, denominator = settings.coordinates(k, outputs)
        image = jnp.take(image, numerator // denominator, axis, mode="clip")
    return image


def _resize(image: jax.Array, settings: Settings, axes: Shape) -> jax.Array:
    if settings.method == "nearest":
        return _nearest(image, settings, axes)
    taps = [settings.taps(0), settings.taps(1)]
    blends = any(one.share.any() for one in taps)
    dtype = working_dtype([image]) if blends else image.dtype
    fill = settings.fill if blends else None
    result = image
    for axis, one in zip(axes, taps, strict=True):
        result = _blend(result, one, axis, fill, dtype)
    if blends and not jnp.issubdtype(image.dtype, jnp.floating):
        result = jnp.round(result)
    return result.astype(image.dtype)


def _transpose(cotangent: jax.Array, settings: Settings, axes: Shape) -> jax.Array:
    dtype = working_dtype([cotangent])
    result = cotangent.astype(dtype)
    # The pass that leaves the less behind goes first.
    for k in sorted((0, 1), key=lambda k: settings.source[k] / settings.target[k]):
        readers, shares = settings.taps(k).transposed(settings.source[k])
        if readers.shape[1] > _MAX_UNROLLED_READERS:
            result = jnp.sum(_weighted(result, readers, shares, axes[k]), axes[k])
        else:
            terms = (
                _weighted(result, *one, axes[k]) for one in zip(readers.T, shares.T, strict=True)
            )
            result = functools.reduce(jnp.add, terms)
    return result.astype(cotangent.dtype)


def _weighted(image: jax.Array, indices: np.ndarray, shares: np.ndarray, axis: int) -> jax.Array:
    weights = _along(shares, axis).astype(image.dtype)
    return jnp.where(weights > 0, weights * _gather(image, indices, axis), 0)


def compute(call: Call[Settings]) -> list[jax.Array]:
    way = _transpose if call.settings.transposed else _resize
    return [way(call.images[0], call.settings, call.layout.pixel_axes)]
