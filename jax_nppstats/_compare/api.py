"""The public function for several metrics."""

from collections.abc import Iterable
from typing import Literal, TypeAlias, Unpack, get_args

import jax

from jax_nppstats._compare.primitive import score
from jax_nppstats._errors.metrics import bias, pearson
from jax_nppstats._inputs.arguments import as_choice
from jax_nppstats._inputs.arrays import Image
from jax_nppstats._inputs.options import Options, parse

MetricName: TypeAlias = Literal[
    "norm_diff_l1",
    "norm_diff_l2",
    "norm_diff_inf",
    "norm_rel_l1",
    "norm_rel_l2",
    "norm_rel_inf",
    "maximum_error",
    "maximum_relative_error",
    "average_error",
    "average_relative_error",
    "mae",
    "mse",
    "rmse",
    "psnr",
    "bias",
    "pearson",
    "ssim",
    "ms_ssim",
]
_OF_MOMENTS = {"bias": bias, "pearson": pearson}
_NAMES = get_args(MetricName)


def compare(
    x: Image, ref: Image, metrics: Iterable[MetricName], **options: Unpack[Options]
) -> dict[str, jax.Array]:
    """Several metrics of `x` against `ref`, which share their reads of the images.

    Axes before the image's are batch axes. They broadcast between `x`, `ref` and `mask`, and are
    never reduced. A NaN among the counted values gives NaN.

    Args:
      x: The images to score, as a JAX or NumPy array.
      ref: The reference images, of the same size, channels and type. Two float types may differ,
        and with the bounds in `data_range` either may be uint8 beside a float.
      metrics: Names from `norm_diff_l1`, `norm_diff_l2`, `norm_diff_inf`, `norm_rel_l1`,
        `norm_rel_l2`, `norm_rel_inf`, `maximum_error`, `average_error`, `maximum_relative_error`,
        `average_relative_error`, `mae`, `mse`, `rmse`, `psnr`, `bias`, `pearson`, and with their
        default windows `ssim` and `ms_ssim`.

    Keyword Args:
      data_range: The span of possible values, or the bounds `(low, high)`: black and white. `psnr`
        and SSIM need it, except for uint8, where it is 255. An array is a span for each image.
      clip: Whether to clamp both images to the bounds first.
      crop: A border to leave out: an int, or `(before, after)` for each spatial axis.
      mask: Bool or integer, of shape `(..., H, W)`, or with the images' channel axis too. Only
        values where it is non-zero count. If none does, norms and maxima are 0 and means are NaN.
      pixel_weights: Non-negative numbers with all the images' axes, each of their extent or 1. They
        multiply the terms of sums, means divide by their sum, and a weight of 0 is a mask.
      per_channel: Whether to append an axis with a result for each channel, or to pool them.
      channels: The index or indices of the channels that count; all by default.
      channel_axis: -1 for `(..., H, W, C)`, -3 for `(..., C, H, W)`, None for `(..., H, W)`. If
        left out, a 2-D array is a grey image and a last axis of 1 to 4 holds channels.
      spatial_dims: 2 for images, 1 for rays and signals, or 3 for volumes and clips.
      backend: "npp" or "fused" on an NVIDIA GPU, "xla" for plain JAX, or "auto" for the fastest.

    Returns:
      For each name, an array with one value for each image.

    Raises:
      TypeError, ValueError: For bad input, or if a backend given by name cannot serve the call.
    """
    if isinstance(metrics, str) or not isinstance(metrics, Iterable):
        raise TypeError(f'compare: metrics must be names, as in ["mse", "psnr"]; got {metrics!r}')
    checked = (as_choice("compare", "each of metrics", name, _NAMES) for name in metrics)
    names = tuple(dict.fromkeys(checked))
    if not names:
        raise ValueError(f"compare: metrics is empty; choose from {', '.join(_NAMES)}")
    arguments = parse("compare", {"x": x, "ref": ref}, options, Options)
    joint = tuple(name for name in names if name not in _OF_MOMENTS)
    values = dict(zip(joint, score(arguments, joint), strict=True)) if joint else {}
    return {k: values[k] if k in values else _OF_MOMENTS[k](arguments) for k in names}
