"""The sums of `depth_errors` by the kernel in csrc/depth_errors."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from jax_nppstats._core import extension
from jax_nppstats._core.call import Call
from jax_nppstats._core.custom_call import custom_call
from jax_nppstats._core.shapes import is_static
from jax_nppstats._errors.depth import DEPTH_ERRORS
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.statistics import COUNT, Totals

_SUMS = (*dict.fromkeys(s for moment, _ in DEPTH_ERRORS.values() for s in moment.statistics), COUNT)
_LEAST_VALUES = 2048  # Each image gets a block of threads.


def refusal(call: Call[Any]) -> str | None:
    """Why the kernel cannot serve a call, if it cannot."""
    if call.reading.function != "depth_errors":
        return "does not have this function"
    if any(image.dtype != jnp.float32 for image in call.images):
        return f"takes float32 images, not {' and '.join(a.dtype.name for a in call.images)}"
    comparison = Comparison.of(call)
    if "weights" in call.operands or comparison.selects_channels or comparison.separates_channels:
        return "takes no pixel_weights, and pools all channels"
    return None if is_static(call.layout.shape) else "needs an image size that is not symbolic"


def beats_xla(call: Call[Any]) -> bool:
    shape, mask = call.layout.shape, call.mask
    takes_mask = mask is None or (mask.dtype == bool and mask.shape[call.batch_rank :] == shape)
    return call.reads_stored and takes_mask and math.prod(shape) >= _LEAST_VALUES


def totals(call: Call[Any]) -> Totals:
    shape, rank = call.layout.shape, call.batch_rank
    values = math.prod(shape)
    operands = [image.reshape(*image.shape[:rank], 1, 1, values, 1) for image in call.images]
    if call.mask is not None:
        batch = call.mask.shape[:rank]
        keep = jnp.broadcast_to(call.mask.astype(bool), batch + shape)
        operands.append(keep.reshape(*batch, 1, values))
    chunks = math.ceil(values / extension.kernels().DEPTH_CHUNK_VALUES)
    (by_chunk,) = custom_call(
        "nppstats_depth_errors",
        operands,
        [jax.ShapeDtypeStruct((chunks, len(_SUMS)), jnp.float64)],
        batch_rank=rank,
        masked=call.mask is not None,
    )
    return dict(zip(_SUMS, jnp.split(by_chunk.sum(-2), len(_SUMS), -1), strict=True))
