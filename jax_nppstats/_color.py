"""Colour conversion."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jax_nppstats import _arrays, _images
from jax_nppstats._arrays import INFER, ChannelAxis
from jax_nppstats._primitive import standard_promotion

_BT601 = (65.481 / 255, 128.553 / 255, 24.966 / 255)
_BLACK = 16 / 255


def luma(
    rgb: ArrayLike, *, data_range: ArrayLike | None = None, channel_axis: ChannelAxis = INFER
) -> jax.Array:
    """The BT.601 studio-range Y that super-resolution papers score: 16 to 235 out of 255.

    Args:
      rgb: Images of any real type with three channels: red, green and blue.
      data_range: The value of full intensity: 255 for uint8 unless given, and required for every
        other type. It may be traced, and may differ from image to image.
      channel_axis: As in `compare`.

    Returns:
      Unrounded floats on the input's scale, with a channel axis of 1.
    """
    return _luma(
        _arrays.as_image("luma", "rgb", rgb),
        _arrays.as_data_range("luma", data_range),
        _arrays.as_channel_axis("luma", channel_axis),
    )


@functools.partial(jax.jit, static_argnums=2, inline=True)
@standard_promotion()
def _luma(rgb: Any, data_range: jax.Array | None, channel_axis: ChannelAxis) -> jax.Array:
    images, layout = _images.check_real_images("luma", {"rgb": rgb}, channel_axis)
    if layout.channels != 3:
        raise ValueError(
            f"luma: rgb, of shape {rgb.shape}, has {layout.channels} channels; pass red, green "
            "and blue alone"
        )
    span = _images.check_data_range("luma", data_range, rgb.dtype)
    operands = {"rgb": (images["rgb"], 3), "data_range": (span, 0)}
    (image, span), _ = _images.align_batches("luma", operands)
    channels = jnp.split(image.astype(span.dtype), 3, layout.channel_axis)
    black = _BLACK * span[..., None, None, None]
    return sum((weight * channel for weight, channel in zip(_BT601, channels, strict=True)), black)
