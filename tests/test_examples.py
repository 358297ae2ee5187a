"""The examples, the environment report and the manual's code, run as a user would."""

import os
import pathlib
import re
import subprocess
import sys

import numpy as np
import pytest
import resize_reference
import skimage
from conftest import has_gpu

ROOT = pathlib.Path(__file__).parent.parent
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text()
]


def run(*arguments, cwd=None, **environment):
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, text=True, cwd=cwd, env=os.environ | environment)


def test_evaluate():
    rows = [line.split() for line in run(ROOT / "examples/evaluate.py").splitlines()[2:]]
    backends = ["npp", "fused"] if has_gpu() else ["xla"]
    assert [row[2] for row in rows] == backends * 12
    scores = np.array([row[3:] for row in rows], float).reshape(3, 4, len(backends), 5)
    np.testing.assert_allclose(scores[:, :, 0], scores[:, :, -1], atol=2e-4)
    assert (np.diff(scores[..., 0], axis=1) > 0).all()  # PSNR rises with the JPEG quality.


def test_train():
    pytest.importorskip("flax.nnx", reason="Flax lags behind this JAX", exc_type=ImportError)
    output = run(ROOT / "examples/train.py", JAX_NUM_CPU_DEVICES="2")
    decibels = [float(value) for value in re.findall(r"PSNR (\S+)", output)]
    assert decibels[0] == pytest.approx(20, abs=0.1) and decibels[-1] > 26


def test_fit(tmp_path):
    output = run(ROOT / "examples/fit.py", cwd=tmp_path)
    scores = [float(value) for value in re.findall(r"SSIM ([\d.]+)", output)]
    assert scores[0] < 0.5 and scores[-1] > 0.99
    assert skimage.io.imread(tmp_path / "fit.png").std() > 10


def test_super_resolution():
    rows = [line.split() for line in run(ROOT / "examples/super_resolution.py").splitlines()[1:]]
    assert len(rows) == 9 and rows[2][:2] == ["astronaut", "4"]
    truth = skimage.color.rgb2ycbcr(skimage.data.astronaut())[..., 0].round()
    prediction = resize_reference.matlab(resize_reference.matlab(truth, (128, 128)), truth.shape)
    errors = (prediction.round().clip(0, 255) - truth)[4:-4, 4:-4]
    wanted = 10 * np.log10(255**2 / np.mean(errors**2))
    assert float(rows[2][2]) == pytest.approx(wanted, abs=0.006)


def test_depth():
    rows = [line.split() for line in run(ROOT / "examples/depth.py").splitlines()[2:]]
    errors = np.array([row[1:] for row in rows], float)
    assert errors.shape == (3, 4) and errors[0, 0] < 0.01  # The scale was found.
    assert (np.diff(errors * [1, 1, 1, -1], axis=0) > 0).all()  # Coarser is worse.


def test_forecast(tmp_path):
    rows = [line.split() for line in run(ROOT / "examples/forecast.py", cwd=tmp_path).splitlines()]
    days, rmse, bias, correlation = np.array(rows[2:], float).T
    np.testing.assert_allclose(bias, 0.1 * days, atol=0.15)
    assert (np.diff(rmse) > 0).all() and (np.diff(correlation) < 0).all()
    assert skimage.io.imread(tmp_path / "forecast.png").std() > 10


def test_environment_report(tmp_path):
    report = run("-m", "jax_nppstats", cwd=tmp_path)
    assert "NPP: 13." in report and "backend xla: works" in report
    for backend in ("npp", "fused"):
        assert f"backend {backend}: {'works' if has_gpu() else 'unavailable'}" in report


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_in_the_manual(page, tmp_path):
    """A page's blocks run as one program. A comment after a `print` is what it prints."""
    program = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    promised = re.findall(r"^print\(.*\)  # (.*)$", program, re.MULTILINE)
    assert promised and run("-c", program, cwd=tmp_path).splitlines() == promised
