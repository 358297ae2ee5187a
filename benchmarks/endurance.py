"""Whether memory stays flat over many calls, and cost grows no faster than the pixels."""

import concurrent.futures
import functools
import pathlib
from collections.abc import Callable

import cupy
import jax
import jax.numpy as jnp
import numpy as np
from harness import Race, Times, run, spec, table, with_gradient

import jax_nppstats as nps

CALLS, SHAPES = 100_000, 1000
SIDES = (1001, 3165)  # Ten times the pixels.
PROGRAMS: dict[str, Callable] = {
    "`mse`, `npp`": functools.partial(nps.mse, backend="npp"),
    "`mse`, `fused`": functools.partial(nps.mse, backend="fused"),
    "`ssim`, value and gradient": with_gradient(functools.partial(nps.ssim, data_range=1)),
    "`resize` by half": lambda x, _: nps.resize(x, (x.shape[1] // 2, x.shape[2] // 2)),
}


def _memory_in_use() -> list[int]:
    """Bytes: the process's, the device's, and those of JAX's pool."""
    free, total = cupy.cuda.Device().mem_info
    host = 4096 * int(pathlib.Path("/proc/self/statm").read_text().split()[1])
    return [host, total - free, jax.devices()[0].memory_stats()["bytes_in_use"]]


def _growth_between(before: list[int], after: list[int]) -> str:
    host, device, pool = ((late - early) / 1e6 for early, late in zip(before, after, strict=True))
    return (
        f"{host:.1f} MB on the host, {device:.1f} MB on the device and {pool:.1f} MB in JAX's pool"
    )


def many_calls() -> str:
    x = jnp.ones((2, 32, 32, 3))
    everything = jax.jit(lambda x, ref: [program(x, ref) for program in PROGRAMS.values()])
    used = []
    for calls in (1000, CALLS):
        for _ in range(calls):
            results = everything(x, x)
        jax.block_until_ready(results)
        used.append(_memory_in_use())
    added = _growth_between(*used)
    return f"Over {CALLS:,} calls of one program with all four, memory grew by {added}."


def programs_of_many_shapes() -> list[Callable[[], jax.Array]]:
    """Each has inputs of its own, and so earns a graph of its own."""
    shapes = [(4, 8 + k // 40, 8 + k % 40, 3) for k in range(SHAPES)]
    images = [jax.device_put(np.ones(shape, np.float32)) for shape in shapes]
    score = jax.jit(PROGRAMS["`mse`, `npp`"])
    with concurrent.futures.ThreadPoolExecutor() as pool:
        compiled = [pool.submit(score.lower(x, x).compile) for x in images]
    return [functools.partial(c.result(), x, x) for c, x in zip(compiled, images, strict=True)]


def many_shapes() -> str:
    programs, used = programs_of_many_shapes(), []
    for calls in (1, CALLS // SHAPES // 2, CALLS // SHAPES // 2):
        for program in programs:
            for _ in range(calls):
                results = program()
        jax.block_until_ready(results)
        used.append(_memory_in_use())
    return (
        f"Over {CALLS:,} calls of `npp` on {SHAPES:,} shapes, the first half added "
        f"{_growth_between(*used[:2])}. The second half added {_growth_between(*used[1:])}."
    )


def growth() -> str:
    rows = []
    for name, program in PROGRAMS.items():
        inputs = {str(side): [spec((8, side, side, 3), "float32")] * 2 for side in SIDES}
        lowered = {side: jax.jit(program).lower(*specs) for side, specs in inputs.items()}
        # The other suites check these programs' results.
        races = [Race(f"{name} {k}", inputs[k], {k: lowered[k]}, lambda *_: None) for k in inputs]
        times = [time for _, found in run(races) for time in found.values()]
        scratch = [p.compile().memory_analysis().temp_size_in_bytes / 1e3 for p in lowered.values()]
        rows.append([name, *times, *scratch])
    sizes = [f"{side}x{side}" for side in SIDES]
    return table(
        ["Job", *(f"Time, {s}" for s in sizes), *(f"Scratch in kB, {s}" for s in sizes)], rows
    )


def measure() -> tuple[dict[str, str], dict[str, Times]]:
    return {"endurance": f"{growth()}\n\n{many_calls()}\n\n{many_shapes()}"}, {}
