"""SSIM in plain JAX, for every platform and option.

It is written in s = x + ref and d = x - ref, as
    (1 - 2 mean(d)^2 / (mean(s)^2 + mean(d)^2 + 2 C1)) (1 - 2 var(d) / (var(s) + var(d) + 2 C2)),
which takes four blurs and not five, and gives exactly 1 for equal images.
"""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._images import working_dtype
from jax_nppstats._primitive import standard_promotion
from jax_nppstats._ssim.request import Request

_PIXELS = (-2, -1)


def halve(image: jax.Array, axes: Sequence[int]) -> jax.Array:
    """2x2 means. An odd side repeats its last row or column."""
    for axis in (axis % image.ndim for axis in axes):
        odd = [(0, size % 2 if k == axis else 0) for k, size in enumerate(image.shape)]
        image = jnp.pad(image, odd, "edge")
        image = image.reshape(
            *image.shape[:axis], image.shape[axis] // 2, 2, *image.shape[axis + 1 :]
        )
        image = jnp.sum(image, axis + 1) / 2
    return image


def _blur(planes: list[jax.Array], weights: Sequence[float]) -> list[jax.Array]:
    """Shifted sums, since a convolution on a GPU may round to TF32, and is slower."""

    def along(plane: jax.Array, axis: int) -> jax.Array:
        size = plane.shape[axis] - len(weights) + 1
        taps = (w * lax.slice_in_dim(plane, k, k + size, axis=axis) for k, w in enumerate(weights))
        return functools.reduce(jnp.add, taps)

    # Without the barrier XLA would redo the first pass for each tap of the second.
    planes = lax.optimization_barrier([along(plane, -2) for plane in planes])
    return [along(plane, -1) for plane in planes]


def _as_planes(image: jax.Array) -> jax.Array:
    """Unless made to flatten them, XLA keeps the channels last in memory, which is far slower."""
    planes = jnp.moveaxis(image, -1, -3)
    flat = planes.reshape(*planes.shape[:-3], math.prod(planes.shape[-3:]))
    return lax.optimization_barrier(flat).reshape(planes.shape)


def _exact_parts(image: jax.Array, dtype: jnp.dtype) -> list[jax.Array]:
    """Floats that add up to the image. One float32 cannot hold a 32-bit integer."""
    if image.dtype.name not in ("int32", "uint32"):
        return [image.astype(dtype)]
    return [(image >> 8 << 8).astype(dtype), (image & 255).astype(dtype)]


def _typical(values: jax.Array, keep: jax.Array | None) -> jax.Array:
    """The mean of each plane. Moments are taken about it, so that an offset costs no precision."""
    values = lax.stop_gradient(values)
    usable = jnp.isfinite(values) if keep is None else jnp.isfinite(values) & keep
    share = 1 / jnp.asarray(values.shape[-2] * values.shape[-1], values.dtype)
    total, weight = lax.reduce(
        [jnp.where(usable, values * share, 0), jnp.where(usable, share, 0)],
        [jnp.zeros((), values.dtype)] * 2,
        lambda a, b: [a[0] + b[0], a[1] + b[1]],
        [values.ndim - 1],
    )
    mean = jnp.sum(total, -1) / jnp.maximum(jnp.sum(weight, -1), share)
    return mean[..., None, None]


def _sum_and_difference(
    x: jax.Array, ref: jax.Array, scale: jax.Array, keep: jax.Array | None, padding: int
) -> tuple[list[jax.Array], list[jax.Array]]:
    """Returns s and d about their pivots, and the pivots, all in units of the data range."""
    xs, refs = _exact_parts(x, scale.dtype), _exact_parts(ref, scale.dtype)
    middle, offset = _typical(xs[0] / 2 + refs[0] / 2, keep), _typical(xs[0] - refs[0], keep)
    border = [(0, 0)] * (x.ndim - 2) + [(padding, padding)] * 2
    xs, refs = ([jnp.pad(part, border) for part in parts] for parts in (xs, refs))
    s, d = (xs[0] - middle) + (refs[0] - middle), xs[0] - refs[0] - offset
    if len(xs) > 1:
        s, d = s + (xs[1] + refs[1]), d + (xs[1] - refs[1])
    planes = [(plane if keep is None else jnp.where(keep, plane, 0)) * scale for plane in (s, d)]
    return planes, [2 * (middle * scale), offset * scale]


def _deficit(
    planes: list[jax.Array],
    pivots: list[jax.Array],
    keep: jax.Array | None,
    request: Request,
    luminance: bool,
) -> jax.Array:
    """1 - SSIM of each window, and 0 where the mask drops its centre."""
    # The CPU is faster storing what goes into a blur and comes out; a GPU, fusing it.
    store = (lambda arrays: arrays) if request.on_cuda else lax.optimization_barrier
    s, d = store(planes)
    extra = [] if keep is None else [keep.astype(s.dtype)]
    moments = store(_blur([s, d, s * s, d * d, *extra], request.weights))
    if keep is not None:
        renormalise = 1 / jnp.where(_centres(keep, request), moments.pop(), 1)
        moments = [moment * renormalise for moment in moments]
    s_mean, d_mean, s_squares, d_squares = moments

    d_variance = d_squares - d_mean * d_mean
    # Rounding can leave it just below 0. Only the value is mended; the gradient was right.
    d_variance -= lax.stop_gradient(jnp.minimum(d_variance, 0))
    deficit = 2 * d_variance / (s_squares - s_mean * s_mean + d_variance + 2 * request.k2**2)
    if luminance:
        s_level, d_level = (s_mean + pivots[0]) ** 2, (d_mean + pivots[1]) ** 2
        deficit += 2 * d_level / (s_level + d_level + 2 * request.k1**2) * (1 - deficit)
    return deficit if keep is None else jnp.where(_centres(keep, request), deficit, 0)


def _centres(keep: jax.Array, request: Request) -> jax.Array:
    margin = len(request.weights) // 2
    return keep[..., margin : keep.shape[-2] - margin, margin : keep.shape[-1] - margin]


def _mean(deficit: jax.Array, centres: jax.Array | None) -> jax.Array:
    if centres is None:
        return jnp.mean(jnp.mean(deficit, -1), -1)
    count = jnp.sum(jnp.sum(centres, -1, deficit.dtype), -1)
    return jnp.where(count > 0, jnp.sum(jnp.sum(deficit, -1), -1) / jnp.maximum(count, 1), jnp.nan)


@standard_promotion()
def similarity(operands: Sequence[jax.Array], request: Request) -> jax.Array:
    x, ref, data_range, *mask = operands
    if not request.planar:
        x, ref = _as_planes(x), _as_planes(ref)
    keep = mask[0][..., None, :, :] != 0 if mask else None
    centres = None if keep is None else _centres(keep, request)
    scale = 1 / data_range.astype(working_dtype([x, ref]))[..., None, None, None]
    padding = len(request.weights) // 2 if request.padded else 0
    planes, pivots = _sum_and_difference(x, ref, scale, keep, padding)

    if request.map:
        values = 1 - _deficit(planes, pivots, keep, request, luminance=True)
        values = values if centres is None else jnp.where(centres, values, 0)
        return (values if request.planar else jnp.moveaxis(values, -3, -1)).astype(
            request.result_dtype
        )
    factors = []
    for level in range(request.scales):
        planes = [halve(plane, _PIXELS) for plane in planes] if level else planes
        deficit = _deficit(planes, pivots, keep, request, luminance=level == request.scales - 1)
        factors.append(1 - _mean(deficit, centres))
    return jnp.stack(factors, -2).astype(request.result_dtype)
