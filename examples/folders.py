"""Scores a folder of predictions against a folder of references.

Files pair up by their names without the suffix. The output folder gets scores.json, with each
image's scores and their means, and worst.png, which shows where the lowest SSIM was lost.
"""

import argparse
import json
import math
import statistics
import sys
from pathlib import Path

import cv2
import matplotlib.pyplot as plt
import numpy as np
from tqdm import tqdm

import jax_nppstats as nps

METRICS: tuple[nps.MetricName, ...] = ("psnr", "ssim", "mae")
SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
BACKGROUNDS = {"black": 0.0, "white": 1.0}
Pair = tuple[Path, Path]


def images_in(folder: Path) -> dict[str, Path]:
    images: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in SUFFIXES and images.setdefault(path.stem, path) != path:
            raise ValueError(f"{images[path.stem]} and {path} have the same name; keep one")
    if not images:
        raise ValueError(f"{folder} holds no {', '.join(SUFFIXES)} files")
    return images


def pair_up(predictions: Path, references: Path) -> dict[str, Pair]:
    xs, refs = images_in(predictions), images_in(references)
    unpaired = [f"{xs[k]} has no reference in {references}" for k in xs if k not in refs]
    unpaired += [f"{refs[k]} has no prediction in {predictions}" for k in refs if k not in xs]
    if unpaired:
        raise ValueError("\n".join(unpaired))
    return {name: (path, refs[name]) for name, path in xs.items()}


def read(path: Path, background: str | None) -> np.ndarray:
    """RGB from 0 to 1. OpenCV looks up palettes and, unlike Pillow, keeps 16-bit colour."""
    encoded = np.fromfile(path, np.uint8)
    pixels = cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED) if encoded.size else None
    if pixels is None:
        raise ValueError(f"{path} is damaged, or is not an image")
    if pixels.dtype not in (np.uint8, np.uint16):
        raise ValueError(f"{path} holds {pixels.dtype}, whose white is unknown; use 8 or 16 bits")
    rgba = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGBA if pixels.ndim == 2 else cv2.COLOR_BGRA2RGBA)
    rgb, alpha = np.split(rgba / np.float32(np.iinfo(pixels.dtype).max), [3], axis=-1)
    if alpha.min() == 1:
        return rgb
    if background is None:
        raise ValueError(f"{path} has transparent pixels; pass --background black or white")
    return alpha * rgb + (1 - alpha) * BACKGROUNDS[background]


def score(pair: Pair, background: str | None) -> dict[str, float]:
    x, ref = (read(path, background) for path in pair)
    sizes = ["{1}x{0}".format(*image.shape) for image in (x, ref)]
    if x.shape != ref.shape:
        raise ValueError(f"{pair[0]} is {sizes[0]}, but {pair[1]} is {sizes[1]}")
    if min(x.shape[:2]) < 11:
        raise ValueError(f"{pair[0]} is {sizes[0]}, which is less than SSIM's window of 11x11")
    scores = nps.compare(x, ref, METRICS, data_range=1)
    return {metric: float(value) for metric, value in scores.items()}


def for_json(scores: dict[str, float]) -> dict[str, float | str]:
    """JSON has no number for the PSNR of equal images."""
    return {metric: "inf" if value == math.inf else value for metric, value in scores.items()}


def draw(pair: Pair, background: str | None, title: str, path: Path) -> None:
    x, ref = (read(file, background) for file in pair)
    similarity = nps.ssim_map(x, ref, data_range=1).mean(-1)
    figure, axes = plt.subplots(1, 3, figsize=(13, 4.5), layout="compressed")
    axes[0].imshow(x)
    axes[1].imshow(ref)
    figure.colorbar(axes[2].imshow(similarity, "magma", vmin=min(0, similarity.min()), vmax=1))
    for axis, label in zip(axes, ("Prediction", "Reference", "SSIM map"), strict=True):
        axis.set(title=label, xticks=[], yticks=[])
    figure.suptitle(title, parse_math=False)
    figure.savefig(path)
    plt.close(figure)


def report(predictions: Path, references: Path, output: Path, background: str | None) -> None:
    pairs = pair_up(predictions, references)
    output.mkdir(parents=True, exist_ok=True)
    with tqdm(pairs.items(), unit="image") as progress:
        scores = {name: score(pair, background) for name, pair in progress}
    means = {k: statistics.fmean(row[k] for row in scores.values()) for k in METRICS}
    worst = min(scores, key=lambda name: scores[name]["ssim"])

    images = {name: for_json(row) for name, row in scores.items()}
    table = {"mean": for_json(means), "worst": worst, "images": images}
    (output / "scores.json").write_text(json.dumps(table, indent=2, allow_nan=False) + "\n")
    title = f"The worst is {worst}, with an SSIM of {scores[worst]['ssim']:.4f}"
    draw(pairs[worst], background, title, output / "worst.png")
    print("Mean PSNR {psnr:.2f} dB, SSIM {ssim:.4f}, MAE {mae:.4f}".format(**means))
    print(f"{title}. Saved {output / 'scores.json'} and {output / 'worst.png'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", type=Path, help="the folder of images to score")
    parser.add_argument("references", type=Path, help="the folder of true images")
    parser.add_argument("--output", type=Path, default=Path("scores"), help="default: scores")
    parser.add_argument("--background", choices=BACKGROUNDS, help="shown by transparent pixels")
    try:
        report(**vars(parser.parse_args()))
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
