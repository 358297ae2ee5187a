"""`nps.npp`: NPP's own definitions."""

import jax
import numpy as np
import pytest
import skimage
import ssim_reference
from reference import cuda_text
from scipy.ndimage import gaussian_filter

import jax_nppstats as nps
from jax_nppstats._npp import call as npp_call

PHOTO = skimage.data.chelsea()[:299]
NOISY = np.clip(PHOTO + np.random.default_rng(0).normal(0, 15, PHOTO.shape), 0, 255).astype("u1")


@pytest.mark.parametrize(
    ("name", "dtype", "count", "symbol"),
    [
        ("quality_index", "uint8", 3, "QualityIndex_8u32f_C1R"),
        ("quality_index", "uint16", 4, "QualityIndex_16u32f_C1R"),
        ("quality_index", "float32", 1, "QualityIndex_32f_C1R"),
        ("ssim", "uint8", 1, "SSIM_8u_C1R"),
        ("ssim", "uint8", 3, "SSIM_8u_C3R"),
        ("ms_ssim", "uint8", 3, "MSSSIM_8u_C1R"),
        ("ssim", "uint8", 4, "SSIMBatch_8u_C1R"),
        ("wms_ssim", "uint8", 1, "WMSSSIM_8u_C1R"),
        ("wms_ssim", "uint8", 2, "WMSSSIMBatch_8u_C1R"),
        ("wms_ssim", "uint8", 3, "WMSSSIM_8u_C3R"),
    ],
)
def test_lowers_to_its_function(name, dtype, count, symbol):
    x = np.zeros((176, 177, count), dtype)
    assert f"nppi{symbol}_Ctx" in cuda_text(getattr(nps.npp, name), x, x)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_quality_index(dtype):
    x, ref = np.float64(NOISY).reshape(-1, 3), np.float64(PHOTO).reshape(-1, 3)
    covariance = ((x - x.mean(0)) * (ref - ref.mean(0))).mean(0)
    levels = x.mean(0) * ref.mean(0) / (x.mean(0) ** 2 + ref.mean(0) ** 2)
    wanted = 4 * covariance / (x.var(0) + ref.var(0)) * levels
    actual = nps.npp.quality_index(NOISY.astype(dtype), PHOTO.astype(dtype))
    np.testing.assert_allclose(actual, wanted, atol=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("height", [60, 1080, 2160, 4092])
def test_quality_index_of_tall_images(height):
    x = np.resize(NOISY, (height, 200, 3))
    np.testing.assert_allclose(nps.npp.quality_index(x, x), 1, atol=1e-4)


@pytest.mark.parametrize("name", ["ms_ssim", "wms_ssim"])
def test_sizes_whose_scratch_would_wrap_are_refused(name):
    with pytest.raises(ValueError, match="32767x32767; NPP takes up to 1,000,000,000 pixels"):
        jax.eval_shape(getattr(nps.npp, name), *[jax.ShapeDtypeStruct((32767,) * 2, "uint8")] * 2)
    for rows in range(15260, 65536, 25):
        symbol = f"nppi{name.replace('_', '').upper()}_8u_C1R_Ctx"
        assert npp_call.scratch_bytes(symbol, rows, 10**9 // rows) > 27e9


@pytest.mark.gpu
def test_a_constant_channel_has_no_quality_index():
    scores = nps.npp.quality_index(np.stack([PHOTO * np.uint8([1, 0, 1]), PHOTO]), PHOTO)
    np.testing.assert_allclose(scores, [[1, np.nan, 1], [1, 1, 1]], atol=1e-5)


@pytest.mark.gpu
def test_ssim_is_what_its_docstring_says():
    def mean(image):
        return gaussian_filter(image, 1.5, mode="nearest", radius=5, axes=(0, 1))

    x, ref, c1, c2 = np.float64(NOISY), np.float64(PHOTO), 2.55**2, 7.65**2
    a, b = mean(x), mean(ref)
    luminance = (2 * a * b + c1) / (a * a + b * b + c1)
    structure = (2 * abs(mean(x * ref) - a * b) + c2) / (
        mean(x * x + ref * ref) - a * a - b * b + c2
    )
    wanted = (luminance * structure).mean((0, 1))
    np.testing.assert_allclose(nps.npp.ssim(NOISY, PHOTO), wanted, atol=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "distance"), [("ms_ssim", 0.1), ("wms_ssim", 0.06)])
def test_multi_scale_scores_are_near_the_papers(name, distance):
    paper = ssim_reference.ms_ssim(NOISY, PHOTO, per_channel=True)
    np.testing.assert_allclose(getattr(nps.npp, name)(NOISY, PHOTO), paper, atol=distance)


@pytest.mark.gpu
@pytest.mark.parametrize("name", nps.npp.__all__)
def test_batches_and_layouts_agree(name):
    score, x = getattr(nps.npp, name), np.stack([NOISY, PHOTO, NOISY])
    batched = jax.jit(jax.vmap(score, (0, None)))(x, PHOTO)
    planar = score(np.moveaxis(NOISY, -1, 0), np.moveaxis(PHOTO, -1, 0), channel_axis=-3)
    np.testing.assert_allclose(batched, [planar, np.ones(3), planar], atol=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["ssim", "wms_ssim"])
@pytest.mark.parametrize(
    "shape", [(16, 16, 1), (17, 45, 3), (299, 451, 1), (601, 803, 3), (1080, 1920, 3)], ids=str
)
def test_batch_functions_agree_with_single_calls_at_the_extremes(rng, name, shape):
    photo, noisy = (np.resize(image, shape) for image in (PHOTO, NOISY))
    black, white = np.zeros(shape, np.uint8), np.full(shape, 255, np.uint8)
    speckle = 255 * rng.integers(0, 2, shape, np.uint8)
    pairs = [(noisy, photo), (photo, photo), (black, black), (black, white), (speckle, ~speckle)]
    score = getattr(nps.npp, name)
    batched = jax.vmap(score)(*np.stack(pairs, 1))
    np.testing.assert_allclose(batched, [score(*pair) for pair in pairs], atol=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "side"), [("quality_index", 2), ("ssim", 1), ("ms_ssim", 176), ("wms_ssim", 16)]
)
def test_the_smallest_images(name, side):
    """In a flat window NPP's variance is float32 noise, of which it takes the absolute value."""
    for x in (NOISY[:side, :side], np.stack([NOISY, PHOTO])[:, :side, :side]):
        np.testing.assert_allclose(getattr(nps.npp, name)(x, x), 1, atol=1e-3)


def test_errors():
    with pytest.raises(ValueError, match=r"npp\.ms_ssim: x and ref are 175x451.*from 176"):
        nps.npp.ms_ssim(PHOTO[:175], PHOTO[:175])
    with pytest.raises(TypeError, match=r"npp\.ssim: x is float32; NPP takes uint8"):
        nps.npp.ssim(np.float32(PHOTO), np.float32(PHOTO))
    with pytest.raises(TypeError, match=r"npp\.quality_index: NPP has no derivative"):
        jax.grad(lambda x: nps.npp.quality_index(x, x).sum())(np.float32(PHOTO))
    on_cpu = jax.device_put(PHOTO, jax.devices("cpu")[0])
    with pytest.raises(ValueError, match=r"npp\.wms_ssim: NPP needs an NVIDIA GPU"):
        nps.npp.wms_ssim(on_cpu, on_cpu)
