"""Takes a batch a few images at a time, which bounds the memory for SSIM's many temporaries."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._core.primitive import Arrays
from jax_nppstats._core.shapes import Shape, is_static
from jax_nppstats._ssim.settings import Similarity


def values_at_once(call: Similarity) -> int:
    """A CPU's scratch, 7 times as much or 17 for a gradient, is reused only if under 32 MB."""
    return 2**22 if call.on_cuda else 2**18 if call.settings.varied else 2**19


def _sum(array: jax.Array, axes: Shape, batch_rank: int) -> jax.Array:
    return jnp.sum(array, [batch_rank + axis for axis in axes], keepdims=True)


def at_once(
    work: Callable[[Similarity], Arrays], call: Similarity, summed: Sequence[Shape] = ()
) -> Arrays:
    """`work(call)`, with each result summed over these batch axes, counted from the last."""
    if not summed:
        return work(call)
    return [_sum(a, axes, call.batch_rank) for a, axes in zip(work(call), summed, strict=True)]


def in_slices(
    work: Callable[[Similarity], Arrays], call: Similarity, summed: Sequence[Shape] = ()
) -> Arrays:
    """The same. Slices of a batch that lies on several devices would have to be gathered."""
    batch, rank = call.batch, call.batch_rank
    shape = (*batch, *call.layout.shape)
    if not (call.is_whole and is_static(shape)) or math.prod(batch) == 1:
        return at_once(work, call, summed)
    if math.prod(shape) <= (most := values_at_once(call)):
        return at_once(work, call, summed)
    axis, extent = next((k, n) for k, n in enumerate(batch) if n > 1)
    count = math.ceil(extent / max(most * extent // math.prod(shape), 1))
    size = math.ceil(extent / count)
    inner = [tuple(k for k in axes if rank + k != axis) for axes in summed]

    def add(index: jax.Array, totals: Arrays) -> Arrays:
        # A last slice that would stick out moves back, over images that are done.
        start = jnp.minimum(index * size, extent - size)
        operands = {
            name: lax.dynamic_slice_in_dim(operand, start, size, axis)
            for name, operand in call.operands.items()
            if operand.shape[axis] > 1
        }

        def add_to(total: jax.Array, part: jax.Array) -> jax.Array:
            if total.shape[axis] == extent:
                return lax.dynamic_update_slice_in_dim(total, part, start, axis)
            is_new = lax.broadcasted_iota(start.dtype, part.shape, axis) >= index * size - start
            return total + jnp.where(is_new, part, 0).sum(axis, keepdims=True)

        return list(map(add_to, totals, in_slices(work, call.with_operands(operands), inner)))

    types = jax.eval_shape(lambda: at_once(work, call, summed))
    return lax.fori_loop(0, count, add, list(map(jnp.zeros_like, types)))
