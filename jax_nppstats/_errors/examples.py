"""Finds a pair of values that counts: an origin for exact variances, or a stand-in for a hole."""

from typing import Any

import jax
import jax.numpy as jnp

from jax_nppstats._core.call import IMAGES, Call
from jax_nppstats._core.primitive import Arrays, Operation
from jax_nppstats._core.shapes import over_batch, take
from jax_nppstats._core.storage import stored
from jax_nppstats._pointwise import one_loop
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.statistics import as_bits

_INDEX_BITS = 40


def _argmax(weights: jax.Array, axis: int, is_long: bool = False) -> jax.Array:
    """To within rounding, and never of a 0 beside others. `jnp.argmax` fails inside a lowering."""
    rough = as_bits(weights.astype(jnp.float32)) >> _INDEX_BITS - 32 | (weights != 0)
    index = jax.lax.broadcasted_iota(jnp.uint64, weights.shape, axis)
    keys = rough.astype(jnp.uint64) << _INDEX_BITS | index
    best = (
        one_loop.reduce_alone(keys, jax.lax.max, [axis]) if is_long else keys.max(axis, initial=0)
    )
    return jnp.expand_dims(best % 2**_INDEX_BITS, axis)


def _heaviest(weights: jax.Array, images: Arrays, axis: int) -> tuple[jax.Array, Arrays]:
    """Each array at the largest weight along a short axis. As a sum, it can be split on devices."""
    axis %= weights.ndim
    index = _argmax(weights, axis)
    is_chosen = jax.lax.broadcasted_iota(index.dtype, weights.shape, axis) == index
    chosen = [
        jnp.sum(jnp.where(is_chosen, a, 0), axis, keepdims=True).astype(a.dtype)
        for a in (weights, *images)
    ]
    return chosen[0], chosen[1:]


def _for_each_channel(call: Comparison) -> tuple[jax.Array, Arrays]:
    """With the pixels' axes as one."""
    axis = call.batch_rank + call.layout.planar
    flat = [jax.lax.collapse(image, axis, axis + 2) for image in call.images]
    if call.keep is None:
        firsts = [jax.lax.slice_in_dim(image, 0, 1, axis=axis) for image in flat]
        return jnp.ones(firsts[0].shape, bool), firsts
    weights = jax.lax.collapse(call.keep if call.weights is None else call.weights, axis, axis + 2)
    index = _argmax(weights, axis, is_long=True)
    heaviest, *images = (jnp.take_along_axis(a, index, axis, mode="clip") for a in (weights, *flat))
    return heaviest, images


def _compute(given: Call[bool]) -> Arrays:
    """The setting is whether to look in the other channels and images where one has none."""
    call = Comparison.of(given).in_rows()
    weights, images = _for_each_channel(call)
    weights, *images = jnp.broadcast_arrays(over_batch(weights, call.batch), *images)
    channel_axis = -2 if call.layout.planar else -1
    if given.settings:
        for axis in (channel_axis, *range(call.batch_rank)):
            wider, others = _heaviest(weights, images, axis)
            images = [jnp.where(weights != 0, *pair) for pair in zip(images, others, strict=True)]
            weights = jnp.where(weights != 0, weights, wider)
    elif not call.reading.per_channel:
        selected = [take(array, call.channels, channel_axis) for array in (weights, *images)]
        _, images = _heaviest(selected[0], selected[1:], channel_axis)
    # Stored, or a CPU would take the images' arithmetic into these sums, and store that.
    images = stored(images)
    return [
        jnp.broadcast_to(image, weights.shape).reshape(call.batch + result.shape)
        for image, result in zip(images, _results(given), strict=True)
    ]


def _results(call: Call[bool]) -> list[jax.ShapeDtypeStruct]:
    one_pixel = call.layout.resized((1,) * call.reading.spatial_dims)
    return [jax.ShapeDtypeStruct(one_pixel.shape, image.dtype) for image in call.images]


EXAMPLE = Operation("example", _results, _compute)


def _find(call: Call[Any], anywhere: bool) -> Arrays:
    operands = jax.lax.stop_gradient(call.named(*IMAGES, "mask", "weights"))
    return EXAMPLE.bind(call.replace(operands=operands, settings=anywhere))


def with_origins(call: Call[Any]) -> Call[Any]:
    """The same call, for moments about a value that each result counts."""
    return call.with_operands(
        dict(zip(("x_origin", "ref_origin"), _find(call, False), strict=True))
    )


def stand_ins(call: Call[Any]) -> Arrays:
    """For each image and channel, a pair that counts there or elsewhere, unless none does."""
    return _find(call, True)
