"""Per-pixel pieces of the metrics' derivatives, in plain JAX and the images' own precision."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._core.primitive import standard_promotion
from jax_nppstats._pointwise.statistics import Statistic
from jax_nppstats._pointwise.terms import Term


def _is_usable(size: jax.Array) -> jax.Array:
    return ~((size < jnp.finfo(size.dtype).tiny) | jnp.isinf(size))


@jax.custom_jvp
def divide(values: jax.Array, size: jax.Array) -> jax.Array:
    """values / size for a real size >= 0, and 0 where the size is 0 or infinite."""
    with standard_promotion():
        return jnp.where(_is_usable(size), values * (1 / size), 0)


@divide.defjvp
def _divide_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """JAX's own rule squares the size, which overflows."""
    quotient = divide(*primals)
    with standard_promotion():
        return quotient, divide_tangent(tangents[0] - quotient * tangents[1], primals[1])


def divide_tangent(tangent: jax.Array, size: jax.Array) -> jax.Array:
    """`divide`, spelled so that JAX can transpose it."""
    return jnp.where(_is_usable(size), tangent, 0) * divide(jnp.ones_like(size), size)


def _direction(values: jax.Array) -> jax.Array:
    return divide(values, jnp.abs(values)) if jnp.iscomplexobj(values) else jnp.sign(values)


def along(gradient: jax.Array, tangent: jax.Array) -> jax.Array:
    return jnp.real(jnp.conj(gradient) * tangent)


@dataclasses.dataclass(frozen=True)
class Slopes:
    """Two images and their tangents, with the pixels that do not count set to 0.

    Attributes:
      difference: x - ref, or for integers, which have no tangents, its exact size.
      count: How many values each result counts, or their weight.
      axes: The axes that a result reduces. Its tangent keeps them.
    """

    x: jax.Array
    ref: jax.Array
    difference: jax.Array
    dx: jax.Array
    dref: jax.Array
    weights: jax.Array | None
    count: jax.Array
    axes: tuple[int, ...]
    _norm_tangents: dict[Statistic, jax.Array] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def _over_larger(self) -> jax.Array:
        larger = jnp.maximum(jnp.abs(self.x), jnp.abs(self.ref))
        return divide(jnp.ones_like(larger), larger)

    def values(self, term: Term) -> jax.Array:
        """The term with its sign or phase."""
        match term:
            case "difference":
                return self.difference
            case "reference":
                return self.ref
            case "relative":
                return jnp.abs(self.difference) * self._over_larger
        raise NotImplementedError(f"{term} has no slope here")

    def finite_values(self, term: Term) -> jax.Array:
        values = self.values(term)
        return jnp.where(jnp.isinf(values), 0, values)

    def tangent(self, statistic: Statistic, gradient: jax.Array) -> jax.Array:
        """A result's tangent, given its unweighted gradient by the statistic's term."""
        if self.weights is not None and statistic.reduction != "max":
            gradient = gradient * self.weights
        return jnp.sum(self._shares(statistic.term, gradient), self.axes, keepdims=True)

    def growth(self, statistic: Statistic, norm: jax.Array, dweights: jax.Array) -> jax.Array:
        """A sum's tangent along the weights', over the sum itself. `norm` is it, or its root."""
        shares = divide(jnp.abs(self.finite_values(statistic.term)), norm)
        shares = shares * shares if statistic.reduction == "squares" else shares
        return jnp.sum(shares * dweights, self.axes, keepdims=True)

    def norm_tangent(self, statistic: Statistic, norm: jax.Array | None = None) -> jax.Array:
        """Made once, so that the metrics of one norm add their cotangents before any pixel's."""
        if statistic not in self._norm_tangents:
            gradient = self.of_norm(statistic, norm)
            self._norm_tangents[statistic] = self.tangent(statistic, gradient)
        return self._norm_tangents[statistic]

    def _shares(self, term: Term, gradient: jax.Array) -> jax.Array:
        if term != "relative":
            tangents: dict[Term, jax.Array] = {
                "difference": self.dx - self.dref,
                "reference": self.dref,
            }
            return along(gradient, tangents[term])
        away = _direction(self.difference)
        ratio, a, b = self.values(term), jnp.abs(self.x), jnp.abs(self.ref)
        x_share = ((a > b).astype(a.dtype) + (a >= b).astype(a.dtype)) / 2

        def part(image: jax.Array, sign: int, share: jax.Array, tangent: jax.Array) -> jax.Array:
            slope = sign * away - ratio * share * _direction(image)
            return along(slope * self._over_larger * gradient, tangent)

        return part(self.x, 1, x_share, self.dx) + part(self.ref, -1, 1 - x_share, self.dref)

    def of_norm(self, statistic: Statistic, norm: jax.Array | None = None) -> jax.Array:
        """The gradient of a term's L1, L2 or maximum norm. L1 does not need the norm's value."""
        values = self.values(statistic.term)
        # A relative error's own slope is already 0 at zero distance.
        direction = jnp.ones_like(values) if statistic.term == "relative" else _direction(values)
        if statistic.reduction == "sum":
            return direction
        assert norm is not None
        if statistic.reduction == "squares":
            return divide(values, norm)

        magnitude, peak = lax.stop_gradient((jnp.abs(values), norm))
        if statistic.term == "relative" or jnp.iscomplexobj(values):
            # Equal quotients and moduli can be rounded apart, even from themselves.
            peak *= 1 - 4 * jnp.finfo(peak.dtype).eps * (1 + jnp.iscomplexobj(self.x))
        below = magnitude < peak
        ties = jnp.sum(jnp.where(below, 0, jnp.ones((), peak.dtype)), self.axes, keepdims=True)
        return jnp.where(below, 0, direction * (1 / jnp.maximum(ties, 1)))
