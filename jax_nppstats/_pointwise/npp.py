"""The pointwise metrics from NPP, with its faults corrected."""

import collections
import dataclasses
import math
from collections.abc import Iterable

import jax
import jax.numpy as jnp

from jax_nppstats._images import convert
from jax_nppstats._npp_call import call_npp
from jax_nppstats._pointwise import npp_plan
from jax_nppstats._pointwise.metrics import METRICS
from jax_nppstats._pointwise.npp_plan import Reading, View
from jax_nppstats._pointwise.request import Call
from jax_nppstats._pointwise.statistics import Statistic, take
from jax_nppstats._primitive import is_static

_ZERO_REFERENCE = 3.4028e38  # NormRel gives the largest float32 for x / 0.


@dataclasses.dataclass(frozen=True)
class _Plan:
    """How to get one metric.

    Attributes:
      readings: One for each statistic; for NormRel, one that stands for both.
      witnesses: What shows that a reading is wrong. For floats it is a sum, since NPP's maxima and
        quotients skip NaN; for integers the reference's norm, since NormRel takes 0 for 1.
    """

    readings: dict[Statistic, Reading]
    witnesses: dict[Statistic, Reading]


def _namesake(call: Call, name: str) -> Reading | None:
    request, family = call.request, METRICS[name].npp
    # Quotients and logarithms of single channels cannot be pooled.
    pools = not request.per_channel and len(request.channels) > 1
    if family == "PSNR" and (pools or not request.default_range):
        family = "MSE"
    if family is None or (pools and family.startswith("NormRel")):
        return None
    return npp_plan.namesake(call, family)


def _plan(call: Call, name: str) -> _Plan | None:
    statistics = METRICS[name].statistics
    first, namesake = statistics[0], _namesake(call, name)
    found = {first: namesake} if namesake else {s: npp_plan.cheapest(call, s) for s in statistics}
    readings = {statistic: reading for statistic, reading in found.items() if reading}
    if len(readings) < len(found):
        return None
    family = readings[first].family
    if not jnp.issubdtype(call.dtype, jnp.inexact):
        witness = statistics[1] if family.startswith("NormRel") else None
    elif any(word in family for word in ("Inf", "Maximum", "Rel")):
        witness = Statistic("reference" if first.source == "reference" else "difference", "sum")
    else:
        witness = None
    if witness is None:
        return _Plan(readings, {})
    reading = npp_plan.cheapest(call, witness)
    return _Plan(readings, {witness: reading}) if reading else None


def refusal(call: Call) -> str | None:
    """Why NPP cannot serve a call, if it cannot."""
    if not is_static([call.layout.pixels]):
        return "needs a height and width that are not symbolic"
    kind = f"{'ComplexPairs of ' * call.layout.pairs}{call.dtype}"
    for name in call.request.metrics:
        if not npp_plan.has_type(call) or _plan(call, name) is None:
            return (
                f"has no function that gives {name} of {kind} images of "
                f"{call.layout.height}x{call.layout.width} (it serves every metric for 8- and "
                "16-bit types and float32, with rows under 2 GiB and one side under 65536)"
            )
    return None


def _operand(call: Call, view: View, image: jax.Array) -> jax.Array:
    layout = call.layout
    if view.copy:
        channel_axis = layout.channel_axis - layout.pairs
        image = take(image, call.request.channels, channel_axis)
        if call.keep is not None:
            keep = call.keep[..., None] if layout.pairs else call.keep
            image = jnp.where(keep, image, jnp.zeros((), image.dtype))
        image = jnp.moveaxis(image, channel_axis, call.batch_rank)
    if view.copy == "components" and not layout.pairs:
        image = jnp.stack([image.real, image.imag], -1)
    pairs = layout.pairs and view.copy != "components"
    shape = (*view.shape[:3], view.shape[3] * (1 + pairs))
    return convert(image, view.dtype).reshape(image.shape[: call.batch_rank] + shape)


def _run(call: Call, readings: Iterable[Reading]) -> dict[Reading, jax.Array]:
    """One custom call for each view. The last axis of a result has the wanted channels."""
    by_view = collections.defaultdict(list)
    for reading in dict.fromkeys(readings):
        by_view[reading.view].append(reading)
    results = {}
    for view, group in by_view.items():
        operands = [_operand(call, view, image) for image in call.images]
        if view.against_zero:
            ref = operands[-1]
            operands = [jnp.zeros((1,) * call.batch_rank + ref.shape[-4:], ref.dtype), ref]
        if view.masked and call.mask is not None:
            operands.append(call.mask.reshape(call.mask.shape[:-2] + view.shape[1:3]))
        functions = {
            r.symbol: jax.ShapeDtypeStruct(
                (r.values,), jnp.float32 if r.family in ("MSE", "PSNR") else jnp.float64
            )
            for r in group
        }
        outputs = call_npp(functions, operands, call.batch_rank, view.parts, masked=view.masked)
        for reading, output in zip(group, outputs, strict=True):
            values = output.astype(jnp.float64)
            values = values.reshape(*values.shape[:-2], len(view.parts) * reading.values)
            results[reading] = values if values.shape[-1] == 1 else take(values, view.picks)
    return results


def _total(call: Call, statistic: Statistic, reading: Reading, value: jax.Array) -> jax.Array:
    """The statistic behind a function's value. For NormRel, that of a reference of norm 1."""
    _, rows, columns, channels = reading.view.shape
    covered = math.prod([rows, columns, channels if reading.family.endswith("Error") else 1])
    # Maxima start from -0, or under an empty mask from the lowest double.
    value = jnp.where(value <= 0, 0, value)
    if reading.family.startswith("NormRel"):
        value = jnp.where(value >= _ZERO_REFERENCE, jnp.inf, value)
        if call.mask is not None and statistic.reduction == "max":
            value = jnp.where(call.count() == 0, 0, value)
    if reading.family == "PSNR":
        value = 255**2 * 10 ** (-value / 10)
    if reading.family.endswith("L2"):
        value = value * value
    elif not reading.family.startswith("Norm") and statistic.reduction != "max":
        value = value * covered
    return call.pool(statistic, value)


def _metric(call: Call, name: str, plan: _Plan, results: dict[Reading, jax.Array]) -> jax.Array:
    totals = {s: _total(call, s, r, results[r]) for s, r in plan.readings.items()}
    first, *others = METRICS[name].statistics
    for statistic, reading in plan.witnesses.items():
        witness = _total(call, statistic, reading, results[reading])
        if statistic in others and statistic.source == "reference":
            totals[statistic] = jnp.minimum(witness, 1)
        # An infinite difference makes its relative error inf / inf.
        spoilt = ~jnp.isfinite(witness) if first.source == "relative" else jnp.isnan(witness)
        totals[first] = jnp.where(spoilt, jnp.nan, totals[first])
    for statistic in others:
        totals.setdefault(statistic, jnp.ones(()))
    return call.evaluate(name, totals, call.count())


def compute(call: Call) -> list[jax.Array]:
    plans = {name: plan for name in call.request.metrics if (plan := _plan(call, name))}
    results = _run(
        call, (r for p in plans.values() for r in (*p.readings.values(), *p.witnesses.values()))
    )
    return [_metric(call, name, plans[name], results) for name in call.request.metrics]
