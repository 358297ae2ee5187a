"""Several float64 sums of many interleaved channels in one pass on a GPU.

A reduction that keeps the last axis has room in shared memory for one such sum, so XLA gives each
its own pass. Reducing by windows needs no shared memory, and leaves little for a second pass.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax

from jax_nppstats._core.shapes import is_static
from jax_nppstats._pointwise import one_loop
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.statistics import COUNT, Statistic, Totals, Values
from jax_nppstats._pointwise.xla import rows

_SHORTEST, _LONGEST = 16, 128
_THREADS = 2**18  # Enough to fill a GPU. Each takes one window.


def suit(call: Comparison, statistics: Sequence[Statistic]) -> bool:
    layout = call.layout
    sums = [s for s in statistics if s.reduction != "max" and s != COUNT]
    return (
        call.keeps_last_axis
        and len(sums) > 1
        and not (call.sums_integers or call.settings.shares_gradients_pass)
        and is_static(layout.shape)
        and max(layout.size) >= rows.LEAST_RUN
    )


def _windows(call: Comparison) -> dict[str, Any]:
    shape = call.batch + call.layout.shape
    wanted = math.prod(shape) // _THREADS if is_static(shape) else _LONGEST
    axis = -3 if call.layout.height >= rows.LEAST_RUN else -2
    count = math.ceil(shape[axis] / min(max(wanted, _SHORTEST), _LONGEST))
    length = math.ceil(shape[axis] / count)
    # Interleaved windows read faster, but XLA would gather the terms if devices shared that axis.
    spacing, step = ("window_dilation", count) if call.is_whole else ("window_strides", length)
    return {
        "window_dimensions": one_loop.along(len(shape), axis, length, 1),
        spacing: one_loop.along(len(shape), axis, step, 1),
        "padding": one_loop.along(len(shape), axis, (0, count * length - shape[axis]), (0, 0)),
    }


def totals(call: Comparison, statistics: list[Statistic], values: Values) -> Totals:
    values = jax.tree.map(call.selected, values)
    terms = [s.terms(values) for s in statistics]
    operands = [s.operands(one, values) for s, one in zip(statistics, terms, strict=True)]
    parts = one_loop.reduce_windows(operands, [s.step for s in statistics], **_windows(call))
    each = zip(statistics, jax.lax.optimization_barrier(parts), terms, strict=True)
    return {s: s.total(s.merge(part, call.layout.pixel_axes), one) for s, part, one in each}
