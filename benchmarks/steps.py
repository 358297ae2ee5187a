"""Whole evaluation steps, whose inputs are made in the same `jit`, beside a user's own code."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dm_pix
import jax
import jax.numpy as jnp
import jnp_peers
import reference
from flax import nnx
from harness import Race, Times, duel, read_limit, run, spec, table

import jax_nppstats as nps

HD, ODD, FIELD = (16, 1080, 1920, 3), (23, 1001, 1333, 3), (48, 721, 1440, 3)
RAYS, VOLUMES = (24_000_001, 3), (6, 191, 255, 257, 1)
F32, BF16, U8 = "float32", "bfloat16", "uint8"
SIX = [f"norm_{kind}_{order}" for kind in ("diff", "rel") for order in ("l1", "l2", "inf")]
Function = Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Step:
    label: str
    inputs: Sequence[tuple[tuple[int, ...], str]]
    ours: Function
    theirs: Function
    has_limit: bool = True


def psnr(x: jax.Array, ref: jax.Array) -> jax.Array:
    errors = x.astype(F32) - ref.astype(F32)
    return -10 * jnp.log10(jnp.mean(errors**2, (1, 2, 3)))


def inner(images: jax.Array) -> jax.Array:
    return images[:, 4:-4, 4:-4]


# From two stored batches of these types to the images that are scored.
MAKERS: dict[str, tuple[tuple[str, str], Function]] = {
    "stored": ((F32, F32), lambda x, ref: (x, ref)),
    "`x.clip(0, 1)`": ((F32, F32), lambda x, ref: (x.clip(0, 1), ref)),
    "`truth / 255`": ((F32, U8), lambda x, ref: (x, ref / 255)),
    "`tanh` of bfloat16": ((BF16, F32), lambda x, ref: (jnp.tanh(x).astype(F32), ref)),
    "rounded to uint8": ((F32, U8), lambda x, ref: ((255 * x.clip(0, 1)).round().astype(U8), ref)),
    "both sliced": ((F32, F32), lambda x, ref: (inner(x), inner(ref))),
}
NARROW_MAKERS: dict[str, tuple[tuple[str, str], Function]] = {
    "sigmoid, all bfloat16": ((BF16, BF16), lambda x, ref: (jax.nn.sigmoid(x), ref)),
    "both uint8 `/ 255`": ((U8, U8), lambda x, ref: (x / 255, ref / 255)),
    "both uint8, sliced": ((U8, U8), lambda x, ref: (inner(x), inner(ref))),
}
METRICS = [
    "mse",
    "average_error",
    "maximum_error",
    "norm_l2",
    "norm_rel_l2",
    "average_relative_error",
]


def made(label: str, types: tuple[str, str], make: Function) -> Step:
    return Step(
        f"`psnr`, {label}",
        [(HD, dtype) for dtype in types],
        lambda *stored: nps.psnr(*make(*stored), data_range=1),
        lambda *stored: psnr(*make(*stored)),
    )


def survey(label: str, types: tuple[str, str], make: Function) -> Iterator[Race]:
    shape = ODD if F32 in types else (2 * ODD[0], *ODD[1:])
    for names in [*([name] for name in METRICS), SIX]:

        def ours(*stored: jax.Array, names: list[str] = names) -> dict[str, jax.Array]:
            if names is SIX:
                return nps.compare(*make(*stored), SIX)
            return {names[0]: reference.call(names[0], *make(*stored))}

        def theirs(*stored: jax.Array, names: list[str] = names) -> dict[str, jax.Array]:
            return jnp_peers.spelled(
                "plain", names, *make(*stored), channel_axis=-1, per_channel=False
            )

        inputs = [spec(shape, dtype) for dtype in types]
        yield duel(f"{label}: {', '.join(names)}", inputs, {"theirs": theirs, "ours": ours})


def weighted_rmse(x: jax.Array, ref: jax.Array, weights: jax.Array) -> jax.Array:
    weights = jnp.broadcast_to(weights, (*x.shape[:3], 1))
    return jnp.sqrt(jnp.sum(weights * (x - ref) ** 2, (1, 2)) / jnp.sum(weights, (1, 2)))


def masked_mse(x: jax.Array, ref: jax.Array, keep: jax.Array, axes: Sequence[int]) -> jax.Array:
    return jnp.sum(jnp.where(keep, x - ref, 0) ** 2, axes) / jnp.sum(keep, axes)


def six_norms(x: jax.Array, ref: jax.Array) -> dict[str, jax.Array]:
    def norms(values: jax.Array) -> list[jax.Array]:
        sizes = jnp.abs(values)
        return [sizes.sum((1, 2)), jnp.sqrt((sizes**2).sum((1, 2))), sizes.max((1, 2))]

    distances = norms(x - ref)
    return dict(zip(SIX, [*distances, *map(jnp.divide, distances, norms(ref))], strict=True))


def flax_step() -> Step:
    """A denoiser of three convolutions in bfloat16, scored against 8-bit truth."""
    layers = [
        nnx.Conv(*features, (3, 3), dtype=jnp.bfloat16, rngs=nnx.Rngs(0))
        for features in [(3, 16), (16, 16), (16, 3)]
    ]
    model = nnx.Sequential(layers[0], nnx.relu, layers[1], nnx.relu, layers[2])

    def ours(noisy: jax.Array, truth: jax.Array) -> dict[str, jax.Array]:
        prediction, options = noisy - model(noisy), {"data_range": (0, 1), "clip": True, "crop": 4}
        scores = nps.compare(prediction, truth, ["psnr", "mae", "ssim"], **options)
        return scores | {"ssim": 1 - scores["ssim"]}

    def theirs(noisy: jax.Array, truth: jax.Array) -> dict[str, jax.Array]:
        x, ref = inner((noisy - model(noisy)).clip(0, 1)), inner(truth / 255)
        mae = jnp.abs(x - ref).mean((1, 2, 3))
        return {"psnr": psnr(x, ref), "mae": mae, "ssim": 1 - dm_pix.ssim(x, ref)}

    inputs = [((8, *HD[1:]), dtype) for dtype in (F32, U8)]
    return Step("a Flax model, then `psnr`, `mae` and `ssim`", inputs, ours, theirs, False)


def steps() -> list[Step]:
    return [
        *(
            Step(
                f"`psnr` with `clip` and `crop`, against uint8{suffix}",
                [(shape, F32), (shape, U8)],
                lambda x, ref: nps.psnr(x, ref, data_range=(0, 1), clip=True, crop=4),
                lambda x, ref: psnr(inner(x.clip(0, 1)), inner(ref / 255)),
            )
            for shape, suffix in [(HD, ""), (ODD, ", odd size")]
        ),
        *(made(label, *maker) for label, maker in MAKERS.items()),
        Step(
            "`psnr` in a nested `jit`, clipped",
            [(ODD, F32)] * 2,
            lambda x, ref: jax.jit(nps.psnr)(x.clip(0, 1), ref, data_range=1),
            lambda x, ref: jax.jit(psnr)(x.clip(0, 1), ref),
        ),
        *(
            Step(
                f"`rmse` per channel, weighted by {name}",
                [(shape, F32), (shape, F32), (weights, F32)],
                lambda x, ref, w: nps.rmse(x, ref, pixel_weights=w, per_channel=True),
                weighted_rmse,
            )
            for name, shape, weights in [
                ("latitude", FIELD, (1, 721, 1, 1)),
                ("alpha", ODD, (*ODD[:3], 1)),
            ]
        ),
        Step(
            "`mse` per channel, `mask=isfinite(ref)`",
            [(ODD, F32)] * 2,
            lambda x, ref: nps.mse(x, ref, mask=jnp.isfinite(ref), per_channel=True),
            lambda x, ref: masked_mse(x, ref, jnp.isfinite(ref), (1, 2)),
        ),
        Step(
            "six norms per channel, clipped",
            [(ODD, F32)] * 2,
            lambda x, ref: nps.compare(x.clip(0, 1), ref, SIX, per_channel=True),
            lambda x, ref: six_norms(x.clip(0, 1), ref),
        ),
        Step(
            "`mse` per channel of rays, through a sigmoid",
            [(RAYS, F32)] * 2,
            lambda x, ref: nps.mse(jax.nn.sigmoid(x), ref, spatial_dims=1, per_channel=True),
            lambda x, ref: jnp.mean((jax.nn.sigmoid(x) - ref) ** 2, 0),
        ),
        Step(
            "`mse` of volumes, where `ref > 0.1`",
            [(VOLUMES, F32)] * 2,
            lambda x, ref: nps.mse(x, ref, mask=ref > 0.1, spatial_dims=3),
            lambda x, ref: masked_mse(x, ref, ref > 0.1, (1, 2, 3, 4)),
        ),
        flax_step(),
    ]


def race(step: Step) -> Race:
    inputs = [spec(*pair) for pair in step.inputs]
    size = sum(math.prod(one.shape) * one.dtype.itemsize for one in inputs)
    contest = duel(step.label, inputs, {"theirs": step.theirs, "ours": step.ours})
    return dataclasses.replace(
        contest, others=lambda _: {"limit": read_limit(size)} if step.has_limit else {}
    )


def measure() -> tuple[dict[str, str], dict[str, Times]]:
    rows = [
        [
            *(label, t.get("limit"), t["ours"]),
            f"{t['limit'] / t['ours']:.0%}" if "limit" in t else None,
            *(t["theirs"], f"{t['theirs'] / t['ours']:.2f}"),
        ]
        for label, t in run(map(race, steps()))
    ]
    makers = MAKERS | NARROW_MAKERS
    races = (one for label, maker in makers.items() for one in survey(label, *maker))
    ratios = (f"{t['ours'] / t['theirs']:.2f}" for _, t in run(races, round_seconds=0.015))
    made_rows = [[label, *(next(ratios) for _ in range(len(METRICS) + 1))] for label in makers]
    return {
        "steps": table(["Step", "Limit", "Ours", "Of limit", "Without us", "Speed-up"], rows),
        "made": table(["Input", *(f"`{name}`" for name in METRICS), "Six norms"], made_rows),
    }, {}
