"""Takes rows of windows a few at a time, so that a CPU reuses memory that is in its cache.

Fresh memory for each array of an image's size costs it more than the arithmetic does.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._core.shapes import is_static
from jax_nppstats._ssim.moments import ROWS, Patches

_STRIP_VALUES = 2**19
_LEAST_ROWS = 16


def by_strips(work: Callable[[Patches], jax.Array], pixels: Patches, halo: int) -> jax.Array:
    """`work(pixels)`, whose result has a row for each row of pixels but the last `halo`."""
    shape = pixels.anchor[0].shape
    if not is_static(shape):
        return work(pixels)
    height = shape[ROWS] - halo
    count = min(math.prod(shape) // _STRIP_VALUES, height // _LEAST_ROWS)
    if count < 2:
        return work(pixels)
    rows = math.ceil(height / count)

    # Both dynamic slices move a last strip that would stick out back up by the same amount.
    def fill(index: jax.Array, result: jax.Array) -> jax.Array:
        strip = jax.tree.map(
            lambda plane: lax.dynamic_slice_in_dim(plane, index * rows, rows + halo, ROWS), pixels
        )
        part = lax.optimization_barrier(work(lax.optimization_barrier(strip)))
        return lax.dynamic_update_slice_in_dim(result, part, index * rows, ROWS)

    empty = jnp.zeros_like(jax.eval_shape(work, pixels))
    return lax.fori_loop(0, math.ceil(height / rows), fill, empty)
