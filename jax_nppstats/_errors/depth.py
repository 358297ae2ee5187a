"""The errors of Eigen et al. 2014 and of the KITTI depth benchmark, and the terms behind them."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_nppstats._core.dtypes import nan_where
from jax_nppstats._errors.moments import Mean, Means, Moment, Spread, difference
from jax_nppstats._pointwise.slopes import divide, divide_tangent
from jax_nppstats._pointwise.statistics import Statistic

_HUGE = 2.0**100


def is_depth(_: jax.Array, ref: jax.Array) -> jax.Array:
    return jnp.isfinite(ref) & (ref > 0)


@jax.custom_jvp
def _magnitude(values: jax.Array) -> jax.Array:
    """With a slope of 0 at 0 and at NaN, unlike `jnp.abs`."""
    return jnp.abs(values)


_magnitude.defjvps(lambda tangent, _, values: jnp.nan_to_num(jnp.sign(values)) * tangent)


@jax.custom_jvp
def _log_ratio(x: jax.Array, ref: jax.Array) -> jax.Array:
    """ln x - ln ref, which as spelled would cancel where they are close."""
    gap, smaller = jnp.abs(x - ref), jnp.minimum(x, ref)
    is_far = gap > _HUGE * 2**20 * abs(smaller)  # The ratio might overflow.
    size = jnp.log1p(gap / jnp.where(is_far, _HUGE * smaller, smaller))
    return jnp.copysign(jnp.where(is_far, size + math.log(_HUGE), size), x - ref)


@_log_ratio.defjvp
def _log_ratio_jvp(images: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    by_x, by_ref = map(divide_tangent, tangents, images)
    return _log_ratio(*images), by_x - by_ref


def _absolute_relative(x: jax.Array, ref: jax.Array) -> jax.Array:
    return divide(_magnitude(x - ref), ref)


def _squared_relative(x: jax.Array, ref: jax.Array) -> jax.Array:
    return _absolute_relative(x, ref) * _magnitude(x - ref)


def _log_distance(x: jax.Array, ref: jax.Array) -> jax.Array:
    return _magnitude(_log_ratio(x, ref))


@dataclasses.dataclass(frozen=True)
class _Within:
    ratio: float

    def __call__(self, x: jax.Array, ref: jax.Array) -> jax.Array:
        """1 or 0, as wide as it will be summed, since a GPU converts slowly."""
        exact = jax.dtypes.canonicalize_dtype(np.float64)
        x, ref = jax.lax.stop_gradient((x, ref))
        larger, smaller = jnp.maximum(x, ref).astype(exact), jnp.minimum(x, ref).astype(exact)
        return jnp.where(larger < self.ratio * smaller, jnp.ones_like(larger), 0)


class _Share(Mean):
    """NaN if the squared error is, since a comparison hides a NaN."""

    @property
    def statistics(self) -> tuple[Statistic, ...]:
        return *super().statistics, *Spread(difference).statistics

    def value(self, means: Means) -> jax.Array:
        return nan_where(jnp.isnan(Spread(difference).value(means)), super().value(means))


# Each with its factor.
DEPTH_ERRORS: dict[str, tuple[Moment, float]] = {
    "abs_rel": (Mean(_absolute_relative), 1),
    "sq_rel": (Mean(_squared_relative), 1),
    "rmse": (Spread(difference), 1),
    "rmse_log": (Spread(_log_ratio), 1),
    "log10": (Mean(_log_distance), 1 / math.log(10)),
    "silog": (Spread(_log_ratio, centred=True), 100),
    **{f"delta{k}": (_Share(_Within(1.25**k)), 1) for k in (1, 2, 3)},
}
