"""The examples, on less data than they show."""

import io
import re

import numpy as np
import pytest
import resize_reference
import skimage
from as_a_user import run_example
from conftest import has_gpu
from PIL import Image


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_evaluate():
    lines = run_example("evaluate", PHOTOGRAPHS=["chelsea"], QUALITIES=[10, 90])
    rows = [line.split() for line in lines[2:]]
    assert [row[2] for row in rows] == (["npp", "fused"] if has_gpu() else ["xla"]) * 2
    photograph = skimage.data.chelsea()
    disc = np.hypot(*(np.indices((300, 451)).T - (150, 225.5)).T) < 100
    for _, quality, _, *scores in rows:
        Image.fromarray(photograph).save(encoded := io.BytesIO(), "JPEG", quality=int(quality))
        errors = abs(np.asarray(Image.open(encoded), float) - photograph)
        whole, inside = (10 * np.log10(255**2 / np.mean(e**2)) for e in (errors, errors[disc]))
        relative = np.linalg.norm(errors[disc]) / np.linalg.norm(photograph[disc])
        wanted = whole, errors.mean(), errors.max(), inside, relative
        np.testing.assert_allclose(np.array(scores, float), wanted, atol=1e-4)


def test_train():
    pytest.importorskip("flax.nnx", reason="Flax lags behind this JAX", exc_type=ImportError)
    lines = run_example("train", STEPS=40, PATCH=16)
    before, after = (float(re.search(r"PSNR (\S+)", line)[1]) for line in lines)
    assert before == pytest.approx(20, abs=0.1) and after > 22


def test_fit():
    scores = re.findall(r"SSIM ([\d.]+)", "".join(run_example("fit", SIDE=32)))
    assert float(scores[0]) < 0.9 and float(scores[-1]) > 0.99
    assert skimage.io.imread("fit.png").std() > 10


def test_super_resolution():
    _, row = run_example("super_resolution", PHOTOGRAPHS=["chelsea"], SCALES=[4])
    truth = skimage.color.rgb2ycbcr(skimage.data.chelsea()[:, :448])[..., 0].round()
    prediction = resize_reference.matlab(resize_reference.matlab(truth, (75, 112)), truth.shape)
    pair = [image[4:-4, 4:-4] for image in (truth, prediction.round().clip(0, 255))]
    paper = {"gaussian_weights": True, "use_sample_covariance": False}
    psnr, ssim = map(float, row.split()[2:])
    wanted = skimage.metrics.peak_signal_noise_ratio(*pair, data_range=255)
    assert psnr == pytest.approx(wanted, abs=0.006)
    wanted = skimage.metrics.structural_similarity(*pair, data_range=255, **paper)
    assert ssim == pytest.approx(wanted, abs=1e-4)


def test_depth():
    *_, row = run_example("depth", STRIDES=[2])
    abs_rel, _, _, delta1 = map(float, row.split()[1:])
    assert 0 < abs_rel < 0.01 and delta1 > 0.99  # The scale was found.


def test_forecast():
    rows = [line.split() for line in run_example("forecast")[2:]]
    days, rmse, bias, correlation = np.array(rows, float).T
    np.testing.assert_allclose(bias, 0.1 * days, atol=0.15)
    assert (np.diff(rmse) > 0).all() and (np.diff(correlation) < 0).all()
    assert skimage.io.imread("forecast.png").std() > 10
