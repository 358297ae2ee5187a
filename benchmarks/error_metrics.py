"""The error metrics beside the memory limit and their plain `jax.numpy` lines."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from harness import Race, Times, describe, duel, read_limit, run, spec, table, with_gradient

import jax_nppstats as nps

RGB, DEPTH, BANDS = (13, 1001, 1333, 3), (97, 375, 1242, 1), (9, 301, 401, 31)
AXES = (1, 2, 3)
Function = Callable[..., Any]


def pearson(x: jax.Array, ref: jax.Array) -> jax.Array:
    u, v = (image - image.mean(AXES, keepdims=True) for image in (x, ref))
    return (u * v).sum(AXES) / jnp.sqrt((u * u).sum(AXES) * (v * v).sum(AXES))


def spectral_angle(x: jax.Array, ref: jax.Array) -> jax.Array:
    cosines = (x * ref).sum(-1) / (jnp.linalg.norm(x, axis=-1) * jnp.linalg.norm(ref, axis=-1))
    return jnp.arccos(cosines.clip(-0.999999, 0.999999)).mean((1, 2))


def ergas(x: jax.Array, ref: jax.Array) -> jax.Array:
    return 25 * jnp.sqrt((((x - ref) ** 2).mean((1, 2)) / ref.mean((1, 2)) ** 2).mean(-1))


def depth_errors(x: jax.Array, ref: jax.Array) -> dict[str, jax.Array]:
    known = jnp.isfinite(ref) & (ref > 0)
    d, e, ratio = x - ref, jnp.log(x) - jnp.log(ref), jnp.maximum(x / ref, ref / x)

    def mean(terms: jax.Array) -> jax.Array:
        return terms.mean(AXES, where=known)

    return {
        "abs_rel": mean(abs(d) / ref),
        "sq_rel": mean(d * d / ref),
        "rmse": jnp.sqrt(mean(d * d)),
        "rmse_log": jnp.sqrt(mean(e * e)),
        "log10": mean(abs(e)) / math.log(10),
        "silog": 100 * jnp.sqrt(mean(e * e) - mean(e) ** 2),
        **{f"delta{k}": mean(ratio < 1.25**k) for k in (1, 2, 3)},
    }


def affine(x: jax.Array, ref: jax.Array) -> jax.Array:
    u, centre = x - x.mean(AXES, keepdims=True), ref.mean(AXES, keepdims=True)
    slope = (u * (ref - centre)).sum(AXES, keepdims=True) / (u * u).sum(AXES, keepdims=True)
    return slope * u + centre


def _last(name: str, **options: Any) -> Function:
    return lambda x, ref: getattr(nps, name)(x, ref, channel_axis=-1, **options)


class Job(NamedTuple):
    name: str
    shape: tuple[int, ...]
    ours: Function
    plain: Function
    gradient: bool = False  # Whether to time that too.


JOBS = [
    Job("`bias`", RGB, nps.bias, lambda x, ref: (x - ref).mean(AXES)),
    Job(
        "`charbonnier`",
        RGB,
        nps.charbonnier,
        lambda x, ref: jnp.sqrt((x - ref) ** 2 + 1e-6).mean(AXES),
        gradient=True,
    ),
    Job(
        "`mean_of` Huber",
        RGB,
        lambda x, ref: nps.mean_of(optax.huber_loss, x, ref),
        lambda x, ref: optax.huber_loss(x, ref).mean(AXES),
        gradient=True,
    ),
    Job("`pearson`", RGB, nps.pearson, pearson, gradient=True),
    Job("`spectral_angle`", RGB, nps.spectral_angle, spectral_angle, gradient=True),
    Job("`spectral_angle`", BANDS, _last("spectral_angle"), spectral_angle, gradient=True),
    Job("`ergas`", RGB, nps.ergas, ergas),
    Job("`ergas`", BANDS, _last("ergas"), ergas),
    Job("`depth_errors`", DEPTH, nps.depth_errors, depth_errors),
    Job(
        "`silog`",
        DEPTH,
        lambda x, ref: nps.depth_errors(x, ref)["silog"],
        lambda x, ref: depth_errors(x, ref)["silog"],
        gradient=True,
    ),
    Job("`align`, affine", DEPTH, _last("align", method="affine"), affine),
]


def _related(x: jax.Array, noise: jax.Array) -> list[jax.Array]:
    return [x + 1, 1.1 + 0.6 * x + noise]


def races(platform: str) -> Iterator[Race]:
    for name, (batch, *image), ours, plain, has_gradient in JOBS:
        shape = (batch if platform == "gpu" else math.ceil(batch / 8), *image)
        for wrap in [lambda f: f, with_gradient][: 1 + has_gradient]:
            job = f"{name}{', value and gradient' * (wrap is with_gradient)}"
            race = duel(
                f"{job}, {describe(shape, 'float32')}",
                [spec(shape, "float32", platform)] * 2,
                {"plain": wrap(plain), "ours": wrap(ours)},
            )
            moved = 4 * math.prod(shape) * (3 if wrap is with_gradient or "align" in name else 2)
            limit = {"others": lambda _, moved=moved: {"limit": read_limit(moved)}}
            yield dataclasses.replace(race, prepare=_related, **limit if platform == "gpu" else {})


def measure() -> tuple[dict[str, str], dict[str, Times]]:
    gpu, cpu = (list(run(races(platform))) for platform in ("gpu", "cpu"))
    rows = [
        [
            *(label, t["limit"], t["ours"], f"{t['limit'] / t['ours']:.0%}", t["plain"]),
            *(f"{one['ours'] / one['plain']:.2f}" for one in (t, on_cpu)),
        ]
        for (label, t), (_, on_cpu) in zip(gpu, cpu, strict=True)
    ]
    headings = ["Job", "Limit", "Ours", "Of limit", "Plain jnp", "Ratio", "Ratio on the CPU"]
    return {"errors": table(headings, rows)}, {}
