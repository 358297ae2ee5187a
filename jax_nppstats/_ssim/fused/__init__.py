"""SSIM and its gradient from the kernels in csrc/ssim, one call for each scale."""

import math
from types import ModuleType

import jax
import jax.numpy as jnp

from jax_nppstats._core.call import IMAGES
from jax_nppstats._core.shapes import is_static
from jax_nppstats._ssim import xla
from jax_nppstats._ssim.counting import Counting
from jax_nppstats._ssim.fused import kernels, volumes
from jax_nppstats._ssim.settings import Similarity, read, select

_LARGEST_WINDOW = 11
_MAX_ROW_VALUES, _MAX_SLICE_VALUES = 2**29 - 1, 2**28 - 1


def refusal(call: Similarity) -> str | None:
    """Why the kernels cannot serve a call, if they cannot."""
    layout, window = call.layout, max(map(len, call.settings.window))
    is_volume, has_mask = len(layout.size) == 3, bool(call.named("mask", "pixel_mask"))
    if call.span.shape[layout.channel_axis] != 1:
        return "takes one data_range for all channels"
    if len(layout.size) == 1:
        return "takes images and volumes, not spatial_dims=1"
    if is_volume and (has_mask or call.settings.scales > 1):
        return "takes volumes at one scale and without a mask"
    if window > _LARGEST_WINDOW:
        return f"has windows of up to {_LARGEST_WINDOW}, not {window}"
    if call.dtype.itemsize > 2 and call.dtype.name != "float32":
        return f"takes float32 and types of 8 or 16 bits, not {call.dtype}"
    if not is_static(layout.shape):
        return "needs a height and width that are not symbolic"
    part, most = ("slices", _MAX_SLICE_VALUES) if is_volume else ("rows", _MAX_ROW_VALUES)
    if math.prod(layout.size[1:]) * layout.channels > most:
        return f"takes {part} of up to {most} values"
    return None


def _kernels_for(call: Similarity) -> ModuleType:
    return volumes if call.reading.spatial_dims == 3 else kernels


class _Pyramid:
    """The call at each scale, whose images the forward kernel makes as it goes.

    Attributes:
      made: What that kernel gave at each scale.
    """

    def __init__(self, call: Similarity) -> None:
        self.countings, self.calls = Counting.at_each_scale(read(call)), [select(call)]
        self.made: list[kernels.Made] = []
        extras = ["sums"] * call.settings.also_ssim + ["errors"] * call.settings.also_errors
        for coarser in self.countings[1:]:
            self.made.append(kernels.forward(self.calls[-1], "halves", *extras))
            means, extras = self.made[-1]["halves"][1:], []
            self.calls.append(
                kernels.of_means(self.calls[-1], means, mask=coarser.keep, weights=coarser.weights)
            )
        self.made.append(_kernels_for(call).forward(self.calls[-1], "sums", *extras))

    def scores(self) -> jax.Array:
        deficits = [made["halves"][0] for made in self.made[:-1]] + self.made[-1]["sums"]
        rows = list(map(Counting.mean, self.countings, deficits))
        if self.calls[0].settings.also_ssim:
            rows.append(self.countings[0].mean(self.made[0]["sums"][0]))
        return jnp.stack(rows, -2)


def _backward(call: Similarity, *extras: str) -> kernels.Made:
    varied = call.settings.varied
    ordered = kernels.swapped(call) if varied == ("ref",) else call
    return _kernels_for(call).backward(ordered, len(varied), *extras)


def scores(call: Similarity) -> tuple[list[jax.Array], kernels.Made]:
    """The primitive's results, and what the kernel made at the finest scale."""
    if not call.settings.has_slopes:
        pyramid = _Pyramid(call)
        return [pyramid.scores()], pyramid.made[0]
    (counting,) = Counting.at_each_scale(read(call))
    made = _backward(select(call), *["errors"] * call.settings.also_errors)
    score = counting.mean(made["sums"][0])
    share = counting.share(jnp.ones_like(score, jnp.float32))
    return [score[..., None, :], *(share * slopes for slopes in made["gradients"])], made


def similarity(call: Similarity) -> list[jax.Array]:
    if call.settings.map:
        return _kernels_for(call).forward(select(call), "map")["map"]
    return scores(call)[0]


def _image_gradients(call: Similarity) -> list[jax.Array]:
    if call.settings.map:
        return _backward(select(call))["gradients"]
    # XLA merges the pyramid's calls with those of the forward pass.
    pyramid = _Pyramid(call.without("cotangent"))
    cotangent = call.operands["cotangent"].astype(jnp.float32)
    gradients: list[jax.Array] = []
    for level, counting in reversed(list(enumerate(pyramid.countings))):
        share = counting.share(cotangent[..., level, :])
        shares = [jnp.zeros_like(share), share] if gradients else [share, jnp.zeros_like(share)]
        if level == 0 and call.settings.also_ssim:
            shares[0] = counting.share(cotangent[..., -1, :])
        named = dict(zip(kernels.SHARES, shares, strict=True))
        own = _backward(pyramid.calls[level].with_operands(named))["gradients"]
        pairs = zip(own, gradients, strict=False)
        gradients = [one + counting.from_coarser(coarser) for one, coarser in pairs] or own
    return gradients


def gradients(call: Similarity) -> list[jax.Array]:
    """As `xla.gradients`, which gives those by the span and the weights."""
    images = tuple(name for name in call.settings.varied if name in IMAGES)
    others = call.settings.varied[len(images) :]
    by_others = xla.gradients(call.with_settings(varied=others)) if others else []
    by_images = _image_gradients(call.with_settings(varied=images)) if images else []
    return [*by_images, *by_others]
