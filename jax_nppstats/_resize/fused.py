"""Resizing by the kernels in csrc/resize."""

import functools

import jax
import jax.numpy as jnp

from jax_nppstats._core.call import Call
from jax_nppstats._core.custom_call import custom_call
from jax_nppstats._resize import tables
from jax_nppstats._resize.settings import Settings, results
from jax_nppstats._resize.taps import taps_along

_TYPES = ("uint8", "int8", "uint16", "int16", "float16", "bfloat16", "float32")
_LEAST_ROW_VALUES = 32  # Fewer leave lanes of a warp idle.
_MOST_ROW_VALUES = 2**29 - 1
_MOST_ROW_TAPS = 1024  # A thread adds them one by one, in float32.
# Those of pairs.cu. The last is for a gradient.
_OF_PAIRS = ("nearest", "bilinear", "weighed")
_LEAST_TILED_ROWS = 8  # Half a tile.
_MOST_READS = 2  # Of each column, by tiles that overlap.


def _channels_in_a_row(call: Call[Settings]) -> int:
    return 1 if call.layout.planar else call.layout.channels


def _kernel(call: Call[Settings]) -> str:
    settings = call.settings
    if settings.only_picks:
        return "nearest"
    axes = [taps_along(axis, settings) for axis in (0, 1)]
    has_pairs = all(taps.most <= 2 for taps in axes)
    if settings.transposed:
        return "weighed" if has_pairs else "plain"
    if has_pairs and all(taps.weights.min() > 0 for taps in axes):
        return "bilinear"
    # Rounding to 8 bits hides the error of a plain sum.
    return "pivoted" if call.dtype.itemsize > 1 else "plain"


@functools.lru_cache(maxsize=1)
def _planned_tiles(settings: Settings, channels: int, waits_for_reads: bool) -> tables.Tiles | None:
    return tables.tiles(taps_along(1, settings), channels, waits_for_reads)


def _tiles(call: Call[Settings]) -> tables.Tiles | None:
    settings, kernel = call.settings, _kernel(call)
    if kernel in _OF_PAIRS:
        return None
    shrinks = settings.target[1] < settings.source[1]
    waits_for_reads = kernel == "pivoted" and call.dtype == jnp.float32 and shrinks
    return _planned_tiles(settings, _channels_in_a_row(call), waits_for_reads)


def refusal(call: Call[Settings]) -> str | None:
    """Why the kernels cannot serve a call, if they cannot."""
    settings = call.settings
    if call.dtype.name not in _TYPES:
        return f"takes {', '.join(_TYPES)}, not {call.dtype}"
    if max(settings.source[1], settings.target[1]) * _channels_in_a_row(call) > _MOST_ROW_VALUES:
        return f"takes rows of up to {_MOST_ROW_VALUES} values"
    if _kernel(call) in _OF_PAIRS:
        return None
    if taps_along(0, settings).most > _MOST_ROW_TAPS or not _tiles(call):
        return (
            f"cannot hold the window of a resize from {settings.source} to {settings.target} with "
            f"{_channels_in_a_row(call)} channels in a row"
        )
    return None


def beats_xla(call: Call[Settings]) -> bool:
    settings = call.settings
    # XLA is at the memory limit when it only has to pick whole words.
    if settings.only_picks and call.dtype.itemsize == 4:
        return False
    height, width = settings.source if settings.transposed else settings.target
    if tiles := _tiles(call):
        row = call.layout.width * _channels_in_a_row(call)
        if height < _LEAST_TILED_ROWS or tiles.spans[..., 1].sum() > _MOST_READS * row:
            return False
    return width * _channels_in_a_row(call) >= _LEAST_ROW_VALUES


def compute(call: Call[Settings]) -> list[jax.Array]:
    settings, kernel = call.settings, _kernel(call)
    rows, columns = (taps_along(axis, settings) for axis in (0, 1))
    if tiles := _tiles(call):
        across, column_taps = tables.column_taps(columns)
        packed = [tables.group_taps(rows, kernel == "pivoted"), across, tiles.spans]
    else:
        column_taps = 2
        packed = [tables.pairs(taps, settings.transposed) for taps in (rows, columns)]
    return custom_call(
        "nppstats_resize",
        [*call.images, *(jnp.asarray(t[(None,) * call.batch_rank], jnp.int32) for t in packed)],
        results(call),
        batch_rank=call.batch_rank,
        planar=call.layout.planar,
        kernel=kernel,
        tile_width=tiles.width if tiles else 0,
        span=tiles.room if tiles else 0,
        column_taps=column_taps,
        fills=settings.filter.border == "constant",
        fill=settings.fill,
    )
