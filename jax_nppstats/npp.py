"""NPP's own quality scores, for matching a pipeline that uses NPP.

They are not the papers' definitions; those are `jax_nppstats.ssim` and `ms_ssim`. Each function
returns float32 with a last axis of channels, needs an NVIDIA GPU, and has no derivative. Layouts
and batches are those of `jax_nppstats.compare`.
"""

import jax
from jax.typing import ArrayLike

from jax_nppstats._inputs.options import INFER, ChannelAxis
from jax_nppstats._npp.scores import score

__all__ = ["ms_ssim", "quality_index", "ssim", "wms_ssim"]


def quality_index(x: ArrayLike, ref: ArrayLike, *, channel_axis: ChannelAxis = INFER) -> jax.Array:
    """Wang and Bovik's index, taken over the whole image and not in windows.

    For uint8, uint16 and float32. It is NaN for a channel that is constant in either image. NPP
    makes the host wait for each channel.
    """
    return score("quality_index", x, ref, channel_axis)


def ssim(x: ArrayLike, ref: ArrayLike, *, channel_axis: ChannelAxis = INFER) -> jax.Array:
    """NPP's SSIM of uint8 images, which can be far above the paper's.

    It first shrinks the images by a box filter, to about 256 pixels on the shorter side. It also
    repeats the border, and takes the absolute value of the covariance.
    """
    return score("ssim", x, ref, channel_axis)


def ms_ssim(x: ArrayLike, ref: ArrayLike, *, channel_axis: ChannelAxis = INFER) -> jax.Array:
    """NPP's MSSSIM of uint8 images of 176x176 or more. It does not match the 2003 formula."""
    return score("ms_ssim", x, ref, channel_axis)


def wms_ssim(x: ArrayLike, ref: ArrayLike, *, channel_axis: ChannelAxis = INFER) -> jax.Array:
    """NPP's WMSSSIM of uint8 images of 16x16 or more: about 0.01 below the 2003 formula."""
    return score("wms_ssim", x, ref, channel_axis)
