"""The angle between two pixels' vectors of channels."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jax_nppstats._core.call import IMAGES, Call
from jax_nppstats._core.primitive import Arrays, Named, Operation
from jax_nppstats._core.storage import stored
from jax_nppstats._errors.angles import slopes
from jax_nppstats._errors.angles.pairs import fuses_with_its_reader, pieces, products, vectors


def _angle(squared_sine: jax.Array, cosine: jax.Array) -> jax.Array:
    return jnp.arctan2(jnp.sqrt(squared_sine), cosine)


def _has_length(call: Call[None], image: jax.Array) -> jax.Array:
    channels = pieces(call, image, most=call.layout.channels)
    return functools.reduce(jnp.logical_or, (one != 0 for one in channels))


def _compute(call: Call[None]) -> Arrays:
    """The angles, and 1 for each that exists: neither vector is all 0."""
    dtype = call.reading.result_dtype
    xx, rr, xr, area, _ = products(call)
    scale = jax.lax.rsqrt(xx * rr)
    squared_sine, cosine = (area * scale * scale).astype(dtype), (xr * scale).astype(dtype)
    # Used twice, the products would be stored.
    if fuses_with_its_reader(call):
        exists = jnp.logical_and(*(_has_length(call, image) for image in vectors(call)))
        return [jnp.where(xx * rr == 0, 0, _angle(squared_sine, cosine)), exists.astype(dtype)]
    if call.on_cuda:  # The angle comes afterwards, since its branches would hold up the reads.
        marked, cosine = stored((jnp.where(xx * rr == 0, -1, squared_sine), cosine))
        angles = _angle(marked, cosine)
    else:  # A CPU would make the products once for each array that is stored.
        angles = marked = stored(jnp.where(xx * rr == 0, -1, _angle(squared_sine, cosine)))
    return [jnp.where(marked < 0, 0, angles), (marked != -1).astype(dtype)]


ANGLES = Operation(
    "angles",
    lambda call: (
        [jax.ShapeDtypeStruct(call.layout.with_channels(1).shape, call.reading.result_dtype)] * 2
    ),
    _compute,
)


@ANGLES.define_jvp
def _jvp(call: Call[None], tangents: Named) -> tuple[Arrays, Arrays]:
    angles, exists = ANGLES.bind(call)
    return [angles, exists], [slopes.change(call, tangents), jnp.zeros_like(exists)]


def as_image(call: Call[Any], keep: jax.Array | None) -> Call[Any]:
    """The same call, on one channel of angles, against 1 where they exist and else 0."""
    given = call.named(*IMAGES) | ({} if keep is None else {"mask": keep})
    angles, exists = ANGLES.bind(call.replace(operands=jax.tree.map(call.selected, given)))
    of_pixels = call.named("weights") if call.masks_values else call.named("mask", "weights")
    spans = {name: call.selected(span) for name, span in call.named("span").items()}
    spans = {k: jnp.sum(a, call.layout.channel_axis, keepdims=True) for k, a in spans.items()}
    operands = {"x": angles, "ref": jax.lax.stop_gradient(exists), **of_pixels, **spans}
    return call.replace(operands=operands).with_reading(channels=(0,))
