"""Chooses, for a statistic or a metric, the NPP function and the view of the images to give it."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from jax_nppstats._core import extension
from jax_nppstats._npp.call import MAX_ROWS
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
_MAX_ROW_BYTES = 2**31 - 1
_MAX_MSE_COLUMNS = 8192  # MSE and PSNR sum a row in 32 float32 lanes, which round beyond this.


@dataclasses.dataclass(frozen=True)
class View:
    """The operands of one custom call.

    Attributes:
      shape: An image as (planes, rows, columns, channels).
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


@dataclasses.dataclass(frozen=True)
class Function:
    """One NPP function on a view. Each call of it gives `values` numbers."""

    view: View
    family: str
    symbol: str
    values: int


@functools.cache
def _symbols() -> frozenset[str]:
    return frozenset(extension.npp().symbols())


def _views_in_place(call: Comparison, dtype: str) -> Iterator[View]:
    layout, channels, masked = call.layout, call.channels, call.mask is not None
    height, width, count = layout.height, layout.width, layout.channels
    each = tuple(range(len(channels)))
    if layout.planar and call.is_flat:
        yield View(dtype, (1, count * height, width, 1))
    if layout.planar or count == 1:
        yield View(dtype, (count, height, width, 1), channels, each, masked)
    elif masked:
        yield View(dtype, (1, height, width, count), channels, each, masked)
    else:
        yield View(dtype, (1, height, width, count), picks=channels)
        if call.is_flat:
            yield View(dtype, (1, height, width * count, 1))


def _views(call: Comparison, squares: bool) -> Iterator[View]:
    """From the cheapest view on."""
    wider = _TYPES[call.dtype.name][1]
    dtypes = [call.dtype.name] if wider is None else [call.dtype.name, wider]
    for dtype in dtypes:
        yield from _views_in_place(call, dtype)
    height, width = call.layout.height, call.layout.width
    each = tuple(range(len(call.channels)))
    for dtype in dtypes:
        yield View(dtype, (len(each), height, width, 1), each, each, copy="planes")
    if squares and (call.layout.pairs or call.dtype == np.complex64):
        dtype = call.dtype.name if call.layout.pairs else "float32"
        yield View(dtype, (len(each), height, 2 * width, 1), each, each, copy="components")


def _function(call: Comparison, view: View, family: str) -> Function | None:
    planes, rows, columns, channels = view.shape
    if rows > MAX_ROWS:
        # The pixels are dense, so any rows of the same total will do.
        rows, columns = columns, rows
        view = dataclasses.replace(view, shape=(planes, rows, columns, channels))
    pairs = call.layout.pairs and view.copy != "components"
    row_bytes = math.prod([columns, channels, np.dtype(view.dtype).itemsize, 1 + pairs])
    if rows > MAX_ROWS or row_bytes > _MAX_ROW_BYTES:
        return None
    if family in ("MSE", "PSNR") and columns > _MAX_MSE_COLUMNS:
        return None

    if view.masked:
        layouts = {"C1MR" if channels == 1 else f"C{channels}CMR": 1}
    elif family.endswith("Error"):
        layouts = {f"C{channels}R": 1} if channels == 1 or call.is_flat else {}
    else:
        layouts = {"AC4R": 3} if channels == 4 and 3 not in view.picks else {}
        layouts[f"C{channels}R"] = channels
    for layout, values in layouts.items():
        symbol = f"nppi{family}_{_TYPES[view.dtype][0]}{'c' * pairs}_{layout}_Ctx"
        if symbol in _symbols():
            return Function(view, family, symbol, values)
    return None


def in_place(call: Comparison, family: str) -> Function | None:
    """The family's function for the images as they lie, if there is one."""
    functions = (_function(call, view, family) for view in _views_in_place(call, call.dtype.name))
    return next(filter(None, functions), None)


def cheapest(call: Comparison, statistic: Statistic) -> Function | None:
    for view in _views(call, statistic.reduction == "squares"):
        for family in _FAMILIES.get(statistic, ()):
            against_zero = statistic.term == "reference" and family.endswith("Error")
            function = _function(call, dataclasses.replace(view, against_zero=against_zero), family)
            if function:
                return function
    return None


def has_type(call: Comparison) -> bool:
    return call.dtype.name in _TYPES
