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

from jax_nppstats._core.storage import stored
from jax_nppstats._ssim.halving import one_of_two
from jax_nppstats._ssim.settings import Similarity

Pair: TypeAlias = tuple[jax.Array, ...]  # Empty where both parts are 0.
Planes = TypeVar("Planes")  # Any pytree of arrays that end in the spatial axes.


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


def _framed(planes: Planes, width: int, axis: int) -> Planes:
    """With so many zeros on both sides."""

    def frame(plane: jax.Array) -> jax.Array:
        return jnp.pad(plane, [(width * (k == axis),) * 2 for k in range(-plane.ndim, 0)])

    return jax.tree.map(frame, planes)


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
    return dataclasses.replace(nearest, variance=taps[middle].variance)


def coarser(pixels: Patches, axes: Sequence[int]) -> Patches:
    """The means of the kept pixels among two on each axis, each anchored at its first."""
    for axis in axes:
        first, second = (
            jax.tree.map(functools.partial(one_of_two, which=k, axis=axis), pixels) for k in (0, 1)
        )
        weight, share = None, jnp.asarray(0.5, first.anchor[0].dtype)
        if first.weight is not None and second.weight is not None:
            weight = first.weight + second.weight
            share = second.weight * _inverse(weight)
            first = jax.tree.map(functools.partial(jnp.where, first.weight != 0), first, second)
        pixels = Patches(
            first.anchor, add(_scaled(second.less(first), share), first.offset), weight=weight
        )
    if pixels.weight is None:
        return pixels
    return dataclasses.replace(pixels, weight=jnp.minimum(pixels.weight, 1))


def _widen(patches: Patches, weights: Sequence[float], axis: int, is_last: bool) -> Patches:
    """Joins each run of patches along an axis. A convolution could round to TF32, and is slower."""
    taps = _taps(patches, len(weights), axis)
    shares: list[Any] = [
        w if tap.weight is None else w * tap.weight for w, tap in zip(weights, taps, strict=True)
    ]
    # A window counts only if its centre is kept, but the centres of its other columns need not be.
    nearest = patches.weight is not None and not is_last and _nearest_kept(taps)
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
        return stored(patches)
    rest = stored((patches.offset, patches.variance, patches.weight))
    return Patches(patches.anchor, *rest)


class Windows:
    """The windows inside some pixels."""

    def __init__(self, pixels: Patches, call: Similarity) -> None:
        every = zip(call.settings.window, call.layout.pixel_axes, strict=True)
        self._passes = [(weights, axis) for weights, axis in every if len(weights) > 1]
        self._on_cuda, self._patches = call.on_cuda, [pixels]
        self._hides_windows = "weights" in call.operands
        for number, (weights, axis) in enumerate(self._passes, 1):
            is_last = number == len(self._passes)
            wide = _widen(self._patches[-1], weights, axis, is_last)
            self._patches.append(wide if is_last and not call.settings.varied else _stored(wide))

    def moments(self) -> tuple[Pair, Pair]:
        """The means and the variances of s and d."""
        windows = self._patches[-1]
        return windows.mean(), windows.variance or tuple(map(jnp.zeros_like, windows.mean()))

    def gradients(self, by_means: Pair, by_variances: Pair) -> Pair:
        """By x and ref, from those by the moments."""
        slopes = Slopes(sum_and_difference(*by_means), by_variances)
        patches = self._patches
        if self._hides_windows:  # The others' slopes have their NaN already.
            patches = jax.tree.map(lambda plane: jnp.where(jnp.isnan(plane), 0, plane), patches)
        for k, (weights, axis) in reversed(list(enumerate(self._passes))):
            slopes = self._pull_back(slopes, patches[k + 1], patches[k], weights, axis)
        return slopes.mean

    def _pull_back(
        self, slopes: Slopes, wide: Patches, narrow: Patches, weights: Sequence[float], axis: int
    ) -> Slopes:
        """The derivative of `_widen`, in reverse. JAX's own would store an array for each tap."""
        if wide.weight is not None:
            slopes = _scaled(slopes, _inverse(wide.weight))
        at_anchors = slopes.at(-part for part in wide.offset)
        # A GPU makes the zeros as it reads, which would stop a CPU from vectorising.
        if self._on_cuda:
            at_anchors = stored(at_anchors)
        framed = _framed((at_anchors, Patches(wide.anchor)), len(weights) - 1, axis)
        taps = _taps(framed if self._on_cuda else stored(framed), len(weights), axis)
        total = _blend(weights, (tap.at(narrow.less(anchor)) for tap, anchor in reversed(taps)))
        if (weight := narrow.weight) is None:
            return total
        return jax.tree.map(lambda slope: jnp.where(weight == 0, 0, slope * weight), total)
