"""SSIM in plain JAX, for every platform and option.

It is written in s = x + ref and d = x - ref, as
    (1 - 2 mean(d)^2 / (mean(s)^2 + mean(d)^2 + 2 C1)) (1 - 2 var(d) / (var(s) + var(d) + 2 C2)),
which takes four blurs and not five, and gives exactly 1 for equal images.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._images import convert, working_dtype
from jax_nppstats._primitive import standard_promotion
from jax_nppstats._ssim.halving import coarser, with_coarser
from jax_nppstats._ssim.moments import Pair, Patches, Windows, framed, inside, sum_and_difference
from jax_nppstats._ssim.request import Request
from jax_nppstats._ssim.strips import by_strips


def _stored_as_planes(planes: jax.Array) -> jax.Array:
    """Unless made to flatten them, XLA keeps the channels last in memory, which is far slower."""
    flat = planes.reshape(*planes.shape[:-3], math.prod(planes.shape[-3:]))
    return lax.optimization_barrier(flat).reshape(planes.shape)


def _unit_factor(data_range: jax.Array) -> jax.Array:
    """About 1 / data_range, and a power of two, so that scaling rounds nothing."""
    limits = jnp.finfo(data_range.dtype)
    exponent = lax.stop_gradient(data_range).view(f"int{limits.bits}") >> limits.nmant
    opposite = jnp.maximum(2 * (limits.maxexp - 1) - exponent, 1)
    return (opposite << limits.nmant).view(data_range.dtype)


def _squarable(x: jax.Array, ref: jax.Array, scale: jax.Array) -> Pair:
    """Scaled, and clamped to where squares fit; NaN where that would hide how the two differ."""
    limit = 2.0 ** (jnp.finfo(scale.dtype).maxexp // 2 - 8)

    def clamped(image: jax.Array, is_hidden: jax.Array | bool) -> jax.Array:
        beyond = jnp.where(is_hidden | jnp.isinf(image), jnp.nan, jnp.sign(image) * limit)
        return jnp.where(abs(image) * scale <= limit, image * scale, beyond)

    return clamped(x, (abs(ref) * scale > limit) & (x != ref)), clamped(ref, False)


def _pixels(x: jax.Array, ref: jax.Array, scale: jax.Array) -> Patches:
    offset: Pair = ()
    if x.dtype.name in ("int32", "uint32"):  # One float32 cannot hold them.
        low_bits = ((image & 255).astype(scale.dtype) * scale for image in (x, ref))
        offset, x, ref = sum_and_difference(*low_bits), x >> 8 << 8, ref >> 8 << 8
    return Patches(_squarable(convert(x, scale.dtype), convert(ref, scale.dtype), scale), offset)


def _factor(of_s: jax.Array, of_d: jax.Array, constant: jax.Array) -> jax.Array:
    return 1 - 2 * of_d / (of_s + of_d + 2 * constant**2)


def _within_one(values: jax.Array) -> jax.Array:
    """Rounding can leave them just outside. Only the value is mended; the gradient was right."""
    return values + lax.stop_gradient(jnp.clip(values, -1, 1) - values)


@dataclasses.dataclass(frozen=True)
class _Scale:
    """The pixels at one scale, as planes, in units in which the data range is `span`."""

    pixels: Patches
    span: jax.Array
    has_luminance: bool
    request: Request

    def _centres(self, weight: jax.Array) -> jax.Array:
        return inside(weight, self.request.margin, self.request.margin)

    @property
    def count(self) -> jax.Array:
        """Of the windows that count in each plane."""
        if self.pixels.weight is None:
            windows = jax.eval_shape(self._centres, self.pixels.anchor[0])
            return jnp.asarray(math.prod(windows.shape[-2:]), self.span.dtype)
        return self._centres(self.pixels.weight).sum(-1).sum(-1)

    def _counted(self, pixels: Patches, values: jax.Array) -> jax.Array:
        """0 for a window whose centre is dropped."""
        if pixels.weight is None:
            return values
        return jnp.where(self._centres(pixels.weight) != 0, values, 0)

    def _formula(self, means: Pair, variances: Pair, span: jax.Array) -> jax.Array:
        values = _factor(variances[0], variances[1], self.request.k2 * span)
        if self.has_luminance:
            values *= _factor(means[0] ** 2, means[1] ** 2, self.request.k1 * span)
        return values

    def _values(self, pixels: Patches) -> jax.Array:
        return self._formula(*Windows(pixels, self.request).moments(), self.span)

    def _by_rows(self, work: Callable[[Patches], jax.Array]) -> jax.Array:
        # A gradient can share the moments only if they are whole.
        if self.request.on_cuda or self.request.moving:
            return work(self.pixels)
        return by_strips(work, self.pixels, 2 * self.request.margin)

    def map(self) -> jax.Array:
        return self._by_rows(lambda part: self._counted(part, _within_one(self._values(part))))

    def mean(self) -> jax.Array:
        def deficit_of_rows(part: Patches) -> jax.Array:
            deficits = self._counted(part, 1 - self._values(part))
            # A CPU's sum would take in the formula, and store each tap for it.
            deficits = deficits if self.request.on_cuda else lax.optimization_barrier(deficits)
            return deficits.sum(-1, keepdims=True)

        deficit = self._by_rows(deficit_of_rows).sum((-2, -1)) / jnp.maximum(self.count, 1)
        return jnp.where(self.count > 0, _within_one(1 - deficit), jnp.nan)

    def gradients(self, weight: jax.Array) -> list[jax.Array]:
        """Of the windows' weighted sum, by x, ref and `span`."""
        windows = Windows(self.pixels, self.request)
        means, variances = windows.moments()
        spans = jnp.broadcast_to(self.span, means[0].shape)
        slopes = jax.grad(lambda a: self._formula(*a).sum())((means, variances, spans))
        *by_moments, by_span = jax.tree.map(
            lambda a: self._counted(self.pixels, weight * a), slopes
        )
        return [*windows.gradients(*by_moments), by_span.sum(-1).sum((-2, -1))]


def _pyramid(operands: Sequence[jax.Array], request: Request) -> tuple[list[_Scale], jax.Array]:
    """The scales, finest first, and what the images were multiplied by."""
    x, ref, data_range, *mask = operands
    if not request.planar:
        x, ref = jnp.moveaxis(x, -1, -3), jnp.moveaxis(ref, -1, -3)
    data_range = data_range.astype(working_dtype([x, ref]))[..., None, None, None]
    factor = _unit_factor(data_range)
    pixels = _pixels(x, ref, factor)
    if mask:
        keep = mask[0][..., None, :, :] != 0
        pixels = jax.tree.map(lambda plane: jnp.where(keep, plane, 0), pixels)
    pixels = jax.tree.map(_stored_as_planes, pixels)
    if mask:
        pixels = dataclasses.replace(pixels, weight=keep.astype(factor.dtype))
    levels = [framed(pixels, request.padding, request.padding)]
    while len(levels) < request.scales:
        levels.append(lax.optimization_barrier(coarser(levels[-1])))
    return [_Scale(one, data_range * factor, one is levels[-1], request) for one in levels], factor


@standard_promotion()
def similarity(operands: Sequence[jax.Array], request: Request) -> jax.Array:
    scales, _ = _pyramid(operands, request)
    if request.map:
        values = scales[0].map() if request.planar else jnp.moveaxis(scales[0].map(), -3, -1)
    else:
        values = jnp.stack([scale.mean() for scale in scales], -2)
    return values.astype(request.result_dtype)


@standard_promotion()
def gradients(
    operands: Sequence[jax.Array], cotangent: jax.Array, request: Request
) -> list[jax.Array]:
    """By the operands that `request.moving` names."""
    scales, factor = _pyramid(operands, request)
    cotangent = cotangent.astype(factor.dtype)
    if request.map:
        weights = [cotangent if request.planar else jnp.moveaxis(cotangent, -1, -3)]
    else:
        shares = (cotangent[..., k, :] / jnp.maximum(s.count, 1) for k, s in enumerate(scales))
        weights = [share[..., None, None] for share in shares]

    def by_image(by_scale: Sequence[jax.Array]) -> jax.Array:
        total = by_scale[-1]
        for own in reversed(by_scale[:-1]):
            own, total = lax.optimization_barrier((own, total))
            total = with_coarser(own, total, (-2, -1))
        total = lax.optimization_barrier(inside(total, request.padding, request.padding) * factor)
        return total if request.planar else jnp.moveaxis(_stored_as_planes(total), -3, -1)

    by_x, by_ref, by_span = zip(*map(_Scale.gradients, scales, weights), strict=True)
    every = by_image(by_x), by_image(by_ref), factor[..., 0, 0, 0] * sum(by_span)
    return [every[k] for k in request.moving]
