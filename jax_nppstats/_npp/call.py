"""The custom call that runs NPP functions over a batch."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import jax

from jax_nppstats._core import extension
from jax_nppstats._core.custom_call import custom_call
from jax_nppstats._core.shapes import Shape, batch_shape, is_static

Crop: TypeAlias = tuple[int, int, int, int]  # Rows above and below; pixels to the left and right.

NO_CROP = (0, 0, 0, 0)
STREAMS = 32
_FEW_CALLS = 256  # Up to these take half the streams, since each costs time to fork and join.
LEAST_BATCH = 2  # That NPP's batch functions take.
MAX_ROWS = 65535  # Much taller images fail to launch.
_MOST_SLICE_PAIRS, _MOST_SLICE_BYTES = 2**14, 256 * 10**6  # Of one call of a batch function.
_SCRATCH_ALIGNMENT = 256
_LARGER_THAN_ANY_GPU = (4096, 2048)  # Multiprocessors, and threads on each.


def scratch_bytes(symbol: str, rows: int, columns: int) -> int:
    """Enough on any GPU. The program may be lowered where the one that will run it is unknown."""
    needed = extension.npp().scratch_bytes(symbol, rows, columns, *_LARGER_THAN_ANY_GPU)
    return math.ceil(needed / _SCRATCH_ALIGNMENT) * _SCRATCH_ALIGNMENT


def is_batch(batch: Shape, planes: int) -> bool:
    """Whether NPP's batch functions take these planes of each image. A symbolic batch will do."""
    enough = not is_static(batch) or math.prod(batch) * planes >= LEAST_BATCH
    return enough and planes <= extension.npp().MOST_BATCH_PLANES


def _at_most(count: Any, most: int) -> int:
    return min(count, most) if is_static([count]) else most


def call_npp(
    functions: Mapping[str, jax.ShapeDtypeStruct],
    operands: Sequence[jax.Array],
    batch_rank: int,
    parts: tuple[int, ...],
    masked: bool = False,
    concurrent: bool = True,
    crop: Crop = NO_CROP,
) -> list[jax.Array]:
    """Returns an array of shape (..., parts, values) for each function.

    Args:
      functions: Each symbol, with what it writes for one part. All are batch functions, or none.
      operands: `[x], ref, [mask]`, the images as (..., planes, rows, columns, channels).
      parts: The planes, or the channels of interest, to call each function on.
      concurrent: Whether the functions are safe on several streams and in a graph.
      crop: What lies outside NPP's region of interest.
    """
    rows, columns = operands[0].shape[-3:-1]
    region = (rows - sum(crop[:2]), columns - sum(crop[2:]))
    needed = max(scratch_bytes(symbol, *region) for symbol in functions)
    items = math.prod(batch_shape(operands, batch_rank)) * len(parts)
    if any("Batch" in symbol for symbol in functions):
        in_slice = min(_MOST_SLICE_PAIRS, _MOST_SLICE_BYTES // needed)
        at_once = max(_at_most(items, in_slice), LEAST_BATCH)
    else:
        calls = _at_most(items * len(functions), _FEW_CALLS + 1)
        streams = STREAMS if calls > _FEW_CALLS else math.ceil(STREAMS / 2)
        at_once = min(calls, streams if concurrent else 1)
    return custom_call(
        "nppstats_npp" if concurrent else "nppstats_npp_uncaptured",
        operands,
        [jax.ShapeDtypeStruct((len(parts), *one.shape), one.dtype) for one in functions.values()],
        batch_rank=batch_rank,
        module=extension.npp,
        scratch=(at_once, needed),
        masked=masked,
        symbols=" ".join(functions),
        parts=parts,
        crop=crop,
    )
