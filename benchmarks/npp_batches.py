"""The `npp` backend under `vmap`, beside a plain loop of NPP calls."""

import contextlib
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import jax
from harness import Race, Timer, Times, run, table
from pointwise import HD, TINY, Case, case, checker

from jax_nppstats._npp import call as npp_call

MANY = (900, 224, 224, 3)
HEADLINE = case("mse", "uint8", MANY)
CASES = [
    *(case("mse", "uint8", shape) for shape in (HD, MANY, TINY)),
    *(
        case(metric, dtype, shape, "per channel")
        for shape in (HD, MANY)
        for dtype in ("uint8", "float32")
        for metric in ("norm_diff_l1", "norm_diff_l2")
    ),
    case("norm_rel_l2", "uint8", MANY, "per channel, masked"),
    case("norm_rel_l2", "float32", MANY, "per channel, masked"),
]
COPIES = 7  # Of each image batch. Their pairs recur too seldom to be replayed.


def image_by_image() -> contextlib.AbstractContextManager[Any]:
    """What is lowered under it calls NPP once for each image, on one stream."""
    return mock.patch.multiple(npp_call, STREAMS=1, LEAST_BATCH=math.inf)


def on_new_buffers(program: Callable[..., Any], inputs: Sequence[jax.Array]) -> Timer:
    copies = [[image.copy() for _ in range(COPIES)] for image in inputs[:2]]
    pairs = itertools.cycle(itertools.product(*copies))
    return Timer(lambda: program(*next(pairs), *inputs[2:]))


def race(case: Case) -> Race:
    def lowered(backend: str) -> jax.stages.Lowered:
        return jax.jit(jax.vmap(lambda *inputs: case.ours(backend, *inputs))).lower(*case.inputs)

    programs = {backend: lowered(backend) for backend in ("auto", "npp")}
    with image_by_image():
        programs["loop"] = lowered("npp")

    def others(inputs: Sequence[jax.Array]) -> dict[str, Timer]:
        return {"new": on_new_buffers(programs["npp"].compile(), inputs)}

    return Race(case.label, case.inputs, programs, checker(case), others)


def measure() -> tuple[dict[str, str], dict[str, Times]]:
    times = dict(run(map(race, CASES)))
    rows = [
        [label, t["loop"], t["npp"], f"{t['loop'] / t['npp']:,.1f}", t["new"], t["auto"]]
        for label, t in times.items()
    ]
    headings = ["Job", "NPP loop", "`npp`", "Speed-up", "`npp`, new buffers", "`auto`"]
    headline = times[HEADLINE.label]
    bars = {"jax-nppstats, npp": headline["npp"], "NPP loop": headline["loop"]}
    return {"npp-batches": table(headings, rows)}, {f"`vmap` of {HEADLINE.label}": bars}
