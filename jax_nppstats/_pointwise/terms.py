"""What each value adds to a statistic, in a type that cannot wrap or overflow."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_nppstats._core.dtypes import convert

Formula: TypeAlias = Callable[[jax.Array, jax.Array], jax.Array]  # Of x and ref.
# Every backend knows those with a name. Plain JAX can also sum any formula of floats.
Term: TypeAlias = Literal["difference", "reference", "relative", "one"] | Formula


def widen(image: jax.Array, dtype: np.dtype, pairs: bool) -> jax.Array:
    """Into the type that the terms of images of this common type take."""
    if pairs:
        parts = image.astype(jax.dtypes.canonicalize_dtype(np.float64))
        return lax.complex(parts[..., 0], parts[..., 1])
    if jnp.issubdtype(dtype, jnp.inexact):
        return convert(image, jnp.promote_types(dtype, jnp.float32))
    return image.astype(jnp.uint8) if dtype == np.bool_ else image


def distance(a: jax.Array, b: jax.Array) -> jax.Array:
    """|a - b|, unsigned for integers so that it cannot wrap."""
    if jnp.issubdtype(a.dtype, jnp.inexact):
        return jnp.abs(a - b)
    if a.dtype.itemsize <= 2:
        return jnp.abs(a.astype(jnp.int32) - b.astype(jnp.int32)).astype(jnp.uint32)
    return (jnp.maximum(a, b) - jnp.minimum(a, b)).astype(f"uint{8 * a.dtype.itemsize}")


def _size(image: jax.Array) -> jax.Array:
    return distance(image, jnp.zeros((), image.dtype))


def _relative_error(x: jax.Array, ref: jax.Array) -> jax.Array:
    if ref.dtype.kind in "iu" and ref.dtype.itemsize <= 2:  # Exact as floats, and faster.
        x, ref = x.astype(jnp.float32), ref.astype(jnp.float32)
        return jnp.abs(x - ref) / jnp.maximum(jnp.maximum(jnp.abs(x), jnp.abs(ref)), 1)
    real = jnp.float32 if ref.dtype.itemsize <= (8 if ref.dtype.kind == "c" else 4) else jnp.float64
    larger = jnp.maximum(_size(x), _size(ref)).astype(real)
    # Testing the modulus instead would make XLA store it.
    return jnp.where((x == 0) & (ref == 0), 0, distance(x, ref).astype(real) / larger)


# Each is of the widened x and ref, and never negative.
TERMS: dict[Term, Formula] = {
    "difference": lambda x, ref: distance(ref, x),
    "reference": lambda _, ref: _size(ref),
    "relative": _relative_error,
    "one": lambda _, ref: jnp.ones(ref.shape, jnp.uint32),
}
