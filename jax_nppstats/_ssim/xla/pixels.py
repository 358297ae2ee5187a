"""From images that have been read to the planes that SSIM in plain JAX takes its windows of."""

import dataclasses
import math

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.storage import stored
from jax_nppstats._ssim.settings import Similarity
from jax_nppstats._ssim.xla.moments import Pair, Patches, sum_and_difference


def stored_as_planes(planes: jax.Array, call: Similarity) -> jax.Array:
    """Unless made to flatten them, XLA keeps the channels last in memory, which is far slower."""
    flat = planes.reshape(
        *planes.shape[: call.batch_rank], math.prod(planes.shape[call.batch_rank :])
    )
    return stored(flat).reshape(planes.shape)


def unit_factor(data_range: jax.Array) -> jax.Array:
    """About 1 / data_range, and a power of two, so that scaling rounds nothing."""
    limits = jnp.finfo(data_range.dtype)
    exponent = lax.stop_gradient(data_range).view(f"int{limits.bits}") >> limits.nmant
    opposite = jnp.maximum(2 * (limits.maxexp - 1) - exponent, 1)
    return (opposite << limits.nmant).view(data_range.dtype)


def _squarable(x: jax.Array, ref: jax.Array, scale: jax.Array) -> Pair:
    """Scaled, and clamped to where squares fit; NaN where that would hide how the two differ."""
    limit = 2.0 ** (jnp.finfo(scale.dtype).maxexp // 2 - 8)

    def clamped(image: jax.Array, is_hidden: jax.Array | bool) -> jax.Array:
        return jnp.where(is_hidden | jnp.isinf(image), jnp.nan, (image * scale).clip(-limit, limit))

    return clamped(x, (jnp.minimum(abs(x), abs(ref)) * scale > limit) & (x != ref)), clamped(
        ref, False
    )


def _scaled(x: jax.Array, ref: jax.Array, scale: jax.Array) -> Patches:
    offset: Pair = ()
    if x.dtype.name in ("int32", "uint32"):  # One float32 cannot hold them.
        low_bits = ((image & 255).astype(scale.dtype) * scale for image in (x, ref))
        offset, x, ref = sum_and_difference(*low_bits), x >> 8 << 8, ref >> 8 << 8
    return Patches(_squarable(convert(x, scale.dtype), convert(ref, scale.dtype), scale), offset)


def padded(plane: jax.Array, call: Similarity, fill: float = 0) -> jax.Array:
    settings = call.settings
    if settings.padding == "valid":
        return plane
    border = [(0, 0)] * (call.batch_rank + 1) + [(halo // 2, halo // 2) for halo in settings.halos]
    if settings.padding == "reflect":
        return jnp.pad(plane, border, "reflect")
    return jnp.pad(plane, border, constant_values=fill)


def finest(call: Similarity, factor: jax.Array, keep: jax.Array | None) -> Patches:
    """Of a planar call: multiplied by `factor`, 0 where they are dropped, and padded."""

    def finish(plane: jax.Array) -> jax.Array:
        kept = plane if keep is None else jnp.where(keep, plane, 0)
        return stored_as_planes(padded(kept, call), call)

    x, ref = call.images
    pixels = jax.tree.map(finish, _scaled(x, ref, factor))
    if keep is None:
        return pixels
    # XLA would fold a constant mask slowly, and multiply its inverses up to infinity.
    weight = lax.optimization_barrier(padded(keep, call, True)).astype(factor.dtype)
    return dataclasses.replace(pixels, weight=weight)
