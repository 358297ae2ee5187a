"""The primitive of a table of scores with SSIM among them.

It lets SSIM's kernel make the pointwise ones from the pixels that it reads anyway. Where it cannot,
each family serves its own part.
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
from jax_nppstats._pointwise import comparison, derivative
from jax_nppstats._pointwise import primitive as pointwise
from jax_nppstats._pointwise.statistics import SQUARES, Statistic
from jax_nppstats._ssim import dispatch, fused, settings
from jax_nppstats._ssim import primitive as ssim
from jax_nppstats._ssim.parameters import EXPONENTS, as_settings

EXPONENTS_OF = {"ssim": (), "ms_ssim": EXPONENTS}
_KERNELS_STATISTICS = (Statistic("difference", "sum"), SQUARES)


@dataclasses.dataclass(frozen=True)
class Table:
    """The results are those of both families' primitives, in this order."""

    similarity: settings.Settings
    errors: comparison.Settings


def _parts(call: Call[Any]) -> tuple[Call[settings.Settings], Call[comparison.Settings]]:
    return call.replace(settings=call.settings.similarity), call.replace(
        settings=call.settings.errors
    )


def _each(call: Call[Table], run: Callable[[Operation, Call[Any]], Any]) -> list[Any]:
    similarity, errors = _parts(call)
    return [*run(ssim.VALUE, similarity), *run(pointwise.COMPARE, errors)]


def _joined(similarity: settings.Settings, errors: Call[comparison.Settings]) -> Call[Table]:
    is_plain = errors.reading.spatial_dims == 2 and not errors.named(
        "mask", "pixel_mask", "weights"
    )
    is_known = set(errors.settings.statistics) <= set(_KERNELS_STATISTICS)
    is_precise = errors.reading.result_dtype.itemsize == 4
    in_kernel = is_plain and is_known and is_precise and not errors.settings.shares_gradients_pass
    table = Table(dataclasses.replace(similarity, also_errors=in_kernel), errors.settings)
    return Call(errors.operands, errors.batch_rank, errors.reading, table)


def _compute(call: Call[Table]) -> Arrays:
    similarity, errors = _parts(call)
    if not similarity.settings.also_errors or ssim.VALUES.choose(similarity) == "xla":
        return _each(call, Operation.compute)
    require_cuda(call)
    results, made = fused.scores(similarity)
    read = comparison.Comparison.read(errors)
    totals = {s: read.pool(s, a) for s, a in zip(_KERNELS_STATISTICS, made["errors"], strict=True)}
    return [*results, *(read.evaluate(name, totals) for name in errors.settings.metrics)]


TABLE = Operation("table", functools.partial(_each, run=Operation.results), _compute)


@TABLE.define_jvp
def _table_jvp(call: Call[Table], tangents: Named) -> tuple[Arrays, Arrays]:
    similarity, errors = _parts(call)
    if similarity.settings.varied:  # A higher order.
        primals = call.named(*tangents)
        return jax.jvp(
            lambda a: _each(call.with_operands(a), Operation.bind), (primals,), (tangents,)
        )
    wanted = _joined(
        ssim.beside_derivative(similarity, tangents).settings,
        derivative.beside_derivative(errors, tangents),
    )
    value, *rest = TABLE.bind(wanted)
    similarity, names = _parts(wanted)[0], wanted.settings.errors.metrics
    slopes, values = rest[: -len(names)], dict(zip(names, rest[-len(names) :], strict=True))
    others, changes = derivative.push(errors, tangents, values)
    return [value, *others], [*ssim.push(similarity, tangents, slopes), *changes]


@functools.partial(inlined_jit, static_argnums=1)
@standard_promotion()
def score(arguments: Arguments, names: tuple[str, ...]) -> Arrays:
    similar = [name for name in EXPONENTS_OF if name in names]
    others = tuple(name for name in names if name not in similar)
    if not similar:
        return pointwise.score(arguments, others)
    deepest = as_settings(arguments, exponents=EXPONENTS_OF[similar[-1]])
    table = Table(
        dataclasses.replace(deepest, also_ssim=len(similar) > 1), comparison.Settings(others)
    )
    call = check(arguments, table, needs_range=True)
    similarity, errors = _parts(call)
    dispatch.check_call(similarity)
    if others:
        pointwise.check_call(errors)
    rows, *rest = (
        TABLE.bind(_joined(similarity.settings, errors)) if others else ssim.VALUE.bind(similarity)
    )
    values = dict(zip(others, rest, strict=True))
    for name in similar:
        values[name] = dispatch.finish(similarity.with_settings(exponents=EXPONENTS_OF[name]), rows)
    return [values[name] for name in names]
