"""SSIM and its gradient from the kernels in csrc/ssim, one call for each scale."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jax_nppstats._core import extension
from jax_nppstats._core.call import IMAGES, Call
from jax_nppstats._core.custom_call import custom_call
from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.shapes import Layout, batch_shape, is_static, over_batch
from jax_nppstats._ssim import xla
from jax_nppstats._ssim.halving import with_coarser
from jax_nppstats._ssim.settings import Settings

_READ_AS_THEY_ARE = ("uint8", "uint16", "float16", "bfloat16", "float32")
_EXACT_IN_FLOAT32 = ("bool", "int8", "int16")
_MAX_ROW_VALUES = 2**29 - 1


def refusal(call: Call[Settings]) -> str | None:
    """Why the kernels cannot serve a call, if they cannot."""
    dtype, layout, window = call.dtype, call.layout, len(call.settings.window)
    if call.span.shape[layout.channel_axis] != 1:
        return "takes one data_range for all channels"
    if call.mask is not None:
        return "takes no mask"
    if window not in (7, 11):
        return f"has windows of 7 and 11, not {window}"
    if dtype.name not in _READ_AS_THEY_ARE + _EXACT_IN_FLOAT32:
        return f"takes float32 and types of 8 or 16 bits, not {dtype}"
    if not is_static(layout.shape):
        return "needs a height and width that are not symbolic"
    if layout.width * layout.channels > _MAX_ROW_VALUES:
        return f"takes rows of up to {_MAX_ROW_VALUES} values"
    return None


class _Image(NamedTuple):
    """At one scale. A coarser one has residuals, which are written only where values are large."""

    values: jax.Array
    residuals: jax.Array | None = None


class _Pyramid:
    """The images at each scale, which the forward kernel makes as it goes."""

    def __init__(self, call: Call[Settings]) -> None:
        self.batch_rank, self.settings, self.planar = (
            call.batch_rank,
            call.settings,
            call.layout.planar,
        )
        x, ref = call.images
        if x.dtype != ref.dtype or x.dtype.name not in _READ_AS_THEY_ARE:
            x, ref = convert(x, jnp.float32), convert(ref, jnp.float32)
        self.images = [(_Image(x), _Image(ref))]
        self.data_range = jnp.squeeze(call.span, call.layout.axes).astype(jnp.float32)

    def layout(self, level: int) -> Layout:
        return Layout.of(self.images[level][0].values.shape, 2, self.planar)

    def call(
        self,
        target: str,
        level: int,
        images: Sequence[_Image],
        shapes: Sequence[Sequence[int]],
        *cotangent: jax.Array,
    ) -> list[jax.Array]:
        settings = self.settings
        operands = [*(image.values for image in images), self.data_range]
        operands += [image.residuals for image in images if image.residuals is not None]
        # The kernels do not broadcast a cotangent.
        batch = batch_shape([*operands, *cotangent], self.batch_rank)
        return custom_call(
            target,
            [*operands, *(over_batch(a, batch) for a in cotangent)],
            [jax.ShapeDtypeStruct(tuple(shape), jnp.float32) for shape in shapes],
            batch_rank=self.batch_rank,
            planar=self.planar,
            weights=settings.window,
            padded=settings.zeros > 0,
            k1=settings.k1,
            k2=settings.k2,
            luminance=level == settings.scales - 1,
            coarser=level > 0,
            map=settings.map,
        )

    def score(self, level: int) -> jax.Array:
        """Also makes the next scale, if there is one."""
        settings, layout = self.settings, self.layout(level)
        windows, halved = (
            settings.windows(layout),
            layout.resized((n + 1) // 2 for n in layout.size),
        )
        count = extension.kernels().ssim_sums_per_channel(
            *windows.size, windows.channels, self.planar, len(settings.window)
        )
        coarser = [halved.shape] * 4 if level < settings.scales - 1 else []
        sums, *halves = self.call(
            "nppstats_ssim", level, self.images[level], [(windows.channels, count), *coarser]
        )
        if halves:
            self.images.append((_Image(*halves[::2]), _Image(*halves[1::2])))
        return jnp.clip(1 - jnp.sum(sums, -1, jnp.float64) / windows.pixels, -1, 1)


def similarity(call: Call[Settings]) -> list[jax.Array]:
    pyramid, settings = _Pyramid(call), call.settings
    if settings.map:
        return pyramid.call(
            "nppstats_ssim", 0, pyramid.images[0], [settings.windows(call.layout).shape]
        )
    return [jnp.stack([pyramid.score(level) for level in range(settings.scales)], -2)]


def _image_gradients(call: Call[Settings], varied: list[str]) -> list[jax.Array]:
    pyramid, settings, cotangent = _Pyramid(call), call.settings, call.operands["cotangent"]
    for level in range(settings.scales - 1):
        pyramid.score(level)  # XLA merges these with the forward pass's calls.

    gradients: list[jax.Array] = []
    for level, images in reversed(list(enumerate(pyramid.images))):
        layout = pyramid.layout(level)
        weight = (
            cotangent
            if settings.map
            else cotangent[..., level, :] / settings.windows(layout).pixels
        )
        # SSIM is symmetric, so the kernel need only know the gradient by its first image.
        ordered = images[::-1] if varied == ["ref"] else images
        shapes = [layout.shape] * len(varied)
        own = pyramid.call(
            "nppstats_ssim_gradient", level, ordered, shapes, weight.astype(jnp.float32)
        )
        pairs = zip(own, gradients, strict=False)
        gradients = [with_coarser(*pair, layout.pixel_axes) for pair in pairs] or own
    return gradients


def gradients(call: Call[Settings]) -> list[jax.Array]:
    """By each of x, ref and span that is varied. The kernels have none by the last."""
    varied = [name for name in call.settings.varied if name in IMAGES]
    by_images = _image_gradients(call, varied) if varied else []
    by_span = (
        xla.gradients(call.with_settings(varied=("span",)))
        if "span" in call.settings.varied
        else []
    )
    return [*by_images, *by_span]
