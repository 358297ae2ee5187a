"""A call of the pointwise metrics, as their backends and their derivative take it."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from jax_nppstats._core import reader
from jax_nppstats._core.call import PER_PIXEL, Call
from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.shapes import is_static, take
from jax_nppstats._core.weights import counted, weighing
from jax_nppstats._pointwise import one_loop
from jax_nppstats._pointwise.metrics import METRICS
from jax_nppstats._pointwise.statistics import COUNT, Statistic, Totals

# How a backend refuses a call that treats values apart.
WHOLE_PIXELS_ONLY = "takes no pixel_weights, and masks of whole pixels only"


@dataclasses.dataclass(frozen=True)
class Settings:
    """
    Attributes:
      shares_gradients_pass: Whether the program also has a gradient that needs none of the
        results, so that one pass can make both.
    """

    metrics: tuple[str, ...]
    shares_gradients_pass: bool = False

    @property
    def needed(self) -> tuple[Statistic, ...]:
        return tuple(dict.fromkeys(s for name in self.metrics for s in METRICS[name].statistics))

    @property
    def statistics(self) -> tuple[Statistic, ...]:
        """Those that depend on the images."""
        return tuple(statistic for statistic in self.needed if statistic != COUNT)


@dataclasses.dataclass(frozen=True)
class Comparison(Call[Settings]):
    """
    Attributes:
      uncropped: The call as it came, if the crop of an image or of rays is all that reading did.
    """

    uncropped: "Comparison | None" = None

    @classmethod
    def of(cls, call: Call[Any]) -> "Comparison":
        return cls(**vars(call))

    @classmethod
    def read(cls, call: Call[Settings]) -> "Comparison":
        return reader.read(cls.of(call))

    @classmethod
    def for_backends(cls, call: Call[Settings]) -> "Comparison":
        prepared, crop = cls.read(call).in_rows(), call.reading.crop
        if len(crop) not in (1, 2) or reader.uses_bounds(call):
            return prepared
        uncropped = reader.read_mask(cls.of(call)).in_rows()
        return prepared.replace(uncropped=uncropped.with_reading(crop=((0, 0), *crop)[-2:]))

    def in_rows(self) -> "Comparison":
        """With two spatial axes, which the mask and the weights have in full."""
        layout, first = self.layout, self.batch_rank + self.reading.planar
        size = (math.prod(layout.size[:-1]), layout.width)

        def flatten(array: jax.Array) -> jax.Array:
            before, after = array.shape[:first], array.shape[first + len(layout.size) :]
            return jnp.broadcast_to(array, before + layout.size + after).reshape(
                before + size + after
            )

        return self.replace(
            operands={k: flatten(a) if k in PER_PIXEL else a for k, a in self.operands.items()},
            reading=dataclasses.replace(self.reading, spatial_dims=2),
        )

    @property
    def channels(self) -> tuple[int, ...]:
        return self.reading.channels

    @property
    def selects_channels(self) -> bool:
        return len(self.channels) < self.layout.channels

    @property
    def separates_channels(self) -> bool:
        return self.reading.per_channel and len(self.channels) > 1

    @property
    def keeps_last_axis(self) -> bool:
        """Whether interleaved channels each get their own result."""
        return self.separates_channels and not self.layout.planar

    @property
    def is_flat(self) -> bool:
        """Whether an image is just a run of values that all count towards one result."""
        alike = all(
            a.shape[self.layout.channel_axis] > 1 for a in self.named("mask", "weights").values()
        )
        return alike and not (self.selects_channels or self.separates_channels)

    @property
    def treats_values_apart(self) -> bool:
        """Whether there is more to what counts than a mask of whole pixels."""
        return "weights" in self.operands or self.masks_values

    @property
    def counts_first(self) -> bool:
        """Whether to count beside a gradient's own count. A CPU would store what it counts."""
        return self.on_cuda and self.settings.shares_gradients_pass

    @property
    def has_small_integers(self) -> bool:
        return self.dtype.kind in "biu" and self.dtype.itemsize <= 2 and not self.layout.pairs

    @property
    def sums_integers(self) -> bool:
        return self.has_small_integers and "weights" not in self.operands

    @functools.cached_property
    def keep(self) -> jax.Array | None:
        return counted(self.mask, self.operands.get("weights"))

    @functools.cached_property
    def weights(self) -> jax.Array | None:
        if (given := self.operands.get("weights")) is None:
            return None
        return weighing(self.keep, convert(given, self.reading.result_dtype))

    def kept(self, array: jax.Array) -> jax.Array:
        """0 where a value is dropped."""
        return array if self.keep is None else jnp.where(self.keep, array, 0)

    def values_per_result(self, pixels: Any) -> Any:
        return pixels * (1 if self.reading.per_channel else len(self.channels))

    def count(self, dtype: DTypeLike = jnp.float64) -> jax.Array:
        """The number of values behind each result, or their weight, with an axis of channels."""
        layout = self.layout
        if self.keep is None:
            return jnp.full(
                (1,) * (self.batch_rank + 1), self.values_per_result(layout.pixels), dtype
            )
        if self.treats_values_apart:
            return self.sum_of(self.keep if self.weights is None else self.weights, dtype)
        counter = jnp.uint32 if is_static([layout.pixels]) and layout.pixels < 2**32 else dtype
        kept = one_loop.reduce_alone(self.keep.astype(counter), jnp.add, layout.pixel_axes)
        return self.values_per_result(kept.astype(dtype))

    def sum_of(self, weights: jax.Array, dtype: DTypeLike) -> jax.Array:
        """Over the values behind each result, of an array that broadcasts against the images."""
        layout, weights = self.layout, self.selected(weights).astype(dtype)
        repeats = math.prod(
            n for k, n in zip(layout.pixel_axes, layout.size, strict=True) if weights.shape[k] == 1
        )
        sums = jnp.sum(weights, layout.pixel_axes) * jnp.asarray(repeats, dtype)
        return self.values_per_result(sums) if sums.shape[-1] == 1 else self.pool(COUNT, sums)

    def pool(self, statistic: Statistic, by_channel: jax.Array) -> jax.Array:
        """Merges the last axis down to one entry, unless each channel gets its own result."""
        return by_channel if self.separates_channels else statistic.merge(by_channel, -1)[..., None]

    def evaluate(self, name: str, totals: Totals) -> jax.Array:
        """A metric from float64 statistics, whose last axis has an entry for each result."""
        metric = METRICS[name]
        given = [
            totals[s] if s != COUNT or s in totals else self.count() for s in metric.statistics
        ]
        spans = [self._span_by_channel()] if metric.uses_range else []
        return self.as_result(metric.formula(*given, *spans))

    def _span_by_channel(self) -> jax.Array:
        batch, each = self.span.shape[: self.batch_rank], self.span.shape[self.batch_rank :]
        return take(self.span.reshape(*batch, math.prod(each)), self.channels).astype(jnp.float64)

    def as_result(self, value: jax.Array) -> jax.Array:
        """NaN for a bad range, and with an axis of channels only if that was asked for."""
        if "span" in self.operands:
            value = jnp.where(jnp.isnan(self.pool(COUNT, self._span_by_channel())), jnp.nan, value)
        return value if self.reading.per_channel else value[..., 0]
