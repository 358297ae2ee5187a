"""The primitive behind `jax_nppstats.npp`."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
from jax.interpreters import ad
from jax.typing import ArrayLike

from jax_nppstats import _arrays, _images
from jax_nppstats._arrays import ChannelAxis
from jax_nppstats._images import Layout
from jax_nppstats._npp_call import MAX_ROWS, call_npp
from jax_nppstats._primitive import batched_primitive, bind, is_static


class _Family(NamedTuple):
    name: str
    types: dict[str, str]
    minimum_side: int
    takes_rgb: bool
    most_pixels: int = MAX_ROWS**2


_MULTI_SCALE_PIXELS = 10**9  # NPP's scratch size wraps at 2^30, counting its own padding.
_FAMILIES = {
    # NPP's quality index of several channels is wrong.
    "quality_index": _Family(
        "QualityIndex", {"uint8": "8u32f", "uint16": "16u32f", "float32": "32f"}, 1, False
    ),
    "ssim": _Family("SSIM", {"uint8": "8u"}, 1, True),
    "ms_ssim": _Family("MSSSIM", {"uint8": "8u"}, 176, False, _MULTI_SCALE_PIXELS),
    "wms_ssim": _Family("WMSSSIM", {"uint8": "8u"}, 16, True, _MULTI_SCALE_PIXELS),
}


class _Request(NamedTuple):
    score: str
    planar: bool


def _results(operands: Sequence[Any], request: _Request) -> list[jax.ShapeDtypeStruct]:
    channels = Layout.of(operands[0].shape, request.planar).channels
    return [jax.ShapeDtypeStruct((channels,), jnp.float32)]


def _compute(
    images: Sequence[jax.Array], batch_rank: int, request: _Request, cuda: bool
) -> list[jax.Array]:
    if not cuda:
        raise ValueError(
            f"npp.{request.score}: NPP needs an NVIDIA GPU, but this computation is for another "
            "platform; nps.ssim and nps.ms_ssim, the papers' definitions, run anywhere"
        )
    family, layout = _FAMILIES[request.score], Layout.of(images[0].shape, request.planar)
    together = 3 if family.takes_rgb and layout.channels == 3 and not layout.planar else 1
    if together == 3:
        images = [image[..., None, :, :, :] for image in images]
    else:
        images = [jnp.moveaxis(image, layout.channel_axis, -3)[..., None] for image in images]
    symbol = f"nppi{family.name}_{family.types[images[0].dtype.name]}_C{together}R_Ctx"
    functions = {symbol: jax.ShapeDtypeStruct((together,), jnp.float32)}
    planes = tuple(range(layout.channels // together))
    (scores,) = call_npp(functions, images, batch_rank, planes, concurrent=False)
    return [scores.reshape(*scores.shape[:-2], layout.channels)]


def _no_derivative(*_: Any, batch_rank: int, request: _Request) -> NoReturn:
    raise TypeError(
        f"npp.{request.score}: NPP has no derivative of it; use nps.ssim or nps.ms_ssim in a loss, "
        "or pass the images through jax.lax.stop_gradient"
    )


npp_score_p = batched_primitive("npp_score", _results, _compute)
ad.primitive_jvps[npp_score_p] = _no_derivative


def score(name: str, x: ArrayLike, ref: ArrayLike, channel_axis: ChannelAxis) -> jax.Array:
    function = f"npp.{name}"
    images = _arrays.as_image(function, "x", x), _arrays.as_image(function, "ref", ref)
    return _score(name, _arrays.as_channel_axis(function, channel_axis), *images)


@functools.partial(jax.jit, static_argnums=(0, 1), inline=True)
def _score(name: str, channel_axis: ChannelAxis, x: Any, ref: Any) -> jax.Array:
    function, family = f"npp.{name}", _FAMILIES[name]
    images, layout = _images.check_real_images(function, {"x": x, "ref": ref}, channel_axis)
    for argument, image in images.items():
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
    aligned, batch_rank = _images.align_batches(function, {k: (a, 3) for k, a in images.items()})
    request = _Request(name, layout.planar)
    return bind(npp_score_p, *aligned, batch_rank=batch_rank, request=request)[0]
