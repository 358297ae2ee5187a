"""The JVP of the pointwise primitives. Its tangent is plain JAX, from which the rest follows."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad

from jax_nppstats._images import common_dtype, convert
from jax_nppstats._pointwise.metrics import DECIBELS, METRICS
from jax_nppstats._pointwise.request import Call, Request
from jax_nppstats._pointwise.slopes import Slopes
from jax_nppstats._pointwise.statistics import take
from jax_nppstats._primitive import bind, spread_like, standard_promotion


def _settled(operands: Sequence[jax.Array], request: Request) -> list[jax.Array]:
    """A maximum's gradient looks for the pixels that equal it, so both must read the same bits.

    XLA would otherwise make the images afresh for each, and may round them differently.
    """
    has_maximum = any(statistic.reduction == "max" for statistic in request.statistics)
    images = operands[: request.images]
    return [
        *(map(jax.lax.optimization_barrier, images) if has_maximum else images),
        *operands[request.images :],
    ]


def jvp(
    primitive: Primitive,
    operands: Sequence[jax.Array],
    tangents: Sequence[Any],
    *,
    batch_rank: int,
    request: Request,
) -> tuple[list[jax.Array], list[Any]]:
    metrics = [METRICS[name] for name in request.metrics]
    names = tuple(dict.fromkeys([*request.metrics, *(h for m in metrics for h in m.helpers)]))
    moving = [None if isinstance(tangent, ad.Zero) else tangent for tangent in tangents]
    by_divisor = any(m.divisor for m in metrics) and moving[1] is not None  # That needs the value.
    alike = len({m.statistics for m in metrics}) == 1
    one_pass = alike and all(m.local for m in metrics) and not by_divisor
    extended = dataclasses.replace(request, metrics=names, beside_gradient=one_pass)
    outputs = bind(primitive, *_settled(operands, request), batch_rank=batch_rank, request=extended)
    values = dict(zip(names, outputs, strict=True))

    # Recomputed on the way back, so that nothing of an image's size is kept but the images.
    tangent_of = jax.checkpoint(
        functools.partial(_tangents, batch_rank, request), prevent_cse=False
    )
    return outputs[: len(metrics)], tangent_of(list(operands), moving, values)


@standard_promotion()
def _tangents(
    batch_rank: int,
    request: Request,
    operands: Sequence[jax.Array],
    tangents: Sequence[jax.Array | None],
    values: dict[str, jax.Array],
) -> list[jax.Array]:
    call = Call(_settled(operands, request), batch_rank, request)
    axes = call.layout.pixel_axes if request.per_channel else (-3, -2, -1)
    count = jnp.expand_dims(call.count(request.result_dtype), call.layout.pixel_axes)
    images_move = any(tangent is not None for tangent in tangents[: request.images])
    slopes = images_move and _slopes(call, tangents, count, axes, values[request.metrics[0]])

    results = []
    for name in request.metrics:
        metric, value = METRICS[name], values[name]
        result = jnp.zeros_like(value)
        if slopes:
            helpers = [jnp.expand_dims(values[helper], axes) for helper in metric.helpers]
            result += jnp.squeeze(metric.tangent(slopes, *helpers), axes)
        if name == "psnr" and call.data_range is not None and tangents[-1] is not None:
            slope = DECIBELS * tangents[-1] / call.data_range
            counts = jnp.squeeze(count > 0, axes)
            result += jnp.where(counts, slope[..., None] if request.per_channel else slope, 0)
        # A local metric's gradient must not wait for its value.
        if not metric.local:
            result = jnp.where(jnp.isinf(value), 0, result)
        elif metric.divisor:
            result = jnp.where(values[metric.divisor] == 0, 0, result)
        results.append(result)
    return results


def _slopes(
    call: Call,
    tangents: Sequence[jax.Array | None],
    count: jax.Array,
    axes: tuple[int, ...],
    value: jax.Array,
) -> Slopes:
    dtype = common_dtype([*call.images, value])

    def prepare(image: jax.Array | None, widen: Callable[..., jax.Array] = convert) -> jax.Array:
        if image is None:
            return jnp.zeros((1,) * call.images[0].ndim, dtype)
        image = spread_like(image, value, call.batch_rank)
        image = widen(take(image, call.request.channels, call.layout.channel_axis), dtype)
        return image if call.keep is None else jnp.where(call.keep, image, 0)

    last = call.request.images - 1
    x, ref = prepare(call.images[0]), prepare(call.images[last])
    dx, dref = (prepare(tangents[k], jnp.astype) for k in (0, last))
    return Slopes(x, ref, dx, dref, count, axes)
