"""Resizing by the kernels in csrc/resize."""

import jax
import jax.numpy as jnp
import numpy as np

from jax_nppstats._core.call import Call
from jax_nppstats._core.custom_call import custom_call
from jax_nppstats._resize.taps import Settings, results

_TYPES = ("uint8", "int8", "uint16", "int16", "float16", "bfloat16", "float32")
_MAX_ENLARGEMENT = 4
_LEAST_ROW_VALUES = 32  # Fewer leave lanes of a warp idle.
_MAX_ROW_VALUES = 2**29 - 1


def _channels_in_a_row(call: Call[Settings]) -> int:
    return 1 if call.layout.planar else call.layout.channels


def refusal(call: Call[Settings]) -> str | None:
    """Why the kernels cannot serve a call, if they cannot."""
    if call.dtype.name not in _TYPES:
        return f"takes {', '.join(_TYPES)}, not {call.dtype}"
    width = max(call.settings.source[1], call.settings.target[1])
    if width * _channels_in_a_row(call) > _MAX_ROW_VALUES:
        return f"takes rows of up to {_MAX_ROW_VALUES} values"
    return None


def beats_xla(call: Call[Settings]) -> bool:
    (height, width), (new_height, new_width) = call.settings.source, call.settings.target
    channels = _channels_in_a_row(call)
    if call.settings.transposed:
        # The kernel loops over all readers of a pixel, where XLA takes the axes in turn.
        few_readers = max(new_height / height, new_width / width) <= _MAX_ENLARGEMENT
        return few_readers and width * channels >= _LEAST_ROW_VALUES
    # XLA is at the memory limit when it only has to pick whole words.
    picks_words = call.settings.method == "nearest" and call.dtype.itemsize == 4
    return not picks_words and new_width * channels >= _LEAST_ROW_VALUES


def _table(batch_rank: int, *columns: np.ndarray) -> jax.Array:
    """An array of the kernels' structs, whose members are ints and floats."""
    words = [c.astype(np.float32).view(np.int32) if c.dtype.kind == "f" else c for c in columns]
    table = np.stack(words, -1)
    return jnp.asarray(table.reshape((1,) * batch_rank + (len(table), -1)))


def compute(call: Call[Settings]) -> list[jax.Array]:
    settings, batch_rank, tables = call.settings, call.batch_rank, []
    for axis in (0, 1):
        taps = settings.taps(axis)
        if settings.transposed:
            tables.append(_table(batch_rank, *taps.transposed(settings.source[axis])))
        else:
            tables.append(_table(batch_rank, *taps, np.zeros_like(taps.first)))
    return custom_call(
        "nppstats_resize",
        [*call.images, *tables],
        results(call),
        batch_rank=batch_rank,
        planar=call.layout.planar,
        operation="transpose" if settings.transposed else settings.method,
        fills=settings.fill is not None,
        fill=settings.fill or 0.0,
    )
