"""One loop for all statistics and channels, where XLA would read the images once for each."""

import jax
import jax.numpy as jnp

from jax_nppstats._pointwise import one_loop
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.statistics import Statistic, Totals, Values
from jax_nppstats._pointwise.xla import cores, rows

_FEW_CHANNELS = 4


def slices_channels(call: Comparison) -> bool:
    """A few interleaved channels are reduced far faster one by one than as a short last axis."""
    return not (call.layout.planar or call.is_flat) and len(call.channels) <= _FEW_CHANNELS


def _pieces(call: Comparison, values: Values) -> list[Values]:
    """The counted channels, each piece with a row and a column axis and perhaps one of channels."""
    if slices_channels(call):
        return [jax.tree.map(lambda a, k=k: a[..., k % a.shape[-1]], values) for k in call.channels]
    if call.is_flat and not call.layout.planar:
        return [jax.tree.map(lambda a: jax.lax.collapse(a, a.ndim - 2), values)]
    return [jax.tree.map(call.selected, values)]


def totals(call: Comparison, statistics: list[Statistic], values: Values) -> Totals:
    layout, pieces = call.layout, _pieces(call, values)

    def operands(pieces: list[Values]) -> list[jax.Array]:
        return [s.operands(s.terms(piece), piece) for piece in pieces for s in statistics]

    has_channels = pieces[0].x.ndim == call.batch_rank + 3
    down, across = layout.pixel_axes if has_channels else (-2, -1)
    pools_last_axis = has_channels and not (layout.planar or call.separates_channels)
    axes = [across, -1] if pools_last_axis else [across]
    by_rows = rows.are_reduced_one_by_one(call)
    axes = axes if by_rows else [down, *axes]
    steps = [statistic.step for statistic in statistics] * len(pieces)
    if call.on_cuda:
        reduced = one_loop.map_and_reduce(operands, pieces, steps, axes)
    else:
        step_bytes = len(pieces) * cores.bytes_read(call, values)
        reduced = cores.reduce(operands(pieces), steps, axes, step_bytes)

    by_channel: dict[Statistic, list[jax.Array]] = {statistic: [] for statistic in statistics}
    for statistic, part in zip(statistics * len(pieces), reduced, strict=True):
        total = statistic.total(part, jax.eval_shape(statistic.terms, pieces[0]))
        if by_rows:
            total = statistic.merge(total, -1 if layout.planar else call.batch_rank)
        by_channel[statistic].append(total if total.ndim > call.batch_rank else total[..., None])
    return {s: call.pool(s, jnp.concatenate(parts, -1)) for s, parts in by_channel.items()}
