"""The public error metrics. All are of real images."""

from collections.abc import Callable
from typing import Unpack, get_args

import jax
from jax.typing import ArrayLike

from jax_nppstats._errors import alignment, elementwise, metrics
from jax_nppstats._errors.alignment import Alignment
from jax_nppstats._errors.depth import DEPTH_ERRORS
from jax_nppstats._inputs.arguments import as_choice, as_size
from jax_nppstats._inputs.options import LayoutOptions, Options, PooledOptions, parse


def mean_of(
    fn: Callable[[jax.Array, jax.Array], jax.Array],
    x: ArrayLike,
    ref: ArrayLike,
    **options: Unpack[Options],
) -> jax.Array:
    """The mean of `fn(x, ref)`, whose gradient no masked-out value can reach.

    `fn` is any elementwise JAX function, and may close over traced values. It gets float images
    of one shape, in the layout given, after `crop`, `clip` and `channels`.

    The images and options are those of `compare`.
    """
    if not callable(fn):
        raise TypeError(f"mean_of: fn comes first and must be a function, got {type(fn).__name__}")
    return elementwise.mean_of(fn, parse("mean_of", {"x": x, "ref": ref}, options, Options))


def bias(x: ArrayLike, ref: ArrayLike, **options: Unpack[Options]) -> jax.Array:
    """mean(x - ref), as in WeatherBench 2 (Rasp et al. 2024).

    The images and options are those of `compare`.
    """
    return metrics.bias(parse("bias", {"x": x, "ref": ref}, options, Options))


def pearson(x: ArrayLike, ref: ArrayLike, **options: Unpack[Options]) -> jax.Array:
    """The correlation cov(x, ref) / (std(x) std(ref)) (Pearson 1895), accurate at any offset.

    It is NaN, with a gradient of 0, if either image is constant.

    The images and options are those of `compare`.
    """
    return metrics.pearson(parse("pearson", {"x": x, "ref": ref}, options, Options))


def charbonnier(
    x: ArrayLike, ref: ArrayLike, eps: float = 1e-3, **options: Unpack[Options]
) -> jax.Array:
    """mean sqrt((x - ref)^2 + eps^2), a smooth L1 loss (Charbonnier et al. 1994).

    The images and options are those of `compare`.
    """
    arguments = parse("charbonnier", {"x": x, "ref": ref}, options, Options)
    return metrics.charbonnier(arguments, as_size("charbonnier", "eps", eps))


def spectral_angle(x: ArrayLike, ref: ArrayLike, **options: Unpack[PooledOptions]) -> jax.Array:
    """The mean angle, in radians, between pixels' vectors of channels (Kruse et al. 1993).

    It is accurate near 0. A pixel where either vector is all 0 is not counted. A mask of single
    values leaves those channels out of both vectors.

    The images and options are those of `compare`, but for `per_channel`.
    """
    return metrics.spectral_angle(
        parse("spectral_angle", {"x": x, "ref": ref}, options, PooledOptions)
    )


def ergas(
    x: ArrayLike, ref: ArrayLike, ratio: float = 4, **options: Unpack[PooledOptions]
) -> jax.Array:
    """100 / ratio * sqrt(mean over channels of (rmse / mean(ref))^2) (Wald 2000).

    `ratio` is how many times finer the images are than those that `x` was sharpened from.

    The images and options are those of `compare`, but for `per_channel`.
    """
    arguments = parse("ergas", {"x": x, "ref": ref}, options, PooledOptions)
    return metrics.ergas(arguments, as_size("ergas", "ratio", ratio))


def depth_errors(x: ArrayLike, ref: ArrayLike, **options: Unpack[Options]) -> dict[str, jax.Array]:
    """The errors of Eigen et al. 2014, over the pixels where `ref` is finite and positive.

    The images and options are those of `compare`.

    Returns:
      With e = ln x - ln ref: `abs_rel`, mean(|x - ref| / ref); `sq_rel`, mean((x - ref)^2 / ref);
      `rmse`; `rmse_log`, sqrt(mean e^2); `log10`, mean |e| / ln 10; `silog`, 100 sqrt(var e); and
      `delta1`, `delta2` and `delta3`, the share with x > 0 and max(x / ref, ref / x) below 1.25,
      1.25^2 and 1.25^3.
    """
    values = metrics.depth_errors(parse("depth_errors", {"x": x, "ref": ref}, options, Options))
    return dict(zip(DEPTH_ERRORS, values, strict=True))


def align(
    x: ArrayLike, ref: ArrayLike, method: Alignment, **options: Unpack[LayoutOptions]
) -> jax.Array:
    """`x` fitted to `ref` over the counted values of each image, as floats and at full size.

    An image of which nothing counts stays as it is.

    Args:
      method: "scale" for the least-squares factor, "affine" for a factor and a shift (Ranftl et
        al. 2020), or "median" for the ratio of the medians (Zhou et al. 2017).

    Keyword Args:
      mask, channel_axis, spatial_dims: As in `compare`.
    """
    arguments = parse("align", {"x": x, "ref": ref}, options, LayoutOptions)
    return alignment.align(arguments, as_choice("align", "method", method, get_args(Alignment)))
