"""SSIM and its gradient from the kernels in csrc/ssim, one call for each scale."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jax_nppstats import _extension
from jax_nppstats._custom_call import custom_call
from jax_nppstats._images import common_dtype, convert
from jax_nppstats._primitive import batch_shape, is_static, over_batch
from jax_nppstats._ssim.halving import with_coarser
from jax_nppstats._ssim.request import Request

_READ_AS_THEY_ARE = ("uint8", "uint16", "float16", "bfloat16", "float32")
_EXACT_IN_FLOAT32 = ("bool", "int8", "int16")
_MAX_ROW_VALUES = 2**29 - 1


def refusal(operands: Sequence[Any], request: Request) -> str | None:
    """Why the kernels cannot serve a call, if they cannot."""
    dtype, layout = common_dtype(operands[:2]), request.layout(operands[0])
    if request.masked:
        return "takes no mask"
    if len(request.weights) not in (7, 11):
        return f"has windows of 7 and 11, not {len(request.weights)}"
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

    def __init__(self, operands: Sequence[jax.Array], batch_rank: int, request: Request) -> None:
        self.batch_rank, self.request = batch_rank, request
        x, ref, data_range = operands
        if x.dtype != ref.dtype or x.dtype.name not in _READ_AS_THEY_ARE:
            x, ref = convert(x, jnp.float32), convert(ref, jnp.float32)
        self.images = [(_Image(x), _Image(ref))]
        self.data_range = data_range.astype(jnp.float32)

    def call(
        self,
        target: str,
        level: int,
        images: Sequence[_Image],
        shapes: Sequence[Sequence[int]],
        *cotangent: jax.Array,
    ) -> list[jax.Array]:
        request = self.request
        operands = [*(image.values for image in images), self.data_range]
        operands += [image.residuals for image in images if image.residuals is not None]
        batch = batch_shape([*operands, *cotangent], self.batch_rank)
        return custom_call(
            target,
            [
                *operands,
                *(over_batch(a, batch) for a in cotangent),
            ],  # The kernels do not broadcast it.
            [jax.ShapeDtypeStruct(tuple(shape), jnp.float32) for shape in shapes],
            batch_rank=self.batch_rank,
            planar=request.planar,
            weights=request.weights,
            padded=request.padded,
            k1=request.k1,
            k2=request.k2,
            luminance=level == request.scales - 1,
            coarser=level > 0,
            map=request.map,
        )

    def score(self, level: int) -> jax.Array:
        """Also makes the next scale, if there is one."""
        images, request = self.images[level], self.request
        windows, layout = request.windows(images[0].values), request.layout(images[0].values)
        halved = layout.resized(((layout.height + 1) // 2, (layout.width + 1) // 2))
        count = _extension.kernels().ssim_sums_per_channel(
            windows.height, windows.width, windows.channels, request.planar, len(request.weights)
        )
        coarser = [halved.shape] * 4 if level < request.scales - 1 else []
        sums, *halves = self.call(
            "nppstats_ssim", level, images, [(windows.channels, count), *coarser]
        )
        if halves:
            self.images.append((_Image(*halves[::2]), _Image(*halves[1::2])))
        return jnp.clip(1 - jnp.sum(sums, -1, jnp.float64) / windows.pixels, -1, 1)


def similarity(operands: Sequence[jax.Array], batch_rank: int, request: Request) -> jax.Array:
    pyramid = _Pyramid(operands, batch_rank, request)
    if request.map:
        shape = request.windows(operands[0]).shape
        return pyramid.call("nppstats_ssim", 0, pyramid.images[0], [shape])[0]
    return jnp.stack([pyramid.score(level) for level in range(request.scales)], -2)


def image_gradients(
    operands: Sequence[jax.Array], cotangent: jax.Array, batch_rank: int, request: Request
) -> list[jax.Array]:
    """For the images that `request.moving` names."""
    pyramid = _Pyramid(operands, batch_rank, request)
    for level in range(request.scales - 1):
        pyramid.score(level)  # XLA merges these with the forward pass's calls.

    gradients: list[jax.Array] = []
    for level, images in reversed(list(enumerate(pyramid.images))):
        layout, windows = request.layout(images[0].values), request.windows(images[0].values)
        weight = cotangent if request.map else cotangent[..., level, :] / windows.pixels
        # SSIM is symmetric, so the kernel need only know the gradient by its first image.
        ordered = images[::-1] if request.moving == (1,) else images
        shapes = [layout.shape] * len(request.moving)
        own = pyramid.call(
            "nppstats_ssim_gradient", level, ordered, shapes, weight.astype(jnp.float32)
        )
        pairs = zip(own, gradients, strict=False)
        gradients = [with_coarser(*pair, layout.pixel_axes) for pair in pairs] or own
    return gradients
