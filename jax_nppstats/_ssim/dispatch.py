"""From the arguments of `ssim`, `ssim_map` or `ms_ssim` to the primitive, and on to the result."""

import functools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_nppstats._core.call import Call
from jax_nppstats._core.primitive import inlined_jit, standard_promotion
from jax_nppstats._core.reader import cropped_size
from jax_nppstats._core.shapes import is_static
from jax_nppstats._inputs.arguments import as_choice, as_flag, as_index, as_size
from jax_nppstats._inputs.check import check
from jax_nppstats._inputs.options import Arguments
from jax_nppstats._ssim.primitive import VALUE, VALUES
from jax_nppstats._ssim.settings import Settings


def as_exponents(weights: Any) -> tuple[float, ...]:
    if not isinstance(weights, Iterable) or not (listed := list(weights)):
        raise ValueError(f"ms_ssim: weights must hold a number for each scale, got {weights!r}")
    return tuple(as_size("ms_ssim", "each of weights", w, may_be_zero=True) for w in listed)


@functools.lru_cache
def _window(size: int, sigma: float | None) -> tuple[float, ...]:
    offsets = np.arange(size) - size // 2
    weights = np.ones(size) if sigma is None else np.exp(-0.5 * (offsets / sigma) ** 2)
    return tuple((weights / weights.sum()).tolist())


def score(
    arguments: Arguments,
    filter_size: int,
    filter_sigma: float | None,
    k1: float,
    k2: float,
    sample_covariance: bool = False,
    padding: str = "valid",
    *,
    exponents: tuple[float, ...] = (),
    map: bool = False,
) -> jax.Array:
    function = arguments.choices.function
    size = as_index(function, "filter_size", filter_size)
    if size < 3 or size % 2 == 0:
        raise ValueError(f"{function}: filter_size must be odd and at least 3, got {size}")
    sigma = None if filter_sigma is None else as_size(function, "filter_sigma", filter_sigma)
    k1, k2 = as_size(function, "k1", k1), as_size(function, "k2", k2)
    if as_flag(function, "sample_covariance", sample_covariance):
        k2 *= (1 - size**-2) ** 0.5  # Scaling the variances up is scaling their constant down.
    as_choice(function, "padding", padding, ("valid", "zeros", "reflect"))
    if "mask" in arguments.arrays and (padding != "valid" or sample_covariance or exponents):
        raise ValueError(
            f'{function}: a mask needs one scale, padding="valid" and sample_covariance=False'
        )
    return _score(arguments, Settings(_window(size, sigma), padding, k1, k2, exponents, map))


def _check_size(call: Call[Settings]) -> None:
    settings, size = call.settings, cropped_size(call)
    least = {"valid": settings.margin * 2**settings.scales, "reflect": settings.margin, "zeros": 0}
    minimum = least[settings.padding] + 1
    if is_static(size) and min(size) < minimum:
        remedy = "fewer weights or " if settings.scales > 1 else ""
        raise ValueError(
            f"{call.reading.function}: x and ref are {size[0]}x{size[1]}"
            f"{' once cropped' * bool(call.reading.crop)}, and the minimum is {minimum}x{minimum}; "
            f"use {remedy}a smaller filter_size"
        )


def _combine_scales(factors: jax.Array, exponents: tuple[float, ...]) -> jax.Array:
    """A factor that is not positive counts as 0, without the infinite slope of its power there."""
    product = jnp.ones_like(factors[..., 0, :])
    for level, exponent in enumerate(exponents):
        factor = factors[..., level, :]
        product *= jnp.where(
            factor <= 0, 0.0**exponent, jnp.where(factor <= 0, 1, factor) ** exponent
        )
    return product


@functools.partial(inlined_jit, static_argnums=1)
@standard_promotion()
def _score(arguments: Arguments, settings: Settings) -> jax.Array:
    call = check(arguments, settings, needs_range=True)
    _check_size(call)
    VALUES.check(call)
    (result,) = VALUE.bind(call)
    if settings.map:
        return call.in_given_layout(result)
    scores = (
        _combine_scales(result, settings.exponents) if settings.exponents else result[..., 0, :]
    )
    if call.reading.per_channel:
        return scores
    # About the first channel, so that equal scores have exactly that mean.
    first = jax.lax.stop_gradient(scores[..., :1])
    return first[..., 0] + jnp.mean(scores - first, -1)
