"""The mean of a user's function. It may close over tracers, so it runs outside our own `jit`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jax_nppstats._core.call import IMAGES, Call
from jax_nppstats._core.dtypes import convert, result_dtype
from jax_nppstats._core.primitive import Arrays, inlined_jit, standard_promotion
from jax_nppstats._errors.examples import stand_ins
from jax_nppstats._errors.moments import Mean, first
from jax_nppstats._errors.primitive import measure, metric, read
from jax_nppstats._inputs.options import Arguments
from jax_nppstats._pointwise.comparison import Comparison


@inlined_jit
@standard_promotion()
def _as_the_function_sees_it(arguments: Arguments) -> Call[Any]:
    """On floats of one shape, with the selected channels alone."""
    call = read(arguments)
    call = call.with_operands({name: call.selected(a) for name, a in call.operands.items()})
    shape = call.batch + call.layout.shape
    images = {
        name: jnp.broadcast_to(convert(image, call.reading.result_dtype), shape)
        for name, image in call.named(*IMAGES).items()
    }
    return call.with_operands(images).with_reading(channels=tuple(range(call.layout.channels)))


@metric
def _mean(call: Call[Any]) -> jax.Array:
    return measure(call, Mean(first))[0]


def _guarded(call: Call[Any], parameters: Arrays) -> tuple[Arrays, Arrays]:
    """The images and parameters, such that no dropped value can reach a gradient.

    A parameter's gradient sums over the dropped places too, and 0 times NaN is NaN. So those
    places get a pair that counts, at which the function has to be regular anyway.
    """
    if (keep := Comparison(**vars(call)).keep) is None:
        return call.images, parameters
    fillers: Any = stand_ins(call) if parameters else (1, 1)
    return (
        [jnp.where(keep, *pair) for pair in zip(call.images, fillers, strict=True)],
        [jnp.where(keep.any(), one, jax.lax.stop_gradient(one)) for one in parameters],
    )


def mean_of(fn: Callable[[jax.Array, jax.Array], jax.Array], arguments: Arguments) -> jax.Array:
    call = _as_the_function_sees_it(arguments)
    shown = [call.in_given_layout(image) for image in call.images]
    # A new function each time, since JAX would remember what `fn` last closed over.
    closed, parameters = jax.closure_convert(lambda x, ref: fn(x, ref), *shown)
    with standard_promotion():
        images, guarded = _guarded(call, parameters)
    terms = closed(*map(call.in_given_layout, images), *guarded)
    if not isinstance(terms, jax.Array) or jnp.iscomplexobj(terms):
        raise TypeError(f"mean_of: fn must return one real array, got {terms!r}")
    if terms.shape != shown[0].shape:
        raise ValueError(
            f"mean_of: fn made shape {terms.shape} from {shown[0].shape}; it must be elementwise, "
            "and leave the mean to mean_of"
        )
    if call.reading.grey:
        terms = jnp.expand_dims(terms, call.layout.channel_axis)
    dtype = result_dtype(terms.dtype) if terms.dtype.itemsize == 8 else call.reading.result_dtype
    return _mean(call.without("ref").with_operands({"x": terms}).with_reading(result_dtype=dtype))
