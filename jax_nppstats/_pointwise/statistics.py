"""The statistics that every pointwise metric is a formula of."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

Source: TypeAlias = Literal["difference", "reference", "relative"]
Reduction: TypeAlias = Literal["sum", "squares", "max"]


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
    """Static indexing by slices, which XLA fuses and transposes without a gather or scatter."""
    if list(indices) == list(range(indices[0], indices[0] + len(indices))):
        return jax.lax.slice_in_dim(array, indices[0], indices[-1] + 1, axis=axis)
    return jnp.concatenate(
        [jax.lax.slice_in_dim(array, k, k + 1, axis=axis) for k in indices], axis
    )
