"""How results and cotangents lie on several devices: split along the batch alone."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import mlir
from jax.sharding import NamedSharding, PartitionSpec


def partition_count(axis_context: Any) -> int:
    """The number of devices that XLA, as opposed to `shard_map`, may split an array over."""
    if isinstance(axis_context, mlir.SPMDAxisContext):
        sizes = axis_context.mesh.shape
        return math.prod(sizes[axis] for axis in sizes if axis not in axis_context.manual_axes)
    return axis_context.num_devices


def batch_sharding(avals: Sequence[Any], batch: Sequence[Any]) -> NamedSharding:
    """On an explicit mesh: each batch axis is split as in the first operand that splits it."""
    mesh = next(
        (a.sharding.mesh for a in avals if not a.sharding.mesh.empty), avals[0].sharding.mesh
    )
    splits: list[Any] = []
    for axis, extent in enumerate(batch):
        offered = (a.sharding.spec[axis] for a in avals if a.shape[axis] == extent)
        splits.append(next((split for split in offered if split and split not in splits), None))
    return NamedSharding(mesh, PartitionSpec(*splits))


def sum_to(cotangent: jax.Array, aval: Any) -> jax.Array:
    """The transpose of broadcasting an operand of this type over a batch."""
    axes = [k for k, extent in enumerate(aval.shape) if extent != cotangent.shape[k]]
    summed = jnp.sum(cotangent, axes, keepdims=True).astype(aval.dtype)
    return (
        jax.sharding.reshard(summed, aval.sharding) if aval.sharding.mesh.explicit_axes else summed
    )


def split_like(image: jax.Array, result: jax.Array, batch_rank: int) -> jax.Array:
    """On an explicit mesh, splits an image like a result: along the batch and nothing else."""
    sharding = jax.typeof(result).sharding
    if not sharding.mesh.explicit_axes:
        return image
    splits = [None if image.shape[k] == 1 else sharding.spec[k] for k in range(batch_rank)]
    return jax.sharding.reshard(image, sharding.update(spec=PartitionSpec(*splits)))
