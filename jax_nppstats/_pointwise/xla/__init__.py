"""The pointwise statistics in plain JAX, for every platform, spelled as XLA runs them fastest."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jax_nppstats._pointwise.request import Call
from jax_nppstats._pointwise.statistics import Totals
from jax_nppstats._pointwise.xla import folded, joint, rows, separate, terms
from jax_nppstats._primitive import batch_shape, is_static

_FEW_PIXELS = 64
_MANY_CHANNELS = 16


def _separate_on_cuda(call: Call) -> bool:
    layout, statistics = call.layout, call.request.statistics
    if call.keeps_last_axis and not joint.slices_channels(call):
        return True  # XLA would store the terms of a joint loop that keeps this axis.
    if call.selects_channels:
        return False
    # The joint loop gives each image a warp, whose last steps a tiny image cannot pay for.
    is_tiny = is_static([layout.pixels]) and layout.pixels < _FEW_PIXELS
    if call.keeps_last_axis and is_tiny and (len(call.images) == 1 or len(statistics) > 2):
        return True
    if not jnp.issubdtype(call.dtype, jnp.inexact):
        return call.is_flat and all(separate.fits_32_bits(call, s) for s in statistics)
    if call.request.beside_gradient:
        return True
    return len(statistics) == 1 and (
        not call.keeps_last_axis or separate.first_axis(call) is not None
    )


def _folds_on_cpu(call: Call) -> bool:
    """The joint loop would walk through the images once for each channel."""
    has_many = call.keeps_last_axis and len(call.request.channels) >= _MANY_CHANNELS
    return has_many and is_static(call.layout.shape)


def _shares_its_reference(call: Call) -> bool:
    """Whether several images have the same reference, under the same mask."""
    of_reference = [call.images[-1], *([] if call.mask is None else [call.mask])]
    whole = batch_shape([call.images[0], *of_reference], call.batch_rank)
    return batch_shape(of_reference, call.batch_rank) != whole


def _vectorises_apart(call: Call) -> bool:
    """A CPU vectorises a loop along a run of values only if it has a single float sum."""
    sums = sorted(s.source for s in call.request.statistics if s.reduction != "max")
    has_runs = call.is_flat or call.layout.planar
    has_two = sums == ["difference", "reference"] and not terms.has_small_integers(call)
    return not call.cuda and has_runs and has_two


def _totals(call: Call, reduce: Callable[..., Totals]) -> Totals:
    images, statistics = [terms.widen(call, i) for i in call.images], call.request.statistics
    reference_apart = _shares_its_reference(call) or _vectorises_apart(call)
    apart = [s for s in statistics if s.source == "reference" and reference_apart]
    totals = reduce(call, [s for s in statistics if s not in apart], images)
    return totals | reduce(call, apart, images[-1:]) if apart else totals


def compute(call: Call) -> list[jax.Array]:
    if call.cuda:
        parts = [_totals(call, separate.totals if _separate_on_cuda(call) else joint.totals)]
    elif _folds_on_cpu(call):
        parts = [_totals(part, folded.totals) for part in rows.to_fold(call)]
    else:
        parts = [_totals(part, joint.totals) for part in rows.to_reduce(call)]
    totals = {s: s.merge(jnp.stack([part[s] for part in parts]), 0) for s in parts[0]}
    count = call.count()
    return [call.evaluate(name, totals, count) for name in call.request.metrics]
