"""Which rows are reduced one by one, and how images are recut into rows that suit a CPU."""

import jax
import jax.numpy as jnp

from jax_nppstats._core.call import PER_PIXEL
from jax_nppstats._core.shapes import is_static
from jax_nppstats._pointwise.comparison import Comparison

# Of values: enough to pay for a vectorised loop, and for a block of threads.
_LONG_RUN, _LONG_RUN_ON_CUDA = 256, 512
LEAST_RUN = 32  # Of pixels down or across, for a GPU's thread to reduce them by itself.
_LONGEST_ROW, _CUT_ROW = 2**16, 2**13  # In pixels.
_FOLDS = 14  # More leave less to store, but XLA fuses no more than 15 uses of a value.


def are_long(call: Comparison) -> bool:
    """Reducing those first gives a CPU's cores work to share, and a GPU simple indices."""
    layout = call.layout
    width = layout.width * (layout.channels if call.is_flat and not layout.planar else 1)
    return is_static([width]) and width >= (_LONG_RUN_ON_CUDA if call.on_cuda else _LONG_RUN)


def _columns(call: Comparison, start: int, stop: int, width: int) -> Comparison:
    """The call on some of its columns, with their pixels laid out in rows of `width`."""
    height = call.layout.height * (stop - start) // width

    def cut(array: jax.Array) -> jax.Array:
        axis = call.batch_rank + call.layout.planar
        part = jax.lax.slice_in_dim(array, start, stop, axis=axis + 1)
        return jnp.reshape(part, (*array.shape[:axis], height, width, *array.shape[axis + 2 :]))

    return call.with_operands({name: cut(array) for name, array in call.named(*PER_PIXEL).items()})


def _as_one_row(call: Comparison) -> Comparison:
    return _columns(call, 0, call.layout.width, call.layout.pixels)


def _split(call: Comparison, rest: int, width: int, rest_width: int) -> list[Comparison]:
    """Rows of `width`, and from the last `rest` columns, rows of `rest_width`."""
    end = call.layout.width
    spans = [(0, end - rest, width), (end - rest, end, rest_width)]
    return [_columns(call, start, stop, width) for start, stop, width in spans if start < stop]


def to_fold(call: Comparison) -> list[Comparison]:
    """Calls that share the pixels between them, with few enough rows to fold."""
    width, rest = divmod(call.layout.pixels, _FOLDS)
    return _split(_as_one_row(call), rest, width, 1)


def to_reduce(call: Comparison) -> list[Comparison]:
    """Calls that share the pixels between them, with rows neither short nor huge."""
    if not is_static(call.layout.shape):
        return [call]
    call = call if are_long(call) else _as_one_row(call)
    rest = call.layout.width % _CUT_ROW
    return [call] if call.layout.width < _LONGEST_ROW else _split(call, rest, _CUT_ROW, rest)
