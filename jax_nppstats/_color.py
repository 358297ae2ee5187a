"""Colour conversion."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.primitive import inlined_jit, standard_promotion
from jax_nppstats._inputs.check import check, check_one_range
from jax_nppstats._inputs.options import INFER, Arguments, ChannelAxis, parse
from jax_nppstats._inputs.ranges import DataRange

_BT601 = (65.481 / 255, 128.553 / 255, 24.966 / 255)
_BLACK = 16 / 255


def luma(
    rgb: ArrayLike, *, data_range: DataRange | None = None, channel_axis: ChannelAxis = INFER
) -> jax.Array:
    """The BT.601 studio-range Y that super-resolution papers score: 16 to 235 out of 255.

    Args:
      rgb: Images of any real type with three channels: red, green and blue.
      data_range: The value of full intensity, or the bounds `(low, high)` if black is not 0. It is
        255 for uint8 unless given, and required for every other type.
      channel_axis: As in `compare`.

    Returns:
      Unrounded floats on the input's scale, with a channel axis of 1.
    """
    return _luma(
        parse("luma", {"rgb": rgb}, {"data_range": data_range, "channel_axis": channel_axis})
    )


@inlined_jit
@standard_promotion()
def _luma(arguments: Arguments) -> jax.Array:
    call = check(arguments, None, needs_range=True)
    layout, low = call.layout, call.operands.get("low", 0)
    if layout.channels != 3:
        if layout.channels == 1:
            raise ValueError("luma: rgb is grey; score it as it is, or repeat it as three channels")
        alpha = "rgb[..., :3, :, :]" if layout.planar else "rgb[..., :3]"
        raise ValueError(
            f"luma: rgb has {layout.channels} channels; pass red, green and blue alone"
            + f", as in {alpha}" * (layout.channels == 4)
        )
    check_one_range(call, "one range for each image")
    channels = jnp.split(convert(call.images[0], call.span.dtype), 3, layout.channel_axis)
    black = _BLACK * call.span + low * (1 - sum(_BT601))
    return sum((weight * channel for weight, channel in zip(_BT601, channels, strict=True)), black)
