"""The slopes of the angle. They are a primitive because only a lowering can count on float64."""

import functools

import jax
import jax.numpy as jnp

from jax_nppstats._core.call import IMAGES, Call
from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.primitive import Arrays, Named, Operation, standard_promotion
from jax_nppstats._core.sharding import split_like
from jax_nppstats._core.storage import stored
from jax_nppstats._errors.angles.pairs import (
    FEW,
    dot,
    fuses_with_its_reader,
    pieces,
    products,
    total,
    vectors,
)
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.one_loop import disguised
from jax_nppstats._pointwise.slopes import divide, divide_tangent


def _compute(call: Call[None]) -> Arrays:
    """By each image: the part of the other vector that is square to its own, over the area."""
    dtype, has_few = call.reading.result_dtype, call.layout.channels <= FEW
    wide = functools.partial(convert, dtype=jnp.float64)
    if fuses_with_its_reader(call):  # XLA would store products that the angle shares.
        images = call.named(*IMAGES).items()
        call = call.with_operands({k: disguised(wide(image), 0) for k, image in images})
    xx, rr, xr, area, noise = products(call)
    scale = jax.lax.rsqrt(area)
    scale = scale if call.masks_values else Comparison.of(call).kept(scale)

    def slope(own: jax.Array, other: jax.Array, squares: jax.Array) -> jax.Array:
        is_flat = (area <= noise) | (squares < float(jnp.finfo(dtype).tiny) ** 2)
        factors = xr / squares, jnp.where(is_flat, 0, scale)
        # Either the factors or the channels are stored, or XLA would divide for each value.
        along, size = factors if has_few else stored(factors)
        channels = [
            jnp.where(size == 0, 0, (along * wide(a) - wide(b)) * size).astype(dtype)
            for a, b in zip(pieces(call, own), pieces(call, other), strict=True)
        ]
        return jnp.concatenate(stored(channels) if has_few else channels, call.layout.channel_axis)

    x, ref = vectors(call)
    return [slope(x, ref, xx), slope(ref, x, rr)]


_SLOPES = Operation(
    "angle_slopes",
    lambda call: [jax.ShapeDtypeStruct(call.layout.shape, call.reading.result_dtype)] * 2,
    _compute,
)


def _beside(slope: jax.Array, call: Call[None], array: jax.Array) -> jax.Array:
    return split_like(Comparison.of(call).kept(array), slope, call.batch_rank).astype(slope.dtype)


@functools.partial(jax.checkpoint, prevent_cse=False)  # The gradient then keeps only the images.
@standard_promotion()
def change(call: Call[None], tangents: Named) -> jax.Array:
    slopes = dict(zip(IMAGES, _SLOPES.bind(call), strict=True))
    return total(dot(call, slopes[k], _beside(slopes[k], call, t)) for k, t in tangents.items())


def _length(call: Call[None], vector: jax.Array) -> jax.Array:
    peak = jnp.abs(jax.lax.stop_gradient(vector)).max(call.layout.channel_axis, keepdims=True)
    scaled = divide(vector, peak)
    return peak * jnp.sqrt(jnp.where(peak == 0, 1, dot(call, scaled, scaled)))


@_SLOPES.define_jvp
@standard_promotion()
def _jvp(call: Call[None], tangents: Named) -> tuple[Arrays, Arrays]:
    """A vector and its slope give two axes of the plane in which the angle lies."""
    slopes = _SLOPES.bind(call)
    beside = functools.partial(_beside, slopes[0], call)
    images = list(map(beside, call.images))
    lengths = [_length(call, image) for image in images]
    radial = list(map(divide, images, lengths))
    lateral = list(map(jnp.multiply, slopes, lengths))
    moves = [
        divide_tangent(beside(tangents[name]) if name in tangents else jnp.zeros_like(one), length)
        for name, one, length in zip(IMAGES, slopes, lengths, strict=True)
    ]
    cosine, sine = dot(call, *radial), -dot(call, lateral[0], radial[1])

    def of_slope(k: int) -> jax.Array:
        u, n, move = radial[k], lateral[k], moves[k]
        tilt = cosine * move - moves[1 - k]
        out_of_plane = divide_tangent(tilt - u * dot(call, u, tilt) - n * dot(call, n, tilt), sine)
        in_plane = u * dot(call, n, move) + n * dot(call, u, move)
        return divide_tangent(out_of_plane - in_plane, lengths[k])

    return slopes, [of_slope(0), of_slope(1)]
