"""Reductions that XLA runs as one loop, without storing what goes into them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._pointwise.statistics import as_bits

Step: TypeAlias = Callable[[jax.Array, jax.Array], jax.Array]


def disguised(array: jax.Array, salt: int) -> jax.Array:
    """The same array, by operations that LLVM drops and XLA does not see through.

    XLA's GPU cost model takes each sum of a loop to make its inputs anew, so it stores what several
    sums share. Disguised, they share nothing. Using the bits twice also keeps XLA from moving a
    reshape into a term, which would store whatever comes before it.
    """
    if jnp.iscomplexobj(array):
        return array
    bits = as_bits(array)
    return (bits | bits & (salt + 2)).view(array.dtype)


def _together(arrays: list[jax.Array], steps: list[Step]) -> tuple[Any, Any, Any]:
    return (
        list(jnp.broadcast_arrays(*arrays)),
        [jnp.zeros((), array.dtype) for array in arrays],
        lambda left, right: [step(a, b) for step, a, b in zip(steps, left, right, strict=True)],
    )


def reduce(arrays: list[jax.Array], steps: list[Step], axes: Sequence[int]) -> list[jax.Array]:
    """Each array by its own step, starting from 0."""
    return lax.reduce(*_together(arrays, steps), [axis % arrays[0].ndim for axis in axes])


def along(rank: int, axis: int, value: Any, elsewhere: Any) -> list[Any]:
    """An argument of `reduce_windows` for windows along one axis, counted from the end."""
    return [value if k == axis else elsewhere for k in range(-rank, 0)]


def reduce_windows(arrays: list[jax.Array], steps: list[Step], **windows: Any) -> list[jax.Array]:
    """Likewise, with the arguments of `lax.reduce_window`. On a GPU, it needs no shared memory."""
    return lax.reduce_window(*_together(arrays, steps), **windows)


def reduce_alone(array: jax.Array, step: Step, axes: Sequence[int]) -> jax.Array:
    """On a CPU a lone reduction stores its input first, so this gives it a companion in use."""
    total, ran = reduce([array, jnp.ones_like(array, bool)], [step, lax.bitwise_or], axes)
    return jnp.where(ran, total, 0)
