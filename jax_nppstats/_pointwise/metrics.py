"""The table of pointwise metrics: for each, its statistics, its formula and its tangent."""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from jax_nppstats._pointwise.slopes import Slopes, divide, divide_tangent
from jax_nppstats._pointwise.statistics import SQUARES, Reduction, Source, Statistic

DECIBELS = 20 / math.log(10)
ORDERS: dict[str, Reduction] = {"l1": "sum", "l2": "squares", "inf": "max"}


@dataclasses.dataclass(frozen=True)
class Metric:
    """
    Attributes:
      statistics: What a backend has to supply.
      formula: The value, in float64, from those statistics and the keywords `count` and
        `data_range`.
      tangent: The value's tangent, from a `Slopes` and the values of `helpers`. It works in the
        images' precision, so it never squares a sum.
      helpers: The metrics whose values the tangent uses.
      local: Whether a pixel's gradient by `x` needs no other pixel of `x`, so that one pass can
        give both value and gradient.
      divisor: For a local metric, the helper at whose 0 it is infinite.
      npp: NPP's function family of the same meaning.
    """

    statistics: tuple[Statistic, ...]
    formula: Callable[..., jax.Array]
    tangent: Callable[..., jax.Array]
    helpers: tuple[str, ...] = ()
    local: bool = False
    divisor: str | None = None
    npp: str | None = None


def _root(total: jax.Array, order: str) -> jax.Array:
    return jnp.sqrt(total) if order == "l2" else total


def _norm(source: Source, order: str, name: str, npp: str) -> Metric:
    statistic = Statistic(source, ORDERS[order])
    return Metric(
        (statistic,),
        lambda total, **_: _root(total, order),
        lambda slopes, *norm: slopes.norm_tangent(statistic, *norm),
        helpers=() if order == "l1" else (name,),
        local=order == "l1",
        npp=npp,
    )


def _relative_norm(order: str) -> Metric:
    difference, reference = (Statistic(s, ORDERS[order]) for s in ("difference", "reference"))

    def formula(distance: jax.Array, size: jax.Array, **_: jax.Array) -> jax.Array:
        return jnp.where((distance == 0) & (size == 0), 0, _root(distance / size, order))

    def tangent(slopes: Slopes, distance: jax.Array, size: jax.Array) -> jax.Array:
        ratio = divide(jnp.where(jnp.isinf(divide(distance, size)), 0, distance), size)
        # Divided for each pixel, since ratio / size can overflow where the gradient does not.
        growth = slopes.tangent("reference", divide(slopes.of_norm(reference, size), size))
        if order == "l1":  # So spelled, XLA fuses the gradient with the sum of the distance.
            change = slopes.tangent("difference", divide(slopes.of_norm(difference), size))
        else:
            change = divide_tangent(slopes.norm_tangent(difference, distance), size)
        return change - ratio * growth

    return Metric(
        (difference, reference),
        formula,
        tangent,
        helpers=(f"norm_diff_{order}", f"norm_{order}"),
        local=order == "l1",
        divisor=f"norm_{order}",
        npp=f"NormRel_{order.title()}",
    )


def _mean(source: Source, npp: str) -> Metric:
    statistic = Statistic(source, "sum")
    return Metric(
        (statistic,),
        lambda total, count, **_: total / count,
        lambda slopes: slopes.tangent(source, divide(slopes.of_norm(statistic), slopes.count)),
        local=True,
        npp=npp,
    )


METRICS: dict[str, Metric] = {
    **{f"norm_{p}": _norm("reference", p, f"norm_{p}", f"Norm_{p.title()}") for p in ORDERS},
    **{
        f"norm_diff_{p}": _norm("difference", p, f"norm_diff_{p}", f"NormDiff_{p.title()}")
        for p in ORDERS
    },
    **{f"norm_rel_{p}": _relative_norm(p) for p in ORDERS},
    "maximum_error": _norm("difference", "inf", "maximum_error", "MaximumError"),
    "maximum_relative_error": _norm(
        "relative", "inf", "maximum_relative_error", "MaximumRelativeError"
    ),
    "average_error": _mean("difference", "AverageError"),
    "mae": _mean("difference", "AverageError"),
    "average_relative_error": _mean("relative", "AverageRelativeError"),
    "mse": Metric(
        (SQUARES,),
        lambda squares, count, **_: squares / count,
        lambda slopes: slopes.tangent(
            "difference", divide(slopes.finite_values("difference"), slopes.count / 2)
        ),
        local=True,
        npp="MSE",
    ),
    "rmse": Metric(
        (SQUARES,),
        lambda squares, count, **_: jnp.sqrt(squares / count),
        lambda slopes, norm: divide_tangent(
            slopes.norm_tangent(SQUARES, norm), jnp.sqrt(slopes.count)
        ),
        helpers=("norm_diff_l2",),
    ),
    "psnr": Metric(
        (SQUARES,),
        lambda squares, count, data_range: (
            DECIBELS * jnp.log(data_range / jnp.sqrt(squares / count))
        ),
        lambda slopes, norm: -DECIBELS * divide_tangent(slopes.norm_tangent(SQUARES, norm), norm),
        helpers=("norm_diff_l2",),
        npp="PSNR",
    ),
}
