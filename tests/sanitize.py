"""Runs every kernel and every way into NPP on small, odd shapes, for `make sanitize` to watch."""

import argparse
import functools
import os

import jax
import jax.numpy as jnp
import numpy as np
from reference import random_images

import jax_nppstats as nps

RNG = np.random.default_rng(0)
SIX = [f"norm_{kind}_{order}" for kind in ("diff", "rel") for order in ("l1", "l2", "inf")]
CROP = ((1, 2), (3, 0))


def images(shape, dtype="float32"):
    return [jnp.asarray(image) for image in random_images(RNG, (2, *shape), dtype)]


def mask_of(shape):
    return jnp.asarray(RNG.random(shape) < 0.7)


def with_gradient(function, x, *others):
    """The value alone and the gradient come from different kernels."""
    gradient = jax.grad(lambda *a: sum(leaf.sum() for leaf in jax.tree.leaves(function(*a))))
    return jax.jit(lambda *a: (function(*a), gradient(*a)))(x, *others)


def pointwise():
    for dtype, channels in [("uint8", 3), ("int16", 1), ("bfloat16", 4), ("float32", 7)]:
        x, ref = images((3, 67, 131, channels), dtype)
        options = {"per_channel": True, "channel_axis": -1, "backend": "fused"}
        yield nps.compare(x, ref[0], SIX, **options)
        yield nps.average_relative_error(x, ref, mask=mask_of(x.shape[:3]), **options)


def npp():
    x, ref = images((5, 31, 33, 3), "uint8")
    mask = mask_of(x.shape[:3])
    yield nps.psnr(x[:, None], ref, crop=CROP, backend="npp")
    yield nps.mse(x, ref, per_channel=True, backend="npp")
    for _ in range(10):  # The last few are replayed.
        yield nps.norm_rel(x, ref, mask=mask, crop=CROP, per_channel=True, backend="npp")
    yield nps.compare(*images((3, 31, 33, 4)), SIX, crop=CROP, backend="npp")
    yield nps.npp.ssim(x, ref), nps.npp.wms_ssim(x, ref), nps.npp.quality_index(x, ref)


def ssim():
    x, ref = images((1, 29, 141, 3))
    no_data = [image.at[:, :, :70].add(1e6) for image in (x, ref)]
    truth = images(x.shape, "uint8")[0]
    shared = {"data_range": (0, 1), "backend": "fused"}
    for score, options, pair in [
        (nps.ssim, {}, (x, ref)),
        (nps.ssim, {"padding": "reflect"}, no_data),
        (nps.ssim, {"filter_size": (4, 9), "clip": True, "crop": CROP}, (x, truth)),
        (nps.ssim, {"padding": "zeros", "mask": mask_of(x.shape[:3])}, no_data),
        (nps.ssim, {"pixel_weights": jnp.abs(x[..., :1])}, (x.astype("bfloat16"), ref)),
        (nps.ssim_map, {}, (x, ref[0])),
        (nps.ms_ssim, {"weights": (0.5, 0.5)}, no_data),
        (nps.ms_ssim, {"weights": (0.5, 0.5), "mask": mask_of(x.shape[:3])}, (x, ref)),
        (nps.compare, {"metrics": ("psnr", "mae", "ssim")}, (x, truth)),
        (nps.ssim, {"spatial_dims": 3}, images((13, 21, 37))),
    ]:
        yield with_gradient(functools.partial(score, **shared, **options), *pair)


def depth():
    x, ref = images((3, 67, 131))
    options = {"channel_axis": None, "backend": "fused"}
    yield nps.depth_errors(x, ref, **options)
    yield nps.depth_errors(x, ref[0], mask=mask_of(x.shape), **options)


def resize():
    for size in [(7, 701), (83, 101), (13, 101), (5, 17)]:
        for method in ("nearest", "bilinear", "bicubic"):
            options = {"method": method, "antialias": method == "bicubic", "backend": "fused"}
            scale = functools.partial(nps.resize, size=size, **options)
            for dtype in ("uint8", "int16"):
                yield scale(images((1, 31, 247, 3), dtype)[0], border="constant", fill=3)
            yield with_gradient(lambda x, scale=scale: scale(x) ** 2, images((2, 31, 247, 3))[0])


FAMILIES = {family.__name__: family for family in (pointwise, npp, ssim, depth, resize)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=FAMILIES, nargs="+", default=FAMILIES)
    # In JAX's pool, a read past one array would land in the next and go unseen.
    os.environ["XLA_PYTHON_CLIENT_ALLOCATOR"] = "platform"
    os.environ.setdefault("XLA_FLAGS", "--xla_gpu_autotune_level=0")  # It can hang a sanitizer.
    for name in parser.parse_args().only:
        print(name, len(list(map(jax.block_until_ready, FAMILIES[name]()))), "calls", flush=True)
