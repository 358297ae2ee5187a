"""Recovers a photograph from flat grey by descending the Gaussian-splatting loss."""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import optax
import skimage.data

import jax_nppstats as nps

STEPS = 60
SIDE = 256
FIGURE = "fit.png"
SSIM_OPTIONS = {"data_range": 1.0, "padding": "zeros"}
optimizer = optax.adam(optax.cosine_decay_schedule(0.04, STEPS))


def loss(image: jax.Array, target: jax.Array) -> jax.Array:
    return 0.8 * nps.mae(image, target) + 0.2 * (1 - nps.ssim(image, target, **SSIM_OPTIONS))


@jax.jit
def descend(
    image: jax.Array, state: optax.OptState, target: jax.Array
) -> tuple[jax.Array, optax.OptState]:
    updates, state = optimizer.update(jax.grad(loss)(image, target), state)
    return optax.apply_updates(image, updates), state


def main() -> None:
    target = jnp.asarray(skimage.data.astronaut()[:SIDE, 100 : 100 + SIDE] / 255)
    image = jnp.full_like(target, 0.5)
    state = optimizer.init(image)
    for step in range(STEPS + 1):
        if step > 0:
            image, state = descend(image, state, target)
        if step % 10 == 0:
            ssim = nps.ssim(image, target, **SSIM_OPTIONS)
            psnr = nps.psnr(image, target, data_range=1)
            print(f"step {step:2}: SSIM {ssim:.4f}, PSNR {psnr:.2f} dB")

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
    left.imshow(image.clip(0, 1))
    figure.colorbar(right.imshow(nps.ssim_map(image, target, **SSIM_OPTIONS).mean(-1)))
    left.set(title=f"After {STEPS} steps", xticks=[], yticks=[])
    right.set(title="SSIM map", xticks=[], yticks=[])
    figure.savefig(FIGURE)
    print("Saved", FIGURE)


if __name__ == "__main__":
    main()
