"""Scores photographs against their JPEG copies, whole and under a mask."""

import io

import jax
import numpy as np
import skimage.data
from PIL import Image

import jax_nppstats as nps

PHOTOGRAPHS = ("astronaut", "chelsea", "coffee")
QUALITIES = (10, 30, 60, 90)


def jpeg_copy(image: np.ndarray, quality: int) -> np.ndarray:
    encoded = io.BytesIO()
    Image.fromarray(image).save(encoded, "JPEG", quality=quality)
    return np.asarray(Image.open(encoded))


def central_disc(height: int, width: int) -> np.ndarray:
    rows, columns = np.ogrid[:height, :width]
    return np.hypot(rows - height / 2, columns - width / 2) < min(height, width) / 3


def score(copy: jax.Array, original: jax.Array, disc: jax.Array, backend: str) -> list[jax.Array]:
    whole = nps.compare(copy, original, ["psnr", "mae", "maximum_error"], backend=backend)
    inside = nps.compare(copy, original, ["psnr", "norm_rel_l2"], mask=disc, backend=backend)
    return [*whole.values(), *inside.values()]


score_copies = jax.jit(jax.vmap(score, in_axes=(0, None, None, None)), static_argnums=3)


def main() -> None:
    device = jax.devices()[0]
    if "cuda" in str(device):
        backends = ["npp", "fused"]
        print(f"Running on {device.device_kind}")
    else:
        backends = ["xla"]
        print(f"JAX sees no NVIDIA GPU: running on the {device.platform.upper()}")

    headings = ("PSNR", "MAE", "max error", "disc PSNR", "disc rel L2")
    print("photograph  quality  backend", *(f"{heading:>12}" for heading in headings))
    for name in PHOTOGRAPHS:
        original = getattr(skimage.data, name)()
        copies = np.stack([jpeg_copy(original, quality) for quality in QUALITIES])
        disc = central_disc(*original.shape[:2])
        scores = {b: np.transpose(score_copies(copies, original, disc, b)) for b in backends}
        for row, quality in enumerate(QUALITIES):
            for backend in backends:
                values = (f"{value:12.4f}" for value in scores[backend][row])
                print(f"{name:<11} {quality:>7}  {backend:<7}", *values)


if __name__ == "__main__":
    main()
