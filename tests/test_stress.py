"""The GPU code past 32-bit sizes, from several threads, in graphs, and after a failure."""

import concurrent.futures
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import ssim_reference
from reference import check, random_images

import jax_nppstats as nps
from jax_nppstats._npp import call as npp_call

pytestmark = pytest.mark.gpu
HUGE = pytest.mark.parametrize(
    "shape", [(1, 46_500, 46_501, 1), (3, 16_000, 16_001, 3)], ids=["image", "batch"]
)
PROGRAMS = {
    "npp": functools.partial(nps.norm_rel, per_channel=True, backend="npp"),
    "npp batch": lambda *a: nps.mse(*((255 * x).astype("uint8") for x in a), backend="npp"),
    "fused": functools.partial(nps.norm_rel, per_channel=True, backend="fused"),
    "columns": lambda *a: nps.mse(
        *(x.swapaxes(-1, -2) for x in a), per_channel=True, channel_axis=-1
    ),
    "ssim": jax.value_and_grad(
        lambda *a: nps.ms_ssim(*a, data_range=1, weights=(1, 1)).sum(), (0, 1)
    ),
    "resize": jax.value_and_grad(lambda x, _: (nps.resize(x, (99, 41)) ** 2).sum()),
    "quality index": nps.npp.quality_index,
    "npp ssim": lambda *a: nps.npp.wms_ssim(*((255 * x[:2]).astype("uint8") for x in a)),
}


def ones_ending_in(shape, corner):
    """The corner fills the end of the last image, where an index that wrapped would not look."""
    height, width = corner.shape[:2]
    return jax.jit(lambda: jnp.ones(shape, np.uint8).at[-1, -height:, -width:].set(corner))()


@HUGE
def test_norms_past_two_to_the_31_elements(backend, shape):
    x = ones_ending_in(shape, np.full((1, 1, 1), 9, np.uint8))
    np.testing.assert_allclose(nps.norm(x, 1, backend=backend)[0], np.prod(shape[1:]), rtol=2e-6)
    assert nps.norm(x, np.inf, backend=backend)[-1] == 9


def test_many_channels_apart_past_two_to_the_31_elements():
    x = ones_ending_in((2, 17_600, 17_601, 7), np.arange(2, 9, dtype=np.uint8)[None, None])
    options = {"mask": jnp.ones(x.shape[1:3], bool), "per_channel": True, "channel_axis": -1}
    np.testing.assert_allclose(
        nps.mae(x, x[0], **options)[1], np.arange(1, 8) / (17_600 * 17_601), rtol=2e-6
    )


@HUGE
def test_ssim_and_resize_past_two_to_the_31_elements(rng, shape):
    corner = np.ones((40, 40, shape[3]), np.uint8)
    corner[20:, 20:] = random_images(rng, (20, 20, shape[3]), "uint8")
    x, flat = ones_ending_in(shape, corner), np.ones_like(corner)
    ref = jnp.ones(shape[1:], np.uint8)
    wanted = ssim_reference.ssim_map(corner, flat)
    np.testing.assert_allclose(
        jax.jit(lambda *a: nps.ssim_map(*a)[-1, -30:, -30:])(x, ref), wanted, atol=1e-3
    )
    windows = (shape[1] - 10) * (shape[2] - 10) * shape[3]
    assert nps.ssim(x, ref)[-1] == pytest.approx(1 - (1 - wanted).sum() / windows, abs=6e-8)
    for method in ("nearest", "bilinear"):
        np.testing.assert_array_equal(
            nps.resize(x, shape[1:3], method=method)[-1, -40:, -40:], corner
        )


def test_a_batch_past_65535(rng, backend):
    x, ref = random_images(rng, (2, 70_001, 3, 5, 3), "uint8")
    check(backend, x, ref, ["mse"], per_channel=True)


def test_ssim_and_resize_of_a_batch_past_65535(rng):
    x, ref = rng.random((2, 70_001, 11, 12, 1), np.float32)

    @jax.jit
    def step(x, ref):
        values, backward = jax.vjp(
            lambda x: nps.ssim(nps.resize(x, (11, 11)), ref[..., 1:, :], data_range=1), x
        )
        return values, backward(jnp.ones_like(values))[0]

    for whole, alone in zip(step(x, ref), step(x[-3:], ref[-3:]), strict=True):
        np.testing.assert_allclose(whole[-3:], alone, atol=1e-6)


@pytest.mark.parametrize("captured", [False, True], ids=["launched", "captured"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_threads_and_graph_replay_give_the_same_bits(rng, name, captured):
    images = rng.random((8, 2, 37, 65, 67, 3), np.float32)
    pairs = [(jnp.asarray(x), jnp.asarray((x + noise) / 2)) for x, noise in images]

    def runner(least_graph_size):
        options = {"xla_gpu_graph_min_graph_size": least_graph_size}
        compiled = jax.jit(PROGRAMS[name], compiler_options=options)
        return lambda pair: [
            np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(compiled(*pair))
        ]

    alone = list(map(runner(1000), pairs))
    repeats = 12  # Enough for NPP's handler to replay graphs of its own.
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(runner(1 if captured else 1000), pairs * repeats)) == alone * repeats


def test_a_failure_names_the_function_and_spoils_no_later_call():
    name = "nppiNorm_L1_8u_C1R_Ctx"

    def too_tall(image):
        functions = {name: jax.ShapeDtypeStruct((1,), np.float64)}
        return npp_call.call_npp(functions, [image], 1, (0,))

    with jax.enable_x64(True), pytest.raises(RuntimeError, match=f"{name} failed with status"):
        jax.block_until_ready(jax.jit(too_tall)(jnp.ones((2, 1, 3_000_000, 1, 1), np.uint8)))
    for backend in ("npp", "fused"):
        assert nps.norm(np.ones((3, 3), np.uint8), 1, backend=backend) == 9
