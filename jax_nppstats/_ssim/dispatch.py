"""From the arguments of `ssim`, `ssim_map` or `ms_ssim` to the primitive, and on to the result."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jax_nppstats import _arrays, _images
from jax_nppstats._arrays import ChannelAxis
from jax_nppstats._primitive import bind, is_static, refuse, standard_promotion
from jax_nppstats._ssim import fused
from jax_nppstats._ssim.primitive import ssim_p
from jax_nppstats._ssim.request import Request


class _Options(NamedTuple):
    function: str
    filter_size: int
    filter_sigma: float | None
    k1: float
    k2: float
    sample_covariance: bool
    padding: str
    exponents: tuple[float, ...] | None
    per_channel: bool
    channel_axis: ChannelAxis
    backend: str


def _as_exponents(function: str, weights: Any) -> tuple[float, ...]:
    if not isinstance(weights, Iterable) or not (listed := list(weights)):
        raise ValueError(f"{function}: weights must hold a number for each scale, got {weights!r}")
    return tuple(_arrays.as_size(function, "each of weights", w, may_be_zero=True) for w in listed)


def score(
    function: str,
    x: ArrayLike,
    ref: ArrayLike,
    data_range: ArrayLike | None,
    window: tuple[int, float | None],
    constants: tuple[float, float],
    channel_axis: ChannelAxis,
    backend: str,
    *,
    sample_covariance: bool = False,
    padding: str = "valid",
    mask: ArrayLike | None = None,
    per_channel: bool = False,
    weights: Any = None,
) -> jax.Array:
    size, sigma = _arrays.as_index(function, "filter_size", window[0]), window[1]
    if size < 3 or size % 2 == 0:
        raise ValueError(f"{function}: filter_size must be odd and at least 3, got {size}")
    options = _Options(
        function,
        size,
        None if sigma is None else _arrays.as_size(function, "filter_sigma", sigma),
        _arrays.as_size(function, "k1", constants[0]),
        _arrays.as_size(function, "k2", constants[1]),
        _arrays.as_flag(function, "sample_covariance", sample_covariance),
        _arrays.as_choice(function, "padding", padding, ("valid", "zeros", "reflect")),
        _as_exponents(function, weights) if function == "ms_ssim" else None,
        _arrays.as_flag(function, "per_channel", per_channel),
        _arrays.as_channel_axis(function, channel_axis),
        _arrays.as_backend(function, backend),
    )
    if backend == "npp":
        raise ValueError(
            f'{function}: backend="npp" cannot serve this, since NPP defines SSIM differently. Its '
            'own scores are nps.npp.ssim, ms_ssim and wms_ssim; or pass backend="auto"'
        )
    if mask is not None and (padding != "valid" or sample_covariance):
        raise ValueError(
            f'{function}: a mask needs padding="valid" and sample_covariance=False, got '
            f"padding={padding!r} and sample_covariance={sample_covariance}"
        )
    return _score(
        options,
        _arrays.as_image(function, "x", x),
        _arrays.as_image(function, "ref", ref),
        _arrays.as_data_range(function, data_range),
        _arrays.as_mask(function, mask),
    )


def _window(size: int, sigma: float | None) -> tuple[float, ...]:
    offsets = np.arange(size) - size // 2
    weights = np.ones(size) if sigma is None else np.exp(-0.5 * (offsets / sigma) ** 2)
    return tuple((weights / weights.sum()).tolist())


def _check_size(options: _Options, layout: _images.Layout, scales: int) -> None:
    size = options.filter_size
    least = {"valid": (size - 1) * 2 ** (scales - 1), "reflect": size // 2, "zeros": 0}
    minimum = least[options.padding] + 1
    sides = (layout.height, layout.width)
    if is_static(sides) and min(sides) < minimum:
        remedy = "fewer weights or " if scales > 1 else ""
        raise ValueError(
            f"{options.function}: x and ref are {layout.height}x{layout.width}, and the minimum is "
            f"{minimum}x{minimum}; use {remedy}a smaller filter_size"
        )


def _reflect(image: jax.Array, layout: _images.Layout, margin: int) -> jax.Array:
    widths = [margin if k in layout.pixel_axes else 0 for k in range(-image.ndim, 0)]
    return jnp.pad(image, [(width, width) for width in widths], "reflect")


def _combine_scales(factors: jax.Array, exponents: tuple[float, ...]) -> jax.Array:
    """A factor that is not positive counts as 0, without the infinite slope of its power there."""
    product = jnp.ones_like(factors[..., 0, :])
    for level, exponent in enumerate(exponents):
        factor = factors[..., level, :]
        product *= jnp.where(
            factor <= 0, 0.0**exponent, jnp.where(factor <= 0, 1, factor) ** exponent
        )
    return product


@functools.partial(jax.jit, static_argnums=0, inline=True)
@standard_promotion()
def _score(
    options: _Options, x: Any, ref: Any, data_range: jax.Array | None, mask: jax.Array | None
) -> jax.Array:
    function, size = options.function, options.filter_size
    images, layout = _images.check_real_images(function, {"x": x, "ref": ref}, options.channel_axis)
    dtype = _images.common_dtype(list(images.values()))
    scales = len(options.exponents) if options.exponents else 1
    _check_size(options, layout, scales)
    if options.padding == "reflect":
        images = {name: _reflect(image, layout, size // 2) for name, image in images.items()}

    operands = {name: (image, 3) for name, image in images.items()}
    operands["data_range"] = _images.check_data_range(function, data_range, dtype), 0
    if mask is not None:
        operands["mask"] = _images.check_mask(function, mask, layout, options.channel_axis), 2
    aligned, batch_rank = _images.align_batches(function, operands)
    request = Request(
        function=function,
        backend=options.backend,
        result_dtype=_images.result_dtype(dtype),
        planar=layout.planar,
        masked=mask is not None,
        weights=_window(size, options.filter_sigma),
        padded=options.padding == "zeros",
        k1=options.k1,
        # Scaling the variances up is scaling their constant down.
        k2=options.k2 * (1 - size**-2) ** 0.5 if options.sample_covariance else options.k2,
        scales=scales,
        map=function == "ssim_map",
    )
    if options.backend == "fused":
        refuse(function, "fused", fused.refusal(aligned, request))
    (result,) = bind(ssim_p, *aligned, batch_rank=batch_rank, request=request)

    if request.map:
        return _images.in_given_layout(function, result, x.shape, options.channel_axis)
    scores = _combine_scales(result, options.exponents) if options.exponents else result[..., 0, :]
    if options.per_channel:
        return scores
    # About the first channel, so that equal scores have exactly that mean.
    first = jax.lax.stop_gradient(scores[..., :1])
    return first[..., 0] + jnp.mean(scores - first, -1)
