"""The rules for the images' layouts and types, applied while tracing."""

import dataclasses
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from jax_nppstats._core.shapes import Layout, Shape
from jax_nppstats._inputs.arrays import ComplexPairs
from jax_nppstats._inputs.options import INFER, Choices

_TYPES = (
    *("bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
_AXES = {1: "N", 2: "H, W", 3: "D, H, W"}


@dataclasses.dataclass(frozen=True)
class Images:
    """
    Attributes:
      arrays: Each with a channel axis.
      shapes: As they were given, but for an axis of pairs.
      grey: Whether they were given without a channel axis.
    """

    function: str
    arrays: dict[str, jax.Array]
    shapes: list[Shape]
    layout: Layout
    grey: bool

    @property
    def shape(self) -> Shape:
        """That they broadcast to. Batches that do not are refused later, with all operands'."""
        rank = max(map(len, self.shapes))
        padded = [(1,) * (rank - len(shape)) + shape for shape in self.shapes]
        return tuple(
            next((n for n in extents if n != 1), 1) for extents in zip(*padded, strict=True)
        )


def _remedy_for_few_axes(choices: Choices, name: str, rank: int) -> str:
    """Only what would make an array of this rank acceptable to this function."""
    dims, remedies = choices.spatial_dims or 2, []
    has_channels = choices.channel_axis not in (None, INFER)
    if rank == dims:
        remedies.append(f"channel_axis=None if it is grey, ({_AXES[dims]})")
    if "spatial_dims" in choices.keywords:
        if not has_channels and rank > 0:
            remedies.append(f"spatial_dims={rank} if its axes are ({_AXES[rank]})")
        if choices.channel_axis in (INFER, -1) and rank > 1:
            remedies.append(f"spatial_dims={rank - 1} if its axes are ({_AXES[rank - 1]}, C)")
    return ", or ".join(remedies) or f"{name} with {dims + has_channels} axes or more"


def _channel_axis(choices: Choices, name: str, shape: Shape, ranks_agree: bool) -> int | None:
    function, axis, dims = choices.function, choices.channel_axis, choices.spatial_dims or 2
    axes, subject = _AXES[dims], f"{name}, of shape {shape},"
    layouts = (
        f"channel_axis=-1 for (..., {axes}, C), channel_axis={-dims - 1} for (..., C, {axes}) "
        f"or channel_axis=None for (..., {axes})"
    )
    if axis is INFER:
        if len(shape) > dims and shape[-1] not in (1, 2, 3, 4):
            raise ValueError(f"{function}: the layout of {subject} is ambiguous; pass {layouts}")
        asks_for_channels = choices.per_channel or choices.channels is not None
        if (
            asks_for_channels
            and not choices.spatial_dims
            and len(shape) == 2
            and shape[-1] in (2, 3, 4)
        ):
            raise ValueError(
                f"{function}: {subject} is ambiguous; pass spatial_dims=1 for rays of {shape[-1]} "
                "channels, or channel_axis=None for a grey image"
            )
        axis = -1 if len(shape) > dims else None
    if len(shape) < dims + (axis is not None):
        remedy = _remedy_for_few_axes(choices, name, len(shape))
        raise ValueError(f"{function}: {subject} has too few axes; pass {remedy}")
    if axis is None:
        return None
    if axis >= 0 and not ranks_agree:
        raise ValueError(
            f"{function}: channel_axis={axis} needs images of one rank; count from the end, "
            f"with {layouts}"
        )
    if (from_end := axis if axis < 0 else axis - len(shape)) not in (-1, -dims - 1):
        raise ValueError(f"{function}: got channel_axis={axis}; pass {layouts}")
    return from_end


def _check_types(choices: Choices, described: str, types: list[np.dtype], has_bounds: bool) -> None:
    def all_are(kind: type, types: list[np.dtype]) -> bool:
        return all(jnp.issubdtype(dtype, kind) for dtype in types)

    if len(set(types)) == 1 or all_are(jnp.floating, types) or all_are(jnp.complexfloating, types):
        return
    remedy = "convert both to one type and one scale"
    if all_are(jnp.floating, [dtype for dtype in types if dtype != np.uint8]):
        if has_bounds:
            return
        if "data_range" in choices.keywords:
            remedy += ", or pass the float image's black and white, as in data_range=(0, 1)"
    raise TypeError(f"{choices.function}: {described}, whose scales may differ; {remedy}")


def _remedy_for_mismatch(x: Layout, ref: Layout) -> str:
    if x.size != ref.size:
        return "slice the larger one" + f", or pass resize(x, {ref.size})" * (len(ref.size) == 2)
    if x.channels != ref.channels:
        return "index the channels that they share, or repeat a grey one"
    return "give both a channel axis, or neither"


def check_images(
    choices: Choices, images: Mapping[str, jax.Array | ComplexPairs], has_bounds: bool
) -> Images:
    function, dims = choices.function, choices.spatial_dims or 2
    arrays, shapes, pairs = {}, {}, {}
    for name, image in images.items():
        pairs[name] = isinstance(image, ComplexPairs)
        if isinstance(image, ComplexPairs):
            image.check(function, name)
        arrays[name] = array = jnp.asarray(
            image.array if isinstance(image, ComplexPairs) else image
        )
        if array.dtype.name not in _TYPES:
            raise TypeError(f"{function}: {name} is {array.dtype}; use one of {', '.join(_TYPES)}")
        shapes[name] = array.shape[: array.ndim - pairs[name]]

    layouts, ranks_agree = [], len(set(map(len, shapes.values()))) == 1
    for name, shape in shapes.items():
        axis = _channel_axis(choices, name, shape, ranks_agree)
        if axis is None:
            arrays[name] = jnp.expand_dims(arrays[name], -dims - 1 - pairs[name])
        layouts.append(Layout.of(arrays[name].shape, dims, axis != -1, pairs[name]))
        if 0 in layouts[-1].shape:
            raise ValueError(f"{function}: {name}, of shape {shape}, has no pixels or no channels")

    described = " and ".join(
        f"{name} is {'ComplexPairs of ' * pairs[name]}{array.dtype}{list(shapes[name])}"
        for name, array in arrays.items()
    )
    if len(set(pairs.values())) > 1:
        raise TypeError(f"{function}: {described}; convert both to one type")
    _check_types(choices, described, [array.dtype for array in arrays.values()], has_bounds)
    if layouts[0] != layouts[-1]:
        raise ValueError(
            f"{function}: {described}; their {'height, width' if dims == 2 else 'sizes'} and "
            "channels must match (only leading batch axes broadcast), so "
            + _remedy_for_mismatch(*layouts)
        )
    return Images(function, arrays, list(shapes.values()), layouts[0], grey=axis is None)
