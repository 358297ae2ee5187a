"""What `auto` makes of inputs that are made in the same program, and what XLA then stores."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import cuda_text

import jax_nppstats as nps
from jax_nppstats._core.storage import stored

SHAPE = (8, 301, 403, 3)
FLOATS, BYTES = (jax.ShapeDtypeStruct(SHAPE, dtype) for dtype in (np.float32, np.uint8))
psnr = functools.partial(nps.psnr, data_range=1)
MADE = {
    "clipped": lambda x, ref: psnr(x.clip(0, 1), ref),
    "scaled": lambda x, ref: psnr(x, ref / 255),
    "cast": lambda x, ref: nps.psnr(x.astype(np.uint8), ref.astype(np.uint8)),
    "sliced": lambda x, ref: psnr(x[:, 4:-4, 4:-4], ref[:, 4:-4, 4:-4]),
    "activated": lambda x, ref: psnr(jnp.tanh(x), ref),
    "masked": lambda x, ref: psnr(x, ref, mask=ref[..., 0] > 0),
    "nested": lambda x, ref: jax.jit(psnr)(x.clip(0, 1), ref),
    "mapped": lambda x, ref: jax.vmap(psnr)(x * 2, ref),
    "scanned": lambda x, ref: jax.lax.map(lambda pair: psnr(*pair), (x, ref)),
    "by an option": lambda x, ref: nps.psnr(x, ref, data_range=(0, 1), clip=True),
}
STORED = {
    "as they are": psnr,
    "one reference": lambda x, _: psnr(x, np.ones(SHAPE[1:], np.float32)),
    "reshaped": lambda x, ref: psnr(
        x.reshape(8, 301, -1), ref.reshape(8, 301, -1), channel_axis=None
    ),
    "mapped": jax.vmap(psnr),
    "from a product": lambda x, ref: psnr(x @ jnp.eye(3), ref),
    "with bounds": functools.partial(nps.psnr, data_range=(-1, 1)),
}


@pytest.mark.parametrize("name", MADE)
def test_auto_leaves_a_made_input_to_xla(name):
    assert "@nppstats_" not in cuda_text(MADE[name], FLOATS, FLOATS)


@pytest.mark.parametrize("name", STORED)
def test_auto_gives_stored_inputs_to_the_kernel(name):
    assert "@nppstats_pointwise" in cuda_text(STORED[name], FLOATS, FLOATS)


def test_each_call_of_a_program_is_judged_by_itself():
    text = cuda_text(lambda x, ref: (psnr(x, ref), psnr(x * 2, ref), psnr(ref, x)), FLOATS, FLOATS)
    assert text.count("custom_call @nppstats_pointwise") == 2


STEPS = {
    "crop": (functools.partial(nps.psnr, data_range=(0, 1), clip=True, crop=4), FLOATS, BYTES),
    "weights": (
        lambda x, ref, w: nps.rmse(x, ref, pixel_weights=w, per_channel=True),
        *(FLOATS, FLOATS, jax.ShapeDtypeStruct((1, SHAPE[1], 1, 1), np.float32)),
    ),
    "lone sum": (functools.partial(nps.mse, backend="xla"), FLOATS, FLOATS),
    "clipped": (MADE["clipped"], FLOATS, FLOATS),
}


@pytest.mark.optimized
@pytest.mark.parametrize("name", STEPS)
def test_nothing_of_an_images_size_is_stored(name):
    function, *arguments = STEPS[name]
    compiled = jax.jit(function).lower(*arguments).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < np.prod(SHAPE) / 4


@pytest.mark.gpu
def test_six_norms_in_plain_jax_do_not_store_the_difference():
    six = [f"norm_{kind}_{order}" for kind in ("diff", "rel") for order in ("l1", "l2", "inf")]
    score = jax.jit(lambda x, ref: nps.compare(x.clip(0, 1), ref, six, per_channel=True))
    compiled = score.lower(FLOATS, FLOATS).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < np.prod(SHAPE) / 4


@pytest.mark.gpu
@pytest.mark.parametrize("score", [nps.depth_errors, nps.pearson, nps.ergas])
def test_error_metrics_do_not_store_the_terms_that_their_sums_share(score):
    compiled = jax.jit(score).lower(FLOATS, FLOATS).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < np.prod(SHAPE) / 4


@pytest.mark.gpu
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("score", [nps.mae, nps.charbonnier, nps.pearson])
def test_nothing_is_stored_for_a_weight_on_each_pixel(score, per_channel):
    step = jax.jit(lambda x, ref, w: score(x, ref, pixel_weights=w, per_channel=per_channel))
    compiled = step.lower(FLOATS, FLOATS, FLOATS.update(shape=(*SHAPE[:3], 1))).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < np.prod(SHAPE) / 4


@pytest.mark.gpu
def test_weighted_angles_are_not_stored():
    step = jax.jit(lambda x, ref, w: nps.spectral_angle(x, ref, pixel_weights=w))
    compiled = step.lower(FLOATS, FLOATS, FLOATS.update(shape=(*SHAPE[:3], 1))).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < np.prod(SHAPE) / 4


@pytest.mark.gpu
@pytest.mark.parametrize("axis", [-1, -3])
def test_the_angles_gradient_stores_nothing_for_each_of_many_bands(axis):
    bands = FLOATS.update(shape=(4, 103, 101, 103))
    step = jax.value_and_grad(lambda x, ref: nps.spectral_angle(x, ref, channel_axis=axis).sum())
    compiled = jax.jit(step).lower(bands, bands).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < bands.size


@pytest.mark.gpu
def test_a_costly_term_is_not_stored_under_a_mask():
    step = jax.jit(lambda x, ref, m: nps.mean_of(lambda x, ref: x**ref, x, ref, mask=m))
    compiled = step.lower(FLOATS, FLOATS, jax.ShapeDtypeStruct(SHAPE[:3], bool)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < np.prod(SHAPE) / 4


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(173, 61, 67, 71, 1), (40, 487, 653, 4)], ids=str)
def test_masked_depths_are_not_stored(shape):
    def step(x, ref, mask):
        options = {"mask": mask, "spatial_dims": len(shape) - 2, "channel_axis": -1}
        errors = nps.depth_errors(jnp.maximum(x, 1) * 1.25, ref, **options)
        return errors["abs_rel"] + errors["rmse"] + errors["delta1"]

    images, mask = FLOATS.update(shape=shape), jax.ShapeDtypeStruct((*shape[:-1], 1), bool)
    compiled = jax.jit(step).lower(images, images, mask).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < images.size


@pytest.mark.gpu
@pytest.mark.parametrize("channels", [3, 4, 13])
def test_many_weighted_sums_do_not_store_their_terms(channels):
    images, weights = (FLOATS.update(shape=(*SHAPE[:3], n)) for n in (channels, 1))
    score = functools.partial(nps.depth_errors, per_channel=True, channel_axis=-1)
    step = jax.jit(lambda x, ref, w: score(x, ref, pixel_weights=w))
    compiled = step.lower(images, images, weights).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2 * 4 * images.size


@pytest.mark.optimized
def test_what_is_stored_is_not_made_again():
    """Without that, SSIM is tens of times slower on a CPU."""
    compiled = jax.jit(lambda x: stored(x * x + 1)[::-1] * x).lower(FLOATS).compile()
    assert compiled.memory_analysis().temp_size_in_bytes >= 4 * np.prod(SHAPE)
