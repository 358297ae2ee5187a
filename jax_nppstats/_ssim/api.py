"""The public structural similarity functions."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, Unpack

import jax
from jax.typing import ArrayLike

from jax_nppstats._inputs.options import MapOptions, Options, parse
from jax_nppstats._ssim.dispatch import score
from jax_nppstats._ssim.parameters import EXPONENTS, K1, K2, SIGMA, SIZE, as_exponents, as_settings

Padding: TypeAlias = Literal["valid", "zeros", "reflect"]


def ssim(
    x: ArrayLike,
    ref: ArrayLike,
    *,
    filter_size: int | Sequence[int] = SIZE,
    filter_sigma: float | Sequence[float | None] | None = SIGMA,
    k1: float = K1,
    k2: float = K2,
    sample_covariance: bool = False,
    padding: Padding = "valid",
    **options: Unpack[Options],
) -> jax.Array:
    """The mean structural similarity of each image. The defaults are Wang et al. 2004.

    It lies from -1 to 1, and is exactly 1, with no gradient, for equal images. Layouts and batches
    are those of `compare`.

    Args:
      x: The images to score, of any real type.
      ref: The reference images.
      filter_size: The side of the window, or one for each spatial axis. An even window lies
        between pixels, and so needs "valid" padding and no mask or weights.
      filter_sigma: The standard deviation of the Gaussian window, or None for a uniform one;
        or one of those for each spatial axis.
      k1: The luminance term's constant is `(k1 * data_range) ** 2`.
      k2: Likewise for contrast and structure.
      sample_covariance: Whether to scale variances by n / (n - 1), for n pixels in the window.
      padding: "valid" keeps windows inside the image. With "zeros" or "reflect" (which does not
        repeat the edge) there is a window on every pixel.

    Keyword Args:
      data_range: As in `compare`. It is required for every type but uint8. With the bounds
        `(low, high)`, luminance is measured from `low`, which is also what "zeros" pads with.
      clip, crop, channels, channel_axis: As in `compare`.
      spatial_dims: As in `compare`. The window has as many axes.
      mask: Shaped as in `compare`. Each window is renormalised over the pixels where it is
        non-zero, and the mean is over the windows centred on such pixels; NaN if there are none.
        Padded zeros count as kept, and "reflect" reflects the mask too.
      pixel_weights: Shaped as in `compare`. In the mean, each window has its centre's weight.
      per_channel: Whether to append an axis with a score for each channel, or to average them.
      backend: "fused" on an NVIDIA GPU, "xla" for plain JAX, or "auto" for the fastest. For NPP's
        own definition see `jax_nppstats.npp.ssim`.

    Raises:
      TypeError, ValueError: For bad input, such as an image smaller than the window.
    """
    arguments = parse("ssim", {"x": x, "ref": ref}, options, Options)
    parameters = filter_size, filter_sigma, k1, k2, sample_covariance, padding
    return score(arguments, as_settings(arguments, *parameters))


def ssim_map(
    x: ArrayLike,
    ref: ArrayLike,
    *,
    filter_size: int | Sequence[int] = SIZE,
    filter_sigma: float | Sequence[float | None] | None = SIGMA,
    k1: float = K1,
    k2: float = K2,
    sample_covariance: bool = False,
    padding: Padding = "valid",
    **options: Unpack[MapOptions],
) -> jax.Array:
    """The structural similarity of each window, in the images' layout.

    With "valid" padding each side is `filter_size - 1` shorter than the images'. The map is 0 where
    a mask drops a window's centre. The options are those of `ssim`, but for `per_channel` and
    `pixel_weights`.
    """
    arguments = parse("ssim_map", {"x": x, "ref": ref}, options, MapOptions)
    parameters = filter_size, filter_sigma, k1, k2, sample_covariance, padding
    return score(arguments, as_settings(arguments, *parameters, map=True))


def ms_ssim(
    x: ArrayLike,
    ref: ArrayLike,
    *,
    weights: Sequence[float] = EXPONENTS,
    filter_size: int | Sequence[int] = SIZE,
    filter_sigma: float | Sequence[float | None] | None = SIGMA,
    k1: float = K1,
    k2: float = K2,
    **options: Unpack[Options],
) -> jax.Array:
    """The multi-scale structural similarity of Wang et al. 2003.

    `weights` has an exponent for each scale, finest first. Each scale halves every spatial axis of
    the one before, where an odd side repeats its last row or column. A coarser pixel, like its
    weight, is the mean over the pixels that the mask keeps, and is kept if any of them is. A
    negative factor counts as 0, and the product is taken for each channel. With the defaults, every
    side must be at least 161. The other options are those of `ssim`.
    """
    arguments = parse("ms_ssim", {"x": x, "ref": ref}, options, Options)
    parameters = filter_size, filter_sigma, k1, k2
    return score(arguments, as_settings(arguments, *parameters, exponents=as_exponents(weights)))
