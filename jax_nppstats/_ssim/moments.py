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
        return _add(sum_and_difference(*self.anchor), self.offset)

    def less(self, other: "Patches") -> Pair:
        """The difference of the means. Large parts cancel before small ones are added."""
        anchors = sum_and_difference(*map(jnp.subtract, self.anchor, other.anchor))
        offsets = map(jnp.subtract, self.offset, other.offset) if other.offset else self.offset
        return _add(anchors, tuple(offsets))


class Slopes(NamedTuple):
    """A function's derivatives by each patch's means of x and ref, and variances of s and d."""

    mean: Pair
    variance: Pair

    def at(self, step: Iterable[jax.Array]) -> "Slopes":
        """The same by a part of the patch that lies this far, in s and d, from its mean."""
        change = (2 * slope * part for slope, part in zip(self.variance, step, strict=True))
        return Slopes(_add(self.mean, sum_and_difference(*change)), self.variance)


def sum_and_difference(x: jax.Array, ref: jax.Array) -> Pair:
    return x + ref, x - ref


def _add(pair: Pair, other: Pair) -> Pair:
    return tuple(map(jnp.add, pair, other)) if other else pair


def _scaled(planes: Planes, factor: Any) -> Planes:
    return jax.tree.map(lambda plane: factor * plane, planes)


def _blend(weights: Iterable[Any], terms: Iterable[Planes]) -> Planes:
    return jax.tree.map(lambda *a: functools.reduce(jnp.add, a), *map(_scaled, terms, weights))


def _inverse(weight: jax.Array) -> jax.Array:
    return 1 / jnp.maximum(weight, jnp.finfo(weight.dtype).tiny)


def framed(planes: Planes, margin: int, axes: Sequence[int] = (ROWS, COLUMNS)) -> Planes:
    """With zeros on both sides."""

    def pad(plane: jax.Array) -> jax.Array:
        return jnp.pad(plane, [(margin * (k in axes),) * 2 for k in range(-plane.ndim, 0)])

    return jax.tree.map(pad, planes)


def inside(planes: Planes, margin: int, axes: Sequence[int] = (ROWS, COLUMNS)) -> Planes:
    for axis in axes:
        planes = _cut(planes, margin, margin, axis)
    return planes


def _cut(planes: Planes, before: int, after: int, axis: int) -> Planes:
    return jax.tree.map(
        lambda plane: lax.slice_in_dim(plane, before, plane.shape[axis] - after, axis=axis), planes
    )


def _taps(planes: Planes, count: int, axis: int) -> list[Planes]:
    return [_cut(planes, k, count - 1 - k, axis) for k in range(count)]


def _filled(pixels: Patches, margin: int) -> Patches:
    """Gives each dropped pixel the nearest kept value in its column, so that it can be an anchor.

    The second pass needs no such help, since a window counts only if its centre is kept.
    """
    taps = _taps(lax.optimization_barrier(framed(pixels, margin, [ROWS])), 2 * margin + 1, ROWS)
    nearest, *inwards = (taps[k] for k in sorted(range(len(taps)), key=lambda k: -abs(k - margin)))
    for tap in inwards:
        nearest = jax.tree.map(functools.partial(jnp.where, tap.weight != 0), tap, nearest)
    return lax.optimization_barrier(dataclasses.replace(nearest, weight=pixels.weight))


def _widen(patches: Patches, weights: Sequence[float], axis: int) -> Patches:
    """Joins each run of patches along an axis. A convolution could round to TF32, and is slower."""
    taps = _taps(patches, len(weights), axis)
    shares: list[Any] = [
        w if tap.weight is None else w * tap.weight for w, tap in zip(weights, taps, strict=True)
    ]
    centre, centre_share = taps.pop(len(taps) // 2), shares.pop(len(shares) // 2)
    steps = [tap.less(centre) for tap in taps]
    squares = [_add((s * s, d * d), tap.variance) for (s, d), tap in zip(steps, taps, strict=True)]
    mean, weight = _blend(shares, steps), None
    square = _add(_blend(shares, squares), _scaled(centre.variance, centre_share))
    if patches.weight is not None:
        weight = functools.reduce(jnp.add, shares, centre_share)
        mean, square = _scaled((mean, square), _inverse(weight))
    variance = tuple(total - part * part for total, part in zip(square, mean, strict=True))
    return Patches(centre.anchor, _add(mean, centre.offset), variance, weight)


def _stored(patches: Patches) -> Patches:
    """Or XLA would redo a pass for each tap of the next. The anchors are mere slices."""
    rest = lax.optimization_barrier((patches.offset, patches.variance, patches.weight))
    return Patches(patches.anchor, *rest)


def _pull_back(
    slopes: Slopes,
    wide: Patches,
    narrow: Patches,
    anchors: Pair,
    weights: Sequence[float],
    axis: int,
) -> Slopes:
    """The derivative of `_widen`, in reverse. JAX's own would store an array for each tap."""
    if wide.weight is not None:
        slopes = _scaled(slopes, _inverse(wide.weight))
    at_anchors = slopes.at(-part for part in wide.offset)
    at_anchors = lax.optimization_barrier(framed(at_anchors, len(weights) - 1, [axis]))
    taps = _taps((at_anchors, Patches(anchors)), len(weights), axis)
    total = _blend(weights, (tap.at(narrow.less(anchor)) for tap, anchor in reversed(taps)))
    if (weight := narrow.weight) is None:
        return total
    return jax.tree.map(lambda slope: jnp.where(weight == 0, 0, slope * weight), total)


class Windows:
    """The windows inside some pixels."""

    def __init__(self, pixels: Patches, weights: Sequence[float], stores: bool) -> None:
        self._weights, self._margin = weights, len(weights) // 2
        self._pixels = pixels if pixels.weight is None else _filled(pixels, self._margin)
        self._columns = _stored(_widen(self._pixels, weights, ROWS))
        windows = _widen(self._columns, weights, COLUMNS)
        self._windows = _stored(windows) if stores else windows

    def moments(self) -> tuple[Pair, Pair]:
        """The means and the variances of s and d."""
        return self._windows.mean(), self._windows.variance

    def gradients(self, by_means: Pair, by_variances: Pair) -> Pair:
        """By x and ref, from those by the moments."""
        windows, columns, weights = self._windows, self._columns, self._weights
        slopes = Slopes(sum_and_difference(*by_means), by_variances)
        everywhere = lax.optimization_barrier(framed(self._pixels.anchor, self._margin))
        anchors = inside(everywhere, 2 * self._margin, [ROWS])
        slopes = _pull_back(slopes, windows, columns, anchors, weights, COLUMNS)
        anchors = inside(everywhere, self._margin, [COLUMNS])
        return _pull_back(slopes, columns, self._pixels, anchors, weights, ROWS).mean


def _in_twos(image: jax.Array, axis: int) -> jax.Array:
    """An odd side repeats its last row or column."""
    axis %= image.ndim
    odd = [(0, size % 2 if k == axis else 0) for k, size in enumerate(image.shape)]
    image = jnp.pad(image, odd, "edge")
    return image.reshape(*image.shape[:axis], image.shape[axis] // 2, 2, *image.shape[axis + 1 :])


def coarser(pixels: Patches) -> Patches:
    """The 2x2 means, each anchored at its first pixel."""
    for axis in (ROWS, COLUMNS):
        twos = jax.tree.map(functools.partial(_in_twos, axis=axis), pixels)
        first, second = (
            jax.tree.map(functools.partial(jnp.squeeze, axis=axis), tap)
            for tap in _taps(twos, 2, axis)
        )
        pixels = Patches(first.anchor, _add(_scaled(second.less(first), 0.5), first.offset))
    return pixels


def with_coarser(own: jax.Array, gradient: jax.Array, axes: Sequence[int]) -> jax.Array:
    """Adds, to a scale's own gradient, what reaches it from the gradient by its 2x2 means."""
    for axis in axes:
        side = own.shape[axis]
        gradient = lax.slice_in_dim(jnp.repeat(gradient, 2, axis), 0, side, axis=axis)
        is_repeated = (
            lax.broadcasted_iota(jnp.int32, gradient.shape, axis % gradient.ndim) >= side // 2 * 2
        )
        gradient = jnp.where(is_repeated, gradient, gradient / 2)
    return own + gradient
