"""The primitive of a table of scores with SSIM among them.

It lets SSIM's kernel make the others from the pixels that it reads anyway. Everywhere else, and
for a derivative, each family serves its own part.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax

from jax_nppstats._core.backends import require_cuda
from jax_nppstats._core.call import Call
from jax_nppstats._core.primitive import Arrays, Named, Operation, inlined_jit, standard_promotion
from jax_nppstats._inputs.check import check
from jax_nppstats._inputs.options import Arguments
from jax_nppstats._pointwise import comparison
from jax_nppstats._pointwise import primitive as pointwise
from jax_nppstats._pointwise.statistics import SQUARES, Statistic
from jax_nppstats._ssim import dispatch, fused, settings
from jax_nppstats._ssim.parameters import EXPONENTS, as_settings
from jax_nppstats._ssim.primitive import VALUE, VALUES

EXPONENTS_OF = {"ssim": (), "ms_ssim": EXPONENTS}
_KERNELS_STATISTICS = (Statistic("difference", "sum"), SQUARES)


@dataclasses.dataclass(frozen=True)
class Table:
    """The results are those of the similarities, fewest scales first, and then the others."""

    similarities: tuple[settings.Settings, ...]
    others: comparison.Settings


def _parts(call: Call[Table]) -> list[tuple[Operation, Call[Any]]]:
    table = call.settings
    parts = [(VALUE, call.replace(settings=one)) for one in table.similarities]
    return parts + [(pointwise.COMPARE, call.replace(settings=table.others))] * bool(
        table.others.metrics
    )


def _each(call: Call[Table], run: Callable[[Operation, Call[Any]], Any]) -> list[Any]:
    return [result for part in _parts(call) for result in run(*part)]


def _kernel_has_others(call: Call[Table]) -> bool:
    statistics, reading = call.settings.others.statistics, call.reading
    is_plain = reading.spatial_dims == 2 and not call.named("mask", "pixel_mask", "weights")
    is_known = bool(statistics) and set(statistics) <= set(_KERNELS_STATISTICS)
    return is_plain and is_known and reading.result_dtype.itemsize == 4


def _compute(call: Call[Table]) -> Arrays:
    *single, deepest = call.settings.similarities
    similarity: Call[Any] = call.replace(settings=deepest)
    if VALUES.choose(similarity) == "xla":
        return _each(call, Operation.compute)
    require_cuda(call)
    has_others = _kernel_has_others(call)
    pyramid = fused.Pyramid(similarity, *["sums"] * len(single), *["errors"] * has_others)
    finest, results = pyramid.made[0], [pyramid.scores()]
    if single:
        results.insert(0, pyramid.countings[0].mean(finest["sums"][0])[..., None, :])
    others: Call[Any] = call.replace(settings=call.settings.others)
    if not has_others:
        return [*results, *(pointwise.COMPARE.compute(others) if others.settings.metrics else [])]
    read = comparison.Comparison.read(others)
    totals = {
        s: read.pool(s, a) for s, a in zip(_KERNELS_STATISTICS, finest["errors"], strict=True)
    }
    return [*results, *(read.evaluate(name, totals) for name in others.settings.metrics)]


TABLE = Operation("table", functools.partial(_each, run=Operation.results), _compute)


@TABLE.define_jvp
def _table_jvp(call: Call[Table], tangents: Named) -> tuple[Arrays, Arrays]:
    def separately(operands: Named) -> Arrays:
        return _each(call.with_operands(operands), Operation.bind)

    return jax.jvp(separately, (call.named(*tangents),), (tangents,))


@functools.partial(inlined_jit, static_argnums=1)
@standard_promotion()
def score(arguments: Arguments, names: tuple[str, ...]) -> Arrays:
    similar = [name for name in EXPONENTS_OF if name in names]
    others = tuple(name for name in names if name not in similar)
    if not similar:
        return pointwise.score(arguments, others)
    each = tuple(as_settings(arguments, exponents=EXPONENTS_OF[name]) for name in similar)
    call = check(arguments, Table(each, comparison.Settings(others)), needs_range=True)
    for operation, part in _parts(call):
        (dispatch.check_call if operation is VALUE else pointwise.check_call)(part)
    values = dict(zip([*similar, *others], TABLE.bind(call), strict=True))
    for name, (_, part) in zip(similar, _parts(call), strict=False):
        values[name] = dispatch.finish(part, values[name])
    return [values[name] for name in names]
