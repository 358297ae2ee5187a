"""The bicubic baseline of super-resolution papers, by their protocol, on three photographs."""

import functools

import jax
import skimage.data

import jax_nppstats as nps

PHOTOGRAPHS = ("astronaut", "chelsea", "coffee")
SCALES = (2, 3, 4)
imresize = functools.partial(nps.resize, method="bicubic", antialias=True, border="symmetric")


@functools.partial(jax.jit, static_argnames="scale")
def evaluate(photograph: jax.Array, scale: int) -> dict[str, jax.Array]:
    height, width = (side // scale for side in photograph.shape[:2])
    truth = nps.luma(photograph[: height * scale, : width * scale]).round()
    small = imresize(truth, (height, width))
    prediction = imresize(small, truth.shape[:2])  # Your model goes here.
    return nps.compare(
        prediction.round(), truth, ["psnr", "ssim"], data_range=(0, 255), clip=True, crop=scale
    )


def main() -> None:
    print("photograph  scale   PSNR    SSIM")
    for name in PHOTOGRAPHS:
        for scale in SCALES:
            scores = evaluate(getattr(skimage.data, name)(), scale)
            print(f"{name:<11} {scale:5} {scores['psnr']:6.2f}  {scores['ssim']:.4f}")


if __name__ == "__main__":
    main()
