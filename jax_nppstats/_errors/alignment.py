"""Fits a prediction whose scale is unknown to its reference."""

from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp

from jax_nppstats._core.call import Call
from jax_nppstats._core.dtypes import convert, nan_where
from jax_nppstats._core.sharding import split_like
from jax_nppstats._core.storage import stored
from jax_nppstats._errors.examples import with_origins
from jax_nppstats._errors.moments import Mean, Slope, first, second
from jax_nppstats._errors.primitive import measure, metric, read
from jax_nppstats._inputs.options import Arguments

Alignment: TypeAlias = Literal["scale", "affine", "median"]


def _median(call: Call[Any], image: jax.Array, keep: jax.Array) -> jax.Array:
    """Of an even count, the mean of the middle two. Of none, 1."""
    values, keep = (
        jax.lax.collapse(split_like(array, array, call.batch_rank), call.batch_rank)
        for array in jnp.broadcast_arrays(convert(image, call.reading.result_dtype), keep)
    )
    count = jnp.sum(keep, -1, keepdims=True)
    # Stored, so that the sort and the search for its result see the same bits.
    fixed = stored(jax.lax.stop_gradient(jnp.where(keep, values, jnp.inf)))
    ordered = jnp.sort(fixed, stable=False)
    rank = jax.lax.broadcasted_iota(count.dtype, ordered.shape, call.batch_rank)

    def of_rank(k: jax.Array) -> jax.Array:
        """Values that tie for it share its gradient."""
        value = jnp.where(rank == k, ordered, 0).sum(-1, keepdims=True)
        ties = (fixed == value) & jnp.isfinite(fixed)
        change = jnp.where(ties, values - jax.lax.stop_gradient(values), 0).sum(-1)
        return value[..., 0] + change / jnp.maximum(ties.sum(-1), 1)

    middle = of_rank((count - 1) // 2) / 2 + of_rank(count // 2) / 2
    return nan_where(jnp.isnan(ordered[..., -1]), jnp.where(count[..., 0] == 0, 1, middle))


@metric
def align(arguments: Arguments, method: str) -> jax.Array:
    call = read(arguments)
    axes, dtype = call.layout.axes, call.reading.result_dtype
    x = given = convert(call.images[0], dtype)
    keep = jnp.ones((1,) * x.ndim, bool) if call.mask is None else call.mask != 0
    is_empty = ~keep.any(axes, keepdims=True)

    def over_image(value: jax.Array) -> jax.Array:
        return jnp.where(is_empty, 0, jnp.expand_dims(value, axes))

    offset: Any = 0
    if method == "median":
        slope = over_image(
            _median(call, call.images[1], keep) / _median(call, call.images[0], keep)
        )
    elif method == "scale":
        slope = over_image(measure(call, Slope(centred=False))[0])
    else:
        call = with_origins(call)
        slope, x_mean, ref_mean = map(over_image, measure(call, Slope(), Mean(first), Mean(second)))
        x_origin, ref_origin = (
            jnp.where(is_empty, 0, convert(call.operands[f"{name}_origin"], dtype))
            for name in ("x", "ref")
        )
        x, offset = x - x_origin - x_mean, ref_mean + ref_origin
    # A hole in x stays one, and stays out of the slope's gradient.
    is_finite = jnp.isfinite(given)
    fitted = slope * jnp.where(is_finite, x, 0) + offset
    fitted = jnp.where(is_finite, fitted, jax.lax.stop_gradient(slope * x))
    return call.in_given_layout(jnp.where(is_empty, given, fitted))
