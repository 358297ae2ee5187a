"""The resize primitive. It is linear but for its fill, and its transpose is itself with a flag."""

from jax_nppstats._core.backends import Backend, Family
from jax_nppstats._core.call import Call
from jax_nppstats._core.primitive import Arrays, Named, Operation
from jax_nppstats._core.sharding import sum_to
from jax_nppstats._resize import fused, xla
from jax_nppstats._resize.settings import Settings, results

FAMILY: Family[Call[Settings]] = Family(
    lambda call: call,
    {"fused": Backend(fused.compute, fused.refusal, fused.beats_xla), "xla": Backend(xla.compute)},
    absence="has no resize",
)
RESIZE = Operation("resize", results, FAMILY.compute)


@RESIZE.define_jvp
def _jvp(call: Call[Settings], tangents: Named) -> tuple[Arrays, Arrays]:
    linear = call.with_settings(fill=0.0)
    return RESIZE.bind(call), RESIZE.bind(linear.with_operands(tangents))


@RESIZE.define_transpose
def _transpose(call: Call[Settings], cotangents: Arrays) -> Named:
    flipped = call.with_settings(transposed=not call.settings.transposed)
    (result,) = RESIZE.bind(flipped.with_operands({"x": cotangents[0]}))
    return {"x": sum_to(result, call.operands["x"])}
