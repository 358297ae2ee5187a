"""Trains a small Flax NNX denoiser on `nps.mae`, and evaluates it on every device at once."""

import jax
import numpy as np
import optax
import skimage.data
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import jax_nppstats as nps

STEPS = 200
PATCH = 32
NOISE = 0.1


class Denoiser(nnx.Module):
    """Predicts the noise and takes it away. It starts as the identity."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.first = nnx.Conv(3, 16, (3, 3), rngs=rngs)
        self.second = nnx.Conv(16, 16, (3, 3), rngs=rngs)
        self.last = nnx.Conv(16, 3, (3, 3), kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, noisy: jax.Array) -> jax.Array:
        return noisy - self.last(nnx.relu(self.second(nnx.relu(self.first(noisy - 0.5)))))


@nnx.jit
def train_step(
    model: Denoiser, optimizer: nnx.Optimizer, noisy: jax.Array, clean: jax.Array
) -> None:
    optimizer.update(model, nnx.grad(lambda model: nps.mae(model(noisy), clean).mean())(model))


@nnx.jit
def eval_step(
    model: Denoiser, metrics: nnx.MultiMetric, noisy: jax.Array, clean: jax.Array
) -> None:
    metrics.update(**nps.compare(model(noisy), clean, ["psnr", "mae"], data_range=1.0))


def noisy_and_clean(
    rng: np.random.Generator, photograph: np.ndarray, count: int
) -> tuple[jax.Array, jax.Array]:
    """Random patches, with the batch split over all devices."""
    corners = rng.integers(0, np.subtract(photograph.shape[:2], PATCH), (count, 2))
    clean = np.stack([photograph[y : y + PATCH, x : x + PATCH] for y, x in corners]) / 255
    split = NamedSharding(Mesh(jax.devices(), "batch"), PartitionSpec("batch"))
    return jax.device_put((clean + rng.normal(0, NOISE, clean.shape), clean), split)


def main() -> None:
    rng, devices = np.random.default_rng(0), jax.device_count()
    training = skimage.data.astronaut()
    held_out = noisy_and_clean(rng, skimage.data.chelsea(), 32 * devices)
    model = Denoiser(nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adam(3e-3), wrt=nnx.Param)
    metrics = nnx.MultiMetric(psnr=nnx.metrics.Average("psnr"), mae=nnx.metrics.Average("mae"))

    for step in range(STEPS + 1):
        if step > 0:
            train_step(model, optimizer, *noisy_and_clean(rng, training, 8 * devices))
        if step % 40 == 0:
            metrics.reset()
            eval_step(model, metrics, *held_out)
            scores = metrics.compute()
            print(
                f"step {step:3}: PSNR {scores['psnr']:.2f} dB, MAE {scores['mae']:.4f}", flush=True
            )


if __name__ == "__main__":
    main()
