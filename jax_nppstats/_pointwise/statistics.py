"""The statistics that every pointwise metric is a formula of."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._pointwise.terms import TERMS, Term

Reduction: TypeAlias = Literal["sum", "squares", "max"]


def _float_for(terms: jax.Array) -> type:
    return jnp.float32 if terms.dtype == jnp.float32 else jnp.float64


class Values(NamedTuple):
    """Widened images, with which of their values count, and how much."""

    x: jax.Array
    ref: jax.Array
    keep: jax.Array | None
    weights: jax.Array | None


class Statistic(NamedTuple):
    """A reduction of a term over the counted values.

    Attributes:
      restricts: The term that this one equals where a pair counts, if it is 0 for the other pairs,
        whatever their weight.
    """

    term: Term
    reduction: Reduction
    restricts: Term | None = None

    @property
    def step(self) -> Callable[[jax.Array, jax.Array], jax.Array]:
        """Joins two of what `operands` gives."""
        return lax.max if self.reduction == "max" else lax.add

    def terms(self, values: Values) -> jax.Array:
        """0 where a value is dropped. A maximum has no other use for a weight than its NaN."""
        terms = (self.term if callable(self.term) else TERMS[self.term])(values.x, values.ref)
        if values.weights is not None and self.reduction == "max":
            terms = jnp.where(jnp.isnan(values.weights), jnp.nan, terms.astype(_float_for(terms)))
        return terms if values.keep is None else jnp.where(values.keep, terms, 0)

    def operands(self, terms: jax.Array, values: Values) -> jax.Array:
        """What to reduce, in a type that is wide enough for any number of them."""
        if self.reduction == "max":
            return as_bits(terms)
        is_small = values.ref.dtype.itemsize <= 2 or self.term == "one"
        exact = terms.dtype == jnp.uint32 and is_small and values.weights is None
        wide = terms if exact else terms.astype(jnp.float64)
        powers = wide * wide if self.reduction == "squares" else wide
        if values.weights is not None:
            weights = jnp.where(terms != 0, values.weights, 0) if self.restricts else values.weights
            weights = weights.astype(jnp.float64)
            # XLA would store a term that is used twice.
            return weights if self.restricts == "one" else powers * weights
        return powers.astype(jnp.uint64) if exact else powers

    def total(self, reduced: jax.Array, terms: jax.Array) -> jax.Array:
        """The reduced operands of such terms, in float64."""
        return (reduced.view(terms.dtype) if self.reduction == "max" else reduced).astype(
            jnp.float64
        )

    def merge(self, parts: jax.Array, axis: int | Sequence[int]) -> jax.Array:
        """The statistic of a whole, from those of its parts."""
        if self.reduction == "max":
            return jnp.max(as_bits(parts), axis).view(parts.dtype)
        return jnp.sum(parts, axis, parts.dtype)


Totals: TypeAlias = dict[Statistic, jax.Array]
SQUARES = Statistic("difference", "squares")
COUNT = Statistic("one", "sum")


def as_bits(magnitudes: jax.Array) -> jax.Array:
    """As bits, magnitudes keep their order and NaN beats them all. A CPU's maximum skips NaN."""
    return magnitudes.view(f"uint{8 * magnitudes.dtype.itemsize}")
