"""Tells, while lowering, whether an operand lies in memory whatever reads it."""

from typing import Any

from jax.interpreters import mlir

# XLA cannot fuse these with a reader, so their results are stored anyway.
_STORING = {
    "stablehlo.constant",
    "stablehlo.convolution",
    "stablehlo.custom_call",
    "stablehlo.dot_general",
    "stablehlo.optimization_barrier",
    "stablehlo.while",
}
_RELABELLING = {"stablehlo.reshape", "sdy.sharding_constraint"}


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
