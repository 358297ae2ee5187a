"""The mean of a user's function. It may close over tracers, so it runs outside our own `jit`."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import get_opaque_trace_state

from jax_nppstats._core.call import IMAGES, Call
from jax_nppstats._core.dtypes import convert, result_dtype
from jax_nppstats._core.primitive import Arrays, inlined_jit, standard_promotion
from jax_nppstats._errors.examples import stand_ins
from jax_nppstats._errors.moments import Mean, first
from jax_nppstats._errors.primitive import measure, metric, read
from jax_nppstats._inputs.options import Arguments
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.terms import Formula

with jax.core.eval_context():
    _EAGER = get_opaque_trace_state()


@inlined_jit
@standard_promotion()
def _as_the_function_sees_it(arguments: Arguments) -> Call[Any]:
    """On floats of one shape, with the selected channels alone, and no gradient where dropped."""
    call = read(arguments)
    call = call.with_operands({name: call.selected(a) for name, a in call.operands.items()})
    shape = call.batch + call.layout.shape
    images = {
        name: jnp.broadcast_to(convert(image, call.reading.result_dtype), shape)
        for name, image in call.named(*IMAGES).items()
    }
    if (keep := Comparison.of(call).keep) is not None:
        images = {k: jnp.where(keep, a, jax.lax.stop_gradient(a)) for k, a in images.items()}
    return call.with_operands(images).with_reading(channels=tuple(range(call.layout.channels)))


@metric
def _mean(call: Call[Any]) -> jax.Array:
    return measure(call, Mean(first))[0]


def _shared_between_shards(fillers: Arrays, any_counts: jax.Array) -> tuple[Arrays, jax.Array]:
    """Within `shard_map`, a shard in which nothing counts takes the pairs of another."""
    if not (axes := tuple(sorted(jax.typeof(any_counts).manual_axis_type.varying))):
        return fillers, any_counts
    index = jax.lax.axis_index(axes)
    giver = jax.lax.pmax(jnp.where(any_counts, index, -1), axes)
    given = [jax.lax.psum(jnp.where(index == giver, one, 0), axes) for one in fillers]
    return [jnp.where(any_counts, *pair) for pair in zip(fillers, given, strict=True)], giver >= 0


@standard_promotion()
def _filled(call: Call[Any]) -> tuple[list[jax.Array], jax.Array]:
    """The images with a pair that counts in each dropped place, and whether any pair does."""
    keep = Comparison.of(call).keep
    assert keep is not None
    fillers, any_counts = _shared_between_shards(stand_ins(call), keep.any())
    pairs = zip(call.images, fillers, strict=True)
    return [call.in_given_layout(jnp.where(keep, *pair)) for pair in pairs], any_counts


def _terms(fn: Formula, call: Call[Any]) -> Any:
    """Such that no dropped value can reach a gradient.

    That of a parameter which `fn` closes over sums over the dropped places too, and 0 times NaN is
    NaN. So those places get a pair that counts, at which `fn` has to be regular anyway.
    """
    images = list(map(call.in_given_layout, call.images))
    # An eager call has no gradient, and looking for parameters would take most of its time.
    if not call.named("mask", "weights") or get_opaque_trace_state() == _EAGER:
        return fn(*images)
    # A new function each time, since JAX would remember what `fn` last closed over.
    closed, parameters = jax.closure_convert(lambda x, ref: fn(x, ref), *images)
    if not parameters:
        return fn(*images)
    images, any_counts = _filled(call)
    # If no pair counts, the parameters are cut off.
    return closed(
        *images, *(jnp.where(any_counts, p, jax.lax.stop_gradient(p)) for p in parameters)
    )


def mean_of(fn: Formula, arguments: Arguments) -> jax.Array:
    call = _as_the_function_sees_it(arguments)
    terms, shape = _terms(fn, call), call.images[0].shape
    if not isinstance(terms, jax.Array) or jnp.iscomplexobj(terms):
        raise TypeError(f"mean_of: fn must return one real array, got {terms!r}")
    if terms.shape != (given := call.batch + call.layout.size if call.reading.grey else shape):
        raise ValueError(
            f"mean_of: fn made shape {terms.shape} from {given}; it must be elementwise, "
            "and leave the mean to mean_of"
        )
    terms = jnp.expand_dims(terms, call.layout.channel_axis) if call.reading.grey else terms
    dtype = result_dtype(terms.dtype) if terms.dtype.itemsize == 8 else call.reading.result_dtype
    return _mean(call.without("ref").with_operands({"x": terms}).with_reading(result_dtype=dtype))
