"""One loop for all statistics and channels, where XLA would read the images once for each."""

import functools
import itertools
from collections.abc import Iterator

import jax
import jax.numpy as jnp

from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.weights import counted, weighing
from jax_nppstats._pointwise import one_loop
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.statistics import SQUARES, Statistic, Totals, Values
from jax_nppstats._pointwise.xla import cores, rows

_FEW_CHANNELS = 4
_MOST_COPIES = 21  # Of the weights. With more, XLA gives up fusing and stores the terms.


def slices_channels(call: Comparison) -> bool:
    """A few interleaved channels are reduced far faster one by one than as a short last axis."""
    return not (call.layout.planar or call.is_flat) and len(call.channels) <= _FEW_CHANNELS


def _piece_count(call: Comparison) -> int:
    return len(call.channels) if slices_channels(call) else 1


def _pieces(call: Comparison, values: Values) -> list[Values]:
    """The counted channels, each piece with a row and a column axis and perhaps one of channels."""
    if slices_channels(call):
        return [jax.tree.map(lambda a, k=k: a[..., k % a.shape[-1]], values) for k in call.channels]
    if call.is_flat and not call.layout.planar:
        return [jax.tree.map(lambda a: jax.lax.collapse(a, a.ndim - 2), values)]
    return [jax.tree.map(call.selected, values)]


def _with_own_images(piece: Values, salt: int) -> Values:
    return piece._replace(
        x=one_loop.disguised(piece.x, salt), ref=one_loop.disguised(piece.ref, salt)
    )


def _with_own_weights(given: Values, salt: int) -> Values:
    """From a piece with the mask and the weights as they were given."""
    assert given.weights is not None
    weights = one_loop.disguised(given.weights, salt)
    keep = counted(given.keep, weights)
    return given._replace(keep=keep, weights=weighing(keep, weights))


def _copies_weights(call: Comparison, statistics: list[Statistic]) -> bool:
    """Whether each sum gets its own. XLA would store those that the channels of a piece share."""
    are_weighted_alone = "weights" in call.operands and (call.is_flat or slices_channels(call))
    return (
        call.on_cuda and are_weighted_alone and len(statistics) * _piece_count(call) <= _MOST_COPIES
    )


def _terms(call: Comparison, statistic: Statistic, piece: Values) -> jax.Array:
    # XLA's GPU cost model stores a distance that three reductions share, and a swap hides one.
    # A disguise would make it store a costly input instead.
    swaps = call.on_cuda and statistic == SQUARES and not jnp.iscomplexobj(piece.x)
    return statistic.terms(piece._replace(x=piece.ref, ref=piece.x) if swaps else piece)


def _sums(
    call: Comparison, statistics: list[Statistic], values: Values
) -> Iterator[tuple[Statistic, list[Values]]]:
    """Each sum of the loop. Pooled channels are joined pixel by pixel, and so share one."""
    if copies := _copies_weights(call, statistics):
        given = convert(call.operands["weights"], call.reading.result_dtype)
        values = values._replace(keep=call.mask, weights=given)
    shares_much = len(call.settings.statistics) > 1 or call.mask is not None
    # One image alone is a user's term, which XLA would store if it were disguised.
    hides = call.on_cuda and shares_much and callable(statistics[0].term) and len(call.images) > 1
    pools_slices = _piece_count(call) > 1 and not call.separates_channels
    # XLA would store the slices that a mask and a test of what counts both use, if cut first.
    hides_first = pools_slices and call.mask is not None and statistics[0].restricts is not None
    pieces = _pieces(call, values)
    groups = [[piece] for piece in pieces] if call.separates_channels else [pieces]
    for number, (group, statistic) in enumerate(itertools.product(groups, statistics)):
        own = functools.partial(_with_own_images, salt=statistics.index(statistic))
        if hides and hides_first:
            group = _pieces(call, own(values))
        elif hides:
            group = list(map(own, group))
        yield statistic, [_with_own_weights(piece, number) for piece in group] if copies else group


def totals(call: Comparison, statistics: list[Statistic], values: Values) -> Totals:
    layout, jobs, operands = call.layout, [], []
    for statistic, pieces in _sums(call, statistics, values):
        each = [_terms(call, statistic, piece) for piece in pieces]
        operands.append(functools.reduce(statistic.step, map(statistic.operands, each, pieces)))
        jobs.append((statistic, each[0]))

    has_channels = operands[0].ndim == call.batch_rank + 3
    down, across = layout.pixel_axes if has_channels else (-2, -1)
    pools_last_axis = has_channels and not (layout.planar or call.separates_channels)
    axes = [across, -1] if pools_last_axis else [across]
    by_rows = rows.are_long(call)
    axes = axes if by_rows else [down, *axes]
    steps = [statistic.step for statistic, _ in jobs]
    if call.on_cuda:
        reduced = one_loop.reduce(operands, steps, axes)
    else:
        step_bytes = _piece_count(call) * cores.bytes_read(call, values)
        reduced = cores.reduce(operands, steps, axes, step_bytes)

    by_channel: dict[Statistic, list[jax.Array]] = {statistic: [] for statistic in statistics}
    for (statistic, terms), part in zip(jobs, reduced, strict=True):
        total = statistic.total(part, terms)
        if by_rows:
            total = statistic.merge(total, -1 if layout.planar else call.batch_rank)
        by_channel[statistic].append(total if total.ndim > call.batch_rank else total[..., None])
    return {s: call.pool(s, jnp.concatenate(parts, -1)) for s, parts in by_channel.items()}
