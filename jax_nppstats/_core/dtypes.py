"""The types that images are worked on in."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike


def common_dtype(images: Iterable[Any]) -> np.dtype:
    """The type that checked images promote to, whatever JAX's promotion setting."""
    with jax.numpy_dtype_promotion("standard"):
        return jnp.result_type(*(image.dtype for image in images))


def working_dtype(images: Iterable[Any]) -> np.dtype:
    """The float type to filter real images in."""
    return np.dtype(np.float64 if any(a.dtype.itemsize == 8 for a in images) else np.float32)


def result_dtype(dtype: np.dtype) -> np.dtype:
    if jnp.issubdtype(dtype, jnp.inexact):
        return np.dtype(np.float64 if jnp.finfo(dtype).bits == 64 else np.float32)
    return jax.dtypes.canonicalize_dtype(float)


@jax.custom_jvp
def _rounded(image: jax.Array) -> jax.Array:
    bits = image.view(jnp.uint16)
    return (bits | bits).view(image.dtype)


_rounded.defjvps(lambda tangent, *_: tangent)


def convert(image: jax.Array, dtype: DTypeLike) -> jax.Array:
    """`astype`, after which XLA could skip the rounding of a 16-bit float in some of its uses."""
    widens_half = image.dtype.name in ("float16", "bfloat16") and image.dtype != dtype
    return (_rounded(image) if widens_half else image).astype(dtype)


def nan_where(is_bad: jax.Array, values: jax.Array) -> jax.Array:
    """Made of bits, since a literal NaN would trip `jax.debug_nans` on good values."""
    bits = jnp.where(is_bad, -1, 0).astype(f"int{8 * values.dtype.itemsize}")
    return values + bits.view(values.dtype)
