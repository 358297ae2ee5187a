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
    floats = weights.astype(np.float32).view(np.int32)
    return np.concatenate([indices.astype(np.int32), floats], -1)


def pairs(taps: Taps) -> np.ndarray:
    pixels, weights = taps.lists()
    shares = weights[:, 1:].sum(1, keepdims=True)
    return _words(pixels[:, [0, -1]], np.pad(shares, ((0, 0), (0, 1))))[:, None]


def _heaviest_inside(taps: Taps) -> np.ndarray:
    inside = taps.inside()
    return np.where(np.isin(np.arange(taps.size), inside.outputs), inside.heaviest(), FILL)


def column_taps(taps: Taps) -> np.ndarray:
    pixels, weights = taps.inside().lists()
    pixels = np.vstack([_heaviest_inside(taps), pixels.T])
    return _words(pixels[..., None], np.vstack([taps.fill_weights(), weights.T])[..., None])


def group_taps(taps: Taps) -> np.ndarray:
    """A group reads each row once, for all of its outputs."""
    group_rows, _ = extension.kernels().RESIZE_TILE
    groups, inside = math.ceil(taps.size / group_rows), taps.inside()
    group, member = np.divmod(inside.outputs, group_rows)
    read = Taps.merged(group, inside.pixels, np.ones(len(group)), groups)
    rows, _ = read.lists(read.most + read.most % 2)  # The kernel takes two at a time.
    stride = rows.max() + 1
    entry = np.searchsorted(read.outputs * stride + read.pixels, group * stride + inside.pixels)
    weights = np.zeros((*rows.shape, group_rows))
    weights[group, entry - np.searchsorted(read.outputs, group), member] = inside.weights
    heading = (
        np.pad(values, (0, -taps.size % group_rows)).reshape(groups, 1, group_rows)
        for values in (_heaviest_inside(taps), taps.fill_weights())
    )
    lists = _words(np.broadcast_to(rows[..., None], weights.shape), weights)
    return np.concatenate([_words(*heading), lists], 1)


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


def tiles(taps: Taps, channels: int) -> Tiles | None:
    """About the widest that fit, or None if not even one pixel does."""
    pixels, _ = taps.inside().lists()
    lowest = np.minimum.accumulate(pixels[::-1, 0])[::-1]
    highest = np.maximum.accumulate(pixels[:, -1])
    row = taps.size * channels

    def spans(width: int) -> np.ndarray:
        lefts = np.arange(0, row, width)
        first = lowest[lefts // channels]
        last = highest[(np.minimum(lefts + width, row) - 1) // channels]
        return np.stack([first, last - first + 1], -1)[:, None] * channels

    def longest(width: int) -> int:
        return spans(width)[..., 1].max()

    _, unit = extension.kernels().RESIZE_TILE
    rooms = [unit * count for count in _ROOMS]
    room = next((one for one in rooms if one >= _WINDOWS_IN_A_TILE * longest(channels)), rooms[-1])
    # Whole pixels, or for wide tiles of narrow pixels, whole sectors.
    wide = _WIDE if channels < _WARP else row
    widths = [*range(channels, min(row, wide), channels), *range(wide, row, _WARP), row]
    # Not quite monotonic, but a search ends just past a width that it has seen to fit.
    fitting = bisect.bisect(widths, room, key=longest)
    return Tiles(widths[fitting - 1], spans(widths[fitting - 1]), room) if fitting else None
