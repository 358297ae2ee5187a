"""The public pointwise metrics."""

import math
import numbers
from collections.abc import Iterable

import jax
from jax.typing import ArrayLike

from jax_nppstats._arrays import INFER, Backend, ChannelAxis, Channels, Image, as_choice
from jax_nppstats._pointwise.dispatch import score
from jax_nppstats._pointwise.metrics import METRICS

_ORDERS = {1: "l1", 2: "l2", math.inf: "inf"}
_COMPARISONS = tuple(
    name for name, metric in METRICS.items() if metric.statistics[0].source != "reference"
)


def _of_order(function: str, ord: float) -> str:
    if isinstance(ord, bool) or not isinstance(ord, numbers.Real) or ord not in _ORDERS:
        raise ValueError(f"{function}: ord must be the number 1, 2 or inf, got {ord!r}")
    return f"{function}_{_ORDERS[ord]}"


def compare(
    x: Image,
    ref: Image,
    metrics: Iterable[str],
    *,
    data_range: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    per_channel: bool = False,
    channels: Channels = None,
    channel_axis: ChannelAxis = INFER,
    backend: Backend = "auto",
) -> dict[str, jax.Array]:
    """Several metrics of `x` against `ref`, from one read of the images.

    Axes before the image's are batch axes. They broadcast between `x`, `ref`, `mask` and
    `data_range`, and are never reduced. A NaN among the counted values gives NaN.

    Args:
      x: The images to score.
      ref: The reference images, of the same height, width, channels and type. Two float types
        may differ.
      metrics: Names from `norm_diff_l1`, `norm_diff_l2`, `norm_diff_inf`, `norm_rel_l1`,
        `norm_rel_l2`, `norm_rel_inf`, `maximum_error`, `average_error`, `maximum_relative_error`,
        `average_relative_error`, `mae`, `mse`, `rmse` and `psnr`.
      data_range: As in `psnr`, which alone uses it.
      mask: Bool or integer, of shape `(..., H, W)`. Only pixels where it is non-zero count. If
        none does, norms and maxima are 0 and means are NaN.
      per_channel: Whether to append an axis with a result for each channel, or to pool them.
      channels: The index or indices of the channels that count; all by default.
      channel_axis: -1 for `(..., H, W, C)`, -3 for `(..., C, H, W)`, None for `(..., H, W)`. If
        left out, a 2-D array is a grey image and a last axis of 1 to 4 holds channels.
      backend: "npp" or "fused" on an NVIDIA GPU, "xla" anywhere, or "auto" for the fastest.

    Returns:
      For each name, an array with one value for each image.

    Raises:
      TypeError, ValueError: For bad input, or if a backend given by name cannot serve the call.
    """
    if isinstance(metrics, str) or not isinstance(metrics, Iterable):
        raise TypeError(f'compare: metrics must be names, as in ["mse", "psnr"]; got {metrics!r}')
    checked = (as_choice("compare", "each of metrics", name, _COMPARISONS) for name in metrics)
    names = tuple(dict.fromkeys(checked))
    if not names:
        raise ValueError(f"compare: metrics is empty; choose from {', '.join(_COMPARISONS)}")
    options = (mask, per_channel, channels, channel_axis, backend)
    values = score("compare", names, (x, ref), *options, data_range)
    return dict(zip(names, values, strict=True))


def norm(
    x: Image,
    ord: float = 2,
    *,
    mask: ArrayLike | None = None,
    per_channel: bool = False,
    channels: Channels = None,
    channel_axis: ChannelAxis = INFER,
    backend: Backend = "auto",
) -> jax.Array:
    """The entrywise norm of each image: sum |x|, sqrt(sum |x|^2) or max |x| for `ord` 1, 2, inf.

    The image and options are those of `compare`.
    """
    options = (mask, per_channel, channels, channel_axis, backend)
    return score("norm", (_of_order("norm", ord),), (x,), *options)[0]


def norm_diff(
    x: Image,
    ref: Image,
    ord: float = 2,
    *,
    mask: ArrayLike | None = None,
    per_channel: bool = False,
    channels: Channels = None,
    channel_axis: ChannelAxis = INFER,
    backend: Backend = "auto",
) -> jax.Array:
    """The entrywise norm of x - ref, for `ord` 1, 2 or inf. Integers do not wrap.

    The images and options are those of `compare`.
    """
    options = (mask, per_channel, channels, channel_axis, backend)
    return score("norm_diff", (_of_order("norm_diff", ord),), (x, ref), *options)[0]


def norm_rel(
    x: Image,
    ref: Image,
    ord: float = 2,
    *,
    mask: ArrayLike | None = None,
    per_channel: bool = False,
    channels: Channels = None,
    channel_axis: ChannelAxis = INFER,
    backend: Backend = "auto",
) -> jax.Array:
    """norm(x - ref) / norm(ref), for `ord` 1, 2 or inf. 0 / 0 is 0, and anything else / 0 is inf.

    The images and options are those of `compare`.
    """
    options = (mask, per_channel, channels, channel_axis, backend)
    return score("norm_rel", (_of_order("norm_rel", ord),), (x, ref), *options)[0]


def maximum_error(
    x: Image,
    ref: Image,
    *,
    mask: ArrayLike | None = None,
    per_channel: bool = False,
    channels: Channels = None,
    channel_axis: ChannelAxis = INFER,
    backend: Backend = "auto",
) -> jax.Array:
    """max |x - ref|. Tied pixels share its gradient equally.

    The images and options are those of `compare`.
    """
    options = (mask, per_channel, channels, channel_axis, backend)
    return score("maximum_error", ("maximum_error",), (x, ref), *options)[0]


def average_error(
    x: Image,
    ref: Image,
    *,
    mask: ArrayLike | None = None,
    per_channel: bool = False,
    channels: Channels = None,
    channel_axis: ChannelAxis = INFER,
    backend: Backend = "auto",
) -> jax.Array:
    """mean |x - ref|, also exported as `mae`.

    The images and options are those of `compare`.
    """
    options = (mask, per_channel, channels, channel_axis, backend)
    return score("average_error (mae)", ("average_error",), (x, ref), *options)[0]


mae = average_error


def maximum_relative_error(
    x: Image,
    ref: Image,
    *,
    mask: ArrayLike | None = None,
    per_channel: bool = False,
    channels: Channels = None,
    channel_axis: ChannelAxis = INFER,
    backend: Backend = "auto",
) -> jax.Array:
    """The maximum of |x - ref| / max(|x|, |ref|), which is 0 where both are 0.

    The images and options are those of `compare`.
    """
    options = (mask, per_channel, channels, channel_axis, backend)
    return score("maximum_relative_error", ("maximum_relative_error",), (x, ref), *options)[0]


def average_relative_error(
    x: Image,
    ref: Image,
    *,
    mask: ArrayLike | None = None,
    per_channel: bool = False,
    channels: Channels = None,
    channel_axis: ChannelAxis = INFER,
    backend: Backend = "auto",
) -> jax.Array:
    """The mean of |x - ref| / max(|x|, |ref|), which is 0 where both are 0.

    The images and options are those of `compare`.
    """
    options = (mask, per_channel, channels, channel_axis, backend)
    return score("average_relative_error", ("average_relative_error",), (x, ref), *options)[0]


def mse(
    x: Image,
    ref: Image,
    *,
    mask: ArrayLike | None = None,
    per_channel: bool = False,
    channels: Channels = None,
    channel_axis: ChannelAxis = INFER,
    backend: Backend = "auto",
) -> jax.Array:
    """The mean squared error, mean |x - ref|^2.

    The images and options are those of `compare`.
    """
    options = (mask, per_channel, channels, channel_axis, backend)
    return score("mse", ("mse",), (x, ref), *options)[0]


def rmse(
    x: Image,
    ref: Image,
    *,
    mask: ArrayLike | None = None,
    per_channel: bool = False,
    channels: Channels = None,
    channel_axis: ChannelAxis = INFER,
    backend: Backend = "auto",
) -> jax.Array:
    """The root mean squared error, sqrt(mean |x - ref|^2).

    The images and options are those of `compare`.
    """
    options = (mask, per_channel, channels, channel_axis, backend)
    return score("rmse", ("rmse",), (x, ref), *options)[0]


def psnr(
    x: Image,
    ref: Image,
    *,
    data_range: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    per_channel: bool = False,
    channels: Channels = None,
    channel_axis: ChannelAxis = INFER,
    backend: Backend = "auto",
) -> jax.Array:
    """The peak signal-to-noise ratio in decibels, 10 log10(data_range^2 / mse); inf if equal.

    `data_range` is the span of possible values: 255 for uint8 unless given, and required for every
    other type. It may be traced, and may differ from image to image. The images and the other
    options are those of `compare`.
    """
    options = (mask, per_channel, channels, channel_axis, backend)
    return score("psnr", ("psnr",), (x, ref), *options, data_range)[0]
