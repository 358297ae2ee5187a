"""The public pointwise metrics."""

import math
import numbers
from collections.abc import Iterable
from typing import Unpack

import jax

from jax_nppstats._inputs.arguments import as_choice
from jax_nppstats._inputs.arrays import Image
from jax_nppstats._inputs.options import Options, parse
from jax_nppstats._pointwise.metrics import COMPARISONS
from jax_nppstats._pointwise.primitive import score

_ORDERS = {1: "l1", 2: "l2", math.inf: "inf"}
_COMPARISONS = tuple(COMPARISONS)


def _of_order(function: str, ord: float) -> str:
    if isinstance(ord, bool) or not isinstance(ord, numbers.Real) or ord not in _ORDERS:
        raise ValueError(f"{function}: ord must be the number 1, 2 or inf, got {ord!r}")
    return f"{function}_{_ORDERS[ord]}"


def _one(function: str, metric: str, x: Image, ref: Image, options: Options) -> jax.Array:
    return score(parse(function, {"x": x, "ref": ref}, options), (metric,))[0]


def compare(
    x: Image, ref: Image, metrics: Iterable[str], **options: Unpack[Options]
) -> dict[str, jax.Array]:
    """Several metrics of `x` against `ref`, from one read of the images.

    Axes before the image's are batch axes. They broadcast between `x`, `ref` and `mask`, and are
    never reduced. A NaN among the counted values gives NaN.

    Args:
      x: The images to score, as a JAX or NumPy array.
      ref: The reference images, of the same size, channels and type. Two float types may differ,
        and with the bounds in `data_range` either may be uint8 beside a float.
      metrics: Names from `norm_diff_l1`, `norm_diff_l2`, `norm_diff_inf`, `norm_rel_l1`,
        `norm_rel_l2`, `norm_rel_inf`, `maximum_error`, `average_error`, `maximum_relative_error`,
        `average_relative_error`, `mae`, `mse`, `rmse` and `psnr`.

    Keyword Args:
      data_range: The span of possible values, or the bounds `(low, high)`: black and white. `psnr`
        needs it, except for uint8, where it is 255. An array is a span for each image.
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
    values = score(parse("compare", {"x": x, "ref": ref}, options), names)
    return dict(zip(names, values, strict=True))


def norm(x: Image, ord: float = 2, **options: Unpack[Options]) -> jax.Array:
    """The entrywise norm of each image: sum |x|, sqrt(sum |x|^2) or max |x| for `ord` 1, 2, inf.

    The image and options are those of `compare`.
    """
    return score(parse("norm", {"x": x}, options), (_of_order("norm", ord),))[0]


def norm_diff(x: Image, ref: Image, ord: float = 2, **options: Unpack[Options]) -> jax.Array:
    """The entrywise norm of x - ref, for `ord` 1, 2 or inf. Integers do not wrap.

    The images and options are those of `compare`.
    """
    return _one("norm_diff", _of_order("norm_diff", ord), x, ref, options)


def norm_rel(x: Image, ref: Image, ord: float = 2, **options: Unpack[Options]) -> jax.Array:
    """norm(x - ref) / norm(ref), for `ord` 1, 2 or inf. 0 / 0 is 0, and anything else / 0 is inf.

    The images and options are those of `compare`.
    """
    return _one("norm_rel", _of_order("norm_rel", ord), x, ref, options)


def maximum_error(x: Image, ref: Image, **options: Unpack[Options]) -> jax.Array:
    """max |x - ref|. Tied pixels share its gradient equally.

    The images and options are those of `compare`.
    """
    return _one("maximum_error", "maximum_error", x, ref, options)


def average_error(x: Image, ref: Image, **options: Unpack[Options]) -> jax.Array:
    """mean |x - ref|, also exported as `mae`.

    The images and options are those of `compare`.
    """
    return _one("average_error (mae)", "average_error", x, ref, options)


mae = average_error


def maximum_relative_error(x: Image, ref: Image, **options: Unpack[Options]) -> jax.Array:
    """The maximum of |x - ref| / max(|x|, |ref|), which is 0 where both are 0.

    The images and options are those of `compare`.
    """
    return _one("maximum_relative_error", "maximum_relative_error", x, ref, options)


def average_relative_error(x: Image, ref: Image, **options: Unpack[Options]) -> jax.Array:
    """The mean of |x - ref| / max(|x|, |ref|), which is 0 where both are 0.

    The images and options are those of `compare`.
    """
    return _one("average_relative_error", "average_relative_error", x, ref, options)


def mse(x: Image, ref: Image, **options: Unpack[Options]) -> jax.Array:
    """The mean squared error, mean |x - ref|^2.

    The images and options are those of `compare`.
    """
    return _one("mse", "mse", x, ref, options)


def rmse(x: Image, ref: Image, **options: Unpack[Options]) -> jax.Array:
    """The root mean squared error, sqrt(mean |x - ref|^2).

    The images and options are those of `compare`.
    """
    return _one("rmse", "rmse", x, ref, options)


def psnr(x: Image, ref: Image, **options: Unpack[Options]) -> jax.Array:
    """The peak signal-to-noise ratio in decibels, 10 log10(data_range^2 / mse); inf if equal.

    `data_range` is required for every type but uint8.

    The images and options are those of `compare`.
    """
    return _one("psnr", "psnr", x, ref, options)
