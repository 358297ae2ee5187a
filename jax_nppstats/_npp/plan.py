"""Chooses, for a statistic or a metric, the NPP function and the view of the images to give it."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from jax_nppstats._core import extension
from jax_nppstats._npp.call import MAX_ROWS, NO_CROP, Crop, is_batch
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.statistics import Statistic

# For each type: NPP's name for it, and a wider type that holds the same values.
_TYPES: dict[str, tuple[str | None, str | None]] = {
    "bool": ("8u", None),
    "uint8": ("8u", None),
    "int8": ("8s", "int16"),
    "uint16": ("16u", None),
    "int16": ("16s", None),
    "uint32": ("32u", None),
    "int32": ("32s", None),
    "float16": (None, "float32"),
    "bfloat16": (None, "float32"),
    "float32": ("32f", None),
    "float64": ("64f", None),
    "complex64": ("32fc", None),
}
_FAMILIES: dict[Statistic, tuple[str, ...]] = {
    Statistic("difference", "sum"): ("NormDiff_L1", "AverageError"),
    Statistic("difference", "squares"): ("NormDiff_L2",),
    Statistic("difference", "max"): ("NormDiff_Inf", "MaximumError"),
    Statistic("reference", "sum"): ("Norm_L1", "AverageError"),
    Statistic("reference", "squares"): ("Norm_L2",),
    Statistic("reference", "max"): ("Norm_Inf", "MaximumError"),
    Statistic("relative", "sum"): ("AverageRelativeError",),
    Statistic("relative", "max"): ("MaximumRelativeError",),
}
# For a metric, the family of functions of the same meaning.
SAME_MEANING = {
    **{
        f"{ours}_{order.lower()}": f"{theirs}_{order}"
        for ours, theirs in [("norm", "Norm"), ("norm_diff", "NormDiff"), ("norm_rel", "NormRel")]
        for order in ("L1", "L2", "Inf")
    },
    "maximum_error": "MaximumError",
    "maximum_relative_error": "MaximumRelativeError",
    "average_error": "AverageError",
    "mae": "AverageError",
    "average_relative_error": "AverageRelativeError",
    "mse": "MSE",
    "psnr": "PSNR",
}
_BATCH_FAMILIES = {"MSE": "MSE", "PSNR": "PSNR", "NormDiff_L2": "MSE"}
_MAX_ROW_BYTES = 2**31 - 1
# The batch functions keep a float32 for each tile of 64x32 pixels, and a sum of too many rounds.
_BATCH_TILE, _MAX_BATCH_TILES = (64, 32), 2**13
_MAX_MSE_COLUMNS = 8192  # MSE and PSNR sum a row in 32 float32 lanes, which round beyond this.


@dataclasses.dataclass(frozen=True)
class View:
    """The operands of one custom call.

    Attributes:
      shape: What counts of an image, as (planes, rows, columns, channels).
      crop: What the operands have around that. With any, they are the call's uncropped ones.
      parts: The planes, or under a mask the channels of interest, that each get a call.
      picks: Which of the values of those calls, one after the other, are wanted.
      copy: How XLA rearranges the images first, if NPP has no function for them as they lie:
        into planes with the dropped pixels zeroed, or further into real and imaginary parts.
      against_zero: Whether x is replaced by zeros, which makes an error function a norm.
    """

    dtype: str
    shape: tuple[int, int, int, int]
    parts: tuple[int, ...] = (0,)
    picks: tuple[int, ...] = (0,)
    masked: bool = False
    copy: Literal["planes", "components"] | None = None
    against_zero: bool = False
    crop: Crop = NO_CROP

    @property
    def stored_shape(self) -> tuple[int, int, int, int]:
        planes, rows, columns, channels = self.shape
        return planes, rows + sum(self.crop[:2]), columns + sum(self.crop[2:]), channels


@dataclasses.dataclass(frozen=True)
class Function:
    """One NPP function on a view. It gives `values` numbers for each part of an image."""

    view: View
    family: str
    symbol: str
    values: int
    takes_batch: bool


@functools.cache
def _symbols() -> frozenset[str]:
    return frozenset(extension.npp().symbols())


def _views_in_place(call: Comparison, dtype: str, crop: Crop = NO_CROP) -> Iterator[View]:
    layout, channels, masked = call.layout, call.channels, call.mask is not None
    height, width, count = layout.height, layout.width, layout.channels
    each, (top, bottom, left, right) = tuple(range(len(channels))), crop
    if layout.planar and call.is_flat and top == bottom == 0:
        yield View(dtype, (1, count * height, width, 1), crop=crop)
    if layout.planar or count == 1:
        yield View(dtype, (count, height, width, 1), channels, each, masked, crop=crop)
    elif masked:
        yield View(dtype, (1, height, width, count), channels, each, masked, crop=crop)
    else:
        yield View(dtype, (1, height, width, count), picks=channels, crop=crop)
        if call.is_flat:
            in_values = (top, bottom, left * count, right * count)
            yield View(dtype, (1, height, width * count, 1), crop=in_values)


def _views_of_own_type(call: Comparison) -> Iterator[View]:
    """A region of the uncropped images comes before a copy of it."""
    if call.uncropped is not None:
        rows, columns = call.uncropped.reading.crop
        yield from _views_in_place(call, call.dtype.name, (*rows, *columns))
    yield from _views_in_place(call, call.dtype.name)


def _views(call: Comparison, squares: bool) -> Iterator[View]:
    """From the cheapest view on."""
    wider = _TYPES[call.dtype.name][1]
    yield from _views_of_own_type(call)
    if wider:
        yield from _views_in_place(call, wider)
    height, width = call.layout.height, call.layout.width
    each = tuple(range(len(call.channels)))
    for dtype in filter(None, [call.dtype.name, wider]):
        yield View(dtype, (len(each), height, width, 1), each, each, copy="planes")
    if squares and (call.layout.pairs or call.dtype == np.complex64):
        dtype = call.dtype.name if call.layout.pairs else "float32"
        yield View(dtype, (len(each), height, 2 * width, 1), each, each, copy="components")


def _is_accurate(view: View, family: str, takes_batch: bool) -> bool:
    size = view.shape[1:3]
    if takes_batch:
        tiles = math.prod(math.ceil(n / side) for n, side in zip(size, _BATCH_TILE, strict=True))
        return tiles <= _MAX_BATCH_TILES
    return family not in ("MSE", "PSNR") or size[1] <= _MAX_MSE_COLUMNS


def _function(
    call: Comparison, view: View, family: str, takes_batch: bool = False
) -> Function | None:
    planes, rows, columns, channels = view.shape
    if rows > MAX_ROWS and view.crop == NO_CROP:
        # The pixels are dense, so any rows of the same total will do.
        rows, columns = columns, rows
        view = dataclasses.replace(view, shape=(planes, rows, columns, channels))
    pairs = call.layout.pairs and view.copy != "components"
    row_bytes = math.prod([*view.stored_shape[2:], np.dtype(view.dtype).itemsize, 1 + pairs])
    if rows > MAX_ROWS or row_bytes > _MAX_ROW_BYTES or not _is_accurate(view, family, takes_batch):
        return None

    if view.masked:
        layouts = {"C1MR" if channels == 1 else f"C{channels}CMR": 1}
    elif family.endswith("Error"):
        layouts = {f"C{channels}R": 1} if channels == 1 or call.is_flat else {}
    else:
        layouts = {"AC4R": 3} if channels == 4 and 3 not in view.picks else {}
        layouts[f"C{channels}R"] = channels
    for layout, values in layouts.items():
        kind = f"{_TYPES[view.dtype][0]}{'c' * pairs}"
        symbol = f"nppi{family}{'Batch' * takes_batch}_{kind}_{layout}_Ctx"
        if symbol in _symbols():
            return Function(view, family, symbol, values, takes_batch)
    return None


def _batch_function(call: Comparison, family: str) -> Function | None:
    """One that can stand in for the family."""
    if family not in _BATCH_FAMILIES:
        return None
    views = (view for view in _views_of_own_type(call) if is_batch(call.batch, len(view.parts)))
    functions = (_function(call, view, _BATCH_FAMILIES[family], True) for view in views)
    return next(filter(None, functions), None)


def in_place(call: Comparison, family: str) -> Function | None:
    """The family's function for the images as they lie, if there is one."""
    functions = (_function(call, view, family) for view in _views_of_own_type(call))
    return _batch_function(call, family) or next(filter(None, functions), None)


def cheapest(call: Comparison, statistic: Statistic) -> Function | None:
    families = _FAMILIES.get(statistic, ())
    for family in families:
        if function := _batch_function(call, family):
            return function
    for view in _views(call, statistic.reduction == "squares"):
        for family in families:
            against_zero = statistic.term == "reference" and family.endswith("Error")
            function = _function(call, dataclasses.replace(view, against_zero=against_zero), family)
            if function:
                return function
    return None


def has_type(call: Comparison) -> bool:
    return call.dtype.name in _TYPES
