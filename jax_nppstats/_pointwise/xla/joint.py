"""One loop for all statistics and channels, where XLA would read the images once for each."""

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._pointwise import one_loop
from jax_nppstats._pointwise.request import Call
from jax_nppstats._pointwise.statistics import SQUARES, Statistic, Totals, as_bits, take
from jax_nppstats._pointwise.xla import cores, rows, terms

_FEW_CHANNELS = 4


def slices_channels(call: Call) -> bool:
    """A few interleaved channels are reduced far faster one by one than as a short last axis."""
    return not (call.layout.planar or call.is_flat) and len(call.request.channels) <= _FEW_CHANNELS


def _pieces(call: Call, image: jax.Array) -> list[jax.Array]:
    """The counted channels, each piece with a row and a column axis and perhaps one of channels."""
    layout, channels = call.layout, call.request.channels
    if slices_channels(call):
        return [image[..., channel] for channel in channels]
    if call.is_flat and not layout.planar:
        return [image.reshape(*image.shape[:-2], layout.width * layout.channels)]
    return [take(image, channels, layout.channel_axis)]


def totals(call: Call, statistics: list[Statistic], images: list[jax.Array]) -> Totals:
    layout = call.layout
    xs, refs = _pieces(call, images[0]), _pieces(call, images[-1])
    has_channels = xs[0].ndim == call.batch_rank + 3
    keep = call.keep if has_channels or call.keep is None else call.keep[..., 0]

    arrays, peak_types = [], {}
    for x, ref in zip(xs, refs, strict=True):
        for statistic in statistics:
            # XLA's GPU cost model stores a distance that three reductions share; a swap hides one.
            swaps = call.cuda and statistic == SQUARES and not jnp.iscomplexobj(x)
            a, b = (ref, x) if swaps else (x, ref)
            term = terms.magnitude(statistic.source, a, b, keep)
            if statistic.reduction == "max":
                peak_types[statistic] = term.dtype
                arrays.append(as_bits(term))
            else:
                arrays.append(terms.summand(call, statistic, term))

    down, across = layout.pixel_axes if has_channels else (-2, -1)
    pools_last_axis = has_channels and not (layout.planar or call.separates_channels)
    axes = [across, -1] if pools_last_axis else [across]
    by_rows = rows.go_first(call)
    axes = axes if by_rows else [down, *axes]
    steps: list[one_loop.Step] = [lax.max if s.reduction == "max" else lax.add for s in statistics]
    if call.cuda:
        reduced = one_loop.reduce(arrays, steps * len(xs), axes)
    else:
        step_bytes = len(xs) * cores.bytes_read(call, images)
        reduced = cores.reduce(arrays, steps * len(xs), axes, step_bytes)

    def by_channel(statistic: Statistic, piece: jax.Array) -> jax.Array:
        piece = piece.view(peak_types.get(statistic, piece.dtype)).astype(jnp.float64)
        if by_rows:
            piece = statistic.merge(piece, -1 if layout.planar else call.batch_rank)
        return piece if piece.ndim > call.batch_rank else piece[..., None]

    return {
        s: call.pool(
            s, jnp.concatenate([by_channel(s, p) for p in reduced[k :: len(statistics)]], -1)
        )
        for k, s in enumerate(statistics)
    }
