"""What each value adds to a statistic, in a type that cannot wrap or overflow."""

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._images import convert
from jax_nppstats._pointwise.request import Call
from jax_nppstats._pointwise.statistics import Source, Statistic


def widen(call: Call, image: jax.Array) -> jax.Array:
    if call.layout.pairs:
        return lax.complex(image[..., 0].astype(jnp.float64), image[..., 1].astype(jnp.float64))
    if jnp.issubdtype(call.dtype, jnp.inexact):
        return convert(image, jnp.promote_types(call.dtype, jnp.float32))
    return image.astype(jnp.uint8) if call.dtype == bool else image


def has_small_integers(call: Call) -> bool:
    return call.dtype.kind in "biu" and call.dtype.itemsize <= 2 and not call.layout.pairs


def _distance(a: jax.Array, b: jax.Array) -> jax.Array:
    """|a - b|, unsigned for integers so that it cannot wrap."""
    if jnp.issubdtype(a.dtype, jnp.inexact):
        return jnp.abs(a - b)
    if a.dtype.itemsize <= 2:
        return jnp.abs(a.astype(jnp.int32) - b.astype(jnp.int32)).astype(jnp.uint32)
    return (jnp.maximum(a, b) - jnp.minimum(a, b)).astype(f"uint{8 * a.dtype.itemsize}")


def _magnitude(source: Source, x: jax.Array, ref: jax.Array) -> jax.Array:
    zero = jnp.zeros((), ref.dtype)
    if source != "relative":
        return _distance(ref, x if source == "difference" else zero)
    if ref.dtype.kind in "iu" and ref.dtype.itemsize <= 2:  # Exact as floats, and faster.
        x, ref = x.astype(jnp.float32), ref.astype(jnp.float32)
        return jnp.abs(x - ref) / jnp.maximum(jnp.maximum(jnp.abs(x), jnp.abs(ref)), 1)
    real = jnp.float32 if jnp.real(zero).dtype.itemsize <= 4 else jnp.float64
    distance = _distance(x, ref).astype(real)
    larger = jnp.maximum(_distance(x, zero), _distance(ref, zero)).astype(real)
    # Testing the modulus instead would make XLA store it.
    return jnp.where((x == 0) & (ref == 0), 0, distance / larger)


def magnitude(source: Source, x: jax.Array, ref: jax.Array, keep: jax.Array | None) -> jax.Array:
    values = _magnitude(source, x, ref)
    return values if keep is None else jnp.where(keep, values, 0)


def summand(call: Call, statistic: Statistic, magnitude: jax.Array) -> jax.Array:
    """In a type wide enough to add up any number of them in."""
    exact = has_small_integers(call) and magnitude.dtype == jnp.uint32
    wide = magnitude if exact else magnitude.astype(jnp.float64)
    term = wide * wide if statistic.reduction == "squares" else wide
    return term.astype(jnp.uint64) if exact else term
