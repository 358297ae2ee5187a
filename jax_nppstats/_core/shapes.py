"""The axes of an image and of a batch, and static indexing along them."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Shape = tuple[int, ...]
_MOST_SLICES = 4


@dataclasses.dataclass(frozen=True)
class Layout:
    """The axes of one image, counted from its end. A grey image is one plane.

    Attributes:
      size: The extent of each spatial axis.
      pairs: Whether one more axis follows, of real and imaginary parts.
    """

    size: Shape
    channels: int
    planar: bool
    pairs: bool = False

    @classmethod
    def of(cls, shape: Shape, spatial_dims: int, planar: bool, pairs: bool = False) -> "Layout":
        axes = shape[len(shape) - spatial_dims - 1 - pairs :][: spatial_dims + 1]
        return (
            cls(axes[1:], axes[0], planar, pairs)
            if planar
            else cls(axes[:-1], axes[-1], planar, pairs)
        )

    @property
    def height(self) -> int:
        return self.size[-2]

    @property
    def width(self) -> int:
        return self.size[-1]

    @property
    def pixels(self) -> int:
        return math.prod(self.size)

    @property
    def shape(self) -> Shape:
        return (self.channels, *self.size) if self.planar else (*self.size, self.channels)

    @property
    def axes(self) -> Shape:
        return tuple(range(-len(self.size) - 1, 0))

    @property
    def channel_axis(self) -> int:
        return self.axes[0 if self.planar else -1]

    @property
    def pixel_axes(self) -> Shape:
        return tuple(axis for axis in self.axes if axis != self.channel_axis)

    def resized(self, size: Iterable[int]) -> "Layout":
        return dataclasses.replace(self, size=tuple(size))

    def with_channels(self, channels: int) -> "Layout":
        return dataclasses.replace(self, channels=channels)


def batch_shape(operands: Iterable[Any], batch_rank: int) -> Shape:
    return jnp.broadcast_shapes(*(operand.shape[:batch_rank] for operand in operands))


def over_batch(operand: jax.Array, batch: Shape) -> jax.Array:
    return jnp.broadcast_to(operand, batch + operand.shape[len(batch) :])


def is_static(shape: Sequence[Any]) -> bool:
    """False for the symbolic sizes of `jax.export`."""
    return not any(map(jax.export.is_symbolic_dim, shape))


def take(array: jax.Array, indices: Sequence[int], axis: int = -1) -> jax.Array:
    """Static indexing by distinct indices. A few slices fuse and transpose better than a gather.

    An axis of extent 1 stands for every index, and stays as it is.
    """
    if array.shape[axis] == 1:
        return array
    starts = [k for k, index in enumerate(indices) if k == 0 or index != indices[k - 1] + 1]
    if len(starts) > _MOST_SLICES:
        return jnp.take(
            array, np.asarray(indices, np.int32), axis, mode="clip", unique_indices=True
        )
    runs = (indices[start:end] for start, end in itertools.pairwise([*starts, len(indices)]))
    return jnp.concatenate(
        [jax.lax.slice_in_dim(array, run[0], run[-1] + 1, axis=axis) for run in runs], axis
    )
