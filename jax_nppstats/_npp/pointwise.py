"""The pointwise metrics from NPP, with its faults corrected."""

import collections
import dataclasses
import math
from collections.abc import Iterable

import jax
import jax.numpy as jnp

from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.shapes import is_static, take
from jax_nppstats._npp import plan as npp_plan
from jax_nppstats._npp.call import NO_CROP, call_npp
from jax_nppstats._npp.plan import Function, View
from jax_nppstats._pointwise.comparison import WHOLE_PIXELS_ONLY, Comparison
from jax_nppstats._pointwise.metrics import METRICS
from jax_nppstats._pointwise.statistics import COUNT, Statistic

_ZERO_REFERENCE = 3.4028e38  # NormRel gives the largest float32 for x / 0.


@dataclasses.dataclass(frozen=True)
class _Plan:
    """How to get one metric.

    Attributes:
      functions: One for each statistic; for NormRel, one that stands for both.
      cross_checks: What shows that a function is wrong. For floats it is a sum, since NPP's maxima
        and quotients skip NaN; for integers the reference's norm, since NormRel takes 0 for 1.
    """

    functions: dict[Statistic, Function]
    cross_checks: dict[Statistic, Function]


def _statistics(name: str) -> list[Statistic]:
    return [statistic for statistic in METRICS[name].statistics if statistic != COUNT]


def _of_same_meaning(call: Comparison, name: str) -> Function | None:
    family = npp_plan.SAME_MEANING.get(name)
    # Quotients and logarithms of single channels cannot be pooled.
    pools = not call.reading.per_channel and len(call.channels) > 1
    # Other metrics can share the MSE.
    if family == "PSNR" and (pools or "span" in call.operands or len(call.settings.metrics) > 1):
        family = "MSE"
    if family is None or (pools and family.startswith("NormRel")):
        return None
    return npp_plan.in_place(call, family)


def _plan(call: Comparison, name: str) -> _Plan | None:
    statistics = _statistics(name)
    first, direct = statistics[0], _of_same_meaning(call, name)
    found = {first: direct} if direct else {s: npp_plan.cheapest(call, s) for s in statistics}
    functions = {statistic: function for statistic, function in found.items() if function}
    if len(functions) < len(found):
        return None
    family = functions[first].family
    if not jnp.issubdtype(call.dtype, jnp.inexact):
        cross_check = statistics[1] if family.startswith("NormRel") else None
    elif any(word in family for word in ("Inf", "Maximum", "Rel")):
        cross_check = Statistic("reference" if first.term == "reference" else "difference", "sum")
    else:
        cross_check = None
    if cross_check is None:
        return _Plan(functions, {})
    function = npp_plan.cheapest(call, cross_check)
    return _Plan(functions, {cross_check: function}) if function else None


def refusal(call: Comparison) -> str | None:
    """Why NPP cannot serve a call, if it cannot."""
    if call.treats_values_apart:
        return WHOLE_PIXELS_ONLY
    if not is_static([call.layout.pixels]):
        return "needs a height and width that are not symbolic"
    kind = f"{'ComplexPairs of ' * call.layout.pairs}{call.dtype}"
    for name in call.settings.metrics:
        if not npp_plan.has_type(call) or _plan(call, name) is None:
            return (
                f"has no function that gives {name} of {kind} images of "
                f"{call.layout.height}x{call.layout.width} (it serves every metric for 8- and "
                "16-bit types and float32, with rows under 2 GiB and one side under 65536)"
            )
    return None


def _operand(call: Comparison, view: View, image: jax.Array) -> jax.Array:
    layout = call.layout
    if view.copy:
        channel_axis = layout.channel_axis - layout.pairs
        image = take(image, call.channels, channel_axis)
        if call.keep is not None:
            keep = call.keep[..., None] if layout.pairs else call.keep
            image = jnp.where(keep, image, jnp.zeros((), image.dtype))
        image = jnp.moveaxis(image, channel_axis, call.batch_rank)
    if view.copy == "components" and not layout.pairs:
        image = jnp.stack([image.real, image.imag], -1)
    pairs = layout.pairs and view.copy != "components"
    shape = (*view.stored_shape[:3], view.shape[3] * (1 + pairs))
    return convert(image, view.dtype).reshape(image.shape[: call.batch_rank] + shape)


def _run(call: Comparison, functions: Iterable[Function]) -> dict[Function, jax.Array]:
    """One custom call for each view and kind. The last axis of a result has the wanted channels."""
    by_view = collections.defaultdict(list)
    for function in dict.fromkeys(functions):
        by_view[function.view, function.takes_batch].append(function)
    results = {}
    for (view, _), group in by_view.items():
        source = call.uncropped if call.uncropped and view.crop != NO_CROP else call
        operands = [_operand(source, view, image) for image in source.images]
        if view.against_zero:
            ref = operands[-1]
            operands = [jnp.zeros((1,) * call.batch_rank + ref.shape[-4:], ref.dtype), ref]
        if view.masked and source.mask is not None:
            operands.append(source.mask.reshape(source.mask.shape[:-3] + view.stored_shape[1:3]))
        types = {
            r.symbol: jax.ShapeDtypeStruct(
                (r.values,), jnp.float32 if r.family in ("MSE", "PSNR") else jnp.float64
            )
            for r in group
        }
        outputs = call_npp(
            types, operands, call.batch_rank, view.parts, view.masked, crop=view.crop
        )
        for function, output in zip(group, outputs, strict=True):
            values = output.astype(jnp.float64)
            values = values.reshape(*values.shape[:-2], len(view.parts) * function.values)
            results[function] = values if values.shape[-1] == 1 else take(values, view.picks)
    return results


def _total(
    call: Comparison, statistic: Statistic, function: Function, value: jax.Array
) -> jax.Array:
    """The statistic behind a function's value. For NormRel, that of a reference of norm 1."""
    _, rows, columns, channels = function.view.shape
    covered = math.prod([rows, columns, channels if function.family.endswith("Error") else 1])
    # Maxima start from -0, or under an empty mask from the lowest double.
    value = jnp.where(value <= 0, 0, value)
    if function.family.startswith("NormRel"):
        value = jnp.where(value >= _ZERO_REFERENCE, jnp.inf, value)
        if call.mask is not None and statistic.reduction == "max":
            value = jnp.where(call.count() == 0, 0, value)
    if function.family == "PSNR":
        value = 255**2 * 10 ** (-value / 10)
    if function.family.endswith("L2"):
        value = value * value
    elif not function.family.startswith("Norm") and statistic.reduction != "max":
        value = value * covered
    return call.pool(statistic, value)


def _metric(
    call: Comparison, name: str, plan: _Plan, results: dict[Function, jax.Array]
) -> jax.Array:
    totals = {s: _total(call, s, r, results[r]) for s, r in plan.functions.items()}
    first, *others = _statistics(name)
    for statistic, function in plan.cross_checks.items():
        cross_check = _total(call, statistic, function, results[function])
        if statistic in others and statistic.term == "reference":
            totals[statistic] = jnp.minimum(cross_check, 1)
        # An infinite difference makes its relative error inf / inf.
        spoilt = ~jnp.isfinite(cross_check) if first.term == "relative" else jnp.isnan(cross_check)
        totals[first] = jnp.where(spoilt, jnp.nan, totals[first])
    for statistic in others:
        totals.setdefault(statistic, jnp.ones(()))
    return call.evaluate(name, totals)


def compute(call: Comparison) -> list[jax.Array]:
    plans = {name: plan for name in call.settings.metrics if (plan := _plan(call, name))}
    results = _run(
        call, (r for p in plans.values() for r in (*p.functions.values(), *p.cross_checks.values()))
    )
    return [_metric(call, name, plans[name], results) for name in call.settings.metrics]
