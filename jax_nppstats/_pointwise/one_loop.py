"""Reductions that XLA runs as one loop, without storing what goes into them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._pointwise.statistics import as_bits

Step: TypeAlias = Callable[[jax.Array, jax.Array], jax.Array]
Inputs = TypeVar("Inputs")


def _zeros(arrays: Sequence[Any]) -> list[jax.Array]:
    return [jnp.zeros((), array.dtype) for array in arrays]


def _join(steps: list[Step], left: list[jax.Array], right: list[jax.Array]) -> list[jax.Array]:
    return [step(a, b) for step, a, b in zip(steps, left, right, strict=True)]


def reduce(arrays: list[jax.Array], steps: list[Step], axes: Sequence[int]) -> list[jax.Array]:
    """Each array by its own step, starting from 0."""
    return lax.reduce(
        list(jnp.broadcast_arrays(*arrays)),
        _zeros(arrays),
        functools.partial(_join, steps),
        [axis % arrays[0].ndim for axis in axes],
    )


def reduce_alone(array: jax.Array, step: Step, axes: Sequence[int]) -> jax.Array:
    """On a CPU a lone reduction stores its input first, so this gives it a companion in use."""
    total, ran = reduce([array, jnp.ones_like(array, bool)], [step, lax.bitwise_or], axes)
    return jnp.where(ran, total, 0)


def map_and_reduce(
    function: Callable[[Inputs], list[jax.Array]],
    inputs: Inputs,
    steps: list[Step],
    axes: Sequence[int],
) -> list[jax.Array]:
    """`reduce(function(inputs), ...)`, with the elementwise function inside the reduction.

    On a GPU, XLA would rather store an array than fuse it with several readers, and this way each
    input has one. An entry holds either inputs or totals, and a flag says which. The flags are
    constants in the compiled loop, so the unused halves cost nothing.
    """
    arrays, tree = jax.tree.flatten(inputs)
    # XLA refuses floats of two widths in one reduction.
    bits = [as_bits(array) if array.dtype.kind == "f" else array for array in arrays]
    totals = jax.eval_shape(function, inputs)
    empty = (jnp.array(False), _zeros(bits), _zeros(totals))

    def totals_of(entry: Any) -> list[jax.Array]:
        has_inputs, bits, totals = entry
        values = [b.view(a.dtype) for a, b in zip(arrays, bits, strict=True)]
        made = function(jax.tree.unflatten(tree, values))
        return [jnp.where(has_inputs, *pair) for pair in zip(made, totals, strict=True)]

    def join(left: Any, right: Any) -> Any:
        return jnp.array(False), _zeros(bits), _join(steps, totals_of(left), totals_of(right))

    shape = jnp.broadcast_shapes(*(array.shape for array in arrays))
    entries = jax.tree.map(lambda a: jnp.broadcast_to(a, shape), (True, bits, empty[2]))
    return totals_of(lax.reduce(entries, empty, join, [axis % len(shape) for axis in axes]))
