"""Takes rows of windows a few at a time, so that a CPU reuses memory that is in its cache.

Fresh memory for each array of an image's size would cost it several times the arithmetic.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._primitive import is_static
from jax_nppstats._ssim.moments import ROWS, Planes

_STRIP_VALUES = 2**18
_LEAST_ROWS = 16


class Strip(NamedTuple):
    """`rows` rows of windows from `start` on. Those before `fresh` were in the last strip too."""

    start: Any
    rows: int
    fresh: Any

    def of(self, planes: Planes, halo: int = 0) -> Planes:
        return jax.tree.map(
            lambda plane: lax.dynamic_slice_in_dim(plane, self.start, self.rows + halo, ROWS),
            planes,
        )

    def is_fresh(self) -> jax.Array:
        return (self.start + jnp.arange(self.rows) >= self.fresh)[:, None]


def total(work: Callable[[Strip], Planes], shape: tuple[int, ...], on_cuda: bool) -> Planes:
    """Adds up what `work` makes of each strip of windows of this shape, from its first row down."""
    height = shape[ROWS]
    count = 1
    if is_static(shape) and not on_cuda:
        count = min(math.prod(shape) // _STRIP_VALUES, height // _LEAST_ROWS)
    if count < 2:
        return work(Strip(0, height, 0))
    rows = math.ceil(height / count)

    def add_strip(index: jax.Array, totals: Planes) -> Planes:
        strip = Strip(jnp.minimum(index * rows, height - rows), rows, index * rows)

        def add(whole: jax.Array, part: jax.Array) -> jax.Array:
            part += strip.of(whole, part.shape[ROWS] - rows)
            return lax.dynamic_update_slice_in_dim(whole, part, strip.start, ROWS)

        return jax.tree.map(add, totals, lax.optimization_barrier(work(strip)))

    def zeros(part: jax.ShapeDtypeStruct) -> jax.Array:
        *planes, part_rows, width = part.shape
        return jnp.zeros((*planes, part_rows - rows + height, width), part.dtype)

    parts = jax.eval_shape(lambda: work(Strip(0, rows, 0)))
    return lax.fori_loop(0, math.ceil(height / rows), add_strip, jax.tree.map(zeros, parts))
