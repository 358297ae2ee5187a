"""The keywords that the functions share, declared once, and their checks before `jax.jit`."""

import dataclasses
import enum
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, get_args

import jax
from jax.typing import ArrayLike

from jax_nppstats._inputs.arguments import as_choice, as_flag, as_index, is_sequence
from jax_nppstats._inputs.arrays import as_array, as_image, as_mask
from jax_nppstats._inputs.ranges import DataRange, as_data_range


class Infer(enum.Enum):
    """The default of `channel_axis`: read the layout from the shape, where that is unambiguous."""

    INFER = enum.auto()

    def __repr__(self) -> str:
        return "<infer>"


INFER = Infer.INFER
ChannelAxis: TypeAlias = int | Infer | None
Channels: TypeAlias = int | Sequence[int] | None
Backend: TypeAlias = Literal["auto", "npp", "fused", "xla"]
Crop: TypeAlias = int | Sequence[tuple[int, int]]


class LayoutOptions(TypedDict, total=False):
    """The shared options that `align` takes. `compare` describes them all."""

    mask: ArrayLike | None
    channel_axis: ChannelAxis
    spatial_dims: int


class MapOptions(LayoutOptions, total=False):
    """The shared options that `ssim_map` takes."""

    data_range: DataRange | None
    clip: bool
    crop: Crop
    channels: Channels
    backend: Backend


class PooledOptions(MapOptions, total=False):
    """The shared options of a score that needs all its channels, such as `ergas`."""

    pixel_weights: ArrayLike | None


class Options(PooledOptions, total=False):
    """The shared options of every other score."""

    per_channel: bool


class Choices(NamedTuple):
    """The options that are known while tracing, before they have met the images' shapes.

    Attributes:
      keywords: The shared options that the function takes, so that an error suggests no other.
    """

    function: str
    image_names: tuple[str, ...]
    keywords: frozenset[str]
    spatial_dims: int | None = None
    channel_axis: ChannelAxis = INFER
    channels: tuple[int, ...] | None = None
    per_channel: bool = False
    crop: int | tuple[tuple[int, ...], ...] = 0
    clip: bool = False
    backend: str = "auto"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Arguments:
    """Those of one call, in a form that passes through `jax.jit`."""

    arrays: dict[str, Any]
    choices: Choices = dataclasses.field(metadata={"static": True})


def _as_spatial_dims(function: str, name: str, value: Any) -> int:
    if (count := as_index(function, name, value)) not in (1, 2, 3):
        raise ValueError(f"{function}: spatial_dims must be 1, 2 or 3, got {count}")
    return count


def _as_channel_axis(function: str, name: str, value: Any) -> ChannelAxis:
    if value is None or value is INFER:
        return value
    return as_index(function, name, value, "an int or None")


def _as_channels(function: str, name: str, value: Any) -> tuple[int, ...] | None:
    if value is None:
        return None
    indices = value if is_sequence(value) else [value]
    return tuple(as_index(function, name, k, "an int or a sequence of ints") for k in indices)


def _as_crop(function: str, name: str, value: Any) -> int | tuple[tuple[int, ...], ...]:
    expected = "an int, or (before, after) for each spatial axis,"

    def width(value: Any) -> int:
        if (pixels := as_index(function, name, value, expected)) < 0:
            raise ValueError(f"{function}: crop must not be negative, got {pixels}")
        return pixels

    if not is_sequence(value):
        return width(value)
    if not all(is_sequence(border) and len(border) == 2 for border in value):
        raise ValueError(
            f"{function}: crop must be {expected} as in ((4, 4), (0, 8)); got {value!r}"
        )
    return tuple(tuple(map(width, border)) for border in value)


_CHOICES: dict[str, Callable[[str, str, Any], Any]] = {
    "spatial_dims": _as_spatial_dims,
    "channel_axis": _as_channel_axis,
    "channels": _as_channels,
    "per_channel": as_flag,
    "crop": _as_crop,
    "clip": as_flag,
    "backend": functools.partial(as_choice, choices=get_args(Backend)),
}


def parse(
    function: str, images: Mapping[str, Any], options: Mapping[str, Any], accepted: Any = None
) -> Arguments:
    """`accepted` is the TypedDict of a function's `**options`. Others pass all that they take."""
    keywords = accepted.__optional_keys__ if accepted else frozenset(options)
    for name in options.keys() - keywords:
        raise TypeError(
            f"{function}() got an unexpected keyword argument {name!r}; of the shared options it "
            f"takes {', '.join(sorted(keywords))}"
        )
    arrays: dict[str, Any] = {k: as_image(function, k, image) for k, image in images.items()}
    if (data_range := options.get("data_range")) is not None:
        arrays["data_range"] = as_data_range(function, data_range, list(arrays.values()))
    if (mask := options.get("mask")) is not None:
        arrays["mask"] = as_mask(function, mask)
    if (weights := options.get("pixel_weights")) is not None:
        arrays["pixel_weights"] = as_array(function, "pixel_weights", weights)
    given = {k: _CHOICES[k](function, k, value) for k, value in options.items() if k in _CHOICES}
    return Arguments(arrays, Choices(function, tuple(images), keywords, **given))
