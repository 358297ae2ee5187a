"""The norms, SSIM, `resize` and `luma` on unusual shapes and types, each beside its peer."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import dm_pix
import jax
import jax.numpy as jnp
import jnp_peers
import reference
from harness import describe, spec
from pointwise import SIX, Case
from survey import Contest, batch_of

import jax_nppstats as nps

IMAGES = [
    ((1009, 1013, 3), "float32", "per channel"),
    ((1009, 1013, 3), "bfloat16", "masked"),
    ((1, 1_000_003, 1), "float32", ""),
    ((1_000_003, 1, 1), "uint16", "masked"),
    ((7, 5, 3), "uint8", ""),
    ((7, 5, 3), "float32", "per channel"),
    ((251, 257, 5), "float32", "per channel"),
    ((251, 257, 5), "uint8", "per channel, masked"),
    ((251, 257, 31), "float16", "masked"),
    ((251, 257, 31), "uint16", "per channel"),
    ((101, 103, 31), "float32", "per channel"),
    ((145, 149, 103), "int16", "per channel, masked"),
    ((5, 251, 257), "float32", "planar, masked"),
    ((509, 503, 3), "int32", ""),
    ((509, 503, 3), "uint32", "per channel, masked"),
    ((509, 503, 1), "complex64", ""),
    ((509, 503, 2), "complex64", "per channel"),
    ((509, 503, 3), "float64", ""),
    ((509, 503, 3), "float64", "per channel"),
    ((509, 503, 3), "float32", "one reference"),
]
# The others are the same programs, but for a last step on one value for each image.
METRICS = [m for m in reference.METRICS if m not in ("rmse", "psnr", "mae", "maximum_error")]
JOBS = [*((name,) for name in METRICS), SIX]
WINDOWED = [((251, 257, 5), "float32"), ((101, 103, 31), "float16"), ((509, 503, 1), "float64")]
WINDOWED_PEERS = {
    "ssim": dm_pix.ssim,
    "ssim_map": functools.partial(dm_pix.ssim, return_map=True),
    "ms_ssim": lambda *images, **options: jnp_peers.ms_ssim(*images, **options).mean(-1),
}
SCALED = [
    ((251, 257, 5), "float32", (500, 389)),
    ((251, 257, 31), "bfloat16", (127, 131)),
    ((509, 503, 3), "int32", (224, 224)),
    ((509, 503, 1), "float64", (701, 709)),
    ((1, 10_007, 1), "float32", (1, 4001)),
    ((7, 5, 3), "float32", (16, 16)),
    ((16, 16, 3), "float32", (512, 512)),
]


def _values(
    score: Callable, names: tuple[str, ...], x: jax.Array, ref: jax.Array, *mask: jax.Array
) -> jax.Array:
    images = (ref, x) if names[0] in reference.NORMS else (x, ref)  # A norm reads the second image.
    scores = score(*images, *mask)
    return scores[names[0]] if len(names) == 1 else jnp.stack([scores[n] for n in names], -1)


def contests(platform: str) -> Iterator[Contest]:
    for (image, dtype, traits), names in itertools.product(IMAGES, JOBS):
        case = Case(names, dtype, batch_of(image, platform), traits, platform)
        scores = (functools.partial(case.ours, "auto"), case.peers()["plain"])
        yield case.label, case.inputs, *(functools.partial(_values, f, names) for f in scores)
    for (image, dtype), size in zip(WINDOWED, (11, 5, 7), strict=True):
        inputs = [spec(batch_of(image, platform, 0.1), dtype, platform)] * 2
        options = {"data_range": 1, "filter_size": size, "channel_axis": -1}
        for name, windowed in WINDOWED_PEERS.items():
            peer = functools.partial(windowed, filter_size=size)
            yield (
                f"`{name}`, window {size}, {describe(inputs[0].shape, dtype)}",
                inputs,
                lambda x, n, name=name, o=options: getattr(nps, name)(x, (x + n) / 2, **o),
                lambda x, n, peer=peer: peer(_widened(x), _widened((x + n) / 2)),
            )
    for image, dtype, size in SCALED:
        batch = batch_of(max(image, (*size, image[2]), key=math.prod), platform, 0.5)[0]
        yield (
            f"`resize`, {describe((batch, *image), dtype)} to {size[0]}x{size[1]}",
            [spec((batch, *image), dtype, platform)],
            functools.partial(nps.resize, size=size, channel_axis=-1),
            lambda x, s=size: jax.image.resize(x, (len(x), *s, x.shape[3]), "linear", False),
        )
    for dtype in ("uint16", "float32"):
        inputs = [spec(batch_of((509, 503, 3), platform), dtype, platform)]
        yield (
            f"`luma`, {describe(inputs[0].shape, dtype)}",
            inputs,
            functools.partial(nps.luma, data_range=1),
            lambda x: (
                (16 + (x * jnp.float32([65.481, 128.553, 24.966])).sum(-1, keepdims=True)) / 255
            ),
        )


def _widened(image: jax.Array) -> jax.Array:
    return image.astype(jnp.promote_types(image.dtype, jnp.float32))
