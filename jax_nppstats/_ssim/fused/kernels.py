"""The calls of the handlers in csrc/ssim, for one scale of images.

Beside the usual operands, a call may have the `residuals` of images that are means, which are
written only where values are large, and the `variances` of the slices of a volume.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jax_nppstats._core import extension
from jax_nppstats._core.custom_call import custom_call
from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.shapes import Layout, Shape
from jax_nppstats._ssim.settings import Similarity, read_layout

RESIDUALS, SHARES = ("x residuals", "ref residuals"), ("whole share", "structure share")
Made: TypeAlias = Mapping[str, list[jax.Array]]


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
    types: Mapping[str, Sequence[jax.ShapeDtypeStruct]],
    makes: Sequence[str],
) -> Made:
    """Those results of `types` that `makes` names, with the sums added up."""
    weights = {k: convert(a, jnp.float32) for k, a in call.named("weights", "cotangent").items()}
    optional = call.named(*RESIDUALS, "variances", "mask") | weights
    if shares := list(call.named(*SHARES).values()):
        optional["shares"] = jnp.stack([a.squeeze(call.layout.pixel_axes) for a in shares], -1)
    every = {"errors": [jax.ShapeDtypeStruct(sums.shape, np.float64)] * 2, "sums": [sums], **types}
    wanted = {name: some for name, some in every.items() if name in makes}
    _doubts, *results = run(
        target,
        call,
        list(optional.values()),
        [jax.ShapeDtypeStruct(sums.shape, np.uint8), *itertools.chain(*wanted.values())],
        second_window=call.settings.window[1],
        k1=call.settings.k1,
        planar=call.reading.planar,
        has=", ".join(optional),
        makes=", ".join(wanted),
    )
    made = (a.sum(-1, jnp.float64) if a.ndim == call.batch_rank + 2 else a for a in results)
    return {name: [next(made) for _ in some] for name, some in wanted.items()}


def forward(call: Similarity, *makes: str) -> Made:
    """Each of these that is asked for. A sum is over one channel.

    errors: The sums of |x - ref| and of its square.
    sums: That of 1 - SSIM over the weighted windows.
    map: The map.
    halves: The same sum without luminance, both images at the next scale, and their residuals.
    """
    layout = read_layout(call)
    windows, halved = (
        call.settings.windows(layout),
        layout.resized((n + 1) // 2 for n in layout.size),
    )
    sums = _sums(call, windows, 1)
    types = {"map": [floats(windows.shape)], "halves": [sums, *[floats(halved.shape)] * 4]}
    return _on_images("nppstats_ssim", call, sums, types, makes)


def backward(call: Similarity, images: int, *extras: str) -> Made:
    """The "sums", any "errors", and the "gradients" by the first image or both, as they are read.

    They are of SSIM's sum over the windows, which a map's `cotangent` weighs. `SHARES` are the
    cotangents of that sum and of the one without luminance; with them, the "sums" mean nothing.
    For slices, the gradient by the variances comes last.
    """
    layout = read_layout(call)
    gradients = [floats(layout.shape)] * images
    gradients += [floats((*layout.shape, 2))] * ("variances" in call.operands)
    makes = ["sums", "gradients", *extras]
    return _on_images(
        "nppstats_ssim_gradient", call, _sums(call, layout, 2), {"gradients": gradients}, makes
    )
