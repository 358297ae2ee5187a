"""The plain JAX that the package writes for a GPU, run on whatever device there is."""

import functools

import error_reference
import jax
import numpy as np
import pytest
import resize_reference
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from reference import (
    assert_close,
    call,
    check,
    expected,
    finite_differences,
    jit_for_cuda,
    random_images,
    smooth_pair,
)
from test_error_metrics import check as check_error_metrics
from test_error_metrics import depths
from test_ssim_options import check as check_ssim
from test_ssim_options import disc, noisy_pair

import jax_nppstats as nps

check_for_cuda = functools.partial(check, "xla", jit=jit_for_cuda)


def test_it_is_the_gpus_program_that_runs():
    def pick(x):
        return jax.lax.platform_dependent(x, cuda=lambda x: x + 1, default=lambda x: x - 1)

    assert jit_for_cuda(pick)(np.float32(5)) == 6


@pytest.mark.covering(3)
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("shape", [(5, 7, 3), (40, 200, 3), (3, 70_000, 1), (33, 40, 17)])
def test_pointwise_metrics(rng, shape, dtype, per_channel):
    x, ref = random_images(rng, (2, 2, *shape), dtype)
    names = ["mse", "maximum_error", "norm_rel_l1", "average_relative_error"]
    for mask in (None, rng.random(x.shape) < 0.7):
        check_for_cuda(x, ref, names, mask, alone=True, per_channel=per_channel)


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((2, 5, 7, 3), "float32", {"per_channel": True}),
        ((2, 3, 5, 600), "uint8", {"channel_axis": -3}),
        ((2, 9, 11, 4), "complex64", {"channels": (2, 0)}),
        ((2, 40, 9, 7), "uint8", {"per_channel": True, "pixel_weights": np.ones((1, 40, 1, 1))}),
    ],
    ids=["tiny", "planes", "selection", "weights"],
)
def test_every_metric_together(rng, shape, dtype, options):
    check_for_cuda(*random_images(rng, (2, *shape), dtype), **options)


@pytest.mark.covering
@pytest.mark.parametrize("selection", [None, "mask", "pixel_weights"])
@pytest.mark.parametrize("dtype", ["float32", "int32", "complex64"])
@pytest.mark.parametrize("size", [(9, 41), (37, 5)], ids=str)
def test_several_sums_of_many_channels_apart(rng, size, dtype, selection):
    """The windows do not divide either side."""
    x, ref = random_images(rng, (2, 2, *size, 17), dtype)
    options = {selection: rng.integers(0, 4, x.shape, np.uint8)} if selection else {}
    names = ["norm_rel_l2", "mae", "maximum_error"]
    check_for_cuda(x, ref, names, per_channel=True, channels=(16, 0, 3, 4, 9), **options)


def test_those_sums_do_not_gather_split_rows(rng):
    x, ref = random_images(rng, (2, 2, 72, 5, 7), "float32")
    options = {"per_channel": True, "channel_axis": -1}
    rows = NamedSharding(Mesh(jax.devices("cpu"), "i"), PartitionSpec(None, "i"))
    images = jax.device_put((x, ref), rows)
    score = jax.jit(functools.partial(nps.norm_rel, backend="xla", **options))
    anywhere = [jax.export.DisabledSafetyCheck.platform()]
    exported = jax.export.export(score, platforms=["cuda"], disabled_checks=anywhere)(*images)
    assert "reduce_window" in exported.mlir_module()
    compiled = jax.jit(exported.call).lower(*images).compile()
    assert "all-gather" not in compiled.as_text()
    assert_close("norm_rel_l2", compiled(*images), expected("norm_rel_l2", x, ref, **options))


@pytest.mark.covering
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("width", [6, 23])
@pytest.mark.parametrize("name", ["mse", "norm_rel_l1"])
def test_a_value_that_shares_its_gradients_pass(rng, name, width, is_weighted):
    x, ref = smooth_pair(rng, (3, width, 3))
    options = (
        {"pixel_weights": np.float32(rng.integers(0, 4, (3, width, 1)))} if is_weighted else {}
    )
    step = jax.value_and_grad(functools.partial(call, name, backend="xla", **options))
    value, gradient = jit_for_cuda(step)(x, ref)
    assert_close(name, value, expected(name, x, ref, **options))
    wanted = finite_differences(lambda x: expected(name, x, ref, **options), x, 1e-6)
    np.testing.assert_allclose(gradient, wanted, rtol=1e-4)


def test_symbolic_sizes(rng):
    x, ref = random_images(rng, (2, 9, 11, 3), "uint8")
    image = jax.ShapeDtypeStruct(jax.export.symbolic_shape("height, width, 3"), np.uint8)
    anywhere = [jax.export.DisabledSafetyCheck.platform()]
    export = jax.export.export(jax.jit(nps.mse), platforms=["cuda"], disabled_checks=anywhere)
    assert_close("mse", export(image, image).call(x, ref), expected("mse", x, ref))


@pytest.mark.parametrize("selection", [None, "mask", "pixel_weights"])
def test_error_metrics(rng, selection):
    x, ref = depths(rng)
    shape = x.shape[:3] if selection == "mask" else (*x.shape[:3], 1)
    options = {selection: rng.integers(0, 4, shape, np.uint8)} if selection else {}
    check_error_metrics(x, ref, jit=jit_for_cuda, backend="xla", **options)


@pytest.mark.parametrize("axis", [-1, -3])
@pytest.mark.parametrize("channels", [3, 7, 17, 33])
def test_spectral_angles_and_their_gradient(rng, channels, axis):
    x, ref = np.float32(rng.normal(size=(2, 2, 3, channels)))
    mask = np.arange(6).reshape(2, 3) != 4
    x[0, 0], ref[~mask] = 0, np.nan

    def score(x):
        images = (jax.numpy.moveaxis(image, -1, axis) for image in (x, ref))
        return nps.spectral_angle(*images, mask=mask, channel_axis=axis)

    def truth(x):
        return error_reference.expected("spectral_angle", x, ref, mask=mask, channel_axis=-1)[0]

    wanted = finite_differences(truth, x, 1e-6)
    wanted[0, 0] = 0  # Any step from 0 would make that pixel count.
    value, gradient = jit_for_cuda(jax.value_and_grad(score))(x)
    assert value == pytest.approx(truth(x), rel=2e-6)
    np.testing.assert_allclose(gradient, wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ssim", {"padding": "reflect", "mask": disc(20, 31)}),
        ("ssim_map", {"planar": True}),
        ("ms_ssim", {"weights": (1, 1)}),
    ],
)
def test_ssim_and_its_gradient(rng, name, options):
    x, ref = noisy_pair(rng, (2, 20, 31, 3))
    check_ssim(rng, name, x, ref, "xla", jit=jit_for_cuda, filter_size=3, **options)


@pytest.mark.parametrize(("size", "channels"), [((9, 40), 3), ((31, 11), 3), ((30, 25), 130)])
@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_resize_and_its_gradient(rng, method, size, channels):
    shapes = [(2, *sides, channels) for sides in ((17, 23), size)]
    x, cotangent = (random_images(rng, shape, "float32") for shape in shapes)
    options = {"method": method, "channel_axis": -1, "backend": "xla"}

    @jit_for_cuda
    def step(x, cotangent):
        result, backward = jax.vjp(lambda x: nps.resize(x, size, **options), x)
        return result, *backward(cotangent)

    result, gradient = step(x, cotangent)
    wanted = resize_reference.resize(x, size, method=method)
    np.testing.assert_allclose(result, wanted, np.finfo(x.dtype).eps, 4e-7 * abs(x).max())
    wanted = resize_reference.gradient(cotangent, x.shape[1:3], method=method)
    np.testing.assert_allclose(gradient, wanted, np.finfo(x.dtype).eps, 2e-6 * abs(wanted).max())
