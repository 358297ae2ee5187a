"""The public pointwise metrics."""

import math
import numbers
from typing import Unpack

import jax

from jax_nppstats._inputs.arrays import Image
from jax_nppstats._inputs.options import Options, parse
from jax_nppstats._pointwise.primitive import score

_ORDERS = {1: "l1", 2: "l2", math.inf: "inf"}


def _of_order(function: str, ord: float) -> str:
    if isinstance(ord, bool) or not isinstance(ord, numbers.Real) or ord not in _ORDERS:
        raise ValueError(f"{function}: ord must be the number 1, 2 or inf, got {ord!r}")
    return f"{function}_{_ORDERS[ord]}"


def _one(function: str, metric: str, x: Image, ref: Image, options: Options) -> jax.Array:
    return score(parse(function, {"x": x, "ref": ref}, options, Options), (metric,))[0]


def norm(x: Image, ord: float = 2, **options: Unpack[Options]) -> jax.Array:
    """The entrywise norm of each image: sum |x|, sqrt(sum |x|^2) or max |x| for `ord` 1, 2, inf.

    The image and options are those of `compare`.
    """
    return score(parse("norm", {"x": x}, options, Options), (_of_order("norm", ord),))[0]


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
