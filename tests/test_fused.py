"""The fused kernels where their tiles, chunks and alignment matter, and the rule behind `auto`."""

import functools

import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies as st
from reference import COMPARISONS, call, check, cuda_text, random_images

import jax_nppstats as nps

TYPES = ["uint8", "int8", "uint16", "int16", "float16", "bfloat16", "float32"]


@pytest.mark.gpu
@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("dtype", TYPES)
def test_every_alignment_of_every_operand(rng, dtype, count):
    # An odd number of pixels puts each of 17 images at another offset from a 16-byte boundary.
    x = random_images(rng, (17, 1, 1, 61, 113, count), dtype)
    ref = random_images(rng, (3, 1, 61, 113, count), dtype)
    check("fused", x, ref, COMPARISONS, rng.random((2, 61, 113)) < 0.5, per_channel=True)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("count", "channels", "masked"),
    [(5, None, True), (7, (6, 1), False), (31, (30, 0, 7), True), (200, (199, 64, 63, 0), True)],
)
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_many_interleaved_channels_pooled(rng, dtype, count, channels, masked):
    x, ref = random_images(rng, (2, 3, 37, 41, count), dtype)
    mask = rng.random((3, 37, 41)) < 0.5 if masked else None
    check("fused", x, ref, COMPARISONS, mask, channels=channels)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("image", "channels", "masked"),
    [
        ((1, 1, 17), None, True),
        ((211, 223, 6), (5, 0, 2), False),
        ((101, 103, 31), None, True),
        ((37, 41, 255), None, True),
        ((5, 7, 256), (255, 0), False),
    ],
)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_many_interleaved_channels_apart(rng, dtype, image, channels, masked):
    x, ref = random_images(rng, (2, 3, *image), dtype)
    mask = rng.integers(0, 3, (3, *image[:2]), np.uint8) * 127 if masked else None
    check("fused", x, ref, COMPARISONS, mask, channels=channels, per_channel=True)
    check("fused", x, ref, ["norm_l1"], mask, channels=channels, per_channel=True)


@pytest.mark.gpu
@hypothesis.given(
    pixels=st.integers(1, 5000), count=st.integers(5, 256), dtype=st.sampled_from(TYPES)
)
def test_any_number_of_channels_apart(pixels, count, dtype):
    rng = np.random.default_rng(pixels)
    x, ref = random_images(rng, (2, 2, 1, pixels, count), dtype)
    mask = rng.random((2, 1, pixels)) < 0.5
    check("fused", x, ref, ["mse", "norm_rel_inf"], mask, per_channel=True)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_nan_stays_in_its_own_channel_and_under_the_mask(rng, dtype):
    x, ref = random_images(rng, (2, 61, 113, 7), dtype)
    mask = np.ones((61, 113), bool)
    x[60, 112, 6] = x[3, 4] = np.nan
    mask[3, 4] = False
    options = {"mask": mask, "per_channel": True, "channel_axis": -1, "backend": "fused"}
    for scores in nps.compare(x, ref, COMPARISONS[:6], **options).values():
        np.testing.assert_array_equal(np.isnan(scores), np.arange(7) == 6)


@pytest.mark.gpu
@pytest.mark.parametrize("count", [3, 7])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_result_does_not_depend_on_its_place_in_the_batch(rng, dtype, count):
    x, ref = random_images(rng, (2, 5, 33, 35, count), dtype)
    options = {"per_channel": count > 4, "channel_axis": -1, "backend": "fused"}
    score = functools.partial(nps.average_relative_error, **options)
    np.testing.assert_array_equal(score(x, ref), list(map(score, x, ref)))


def test_compare_reads_the_images_once():
    x = np.zeros((2, 600, 600, 3), np.uint8)
    text = cuda_text(lambda x, ref: nps.compare(x, ref, COMPARISONS, backend="fused"), x, x)
    assert text.count("custom_call @nppstats_") == 1


def test_too_many_interleaved_channels_are_refused():
    with pytest.raises(ValueError, match=r"keeps up to 256 interleaved channels apart.*not 257"):
        nps.norm(np.zeros((4, 4, 257)), per_channel=True, channel_axis=-1, backend="fused")


@pytest.mark.parametrize(
    ("dtype", "other", "count", "fused"),
    [
        ("uint8", "uint8", 3, True),
        ("bfloat16", "bfloat16", 4, True),
        ("uint16", "uint16", 31, True),
        ("float32", "float32", 257, False),
        ("bfloat16", "float32", 3, False),
        ("int32", "int32", 3, False),
    ],
)
def test_auto_follows_the_case_and_the_platform(dtype, other, count, fused):
    images = [jax.ShapeDtypeStruct((8, 600, 600, count), jnp.dtype(t)) for t in (dtype, other)]
    score = functools.partial(nps.mse, per_channel=True, channel_axis=-1)
    assert ("@nppstats_pointwise" in cuda_text(score, *images)) == fused
    on_cpu = jax.jit(score).trace(*images).lower(lowering_platforms=("cpu",))
    assert "custom_call" not in on_cpu.as_text()


@pytest.mark.parametrize(
    ("name", "by", "fused"),
    [
        ("mse", (0, 1), False),
        ("norm_rel_l1", 0, False),
        ("norm_rel_l1", 1, True),
        ("rmse", 0, True),
    ],
)
def test_auto_leaves_it_to_xla_where_value_and_gradient_share_a_pass(name, by, fused):
    x = np.zeros((600, 600, 3), np.float32)
    text = cuda_text(jax.value_and_grad(functools.partial(call, name), by), x, x)
    assert ("@nppstats_pointwise" in text) == fused


@pytest.mark.parametrize(("count", "fused"), [(4, False), (5, True)])
def test_auto_fuses_a_relative_l1_gradient_under_a_mask_of_many_channels(count, fused):
    x, mask = np.zeros((64, 64, count), np.float32), np.ones((64, 64), bool)
    score = functools.partial(nps.norm_rel, ord=1, mask=mask, channel_axis=-1)
    assert ("@nppstats_pointwise" in cuda_text(jax.value_and_grad(score), x, x)) == fused


@pytest.mark.parametrize(("channels", "fused"), [((0, 99), False), (range(0, 100, 10), True)])
def test_auto_leaves_a_sparse_selection_to_xla(channels, fused):
    score = functools.partial(nps.norm, channels=tuple(channels), per_channel=True, channel_axis=-1)
    assert ("@nppstats_pointwise" in cuda_text(score, np.zeros((64, 64, 100), np.float32))) == fused
