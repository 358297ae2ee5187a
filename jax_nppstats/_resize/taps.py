"""Which input pixels each output pixel reads along one axis, worked out in integers."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from jax_nppstats._core.call import Call

FILL = -1  # As an index: outside the image, with a constant border.


@dataclasses.dataclass(frozen=True)
class Settings:
    """A resize from `source` to `target`, both (height, width), or the transpose of one."""

    source: tuple[int, int]
    target: tuple[int, int]
    method: str
    sampling: str
    fill: float | None  # None repeats the edge.
    transposed: bool = False

    def coordinates(self, axis: int, i: Any) -> tuple[Any, int]:
        """Where the outputs `i` read, as fractions. For `nearest`, their floors are the pixels."""
        n, m, nearest = self.source[axis], self.target[axis], self.method == "nearest"
        if self.sampling == "center":
            return (2 * i + 1) * n - (0 if nearest else m), 2 * m
        if self.sampling == "top_left":
            return i * n, m
        steps = max(m - 1, 1)
        return 2 * i * (n - 1) + (steps if nearest else 0), 2 * steps

    def taps(self, axis: int) -> "Taps":
        return _taps(axis, self)


def results(call: Call[Settings]) -> list[jax.ShapeDtypeStruct]:
    size = call.settings.source if call.settings.transposed else call.settings.target
    return [jax.ShapeDtypeStruct(call.layout.resized(size).shape, call.dtype)]


class Taps(NamedTuple):
    """Output i is `first[i]` blended with `share[i]` of `second[i]`.

    Where the share is 0 the second index repeats the first, so that no other pixel is read.
    """

    first: np.ndarray
    second: np.ndarray
    share: np.ndarray

    def transposed(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """For each input pixel, the outputs that read it and their weights, padded with zeros."""
        inputs = np.concatenate([self.first, self.second])
        outputs = np.tile(np.arange(len(self.share)), 2)
        weights = np.concatenate([1 - self.share, self.share])
        used = np.flatnonzero((weights > 0) & (inputs != FILL))
        used = used[np.argsort(inputs[used], kind="stable")]
        inputs = inputs[used]
        rank = np.arange(len(used)) - np.searchsorted(inputs, inputs)
        readers, shares = (np.zeros((size, rank.max() + 1), t) for t in (np.int32, np.float64))
        readers[inputs, rank], shares[inputs, rank] = outputs[used], weights[used]
        return readers, shares


def _taps(axis: int, settings: Settings) -> Taps:
    n, i = settings.source[axis], np.arange(settings.target[axis], dtype=np.int64)
    numerator, denominator = settings.coordinates(axis, i)
    first, remainder = np.divmod(numerator, denominator)
    second = first if settings.method == "nearest" else first + (remainder > 0)
    if settings.fill is None:
        first, second = np.clip([first, second], 0, n - 1)
    else:
        first, second = (np.where((k < 0) | (k >= n), FILL, k) for k in (first, second))
    share = np.where(first == second, 0, remainder / denominator)
    return Taps(first.astype(np.int32), second.astype(np.int32), share)
