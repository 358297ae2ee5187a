"""Packs taps into the structs of csrc/resize/resize.h, and cuts the rows into tiles."""

import bisect
import math
from typing import NamedTuple

import numpy as np

from jax_nppstats._core import extension
from jax_nppstats._resize.taps import FILL, Taps

_WARP, _WIDE = 32, 256
_ROOMS = (1, 2, 3)  # In the kernel's units. The less a tile takes, the more blocks run at once.
_WINDOWS_IN_A_TILE = 8  # Neighbouring tiles overlap by up to one.


def _words(indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Structs of floats and then ints, padded to their alignment of four words."""
    floats = weights.astype(np.float32).view(np.int32)
    padding = np.zeros((*floats.shape[:-1], -(floats.shape[-1] + indices.shape[-1]) % 4))
    return np.concatenate([floats, indices, padding], -1, dtype=np.int32, casting="unsafe")


def pairs(taps: Taps, transposed: bool) -> np.ndarray:
    pixels, weights = taps.lists(2)
    if transposed:  # A tap that is missing must read nothing, or it could let a NaN through.
        pixels = np.where(weights == 0, FILL, pixels)
    return _words(pixels, weights)[:, None]


def _run(inside: Taps) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last pixel of each output."""
    pixels, _ = inside.lists()
    return pixels[:, 0], pixels[:, -1]


def column_taps(taps: Taps) -> tuple[np.ndarray, int]:
    """The table, and the most pixels from an output's first to its last."""
    inside = taps.inside()
    first, last = _run(inside)
    longest = int((last - first).max()) + 1
    weights = np.zeros((taps.size, math.ceil(longest / 4), 4), np.float32)
    weights.reshape(taps.size, -1)[inside.outputs, inside.pixels - first[inside.outputs]] = (
        inside.weights
    )
    heading = _words(np.stack([first, inside.heaviest()], -1), taps.fill_weights()[:, None])
    return np.concatenate([heading[None], weights.view(np.int32).swapaxes(0, 1)]), longest


def group_taps(taps: Taps, has_pivots: bool) -> np.ndarray:
    """A group reads each row once, for all of its outputs, unless several pivot on it."""
    group_rows, _ = extension.kernels().RESIZE_TILE
    groups, inside = math.ceil(taps.size / group_rows), taps.inside()
    pivots, fill = (
        np.pad(values, (0, -taps.size % group_rows), "edge").reshape(groups, group_rows)
        for values in (inside.heaviest(), taps.fill_weights())
    )
    pivots = pivots[:, : group_rows * has_pivots]
    group, member = np.divmod(inside.outputs, group_rows)
    # A last column that always matches stands for the rows that are no pivot.
    place = np.c_[pivots[group] == inside.pixels[:, None], np.ones(len(group))].argmax(1)
    is_other = place == pivots.shape[1]
    others = Taps.merged(group[is_other], inside.pixels[is_other], np.ones(is_other.sum()), groups)
    stride = inside.pixels.max(initial=0) + 1
    keys = others.outputs * stride + others.pixels
    starts, own = (np.searchsorted(keys, group * stride + row) for row in (0, inside.pixels))
    length = others.most + others.most % 2  # The kernel takes two at a time.
    rows = np.c_[pivots, others.lists(length)[0]]
    weights = np.zeros((*rows.shape, group_rows))
    weights[group, place + is_other * (own - starts), member] = inside.weights
    rows = np.c_[rows.max(1), rows]
    return _words(rows[..., None], np.concatenate([fill[:, None], weights], 1))


class Tiles(NamedTuple):
    """
    Attributes:
      width: In elements of the target.
      spans: For each tile, the first element of a source row that it reads, and how many follow.
      room: How many of those shared memory holds.
    """

    width: int
    spans: np.ndarray
    room: int


def tiles(taps: Taps, channels: int, waits_for_reads: bool) -> Tiles | None:
    """About the widest that fit, or None if not even one pixel does."""
    firsts, lasts = _run(taps.inside())
    lowest, highest = np.minimum.accumulate(firsts[::-1])[::-1], np.maximum.accumulate(lasts)
    row, alignment = taps.size * channels, 1

    def spans(width: int) -> np.ndarray:
        lefts = np.arange(0, row, width)
        first = lowest[lefts // channels] * channels // alignment * alignment
        last = highest[(np.minimum(lefts + width, row) - 1) // channels]
        return np.stack([first, (last + 1) * channels - first], -1)[:, None]

    def longest(width: int) -> int:
        return spans(width)[..., 1].max()

    _, unit = extension.kernels().RESIZE_TILE
    rooms = [unit * count for count in _ROOMS]
    room = next((one for one in rooms if one >= _WINDOWS_IN_A_TILE * longest(channels)), rooms[-1])
    if waits_for_reads and room == rooms[0]:  # Then longer reads of whole cache lines pay.
        room, alignment = rooms[1], _WARP
    # Whole pixels, or for wide tiles of narrow pixels, whole sectors.
    wide = _WIDE if channels < _WARP else row
    widths = [*range(channels, min(row, wide), channels), *range(wide, row, _WARP), row]
    # Not quite monotonic, but a search ends just past a width that it has seen to fit.
    fitting = bisect.bisect(widths, room, key=longest)
    return Tiles(widths[fitting - 1], spans(widths[fitting - 1]), room) if fitting else None
