"""`compare` with SSIM among its metrics, against float64 and against the separate functions."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import skimage
import ssim_reference
from conftest import by_effort
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jax.test_util import check_grads
from reference import cuda_text

import jax_nppstats as nps

TRUTH = skimage.data.chelsea()[:181, :303]
TABLE = ["psnr", "ms_ssim", "mae", "ssim"]
STEP = {"data_range": (0, 1), "clip": True, "crop": 4}
DIMS = {"spatial_dims": by_effort(1, 2)}  # Five scales of rows take half as long to compile.


def prediction(rng):
    return np.float32(TRUTH / 255 + rng.normal(0, 1, (2, *TRUTH.shape)) * [[[[0.01]]], [[[0.3]]]])


@pytest.mark.covering
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("names", [TABLE, ["ssim", "rmse"], ["ms_ssim"], ["maximum_error", "ssim"]])
def test_a_papers_table(rng, kernel_backend, names, per_channel):
    x = prediction(rng)
    actual = nps.compare(x, TRUTH, names, per_channel=per_channel, backend=kernel_backend, **STEP)
    a, b = np.float64(x).clip(0, 1)[:, 4:-4, 4:-4], TRUTH[4:-4, 4:-4] / 255
    axes = (1, 2) if per_channel else (1, 2, 3)
    wanted = {
        "psnr": -10 * np.log10(np.mean((a - b) ** 2, axes)),
        "rmse": np.sqrt(np.mean((a - b) ** 2, axes)),
        "mae": np.abs(a - b).mean(axes),
        "maximum_error": np.abs(a - b).max(axes),
        "ssim": ssim_reference.ssim(a, b, per_channel, data_range=1),
        "ms_ssim": ssim_reference.ms_ssim(a, b, per_channel=per_channel, data_range=1),
    }
    assert list(actual) == names
    for name, value in actual.items():
        np.testing.assert_allclose(value, wanted[name], rtol=2e-6, atol=1e-5 * ("ssim" in name))


@pytest.mark.parametrize("size", [1e-30, 1e-9, 1e25])
def test_errors_of_any_magnitude(rng, kernel_backend, size):
    x = np.float32(size * rng.random((30, 40, 3)))
    scores = nps.compare(x, 0 * x, ["ssim", "rmse", "mae"], data_range=1, backend=kernel_backend)
    np.testing.assert_allclose(scores["rmse"], np.sqrt(np.mean(np.float64(x) ** 2)), rtol=2e-6)
    np.testing.assert_allclose(scores["mae"], np.float64(x).mean(), rtol=2e-6)


@pytest.mark.optimized
def test_bytes_equal_their_floats(kernel_backend):
    levels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    scores = nps.compare(
        np.float32(levels / 255),
        levels,
        ["psnr", "ssim"],
        data_range=(0, 1),
        backend=kernel_backend,
    )
    assert scores["psnr"] == np.inf and scores["ssim"] == 1


@pytest.mark.covering
@pytest.mark.parametrize("names", [TABLE, ["psnr", "mae", "ssim"]], ids=["scales", "one scale"])
@pytest.mark.parametrize("selection", ["mask", "pixel_weights"])
def test_masks_and_weights(rng, selection, names):
    x, options = prediction(rng), STEP | {selection: TRUTH[None] // 100}
    for name, value in nps.compare(x, TRUTH, names, **options).items():
        np.testing.assert_allclose(value, getattr(nps, name)(x, TRUTH, **options), rtol=2e-6)


def test_the_table_takes_one_kernel_call_for_each_scale():
    types = (jax.ShapeDtypeStruct((2, *TRUTH.shape), dtype) for dtype in (np.float32, np.uint8))
    text = cuda_text(lambda x, ref: nps.compare(x, ref, TABLE, **STEP), *types)
    assert text.count("custom_call @nppstats_") == 5 and "errors" in text


def test_a_loss_under_vmap_and_on_a_mesh(rng):
    x, ref = rng.random((4, 20, 21, 3), np.float32), rng.random((20, 21, 3), np.float32)

    def together(x):
        scores = nps.compare(x, ref, ["mae", "ssim"], data_range=1)
        return jnp.sum(0.8 * scores["mae"] + 0.2 * (1 - scores["ssim"]))

    def apart(x):
        return jnp.sum(0.8 * nps.mae(x, ref) + 0.2 * (1 - nps.ssim(x, ref, data_range=1)))

    value, gradient = jax.jit(jax.value_and_grad(apart))(x)
    close = functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-8)
    close(jax.vmap(together)(x).sum(), value)
    close(jax.vmap(jax.grad(together))(x), gradient)
    mesh = Mesh(jax.devices("cpu"), "i", axis_types=(AxisType.Explicit,))
    with jax.set_mesh(mesh):
        placed = jax.device_put(x, NamedSharding(mesh, P("i")))
        close(jax.jit(together)(placed), value)
        close(jax.jit(jax.grad(together))(placed), gradient)


@pytest.mark.parametrize("names", [["psnr", "ssim"], TABLE])
def test_a_tables_gradient_is_that_of_its_parts(rng, kernel_backend, names):
    x, options = prediction(rng), STEP | (DIMS if "ms_ssim" in names else {})

    def total(scores):
        return sum(jnp.sum(scores[name] ** 2) / 30 ** (2 * (name == "psnr")) for name in names)

    together = jax.value_and_grad(
        lambda x: total(nps.compare(x, TRUTH, names, backend=kernel_backend, **options))
    )
    apart = jax.value_and_grad(
        lambda x: total({k: getattr(nps, k)(x, TRUTH, **options) for k in names})
    )
    (value, gradient), (right_value, right_gradient) = jax.jit(together)(x), jax.jit(apart)(x)
    assert value == pytest.approx(float(right_value), rel=1e-5)
    np.testing.assert_allclose(gradient, right_gradient, atol=1e-4 * abs(right_gradient).max())


def test_second_order(rng):
    x, ref = rng.random((2, 12, 13), np.float32)

    @jax.jit
    def score(x):
        return sum(
            nps.compare(x, ref, ["psnr", "ssim"], data_range=1, channel_axis=None, **DIMS).values()
        )

    check_grads(score, (x,), order=2, modes=["rev"], eps=1e-3, atol=3e-2, rtol=3e-2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": 20}, "minimum is 161x161; use fewer weights or a smaller filter_size in ms_ssim"),
        ({"backend": "npp"}, r"nps\.npp\.ssim"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=f"compare: .*{message}"):
        nps.compare(TRUTH, TRUTH, TABLE, **options)
