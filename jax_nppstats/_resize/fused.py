"""Resizing by the kernels in csrc/resize."""

import jax
import jax.numpy as jnp
import numpy as np

from jax_nppstats._custom_call import custom_call
from jax_nppstats._images import Layout
from jax_nppstats._resize.taps import Request

_TYPES = ("uint8", "int8", "uint16", "int16", "float16", "bfloat16", "float32")
_MAX_ENLARGEMENT = 4
_MAX_ROW_VALUES = 2**29 - 1


def serves(image: jax.Array, request: Request) -> bool:
    # The kernel's gradient is one loop over all readers of a pixel; XLA takes the axes in turn.
    if request.transposed and any(
        m > _MAX_ENLARGEMENT * n for n, m in zip(request.source, request.target, strict=True)
    ):
        return False
    channels = Layout.of(image.shape, request.planar).channels
    row = max(request.source[1], request.target[1]) * channels
    # XLA is at the memory limit when it only has to pick whole words.
    if request.method == "nearest" and not request.transposed and image.dtype.itemsize >= 4:
        return False
    return image.dtype.name in _TYPES and row <= _MAX_ROW_VALUES


def _table(batch_rank: int, *columns: np.ndarray) -> jax.Array:
    """An array of the kernels' structs, whose members are ints and floats."""
    words = [c.astype(np.float32).view(np.int32) if c.dtype.kind == "f" else c for c in columns]
    table = np.stack(words, -1)
    return jnp.asarray(table.reshape((1,) * batch_rank + (len(table), -1)))


def compute(image: jax.Array, batch_rank: int, request: Request) -> jax.Array:
    tables = []
    for axis in (0, 1):
        taps = request.taps(axis)
        if request.transposed:
            tables.append(_table(batch_rank, *taps.transposed(request.source[axis])))
        else:
            tables.append(_table(batch_rank, *taps, np.zeros_like(taps.first)))
    return custom_call(
        "nppstats_resize",
        [image, *tables],
        [request.result_of(image)],
        batch_rank=batch_rank,
        planar=request.planar,
        operation="transpose" if request.transposed else request.method,
        fills=request.fill is not None,
        fill=request.fill or 0.0,
    )[0]
