"""SSIM's values against scikit-image and float64 NumPy, and its input errors."""

import functools

import jax
import numpy as np
import pytest
import skimage
import ssim_reference
from conftest import by_effort
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import cuda_text

import jax_nppstats as nps

PHOTO = skimage.data.chelsea()[:299]  # 299x451.
PART = by_effort(PHOTO[:75, :113], PHOTO)
CONVENTIONS = {
    "paper": {},
    "scikit-image": {"filter_size": 7, "filter_sigma": None, "sample_covariance": True},
    "splatting": {"padding": "zeros"},
    "torchmetrics": {"padding": "reflect"},
    "constants": {
        "filter_size": 7,
        "filter_sigma": 0.8,
        "k1": 0.02,
        "k2": 0.05,
        "padding": "zeros",
    },
}


def noisy(rng, image, sigma=12):
    return np.clip(image + rng.normal(0, sigma, image.shape), 0, 255).astype(np.uint8)


def check(name, x, ref, backend, planar=False, **options):
    """The images are given with their channels last."""
    wanted = getattr(ssim_reference, name)(x, ref, **options)
    if planar:
        x, ref = np.moveaxis(x, -1, -3), np.moveaxis(ref, -1, -3)
    actual = getattr(nps, name)(
        x, ref, channel_axis=-3 if planar else -1, backend=backend, **options
    )
    if planar and name == "ssim_map":
        actual = np.moveaxis(actual, -3, -1)
    assert actual.shape == wanted.shape and not (np.asarray(actual) > 1).any()
    np.testing.assert_allclose(actual, wanted, rtol=0, atol=1e-3 if name == "ssim_map" else 1e-5)


@pytest.mark.optimized
def test_against_scikit_image(rng, kernel_backend):
    x = noisy(rng, PHOTO)
    theirs = functools.partial(skimage.metrics.structural_similarity, x, PHOTO, channel_axis=-1)
    ours = functools.partial(nps.ssim, x, PHOTO, backend=kernel_backend)
    assert ours(**CONVENTIONS["scikit-image"]) == pytest.approx(theirs(), abs=1e-5)
    paper = theirs(gaussian_weights=True, use_sample_covariance=False)
    assert ours() == pytest.approx(paper, abs=1e-5)
    assert ssim_reference.ssim(x, PHOTO) == pytest.approx(paper, abs=1e-12)


@pytest.mark.covering(2)
@pytest.mark.parametrize("planar", [False, True], ids=["interleaved", "planar"])
@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize("name", ["ssim", "ssim_map"])
def test_conventions(rng, kernel_backend, name, convention, planar):
    x = np.stack([noisy(rng, PART, sigma) for sigma in (3, 40)])
    check(name, x, PART, kernel_backend, planar, **CONVENTIONS[convention])


@pytest.mark.covering
@pytest.mark.parametrize("planar", [False, True], ids=["interleaved", "planar"])
@pytest.mark.parametrize("size", [(161, 161), (299, 451), (176, 322)])
def test_multi_scale(rng, kernel_backend, size, planar):
    ref = PHOTO[: size[0], : size[1]]
    x = np.stack([noisy(rng, ref, sigma) for sigma in (3, 40)])
    check("ms_ssim", x, ref, kernel_backend, planar, per_channel=True)


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float16", "bfloat16", "float32"])
def test_types_and_a_range_for_each_image(rng, kernel_backend, dtype):
    x, ref = (image.astype(dtype) * np.array(200, dtype) for image in (noisy(rng, PART), PART))
    x, spans = x[None], np.float32([65535, 1e5])
    shared = functools.partial(check, x=x, ref=ref, backend=kernel_backend, data_range=spans)
    shared("ssim", per_channel=True, filter_size=by_effort(5, 11))
    shared("ms_ssim", weights=(0.3, 0, 0.7), filter_size=by_effort(3, 7))


@settings(max_examples=by_effort(8, 25))
@given(st.data())
def test_any_shape(kernel_backend, data):
    draw, rng = data.draw, np.random.default_rng(0)
    name = draw(st.sampled_from(["ssim", "ssim_map", "ms_ssim"]))
    options = {"filter_size": draw(st.sampled_from([7, 11])), "planar": draw(st.booleans())}
    if name == "ms_ssim":
        options["weights"], least = (0.5, 0.5), 2 * options["filter_size"] - 1
    else:
        options["padding"] = draw(st.sampled_from(["valid", "zeros"]))
        least = options["filter_size"] if options["padding"] == "valid" else 1
    shape = draw(st.integers(least, 50)), draw(st.integers(least, 600)), draw(st.integers(1, 9))
    ref = rng.integers(0, 256, (2, *shape), np.uint8)
    check(name, noisy(rng, ref, 50), ref, kernel_backend, **options)


@pytest.mark.parametrize(
    "name", [pytest.param("ssim", marks=pytest.mark.optimized), "ssim_map", "ms_ssim"]
)
@pytest.mark.parametrize(("offset", "span"), [(300, 1), (-1e4, 1), (0, 1e-30), (0, 1e30)])
def test_any_offset_and_scale(rng, kernel_backend, name, offset, span):
    flat = np.full_like(PHOTO, 200)
    speck = flat - 100
    speck[0, 0] = 255  # A poor pixel to take moments about.
    pairs = np.array([[noisy(rng, PHOTO), flat, speck], [PHOTO, PHOTO, flat]])[:, :, :170, :181]
    x, ref = (pairs / 255 * span + offset).astype(np.float32)
    check(name, x, ref, kernel_backend, data_range=span)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "float64", "int64"])
def test_wide_types_keep_their_low_bits(rng, dtype):
    x, ref = (image[:40, :50].astype(dtype) + 2**30 for image in (noisy(rng, PHOTO), PHOTO))
    with jax.enable_x64("64" in dtype):
        check("ssim", x, ref, "auto", data_range=255, filter_size=5)


def test_worked_values(rng, kernel_backend):
    board = np.float32(0.48 + 0.04 * (np.indices((16, 16)).sum(0) % 2))
    score = nps.ssim(board, np.full_like(board, 0.5), data_range=1, backend=kernel_backend)
    assert score == pytest.approx(0.6923, abs=1e-4)
    noise = rng.random((176, 176), np.float32)
    opposite = functools.partial(nps.ms_ssim, ref=1 - noise, data_range=1, backend=kernel_backend)
    scales = by_effort({"weights": (0.5, 0.5), "filter_size": 3}, {})
    value, gradient = jax.value_and_grad(opposite)(noise, **scales)
    assert value == 0 and np.isfinite(gradient).all()


def test_a_nan_stays_in_its_windows(rng, kernel_backend):
    x, ref = rng.random((2, 40, 40), np.float32)
    x[17, 17] = np.nan
    assert np.isnan(nps.ssim(x, ref, data_range=1, backend=kernel_backend))
    assert np.isnan(nps.ms_ssim(x, ref, data_range=1, weights=[1, 1], backend=kernel_backend))
    assert np.isnan(nps.ssim_map(x, ref, data_range=1, backend=kernel_backend)).sum() == 11 * 11


@pytest.mark.parametrize("name", ["ssim", "ssim_map"])
def test_masks(rng, name):
    x, ref = (np.float32(image[:60, :70] + 3e4) for image in (noisy(rng, PHOTO), PHOTO))
    mask = rng.random((60, 70)) < 0.6
    masks = np.stack([mask, mask & (np.arange(70) > 60), mask & False])
    x[~mask], ref[~mask] = np.nan, np.inf
    check(name, x, ref, "auto", data_range=255, mask=masks)


def test_a_mask_of_all_or_of_what_is_equal(rng):
    x, inside = noisy(rng, PHOTO), PHOTO[..., 0] > 130
    everything = nps.ssim(x, PHOTO, mask=np.ones_like(inside))
    assert everything == pytest.approx(float(nps.ssim(x, PHOTO)), abs=1e-6)
    assert nps.ssim(np.where(inside[..., None], PHOTO, x), PHOTO, mask=inside) == 1


def test_shapes_of_grey_maps_and_empty_batches(kernel_backend):
    x = np.zeros((0, 30, 40), np.uint8)
    options = {"channel_axis": None, "backend": kernel_backend}
    assert nps.ssim_map(x, x, **options).shape == (0, 20, 30)
    assert nps.ms_ssim(x, x, weights=[1, 1], per_channel=True, **options).shape == (0, 1)


def test_the_forward_pass_writes_no_map():
    text = cuda_text(nps.ssim, *[jax.ShapeDtypeStruct((8, 1080, 1920, 3), np.uint8)] * 2)
    assert "@nppstats_ssim(" in text and "x1070x1910" not in text


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("ssim", {"filter_size": 0}, ValueError, "filter_size must be at least 1"),
        ("ssim", {"filter_size": (3, 3, 3)}, ValueError, "each of the 2 spatial axes"),
        ("ssim", {"filter_size": 4, "padding": "zeros"}, ValueError, "no centre pixel"),
        ("ssim", {"filter_size": 1, "sample_covariance": True}, ValueError, "two pixels or more"),
        ("ssim", {"filter_size": 21}, ValueError, "are 20x30, and the minimum is 21x21"),
        ("ssim", {"filter_size": 41, "padding": "reflect"}, ValueError, "minimum is 21x21"),
        ("ssim", {"filter_sigma": 0}, ValueError, "filter_sigma must be finite and above 0"),
        ("ssim", {"k2": "small"}, TypeError, "k2 must be a number"),
        ("ssim_map", {"padding": "same"}, ValueError, "padding must be one of"),
        ("ssim", {"mask": np.ones((20, 30), bool), "filter_size": 4}, ValueError, "no centre"),
        ("ssim", {"backend": "npp"}, ValueError, r"nps\.npp\.ssim"),
        ("ssim", {"backend": "fused", "filter_size": 13}, ValueError, "up to 11, not 13"),
        ("ms_ssim", {}, ValueError, "minimum is 161x161"),
        ("ms_ssim", {"weights": []}, ValueError, "a number for each scale"),
        ("ms_ssim", {"weights": [1, -1]}, ValueError, "at least 0"),
    ],
)
def test_bad_options(name, options, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(nps, name)(PHOTO[:20, :30], PHOTO[:20, :30], **options)


def test_complex_images_are_refused():
    with pytest.raises(TypeError, match="ssim: x is complex"):
        nps.ssim(PHOTO * 1j, PHOTO * 1j, data_range=255)
