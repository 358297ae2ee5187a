"""The angle between two pixels' vectors of channels."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jax_nppstats._core.call import IMAGES, Call
from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.primitive import Arrays, Named, Operation, standard_promotion
from jax_nppstats._core.sharding import split_like
from jax_nppstats._pointwise import one_loop
from jax_nppstats._pointwise.slopes import divide

_NO_ANGLE = -1
_MOST_SLICES = 4


def _channel_sums(call: Call[None], formula: Any, *arrays: jax.Array) -> Arrays:
    """Of each of the formula's results. Unlike a reduction, slices fuse with what follows."""
    axis = call.layout.channel_axis
    if call.layout.channels > _MOST_SLICES:
        terms = formula(*arrays)
        sums = one_loop.reduce(terms, [jax.lax.add] * len(terms), [axis])
        return [jnp.expand_dims(total, axis) for total in sums]
    each = map(formula, *(jnp.split(array, array.shape[axis], axis) for array in arrays))
    return [functools.reduce(jnp.add, terms) for terms in zip(*each, strict=True)]


def _compute(call: Call[None]) -> Arrays:
    dtype = call.reading.result_dtype

    def products(x: jax.Array, ref: jax.Array) -> list[jax.Array]:
        x, ref = convert(x, jnp.float64), convert(ref, jnp.float64)
        return [x * x, ref * ref, x * ref, (x - ref) ** 2, (x - ref) * ref]

    xx, rr, xr, dd, dr = _channel_sums(call, products, *call.images)
    # x and x - ref span the same area with ref, and the shorter of them gives it more exactly.
    area = jnp.maximum(jnp.where(dd < xx, dd * rr - dr * dr, xx * rr - xr * xr), 0)
    scale = jax.lax.rsqrt(xx * rr)
    angles = jnp.arctan2(jnp.sqrt((area * scale * scale).astype(dtype)), (xr * scale).astype(dtype))
    return [jnp.where(xx * rr == 0, _NO_ANGLE, angles)]


ANGLES = Operation(
    "angles",
    lambda call: [
        jax.ShapeDtypeStruct(call.layout.with_channels(1).shape, call.reading.result_dtype)
    ],
    _compute,
)


@ANGLES.define_jvp
@standard_promotion()
def _jvp(call: Call[None], tangents: Named) -> tuple[Arrays, Arrays]:
    (angles,), axis = ANGLES.bind(call), call.layout.channel_axis
    split = functools.partial(split_like, result=angles, batch_rank=call.batch_rank)

    def dot(a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.sum(a * b, axis, keepdims=True)

    def direction_and_length(vectors: jax.Array) -> tuple[jax.Array, jax.Array]:
        peak = jax.lax.stop_gradient(jnp.abs(vectors).max(axis, keepdims=True))
        scaled = divide(vectors, peak)
        length = jnp.sqrt(jnp.where(peak == 0, 1, dot(scaled, scaled)))
        return scaled / length, peak * length

    images = call.named(*IMAGES)
    polar = {k: direction_and_length(convert(split(a), angles.dtype)) for k, a in images.items()}
    change = jnp.zeros_like(angles)
    for name, tangent in tangents.items():
        (own, length), (other, _) = polar[name], polar["ref" if name == "x" else "x"]
        away, _ = direction_and_length(own - other - dot(own - other, own) * own)
        slope = jnp.where(angles <= 0, 0, divide(away, length))
        change += dot(slope, split(tangent).astype(angles.dtype))
    return [angles], [change]


def as_image(call: Call[Any], keep: jax.Array | None) -> Call[Any]:
    """The same call on one channel of angles, which counts where neither vector is all 0."""
    vectors = {
        name: call.selected(image if keep is None else jnp.where(keep, image, 0))
        for name, image in call.named(*IMAGES).items()
    }
    (angles,) = ANGLES.bind(call.replace(operands=vectors))
    spans = {name: call.selected(span) for name, span in call.named("span").items()}
    spans = {k: jnp.sum(a, call.layout.channel_axis, keepdims=True) for k, a in spans.items()}
    operands = {"x": angles, "mask": angles != _NO_ANGLE, **call.named("weights"), **spans}
    return call.replace(operands=operands).with_reading(channels=(0,))
