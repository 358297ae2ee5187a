"""`nps.npp` beside a loop of NPP calls, and beside the nearest thing in plain JAX."""

import dataclasses
import functools

import dm_pix
import jax
import jnp_peers
from harness import Race, Times, describe, duel, run, spec, table
from npp_batches import HD, MANY, image_by_image

import jax_nppstats as nps

PEERS = {
    "quality_index": jnp_peers.quality_index,
    "ssim": lambda x, ref: dm_pix.ssim(x, ref, return_map=True).mean((1, 2)),
    "ms_ssim": jnp_peers.ms_ssim,
    "wms_ssim": jnp_peers.ms_ssim,
}
SHAPES = [(1, 1009, 1013, 3), (31, 251, 257, 1)]
WITH_BATCH_FUNCTION = ("ssim", "wms_ssim")


def _alike(x: jax.Array, noise: jax.Array) -> list[jax.Array]:
    """Close enough for the different definitions to agree."""
    return [x, x - x // 16 + noise // 16]


def race(name: str, shape: tuple[int, ...]) -> Race:
    inputs = [spec(shape, "uint8")] * 2
    score = functools.partial(getattr(nps.npp, name), channel_axis=-1)
    functions = {"ours": score}
    if shape in SHAPES:
        functions["peer"] = lambda x, ref: PEERS[name](x / 255, ref / 255)
    contest = duel(f"`npp.{name}`, {describe(shape, 'uint8')}", inputs, functions)
    if name in WITH_BATCH_FUNCTION and shape[0] > 1:
        with image_by_image():
            contest.programs["loop"] = jax.jit(lambda x, ref: score(x, ref)).lower(*inputs)
    return dataclasses.replace(contest, prepare=_alike)


def measure() -> tuple[dict[str, str], dict[str, Times]]:
    races = [
        race(name, shape)
        for name in PEERS
        for shape in SHAPES + [HD, MANY] * (name in WITH_BATCH_FUNCTION)
    ]
    rows = [[label, t["ours"], t.get("loop"), t.get("peer")] for label, t in run(races)]
    return {"npp-scores": table(["Job", "Ours", "NPP loop", "Plain JAX"], rows)}, {}
