"""The custom call that runs NPP functions over a batch."""

import math
from collections.abc import Mapping, Sequence

import jax

from jax_nppstats._core import extension
from jax_nppstats._core.custom_call import custom_call
from jax_nppstats._core.shapes import batch_shape, is_static

STREAMS = 16
MAX_ROWS = 65535  # Much taller images fail to launch.
_SCRATCH_ALIGNMENT = 256
_LARGER_THAN_ANY_GPU = (4096, 2048)  # Multiprocessors, and threads on each.


def scratch_bytes(symbol: str, rows: int, columns: int) -> int:
    """Enough on any GPU. The program may be lowered where the one that will run it is unknown."""
    needed = extension.npp().scratch_bytes(symbol, rows, columns, *_LARGER_THAN_ANY_GPU)
    return math.ceil(needed / _SCRATCH_ALIGNMENT) * _SCRATCH_ALIGNMENT


def call_npp(
    functions: Mapping[str, jax.ShapeDtypeStruct],
    operands: Sequence[jax.Array],
    batch_rank: int,
    parts: tuple[int, ...],
    masked: bool = False,
    concurrent: bool = True,
) -> list[jax.Array]:
    """Returns an array of shape (..., parts, values) for each function.

    Args:
      functions: Each symbol, with what one call of it writes.
      operands: `[x], ref, [mask]`, the images as (..., planes, rows, columns, channels).
      parts: The planes, or the channels of interest, to call each function on.
      concurrent: Whether the functions are safe on several streams and in a graph.
    """
    rows, columns = operands[0].shape[-3:-1]
    needed = max(scratch_bytes(symbol, rows, columns) for symbol in functions)
    calls = math.prod(batch_shape(operands, batch_rank)) * len(parts) * len(functions)
    streams = STREAMS if concurrent else 1
    return custom_call(
        "nppstats_npp" if concurrent else "nppstats_npp_uncaptured",
        operands,
        [jax.ShapeDtypeStruct((len(parts), *one.shape), one.dtype) for one in functions.values()],
        batch_rank=batch_rank,
        module=extension.npp,
        scratch=(min(calls, streams) if is_static([calls]) else streams, needed),
        masked=masked,
        symbols=" ".join(functions),
        parts=parts,
    )
