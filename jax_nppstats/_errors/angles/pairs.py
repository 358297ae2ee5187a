"""Each pixel's vectors of channels, and the products that their angle and its slopes come from."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jax_nppstats._core.call import Call
from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.primitive import Arrays
from jax_nppstats._pointwise import one_loop
from jax_nppstats._pointwise.comparison import Comparison

FEW = 4
_FEW_ON_CUDA, _FEW_PLANES, _WARP = 16, 16, 32
_MOST_GROUPED = 256  # Planes. More would take several seconds to compile.


class Products(NamedTuple):
    """Of `x` and `ref`, in float64.

    Attributes:
      area: The square of the area that they span.
      noise: How much of `area` may be rounding.
    """

    xx: jax.Array
    rr: jax.Array
    xr: jax.Array
    area: jax.Array
    noise: jax.Array


def fuses_with_its_reader(call: Call[None]) -> bool:
    """Whether the products are of so few channels that they are quicker to make than to store."""
    return call.layout.channels <= (_FEW_ON_CUDA if call.on_cuda else FEW)


def pieces(call: Call[None], image: jax.Array, most: int = FEW) -> Arrays:
    """A few channels one by one, since slices fuse with what follows and a reduction does not."""
    channels, axis = call.layout.channels, call.layout.channel_axis
    return jnp.split(image, channels, axis) if channels <= most else [image]


def total(arrays: Iterable[jax.Array]) -> jax.Array:
    return functools.reduce(jnp.add, arrays)


def dot(call: Call[None], a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.sum(a * b, call.layout.channel_axis, keepdims=True)


def vectors(call: Call[None]) -> Arrays:
    """0 in the dropped channels. Whole pixels are dropped later, which XLA fuses better."""
    return list(map(Comparison.of(call).kept, call.images)) if call.masks_values else call.images


def _groups(call: Call[None], image: jax.Array) -> Arrays:
    """The channels that each get a reduction, unless they are alone."""
    layout = call.layout
    if not layout.planar:
        # On a GPU, XLA makes each sum of less than a warp's values in a loop of its own.
        return pieces(call, image, _WARP)
    if call.on_cuda or not _FEW_PLANES < layout.channels <= _MOST_GROUPED:
        return pieces(call, image, _FEW_PLANES)
    # A CPU vectorises across pixels only if it can unroll the loop over the planes.
    return jnp.array_split(image, math.ceil(layout.channels / _FEW_PLANES), layout.channel_axis)


def _over_channels(call: Call[None], terms: list[jax.Array]) -> Arrays:
    axis = call.layout.channel_axis
    steps: list[one_loop.Step] = [jax.lax.add] * len(terms)
    if terms[0].shape[axis] == 1:
        return terms
    if call.on_cuda and call.layout.planar:  # A reduction of columns would store its terms.
        window = one_loop.along(terms[0].ndim, axis, call.layout.channels, 1)
        return one_loop.reduce_windows(terms, steps, window_dimensions=window)
    return [jnp.expand_dims(one, axis) for one in one_loop.reduce(terms, steps, [axis])]


def products(call: Call[None]) -> Products:
    def sums(x: jax.Array, ref: jax.Array) -> Arrays:
        x, ref = convert(x, jnp.float64), convert(ref, jnp.float64)
        return _over_channels(call, [x * x, ref * ref, x * ref, (x - ref) ** 2, (x - ref) * ref])

    each = map(sums, *(_groups(call, image) for image in vectors(call)))
    xx, rr, xr, dd, dr = map(total, zip(*each, strict=True))
    # x and x - ref span the same area with ref, and the shorter of them gives it more exactly.
    area = jnp.maximum(jnp.where(dd < xx, dd * rr - dr * dr, xx * rr - xr * xr), 0)
    rounding = (call.layout.channels + 4) * jnp.finfo(jnp.float64).eps
    return Products(xx, rr, xr, area, rounding * jnp.minimum(dd, xx) * rr)
