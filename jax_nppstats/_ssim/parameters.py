"""Checks SSIM's own parameters, before `jax.jit`."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from jax_nppstats._inputs.arguments import as_choice, as_flag, as_index, as_size, is_sequence
from jax_nppstats._inputs.options import Arguments
from jax_nppstats._ssim.settings import Settings

# Those of Wang et al. 2003 and 2004.
SIZE, SIGMA, K1, K2 = 11, 1.5, 0.01, 0.03
EXPONENTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
Value = TypeVar("Value")


def as_exponents(weights: Any) -> tuple[float, ...]:
    if not isinstance(weights, Iterable) or not (listed := list(weights)):
        raise ValueError(f"ms_ssim: weights must hold a number for each scale, got {weights!r}")
    return tuple(as_size("ms_ssim", "each of weights", w, may_be_zero=True) for w in listed)


@functools.lru_cache
def _window(size: int, sigma: float | None) -> tuple[float, ...]:
    squares = (np.arange(size) - (size - 1) / 2) ** 2
    weights = (
        np.ones(size) if sigma is None else np.exp((squares.min() - squares) / 2 / sigma / sigma)
    )
    return tuple((weights / weights.sum()).tolist())


def _for_each_axis(
    arguments: Arguments, name: str, value: Any, convert: Callable[[str, str, Any], Value]
) -> list[Value]:
    function, axes = arguments.choices.function, arguments.choices.spatial_dims or 2
    if not is_sequence(value):
        return [convert(function, name, value)] * axes
    if len(value) != axes:
        raise ValueError(
            f"{function}: {name} must be one number, or one for each of the {axes} spatial axes; "
            f"got {value!r}"
        )
    return [convert(function, name, one) for one in value]


def _as_sigma(function: str, name: str, value: Any) -> float | None:
    return None if value is None else as_size(function, name, value)


def as_settings(
    arguments: Arguments,
    filter_size: Any = SIZE,
    filter_sigma: Any = SIGMA,
    k1: Any = K1,
    k2: Any = K2,
    sample_covariance: Any = False,
    padding: Any = "valid",
    *,
    exponents: tuple[float, ...] = (),
    map: bool = False,
) -> Settings:
    function = arguments.choices.function
    sizes = _for_each_axis(arguments, "filter_size", filter_size, as_index)
    if min(sizes) < 1:
        raise ValueError(f"{function}: filter_size must be at least 1, got {filter_size}")
    sigmas = _for_each_axis(arguments, "filter_sigma", filter_sigma, _as_sigma)
    k1, k2 = as_size(function, "k1", k1), as_size(function, "k2", k2)
    if as_flag(function, "sample_covariance", sample_covariance):
        if (pixels := math.prod(sizes)) == 1:
            raise ValueError(f"{function}: sample_covariance needs a window of two pixels or more")
        k2 *= (1 - 1 / pixels) ** 0.5  # Scaling the variances up is scaling their constant down.
    as_choice(function, "padding", padding, ("valid", "zeros", "reflect"))
    needs_centre = padding != "valid" or arguments.arrays.keys() & {"mask", "pixel_weights"}
    if needs_centre and any(size % 2 == 0 for size in sizes):
        raise ValueError(
            f"{function}: a window of {filter_size} has no centre pixel, so it needs "
            'padding="valid" and no mask or pixel_weights; use an odd filter_size'
        )
    window = tuple(_window(*pair) for pair in zip(sizes, sigmas, strict=True))
    return Settings(window, padding, k1, k2, exponents, map)
