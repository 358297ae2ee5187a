"""One loop for all statistics and channels, where XLA would read the images once for each."""

import jax
import jax.numpy as jnp

from jax_nppstats._pointwise import one_loop
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.statistics import SQUARES, Statistic, Totals, Values, as_bits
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


def _disguised(piece: Values, salt: int) -> Values:
    """The same images, by operations that LLVM drops and XLA does not see through.

    XLA's GPU cost model takes each sum of a loop to make its inputs anew, so it stores what several
    sums share. Disguised, they share nothing. Using the bits twice also keeps XLA from moving a
    reshape into a term, which would store whatever comes before it.
    """

    def same(image: jax.Array) -> jax.Array:
        bits = as_bits(image)
        return (bits | bits & salt).view(image.dtype)

    return piece._replace(x=same(piece.x), ref=same(piece.ref))


def _terms(call: Comparison, statistic: Statistic, piece: Values) -> jax.Array:
    # XLA's GPU cost model stores a distance that three reductions share; a swap hides one.
    swaps = call.on_cuda and statistic == SQUARES and not jnp.iscomplexobj(piece.x)
    return statistic.terms(piece._replace(x=piece.ref, ref=piece.x) if swaps else piece)


def totals(call: Comparison, statistics: list[Statistic], values: Values) -> Totals:
    layout, pieces = call.layout, _pieces(call, values)
    shares_much = len(call.settings.statistics) > 1 or call.mask is not None
    hides = call.on_cuda and shares_much and any(callable(s.term) for s in statistics)
    own = [
        (s, _disguised(piece, 2 + k) if hides else piece)
        for piece in pieces
        for k, s in enumerate(statistics)
    ]
    jobs = [(s, _terms(call, s, piece), piece) for s, piece in own]
    operands = [s.operands(terms, piece) for s, terms, piece in jobs]

    has_channels = pieces[0].x.ndim == call.batch_rank + 3
    down, across = layout.pixel_axes if has_channels else (-2, -1)
    pools_last_axis = has_channels and not (layout.planar or call.separates_channels)
    axes = [across, -1] if pools_last_axis else [across]
    by_rows = rows.are_reduced_one_by_one(call)
    axes = axes if by_rows else [down, *axes]
    steps = [statistic.step for statistic, *_ in jobs]
    if call.on_cuda:
        reduced = one_loop.reduce(operands, steps, axes)
    else:
        reduced = cores.reduce(operands, steps, axes, len(pieces) * cores.bytes_read(call, values))

    by_channel: dict[Statistic, list[jax.Array]] = {statistic: [] for statistic in statistics}
    for (statistic, terms, _), part in zip(jobs, reduced, strict=True):
        total = statistic.total(part, terms)
        if by_rows:
            total = statistic.merge(total, -1 if layout.planar else call.batch_rank)
        by_channel[statistic].append(total if total.ndim > call.batch_rank else total[..., None])
    return {s: call.pool(s, jnp.concatenate(parts, -1)) for s, parts in by_channel.items()}
