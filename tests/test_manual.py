"""The manual's code prints what it says, and its recipes agree with other libraries."""

import types

import numpy as np
import pytest
import resize_reference
import skimage
from as_a_user import ROOT, run_page
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

RECIPES = ROOT / "docs/recipes.md"
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text() and page != RECIPES
]


def psnr(x, truth, span):
    return pytest.approx(peak_signal_noise_ratio(1.0 * truth, 1.0 * x, data_range=span), abs=1e-3)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    run_page(page)


def test_recipes():
    """One test, so that only one worker runs the page."""
    r = types.SimpleNamespace(**run_page(RECIPES))

    errors = np.mean((r.predictions.clip(0, 1) - r.truths / 255) ** 2, (1, 2, 3))
    assert r.mean_psnr == pytest.approx(np.mean(-10 * np.log10(errors)), abs=1e-3)

    for channel, score in enumerate(np.asarray(r.ray_psnr)):
        assert score == psnr(r.rendered[r.hits, channel], r.colours[r.hits, channel], 1)

    y = skimage.color.rgb2ycbcr(r.photo)[..., 0].round()
    restored = resize_reference.matlab(resize_reference.matlab(y, (16, 16)), y.shape)
    assert r.sr_psnr == psnr(restored.round().clip(0, 255)[4:-4, 4:-4], y[4:-4, 4:-4], 255)

    # As fastMRI calls scikit-image.
    assert r.volume["psnr"] == psnr(r.recon, r.scan, r.peak)
    wanted = skimage.metrics.normalized_root_mse(r.scan, r.recon)
    assert r.volume["norm_rel_l2"] == pytest.approx(wanted, rel=1e-5)
    wanted = structural_similarity(r.scan, r.recon, data_range=r.peak, channel_axis=0)
    assert np.mean(r.slices) == pytest.approx(wanted, abs=1e-5)

    assert r.whole_clip == psnr(r.decoded["y"], r.source["y"], 1023)
    assert r.by_frame["u"][5] == psnr(r.decoded["u"][5], r.source["u"][5], 1023)

    paper = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": -1}
    wanted = structural_similarity(r.photo / 255, (r.sample + 1.0) / 2, data_range=1, **paper)
    assert r.with_bounds == pytest.approx(wanted, abs=1e-5)
