"""Calls a handler on a batch, in a way that XLA can split over devices without gathering it."""

import functools
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jax_nppstats._core import extension
from jax_nppstats._core.primitive import plain_aval
from jax_nppstats._core.shapes import batch_shape, is_static
from jax_nppstats._core.sharding import partition_count

_call_p = Primitive("nppstats_custom_call")
_call_p.multiple_results = True
_call_p.def_abstract_eval(lambda *_, results, **__: results)


def custom_call(
    target: str,
    operands: Sequence[jax.Array],
    results: Sequence[jax.ShapeDtypeStruct],
    *,
    batch_rank: int,
    module: Callable[[], ModuleType] = extension.kernels,
    scratch: tuple[int, ...] | None = None,
    **attributes: int | float | str | tuple[float, ...],
) -> list[jax.Array]:
    """For use inside a lowering.

    Args:
      results: Each result for one image; the batch axes are put in front.
      module: Loads the handler.
      scratch: The shape, in bytes, of a last result that the batch shares. It is not returned.
      attributes: Passed to the handler, as is `batch_rank`.
    """
    extension.check_devices(module())
    batch = batch_shape(operands, batch_rank)
    avals = [jax.core.ShapedArray(batch + one.shape, one.dtype) for one in results]
    if 0 in batch:
        return [jnp.zeros(aval.shape, aval.dtype) for aval in avals]
    if scratch is not None:
        avals.append(jax.core.ShapedArray((1,) * batch_rank + scratch, np.dtype(np.uint8)))
    outputs = _call_p.bind(
        *operands,
        target=target,
        results=tuple(avals),
        attributes=(("batch_rank", batch_rank), *attributes.items()),
    )
    return outputs[: len(results)]


def _sharding_attributes(
    operands: Sequence[Any], results: Sequence[Any], batch: tuple[int, ...], partitions: int
) -> dict[str, Any]:
    """Tells both of XLA's partitioners that the batch axes, and only they, line up."""
    sizes: dict[str, int] = {}

    def factor(size: int) -> str:
        name = chr(ord("i") + len(sizes)) if len(sizes) < 18 else f"z_{len(sizes) - 17}"
        sizes[name] = size
        return name

    # A batch axis starts with a factor for the devices, which an operand's copies share.
    @functools.cache
    def batch_factors(axis: int, extent: int) -> str:
        devices = math.gcd(batch[axis], partitions)
        if extent in (1, devices) or devices == 1:
            return factor(extent)
        return batch_factors(axis, devices) + factor(extent // devices)

    def factors(aval: Any) -> str:
        names = [
            batch_factors(k, n) if k < len(batch) else factor(n) for k, n in enumerate(aval.shape)
        ]
        return f"[{', '.join(names)}]"

    mapping = "->".join(f"({', '.join(map(factors, avals))})" for avals in (operands, results))
    listed = ", ".join(f"{name}={size}" for name, size in sizes.items())
    return {
        "mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(len(batch))}),
        "sdy.sharding_rule": mlir.ir.Attribute.parse(
            f"#sdy.op_sharding_rule<{mapping} {{{listed}}}, custom>"
        ),
    }


def _array_attribute(values: tuple[float, ...]) -> np.ndarray:
    return np.asarray(values, np.float64 if values and isinstance(values[0], float) else np.int64)


def _lower(ctx: Any, *values: Any, target: str, results: Any, attributes: Any) -> Any:
    options = {
        name: _array_attribute(value) if isinstance(value, tuple) else value
        for name, value in attributes
    }
    batch = results[0].shape[: options["batch_rank"]]
    partitions = partition_count(ctx.module_context.axis_context)
    sharding = None
    if partitions > 1 and batch and all(is_static(a.shape) for a in (*ctx.avals_in, *results)):
        # The partitioner splits every operand like the result, so an axis of extent 1 would leave
        # all devices but the first with padding. Each gets a copy instead.
        least = [min(extent, partitions) for extent in batch]
        shapes = [(*map(max, a.shape, least), *a.shape[len(batch) :]) for a in ctx.avals_in]
        avals = [plain_aval(a).update(shape=s) for a, s in zip(ctx.avals_in, shapes, strict=True)]
        widen = mlir.lower_fun(lambda *arrays: list(map(jnp.broadcast_to, arrays, shapes)))
        values = widen(ctx.replace(avals_out=avals), *values)
        ctx = ctx.replace(avals_in=avals)
        sharding = _sharding_attributes(avals, results, batch, partitions)
    return jax.ffi.ffi_lowering(target, extra_attributes=sharding)(ctx, *values, **options)


mlir.register_lowering(_call_p, _lower)
