"""The table of pointwise metrics: for each, its statistics, its formula and its tangent."""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from jax_nppstats._pointwise.slopes import Slopes, divide, divide_tangent
from jax_nppstats._pointwise.statistics import COUNT, SQUARES, Reduction, Statistic
from jax_nppstats._pointwise.terms import Term

DECIBELS = 20 / math.log(10)
ORDERS: dict[str, Reduction] = {"l1": "sum", "l2": "squares", "inf": "max"}


@dataclasses.dataclass(frozen=True)
class Metric:
    """
    Attributes:
      statistics: What it is a formula of.
      formula: The value, in float64, from those statistics, and last the range if it uses one.
      tangent: The value's tangent along the images', from a `Slopes` and the values of `helpers`.
        It works in the images' precision, so it never squares a sum.
      growth: The value's tangent, from the value and the relative growth of each of the formula's
        arguments. That gives its derivatives by the weights and by the range.
      helpers: The metrics whose values the tangent uses.
      is_one_pass: Whether a pixel's gradient by `x` needs no other pixel of `x`.
      divisor: For such a metric, the helper at whose 0 it is infinite.
    """

    statistics: tuple[Statistic, ...]
    formula: Callable[..., jax.Array]
    tangent: Callable[..., jax.Array]
    growth: Callable[..., jax.Array]
    helpers: tuple[str, ...] = ()
    is_one_pass: bool = False
    divisor: str | None = None
    uses_range: bool = False


def _root(total: jax.Array, order: str) -> jax.Array:
    return jnp.sqrt(total) if order == "l2" else total


def _power_of_ratio(power: float) -> Callable[..., jax.Array]:
    """The growth of (a / b) ** power, or of a ** power."""
    return lambda value, a, b=0: jnp.where(jnp.isinf(value), 0, value) * power * (a - b)


def _norm(term: Term, order: str) -> Metric:
    statistic = Statistic(term, ORDERS[order])
    return Metric(
        (statistic,),
        lambda total: _root(total, order),
        lambda slopes, *norm: slopes.norm_tangent(statistic, *norm),
        _power_of_ratio(0.5 if order == "l2" else 1),
        helpers=() if order == "l1" else (NORM_NAMES[statistic],),
        is_one_pass=order == "l1",
    )


def _relative_norm(order: str) -> Metric:
    difference, reference = (Statistic(s, ORDERS[order]) for s in ("difference", "reference"))

    def formula(distance: jax.Array, size: jax.Array) -> jax.Array:
        return jnp.where((distance == 0) & (size == 0), 0, _root(distance / size, order))

    def tangent(slopes: Slopes, distance: jax.Array, size: jax.Array) -> jax.Array:
        ratio = divide(jnp.where(jnp.isinf(divide(distance, size)), 0, distance), size)
        # Divided for each pixel, since ratio / size can overflow where the gradient does not.
        growth = slopes.tangent(reference, divide(slopes.of_norm(reference, size), size))
        if order == "l1":  # So spelled, XLA fuses the gradient with the sum of the distance.
            change = slopes.tangent(difference, divide(slopes.of_norm(difference), size))
        else:
            change = divide_tangent(slopes.norm_tangent(difference, distance), size)
        return change - ratio * growth

    return Metric(
        (difference, reference),
        formula,
        tangent,
        _power_of_ratio(0.5 if order == "l2" else 1),
        helpers=(NORM_NAMES[difference], NORM_NAMES[reference]),
        is_one_pass=order == "l1",
        divisor=NORM_NAMES[reference],
    )


def _mean(term: Term) -> Metric:
    statistic = Statistic(term, "sum")
    return Metric(
        (statistic, COUNT),
        jnp.divide,
        lambda slopes: slopes.tangent(statistic, divide(slopes.of_norm(statistic), slopes.count)),
        _power_of_ratio(1),
        is_one_pass=True,
    )


# The metric that is each statistic, or its root.
NORM_NAMES = {
    **{Statistic("reference", reduction): f"norm_{p}" for p, reduction in ORDERS.items()},
    **{Statistic("difference", reduction): f"norm_diff_{p}" for p, reduction in ORDERS.items()},
    Statistic("relative", "sum"): "total_relative_error",
    Statistic("relative", "max"): "maximum_relative_error",
}
# Those that `compare` knows.
COMPARISONS: dict[str, Metric] = {
    **{f"norm_diff_{p}": _norm("difference", p) for p in ORDERS},
    **{f"norm_rel_{p}": _relative_norm(p) for p in ORDERS},
    "maximum_error": _norm("difference", "inf"),
    "maximum_relative_error": _norm("relative", "inf"),
    "average_error": _mean("difference"),
    "mae": _mean("difference"),
    "average_relative_error": _mean("relative"),
    "mse": Metric(
        (SQUARES, COUNT),
        jnp.divide,
        lambda slopes: slopes.tangent(
            SQUARES, divide(slopes.finite_values("difference"), slopes.count / 2)
        ),
        _power_of_ratio(1),
        is_one_pass=True,
    ),
    "rmse": Metric(
        (SQUARES, COUNT),
        lambda squares, count: jnp.sqrt(squares / count),
        lambda slopes, norm: divide_tangent(
            slopes.norm_tangent(SQUARES, norm), jnp.sqrt(slopes.count)
        ),
        _power_of_ratio(0.5),
        helpers=("norm_diff_l2",),
    ),
    "psnr": Metric(
        (SQUARES, COUNT),
        lambda squares, count, span: DECIBELS * jnp.log(span / jnp.sqrt(squares / count)),
        lambda slopes, norm: -DECIBELS * divide_tangent(slopes.norm_tangent(SQUARES, norm), norm),
        lambda _, squares, count, span: DECIBELS * (span - (squares - count) / 2),
        helpers=("norm_diff_l2",),
        uses_range=True,
    ),
}
METRICS = {
    **COMPARISONS,
    **{f"norm_{p}": _norm("reference", p) for p in ORDERS},
    "total_relative_error": _norm("relative", "l1"),
}
