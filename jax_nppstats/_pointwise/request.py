"""One checked call of the pointwise metrics: the primitives' parameter, and their operands."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jax_nppstats._images import Layout, common_dtype
from jax_nppstats._pointwise import one_loop
from jax_nppstats._pointwise.metrics import METRICS
from jax_nppstats._pointwise.statistics import Statistic, Totals
from jax_nppstats._primitive import is_static


@dataclasses.dataclass(frozen=True)
class Request:
    """The operands are `[x], ref, [mask], [data_range]`; a norm's one image is `ref`.

    Attributes:
      beside_gradient: Whether the program also has a gradient that needs none of the results, and
        so can be made in the same pass.
    """

    function: str
    metrics: tuple[str, ...]
    backend: str
    result_dtype: np.dtype
    images: int
    planar: bool
    pairs: bool
    masked: bool
    channels: tuple[int, ...]
    per_channel: bool
    default_range: bool
    beside_gradient: bool = False

    @property
    def statistics(self) -> tuple[Statistic, ...]:
        return tuple(dict.fromkeys(s for name in self.metrics for s in METRICS[name].statistics))


class Call:
    """A request beside its operands, or beside their types while only those are known."""

    def __init__(
        self, operands: Sequence[Any], batch_rank: int, request: Request, cuda: bool = False
    ) -> None:
        self.request, self.batch_rank, self.cuda = request, batch_rank, cuda
        self.images = list(operands[: request.images])
        self.mask = operands[request.images] if request.masked else None
        self.data_range = operands[-1] if "psnr" in request.metrics else None
        self.layout = Layout.of(self.images[0].shape, request.planar, request.pairs)
        self.dtype = common_dtype(self.images)

    @property
    def selects_channels(self) -> bool:
        return len(self.request.channels) < self.layout.channels

    @property
    def separates_channels(self) -> bool:
        return self.request.per_channel and len(self.request.channels) > 1

    @property
    def keeps_last_axis(self) -> bool:
        """Whether interleaved channels each get their own result."""
        return self.separates_channels and not self.layout.planar

    @property
    def is_flat(self) -> bool:
        """Whether an image is just a run of values that all count towards one result."""
        return not (self.request.masked or self.selects_channels or self.separates_channels)

    @functools.cached_property
    def keep(self) -> jax.Array | None:
        """The mask as bools, with a channel axis like the images'."""
        if self.mask is None:
            return None
        return jnp.expand_dims(self.mask.astype(bool), self.layout.channel_axis)

    def values_per_result(self, pixels: Any) -> Any:
        return pixels * (1 if self.request.per_channel else len(self.request.channels))

    def count(self, dtype: DTypeLike = jnp.float64) -> jax.Array:
        """The number of values behind each result, with an axis for the channels."""
        pixels = self.layout.pixels
        if self.keep is None:
            return jnp.full((1,) * (self.batch_rank + 1), self.values_per_result(pixels), dtype)
        counter = jnp.uint32 if is_static([pixels]) and pixels < 2**32 else dtype
        kept = one_loop.reduce_alone(self.keep.astype(counter), jnp.add, self.layout.pixel_axes)
        return self.values_per_result(kept.astype(dtype))

    def pool(self, statistic: Statistic, by_channel: jax.Array) -> jax.Array:
        """Merges the last axis down to one entry, unless each channel gets its own result."""
        return by_channel if self.separates_channels else statistic.merge(by_channel, -1)[..., None]

    def evaluate(self, name: str, totals: Totals, count: jax.Array) -> jax.Array:
        """A metric from float64 statistics, whose last axis has an entry for each result."""
        metric = METRICS[name]
        span = None if self.data_range is None else self.data_range.astype(jnp.float64)[..., None]
        value = metric.formula(
            *(totals[s] for s in metric.statistics), count=count, data_range=span
        )
        return value if self.request.per_channel else value[..., 0]
