"""What all primitives share: abstract evaluation, `vmap`, mesh types and the way into lowering.

Every operand and result starts with `batch_rank` batch axes. An operand has extent 1 along those
that it is broadcast over.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir, xla
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

Shape = tuple[int, ...]


def batch_shape(operands: Sequence[Any], batch_rank: int) -> Shape:
    return jnp.broadcast_shapes(*(operand.shape[:batch_rank] for operand in operands))


def over_batch(operand: jax.Array, batch: Shape) -> jax.Array:
    return jnp.broadcast_to(operand, batch + operand.shape[len(batch) :])


def is_static(shape: Sequence[Any]) -> bool:
    """False for the symbolic sizes of `jax.export`."""
    return not any(map(jax.export.is_symbolic_dim, shape))


@contextlib.contextmanager
def standard_promotion() -> Iterator[None]:
    """Keeps a user's strict settings out of this package's own arithmetic."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def plain_aval(array: Any) -> jax.core.ShapedArray:
    return jax.core.ShapedArray(array.shape, array.dtype)


def _batch_sharding(avals: Sequence[Any], batch_rank: int) -> NamedSharding:
    """On an explicit mesh: each batch axis is split as in the first operand that splits it."""
    mesh = next(
        (a.sharding.mesh for a in avals if not a.sharding.mesh.empty), avals[0].sharding.mesh
    )
    splits: list[Any] = []
    for axis in range(batch_rank):
        offered = (a.sharding.spec[axis] for a in avals)
        splits.append(next((split for split in offered if split and split not in splits), None))
    return NamedSharding(mesh, PartitionSpec(*splits))


def bind(primitive: Primitive, *operands: jax.Array, **params: Any) -> list[jax.Array]:
    """Binds with every operand varying over the same `shard_map` axes, as derivatives need."""
    varying = [jax.typeof(operand).manual_axis_type.varying for operand in operands]
    union = frozenset().union(*varying)
    cast = [
        jax.lax.pcast(operand, tuple(sorted(union - own)), to="varying")
        if own != union
        else operand
        for operand, own in zip(operands, varying, strict=True)
    ]
    return primitive.bind(*cast, **params)


def batched_primitive(
    name: str,
    results: Callable[..., Sequence[jax.ShapeDtypeStruct]],
    compute: Callable[..., Sequence[jax.Array]],
) -> Primitive:
    """Makes a primitive with the parameters `batch_rank` and `request`.

    Args:
      name: What follows `nppstats_` in its name.
      results: From the operands' types and the request, each result for one image.
      compute: From the operands, `batch_rank`, the request and whether the platform is CUDA, the
        results. It is traced only while lowering, with 64-bit types on and no mesh in sight.
    """
    primitive = Primitive(f"nppstats_{name}")
    primitive.multiple_results = True

    def abstract_eval(*avals: Any, batch_rank: int, request: Any) -> list[Any]:
        batch, sharding = batch_shape(avals, batch_rank), _batch_sharding(avals, batch_rank)
        return [
            avals[0].update(
                shape=batch + one.shape, dtype=one.dtype, weak_type=False, sharding=sharding
            )
            for one in results(avals, request)
        ]

    def vmap_rule(
        operands: Sequence[jax.Array], axes: Sequence[int | None], *, batch_rank: int, request: Any
    ) -> tuple[list[jax.Array], list[int]]:
        fronted = [
            operand[None] if axis is None else jnp.moveaxis(operand, axis, 0)
            for operand, axis in zip(operands, axes, strict=True)
        ]
        outputs = bind(primitive, *fronted, batch_rank=batch_rank + 1, request=request)
        return outputs, [0] * len(outputs)

    def lower(cuda: bool, ctx: Any, *values: Any, batch_rank: int, request: Any) -> Any:
        def traced(*operands: jax.Array) -> list[jax.Array]:
            with jax.enable_x64(True), standard_promotion():
                outputs = compute(operands, batch_rank, request, cuda)
                return [
                    jnp.broadcast_to(output.astype(aval.dtype), aval.shape)
                    for output, aval in zip(outputs, ctx.avals_out, strict=True)
                ]

        plain = ctx.replace(
            avals_in=[plain_aval(aval) for aval in ctx.avals_in],
            avals_out=[plain_aval(aval) for aval in ctx.avals_out],
        )
        with jax.sharding.use_abstract_mesh(AbstractMesh((), ())):
            return mlir.lower_fun(traced, multiple_results=True)(plain, *values)

    primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
    primitive.def_abstract_eval(abstract_eval)
    batching.primitive_batchers[primitive] = vmap_rule
    mlir.register_lowering(primitive, functools.partial(lower, False))
    mlir.register_lowering(primitive, functools.partial(lower, True), platform="cuda")
    return primitive


def refuse(function: str, backend: str, reason: str | None) -> None:
    """Raises if there is a reason why a backend that was asked for by name cannot serve."""
    if reason:
        raise ValueError(f'{function}: backend="{backend}" {reason}; pass backend="auto" or "xla"')


def require_cuda(function: str, backend: str, cuda: bool) -> None:
    if not cuda:
        raise ValueError(
            f'{function}: backend="{backend}" needs an NVIDIA GPU, but this computation is for '
            'another platform; pass backend="auto" or "xla", or put the images on a GPU'
        )


def sum_to(cotangent: jax.Array, aval: Any) -> jax.Array:
    """The transpose of broadcasting an operand of this type over a batch."""
    axes = [k for k, extent in enumerate(aval.shape) if extent != cotangent.shape[k]]
    summed = jnp.sum(cotangent, axes, keepdims=True).astype(aval.dtype)
    return (
        jax.sharding.reshard(summed, aval.sharding) if aval.sharding.mesh.explicit_axes else summed
    )


def spread_like(image: jax.Array, result: jax.Array, batch_rank: int) -> jax.Array:
    """On an explicit mesh, splits an image like a result: along the batch and nothing else."""
    sharding = jax.typeof(result).sharding
    if not sharding.mesh.explicit_axes:
        return image
    splits = [None if image.shape[k] == 1 else sharding.spec[k] for k in range(batch_rank)]
    return jax.sharding.reshard(image, sharding.update(spec=PartitionSpec(*splits)))
