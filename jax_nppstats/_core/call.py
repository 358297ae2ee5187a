"""One checked call of any function: its operands by name, and what is known while tracing."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Generic, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jax_nppstats._core.dtypes import common_dtype
from jax_nppstats._core.shapes import Layout, Shape, batch_shape, take

IMAGES = ("x", "ref")
PER_PIXEL = (*IMAGES, "mask", "weights")
Settings = TypeVar("Settings")


@dataclasses.dataclass(frozen=True)
class Reading:
    """The options that all families share, checked against the images.

    Attributes:
      grey: Whether the images came without a channel axis.
      crop: What to leave out before and after on each spatial axis. Empty for nothing.
      starts_at_zero: Whether black is known to be 0.
    """

    function: str
    backend: str
    result_dtype: np.dtype
    spatial_dims: int
    planar: bool
    pairs: bool
    grey: bool
    channels: tuple[int, ...]
    per_channel: bool
    crop: tuple[tuple[int, int], ...]
    clip: bool
    starts_at_zero: bool


@dataclasses.dataclass(frozen=True)
class Call(Generic[Settings]):
    """Every operand starts with `batch_rank` axes, of extent 1 where it is broadcast.

    Attributes:
      operands: Arrays, or their types. `x` and `ref` are the images; a norm has `ref` alone. `mask`
        and `weights` select and weigh values, `span` is the data range, and `low` and `high` are
        its ends. All have the images' axes, but for a `pixel_mask`, which has no channels until it
        is read as a `mask`. A derivative adds operands of its own.
      settings: What is particular to one family of functions.
      on_cuda: Whether the call is being lowered for CUDA.
      is_whole: Whether it is being lowered for one device, which then has the whole batch.
      stored: While lowering, the operands that are known to lie in memory already.
    """

    operands: Mapping[str, Any]
    batch_rank: int
    reading: Reading
    settings: Settings
    on_cuda: bool = False
    is_whole: bool = False
    stored: frozenset[str] = frozenset()

    def replace(self, **fields: Any) -> Self:
        return dataclasses.replace(self, **fields)

    def with_settings(self, **fields: Any) -> Self:
        return self.replace(settings=dataclasses.replace(self.settings, **fields))  # type: ignore[type-var]

    def with_operands(self, made: Mapping[str, Any]) -> Self:
        return self.replace(operands={**self.operands, **made}, stored=self.stored - set(made))

    def with_reading(self, **fields: Any) -> Self:
        return self.replace(reading=dataclasses.replace(self.reading, **fields))

    def without(self, *names: str) -> Self:
        return self.replace(operands={k: a for k, a in self.operands.items() if k not in names})

    def named(self, *names: str) -> dict[str, Any]:
        """Those of these operands that the call has."""
        return {name: self.operands[name] for name in names if name in self.operands}

    @property
    def images(self) -> list[jax.Array]:
        return list(self.named(*IMAGES).values())

    @property
    def mask(self) -> jax.Array | None:
        return self.operands.get("mask")

    @property
    def masks_values(self) -> bool:
        """Whether the mask drops single values, and not only whole pixels."""
        return self.mask is not None and self.mask.shape[self.layout.channel_axis] > 1

    @property
    def span(self) -> jax.Array:
        """Only uint8 images may come without one."""
        if "span" in self.operands:
            return self.operands["span"]
        rank = self.batch_rank + len(self.layout.axes)
        return jnp.full((1,) * rank, 255, self.reading.result_dtype)

    @property
    def layout(self) -> Layout:
        reading = self.reading
        return Layout.of(self.images[0].shape, reading.spatial_dims, reading.planar, reading.pairs)

    @property
    def dtype(self) -> np.dtype:
        return common_dtype(self.images)

    @property
    def batch(self) -> Shape:
        return batch_shape(self.operands.values(), self.batch_rank)

    @property
    def reads_stored(self) -> bool:
        """Otherwise a custom call makes XLA store an input that it could have fused."""
        return self.stored >= self.named(*PER_PIXEL).keys()

    @property
    def score_type(self) -> jax.ShapeDtypeStruct:
        """That of one image's score."""
        shape = (len(self.reading.channels),) if self.reading.per_channel else ()
        return jax.ShapeDtypeStruct(shape, self.reading.result_dtype)

    def selected(self, array: jax.Array) -> jax.Array:
        """The channels that count, of an array with the images' axes."""
        axis = self.batch_rank + (0 if self.reading.planar else self.reading.spatial_dims)
        return take(array, self.reading.channels, axis)

    def in_given_layout(self, image: jax.Array) -> jax.Array:
        return jnp.squeeze(image, self.layout.channel_axis) if self.reading.grey else image


jax.tree_util.register_dataclass(
    Call, ["operands"], [field.name for field in dataclasses.fields(Call)[1:]]
)
