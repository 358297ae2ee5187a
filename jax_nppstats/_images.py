"""The rules for layouts, types, masks and batches, applied while tracing."""

import dataclasses
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jax_nppstats._arrays import INFER, LAYOUTS, ChannelAxis, ComplexPairs

_TYPES = (
    *("bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)


@dataclasses.dataclass(frozen=True)
class Layout:
    """The axes of one image. A grey image is one plane."""

    height: int
    width: int
    channels: int
    planar: bool
    pairs: bool = False

    @property
    def rank(self) -> int:
        return 3 + self.pairs

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def shape(self) -> tuple[int, int, int]:
        size = (self.height, self.width)
        return (self.channels, *size) if self.planar else (*size, self.channels)

    @property
    def channel_axis(self) -> int:
        return -3 if self.planar else -1

    @property
    def pixel_axes(self) -> tuple[int, int]:
        return (-2, -1) if self.planar else (-3, -2)

    def resized(self, size: tuple[int, int]) -> "Layout":
        return dataclasses.replace(self, height=size[0], width=size[1])

    @classmethod
    def of(cls, shape: Sequence[int], planar: bool, pairs: bool = False) -> "Layout":
        a, b, c = shape[len(shape) - 3 - pairs :][:3]
        return cls(b, c, a, planar, pairs) if planar else cls(a, b, c, planar, pairs)


def resolve_channel_axis(
    function: str, name: str, shape: tuple[int, ...], channel_axis: ChannelAxis
) -> int | None:
    if channel_axis is INFER:
        if len(shape) > 2 and shape[-1] not in (1, 2, 3, 4):
            raise ValueError(
                f"{function}: the layout of {name}, of shape {shape}, is ambiguous; pass {LAYOUTS}"
            )
        channel_axis = -1 if len(shape) > 2 else None
    if len(shape) < (2 if channel_axis is None else 3):
        raise ValueError(
            f"{function}: {name}, of shape {shape}, has too few axes for an image; use {LAYOUTS}"
        )
    return channel_axis


def check_images(
    function: str, images: Mapping[str, jax.Array | ComplexPairs], channel_axis: ChannelAxis
) -> tuple[dict[str, jax.Array], Layout]:
    """Returns the images, each with a channel axis, and the layout that they share."""
    arrays, layouts, described = {}, [], []
    for name, image in images.items():
        pairs = isinstance(image, ComplexPairs)
        if isinstance(image, ComplexPairs):
            image.check(function, name)
        array = jnp.asarray(image.array if isinstance(image, ComplexPairs) else image)
        if array.dtype.name not in _TYPES:
            raise TypeError(f"{function}: {name} is {array.dtype}; use one of {', '.join(_TYPES)}")
        shape = array.shape[: array.ndim - pairs]
        axis = resolve_channel_axis(function, name, shape, channel_axis)
        arrays[name] = array if axis is not None else jnp.expand_dims(array, -3 - pairs)
        layout = Layout.of(arrays[name].shape, axis != -1, pairs)
        if 0 in (layout.height, layout.width, layout.channels):
            raise ValueError(f"{function}: {name}, of shape {shape}, has no pixels or no channels")
        layouts.append(layout)
        described.append(f"{name} is {'ComplexPairs of ' * pairs}{array.dtype}{list(shape)}")

    first, last = (jnp.dtype(arrays[name].dtype) for name in (min(arrays), max(arrays)))
    promotes = any(
        jnp.issubdtype(first, kind) and jnp.issubdtype(last, kind)
        for kind in (jnp.floating, jnp.complexfloating)
    )
    if not (first == last or promotes) or layouts[0].pairs != layouts[-1].pairs:
        raise TypeError(
            f"{function}: {' and '.join(described)}, whose scales may differ; convert both to "
            "one type and one scale"
        )
    if layouts[0] != layouts[-1]:
        raise ValueError(
            f"{function}: {' and '.join(described)}; their height, width and channels must match "
            "(only leading batch axes broadcast)"
        )
    return arrays, layouts[0]


def check_real_images(
    function: str, images: Mapping[str, jax.Array | ComplexPairs], channel_axis: ChannelAxis
) -> tuple[dict[str, jax.Array], Layout]:
    for name, image in images.items():
        if isinstance(image, ComplexPairs) or jnp.iscomplexobj(image):
            raise TypeError(
                f"{function}: {name} is complex; pass a real image, such as its modulus"
            )
    return check_images(function, images, channel_axis)


def in_given_layout(
    function: str, image: jax.Array, given_shape: tuple[int, ...], channel_axis: ChannelAxis
) -> jax.Array:
    """Takes away the channel axis that `check_images` gave to a grey image."""
    grey = resolve_channel_axis(function, "x", given_shape, channel_axis) is None
    return jnp.squeeze(image, -3) if grey else image


def common_dtype(images: Sequence[jax.Array]) -> np.dtype:
    """The type that checked images promote to, whatever JAX's promotion setting."""
    with jax.numpy_dtype_promotion("standard"):
        return jnp.result_type(*(image.dtype for image in images))


def working_dtype(images: Sequence[jax.Array]) -> np.dtype:
    """The float type to filter real images in."""
    return np.dtype(np.float64 if any(a.dtype.itemsize == 8 for a in images) else np.float32)


@jax.custom_jvp
def _rounded(image: jax.Array) -> jax.Array:
    bits = image.view(jnp.uint16)
    return (bits | bits).view(image.dtype)


_rounded.defjvps(lambda tangent, *_: tangent)


def convert(image: jax.Array, dtype: DTypeLike) -> jax.Array:
    """`astype`, after which XLA could skip the rounding of a 16-bit float in some of its uses."""
    widens_half = image.dtype.name in ("float16", "bfloat16") and image.dtype != dtype
    return (_rounded(image) if widens_half else image).astype(dtype)


def result_dtype(dtype: np.dtype) -> np.dtype:
    if jnp.issubdtype(dtype, jnp.inexact):
        return np.dtype(np.float64 if jnp.finfo(dtype).bits == 64 else np.float32)
    return jax.dtypes.canonicalize_dtype(float)


def check_mask(
    function: str, mask: jax.Array, layout: Layout, channel_axis: ChannelAxis
) -> jax.Array:
    """Returns the mask as (..., H, W) bytes, non-zero to keep a pixel."""
    if not (mask.dtype == bool or jnp.issubdtype(mask.dtype, jnp.integer)):
        raise TypeError(
            f"{function}: mask must be bool or integer, got {mask.dtype}; it selects pixels and "
            "does not weigh them, so pass mask > 0 or mask > 0.5"
        )
    size = (layout.height, layout.width)
    if mask.shape[-3:] == (*size, 1) and not (channel_axis is None and size == (1, 1)):
        mask = jnp.squeeze(mask, -1)
    elif mask.shape[-3:] == (1, *size) and channel_axis == -3:
        mask = jnp.squeeze(mask, -3)
    if mask.shape[-2:] != size:
        raise ValueError(
            f"{function}: mask has shape {mask.shape}; it must end in the images' height and "
            f"width, {size}, or in those with a channel axis of 1"
        )
    return mask if mask.dtype.name in ("bool", "uint8", "int8") else mask != 0


def check_channels(
    function: str, channels: tuple[int, ...] | None, layout: Layout
) -> tuple[int, ...]:
    count = layout.channels
    if channels is None:
        return tuple(range(count))
    selected = tuple(channel % count for channel in channels if -count <= channel < count)
    if not channels or len(set(selected)) != len(channels):
        raise ValueError(
            f"{function}: channels must be one or more distinct indices from 0 to {count - 1}, "
            f"got {channels}"
        )
    return selected


def check_data_range(function: str, data_range: jax.Array | None, dtype: np.dtype) -> jax.Array:
    if data_range is None:
        if dtype != np.uint8:
            raise ValueError(
                f"{function}: data_range is required for {dtype} images; pass the span of "
                "possible values, such as data_range=1.0 for images from 0 to 1"
            )
        return jnp.asarray(255, result_dtype(dtype))
    if data_range.dtype == bool or jnp.iscomplexobj(data_range):
        raise TypeError(f"{function}: data_range must be a real number, got {data_range.dtype}")
    return data_range.astype(result_dtype(dtype))


def align_batches(
    function: str, operands: Mapping[str, tuple[jax.Array, int]]
) -> tuple[list[jax.Array], int]:
    """Gives arrays, each listed with its number of trailing axes, as many batch axes as each other.

    Returns them and that number. Nothing is copied: an axis that is added has extent 1.
    """
    batches = {name: a.shape[: a.ndim - trailing] for name, (a, trailing) in operands.items()}
    rank = max(map(len, batches.values()))
    padded = [(1,) * (rank - len(shape)) + shape for shape in batches.values()]
    if any(len(set(extents) - {1}) > 1 for extents in zip(*padded, strict=True)):
        listed = ", ".join(f"{name} has {shape}" for name, shape in batches.items())
        raise ValueError(
            f"{function}: the batch axes do not broadcast: {listed}; counted from the right, "
            "they must be equal or 1"
        )
    return [
        jnp.expand_dims(a, range(rank + trailing - a.ndim)) for a, trailing in operands.values()
    ], rank
