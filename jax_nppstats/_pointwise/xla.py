"""The pointwise statistics in plain JAX, for every platform."""

from collections.abc import Callable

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
    arrays: list[jax.Array], steps: list[Callable[..., jax.Array]], axes: tuple[int, ...]
) -> list[jax.Array]:
    """One loop for all arrays, which XLA would otherwise read the images once each for."""
    return lax.reduce(
        list(jnp.broadcast_arrays(*arrays)),
        [jnp.zeros((), array.dtype) for array in arrays],
        lambda left, right: [step(a, b) for step, a, b in zip(steps, left, right, strict=True)],
        [axis % arrays[0].ndim for axis in axes],
    )


def _reduce(
    call: Call, terms: list[tuple[Statistic, jax.Array]], axes: tuple[int, ...]
) -> list[jax.Array]:
    statistics, arrays = call.request.statistics, [array for _, array in terms]
    steps = [lax.max if statistic.reduction == "max" else lax.add for statistic, _ in terms]
    if call.cuda:
        return _reduce_together(arrays, steps, axes)
    # On the CPU, XLA hands simple float sums to a vectorised library.
    simple = all(s.reduction != "max" and s.source != "relative" for s in statistics)
    whole = call.mask is None and len(terms) == len(statistics)
    if simple and whole and jnp.issubdtype(call.dtype, jnp.floating):
        return [jnp.sum(array, axes) for array in arrays]
    if len(terms) > 1:
        return _reduce_together(arrays, steps, axes)
    # Any other lone reduction would store its input first. A companion that is used prevents that.
    total, non_zero = _reduce_together([*arrays, arrays[0] != 0], [*steps, lax.bitwise_or], axes)
    return [jnp.where(non_zero, total, 0)]


def _widen(call: Call, image: jax.Array) -> jax.Array:
    if call.layout.pairs:
        return lax.complex(image[..., 0].astype(jnp.float64), image[..., 1].astype(jnp.float64))
    if jnp.issubdtype(call.dtype, jnp.inexact):
        return image.astype(jnp.promote_types(call.dtype, jnp.float32))
    return image.astype(jnp.uint8) if call.dtype == bool else image


def _pieces(call: Call, image: jax.Array) -> list[jax.Array]:
    """The counted channels as arrays of shape (..., [channels], rows, columns)."""
    layout, channels = call.layout, call.request.channels
    if layout.planar:
        return [take(image, channels, -3)]
    if call.is_flat:
        return [image.reshape(*image.shape[:-2], layout.width * layout.channels)]
    if len(channels) <= 4:
        # Far faster than a reduction that keeps so short a last axis.
        return [image[..., channel] for channel in channels]
    return [jnp.moveaxis(take(image, channels), -1, -3)]


def compute(call: Call) -> list[jax.Array]:
    images = [_widen(call, image) for image in call.images]
    small_integers = jnp.issubdtype(images[0].dtype, jnp.integer) and call.dtype.itemsize <= 2
    statistics = call.request.statistics
    xs, refs = _pieces(call, images[0]), _pieces(call, images[-1])
    has_channel_axis = xs[0].ndim == call.batch_rank + 3

    terms, magnitude_types = [], {}
    for x, ref in zip(xs, refs, strict=True):
        for statistic in statistics:
            counted = _magnitude(statistic.source, x, ref)
            if call.mask is not None:
                keep = call.mask[..., None, :, :] if has_channel_axis else call.mask
                counted = jnp.where(keep != 0, counted, 0)
            magnitude_types[statistic] = counted.dtype
            terms.append((statistic, _term(statistic, counted, small_integers)))

    # Rows first gives the CPU something to run in parallel, even for one image.
    by_rows = is_static(xs[0].shape[-1:]) and xs[0].shape[-1] >= _LONG_ROW
    reduced = _reduce(call, terms, (-1,) if by_rows else (-2, -1))

    def total(statistic: Statistic, piece: jax.Array) -> jax.Array:
        piece = piece.view(magnitude_types[statistic]) if statistic.reduction == "max" else piece
        piece = piece.astype(jnp.float64)
        piece = statistic.merge(piece, -1) if by_rows else piece
        return piece if has_channel_axis else piece[..., None]

    totals = {
        s: call.pool(s, jnp.concatenate([total(s, p) for p in reduced[k :: len(statistics)]], -1))
        for k, s in enumerate(statistics)
    }
    return [call.evaluate(name, totals, call.count) for name in call.request.metrics]
