"""`nps.npp` beside the nearest thing in plain JAX. Only the quality index has the same formula."""

import dataclasses
import functools
from collections.abc import Callable

import dm_pix
import jax
import jnp_peers
from harness import Race, Times, describe, duel, run, spec, table

import jax_nppstats as nps

PEERS = {
    "quality_index": jnp_peers.quality_index,
    "ssim": lambda x, ref: dm_pix.ssim(x, ref, return_map=True).mean((1, 2)),
    "ms_ssim": jnp_peers.ms_ssim,
    "wms_ssim": jnp_peers.ms_ssim,
}
SHAPES = [(1, 1009, 1013, 3), (31, 251, 257, 1)]


def _alike(x: jax.Array, noise: jax.Array) -> list[jax.Array]:
    """Close enough for the different definitions to agree."""
    return [x, x - x // 16 + noise // 16]


def race(name: str, peer: Callable[..., jax.Array], shape: tuple[int, ...]) -> Race:
    functions = {
        "ours": functools.partial(getattr(nps.npp, name), channel_axis=-1),
        "peer": lambda x, ref: peer(x / 255, ref / 255),
    }
    label = f"`npp.{name}`, {describe(shape, 'uint8')}"
    return dataclasses.replace(duel(label, [spec(shape, "uint8")] * 2, functions), prepare=_alike)


def measure() -> tuple[dict[str, str], dict[str, Times]]:
    times = run([race(name, peer, shape) for name, peer in PEERS.items() for shape in SHAPES])
    rows = [[label, t["ours"], t["peer"]] for label, t in times]
    return {"npp-scores": table(["Job", "NPP", "Plain JAX"], rows)}, {}
