"""Statistics of any elementwise term over the counted values: their values and their influences.

A moment's influence is how fast it moves towards one pair of values that gains weight. The
derivative by the images and by the weights is that of the influences' weighted mean.
"""

import abc
import dataclasses
from collections.abc import Mapping
from typing import TypeAlias

import jax
import jax.numpy as jnp

from jax_nppstats._pointwise.slopes import divide
from jax_nppstats._pointwise.statistics import Statistic
from jax_nppstats._pointwise.terms import Formula

Means: TypeAlias = Mapping[Statistic, jax.Array]
Known: TypeAlias = Mapping["Moment", jax.Array]
_ROUNDING = 2.0**-46  # Of a float64 variance, beside the mean square.


def first(x: jax.Array, _: jax.Array) -> jax.Array:
    return x


def second(_: jax.Array, ref: jax.Array) -> jax.Array:
    return ref


def difference(x: jax.Array, ref: jax.Array) -> jax.Array:
    return x - ref


def product(x: jax.Array, ref: jax.Array) -> jax.Array:
    return x * ref


class Moment(abc.ABC):
    @property
    @abc.abstractmethod
    def statistics(self) -> tuple[Statistic, ...]:
        """The sums that it is a formula of."""

    @property
    def helpers(self) -> tuple["Moment", ...]:
        """The other moments that its influence needs."""
        return ()

    @abc.abstractmethod
    def value(self, means: Means) -> jax.Array:
        """In float64, from those sums over the count."""

    @abc.abstractmethod
    def influence(self, x: jax.Array, ref: jax.Array, known: Known) -> jax.Array:
        """In the images' precision, so it squares nothing before dividing it by its size."""


@dataclasses.dataclass(frozen=True)
class Mean(Moment):
    term: Formula

    @property
    def statistics(self) -> tuple[Statistic, ...]:
        return (Statistic(self.term, "sum"),)

    def value(self, means: Means) -> jax.Array:
        return means[self.statistics[0]]

    def influence(self, x: jax.Array, ref: jax.Array, known: Known) -> jax.Array:
        return self.term(x, ref) - known[self]


@dataclasses.dataclass(frozen=True)
class Spread(Moment):
    """The root mean square about 0, or if `centred` about the mean."""

    term: Formula
    centred: bool = False

    @property
    def helpers(self) -> tuple[Moment, ...]:
        return (Mean(self.term),) * self.centred

    @property
    def statistics(self) -> tuple[Statistic, ...]:
        return Statistic(self.term, "squares"), *Mean(self.term).statistics * self.centred

    def centre(self, means: Means) -> jax.Array | int:
        return Mean(self.term).value(means) if self.centred else 0

    def value(self, means: Means) -> jax.Array:
        square = means[self.statistics[0]]
        variance = square - self.centre(means) ** 2
        return jnp.sqrt(jnp.where(variance < _ROUNDING * square, 0, variance))

    def standardised(self, x: jax.Array, ref: jax.Array, known: Known) -> jax.Array:
        centre = known[Mean(self.term)] if self.centred else 0
        return divide(self.term(x, ref) - centre, known[self])

    def influence(self, x: jax.Array, ref: jax.Array, known: Known) -> jax.Array:
        return known[self] * (self.standardised(x, ref, known) ** 2 - 1) / 2


@dataclasses.dataclass(frozen=True)
class _OfBoth(Moment):
    centred: bool = True

    @property
    def spreads(self) -> list[Spread]:
        return [Spread(term, self.centred) for term in (first, second)]

    @property
    def helpers(self) -> tuple[Moment, ...]:
        return tuple(moment for spread in self.spreads for moment in (spread, *spread.helpers))

    @property
    def statistics(self) -> tuple[Statistic, ...]:
        return *Mean(product).statistics, *(s for one in self.spreads for s in one.statistics)

    def covariance(self, means: Means) -> jax.Array:
        x, ref = (spread.centre(means) for spread in self.spreads)
        return Mean(product).value(means) - x * ref


class Correlation(_OfBoth):
    def value(self, means: Means) -> jax.Array:
        x, ref = (spread.value(means) for spread in self.spreads)
        return jnp.where(x * ref == 0, jnp.nan, jnp.clip(self.covariance(means) / (x * ref), -1, 1))

    def influence(self, x: jax.Array, ref: jax.Array, known: Known) -> jax.Array:
        u, v = (spread.standardised(x, ref, known) for spread in self.spreads)
        return u * v - known[self] * (u**2 + v**2) / 2


class Slope(_OfBoth):
    """Of the least-squares line from x to ref. It is 0 if x has no spread."""

    def value(self, means: Means) -> jax.Array:
        spread = self.spreads[0].value(means)
        return jnp.where(spread == 0, 0, self.covariance(means) / spread**2)

    def influence(self, x: jax.Array, ref: jax.Array, known: Known) -> jax.Array:
        u = self.spreads[0].standardised(x, ref, known)
        centre = known[Mean(second)] if self.centred else 0
        return u * (divide(ref - centre, known[self.spreads[0]]) - known[self] * u)
