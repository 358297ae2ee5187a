"""SSIM in plain JAX, for every platform and option.

It is written in s = x + ref and d = x - ref, as
    (1 - 2 mean(d)^2 / (mean(s)^2 + mean(d)^2 + 2 C1)) (1 - 2 var(d) / (var(s) + var(d) + 2 C2)),
which takes four blurs and not five, and gives exactly 1 for equal images.
"""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jax_nppstats._core.call import IMAGES, PER_PIXEL
from jax_nppstats._core.dtypes import working_dtype
from jax_nppstats._core.primitive import standard_promotion
from jax_nppstats._core.shapes import over_batch
from jax_nppstats._core.storage import stored
from jax_nppstats._ssim.counting import Counting, within_one
from jax_nppstats._ssim.settings import Similarity, read
from jax_nppstats._ssim.xla.moments import Pair, Patches, Windows, coarser
from jax_nppstats._ssim.xla.pixels import finest, padded, stored_as_planes, unit_factor
from jax_nppstats._ssim.xla.strips import Work, by_strips


def _factor(of_s: jax.Array, of_d: jax.Array, constant: jax.Array) -> jax.Array:
    return 1 - 2 * of_d / (of_s + of_d + 2 * constant**2)


def _weighted(values: jax.Array, weights: jax.Array | None) -> jax.Array:
    """A weight of 0 hides a NaN, from its own gradient too."""
    return values if weights is None else weights * jnp.where(weights != 0, values, 0)


def _by_windows(call: Similarity) -> list[str]:
    """The varied operands that act through the windows' values."""
    return [name for name in call.settings.varied if name != "weights"]


@dataclasses.dataclass(frozen=True)
class _Scale:
    """The pixels at one scale, as planes, in units in which the data range is `span`."""

    pixels: Patches
    counting: Counting
    span: jax.Array
    has_luminance: bool
    call: Similarity

    def _formula(self, means: Pair, variances: Pair, span: jax.Array) -> jax.Array:
        values = _factor(variances[0], variances[1], self.call.settings.k2 * span)
        if self.has_luminance:
            values *= _factor(means[0] ** 2, means[1] ** 2, self.call.settings.k1 * span)
        return values

    def _values(self, pixels: Patches) -> jax.Array:
        return self._formula(*Windows(pixels, self.call).moments(), self.span)

    def _by_strips(self, work: Work, given: jax.Array | None = None) -> Sequence[jax.Array]:
        return by_strips(work, self.call, self.pixels, self.counting.window_weights, given)

    def map(self) -> jax.Array:
        return self._by_strips(
            lambda part, _, weights: [_weighted(within_one(self._values(part)), weights)]
        )[0]

    def mean(self) -> jax.Array:
        def deficit_of_rows(part: Patches, _: None, weights: jax.Array | None) -> list[jax.Array]:
            deficits = _weighted(1 - self._values(part), weights)
            # A CPU's sum would take in the formula, and store each tap for it.
            deficits = deficits if self.call.on_cuda else stored(deficits)
            return [deficits.sum(-1, keepdims=True)]

        (deficits,) = self._by_strips(deficit_of_rows)
        return self.counting.mean(deficits.sum(self.call.layout.pixel_axes))

    def _gradients(
        self, pixels: Patches, cotangent: jax.Array, weights: jax.Array | None
    ) -> list[jax.Array]:
        windows = Windows(pixels, self.call)
        means, variances = windows.moments()
        spans = jnp.broadcast_to(self.span, means[0].shape)
        slopes = jax.grad(lambda a: self._formula(*a).sum())((means, variances, spans))
        if self.call.settings.map:  # Its cotangent weighs the windows, as in the kernels.
            weights, cotangent = _weighted(cotangent, weights), jnp.ones((), cotangent.dtype)
        *by_moments, by_span = jax.tree.map(lambda a: _weighted(cotangent * a, weights), slopes)
        for axis in reversed(self.call.layout.pixel_axes):
            by_span = by_span.sum(axis, keepdims=True)
        gradients = dict(zip(IMAGES, windows.gradients(*by_moments), strict=True), span=by_span)
        return [gradients[name] for name in _by_windows(self.call)]

    def gradients(self, cotangent: jax.Array) -> dict[str, jax.Array]:
        """Of the windows' weighted sum, with this cotangent for each."""
        found = self._by_strips(self._gradients, cotangent)
        return dict(zip(_by_windows(self.call), found, strict=True))


class _Pyramid:
    """The scales of a call that has been read: one for each row of its result."""

    def __init__(self, call: Similarity) -> None:
        self._channel_axis, self._batch_rank = call.layout.channel_axis, call.batch_rank
        planes = jax.tree.map(self.as_planes, call.named(*PER_PIXEL, "span"))
        self.call = call = call.with_operands(planes).with_reading(planar=True)
        span, countings = call.span.astype(working_dtype(call.images)), Counting.at_each_scale(call)
        self.factor = unit_factor(span)  # What the images are multiplied by.
        levels = [finest(call, self.factor, countings[0].keep)]
        while len(levels) < len(countings):
            levels.append(stored(coarser(levels[-1], call.layout.pixel_axes)))
        self.scales = [
            _Scale(pixels, counting, span * self.factor, pixels is levels[-1], call)
            for pixels, counting in zip(levels, countings, strict=True)
        ]
        self.scales += [
            dataclasses.replace(self.scales[0], has_luminance=True)
        ] * call.settings.also_ssim

    def as_planes(self, array: jax.Array) -> jax.Array:
        return jnp.moveaxis(array, self._channel_axis, self._batch_rank)

    def as_given(self, planes: jax.Array) -> jax.Array:
        return jnp.moveaxis(planes, self._batch_rank, self._channel_axis)

    def values(self) -> jax.Array:
        if self.call.settings.map:
            return self.as_given(self.scales[0].map())
        return jnp.stack([scale.mean() for scale in self.scales], -2)

    def by_image(self, by_scale: Sequence[jax.Array]) -> jax.Array:
        """From the gradients by each scale's pixels."""
        call = self.call
        if call.settings.also_ssim:
            by_scale = [by_scale[0] + by_scale[-1], *by_scale[1:-1]]
        total = by_scale[-1]
        for scale, own in reversed(list(zip(self.scales, by_scale[:-1], strict=False))):
            own, total = stored((own, total))
            total = own + scale.counting.from_coarser(total)
        image = jnp.zeros_like(total, shape=call.batch + call.layout.shape)
        (total,) = jax.vjp(lambda plane: padded(plane, call), image)[1](total)
        return stored_as_planes(stored(total * self.factor), call)


def _over_batch(call: Similarity) -> Similarity:
    return call.with_operands({k: over_batch(a, call.batch) for k, a in call.operands.items()})


@standard_promotion()
def similarity(call: Similarity) -> list[jax.Array]:
    settings, dtype = call.settings, call.reading.result_dtype
    if not settings.has_slopes:
        return [over_batch(_Pyramid(read(call)).values().astype(dtype), call.batch)]
    values = _Pyramid(_over_batch(read(call))).values().astype(dtype)
    return [values, *gradients(call.with_operands({"cotangent": jnp.ones_like(values)}))]


@standard_promotion()
def gradients(call: Similarity) -> list[jax.Array]:
    """By each of x, ref, span and weights that is varied, as they are read."""
    call = _over_batch(read(call))
    pyramid = _Pyramid(call)
    cotangent = call.operands["cotangent"].astype(pyramid.factor.dtype)
    if call.settings.map:
        shares = [pyramid.as_planes(cotangent)]
    else:
        shares = [s.counting.share(cotangent[..., k, :]) for k, s in enumerate(pyramid.scales)]
    by_scale = list(map(_Scale.gradients, pyramid.scales, shares))

    def gradient(name: str) -> jax.Array:
        if name == "weights":

            def values(weights: jax.Array) -> jax.Array:
                return _Pyramid(call.with_operands({"weights": weights})).values()

            return jax.vjp(values, call.operands[name].astype(cotangent.dtype))[1](cotangent)[0]
        parts = [gradients[name] for gradients in by_scale]
        if name != "span":
            return pyramid.as_given(pyramid.by_image(parts))
        by_span, axis = pyramid.as_given(pyramid.factor * sum(parts)), call.layout.channel_axis
        return by_span.sum(axis, keepdims=True) if call.span.shape[axis] == 1 else by_span

    return list(map(gradient, call.settings.varied))
