"""SSIM of volumes: one kernel passes through the depth, and those for images do the rest."""

import jax
import jax.numpy as jnp
from jax import lax

from jax_nppstats._ssim.fused import kernels
from jax_nppstats._ssim.settings import Similarity, read, read_layout

_TARGET = "nppstats_ssim_depth"


def _interleaved(call: Similarity) -> Similarity:
    """Planes become a batch of volumes of one channel."""
    if not call.reading.planar:
        return call
    operands = {name: operand[..., None] for name, operand in call.operands.items()}
    single = call.replace(operands=operands, batch_rank=call.batch_rank + 1)
    return single.with_reading(planar=False, channels=(0,))


def _slices(call: Similarity) -> Similarity:
    """The call on a batch of images: a slice of means and variances for each window's depth."""
    layout, settings = read_layout(call), call.settings
    shape = (settings.windows(layout).size[0], *layout.shape[1:])
    types = [kernels.floats(shape)] * 4 + [kernels.floats((*shape, 2))]
    *means, variances = kernels.run(_TARGET, call, [], types)
    weights = read(call).operands.get("weights")
    if weights is not None and weights.shape[-4] != 1:
        first = (layout.size[0] - shape[0]) // 2
        weights = lax.slice_in_dim(weights, first, first + shape[0], axis=-4)
    slices = kernels.of_means(
        call,
        means,
        variances=variances,
        weights=weights,
        **call.named("cotangent", *kernels.SHARES),
    )
    slices = slices.replace(batch_rank=call.batch_rank + 1).with_reading(spatial_dims=2)
    return slices.with_settings(window=settings.window[1:])


def _by_channel(sums: jax.Array, call: Similarity) -> jax.Array:
    return jnp.squeeze(sums.sum(-2), -1) if call.reading.planar else sums.sum(-2)


def forward(call: Similarity, makes: str) -> kernels.Made:
    """As for images, for "sums" or "map"."""
    (result,) = kernels.forward(_slices(_interleaved(call)), makes)[makes]
    if makes == "sums":
        return {makes: [_by_channel(result, call)]}
    return {makes: [jnp.squeeze(result, -1) if call.reading.planar else result]}


def backward(call: Similarity, images: int) -> kernels.Made:
    """As for images."""
    volumes = _interleaved(call)
    slices, gradients = _slices(volumes), []
    for _ in range(images):
        made = kernels.backward(slices, 1)
        by_slices = made["gradients"]
        # Weights can make the batch larger than that of the means.
        named = slices.named("x", "ref", *kernels.RESIDUALS)
        means = [jnp.broadcast_to(mean, by_slices[0].shape) for mean in named.values()]
        types = [kernels.floats(read_layout(volumes).shape)]
        (gradient,) = kernels.run(_TARGET, volumes, [*means, *by_slices], types)
        gradients.append(jnp.squeeze(gradient, -1) if call.reading.planar else gradient)
        volumes, slices = kernels.swapped(volumes), kernels.swapped(slices)
    return {"sums": [_by_channel(made["sums"][0], call)], "gradients": gradients}
