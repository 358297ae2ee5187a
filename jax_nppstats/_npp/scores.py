"""The primitive behind `jax_nppstats.npp`."""

import functools
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jax_nppstats._core.call import Call
from jax_nppstats._core.primitive import Operation, inlined_jit
from jax_nppstats._core.shapes import is_static
from jax_nppstats._inputs.check import check
from jax_nppstats._inputs.options import Arguments, ChannelAxis, parse
from jax_nppstats._npp.call import MAX_ROWS, call_npp, is_batch


class _Family(NamedTuple):
    name: str
    types: dict[str, str]
    minimum_side: int
    takes_rgb: bool
    most_pixels: int = MAX_ROWS**2
    most_batch_pixels: int = 0  # In each image given to its batch function, if it has one.


_MULTI_SCALE_PIXELS = 10**9  # NPP's scratch size wraps at 2^30, counting its own padding.
_DESCRIBABLE_PIXELS = 10**8  # A descriptor has an int for the scratch, at 20 bytes an RGB pixel.
_FAMILIES = {
    # NPP's quality index of several channels is wrong.
    "quality_index": _Family(
        "QualityIndex", {"uint8": "8u32f", "uint16": "16u32f", "float32": "32f"}, 1, False
    ),
    "ssim": _Family("SSIM", {"uint8": "8u"}, 1, True, most_batch_pixels=MAX_ROWS**2),
    "ms_ssim": _Family("MSSSIM", {"uint8": "8u"}, 176, False, _MULTI_SCALE_PIXELS),
    "wms_ssim": _Family(
        "WMSSSIM", {"uint8": "8u"}, 16, True, _MULTI_SCALE_PIXELS, _DESCRIBABLE_PIXELS
    ),
}


def _results(call: Call[str]) -> list[jax.ShapeDtypeStruct]:
    return [jax.ShapeDtypeStruct((call.layout.channels,), jnp.float32)]


def _compute(call: Call[str]) -> list[jax.Array]:
    if not call.on_cuda:
        raise ValueError(
            f"npp.{call.settings}: NPP needs an NVIDIA GPU, but this computation is for another "
            "platform; nps.ssim and nps.ms_ssim, the papers' definitions, need no GPU"
        )
    family, layout, images = _FAMILIES[call.settings], call.layout, call.images
    together = 3 if family.takes_rgb and layout.channels == 3 and not layout.planar else 1
    if together == 3:
        images = [image[..., None, :, :, :] for image in images]
    else:
        images = [jnp.moveaxis(image, layout.channel_axis, -3)[..., None] for image in images]
    planes = tuple(range(layout.channels // together))
    takes_batch = layout.pixels <= family.most_batch_pixels and is_batch(call.batch, len(planes))
    kind = family.types[images[0].dtype.name]
    symbol = f"nppi{family.name}{'Batch' * takes_batch}_{kind}_C{together}R_Ctx"
    functions = {symbol: jax.ShapeDtypeStruct((together,), jnp.float32)}
    (scores,) = call_npp(functions, images, call.batch_rank, planes, concurrent=False)
    return [scores.reshape(*scores.shape[:-2], layout.channels)]


def _no_derivative(call: Call[str], _: Any) -> NoReturn:
    raise TypeError(
        f"npp.{call.settings}: NPP has no derivative of it; use nps.ssim or nps.ms_ssim in a loss, "
        "or pass the images through jax.lax.stop_gradient"
    )


# Its setting is the score's name.
NPP_SCORE = Operation("npp_score", _results, _compute)
NPP_SCORE.define_jvp(_no_derivative)


def score(name: str, x: ArrayLike, ref: ArrayLike, channel_axis: ChannelAxis) -> jax.Array:
    return _score(parse(f"npp.{name}", {"x": x, "ref": ref}, {"channel_axis": channel_axis}), name)


@functools.partial(inlined_jit, static_argnums=1)
def _score(arguments: Arguments, name: str) -> jax.Array:
    call = check(arguments, name)
    function, family, layout = call.reading.function, _FAMILIES[name], call.layout
    for argument, image in call.operands.items():
        if image.dtype.name not in family.types:
            raise TypeError(
                f"{function}: {argument} is {image.dtype}; NPP takes {', '.join(family.types)}"
            )
    sides = (layout.height, layout.width)
    if not is_static(sides) or min(sides) < family.minimum_side or max(sides) > MAX_ROWS:
        raise ValueError(
            f"{function}: x and ref are {layout.height}x{layout.width}; NPP takes sides from "
            f"{family.minimum_side} to {MAX_ROWS}"
        )
    if layout.pixels > family.most_pixels:
        raise ValueError(
            f"{function}: x and ref are {layout.height}x{layout.width}; NPP takes up to "
            f"{family.most_pixels:,} pixels, and nps.ms_ssim any number"
        )
    return NPP_SCORE.bind(call)[0]
