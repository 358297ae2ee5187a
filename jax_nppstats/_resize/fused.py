"""Resizing by the kernels in csrc/resize."""

import jax
import jax.numpy as jnp
import numpy as np

from jax_nppstats._custom_call import custom_call
from jax_nppstats._resize.taps import Request

_TYPES = ("uint8", "int8", "uint16", "int16", "float16", "bfloat16", "float32")
_MAX_ENLARGEMENT = 4
_LEAST_ROW_VALUES = 32  # Fewer leave lanes of a warp idle.
_MAX_ROW_VALUES = 2**29 - 1


def _channels_in_a_row(image: jax.Array, request: Request) -> int:
    return 1 if request.planar else image.shape[-1]


def refusal(image: jax.Array, request: Request) -> str | None:
    """Why the kernels cannot serve a call, if they cannot."""
    if image.dtype.name not in _TYPES:
        return f"takes {', '.join(_TYPES)}, not {image.dtype}"
    width = max(request.source[1], request.target[1])
    if width * _channels_in_a_row(image, request) > _MAX_ROW_VALUES:
        return f"takes rows of up to {_MAX_ROW_VALUES} values"
    return None


def is_faster(image: jax.Array, request: Request) -> bool:
    """Than XLA."""
    (height, width), (new_height, new_width) = request.source, request.target
    channels = _channels_in_a_row(image, request)
    if request.transposed:
        # The kernel loops over all readers of a pixel, where XLA takes the axes in turn.
        few_readers = max(new_height / height, new_width / width) <= _MAX_ENLARGEMENT
        return few_readers and width * channels >= _LEAST_ROW_VALUES
    # XLA is at the memory limit when it only has to pick whole words.
    picks_words = request.method == "nearest" and image.dtype.itemsize == 4
    return not picks_words and new_width * channels >= _LEAST_ROW_VALUES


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
