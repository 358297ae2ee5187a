"""The mean and variance of every window, one axis at a time, in plain JAX.

Each pass takes its moments about its own centre tap, and the law of total variance joins the
passes. So no value outside a window takes part in its arithmetic, and little can cancel.
"""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._core.call import Call
from jax_nppstats._ssim.settings import Settings

Pair: TypeAlias = tuple[jax.Array, ...]  # Empty where both parts are 0.
Planes = TypeVar("Planes")  # Any pytree of arrays that end in rows and columns.
ROWS, COLUMNS = -2, -1


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Patches:
    """Pixels, or what is known of a patch about each, in terms of s = x + ref and d = x - ref.

    Attributes:
      anchor: x and ref at one pixel of the patch.
      offset: The means of s and d, less the anchor's. One float could not hold their sum.
      variance: Of s and d.
      weight: How much of the patch a mask keeps.
    """

    anchor: Pair
    offset: Pair = ()
    variance: Pair = ()
    weight: jax.Array | None = None

    def mean(self) -> Pair:
        return add(sum_and_difference(*self.anchor), self.offset)

    def less(self, other: "Patches") -> Pair:
        """The difference of the means. Large parts cancel before small ones are added."""
        anchors = sum_and_difference(*map(jnp.subtract, self.anchor, other.anchor))
        offsets = map(jnp.subtract, self.offset, other.offset) if other.offset else self.offset
        return add(anchors, tuple(offsets))


class Slopes(NamedTuple):
    """A function's derivatives by each patch's means of x and ref, and variances of s and d."""

    mean: Pair
    variance: Pair

    def at(self, step: Iterable[jax.Array]) -> "Slopes":
        """The same by a part of the patch that lies this far, in s and d, from its mean."""
        change = (2 * slope * part for slope, part in zip(self.variance, step, strict=True))
        return Slopes(add(self.mean, sum_and_difference(*change)), self.variance)


def sum_and_difference(x: jax.Array, ref: jax.Array) -> Pair:
    return x + ref, x - ref


def add(pair: Pair, other: Pair) -> Pair:
    return tuple(map(jnp.add, pair, other)) if other else pair


def _scaled(planes: Planes, factor: Any) -> Planes:
    return jax.tree.map(lambda plane: factor * plane, planes)


def _blend(weights: Iterable[Any], terms: Iterable[Planes]) -> Planes:
    return jax.tree.map(lambda *a: functools.reduce(jnp.add, a), *map(_scaled, terms, weights))


def _inverse(weight: jax.Array) -> jax.Array:
    return 1 / jnp.maximum(weight, jnp.finfo(weight.dtype).tiny)


def framed(planes: Planes, rows: int, columns: int) -> Planes:
    """With so many zeros on both sides."""
    frame = [(rows, rows), (columns, columns)]
    return jax.tree.map(lambda plane: jnp.pad(plane, [(0, 0)] * (plane.ndim - 2) + frame), planes)


def inside(planes: Planes, rows: int, columns: int) -> Planes:
    return _cut(_cut(planes, rows, rows, ROWS), columns, columns, COLUMNS)


def _cut(planes: Planes, before: int, after: int, axis: int) -> Planes:
    return jax.tree.map(
        lambda plane: lax.slice_in_dim(plane, before, plane.shape[axis] - after, axis=axis), planes
    )


def _taps(planes: Planes, count: int, axis: int) -> list[Planes]:
    return [_cut(planes, k, count - 1 - k, axis) for k in range(count)]


def _nearest_kept(taps: list[Patches]) -> Patches:
    """The kept tap of the greatest weight."""
    middle = len(taps) // 2
    nearest, *inwards = (taps[k] for k in sorted(range(len(taps)), key=lambda k: -abs(k - middle)))
    for tap in inwards:
        nearest = jax.tree.map(functools.partial(jnp.where, tap.weight != 0), tap, nearest)
    return Patches(nearest.anchor, nearest.offset)


def _widen(patches: Patches, weights: Sequence[float], axis: int) -> Patches:
    """Joins each run of patches along an axis. A convolution could round to TF32, and is slower."""
    taps = _taps(patches, len(weights), axis)
    shares: list[Any] = [
        w if tap.weight is None else w * tap.weight for w, tap in zip(weights, taps, strict=True)
    ]
    # A window counts only if its centre is kept, but the centres of its other columns need not be.
    nearest = patches.weight is not None and axis == ROWS and _nearest_kept(taps)
    centre, centre_share = taps.pop(len(taps) // 2), shares.pop(len(shares) // 2)
    centre = nearest or centre
    steps = [tap.less(centre) for tap in taps]
    squares = [add((s * s, d * d), tap.variance) for (s, d), tap in zip(steps, taps, strict=True)]
    mean, weight = _blend(shares, steps), None
    square = add(_blend(shares, squares), _scaled(centre.variance, centre_share))
    if patches.weight is not None:
        weight = functools.reduce(jnp.add, shares, centre_share)
        mean, square = _scaled((mean, square), _inverse(weight))
    variance = tuple(total - part * part for total, part in zip(square, mean, strict=True))
    return Patches(centre.anchor, add(mean, centre.offset), variance, weight)


def _stored(patches: Patches) -> Patches:
    """Or XLA would redo a pass for each tap of the next. Unmasked anchors are mere slices."""
    if patches.weight is not None:
        return lax.optimization_barrier(patches)
    rest = lax.optimization_barrier((patches.offset, patches.variance, patches.weight))
    return Patches(patches.anchor, *rest)


class Windows:
    """The windows inside some pixels."""

    def __init__(self, pixels: Patches, call: Call[Settings]) -> None:
        self._pixels, self._weights, self._on_cuda = pixels, call.settings.window, call.on_cuda
        self._columns = _stored(_widen(pixels, self._weights, ROWS))
        windows = _widen(self._columns, self._weights, COLUMNS)
        self._windows = _stored(windows) if call.settings.varied else windows

    def moments(self) -> tuple[Pair, Pair]:
        """The means and the variances of s and d."""
        return self._windows.mean(), self._windows.variance

    def gradients(self, by_means: Pair, by_variances: Pair) -> Pair:
        """By x and ref, from those by the moments."""
        columns, halo = self._columns, len(self._weights) - 1
        anchors = self._stored_frame(columns.anchor, halo, halo // 2)
        slopes = Slopes(sum_and_difference(*by_means), by_variances)
        slopes = self._pull_back(slopes, self._windows, columns, inside(anchors, halo, 0), COLUMNS)
        return self._pull_back(
            slopes, columns, self._pixels, inside(anchors, 0, halo // 2), ROWS
        ).mean

    def _stored_frame(self, planes: Planes, rows: int, columns: int) -> Planes:
        """A GPU makes the zeros as it reads, which would stop a CPU from vectorising."""
        if self._on_cuda:
            return framed(planes, rows, columns)
        return lax.optimization_barrier(framed(planes, rows, columns))

    def _pull_back(
        self, slopes: Slopes, wide: Patches, narrow: Patches, anchors: Pair, axis: int
    ) -> Slopes:
        """The derivative of `_widen`, in reverse. JAX's own would store an array for each tap."""
        weights, halo = self._weights, len(self._weights) - 1
        if wide.weight is not None:
            slopes = _scaled(slopes, _inverse(wide.weight))
        at_anchors = slopes.at(-part for part in wide.offset)
        if self._on_cuda:
            at_anchors = lax.optimization_barrier(at_anchors)
        at_anchors = self._stored_frame(at_anchors, halo * (axis == ROWS), halo * (axis == COLUMNS))
        taps = _taps((at_anchors, Patches(anchors)), len(weights), axis)
        total = _blend(weights, (tap.at(narrow.less(anchor)) for tap, anchor in reversed(taps)))
        if (weight := narrow.weight) is None:
            return total
        return jax.tree.map(lambda slope: jnp.where(weight == 0, 0, slope * weight), total)
