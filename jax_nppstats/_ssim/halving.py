"""From one scale of MS-SSIM to the next, and for a gradient back again."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._ssim.moments import COLUMNS, ROWS, Patches, add


def _one_of_two(plane: jax.Array, which: int, axis: int) -> jax.Array:
    """An odd side repeats its last row or column."""
    axis %= plane.ndim
    odd = [(0, size % 2 if k == axis else 0) for k, size in enumerate(plane.shape)]
    plane = jnp.pad(plane, odd, "edge")
    twos = plane.reshape(*plane.shape[:axis], plane.shape[axis] // 2, 2, *plane.shape[axis + 1 :])
    return lax.index_in_dim(twos, which, axis + 1, keepdims=False)


def coarser(pixels: Patches) -> Patches:
    """The 2x2 means, each anchored at its first pixel."""
    for axis in (ROWS, COLUMNS):
        first, second = (
            jax.tree.map(functools.partial(_one_of_two, which=k, axis=axis), pixels) for k in (0, 1)
        )
        pixels = Patches(first.anchor, add(tuple(a / 2 for a in second.less(first)), first.offset))
    return pixels


def with_coarser(own: jax.Array, gradient: jax.Array, axes: Sequence[int]) -> jax.Array:
    """Adds, to a scale's own gradient, what reaches it from the gradient by its 2x2 means."""
    for axis in axes:
        side = own.shape[axis]
        gradient = lax.slice_in_dim(jnp.repeat(gradient, 2, axis), 0, side, axis=axis)
        is_repeated = (
            lax.broadcasted_iota(jnp.int32, gradient.shape, axis % gradient.ndim) >= side // 2 * 2
        )
        gradient = jnp.where(is_repeated, gradient, gradient / 2)
    return own + gradient
