"""From one scale of MS-SSIM to the next, and for a gradient back again."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax


def one_of_two(array: jax.Array, which: int, axis: int) -> jax.Array:
    """An odd side repeats its last row or column."""
    axis %= array.ndim
    odd = [(0, size % 2 if k == axis else 0) for k, size in enumerate(array.shape)]
    array = jnp.pad(array, odd, "edge")
    twos = array.reshape(*array.shape[:axis], array.shape[axis] // 2, 2, *array.shape[axis + 1 :])
    return lax.index_in_dim(twos, which, axis + 1, keepdims=False)


def halved(array: jax.Array, axes: Sequence[int]) -> jax.Array:
    """The means of two along each axis."""
    for axis in axes:
        array = one_of_two(array, 0, axis) / 2 + one_of_two(array, 1, axis) / 2
    return array


def doubled(gradient: jax.Array, axes: Sequence[int], sides: Sequence[int]) -> jax.Array:
    """The transpose of `halved`, for an array with these sides."""
    for axis, side in zip(axes, sides, strict=True):
        gradient = lax.slice_in_dim(jnp.repeat(gradient, 2, axis), 0, side, axis=axis)
        position = lax.broadcasted_iota(jnp.int32, gradient.shape, axis % gradient.ndim)
        gradient = jnp.where(position >= side // 2 * 2, gradient, gradient / 2)
    return gradient
