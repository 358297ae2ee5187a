"""The angle between two pixels' vectors of channels."""

import functools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp

from jax_nppstats._core.call import IMAGES, Call
from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.primitive import Arrays, Named, Operation, standard_promotion
from jax_nppstats._core.sharding import split_like
from jax_nppstats._core.storage import stored
from jax_nppstats._pointwise import one_loop
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.slopes import divide

_FEW, _WARP = 4, 32


def _pieces(call: Call[None], image: jax.Array, most: int = _FEW) -> Arrays:
    """A few channels one by one, since slices fuse with what follows and a reduction does not."""
    channels, axis = call.layout.channels, call.layout.channel_axis
    return jnp.split(image, channels, axis) if channels <= most else [image]


def _total(arrays: Iterable[jax.Array]) -> jax.Array:
    return functools.reduce(jnp.add, arrays)


def _has_length(call: Call[None], image: jax.Array) -> jax.Array:
    return functools.reduce(jnp.logical_or, (one != 0 for one in _pieces(call, image)))


def _drops_channels(call: Call[Any]) -> bool:
    return call.mask is not None and call.mask.shape[call.layout.channel_axis] > 1


def _compute(call: Call[None]) -> Arrays:
    """The angles, and 1 for each that exists: neither vector is all 0."""
    dtype, axis = call.reading.result_dtype, call.layout.channel_axis
    if _drops_channels(call):  # Whole pixels are left to the mean, which XLA fuses better.
        call = call.with_operands(jax.tree.map(Comparison.of(call).kept, call.named(*IMAGES)))

    def sums(x: jax.Array, ref: jax.Array) -> Arrays:
        x, ref = convert(x, jnp.float64), convert(ref, jnp.float64)
        products = [x * x, ref * ref, x * ref, (x - ref) ** 2, (x - ref) * ref]
        if x.shape[axis] == 1:
            return products
        totals = one_loop.reduce(products, [jax.lax.add] * len(products), [axis])
        return [jnp.expand_dims(total, axis) for total in totals]

    # On a GPU, XLA makes each sum of less than a warp's values in a loop of its own.
    each = map(sums, *(_pieces(call, image, _WARP) for image in call.images))
    xx, rr, xr, dd, dr = map(_total, zip(*each, strict=True))
    # x and x - ref span the same area with ref, and the shorter of them gives it more exactly.
    area = jnp.maximum(jnp.where(dd < xx, dd * rr - dr * dr, xx * rr - xr * xr), 0)
    scale = jax.lax.rsqrt(xx * rr)
    angles = jnp.arctan2(jnp.sqrt((area * scale * scale).astype(dtype)), (xr * scale).astype(dtype))
    # Used twice, the sums would be stored.
    if call.layout.channels <= _FEW:
        exists = jnp.logical_and(*(_has_length(call, image) for image in call.images))
        return [jnp.where(xx * rr == 0, 0, angles), exists.astype(dtype)]
    marked = stored(jnp.where(xx * rr == 0, -1, angles))
    return [jnp.where(marked < 0, 0, marked), (marked != -1).astype(dtype)]


ANGLES = Operation(
    "angles",
    lambda call: (
        [jax.ShapeDtypeStruct(call.layout.with_channels(1).shape, call.reading.result_dtype)] * 2
    ),
    _compute,
)


@functools.partial(jax.checkpoint, prevent_cse=False)
@standard_promotion()
def _change(call: Call[None], tangents: Named, angles: jax.Array) -> jax.Array:
    axis = call.layout.channel_axis

    def pieces(image: jax.Array) -> Arrays:
        return _pieces(call, convert(split_like(image, angles, call.batch_rank), angles.dtype))

    def dot(a: Arrays, b: Arrays) -> jax.Array:
        return _total(jnp.sum(p * q, axis, keepdims=True) for p, q in zip(a, b, strict=True))

    def direction_and_length(vector: Arrays) -> tuple[Arrays, jax.Array]:
        peaks = (jnp.abs(jax.lax.stop_gradient(one)).max(axis, keepdims=True) for one in vector)
        peak = functools.reduce(jnp.maximum, peaks)
        scaled = [divide(one, peak) for one in vector]
        length = jnp.sqrt(jnp.where(peak == 0, 1, dot(scaled, scaled)))
        return [one / length for one in scaled], peak * length

    images, tangents = jax.tree.map(Comparison.of(call).kept, (call.named(*IMAGES), tangents))
    polar = {name: direction_and_length(pieces(a)) for name, a in images.items()}
    change = jnp.zeros_like(angles)
    for name, tangent in tangents.items():
        (own, length), (other, _) = polar[name], polar["ref" if name == "x" else "x"]
        chord = list(map(jnp.subtract, own, other))
        along = dot(chord, own)
        away, _ = direction_and_length([c - along * o for c, o in zip(chord, own, strict=True)])
        slope = [jnp.where(angles <= 0, 0, divide(one, length)) for one in away]
        tangent = split_like(tangent, angles, call.batch_rank).astype(angles.dtype)
        change += dot(slope, _pieces(call, tangent))
    return change


@ANGLES.define_jvp
def _jvp(call: Call[None], tangents: Named) -> tuple[Arrays, Arrays]:
    angles, exists = ANGLES.bind(call)
    return [angles, exists], [_change(call, tangents, angles), jnp.zeros_like(exists)]


def as_image(call: Call[Any], keep: jax.Array | None) -> Call[Any]:
    """The same call, on one channel of angles, against 1 where they exist and else 0."""
    vectors = call.named(*IMAGES) | ({} if keep is None else {"mask": keep})
    angles, exists = ANGLES.bind(call.replace(operands=jax.tree.map(call.selected, vectors)))
    of_pixels = call.named("weights") if _drops_channels(call) else call.named("mask", "weights")
    spans = {name: call.selected(span) for name, span in call.named("span").items()}
    spans = {k: jnp.sum(a, call.layout.channel_axis, keepdims=True) for k, a in spans.items()}
    operands = {"x": angles, "ref": jax.lax.stop_gradient(exists), **of_pixels, **spans}
    return call.replace(operands=operands).with_reading(channels=(0,))
