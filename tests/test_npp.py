"""Each NPP function is reached by the public call that matches it, and is right."""

import functools
import itertools
import re

import jax
import numpy as np
import pytest
from reference import assert_close, call, cuda_text, expected, npp_symbols, random_images

import jax_nppstats as nps
from jax_nppstats._core import extension
from jax_nppstats._npp import call as npp_call

TYPES = {
    **{"8u": "uint8", "8s": "int8", "16u": "uint16", "16s": "int16", "32u": "uint32"},
    **{"32s": "int32", "32f": "float32", "64f": "float64", "32fc": "complex64"},
    **{"16sc": "pairs16", "32sc": "pairs32"},
}
NORMS = {
    f"{family}_{order}": f"{name}_{order.lower()}"
    for family, name in [("Norm", "norm"), ("NormDiff", "norm_diff"), ("NormRel", "norm_rel")]
    for order in ("L1", "L2", "Inf")
}
ERRORS = {
    "MaximumError": "maximum_error",
    "AverageError": "average_error",
    "MaximumRelativeError": "maximum_relative_error",
    "AverageRelativeError": "average_relative_error",
}
NAMES = {**NORMS, **ERRORS, "MSE": "mse", "PSNR": "psnr"}
FAULTY = [("Norm_Inf", "16s", "AC4R"), ("NormRel_Inf", "16s", "AC4R")]
ROWS = [
    *itertools.product(NORMS, ["8u", "16u", "16s", "32f"], ["C1R", "C3R", "C4R", "AC4R"]),
    *itertools.product(NORMS, ["8u", "8s", "16u", "32f"], ["C1MR", "C3CMR"]),
    ("Norm_Inf", "32s", "C1R"),
    *itertools.product(ERRORS, TYPES, ["C1R", "C2R", "C3R", "C4R"]),
    *itertools.product(["MSE", "PSNR"], ["8u"], ["C1R", "C3R"]),
]
GROUPS = pytest.mark.parametrize(("kind", "layout"), sorted({row[1:] for row in ROWS}))


def symbol(family, kind, layout):
    return f"nppi{family}_{kind}_{layout}_Ctx"


def cases(rng, kind, layout, size):
    """For each family that has this type and layout: its name, the public call, and the truth."""
    shape = (7, *size, int(re.search(r"\d", layout)[0]))
    x, ref = (random_images(rng, shape, TYPES[kind]) for _ in range(2))
    a, b = jax.tree.leaves((x, ref))
    a[3], a[4], b[4], b[5] = b[3], 0, 0, 0  # Equal images, two blank ones, and a blank reference.
    mask = rng.random(shape[:3]) < np.c_[[0.7] * 6 + [0]][..., None] if "M" in layout else None
    for family in [row[0] for row in ROWS if row[1:] == (kind, layout)]:
        options = {"per_channel": family not in ERRORS, "mask": mask}
        options["channels"] = {"AC4R": (0, 1, 2), "C3CMR": 1}.get(layout)
        run = functools.partial(call, NAMES[family], backend="npp", **options)
        yield family, run, (x, ref), expected(NAMES[family], x, ref, **options)


def test_the_extension_binds_these_functions():
    assert len(ROWS) == 395 + len(FAULTY)
    bound = {s for s in extension.npp().symbols() if not re.search("SSIM|Quality|Batch", s)}
    assert bound == {symbol(*row) for row in ROWS if row not in FAULTY}


@GROUPS
def test_a_matching_call_lowers_to_its_function(rng, kind, layout):
    with jax.enable_x64(kind == "64f"):
        for family, run, images, _ in cases(rng, kind, layout, (5, 7)):
            called = "C4R" if (family, kind, layout) in FAULTY else layout
            lone = jax.tree.map(lambda image: image[0], images)
            assert symbol(family, kind, called) in npp_symbols(run, *lone)


@pytest.mark.gpu
@GROUPS
@pytest.mark.parametrize("size", [(1, 1), (131, 257)])
def test_each_function_matches_the_reference(rng, monkeypatch, kind, layout, size):
    """XLA captures the calls on single pixels, and the handler replays the others itself."""
    monkeypatch.setattr(npp_call, "LEAST_BATCH", np.inf)
    families, runs, images, truths = zip(*cases(rng, kind, layout, size), strict=True)
    options = {"xla_gpu_graph_min_graph_size": 1 if size == (1, 1) else 1000}
    program = jax.jit(lambda *images: [run(*images) for run in runs], compiler_options=options)
    with jax.enable_x64(kind == "64f"):
        stored = jax.device_put(images[0])
        repeats = [jax.device_get(program(*stored)) for _ in range(10)]
    for family, first, last, truth in zip(families, repeats[0], repeats[-1], truths, strict=True):
        assert_close(NAMES[family], first, truth)
        assert first.tobytes() == last.tobytes(), family


def test_npps_psnr_serves_only_the_default_range():
    x = np.zeros((4, 4), np.uint8)
    ranged = functools.partial(nps.psnr, data_range=100, backend="npp")
    assert npp_symbols(ranged, x, x) == {"nppiMSE_8u_C1R_Ctx"}


def test_scratch_does_not_grow_with_the_batch():
    def scratch(batch):
        x = jax.ShapeDtypeStruct((batch, 127, 64, 3), np.uint8)
        text = cuda_text(functools.partial(nps.norm_diff, ord=1, backend="npp"), x, x)
        return re.search(r"-> \(tensor<\w+xf64>, (tensor<\w+xui8>)\)", text)[1]

    assert scratch(300) == scratch(5000)


@pytest.mark.parametrize("gpu", [(14, 1024), (84, 1536), (132, 2048), (188, 1536)], ids=str)
def test_the_lowering_gives_every_function_the_scratch_that_the_handler_asks_for(gpu):
    """A GPU is its number of multiprocessors, and of threads on each."""
    heights = [*range(176, 4097, 49), 1080, 2160, 65535]
    shapes = [*itertools.product(heights, [176, 1920]), (177, 65535)]
    for name in extension.npp().symbols():
        for shape in shapes if "Quality" not in name else [(h, 9) for h in range(1, 4097)]:
            asked = extension.npp().scratch_bytes(name, *shape, *gpu)
            assert asked <= npp_call.scratch_bytes(name, *shape) <= 2 * asked + 256, (name, shape)


def test_rows_past_npps_int_step_are_refused():
    x = jax.ShapeDtypeStruct((1, 2**29), np.float32)
    with pytest.raises(ValueError, match="rows under 2 GiB"):
        jax.eval_shape(functools.partial(nps.norm, backend="npp"), x)
