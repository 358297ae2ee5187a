"""The pointwise statistics in plain JAX, for every platform."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._pointwise.request import Call
from jax_nppstats._pointwise.statistics import Source, Statistic, take
from jax_nppstats._primitive import is_static

_LONG_ROW = 256


def _distance(a: jax.Array, b: jax.Array) -> jax.Array:
    """|a - b|, unsigned for integers so that it cannot wrap."""
    if jnp.issubdtype(a.dtype, jnp.inexact):
        return jnp.abs(a - b)
    if a.dtype.itemsize <= 2:
        return jnp.abs(a.astype(jnp.int32) - b.astype(jnp.int32)).astype(jnp.uint32)
    return (jnp.maximum(a, b) - jnp.minimum(a, b)).astype(f"uint{8 * a.dtype.itemsize}")


def _magnitude(source: Source, x: jax.Array, ref: jax.Array) -> jax.Array:
    zero = jnp.zeros((), ref.dtype)
    if source != "relative":
        return _distance(ref, x if source == "difference" else zero)
    real = jnp.float32 if ref.dtype.itemsize <= 4 else jnp.float64
    distance = _distance(x, ref).astype(real)
    larger = jnp.maximum(_distance(x, zero), _distance(ref, zero)).astype(real)
    return distance / jnp.where(larger == 0, 1, larger)


def _term(statistic: Statistic, magnitude: jax.Array, small_integers: bool) -> jax.Array:
    """What each value contributes, in a type wide enough to reduce in."""
    if statistic.reduction == "max":
        # As bits, magnitudes keep their order and NaN beats them all. XLA would also refuse to
        # reduce float32 beside float64.
        return magnitude.view(f"uint{8 * magnitude.dtype.itemsize}")
    exact = small_integers and statistic.source != "relative"
    wide = magnitude if exact else magnitude.astype(jnp.float64)
    term = wide * wide if statistic.reduction == "squares" else wide
    return term.astype(jnp.uint64) if exact else term


def _reduce_together(
    terms: list[tuple[Statistic, jax.Array]], axes: tuple[int, ...]
) -> list[jax.Array]:
    """One loop for all terms, which XLA would otherwise read the images once each for."""
    statistic, first = terms[0]
    if len(terms) == 1 and jnp.issubdtype(first.dtype, jnp.floating):
        return [statistic.merge(first, axes)]
    # On the CPU a lone integer reduction stores its input first; one of two does not.
    padded = terms * 2 if len(terms) == 1 else terms
    arrays = jnp.broadcast_arrays(*(array for _, array in padded))
    steps = [lax.max if s.reduction == "max" else lax.add for s, _ in padded]
    totals = lax.reduce(
        list(arrays),
        [jnp.zeros((), array.dtype) for array in arrays],
        lambda left, right: [step(a, b) for step, a, b in zip(steps, left, right, strict=True)],
        [axis % first.ndim for axis in axes],
    )
    return totals[: len(terms)]


def _widen(call: Call, image: jax.Array) -> jax.Array:
    if call.layout.pairs:
        return lax.complex(image[..., 0].astype(jnp.float64), image[..., 1].astype(jnp.float64))
    if jnp.issubdtype(call.dtype, jnp.inexact):
        return image.astype(jnp.promote_types(call.dtype, jnp.float32))
    return image.astype(jnp.uint8) if call.dtype == bool else image


def _pieces(call: Call, image: jax.Array) -> list[jax.Array]:
    """The counted channels as arrays of shape (..., channels, rows, columns)."""
    layout, channels = call.layout, call.request.channels
    if layout.planar:
        return [take(image, channels, -3)]
    if call.is_flat:
        return [image.reshape(*image.shape[:-3], 1, layout.height, layout.width * layout.channels)]
    if len(channels) <= 4:
        # Far faster than a reduction that keeps so short a last axis.
        return [image[..., None, :, :, channel] for channel in channels]
    return [jnp.moveaxis(take(image, channels), -1, -3)]


def compute(call: Call) -> list[jax.Array]:
    images = [_widen(call, image) for image in call.images]
    small_integers = jnp.issubdtype(images[0].dtype, jnp.integer) and call.dtype.itemsize <= 2
    statistics = call.request.statistics

    terms, magnitude_types = [], {}
    for x, ref in zip(_pieces(call, images[0]), _pieces(call, images[-1]), strict=True):
        magnitude = functools.cache(functools.partial(_magnitude, x=x, ref=ref))
        for statistic in statistics:
            counted = magnitude(statistic.source)
            if call.mask is not None:
                counted = jnp.where(call.mask[..., None, :, :] != 0, counted, 0)
            magnitude_types[statistic] = counted.dtype
            terms.append((statistic, _term(statistic, counted, small_integers)))

    # Rows first gives the CPU something to run in parallel, even for one image.
    columns = terms[0][1].shape[-1]
    by_rows = is_static([columns]) and columns >= _LONG_ROW
    reduced = _reduce_together(terms, (-1,) if by_rows else (-2, -1))
    totals = {}
    for index, statistic in enumerate(statistics):
        pieces = reduced[index :: len(statistics)]
        if statistic.reduction == "max":
            pieces = [piece.view(magnitude_types[statistic]) for piece in pieces]
        pieces = [piece.astype(jnp.float64) for piece in pieces]
        if by_rows:
            pieces = [statistic.merge(piece, -1) for piece in pieces]
        totals[statistic] = call.pool(statistic, jnp.concatenate(pieces, -1))
    return [call.evaluate(name, totals, call.count) for name in call.request.metrics]
