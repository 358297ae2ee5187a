"""What a new shape costs: tracing, lowering and compiling, beside the peers."""

import functools
import time
from collections.abc import Callable
from typing import Any

import dm_pix
import jax
import jnp_peers
import steps
from harness import Times, spec, table, with_gradient

import jax_nppstats as nps

Function = Callable[..., Any]
SHAPES = [(1, 701 + 2 * k, 1051 + 2 * k, 3) for k in range(3)]
SIZE = (351, 527)
ssim = functools.partial(nps.ssim, data_range=1)
JOBS: dict[str, tuple[Function, Function]] = {
    "`psnr`": (functools.partial(nps.psnr, data_range=1), steps.psnr),
    "`ssim`": (ssim, dm_pix.ssim),
    "`ssim`, value and gradient": (with_gradient(ssim), with_gradient(dm_pix.ssim)),
    "`ms_ssim`": (functools.partial(nps.ms_ssim, data_range=1), jnp_peers.ms_ssim),
    "bicubic `resize`": (
        lambda x, _: nps.resize(x, SIZE, method="bicubic", antialias=True),
        lambda x, _: jax.image.resize(x, (1, *SIZE, 3), "bicubic"),
    ),
}


def milliseconds(function: Function, platform: str) -> float:
    def once(shape: tuple[int, ...]) -> float:
        start = time.perf_counter()
        jax.jit(function).lower(*[spec(shape, "float32", platform)] * 2).compile()
        return 1e3 * (time.perf_counter() - start)

    return min(map(once, SHAPES))


def measure() -> tuple[dict[str, str], dict[str, Times]]:
    rows = [
        [job, *(milliseconds(one, platform) for platform in ("gpu", "cpu") for one in pair)]
        for job, pair in JOBS.items()
    ]
    headings = ["Job", "Ours, GPU", "Peer, GPU", "Ours, CPU", "Peer, CPU"]
    return {"first-call": table(headings, rows)}, {}
