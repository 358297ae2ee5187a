"""Zeros, NaN, infinities, the ends of each range, and sizes at which sums drift or wrap."""

import numpy as np
import pytest
from reference import METRICS, check, jit_for_cuda, random_images

import jax_nppstats as nps

LAYOUTS = pytest.mark.parametrize(
    "options", [{}, {"per_channel": True}, {"channels": 1}], ids=["pooled", "separate", "one"]
)


@pytest.mark.optimized
@pytest.mark.covering
@LAYOUTS
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_special_values(rng, backend, dtype, masked, options):
    x, ref = random_images(rng, (2, 12, 9, 11, 3), dtype)
    for image, (in_x, in_ref) in enumerate(
        [(np.nan, 1), (1, np.nan), (np.nan, np.nan), (np.inf, 1), (1, -np.inf), (np.inf, np.inf)]
    ):
        x[image, 4, 5, 1], ref[image, 4, 5, 1] = in_x, in_ref
    x[6] = ref[6]
    x[7] = ref[7] = 0
    ref[8] = 0
    x[9, 4, 5, 1], ref[9] = np.nan, 0
    x[10] = ref[10] = np.nan
    mask = np.ones((12, 9, 11), bool)
    mask[10:] = False
    check(backend, x, ref, mask=mask if masked else None, **options)


@pytest.mark.optimized
@pytest.mark.covering
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("shape", "channel_axis"),
    [
        ((9, 509, 257, 2), -1),
        ((5000, 3, 2, 3), -1),
        ((2, 67, 301, 5), -1),
        ((2, 211, 223, 17), -1),
        ((2, 5000, 2, 3), -3),
    ],
)
def test_special_values_at_sizes_that_xla_reduces_in_other_ways(
    rng, shape, channel_axis, per_channel
):
    x, ref = random_images(rng, (2, *shape), "float32")
    ref[0, 1, 1, 0], x[1, -1, -1, -1] = np.nan, np.inf
    options = {"channel_axis": channel_axis, "per_channel": per_channel}
    check("xla", x, ref, alone=True, **options)
    check("xla", x, ref[1], ["norm_rel_l2", "norm_rel_inf"], **options)


@pytest.mark.parametrize("dtype", ["complex64", "float64"])
def test_nan_in_complex_and_double_images(rng, x64, wide_backend, dtype):
    x, ref = random_images(rng, (2, 3, 9, 11, 1), dtype)
    x[0, 4, 5], ref[1, 4, 5] = np.nan, np.nan
    check(wide_backend, x, ref, [name for name in METRICS if name.endswith(("error", "inf"))])


@pytest.mark.parametrize("count", [3, 4, 7])
def test_dropped_values_do_not_reach_the_result(rng, backend, count):
    x, ref = random_images(rng, (2, 2, 9, 11, count), "float32")
    mask = rng.random((2, 9, 11)) < 0.5
    x[~mask], ref[~mask], x[..., 1] = np.nan, np.inf, np.nan
    check(backend, x, ref, mask=mask, channels=(2, 0))


@pytest.mark.optimized
@pytest.mark.covering
@LAYOUTS
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_magnitudes_from_tiny_to_huge(rng, backend, dtype, options):
    scales = np.array([1e-30, 1e-15, 1e15, 1e30])
    x, ref = (rng.uniform(1, 2, (2, 4, 30, 41, 3)) * scales.reshape(1, 4, 1, 1, 1)).astype(dtype)
    check(backend, x, -ref, data_range=scales.astype(np.float32), **options)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_tiny_and_huge_complex_images(rng, wide_backend, scale):
    x, ref = random_images(rng, (2, 30, 41, 3), "complex64") * np.float32(scale)
    check(wide_backend, x, ref, data_range=np.float32(scale))


def test_psnr_whose_quotient_does_not_fit_float32(backend):
    x = np.full((4, 4), 1e-30, np.float32)
    assert nps.psnr(x, 0 * x, data_range=1e30, backend=backend) == pytest.approx(1200)


@pytest.mark.covering
@pytest.mark.parametrize("count", [4, 5])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
def test_integers_at_opposite_ends(backend, dtype, count):
    limits = np.iinfo(dtype)
    x = np.stack([np.full((301, 307, count), end, dtype) for end in (limits.min, limits.max)])
    check(backend, x, x[::-1])
    check(backend, x, x[::-1], channels=(0, 1, 2), per_channel=True)


@pytest.mark.parametrize("height", [3, 51, 52, 65_537, 66_052])
@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_integer_sums_on_both_sides_of_what_32_bits_hold(dtype, height):
    """Only a GPU's plain JAX sums in 32 bits."""
    limits = np.iinfo(dtype)
    x, ref = (np.full((height, 1, 5), end, dtype) for end in (limits.min, limits.max))
    for per_channel in (False, True):
        options = {"alone": True, "jit": jit_for_cuda, "per_channel": per_channel}
        check("xla", x, ref, ["mae", "mse", "norm_l2"], **options)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_wide_integers_neither_wrap_nor_round(x64, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x, ref = np.array([[[low]], [[high]]], dtype), np.array([[[high]], [[high - 1]]], dtype)
    errors = nps.rmse(x, ref, channel_axis=None)
    np.testing.assert_allclose(errors, [float(high - low), 1], rtol=1e-12)


@pytest.mark.optimized
@pytest.mark.parametrize(
    "shape",
    [
        (1501, 2003, 1),
        (1, 1_000_003, 1),
        (1_000_003, 1, 1),
        (9, 8191, 3),
        (131, 8191, 1),
        (9, 16381, 3),
        (65521, 9, 3),
    ],
)
@pytest.mark.parametrize(("dtype", "a", "b"), [("float32", 0.7, 0.1), ("uint8", 255, 2)])
def test_long_sums_do_not_drift(backend, shape, dtype, a, b):
    # Constant images are the worst case, since every addition rounds the same way.
    x, ref = np.full(shape, a, dtype), np.full(shape, b, dtype)
    check(backend, x, ref, ["mse", "psnr", "norm_rel_l1", "average_relative_error"])
    if dtype == "uint8":
        decibels = nps.psnr(x, ref, per_channel=True, backend=backend)
        np.testing.assert_allclose(decibels, 20 * np.log10(255 / 253), atol=1e-5)


@pytest.mark.covering
@pytest.mark.parametrize("width", [65_536, 70_001])
@pytest.mark.parametrize("planar", [False, True])
def test_very_long_rows_under_a_mask(rng, backend, width, planar):
    x, ref = random_images(rng, (2, 2, *((3, 2, width) if planar else (2, width, 3))), "float32")
    x[1, -1, -1, -1], mask = np.nan, rng.random((2, width)) < 0.5
    mask[-1, -1] = True
    check(backend, x, ref[0], mask=mask, per_channel=True, channel_axis=-3 if planar else -1)


def test_empty_batch(backend):
    x = np.zeros((0, 4, 5, 3), np.uint8)
    assert nps.psnr(x, np.zeros((4, 5, 3), np.uint8), backend=backend).shape == (0,)
    assert nps.norm(x, per_channel=True, backend=backend).shape == (0, 3)


@pytest.mark.optimized
def test_the_same_call_gives_the_same_bits(rng, backend):
    x, ref = random_images(rng, (2, 5, 401, 403, 3), "float32")
    runs = [nps.norm_rel(x, ref, 1, per_channel=True, backend=backend) for _ in range(5)]
    assert len({np.asarray(run).tobytes() for run in runs}) == 1
