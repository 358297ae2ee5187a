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

from jax_nppstats._core.call import Call
from jax_nppstats._core.dtypes import convert, working_dtype
from jax_nppstats._core.primitive import standard_promotion
from jax_nppstats._core.shapes import over_batch
from jax_nppstats._ssim.halving import coarser, with_coarser
from jax_nppstats._ssim.moments import Pair, Patches, Windows, framed, inside, sum_and_difference
from jax_nppstats._ssim.settings import Settings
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
    call: Call[Settings]

    def _centres(self, weight: jax.Array) -> jax.Array:
        return inside(weight, self.call.settings.margin, self.call.settings.margin)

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
        values = _factor(variances[0], variances[1], self.call.settings.k2 * span)
        if self.has_luminance:
            values *= _factor(means[0] ** 2, means[1] ** 2, self.call.settings.k1 * span)
        return values

    def _values(self, pixels: Patches) -> jax.Array:
        return self._formula(*Windows(pixels, self.call).moments(), self.span)

    def _by_rows(self, work: Callable[[Patches], jax.Array]) -> jax.Array:
        # A gradient can share the moments only if they are whole.
        if self.call.on_cuda or self.call.settings.varied:
            return work(self.pixels)
        return by_strips(work, self.pixels, 2 * self.call.settings.margin)

    def map(self) -> jax.Array:
        return self._by_rows(lambda part: self._counted(part, _within_one(self._values(part))))

    def mean(self) -> jax.Array:
        def deficit_of_rows(part: Patches) -> jax.Array:
            deficits = self._counted(part, 1 - self._values(part))
            # A CPU's sum would take in the formula, and store each tap for it.
            deficits = deficits if self.call.on_cuda else lax.optimization_barrier(deficits)
            return deficits.sum(-1, keepdims=True)

        deficit = self._by_rows(deficit_of_rows).sum((-2, -1)) / jnp.maximum(self.count, 1)
        return jnp.where(self.count > 0, _within_one(1 - deficit), jnp.nan)

    def gradients(self, weight: jax.Array) -> list[jax.Array]:
        """Of the windows' weighted sum, by x, ref and `span`."""
        windows = Windows(self.pixels, self.call)
        means, variances = windows.moments()
        spans = jnp.broadcast_to(self.span, means[0].shape)
        slopes = jax.grad(lambda a: self._formula(*a).sum())((means, variances, spans))
        *by_moments, by_span = jax.tree.map(
            lambda a: self._counted(self.pixels, weight * a), slopes
        )
        return [
            *windows.gradients(*by_moments),
            by_span.sum(-1, keepdims=True).sum(-2, keepdims=True),
        ]


def _as_planes(call: Call[Settings], array: jax.Array) -> jax.Array:
    return jnp.moveaxis(array, call.layout.channel_axis, -3)


def _pyramid(call: Call[Settings]) -> tuple[list[_Scale], jax.Array]:
    """The scales, finest first, and what the images were multiplied by."""
    x, ref, span = (_as_planes(call, array) for array in (*call.images, call.span))
    span = span.astype(working_dtype(call.images))
    factor = _unit_factor(span)
    pixels = _pixels(x, ref, factor)
    keep = None if call.mask is None else _as_planes(call, call.mask) != 0
    pixels = jax.tree.map(
        lambda a: _stored_as_planes(a if keep is None else jnp.where(keep, a, 0)), pixels
    )
    pixels = dataclasses.replace(pixels, weight=None if keep is None else keep.astype(span.dtype))
    levels = [framed(pixels, call.settings.zeros, call.settings.zeros)]
    while len(levels) < call.settings.scales:
        levels.append(lax.optimization_barrier(coarser(levels[-1])))
    return [_Scale(one, span * factor, one is levels[-1], call) for one in levels], factor


@standard_promotion()
def similarity(call: Call[Settings]) -> list[jax.Array]:
    scales, _ = _pyramid(call)
    if call.settings.map:
        values = jnp.moveaxis(scales[0].map(), -3, call.layout.channel_axis)
    else:
        values = jnp.stack([scale.mean() for scale in scales], -2)
    return [values.astype(call.reading.result_dtype)]


@standard_promotion()
def gradients(call: Call[Settings]) -> list[jax.Array]:
    """By each of x, ref and span that is varied."""
    settings, channel_axis = call.settings, call.layout.channel_axis
    call = call.with_operands({k: over_batch(a, call.batch) for k, a in call.operands.items()})
    scales, factor = _pyramid(call)
    cotangent = call.operands["cotangent"].astype(factor.dtype)
    if settings.map:
        weights = [_as_planes(call, cotangent)]
    else:
        shares = (cotangent[..., k, :] / jnp.maximum(s.count, 1) for k, s in enumerate(scales))
        weights = [share[..., None, None] for share in shares]

    def by_image(by_scale: Sequence[jax.Array]) -> jax.Array:
        total = by_scale[-1]
        for own in reversed(by_scale[:-1]):
            own, total = lax.optimization_barrier((own, total))
            total = with_coarser(own, total, (-2, -1))
        return _stored_as_planes(
            lax.optimization_barrier(inside(total, settings.zeros, settings.zeros) * factor)
        )

    by_x, by_ref, by_spans = zip(*map(_Scale.gradients, scales, weights), strict=True)
    by_span = factor * sum(by_spans)
    by_span = by_span.sum(-3, keepdims=True) if factor.shape[-3] == 1 else by_span
    every = {"x": by_image(by_x), "ref": by_image(by_ref), "span": by_span}
    return [jnp.moveaxis(every[name], -3, channel_axis) for name in settings.varied]
