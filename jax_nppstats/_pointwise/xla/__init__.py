"""The pointwise statistics in plain JAX, for every platform, spelled as XLA runs them fastest."""

import collections
from collections.abc import Callable, Sequence
from types import ModuleType

import jax
import jax.numpy as jnp

from jax_nppstats._core.shapes import batch_shape, is_static
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.statistics import Statistic, Totals, Values
from jax_nppstats._pointwise.terms import widen
from jax_nppstats._pointwise.xla import folded, joint, rows, separate, windows

_FEW_PIXELS = 64
_MANY_CHANNELS = 16


def _separate_on_cuda(call: Comparison, statistics: Sequence[Statistic]) -> bool:
    layout = call.layout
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


def _spelling_on_cuda(call: Comparison, statistics: Sequence[Statistic]) -> ModuleType:
    if not _separate_on_cuda(call, statistics):
        return joint
    return windows if windows.suit(call, statistics) else separate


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
    sums = collections.Counter(s.term for s in call.settings.statistics if s.reduction != "max")
    has_runs = call.is_flat or call.layout.planar
    has_two = sums == {"difference": 1, "reference": 1} and not call.has_small_integers
    return not call.on_cuda and has_runs and has_two


def _totals(
    call: Comparison, statistics: Sequence[Statistic], reduce: Callable[..., Totals]
) -> Totals:
    images = [widen(image, call.dtype, call.layout.pairs) for image in call.images]
    values = Values(images[0], images[-1], call.keep, call.weights)
    reference_apart = _shares_its_reference(call) or _vectorises_apart(call)
    apart = [s for s in statistics if s.term == "reference" and reference_apart]
    totals = reduce(call, [s for s in statistics if s not in apart], values)
    return totals | reduce(call, apart, values._replace(x=values.ref)) if apart else totals


def totals(call: Comparison, statistics: Sequence[Statistic]) -> Totals:
    if call.on_cuda:
        parts, spelling = [call], _spelling_on_cuda(call, statistics)
    elif _folds_on_cpu(call):
        parts, spelling = rows.to_fold(call), folded
    else:
        parts, spelling = rows.to_reduce(call), joint
    each = [_totals(part, statistics, spelling.totals) for part in parts]
    return {s: s.merge(jnp.stack([part[s] for part in each]), 0) for s in statistics}


def compute(call: Comparison) -> list[jax.Array]:
    # A count of weights or of single values comes with the rest, or they would be read twice.
    settings = call.settings
    counts_along = call.treats_values_apart and not call.counts_first
    found = totals(call, settings.needed if counts_along else settings.statistics)
    return [call.evaluate(name, found) for name in settings.metrics]
