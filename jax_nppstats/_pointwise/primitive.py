"""The primitives of one image and of two. Each gives a result for every metric of its call."""

import functools

import jax

from jax_nppstats._core.backends import Backend, Family
from jax_nppstats._core.call import Call
from jax_nppstats._core.primitive import Arrays, Operation, inlined_jit, standard_promotion
from jax_nppstats._inputs.check import check, check_one_range
from jax_nppstats._inputs.options import Arguments
from jax_nppstats._npp import pointwise as npp
from jax_nppstats._pointwise import derivative, fused, xla
from jax_nppstats._pointwise.comparison import Comparison, Settings
from jax_nppstats._pointwise.metrics import METRICS

_FAMILY = Family(
    Comparison.for_backends,
    {
        # NPP would be preferred within 3% of the fastest, but no measured case has it that close.
        "npp": Backend(npp.compute, npp.refusal),
        "fused": Backend(fused.compute, fused.refusal, fused.beats_xla),
        "xla": Backend(xla.compute),
    },
)


def _results(call: Call[Settings]) -> list[jax.ShapeDtypeStruct]:
    return [call.score_type] * len(call.settings.metrics)


NORM, COMPARE = (Operation(name, _results, _FAMILY.compute) for name in ("norm", "compare"))
for _operation in (NORM, COMPARE):
    _operation.define_jvp(functools.partial(derivative.jvp, _operation))


def _uses_range(metrics: tuple[str, ...]) -> bool:
    return any(METRICS[name].uses_range for name in metrics)


def check_call(call: Call[Settings]) -> None:
    if _uses_range(call.settings.metrics) and not call.reading.per_channel:
        check_one_range(call, "per_channel=True, or one range for each image")
    _FAMILY.check(call)


@functools.partial(inlined_jit, static_argnums=1)
@standard_promotion()
def score(arguments: Arguments, metrics: tuple[str, ...]) -> Arrays:
    call = check(arguments, Settings(metrics), takes_complex=True, needs_range=_uses_range(metrics))
    if is_norm := "ref" not in call.operands:
        call = call.replace(
            operands={"ref" if k == "x" else k: a for k, a in call.operands.items()}
        )
    check_call(call)
    return (NORM if is_norm else COMPARE).bind(call)
