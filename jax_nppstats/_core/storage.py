"""Makes XLA keep an array in memory, and tells while lowering whether an operand lies there."""

import functools
from typing import Any, TypeVar

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.interpreters import mlir

Tree = TypeVar("Tree")

# XLA cannot fuse these with a reader, so their results are stored anyway.
_STORING = {
    "stablehlo.case",
    "stablehlo.constant",
    "stablehlo.convolution",
    "stablehlo.custom_call",
    "stablehlo.dot_general",
    "stablehlo.optimization_barrier",
    "stablehlo.while",
}
_RELABELLING = {"stablehlo.reshape", "sdy.sharding_constraint"}


def _through_a_call(arrays: Tree) -> Tree:
    with set_xla_metadata(inlineable="false"):
        return jax.jit(jax.lax.optimization_barrier)(arrays)


@functools.partial(jax.jit, inline=True)
def _stored_before_jax_0_11_1(arrays: Tree) -> Tree:
    """There the CPU's compiler drops barriers first and fuses afterwards, but not into a call."""
    return jax.lax.platform_dependent(
        arrays, cpu=_through_a_call, default=jax.lax.optimization_barrier
    )


def stored(arrays: Tree) -> Tree:
    """The same arrays, with nothing fused across them."""
    if jax.__version_info__ >= (0, 11, 1):
        return jax.lax.optimization_barrier(arrays)
    return _stored_before_jax_0_11_1(arrays)


def _extents(value: Any) -> list[int]:
    return [extent for extent in mlir.ir.RankedTensorType(value.type).shape if extent != 1]


def _only_adds_axes(operation: Any) -> bool:
    if operation.name not in ("stablehlo.broadcast_in_dim", "stablehlo.dynamic_broadcast_in_dim"):
        return False
    axes = list(mlir.ir.DenseI64ArrayAttr(operation.attributes["broadcast_dimensions"]))
    return axes == sorted(axes) and _extents(operation.operands[0]) == _extents(operation.result)


def is_stored(value: Any) -> bool:
    """False where that is hidden, as for the argument of a nested `jit`, a loop or `shard_map`."""
    if isinstance(value.owner, mlir.ir.Block):
        holder = value.owner.owner.operation
        return holder.name == "func.func" and str(holder.attributes["sym_name"]) == '"main"'
    maker = value.owner.operation
    if maker.name in _RELABELLING or _only_adds_axes(maker):
        return is_stored(maker.operands[0])
    return maker.name in _STORING
