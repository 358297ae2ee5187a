"""Scores upscaled photographs as super-resolution papers do: on Y, without the border."""

import functools

import jax
import numpy as np
import skimage.data
from PIL import Image

import jax_nppstats as nps

SCALE = 4


@functools.partial(jax.jit, static_argnames="method")
def evaluate(small: jax.Array, truth: jax.Array, method: str) -> tuple[jax.Array, jax.Array]:
    prediction = nps.resize(small, truth.shape[-3:-1], method=method)  # Your model goes here.
    x, ref = nps.luma(prediction), nps.luma(truth)
    scores = nps.compare(x, ref, ["psnr", "ssim"], data_range=255, crop=SCALE)
    return scores["psnr"], scores["ssim"]


def main() -> None:
    print("photograph  method      PSNR    SSIM")
    for name in ("astronaut", "chelsea", "coffee"):
        photograph = getattr(skimage.data, name)()
        height, width = (side // SCALE for side in photograph.shape[:2])
        truth = photograph[: height * SCALE, : width * SCALE]
        small = np.asarray(Image.fromarray(truth).resize((width, height), Image.Resampling.BICUBIC))
        for method in ("nearest", "bilinear"):
            psnr, ssim = evaluate(small, truth, method)
            print(f"{name:<11} {method:<9} {psnr:6.2f}  {ssim:.4f}")


if __name__ == "__main__":
    main()
