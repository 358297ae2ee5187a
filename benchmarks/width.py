"""Every function on unusual shapes and types, through each interface, beside its plain peer."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator

import dm_pix
import jax
import jax.numpy as jnp
import jnp_peers
import reference
from harness import Race, Times, describe, duel, run, spec, table, with_gradient
from pointwise import SIX, Case

import jax_nppstats as nps

VALUES = {"gpu": 50_000_000, "cpu": 6_000_000}  # In a batch.
AIM = {"gpu": 1.25, "cpu": 1.5}  # The CPU pays more for exact sums.
WORST = 5
# Short, since there are a thousand cases. On a GPU, more of them step over a stall of the host.
ROUNDS = {"gpu": (5, 0.005), "cpu": (3, 0.01)}  # How many, and of how many seconds.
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


def _batch(image: tuple[int, ...], platform: str, share: float = 1) -> tuple[int, ...]:
    return (math.ceil(share * VALUES[platform] / math.prod(image)), *image)


Contest = tuple[str, list[jax.ShapeDtypeStruct], Callable, Callable]


def _values(
    score: Callable, names: tuple[str, ...], x: jax.Array, ref: jax.Array, *mask: jax.Array
) -> jax.Array:
    images = (ref, x) if names[0] in reference.NORMS else (x, ref)  # A norm reads the second image.
    scores = score(*images, *mask)
    return scores[names[0]] if len(names) == 1 else jnp.stack([scores[n] for n in names], -1)


def _contests(platform: str) -> Iterator[Contest]:
    for (image, dtype, traits), names in itertools.product(IMAGES, JOBS):
        case = Case(names, dtype, _batch(image, platform), traits, platform)
        scores = (functools.partial(case.ours, "auto"), case.peers()["plain"])
        yield case.label, case.inputs, *(functools.partial(_values, f, names) for f in scores)
    for (image, dtype), size in zip(WINDOWED, (11, 5, 7), strict=True):
        inputs = [spec(_batch(image, platform, 0.1), dtype, platform)] * 2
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
        batch = _batch(max(image, (*size, image[2]), key=math.prod), platform, 0.5)[0]
        yield (
            f"`resize`, {describe((batch, *image), dtype)} to {size[0]}x{size[1]}",
            [spec((batch, *image), dtype, platform)],
            functools.partial(nps.resize, size=size, channel_axis=-1),
            lambda x, s=size: jax.image.resize(x, (len(x), *s, x.shape[3]), "linear", False),
        )
    for dtype in ("uint16", "float32"):
        inputs = [spec(_batch((509, 503, 3), platform), dtype, platform)]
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


def _away_from_zero(*arrays: jax.Array) -> list[jax.Array]:
    """Keeps floats and their differences from 0, where a peer's gradient may differ from ours.

    Near 0, many relative errors are within rounding of 1, and which is largest is moot.
    """
    shifted = [a + 1 if jnp.issubdtype(a.dtype, jnp.inexact) else a for a in arrays]
    x, *others = jax.lax.optimization_barrier(shifted)  # So that rounded values are compared.
    if others and jnp.issubdtype(x.dtype, jnp.inexact):
        x = jnp.where(x == others[0], x + 0.5, x)
    return [x, *others]


def _races(platform: str) -> Iterator[Race]:
    """Every contest is jitted; floats are differentiated too; the rest take turns."""
    turns = itertools.cycle(["eager", "`vmap`", None, None, None])
    with_x64 = jax.config.jax_enable_x64
    for (label, inputs, ours, peer), turn in zip(_contests(platform), turns, strict=False):
        if (inputs[0].dtype.name == "float64") != with_x64:
            continue
        wraps = {"`jit`": lambda f: f}
        if jnp.issubdtype(inputs[0].dtype, jnp.inexact):
            wraps["value and gradient"] = with_gradient
        if turn == "eager":
            wraps[turn] = lambda f: f
        elif turn and "reference" not in label:
            wraps[turn] = lambda f: jax.vmap(lambda *a: f(*(image[None] for image in a)))
        for name, wrap in wraps.items():
            functions = {"ours": wrap(ours), "peer": wrap(peer)}
            race = duel(f"{name}: {label}", inputs, functions, eager=name == "eager")
            yield dataclasses.replace(race, prepare=_away_from_zero)


def survey(platform: str) -> str:
    times: dict[str, Times] = {}
    for with_x64 in (False, True):
        with jax.enable_x64(with_x64):
            times |= run(_races(platform), *ROUNDS[platform])
    ratios = {label: t["ours"] / t["peer"] for label, t in times.items()}
    ranked = sorted(ratios, key=ratios.__getitem__, reverse=True)
    rows = [[k, times[k]["ours"], times[k]["peer"], f"{ratios[k]:.2f}"] for k in ranked[:WORST]]
    median = ratios[ranked[len(ranked) // 2]]
    slow = sum(ratio > AIM[platform] for ratio in ratios.values())
    summary = (
        f"Over {len(ranked)} cases the median ratio is {median:.2f}, with {slow} above "
        f"{AIM[platform]}. The worst are:"
    )
    return f"{summary}\n\n{table(['Job', 'Ours', 'Peer', 'Ratio'], rows)}"


def measure() -> tuple[dict[str, str], dict[str, Times]]:
    return {f"width-{platform}": survey(platform) for platform in ("gpu", "cpu")}, {}
