"""The metrics as a `jax.numpy` user would write them, summing in float32."""

import functools
from collections.abc import Callable, Sequence

import dm_pix
import jax
import jax.numpy as jnp
from ssim_reference import PAPER_WEIGHTS

Reduce = Callable[[Callable[..., jax.Array], jax.Array], jax.Array]


def _metrics(
    names: Sequence[str], x: jax.Array, ref: jax.Array, keep: jax.Array | None, reduce: Reduce
) -> dict[str, jax.Array]:
    x, ref = (image.astype(jnp.promote_types(image.dtype, jnp.float32)) for image in (x, ref))
    distance = jnp.abs(x - ref)

    def norm(values: jax.Array, order: str) -> jax.Array:
        values = values if keep is None else jnp.where(keep, values, 0)
        if order == "l2":
            return jnp.sqrt(reduce(jnp.sum, values**2))
        return reduce(jnp.sum if order == "l1" else jnp.max, values)

    def mean(values: jax.Array) -> jax.Array:
        if keep is None:
            return reduce(jnp.mean, values)
        return norm(values, "l1") / norm(jnp.ones_like(values), "l1")

    def metric(name: str) -> jax.Array:
        order = name.rpartition("_")[2]
        if name.startswith("norm_diff"):
            return norm(distance, order)
        if name.startswith("norm_rel"):
            return norm(distance, order) / norm(jnp.abs(ref), order)
        if name.startswith("norm"):
            return norm(jnp.abs(ref), order)
        if name == "mse":
            return mean(distance**2)
        error = distance
        if "relative" in name:
            error = distance / jnp.maximum(jnp.maximum(jnp.abs(x), jnp.abs(ref)), 1e-30)
        return norm(error, "inf") if name.startswith("maximum") else mean(error)

    return {name: metric(name) for name in names}


def spelled(
    spelling: str,
    names: Sequence[str],
    x: jax.Array,
    ref: jax.Array,
    mask: jax.Array | None = None,
    *,
    channel_axis: int,
    per_channel: bool,
) -> dict[str, jax.Array]:
    """`plain` is the obvious line; `slices` and `rows` are what an expert would try."""
    if spelling == "slices":
        channels = [
            _metrics(names, x[..., c], ref[..., c], mask, lambda op, v: op(v, (-2, -1)))
            for c in range(x.shape[-1])
        ]
        return jax.tree.map(lambda *values: jnp.stack(values, -1), *channels)

    def reduce(op: Callable[..., jax.Array], values: jax.Array) -> jax.Array:
        axes = tuple(a for a in (-3, -2, -1) if not (per_channel and a == channel_axis))
        if spelling == "rows":
            first = -3 if channel_axis == -1 else -1
            values = jax.lax.optimization_barrier(op(values, first, keepdims=True))
        return op(values, axes)

    keep = None if mask is None else jnp.expand_dims(mask, channel_axis)
    return _metrics(names, x, ref, keep, reduce)


def spellings(
    channels: int, channel_axis: int, per_channel: bool
) -> dict[str, Callable[..., dict]]:
    sliceable = per_channel and channel_axis == -1 and channels <= 4
    return {
        name: functools.partial(spelled, name, channel_axis=channel_axis, per_channel=per_channel)
        for name in ("plain", "rows", *["slices"] * sliceable)
    }


def ms_ssim(x: jax.Array, ref: jax.Array, filter_size: int = 11) -> jax.Array:
    """For each channel of a batch, from dm_pix's map."""

    def halve(image: jax.Array) -> jax.Array:
        batch, height, width, channels = image.shape
        even = jnp.pad(image, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)), "edge")
        return even.reshape(batch, -(-height // 2), 2, -1, 2, channels).mean((2, 4))

    scores = 1
    for level, weight in enumerate(PAPER_WEIGHTS, 1):
        k1 = 0.01 if level == len(PAPER_WEIGHTS) else 1e4  # So large that the luminance is 1.
        factor = dm_pix.ssim(x, ref, filter_size=filter_size, k1=k1, return_map=True)
        scores *= jnp.maximum(factor.mean((1, 2)), 0) ** weight
        x, ref = halve(x), halve(ref)
    return scores


def quality_index(x: jax.Array, ref: jax.Array) -> jax.Array:
    """For each channel of a batch."""
    x_mean, ref_mean = x.mean((1, 2)), ref.mean((1, 2))
    covariance = (x * ref).mean((1, 2)) - x_mean * ref_mean
    levels = x_mean**2 + ref_mean**2
    return 4 * covariance / ((x * x + ref * ref).mean((1, 2)) - levels) * x_mean * ref_mean / levels
