"""The calls of the handlers in csrc/ssim, for one scale of images.

Beside the usual operands, a call may have the `residuals` of images that are means, which are
written only where values are large, and the `variances` of the slices of a volume.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_nppstats._core import extension
from jax_nppstats._core.custom_call import custom_call
from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.shapes import Layout, Shape
from jax_nppstats._ssim.settings import Similarity, read_layout

RESIDUALS = ("x residuals", "ref residuals")


def floats(shape: Shape) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def run(
    target: str,
    call: Similarity,
    operands: Sequence[jax.Array],
    results: Sequence[jax.ShapeDtypeStruct],
    **attributes: Any,
) -> list[jax.Array]:
    """Puts before these operands and attributes those that the kernels' reader takes."""
    reading, span = call.reading, call.span
    ends = [call.operands.get(name, jnp.zeros_like(span)) for name in ("low", "high")]
    bounds = jnp.stack(jnp.broadcast_arrays(*ends, span), -1).astype(jnp.float32)
    return custom_call(
        target,
        [*call.images, jnp.squeeze(bounds, [axis - 1 for axis in call.layout.axes]), *operands],
        results,
        batch_rank=call.batch_rank,
        crop=sum(reading.crop, ()) or (0, 0) * reading.spatial_dims,
        clip=reading.clip,
        shifted=not reading.starts_at_zero,
        padding=call.settings.padding,
        k2=call.settings.k2,
        first_window=call.settings.window[0],
        **attributes,
    )


def of_means(call: Similarity, made: Sequence[jax.Array], **others: Any) -> Similarity:
    """The call on both images of means and their residuals, with any other operands."""
    operands = dict(zip(("x", "ref", *RESIDUALS), made, strict=True)) | {"span": call.span}
    operands |= {name: array for name, array in others.items() if array is not None}
    return call.replace(operands=operands).with_reading(crop=(), clip=False, starts_at_zero=True)


def swapped(call: Similarity) -> Similarity:
    """SSIM is symmetric, so the kernels need only know the gradient by their first image."""
    other = dict(zip(("x", "ref", *RESIDUALS), ("ref", "x", *RESIDUALS[::-1]), strict=True))
    return call.replace(operands={other.get(k, k): a for k, a in call.operands.items()})


def _sums(call: Similarity, output: Layout, passes: int) -> jax.ShapeDtypeStruct:
    selections = len(call.named("mask", "weights", "cotangent"))
    count = extension.kernels().ssim_sums_per_channel(
        *output.size, output.channels, output.planar, passes, selections
    )
    return floats((output.channels, count))


def _on_images(
    target: str,
    call: Similarity,
    sums: jax.ShapeDtypeStruct,
    results: Sequence[jax.ShapeDtypeStruct],
    makes: Sequence[str],
) -> list[jax.Array]:
    weights = {k: convert(a, jnp.float32) for k, a in call.named("weights", "cotangent").items()}
    optional = call.named(*RESIDUALS, "variances", "mask") | weights
    doubts = jax.ShapeDtypeStruct(sums.shape, np.uint8)
    return run(
        target,
        call,
        list(optional.values()),
        [doubts, *results],
        second_window=call.settings.window[1],
        k1=call.settings.k1,
        planar=call.reading.planar,
        has=", ".join(optional),
        makes=", ".join(makes),
    )[1:]


def _total(sums: jax.Array) -> jax.Array:
    return jnp.sum(sums, -1, jnp.float64)


def forward(call: Similarity, *makes: str) -> Mapping[str, list[jax.Array]]:
    """Each of these that is asked for. All sums are over one channel's weighted windows.

    sums: That of 1 - SSIM.
    map: The map.
    errors: The sums of |x - ref| and of its square, over the pixels.
    halves: The sum without luminance, both images at the next scale, and their residuals.
    """
    layout = read_layout(call)
    windows = call.settings.windows(layout)
    sums = _sums(call, windows, 1)
    every = {
        "sums": [sums],
        "map": [floats(windows.shape)],
        "errors": [jax.ShapeDtypeStruct(sums.shape, np.float64)] * 2,
        "halves": [sums, *[floats(layout.resized((n + 1) // 2 for n in layout.size).shape)] * 4],
    }
    types = {name: some for name, some in every.items() if name in makes}
    flat = [one for some in types.values() for one in some]
    results = iter(_on_images("nppstats_ssim", call, sums, flat, list(types)))
    return {
        name: [next(results) if len(one.shape) > 2 else _total(next(results)) for one in some]
        for name, some in types.items()
    }


def backward(call: Similarity, images: int, luminance: bool) -> list[jax.Array]:
    """The sum of 1 - SSIM, and the gradients of SSIM's sum by the first image or both, as read.

    For slices there follows the gradient by the variances. A `cotangent` weighs a map's windows.
    """
    layout = read_layout(call)
    sums = _sums(call, layout, 2)
    results = [sums, *[floats(layout.shape)] * images]
    results += [floats((*layout.shape, 2))] * ("variances" in call.operands)
    deficits, *gradients = _on_images(
        "nppstats_ssim_gradient", call, sums, results, ["sums"] * luminance
    )
    return [_total(deficits), *gradients]
