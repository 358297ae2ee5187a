"""The pointwise statistics from one pass of a kernel in csrc/pointwise.

The kernel leaves one total for each chunk of an image; XLA merges them on the way to the formula.
"""

import dataclasses
import math
from types import ModuleType

import jax
import jax.numpy as jnp

from jax_nppstats._core import extension
from jax_nppstats._core.custom_call import custom_call
from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.shapes import is_static, take
from jax_nppstats._pointwise.comparison import WHOLE_PIXELS_ONLY, Comparison
from jax_nppstats._pointwise.statistics import COUNT, Statistic

# In the order of `Statistic` in csrc/pointwise/reduction.h.
_STATISTICS = (
    *(Statistic("difference", r) for r in ("sum", "squares", "max")),
    *(Statistic("reference", r) for r in ("sum", "squares", "max")),
    *(Statistic("relative", r) for r in ("sum", "max")),
)
_MIN_CHUNK_TILES = 4
_MIN_BLOCK_BYTES = 2**15
_FEW_CHUNKS = 31  # XLA merges this many in the formula's kernel, which saves a launch.
_TOTALS_SHARE = 0.006  # Of the bytes read.
_LEAST_RUN_BYTES = 1536  # Less leaves lanes of a warp idle.
_LINE_BYTES = 128
_TYPES = ("bool", "uint8", "int8", "uint16", "int16", "float16", "bfloat16", "float32")


def _kernel() -> ModuleType:
    """Its sizes and limits, which reduction.h explains."""
    return extension.kernels().pointwise


def refusal(call: Comparison) -> str | None:
    """Why the kernel cannot serve a call, if it cannot."""
    layout, kernel = call.layout, _kernel()
    if layout.pairs or call.dtype.name not in _TYPES:
        return f"takes {', '.join(_TYPES)}, not {'ComplexPairs' if layout.pairs else call.dtype}"
    if call.treats_values_apart:
        return WHOLE_PIXELS_ONLY
    if not set(call.settings.statistics) <= set(_STATISTICS):
        return f"has no kernel for {', '.join(call.settings.metrics)}"
    if not is_static([layout.pixels]):
        return "needs a height and width that are not symbolic"
    if call.keeps_last_axis and layout.channels > kernel.MAX_LANES:
        return (
            f"keeps up to {kernel.MAX_LANES} interleaved channels apart (or any number of "
            f"planes), not {layout.channels}"
        )
    if (
        not layout.planar
        and call.selects_channels
        and layout.channels > kernel.MAX_SELECTABLE_CHANNELS
    ):
        return f"selects among {kernel.MAX_SELECTABLE_CHANNELS} interleaved channels at most"
    return None


@dataclasses.dataclass(frozen=True)
class _View:
    """An image as (planes, height, width, channels), and what to read of it.

    Attributes:
      picks: Which of the kernel's totals, by plane and then by channel, the call wants.
      separate_channels: How many totals the kernel makes of a plane.
      pooled_channels: The selection, where the kernel has to apply it.
    """

    shape: tuple[int, int, int, int]
    planes: range = range(1)
    picks: tuple[int, ...] = (0,)
    separate_channels: int = 1
    pooled_channels: tuple[int, ...] = ()


def _view(call: Comparison) -> _View:
    layout, channels = call.layout, call.channels
    if call.is_flat:
        return _View((1, 1, layout.pixels * layout.channels, 1))
    if layout.planar:
        first = min(channels)
        planes = range(first, max(channels) + 1, math.gcd(*(k - first for k in channels)) or 1)
        shape = (layout.channels, layout.height, layout.width, 1)
        return _View(shape, planes, tuple(map(planes.index, channels)))
    shape = (1, layout.height, layout.width, layout.channels)
    if layout.channels <= _kernel().FEW_CHANNELS or call.separates_channels:
        return _View(shape, picks=channels, separate_channels=layout.channels)
    return _View(shape, pooled_channels=channels if call.selects_channels else ())


def _run_bytes(call: Comparison) -> int:
    """The length of the unbroken runs that the kernel would read: an image, or a plane of one."""
    return math.prod(_view(call).shape[1:]) * call.dtype.itemsize


def _gains_from_one_pass(call: Comparison) -> bool:
    """Whether XLA gains by making value and gradient in one read, which a custom call cannot."""
    # With a divisor to find first it gains little, and less than it loses on a mask of wide pixels.
    has_wide_mask = call.mask is not None and call.layout.channels > _kernel().FEW_CHANNELS
    is_outweighed = len(call.settings.statistics) > 1 and has_wide_mask
    return call.settings.shares_gradients_pass and not (call.selects_channels or is_outweighed)


def _skips_most_bytes(call: Comparison) -> bool:
    """Whether the selected channels are so sparse that XLA need not read what the kernel would."""
    pixel_bytes = call.layout.channels * call.dtype.itemsize
    return not call.layout.planar and len(call.channels) * _LINE_BYTES <= pixel_bytes


def beats_xla(call: Comparison) -> bool:
    if not call.reads_stored or any(image.dtype != call.dtype for image in call.images):
        return False
    is_long = _run_bytes(call) >= _LEAST_RUN_BYTES
    return is_long and not (_gains_from_one_pass(call) or _skips_most_bytes(call))


def _cut(call: Comparison, view: _View, least_bytes: int) -> tuple[int, int]:
    """The bytes of a chunk, and the pixels of its rows where many channels are read as columns.

    Short, even chunks balance best. They depend on the image alone, so that no result depends on
    the batch around it.
    """
    kernel, plane_bytes, row_pixels = _kernel(), _run_bytes(call), 0
    tile_bytes, most_tiles = kernel.TILE_BYTES, kernel.MAX_TERMS // kernel.TILE_BYTES
    if view.separate_channels > kernel.FEW_CHANNELS:
        least_bytes = min(max(least_bytes, _MIN_BLOCK_BYTES), plane_bytes)
        warps = max(least_bytes // (_MIN_CHUNK_TILES * kernel.TILE_BYTES), 1)
        pixel_bytes = view.separate_channels * call.dtype.itemsize
        period = math.lcm(pixel_bytes, 4)
        row_bytes = max(4 * min(32 * warps, kernel.MAX_LANES) // period, 1) * period
        row_pixels = row_bytes // pixel_bytes
        tile_bytes, most_tiles = (
            kernel.LANE_WORDS * row_bytes,
            kernel.MAX_TERMS // kernel.LANE_WORDS,
        )
    tiles = min(max(math.ceil(least_bytes / tile_bytes), _MIN_CHUNK_TILES), most_tiles)
    tiles_for_few = math.ceil(plane_bytes / (_FEW_CHUNKS * tile_bytes))
    if tiles < tiles_for_few <= min(2 * tiles, most_tiles):
        tiles = tiles_for_few
    chunks = math.ceil(plane_bytes / (tiles * tile_bytes))
    return math.ceil(plane_bytes / (chunks * tile_bytes)) * tile_bytes, row_pixels


def compute(call: Comparison) -> list[jax.Array]:
    view, masked = _view(call), call.mask is not None
    wanted = [s for s in _STATISTICS if s in call.settings.statistics]
    flags = sum(1 << _STATISTICS.index(s) for s in wanted) + (masked << len(_STATISTICS))

    plane_bytes, totals_bytes = _run_bytes(call), 8 * flags.bit_count() * view.separate_channels
    least_bytes = math.ceil(totals_bytes / _TOTALS_SHARE / len(call.images))
    chunk_bytes, row_pixels = _cut(call, view, least_bytes)
    chunks = math.ceil(plane_bytes / chunk_bytes)
    # Where even one double for each statistic is much, and the totals are within float32's range.
    narrow = plane_bytes < least_bytes and call.dtype.name not in ("bfloat16", "float32")
    dtype = call.reading.result_dtype if narrow else jnp.float64

    images = [
        convert(image, call.dtype).reshape(image.shape[: call.batch_rank] + view.shape)
        for image in call.images
    ]
    shape = (flags.bit_count(), len(view.planes), view.separate_channels, chunks)
    (parts,) = custom_call(
        "nppstats_pointwise",
        images
        if call.mask is None
        else [*images, jnp.squeeze(call.mask, call.layout.channel_axis)],
        [jax.ShapeDtypeStruct(shape, dtype)],
        batch_rank=call.batch_rank,
        masked=masked,
        statistics=flags,
        chunk_bytes=chunk_bytes,
        row_pixels=row_pixels,
        first_plane=view.planes.start,
        plane_step=view.planes.step,
        pooled_channels=view.pooled_channels,
    )
    parts = parts.reshape(*parts.shape[:-3], shape[1] * shape[2], chunks).astype(jnp.float64)
    parts = take(parts, view.picks, -2)

    def total(index: int, statistic: Statistic) -> jax.Array:
        # Picked afterwards, so that all sums share one reduction.
        return call.pool(statistic, statistic.merge(parts, -1)[..., index, :])

    totals = {statistic: total(index, statistic) for index, statistic in enumerate(wanted)}
    totals |= {COUNT: total(-1, COUNT)} if masked else {}
    return [call.evaluate(name, totals) for name in call.settings.metrics]
