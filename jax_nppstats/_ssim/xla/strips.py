"""Takes rows of windows a few at a time, so that a CPU reuses memory that is in its cache.

Fresh memory for each array of an image's size costs it more than the arithmetic does.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._core.shapes import is_static
from jax_nppstats._ssim.xla.moments import Patches

_ROWS = -2
_STRIP_VALUES = 2**19
_LEAST_ROWS = 16


def by_strips(
    work: Callable[[Patches, jax.Array | None], jax.Array],
    pixels: Patches,
    weights: jax.Array | None,
    halo: int,
) -> jax.Array:
    """`work(pixels, weights)`. Its result, like the weights, has `halo` fewer rows than pixels."""
    shape = pixels.anchor[0].shape
    if not is_static(shape):
        return work(pixels, weights)
    height = shape[_ROWS] - halo
    count = min(math.prod(shape) // _STRIP_VALUES, height // _LEAST_ROWS)
    if count < 2:
        return work(pixels, weights)
    rows = math.ceil(height / count)

    # The dynamic slices move a last strip that would stick out back up by the same amount.
    def fill(index: jax.Array, result: jax.Array) -> jax.Array:
        def cut(plane: jax.Array) -> jax.Array:
            size = max(plane.shape[_ROWS] - height + rows, 1)
            return lax.dynamic_slice_in_dim(plane, index * rows, size, _ROWS)

        strips = lax.optimization_barrier(jax.tree.map(cut, (pixels, weights)))
        part = lax.optimization_barrier(work(*strips))
        return lax.dynamic_update_slice_in_dim(result, part, index * rows, _ROWS)

    empty = jnp.zeros_like(jax.eval_shape(work, pixels, weights))
    return lax.fori_loop(0, math.ceil(height / rows), fill, empty)
