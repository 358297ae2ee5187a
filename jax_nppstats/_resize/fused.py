"""Resizing by the kernel in csrc/resize."""

import jax
import jax.numpy as jnp
import numpy as np

from jax_nppstats._custom_call import custom_call
from jax_nppstats._images import Layout
from jax_nppstats._resize.taps import Request, Taps

_TYPES = ("uint8", "int8", "uint16", "int16", "float16", "bfloat16", "float32")
_MAX_ROW_VALUES = 2**29 - 1


def serves(image: jax.Array, request: Request) -> bool:
    channels = Layout.of(image.shape, request.planar).channels
    row = max(request.source[1], request.target[1]) * channels
    return image.dtype.name in _TYPES and row <= _MAX_ROW_VALUES


def _table(taps: Taps, batch_rank: int) -> jax.Array:
    """A row of the kernel's `Tap` for each output pixel."""
    share = taps.share.astype(np.float32).view(np.int32)
    table = np.stack([taps.first, taps.second, share, np.zeros_like(share)], -1)
    return jnp.asarray(table.reshape((1,) * batch_rank + table.shape))


def resize(image: jax.Array, batch_rank: int, request: Request) -> jax.Array:
    layout = Layout.of(image.shape, request.planar).resized(request.target)
    return custom_call(
        "nppstats_resize",
        [image, _table(request.taps(0), batch_rank), _table(request.taps(1), batch_rank)],
        [jax.ShapeDtypeStruct(layout.shape, image.dtype)],
        batch_rank=batch_rank,
        planar=request.planar,
        fills=request.fill is not None,
        fill=request.fill or 0.0,
    )[0]
