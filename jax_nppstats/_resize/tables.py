"""Packs taps into the structs of csrc/resize/resize.h, and cuts the rows into tiles."""

import bisect
import math

import numpy as np

from jax_nppstats._core import extension
from jax_nppstats._resize.taps import FILL, Taps

_WARP = 32
ZIGZAG = False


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
    _, group_rows, _ = extension.kernels().RESIZE_TILE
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
    if ZIGZAG:
        lists[1::2] = lists[1::2, ::-1]
    return np.concatenate([_words(*heading), lists], 1)


def spans(taps: Taps, channels: int, tile_width: int) -> np.ndarray:
    """For each tile, the first element of a source row that it reads, and how many follow."""
    pixels, _ = taps.inside().lists()
    lowest = np.minimum.accumulate(pixels[::-1, 0])[::-1]
    highest = np.maximum.accumulate(pixels[:, -1])
    lefts = np.arange(0, taps.size * channels, tile_width)
    rights = np.minimum(lefts + tile_width, taps.size * channels) - 1
    first, last = lowest[lefts // channels], highest[rights // channels]
    return np.stack([first, last - first + 1], -1)[:, None] * channels


def tile_width(taps: Taps, channels: int) -> int:
    """In elements: about the widest whose spans fit the kernel, or 0 if none does."""
    *_, most = extension.kernels().RESIZE_TILE
    row = taps.size * channels

    def overflows(width: int) -> bool:
        return spans(taps, channels, width)[..., 1].max() > most

    if not overflows(row):
        return row
    for step in (_WARP, 1):
        widths = range(step, row, step)
        # Not quite monotonic, but a search ends just past a width that it has seen to fit.
        if fitting := bisect.bisect(widths, False, key=overflows):
            return widths[fitting - 1]
    return 0
