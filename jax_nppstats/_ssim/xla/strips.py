"""Takes rows of windows a few at a time, so that a CPU reuses memory that is in its cache.

Fresh memory for each array of an image's size costs it more than the arithmetic does.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._core.shapes import is_static
from jax_nppstats._core.storage import stored
from jax_nppstats._ssim.settings import Similarity
from jax_nppstats._ssim.slices import values_at_once
from jax_nppstats._ssim.xla.moments import Patches

_ROWS = -2
_LEAST_ROWS = 16
# A larger gradient needs fresh memory even in strips, and many cores are faster on whole arrays.
_MOST_GRADIENT_VALUES = 2**20
# From pixels, and what each of their windows is given, to arrays with a row for each window or
# pixel, or with one for all.
Work: TypeAlias = Callable[[Patches, Any, jax.Array | None], Sequence[jax.Array]]


def by_strips(
    work: Work, call: Similarity, pixels: Patches, weights: jax.Array | None, given: Any = None
) -> Sequence[jax.Array]:
    """`work(pixels, given, weights)`, which must be a sum of what each window contributes."""
    shape = pixels.anchor[0].shape
    if call.on_cuda or call.reading.spatial_dims == 1 or not is_static(shape):
        return work(pixels, given, weights)
    if call.settings.varied and math.prod(call.batch + call.layout.shape) > _MOST_GRADIENT_VALUES:
        return work(pixels, given, weights)
    height = shape[_ROWS] - call.settings.halos[_ROWS]
    count = min(math.ceil(math.prod(shape) / values_at_once(call)), height // _LEAST_ROWS)
    if count < 2:
        return work(pixels, given, weights)
    rows = math.ceil(height / count)

    def add(index: jax.Array, totals: list[jax.Array]) -> list[jax.Array]:
        # A last strip that would stick out moves back, over windows that are done.
        start = jnp.minimum(index * rows, height - rows)
        is_new = lax.broadcasted_iota(start.dtype, (rows, 1), 0) >= index * rows - start

        def cut(plane: jax.Array) -> jax.Array:
            size = max(plane.shape[_ROWS] - height + rows, 1)
            return lax.dynamic_slice_in_dim(plane, start, size, _ROWS)

        strip, own, kept = jax.tree.map(cut, (pixels, given, weights))
        kept = jnp.where(is_new, 1 if kept is None else kept, 0).astype(pixels.anchor[0].dtype)
        parts = stored(work(*stored((strip, own, kept))))
        return [
            lax.dynamic_update_slice_in_dim(total, cut(total) + part, start, _ROWS)
            for total, part in zip(totals, parts, strict=True)
        ]

    zeros = list(map(jnp.zeros_like, jax.eval_shape(work, pixels, given, weights)))
    return lax.fori_loop(0, math.ceil(height / rows), add, zeros)
