"""The pointwise statistics in plain JAX, for every platform, spelled as XLA runs them fastest."""

import jax
import jax.numpy as jnp

from jax_nppstats._pointwise.request import Call
from jax_nppstats._pointwise.statistics import Totals
from jax_nppstats._pointwise.xla import joint, rows, separate, terms
from jax_nppstats._primitive import batch_shape, is_static

_FEW_PIXELS = 64


def _prefers_separate(call: Call) -> bool:
    layout, statistics = call.layout, call.request.statistics
    keeps_last_axis = call.separates_channels and not layout.planar
    if keeps_last_axis and not joint.slices_channels(call):
        return True  # XLA would store the terms of a joint loop that keeps this axis.
    if call.selects_channels:
        return False
    if not jnp.issubdtype(call.dtype, jnp.inexact):
        return call.is_flat and all(separate.fits_32_bits(call, s) for s in statistics)
    if call.request.beside_gradient:
        return True
    # The joint loop gives each image a warp, which one tiny image cannot keep busy.
    is_tiny = len(call.images) == 1 and is_static([layout.pixels]) and layout.pixels < _FEW_PIXELS
    return len(statistics) == 1 and (
        not keeps_last_axis or separate.first_axis(call) is not None or is_tiny
    )


def _shares_its_reference(call: Call) -> bool:
    """Whether several images have the same reference, under the same mask."""
    of_reference = [call.images[-1], *([] if call.mask is None else [call.mask])]
    whole = batch_shape([call.images[0], *of_reference], call.batch_rank)
    return batch_shape(of_reference, call.batch_rank) != whole


def _totals(call: Call) -> Totals:
    reduce = separate.totals if call.cuda and _prefers_separate(call) else joint.totals
    images, statistics = [terms.widen(call, i) for i in call.images], call.request.statistics
    shared = [s for s in statistics if s.source == "reference" and _shares_its_reference(call)]
    totals = reduce(call, [s for s in statistics if s not in shared], images)
    return totals | reduce(call, shared, images[-1:]) if shared else totals


def compute(call: Call) -> list[jax.Array]:
    parts = [_totals(part) for part in rows.recut(call)]
    totals = {s: s.merge(jnp.stack([part[s] for part in parts]), 0) for s in parts[0]}
    count = call.count()
    return [call.evaluate(name, totals, count) for name in call.request.metrics]
