"""The pointwise metrics on each backend, beside the memory limit and `jax.numpy`."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jnp_peers
import numpy as np
import reference
from harness import Race, Times, describe, duel, read_limit, run, spec, table, with_gradient

import jax_nppstats as nps

SIX = tuple(f"norm_{kind}_{order}" for kind in ("diff", "rel") for order in ("l1", "l2", "inf"))
HD, SMALL, TINY = (32, 1080, 1920, 3), (1024, 224, 224, 3), (50_000, 32, 32, 3)
ODD = (47, 1001, 1333, 3)


@dataclasses.dataclass(frozen=True)
class Case:
    metrics: tuple[str, ...]
    dtype: str
    shape: tuple[int, ...]
    traits: str = ""  # Any of: per channel, masked, planar, one reference.
    platform: str = "gpu"

    @property
    def label(self) -> str:
        job = "six norms" if self.metrics == SIX else f"`{self.metrics[0]}`"
        return ", ".join(filter(None, [job, self.traits, describe(self.shape, self.dtype)]))

    @property
    def options(self) -> dict[str, Any]:
        axis = -3 if "planar" in self.traits else -1
        return {"channel_axis": axis, "per_channel": "per channel" in self.traits}

    @property
    def inputs(self) -> list[jax.ShapeDtypeStruct]:
        batch = 1 if "one reference" in self.traits else self.shape[0]
        specs = [(self.shape, self.dtype), ((batch, *self.shape[1:]), self.dtype)]
        if "masked" in self.traits:
            specs.append((np.delete(self.shape, self.options["channel_axis"]).tolist(), "bool"))
        return [spec(*pair, self.platform) for pair in specs]

    def ours(self, backend: str, x: jax.Array, ref: jax.Array, mask: Any = None) -> dict:
        options = {"mask": mask, "backend": backend, **self.options}
        if self.metrics == SIX:
            return nps.compare(x, ref, SIX, **options)
        return {name: reference.call(name, x, ref, **options) for name in self.metrics}

    def peers(self) -> dict[str, Callable[..., dict]]:
        peers = jnp_peers.spellings(self.shape[self.options["channel_axis"]], **self.options)
        return {name: functools.partial(peer, self.metrics) for name, peer in peers.items()}


def case(metric: str, dtype: str, shape: tuple[int, ...], traits: str = "") -> Case:
    return Case(SIX if metric == "six" else (metric,), dtype, shape, traits)


CASES = [
    *(case("mse", dtype, HD) for dtype in ("uint8", "int16", "bfloat16", "float32")),
    *(case("mse", "uint8", shape) for shape in (ODD, (900, 224, 224, 3), TINY)),
    case("mse", "uint8", (150_000, 32, 32, 1)),
    case("mse", "uint8", (50_000, 31, 33, 3)),
    case("mse", "float32", (1, 4320, 7680, 3)),
    case("norm_l2", "uint8", (64, 1080, 1920, 3)),
    case("maximum_error", "float16", ODD),
    case("mae", "int8", (64, 1001, 1333, 4), "per channel"),
    *(case("norm_diff_l2", dtype, HD, "per channel") for dtype in ("uint8", "float32")),
    case("norm_diff_l2", "uint8", TINY, "per channel"),
    case("norm_rel_l2", "uint8", HD, "per channel, masked"),
    case("norm_rel_l2", "uint8", TINY, "per channel, masked"),
    case("norm_rel_l2", "uint16", ODD, "per channel, masked"),
    case("norm_rel_l2", "float32", SMALL, "per channel, masked"),
    case("mse", "uint8", (47, 3, 1001, 1333), "planar, masked"),
    case("mse", "float16", (8, 31, 511, 1023), "planar, per channel"),
    case("mse", "uint8", (16, 511, 1023, 31), "masked"),
    case("average_relative_error", "uint8", HD),
    case("maximum_relative_error", "uint8", ODD),
    case("average_relative_error", "bfloat16", ODD),
    case("maximum_relative_error", "float32", SMALL),
    *(case("six", dtype, HD, "per channel") for dtype in ("uint8", "float32")),
    case("six", "uint8", TINY, "per channel"),
    case("mse", "uint8", (96, 1001, 1333, 3), "one reference"),
    case("mse", "float32", HD, "one reference"),
    case("mse", "float32", (8, 511, 1023, 31), "per channel"),
    case("norm_rel_l2", "uint8", (64, 511, 1023, 5), "per channel, masked"),
    case("six", "uint16", (4, 511, 509, 103), "per channel"),
    case("mae", "int32", HD),
    case("mse", "uint8", (1, 1080, 1920, 3)),
    *(case("mse", dtype, (1, 256, 256, 3)) for dtype in ("uint8", "float32")),
    case("norm_rel_l2", "uint8", (1, 256, 256, 3), "per channel, masked"),
]
CPU_CASES = [
    dataclasses.replace(case(metric, dtype, shape, traits), platform="cpu")
    for metric, dtype, shape, traits in [
        ("mse", "uint8", (4, 1080, 1920, 3), ""),
        ("mse", "float32", (4, 1080, 1920, 3), ""),
        ("mse", "float32", (1, 256, 256, 3), ""),
        ("norm_rel_l2", "float32", (4, 1001, 1333, 3), "per channel, masked"),
        ("six", "uint8", (4, 1001, 1333, 3), "per channel"),
    ]
]


def checker(case: Case) -> Callable[[str, Sequence[jax.Array], Any], None]:
    """Compares the last image's results with float64 NumPy."""
    truths: dict[str, np.ndarray] = {}

    def check(name: str, inputs: Sequence[jax.Array], output: dict) -> None:
        if not truths:
            x, ref, *mask = (np.asarray(array[-1]) for array in inputs)
            options = {"mask": mask[0] if mask else None, **case.options}
            truths.update({m: reference.expected(m, x, ref, **options) for m in case.metrics})
        tolerance = 1e-2 if name in case.peers() else 2e-6
        for metric, truth in truths.items():
            actual = np.asarray(output[metric])[-1]
            np.testing.assert_allclose(actual, truth, tolerance, err_msg=f"{name}: {case.label}")

    return check


def race(case: Case, backends: Sequence[str] = ("auto", "fused", "npp", "xla")) -> Race:
    programs = {name: jax.jit(peer).lower(*case.inputs) for name, peer in case.peers().items()}
    for name in backends:
        if name == "npp" and case.shape[0] > 10_000 and case.metrics != ("mse",):
            continue  # Seconds for each call, and nothing new to learn from them.
        with contextlib.suppress(ValueError):  # A backend may refuse a case.
            programs[name] = jax.jit(functools.partial(case.ours, name)).lower(*case.inputs)
    read = case.inputs[case.metrics[0] in reference.NORMS :]
    size = sum(math.prod(s.shape) * s.dtype.itemsize for s in read)
    # Smaller inputs stay in the cache, and their time is that of the call.
    limited = case.platform == "gpu" and size > 100e6
    return Race(
        case.label,
        case.inputs,
        programs,
        checker(case),
        lambda _: {"limit": read_limit(size)} if limited else {},
    )


def _expert(times: Times) -> float:
    return min(times[name] for name in ("plain", "rows", "slices") if name in times)


def _interface_race(label: str, case: Case, wrap: Callable[[Callable], Callable]) -> Race:
    """`wrap` makes the program to time from a function of two images."""
    scores = {name: functools.partial(case.ours, name) for name in ("auto", "fused", "xla")}
    scores = {"plain": case.peers()["plain"], **scores}
    programs = {
        name: wrap(lambda x, ref, score=score: score(x, ref)[case.metrics[0]])
        for name, score in scores.items()
    }
    return duel(f"{label}: {case.label}", case.inputs, programs, eager=label == "eager")


def interface_races() -> list[Race]:
    large, small = case("mse", "float32", HD), case("mse", "float32", (1, 256, 256, 3))
    return [
        *(_interface_race("eager", c, lambda score: score) for c in (small, large)),
        _interface_race("`vmap`", large, jax.vmap),
        *(
            _interface_race("value and gradient", c, with_gradient)
            for c in (small, large, case("mae", "float32", HD), case("norm_rel_l2", "float32", HD))
        ),
    ]


def measure() -> tuple[dict[str, str], dict[str, Times]]:
    """Returns the tables by name, and the bars of the chart."""
    gpu = dict(run(map(race, CASES)))
    interfaces = dict(run(interface_races()))
    cpu = dict(run([race(case, ["auto"]) for case in CPU_CASES]))
    tables = {
        "pointwise": table(
            [
                "Job",
                "Limit",
                "`auto`",
                "Of limit",
                "`fused`",
                "`npp`",
                "`xla`",
                "Expert jnp",
                "Plain jnp",
            ],
            [
                [
                    *(label, t.get("limit"), t["auto"]),
                    f"{t['limit'] / t['auto']:.0%}" if "limit" in t else None,
                    *map(t.get, ("fused", "npp", "xla")),
                    *(_expert(t), t["plain"]),
                ]
                for label, t in gpu.items()
            ],
        ),
        "interfaces": table(
            ["Job", "`auto`", "`fused`", "`xla`", "Plain jnp"],
            [
                [label, t["auto"], t["fused"], t["xla"], t["plain"]]
                for label, t in interfaces.items()
            ],
        ),
        "cpu": table(
            ["Job", "Ours", "Expert jnp", "Plain jnp"],
            [[label, t["auto"], _expert(t), t["plain"]] for label, t in cpu.items()],
        ),
    }
    headline = [
        case("mse", "uint8", HD),
        case("norm_rel_l2", "uint8", HD, "per channel, masked"),
        case("six", "float32", HD, "per channel"),
    ]
    bars = {
        c.label: {
            "jax-nppstats": (t := gpu[c.label])["auto"],
            "expert jnp": _expert(t),
            "plain jnp": t["plain"],
        }
        for c in headline
    }
    return tables, bars
