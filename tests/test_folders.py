"""examples/folders.py, on folders that the tests fill."""

import json
import pathlib
import sys

import cv2
import numpy as np
import pytest
from as_a_user import load_example
from PIL import Image
from skimage import metrics

folders = load_example("folders")
SHAPE = (12, 14, 3)


@pytest.fixture(autouse=True)
def two_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["folders.py", "x", "ref"])
    for folder in ("x", "ref"):
        (tmp_path / folder).mkdir()


def save(path, pixels):
    Image.fromarray(pixels).save(path)


def test_scores_and_the_worst_image(rng, capsys):
    truth = rng.integers(0, 256, SHAPE, np.uint8)
    predictions = {"a": truth ^ 4, "b": truth ^ 64, "c": truth}
    for name, prediction in predictions.items():
        save(f"x/{name}.png", prediction)
        save(f"ref/{name}.BMP", truth)
    pathlib.Path("x/notes.txt").touch()
    folders.main()

    table = json.loads(pathlib.Path("scores/scores.json").read_text())
    paper = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": -1}
    ssim = [metrics.structural_similarity(truth, x, **paper) for x in predictions.values()]
    wanted = {"psnr": 20 * np.log10(255 / 64), "ssim": ssim[1], "mae": 64 / 255}
    assert table["images"]["b"] == pytest.approx(wanted, rel=1e-5) and table["worst"] == "b"
    assert table["images"]["c"] == {"psnr": "inf", "ssim": 1, "mae": 0}
    assert table["mean"].pop("psnr") == "inf"
    wanted = {"ssim": np.mean(ssim), "mae": 68 / 255 / 3}
    assert table["mean"] == pytest.approx(wanted, rel=1e-5)
    output = capsys.readouterr()
    assert f"SSIM {np.mean(ssim):.4f}" in output.out and "3/3" in output.err
    assert cv2.imread("scores/worst.png").std() > 10


def test_files_are_read_as_what_they_show(rng):
    def check(name, wanted, background=None):
        image = folders.read(pathlib.Path(name), background)
        np.testing.assert_allclose(image, np.broadcast_to(wanted, SHAPE), atol=2e-7)

    deep = rng.integers(0, 2**16, SHAPE, np.uint16)
    cv2.imwrite("deep.png", deep[..., ::-1])
    check("deep.png", deep / 65535)
    save("grey.png", deep[..., 0])
    check("grey.png", deep[..., :1] / 65535)

    colours, indices = rng.integers(0, 256, (5, 3), np.uint8), rng.integers(0, 5, SHAPE[:2])
    palette = Image.fromarray(np.uint8(indices))
    palette.putpalette(colours.tobytes())
    for name in ("palette.png", "palette.bmp", "palette.tif"):
        palette.save(name)
        check(name, colours[indices] / 255)
    palette.save("holes.png", transparency=0)
    check("holes.png", np.where(indices[..., None], colours[indices] / 255, 1), "white")

    rgba = rng.integers(0, 256, (*SHAPE[:2], 4), np.uint8)
    save("rgba.png", rgba)
    check("rgba.png", rgba[..., :3] / 255 * rgba[..., 3:] / 255, "black")


GOOD, SMALL = np.zeros(SHAPE, np.uint8), np.zeros((10, 14), np.uint8)
CLEAR, FLOATS = np.zeros((12, 14, 4), np.uint8), np.zeros((12, 14), np.float32)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"x/b.png": GOOD}, "x/b.png has no reference in ref"),
        ({"ref/b.png": GOOD}, "ref/b.png has no prediction in x"),
        ({"x/a.bmp": GOOD}, "x/a.bmp and x/a.png have the same name"),
        ({"x/a.png": SMALL}, "x/a.png is 14x10, but ref/a.png is 14x12"),
        ({"x/a.png": SMALL, "ref/a.png": SMALL}, "x/a.png is 14x10, which is less than SSIM's"),
        ({"ref/a.png": CLEAR}, "ref/a.png has transparent pixels; pass --background"),
        ({"x/0.tif": FLOATS, "ref/0.png": GOOD}, "x/0.tif holds float32"),
        ({"x/a.png": b"not a picture"}, "x/a.png is damaged"),
        ({"x/a.png": b""}, "x/a.png is damaged"),
    ],
)
def test_a_bad_pair_is_an_error_that_names_the_file(files, message):
    for name, content in ({"x/a.png": GOOD, "ref/a.png": GOOD} | files).items():
        if isinstance(content, bytes):
            pathlib.Path(name).write_bytes(content)
        else:
            save(name, content)
    with pytest.raises(SystemExit, match=message):
        folders.main()
    assert not pathlib.Path("scores/scores.json").exists()


def test_an_empty_or_missing_folder():
    with pytest.raises(SystemExit, match=r"x holds no .*\.png"):
        folders.main()
    pathlib.Path("x").rmdir()
    with pytest.raises(SystemExit, match="No such file or directory: 'x'"):
        folders.main()
