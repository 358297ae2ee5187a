"""The claims of docs/conventions.md, against the libraries that they are about."""

import pathlib

import jax
import numpy as np
import pytest
import skimage.data
from scipy import ndimage

import jax_nppstats as nps

PAGE = pathlib.Path(__file__).parent.parent / "docs/conventions.md"


def positive_pair(rng, shape):
    ref = rng.uniform(5, 90, shape)
    return np.float32(ref * rng.uniform(0.4, 1.4, shape)), np.float32(ref)


def dycheck_ssim(x, ref, keep):
    """Each pass is scaled up by the share of its 11 taps that are kept, and is 0 if none is."""
    taps = np.exp(-(np.arange(-5, 6) ** 2) / 4.5)

    def blur(image):
        kept = keep[..., None].astype(float)
        for axis in (1, 0):
            count = ndimage.correlate1d(kept, np.ones(11), axis)
            total = ndimage.correlate1d(image * kept, taps / taps.sum(), axis)
            image, kept = 11 * total / count.clip(1), 1.0 * (count > 0)
        return image[5:-5, 5:-5]

    a, b = blur(x), blur(ref)
    x_variance, ref_variance = (blur(x * x) - a * a).clip(0), (blur(ref * ref) - b * b).clip(0)
    bound = np.sqrt(x_variance * ref_variance)
    covariance = (blur(x * ref) - a * b).clip(-bound, bound)
    luminance = (2 * a * b + 1e-4) / (a * a + b * b + 1e-4)
    return np.mean(luminance * (2 * covariance + 9e-4) / (x_variance + ref_variance + 9e-4))


def test_the_gap_to_dycheck(rng):
    truth = skimage.data.astronaut()[::2, ::2] / 255
    x = truth + rng.normal(0, 0.05, truth.shape)
    disc = np.hypot(*np.indices((256, 256)) - 127.5) < 256 / 3
    ours, theirs = nps.ssim(x, truth, mask=disc, data_range=1), dycheck_ssim(x, truth, disc)
    claim = f"we give {ours:.3f} and dycheck's rule gives {theirs:.3f}"
    assert claim in " ".join(PAGE.read_text().split())


def test_ms_ssim_has_no_gradient_while_a_factor_is_negative(rng):
    truth = rng.random((6, 6), np.float32)
    options = {"data_range": 1, "weights": (0.5, 0.5), "filter_size": 3}
    score = jax.jit(jax.value_and_grad(lambda x: nps.ms_ssim(x, truth, **options)))
    value, gradient = score(1 - truth)
    assert value == 0 and not np.any(gradient)
    assert np.all(score(truth / 2)[1])


def test_dm_pix_simse(rng):
    dm_pix = pytest.importorskip("dm_pix")
    a, b = positive_pair(rng, (2, 20, 21, 3))
    np.testing.assert_allclose(nps.mse(nps.align(b, a, "scale"), a), dm_pix.simse(a, b), rtol=1e-5)


def test_torchmetrics(rng):
    torch, theirs = map(pytest.importorskip, ("torch", "torchmetrics.functional.image"))
    images = positive_pair(rng, (2, 5, 20, 21))
    tensors = [torch.from_numpy(image).double() for image in images]
    wanted = theirs.spectral_angle_mapper(*tensors).item()
    assert nps.spectral_angle(*images, channel_axis=-3).mean() == pytest.approx(wanted, rel=2e-6)
    wanted = theirs.error_relative_global_dimensionless_synthesis(*tensors, ratio=2).item()
    assert nps.ergas(*images, 2, channel_axis=-3).mean() == pytest.approx(wanted, rel=2e-6)
