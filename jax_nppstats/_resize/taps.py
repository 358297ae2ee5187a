"""The sparse matrix that scales one axis: which pixels each output reads, and their weights."""

import dataclasses
import functools
import math
from typing import Self

import numpy as np

from jax_nppstats._resize.settings import Filter, Settings

FILL = -1  # As a pixel: outside the image, with a constant border.
_RADII = {"bilinear": 1, "bicubic": 2, "lanczos3": 3, "area": 1}


@dataclasses.dataclass(frozen=True, eq=False)
class Taps:
    """The entries other than 0, in order of output and then of pixel, for `size` outputs."""

    outputs: np.ndarray
    pixels: np.ndarray
    weights: np.ndarray
    size: int

    @classmethod
    def merged(
        cls, outputs: np.ndarray, pixels: np.ndarray, weights: np.ndarray, size: int
    ) -> Self:
        """From entries in any order, of which several may share a place."""
        stride = pixels.max(initial=0) - FILL + 1
        places, place_of = np.unique(outputs * stride + pixels - FILL, return_inverse=True)
        sums = np.bincount(place_of.ravel(), weights.ravel())
        outputs, pixels = np.divmod(places[sums != 0], stride)
        return cls(outputs, pixels + FILL, sums[sums != 0], size)

    @property
    def most(self) -> int:
        """The most taps that an output has."""
        return int(np.bincount(self.outputs).max(initial=1))

    def inside(self) -> Self:
        kept = self.pixels != FILL
        return type(self)(self.outputs[kept], self.pixels[kept], self.weights[kept], self.size)

    def totals(self) -> np.ndarray:
        return np.bincount(self.outputs, self.weights, self.size)

    def fill_weights(self) -> np.ndarray:
        return np.bincount(self.outputs, self.weights * (self.pixels == FILL), self.size)

    def heaviest(self) -> np.ndarray:
        """For each output, the pixel of the largest weight."""
        pixels, weights = self.lists()
        return pixels[np.arange(self.size), weights.argmax(1)]

    def lists(self, length: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Pixels and weights, a row for each output. A short row repeats a pixel at weight 0."""
        counts = np.bincount(self.outputs, minlength=self.size)[:, None]
        ranks, starts = np.arange(length or self.most), np.cumsum(counts)[:, None] - counts
        entries = np.maximum(starts + np.minimum(ranks, counts - 1), 0)
        pixels, weights = (np.append(values, 0)[entries] for values in (self.pixels, self.weights))
        return pixels.astype(np.int32), np.where(ranks < counts, weights, 0)


def _kernel(filter: Filter, distance: np.ndarray) -> np.ndarray:
    """Each is exactly 0 at whole distances, so that such pixels are not read."""
    if filter.method == "bilinear":
        return 1 - distance
    if filter.method == "bicubic":  # Keys 1981.
        a = filter.cubic_a
        near, far = (a + 2) * distance**2 - distance - 1, a * (distance - 2) ** 2
        return (distance - 1) * np.where(distance < 1, near, far)
    return np.where(distance % 1 == 0, distance == 0, np.sinc(distance) * np.sinc(distance / 3))


def _window(filter: Filter, n: int, m: int) -> tuple[np.ndarray, np.ndarray]:
    """For each output, a run of pixels that may leave the image, and weights in proportion."""
    centres, unit = filter.coordinates(n, m, np.arange(m, dtype=np.int64)[:, None])
    if filter.method == "nearest":
        return centres // unit, np.ones((m, 1))
    widened = n > m and (filter.antialias or filter.method == "area")
    radius = _RADII[filter.method]
    reach = math.ceil(radius * n / m) if widened else radius
    pixels = centres // unit + np.arange(1 - reach, 1 + reach)
    gaps = np.abs(pixels * unit - centres)  # Whole numbers of 1 / unit.
    if filter.method == "area":
        overlaps = (n + m) * unit - 2 * m * gaps
        return pixels, np.clip(overlaps, 0, 2 * min(n, m) * unit).astype(float)
    distance = gaps * m / (unit * n) if widened else gaps / unit
    return pixels, np.where(distance < radius, _kernel(filter, distance), 0)


@functools.lru_cache(maxsize=16)
def _scaling(filter: Filter, n: int, m: int) -> Taps:
    pixels, weights = _window(filter, n, m)
    is_inside = (pixels >= 0) & (pixels < n)
    if filter.border == "constant":
        pixels = np.where(is_inside, pixels, FILL)
    elif filter.border == "symmetric":
        pixels = np.minimum(pixels % (2 * n), ~pixels % (2 * n))
    else:
        pixels = pixels.clip(0, n - 1)
    if filter.border == "renormalize":
        # A footprint that misses the image altogether keeps the edge pixel.
        weights = np.where(
            (weights * is_inside).any(1, keepdims=True), weights * is_inside, weights
        )
    taps = Taps.merged(np.arange(m)[:, None], pixels, weights, m)
    return dataclasses.replace(taps, weights=taps.weights / taps.totals()[taps.outputs])


def taps_along(axis: int, settings: Settings) -> Taps:
    """A transpose has the same entries with their roles exchanged, and no fill."""
    n, m = settings.source[axis], settings.target[axis]
    taps = _scaling(settings.filter, n, m)
    if not settings.transposed:
        return taps
    taps = taps.inside()
    return Taps.merged(taps.pixels, taps.outputs, taps.weights, n)
