"""Which windows count in a mean, and how much, at each scale. Every backend shares this."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_nppstats._core.dtypes import convert, nan_where, working_dtype
from jax_nppstats._core.shapes import Layout
from jax_nppstats._core.weights import counted, weighing
from jax_nppstats._ssim.halving import doubled, halved
from jax_nppstats._ssim.settings import Settings, Similarity


def _inverse(amount: jax.Array) -> jax.Array:
    """0 for 0, with a finite derivative."""
    return jnp.where(amount == 0, 0, 1 / jnp.where(amount == 0, 1, amount))


@dataclasses.dataclass(frozen=True)
class Counting:
    """The mask and the weights at one scale. Either may be missing, or have axes of extent 1."""

    settings: Settings
    layout: Layout
    dtype: np.dtype
    keep: jax.Array | None
    weights: jax.Array | None

    @classmethod
    def at_each_scale(cls, call: Similarity) -> list["Counting"]:
        """Finest first, for a call that has been read."""
        dtype, weights = working_dtype(call.images), call.operands.get("weights")
        keep = None if call.mask is None else call.mask.astype(bool)
        weights = None if weights is None else convert(weights, dtype)
        scales = [cls(call.settings, call.layout, dtype, keep, weights)]
        while len(scales) < call.settings.scales:
            scales.append(scales[-1]._coarser())
        return scales

    @functools.cached_property
    def _pixel_weights(self) -> jax.Array | None:
        """0 for a dropped pixel, and else NaN for a negative weight."""
        if self.weights is None:
            return None if self.keep is None else self.keep.astype(self.dtype)
        return weighing(counted(self.keep, self.weights), self.weights)

    @functools.cached_property
    def _kept_share(self) -> jax.Array | None:
        """Of the pixels behind each coarser one."""
        if self.keep is None:
            return None
        return halved(self.keep.astype(self.dtype), self.layout.pixel_axes)

    def _coarser(self) -> "Counting":
        share, weights = self._kept_share, None
        if self.weights is not None and self._pixel_weights is not None:
            weights = halved(self._pixel_weights, self.layout.pixel_axes)
            weights = weights if share is None else weights * _inverse(share)
        return dataclasses.replace(
            self,
            layout=self.layout.resized((side + 1) // 2 for side in self.layout.size),
            keep=None if share is None else share != 0,
            weights=weights,
        )

    def from_coarser(self, gradient: jax.Array) -> jax.Array:
        """The gradient by this scale's pixels, from that by the next scale's."""
        axes, share = self.layout.pixel_axes, self._kept_share
        if self.keep is None or share is None:
            return doubled(gradient, axes, self.layout.size)
        return jnp.where(self.keep, doubled(gradient * _inverse(share), axes, self.layout.size), 0)

    @functools.cached_property
    def window_weights(self) -> jax.Array | None:
        """Those of the windows' centres. None if all count alike."""
        weights = self._pixel_weights
        if weights is None or self.settings.padding != "valid":
            return weights
        for axis, halo in zip(self.layout.pixel_axes, self.settings.halos, strict=True):
            if (side := weights.shape[axis]) != 1:
                weights = lax.slice_in_dim(weights, halo // 2, side - halo // 2, axis=axis)
        return weights

    @functools.cached_property
    def total(self) -> jax.Array:
        """The weight of all windows, with a last axis for the channels."""
        windows, weights = self.settings.windows(self.layout), self.window_weights
        if weights is None:
            return jnp.asarray(windows.pixels, self.dtype)
        sides = zip(windows.pixel_axes, windows.size, strict=True)
        repeats = math.prod(side for axis, side in sides if weights.shape[axis] == 1)
        for axis in windows.pixel_axes:  # Few at a time, since a sum of floats stalls.
            weights = weights.sum(axis, keepdims=True)
        return jnp.squeeze(weights, windows.pixel_axes) * jnp.asarray(repeats, self.dtype)

    def mean(self, deficit: jax.Array) -> jax.Array:
        """From the weighted sum of 1 - SSIM over each channel's windows. NaN if none counts."""
        is_empty = self.total == 0
        mean = within_one(1 - deficit / jnp.where(is_empty, 1, self.total))
        return nan_where(is_empty, mean)

    def share(self, cotangent: jax.Array) -> jax.Array:
        """From that of each channel's mean to that of its weighted sum, with the images' axes."""
        return jnp.expand_dims(cotangent * _inverse(self.total), self.layout.pixel_axes)


def within_one(values: jax.Array) -> jax.Array:
    """Rounding can leave them just outside. Only the value is mended; the gradient was right."""
    return values + lax.stop_gradient(jnp.clip(values, -1, 1) - values)
