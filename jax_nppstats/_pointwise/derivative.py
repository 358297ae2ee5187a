"""The JVP of the pointwise primitives. Its tangent is plain JAX, from which the rest follows."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jax_nppstats._core.call import IMAGES, Call
from jax_nppstats._core.dtypes import common_dtype, convert
from jax_nppstats._core.primitive import Arrays, Named, Operation, standard_promotion
from jax_nppstats._core.sharding import split_like
from jax_nppstats._core.storage import stored
from jax_nppstats._pointwise import terms
from jax_nppstats._pointwise.comparison import Comparison, Settings
from jax_nppstats._pointwise.metrics import METRICS, NORM_NAMES
from jax_nppstats._pointwise.slopes import Slopes, divide_tangent
from jax_nppstats._pointwise.statistics import COUNT, Statistic


def _settled(call: Call[Settings]) -> Call[Settings]:
    """A maximum's gradient looks for the pixels that equal it, so both must read the same bits.

    XLA would otherwise make the images afresh for each, and may round them differently.
    """
    if all(statistic.reduction != "max" for statistic in call.settings.statistics):
        return call
    return call.with_operands(jax.tree.map(stored, call.named(*IMAGES)))


def beside_derivative(call: Call[Settings], tangents: Named) -> Call[Settings]:
    """The call for its metrics, and after them for those that their tangents need."""
    metrics = [METRICS[name] for name in call.settings.metrics]
    helpers = [helper for metric in metrics for helper in metric.helpers]
    if "weights" in tangents:
        helpers += [NORM_NAMES[statistic] for statistic in call.settings.statistics]
    names = tuple(dict.fromkeys([*call.settings.metrics, *helpers]))
    needs_value = "weights" in tangents or (any(m.divisor for m in metrics) and "ref" in tangents)
    alike = len({m.statistics[0] for m in metrics}) == len({m.divisor for m in metrics}) == 1
    one_pass = alike and all(m.is_one_pass for m in metrics) and not needs_value
    return _settled(call).replace(settings=Settings(names, one_pass))


def push(call: Call[Settings], tangents: Named, values: Named) -> tuple[Arrays, Arrays]:
    """The metrics and their tangents, from the results of that call."""

    # Recomputed on the way back, so that nothing of an image's size is kept but the images.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def changes(operands: Named, tangents: Named, values: Named) -> Arrays:
        return _tangents(_settled(call.replace(operands=operands)), tangents, values)

    return [values[k] for k in call.settings.metrics], changes(call.operands, tangents, values)


def jvp(operation: Operation, call: Call[Settings], tangents: Named) -> tuple[Arrays, Arrays]:
    wanted = beside_derivative(call, tangents)
    return push(
        call, tangents, dict(zip(wanted.settings.metrics, operation.bind(wanted), strict=True))
    )


def _read(call: Call[Settings], tangents: Named, result: jax.Array) -> tuple[Comparison, Named]:
    """The call as a backend sees it, and the tangents of those of its operands that have one."""
    split = functools.partial(split_like, result=result, batch_rank=call.batch_rank)
    operands, tangents = jax.tree.map(split, (call.operands, tangents))
    read = Comparison.read(call.replace(operands=operands))

    def reading(varied: Named) -> Named:
        return Comparison.read(call.replace(operands=operands | varied)).operands

    pushed = jax.jvp(reading, ({name: operands[name] for name in tangents},), (tangents,))[1]
    moved = {*tangents, *(IMAGES if {"low", "high"} & set(tangents) else ())}
    return read, {k: t for k, t in pushed.items() if k in moved and t.dtype != jax.dtypes.float0}


@standard_promotion()
def _tangents(given: Call[Settings], given_tangents: Named, values: Named) -> Arrays:
    first = values[given.settings.metrics[0]]
    call, tangents = _read(given, given_tangents, first)
    slopes = _slopes(call, tangents, first)

    def unreduced(name: str) -> jax.Array:
        return jnp.expand_dims(values[name], slopes.axes)

    @functools.cache
    def growth(statistic: Statistic) -> Any:
        if "weights" not in tangents or statistic.reduction == "max":
            return 0
        dweights = call.kept(tangents["weights"].astype(first.dtype))
        if statistic != COUNT:
            dweights = call.selected(dweights)
            return slopes.growth(statistic, unreduced(NORM_NAMES[statistic]), dweights)
        dcount = jnp.expand_dims(call.sum_of(dweights, first.dtype), call.layout.pixel_axes)
        return divide_tangent(dcount, slopes.count)

    results = []
    for name in call.settings.metrics:
        metric, value = METRICS[name], unreduced(name)
        result = jnp.zeros_like(value)
        if tangents.keys() & IMAGES:
            result += metric.tangent(slopes, *map(unreduced, metric.helpers))
        if "weights" in tangents or ("span" in tangents and metric.uses_range):
            growths = list(map(growth, metric.statistics))
            if metric.uses_range:
                growths.append(
                    call.selected(tangents["span"] / call.span) if "span" in tangents else 0
                )
            counts = slopes.count != 0
            result += jnp.where(counts, metric.growth(jnp.where(counts, value, 0), *growths), 0)
        # A one-pass metric's gradient must not wait for its value.
        if not metric.is_one_pass:
            result = jnp.where(jnp.isinf(value), 0, result)
        elif metric.divisor:
            result = jnp.where(unreduced(metric.divisor) == 0, 0, result)
        results.append(jnp.squeeze(result, slopes.axes))
    return results


def _slopes(call: Comparison, tangents: Named, result: jax.Array) -> Slopes:
    layout = call.layout
    images = [terms.widen(image, call.dtype, layout.pairs) for image in call.images]
    dtype = (
        common_dtype([*images, result]) if layout.pairs or call.dtype.kind == "c" else result.dtype
    )

    def counted(array: jax.Array | None, widen: Callable[..., jax.Array] = convert) -> jax.Array:
        if array is None:
            return jnp.zeros((1,) * images[0].ndim, dtype)
        array = widen(call.selected(array), dtype)
        return array if call.keep is None else jnp.where(call.selected(call.keep), array, 0)

    x, ref = counted(images[0]), counted(images[-1])
    return Slopes(
        x,
        ref,
        counted(terms.distance(images[0], images[-1])) if images[0].dtype.kind in "iu" else x - ref,
        dx=counted(tangents.get("x"), jnp.astype),
        dref=counted(tangents.get("ref"), jnp.astype),
        weights=None if call.weights is None else call.selected(call.weights).astype(result.dtype),
        count=jnp.expand_dims(call.count(result.dtype), layout.pixel_axes),
        axes=layout.pixel_axes if call.reading.per_channel else layout.axes,
    )
