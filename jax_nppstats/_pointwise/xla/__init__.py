"""The pointwise statistics in plain JAX, for every platform, spelled as XLA runs them fastest."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jax_nppstats._pointwise.request import Call
from jax_nppstats._pointwise.statistics import Totals
from jax_nppstats._pointwise.xla import joint, rows, separate, terms
from jax_nppstats._primitive import batch_shape, is_static

_FEW_PIXELS = 64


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


def _separate_on_cpu(call: Call) -> bool:
    """The library that XLA hands plain sums to is fast across channels, for the terms it knows."""
    statistics = call.request.statistics
    if not rows.keeps_many_channels(call) or any(s.reduction == "max" for s in statistics):
        return False
    is_relative = all(s.source == "relative" for s in statistics)
    return jnp.issubdtype(call.dtype, jnp.floating) and (is_relative or not call.request.masked)


def _shares_its_reference(call: Call) -> bool:
    """Whether several images have the same reference, under the same mask."""
    of_reference = [call.images[-1], *([] if call.mask is None else [call.mask])]
    whole = batch_shape([call.images[0], *of_reference], call.batch_rank)
    return batch_shape(of_reference, call.batch_rank) != whole


def _totals(call: Call, reduce: Callable[..., Totals]) -> Totals:
    images, statistics = [terms.widen(call, i) for i in call.images], call.request.statistics
    shared = [s for s in statistics if s.source == "reference" and _shares_its_reference(call)]
    totals = reduce(call, [s for s in statistics if s not in shared], images)
    return totals | reduce(call, shared, images[-1:]) if shared else totals


def compute(call: Call) -> list[jax.Array]:
    if _separate_on_cuda(call) if call.cuda else _separate_on_cpu(call):
        parts = [_totals(call, separate.totals)]
    else:
        parts = [_totals(part, joint.totals) for part in rows.recut(call)]
    totals = {s: s.merge(jnp.stack([part[s] for part in parts]), 0) for s in parts[0]}
    count = call.count()
    return [call.evaluate(name, totals, count) for name in call.request.metrics]
