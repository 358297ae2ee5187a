"""SSIM with each of its options, beside default SSIM on the same pixels."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import Race, Times, run, spec, table, with_gradient

import jax_nppstats as nps

HD, VOLUMES = (8, 1080, 1920, 3), (4, 192, 256, 256, 1)
STEP = {"data_range": (0, 1), "clip": True, "crop": 4}


@dataclasses.dataclass(frozen=True)
class Case:
    """`selection` is the keyword, shape and type of a third input."""

    label: str
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    function: Callable[..., jax.Array] = nps.ssim
    types: tuple[str, str] = ("float32", "float32")
    shape: tuple[int, ...] = HD
    selection: tuple[str, tuple[int, ...], str] | None = None
    beside: str = "`ssim`"

    def score(self, backend: str, x: jax.Array, ref: jax.Array, *rest: jax.Array) -> jax.Array:
        selection = {self.selection[0]: rest[0]} if self.selection else {}
        options = {"data_range": 1} | self.options | selection
        return self.function(x, ref, backend=backend, **options)


def sum_of(*names: str) -> Callable[..., jax.Array]:
    return lambda x, ref, **options: sum(nps.compare(x, ref, names, **options).values())


def splatting_loss(x: jax.Array, ref: jax.Array, **options: Any) -> jax.Array:
    similarity = nps.ssim(x, ref, padding="zeros", **options)
    return 0.8 * nps.mae(x, ref, **options) + 0.2 * (1 - similarity)


MASK, ALPHA = ("mask", HD[:3], "bool"), ("pixel_weights", (*HD[:3], 1), "float32")
AGAINST_BYTES = {"options": STEP, "types": ("float32", "uint8")}
CASES = [
    Case("`ssim`"),
    Case('`padding="reflect"`', {"padding": "reflect"}),
    Case("`filter_size=3`", {"filter_size": 3}),
    Case("`filter_size=(10, 9)`", {"filter_size": (10, 9)}),
    Case("bfloat16 against float32", types=("bfloat16", "float32")),
    Case("against uint8, with `clip` and `crop`", **AGAINST_BYTES),
    Case("`pixel_weights` for each row", selection=("pixel_weights", (1, HD[1], 1, 1), "float32")),
    Case("`pixel_weights` for each pixel", selection=ALPHA),
    Case("`mask`", selection=MASK),
    Case("volumes, 4x192x256x256", {"spatial_dims": 3}, shape=VOLUMES),
    Case("`compare` of `psnr` and `ssim`", function=sum_of("psnr", "ssim")),
    Case("0.8 `mae` + 0.2 (1 - `ssim`), zero padding", function=splatting_loss),
    Case("`ms_ssim`", function=nps.ms_ssim, beside="`ms_ssim`"),
    Case("`ms_ssim` with `mask`", function=nps.ms_ssim, selection=MASK, beside="`ms_ssim`"),
    Case(
        "`compare` of `psnr`, `mae`, `ssim` and `ms_ssim` against uint8, with `clip` and `crop`",
        function=sum_of("psnr", "mae", "ssim", "ms_ssim"),
        beside="`ms_ssim`",
        **AGAINST_BYTES,
    ),
]


def _correlated(noise: jax.Array, ref: jax.Array, *rest: jax.Array) -> list[jax.Array]:
    levels = ref / 255 if ref.dtype == jnp.uint8 else ref
    return [(0.7 * levels + 0.3 * noise).astype(noise.dtype), ref, *rest]


def race(case: Case) -> Race:
    inputs = [spec(case.shape, dtype) for dtype in case.types]
    inputs += [spec(*case.selection[1:])] if case.selection else []
    ours, plain = (functools.partial(case.score, backend) for backend in ("auto", "xla"))
    functions = {"xla": plain, "value": ours, "gradient": with_gradient(ours)}
    scores: list[np.ndarray] = []

    def check(name: str, _: Sequence[jax.Array], output: Any) -> None:
        scores.append(np.asarray(jax.tree.leaves(output)[-1]))
        np.testing.assert_allclose(scores[-1], scores[0], rtol=1e-5, err_msg=name)

    programs = {name: jax.jit(function).lower(*inputs) for name, function in functions.items()}
    return Race(case.label, inputs, programs, check, prepare=_correlated)


def measure() -> tuple[dict[str, str], dict[str, Times]]:
    times = dict(run(map(race, CASES)))

    def cells(case: Case, name: str) -> list[str | float]:
        time, size = times[case.label][name], math.prod(case.shape) / math.prod(HD)
        return [time, f"{time / times[case.beside][name] / size:.2f}"]

    rows = [
        [case.label, *cells(case, "value"), *cells(case, "gradient"), times[case.label]["xla"]]
        for case in CASES
    ]
    headings = ["Call", "Value", "Ratio", "With gradient", "Ratio", "Value, `xla`"]
    return {"ssim-options": table(headings, rows)}, {}
