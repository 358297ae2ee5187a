"""The statistics that every pointwise metric is a formula of."""

import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

Source: TypeAlias = Literal["difference", "reference", "relative"]
Reduction: TypeAlias = Literal["sum", "squares", "max"]
_MOST_SLICES = 4


class Statistic(NamedTuple):
    """A reduction, over the counted values, of |x - ref|, |ref| or the relative error."""

    source: Source
    reduction: Reduction

    def merge(self, parts: jax.Array, axis: int | Sequence[int]) -> jax.Array:
        """The statistic of a whole, from those of its parts."""
        if self.reduction == "max":
            return jnp.max(as_bits(parts), axis).view(parts.dtype)
        return jnp.sum(parts, axis, parts.dtype)


Totals: TypeAlias = dict[Statistic, jax.Array]
SQUARES = Statistic("difference", "squares")


def as_bits(magnitudes: jax.Array) -> jax.Array:
    """As bits, magnitudes keep their order and NaN beats them all. A CPU's maximum skips NaN."""
    return magnitudes.view(f"uint{8 * magnitudes.dtype.itemsize}")


def take(array: jax.Array, indices: Sequence[int], axis: int = -1) -> jax.Array:
    """Static indexing by distinct indices. A few slices fuse and transpose better than a gather."""
    starts = [k for k, index in enumerate(indices) if k == 0 or index != indices[k - 1] + 1]
    if len(starts) > _MOST_SLICES:
        return jnp.take(array, np.asarray(indices), axis, mode="clip", unique_indices=True)
    runs = (indices[start:end] for start, end in itertools.pairwise([*starts, len(indices)]))
    return jnp.concatenate(
        [jax.lax.slice_in_dim(array, run[0], run[-1] + 1, axis=axis) for run in runs], axis
    )
