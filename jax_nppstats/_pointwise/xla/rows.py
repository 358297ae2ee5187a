"""Recuts images into rows that suit a CPU, which vectorises along one and gives each core some."""

import jax
import jax.numpy as jnp

from jax_nppstats._pointwise.request import Call
from jax_nppstats._primitive import is_static

_LONG_RUN = 256  # Of values: enough for a vectorised loop to pay.
_LONGEST_ROW, _FOLDED_ROW = 2**16, 2**13  # In pixels.
_MANY_CHANNELS = 16
_UNROLLED_ROW = 10  # So short a loop is unrolled, and the one over channels is vectorised instead.


def keeps_many_channels(call: Call) -> bool:
    return call.keeps_last_axis and len(call.request.channels) >= _MANY_CHANNELS


def _are_long(call: Call) -> bool:
    layout = call.layout
    width = layout.width * (layout.channels if call.is_flat and not layout.planar else 1)
    return is_static([width]) and width >= _LONG_RUN


def go_first(call: Call) -> bool:
    """Whether to reduce each row by itself, which gives the cores work to share in one image."""
    return not call.cuda and (keeps_many_channels(call) or _are_long(call))


def _columns(call: Call, start: int, stop: int, width: int) -> Call:
    """The call on some of its columns, with their pixels laid out in rows of `width`."""
    height = call.layout.height * (stop - start) // width

    def cut(array: jax.Array, has_planes: bool) -> jax.Array:
        axis = call.batch_rank + has_planes
        part = jax.lax.slice_in_dim(array, start, stop, axis=axis + 1)
        return jnp.reshape(part, (*array.shape[:axis], height, width, *array.shape[axis + 2 :]))

    images = [cut(image, call.layout.planar) for image in call.images]
    mask = [] if call.mask is None else [cut(call.mask, False)]
    return Call([*images, *mask], call.batch_rank, call.request)


def recut(call: Call) -> list[Call]:
    """Calls that share the pixels between them."""
    if call.cuda or not is_static(call.layout.shape):
        return [call]
    many = keeps_many_channels(call)
    if many or not _are_long(call):
        call = _columns(call, 0, call.layout.width, call.layout.pixels)
    longest, folded = (4 * _UNROLLED_ROW, _UNROLLED_ROW) if many else (_LONGEST_ROW, _FOLDED_ROW)
    width = call.layout.width
    if width < longest:
        return [call]
    rest = width % folded
    ends = [_columns(call, width - rest, width, rest)] if rest else []
    return [_columns(call, 0, width - rest, folded), *ends]
