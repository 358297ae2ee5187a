"""NPP's batch functions, and `crop` as its region of interest."""

import functools
import math
import re

import jax
import numpy as np
import pytest
from reference import call, check, cuda_text, npp_symbols, random_images

import jax_nppstats as nps
from jax_nppstats._npp import call as npp_call

SQUARES = ["mse", "rmse", "psnr", "norm_diff_l2"]
PLANAR, APART = {"channel_axis": -3}, {"per_channel": True}
CROP = ((1, 2), (3, 0))


def bytes_of(*shape):
    return jax.ShapeDtypeStruct(shape, np.uint8)


def size_of(tensor_type):
    return math.prod(map(int, re.findall(r"(\d+)x", tensor_type)))


@pytest.mark.parametrize(
    ("name", "shape", "options", "symbol"),
    [
        ("mse", (2, 9, 11, 1), {}, "MSEBatch_8u_C1R"),
        ("mse", (2, 9, 11, 3), {}, "MSEBatch_8u_C3R"),
        ("mse", (2, 9, 11, 4), {}, "MSEBatch_8u_C1R"),
        ("mse", (2, 5, 9, 11), PLANAR, "MSEBatch_8u_C1R"),
        ("mse", (5, 9, 11), PLANAR | APART, "MSEBatch_8u_C1R"),
        ("rmse", (2, 9, 11, 3), APART, "MSEBatch_8u_C3R"),
        ("norm_diff_l2", (2, 9, 11, 3), APART, "MSEBatch_8u_C3R"),
        ("psnr", (2, 9, 11, 1), {}, "PSNRBatch_8u_C1R"),
        ("psnr", (2, 9, 11, 3), APART, "PSNRBatch_8u_C3R"),
        ("mse", (1, 9, 11, 3), {}, "MSE_8u_C3R"),
        ("mse", (2, 9, 11, 4), APART, "NormDiff_L2_8u_C4R"),
        ("mse", (2, 9000, 9001, 1), {}, "NormDiff_L2_8u_C1R"),
    ],
)
def test_a_batch_lowers_to_a_batch_function_where_one_fits(name, shape, options, symbol):
    score = functools.partial(call, name, backend="npp", **options)
    assert npp_symbols(score, bytes_of(*shape), bytes_of(*shape)) == {f"nppi{symbol}_Ctx"}


@pytest.mark.parametrize(
    ("score", "shape"),
    [
        (functools.partial(nps.mse, backend="npp"), (10**6, 32, 32, 3)),
        (functools.partial(nps.mse, backend="npp"), (10**5, 1080, 1920, 3)),
        (nps.npp.ssim, (500, 1080, 1920, 3)),
        (nps.npp.wms_ssim, (500, 1080, 1920, 3)),
    ],
)
def test_scratch_stays_under_256_mb(score, shape):
    text = cuda_text(jax.vmap(score), bytes_of(*shape), bytes_of(*shape))
    (scratch,) = re.findall(r"Batch_8u.* -> \(.*(tensor<\w+xui8>)\)", text)
    assert size_of(scratch) <= 256e6


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 1, 1, 1), {}),
        ((3, 65, 33, 1), {}),
        ((3, 131, 257, 3), {}),
        ((3, 131, 257, 3), APART),
        ((3, 31, 33, 3), {"channels": (2, 0)}),
        ((3, 31, 33, 7), {}),
        ((2, 3, 20_001, 3), APART),
        ((2, 70_001, 3, 1), {}),
        ((3, 5, 31, 33), PLANAR),
        ((5, 31, 33), PLANAR | APART | {"channels": (4, 0, 1)}),
        ((2, 600, 3, 5), PLANAR | APART),
    ],
    ids=str,
)
def test_batches_match_the_reference(rng, shape, options):
    x, ref = random_images(rng, (2, *shape), "uint8")
    check("npp", x, ref, SQUARES, data_range=None, alone=True, **options)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (64, 32, 3), (1080, 1920, 3), (1080, 1920, 4), (4096, 4095, 1)], ids=str
)
def test_equal_images_and_constant_differences(shape):
    """Equal terms round the same way every time, so their float32 sums drift the most."""
    x = np.broadcast_to(np.uint8([0, 1, 181, 251, 255]).reshape(-1, 1, 1, 1), (5, *shape))
    options = {"per_channel": shape[-1] == 3, "channel_axis": -1, "backend": "npp"}
    scores = jax.jit(lambda x: [f(x, x[0], **options) for f in (nps.mse, nps.psnr)])(x)
    mse, psnr = (np.asarray(score).reshape(5, -1).T for score in scores)
    wanted = np.broadcast_to(np.float64(x[:, 0, 0, 0]) ** 2, mse.shape)
    np.testing.assert_allclose(mse, wanted, rtol=2e-6)
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(psnr, 10 * np.log10(255**2 / wanted), rtol=2e-6, atol=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize(("count", "at_once"), [(6, 3), (7, 3), (8, 3), (9, 4), (15, 7), (23, 9)])
@pytest.mark.parametrize("options", [{}, PLANAR | APART], ids=["interleaved", "planes"])
def test_slices_with_any_remainder(rng, monkeypatch, count, at_once, options):
    monkeypatch.setattr(npp_call, "_MOST_SLICE_PAIRS", at_once)
    x, ref = random_images(rng, (2, count, 2, 9, 3), "uint8")
    check("npp", x, ref, ["mse"], **options)
    check("npp", x[:, None], ref[:2], ["mse"], **options)


@pytest.mark.gpu
def test_a_symbolic_batch_of_one(rng):
    allowed = [jax.export.DisabledSafetyCheck.custom_call("nppstats_npp")]
    batch = bytes_of(*jax.export.symbolic_shape("batch, 9, 11, 3"))
    score = jax.jit(functools.partial(nps.mse, backend="npp"))
    exported = jax.export.export(score, disabled_checks=allowed)(batch, batch)
    x, ref = random_images(rng, (2, 1, 9, 11, 3), "uint8")
    np.testing.assert_allclose(exported.call(x, ref), [np.mean((x - 1.0 * ref) ** 2)], rtol=2e-6)


REGIONS = pytest.mark.parametrize(
    ("dtype", "shape", "options"),
    [
        *((dtype, (3, 21, 37, count), {}) for dtype in ("uint8", "float32") for count in (1, 3, 4)),
        ("uint8", (21, 37, 3), APART),
        ("uint16", (3, 21, 37, 2), {}),
        ("int16", (3, 21, 37, 5), {}),
        ("uint8", (3, 2, 21, 37), PLANAR),
        ("uint8", (3, 2, 21, 37), PLANAR | {"crop": ((0, 0), (3, 1))}),
        ("uint8", (3, 21, 37, 3), APART | {"mask": np.arange(21 * 37).reshape(21, 37) % 5 > 1}),
        ("float32", (3, 2, 21, 37), PLANAR | {"mask": np.arange(21 * 37).reshape(21, 37) % 5 > 1}),
        ("float32", (3, 101, 3), APART | {"spatial_dims": 1, "crop": ((3, 2),)}),
    ],
)
EACH_KIND = ["mse", "norm_rel_l1", "norm_diff_inf", "norm_l2"]


@REGIONS
def test_a_crop_copies_nothing(dtype, shape, options):
    x = jax.ShapeDtypeStruct(shape, dtype)
    options = {"crop": CROP, "channel_axis": -1, "backend": "npp"} | options
    text = cuda_text(lambda x, ref: [call(name, x, ref, **options) for name in EACH_KIND], x, x)
    calls = re.findall(r"custom_call @nppstats_npp.*: \((.*)\) ->", text)
    assert {max(map(size_of, operands.split(", "))) for operands in calls} == {math.prod(shape)}


@pytest.mark.gpu
@REGIONS
def test_a_region_matches_the_reference(rng, dtype, shape, options):
    x, ref = random_images(rng, (2, *shape), dtype)
    names = [*EACH_KIND, "mae", "average_relative_error"]
    check("npp", x, ref, names, **{"crop": CROP} | options)


@pytest.mark.gpu
@pytest.mark.parametrize("count", [1, 3, 4])
def test_nothing_outside_a_region_counts(rng, count):
    inner = random_images(rng, (2, 3, 19, 33, count), "float32")
    x, ref = np.pad(inner, ((0, 0), (0, 0), *CROP, (0, 0)), constant_values=np.nan)
    check("npp", x, ref, crop=CROP)
