"""The pointwise statistics in plain JAX, for every platform, spelled as XLA runs them fastest."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jax_nppstats._core.shapes import batch_shape, is_static
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.statistics import Statistic, Totals, Values
from jax_nppstats._pointwise.terms import widen
from jax_nppstats._pointwise.xla import folded, joint, rows, separate

_FEW_PIXELS = 64
_MANY_CHANNELS = 16


def _statistics(call: Comparison) -> tuple[Statistic, ...]:
    """A count of weights or of single values comes with the rest, or they would be read twice."""
    return call.settings.needed if call.treats_values_apart else call.settings.statistics


def _separate_on_cuda(call: Comparison) -> bool:
    layout, statistics = call.layout, _statistics(call)
    if call.keeps_last_axis and not joint.slices_channels(call):
        return True  # XLA would store the terms of a joint loop that keeps this axis.
    if call.selects_channels:
        return False
    # The joint loop gives each image a warp, whose last steps a tiny image cannot pay for.
    is_tiny = is_static([layout.pixels]) and layout.pixels < _FEW_PIXELS
    if call.keeps_last_axis and is_tiny and (len(call.images) == 1 or len(statistics) > 2):
        return True
    first, *others = call.settings.statistics
    is_alone = not others and "weights" not in call.operands
    is_inexact = jnp.issubdtype(call.dtype, jnp.inexact)
    has_float_terms = is_inexact or first.term == "relative"
    if call.keeps_last_axis and is_alone and has_float_terms and separate.first_axes(call):
        return True
    if not is_inexact:
        return call.is_flat and all(separate.fits_32_bits(call, s) for s in statistics)
    return call.settings.shares_gradients_pass or (
        len(statistics) == 1 and not call.keeps_last_axis
    )


def _folds_on_cpu(call: Comparison) -> bool:
    """The joint loop would walk through the images once for each channel."""
    has_many = call.keeps_last_axis and len(call.channels) >= _MANY_CHANNELS
    return has_many and is_static(call.layout.shape)


def _shares_its_reference(call: Comparison) -> bool:
    """Whether several images have the same reference, under the same mask and weights."""
    of_reference = call.named("ref", "mask", "weights").values()
    whole = batch_shape([call.images[0], *of_reference], call.batch_rank)
    return batch_shape(of_reference, call.batch_rank) != whole


def _vectorises_apart(call: Comparison) -> bool:
    """A CPU vectorises a loop along a run of values only if it has a single float sum."""
    sums = sorted(s.term for s in call.settings.statistics if s.reduction != "max")
    has_runs = call.is_flat or call.layout.planar
    has_two = sums == ["difference", "reference"] and not call.has_small_integers
    return not call.on_cuda and has_runs and has_two


def _totals(call: Comparison, reduce: Callable[..., Totals]) -> Totals:
    images = [widen(image, call.dtype, call.layout.pairs) for image in call.images]
    values, statistics = Values(images[0], images[-1], call.keep, call.weights), _statistics(call)
    reference_apart = _shares_its_reference(call) or _vectorises_apart(call)
    apart = [s for s in statistics if s.term == "reference" and reference_apart]
    totals = reduce(call, [s for s in statistics if s not in apart], values)
    return totals | reduce(call, apart, values._replace(x=values.ref)) if apart else totals


def compute(call: Comparison) -> list[jax.Array]:
    if call.on_cuda:
        parts = [_totals(call, separate.totals if _separate_on_cuda(call) else joint.totals)]
    elif _folds_on_cpu(call):
        parts = [_totals(part, folded.totals) for part in rows.to_fold(call)]
    else:
        parts = [_totals(part, joint.totals) for part in rows.to_reduce(call)]
    totals = {s: s.merge(jnp.stack([part[s] for part in parts]), 0) for s in parts[0]}
    return [call.evaluate(name, totals) for name in call.settings.metrics]
