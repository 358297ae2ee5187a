"""The recipes of docs/conventions.md, against the libraries that they reproduce."""

import numpy as np
import pytest
from skimage import metrics
from test_error_metrics import depths

import jax_nppstats as nps


def test_fastmri(rng):
    x, truth = depths(rng, (5, 20, 21))
    peak = float(truth.max())
    wanted = metrics.peak_signal_noise_ratio(truth, x, data_range=peak)
    assert nps.psnr(x, truth, spatial_dims=3, data_range=peak) == pytest.approx(wanted, abs=1e-5)
    wanted = metrics.normalized_root_mse(truth, x) ** 2
    assert nps.norm_rel(x, truth, spatial_dims=3) ** 2 == pytest.approx(wanted, rel=2e-6)
    window = {"filter_size": 7, "filter_sigma": None, "sample_covariance": True}
    slices = nps.ssim(x, truth, channel_axis=None, data_range=peak, **window)
    wanted = metrics.structural_similarity(truth, x, data_range=peak, channel_axis=0)
    assert slices.mean() == pytest.approx(wanted, abs=1e-5)


def test_dm_pix_simse(rng):
    dm_pix = pytest.importorskip("dm_pix")
    a, b = depths(rng)
    np.testing.assert_allclose(nps.mse(nps.align(b, a, "scale"), a), dm_pix.simse(a, b), rtol=1e-5)


def test_torchmetrics(rng):
    torch, theirs = map(pytest.importorskip, ("torch", "torchmetrics.functional.image"))
    images = depths(rng, (2, 5, 20, 21))
    tensors = [torch.from_numpy(image).double() for image in images]
    wanted = theirs.spectral_angle_mapper(*tensors).item()
    assert nps.spectral_angle(*images, channel_axis=-3).mean() == pytest.approx(wanted, rel=2e-6)
    wanted = theirs.error_relative_global_dimensionless_synthesis(*tensors, ratio=2).item()
    assert nps.ergas(*images, 2, channel_axis=-3).mean() == pytest.approx(wanted, rel=2e-6)
