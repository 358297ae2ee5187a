"""SSIM's derivatives against float64 finite differences, and under every transformation."""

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
from second_order import check_second_order

import jax_nppstats as nps

PHOTO = np.float32(skimage.data.chelsea() / 255)
WINDOW = {"filter_size": by_effort(3, 11)}  # Plain JAX compiles each of its taps.
CASES = {
    "ssim": ("ssim", {}),
    "zeros": ("ssim", {"padding": "zeros", "per_channel": True}),
    "uniform": ("ssim", {"filter_size": 7, "filter_sigma": None, "sample_covariance": True}),
    "map": ("ssim_map", {}),
    "reflected map": ("ssim_map", {"padding": "reflect", "filter_size": 7}),
    "scales": ("ms_ssim", {"weights": (0.2, 0.5, 0.3), "per_channel": True, **WINDOW}),
}


def noisy(rng, image):
    return image + rng.normal(0, 0.05, image.shape).astype(np.float32)


def check_slopes(rng, name, x, ref, backend, planar=False, argnums=(0, 1, 2), **options):
    """Along random directions, and at single pixels from the corners inwards."""
    arguments = [x, ref, np.float32(1)]
    truth = functools.partial(getattr(ssim_reference, name), **options)
    cotangent = rng.uniform(0.5, 1.5, truth(x, ref, data_range=1).shape).astype(np.float32)

    def total(x, ref, span):
        if planar:
            x, ref = jnp.moveaxis(x, -1, -3), jnp.moveaxis(ref, -1, -3)
        values = getattr(nps, name)(
            x, ref, data_range=span, channel_axis=-3 if planar else -1, backend=backend, **options
        )
        values = jnp.moveaxis(values, -3, -1) if planar and name == "ssim_map" else values
        return jnp.sum(values * cotangent)

    def slope(index, direction):
        def at(step):
            a, b, span = (
                np.float64(value) + (step * direction if k == index else 0)
                for k, value in enumerate(arguments)
            )
            return np.sum(truth(a, b, data_range=span) * cotangent)

        return (at(1e-5) - at(-1e-5)) / 2e-5

    for index, gradient in zip(argnums, jax.jit(jax.grad(total, argnums))(*arguments), strict=True):
        gradient = np.asarray(gradient, np.float64)
        directions = [rng.normal(size=gradient.shape), np.zeros(gradient.shape)]
        directions[1].flat[[0, -1, gradient.size // 2, gradient.size // 3]] = 1
        for direction in directions:
            tolerance = 2e-4 * np.sqrt(np.mean(gradient**2) * np.sum(direction**2))
            assert np.sum(gradient * direction) == pytest.approx(
                slope(index, direction), abs=tolerance
            )


@pytest.mark.covering
@pytest.mark.parametrize("planar", [False, True], ids=["interleaved", "planar"])
@pytest.mark.parametrize("case", CASES)
def test_first_derivatives(rng, kernel_backend, case, planar):
    name, options = CASES[case]
    ref = PHOTO[:53, :271]
    x = np.stack([noisy(rng, ref), np.full_like(ref, 0.5)])  # Training often starts flat.
    check_slopes(rng, name, x, ref, kernel_backend, planar, **options)


@pytest.mark.covering
@pytest.mark.parametrize("argnums", [(0,), (1,)], ids=["x", "ref"])
@pytest.mark.parametrize(
    ("shape", "case"),
    [
        ((151, 97, 1), "scales"),
        ((11, 11, 2), "ssim"),
        ((3, 200, 4), "zeros"),
        ((24, 70, 7), "map"),
        ((40, 99, 3), "uniform"),
    ],
)
def test_one_image_at_a_time(rng, kernel_backend, shape, case, argnums):
    name, options = CASES[case]
    ref = rng.random(shape, np.float32)
    check_slopes(rng, name, noisy(rng, ref), ref, kernel_backend, argnums=argnums, **options)


def test_many_scattered_channels(rng):
    x, ref = rng.random((2, 9, 10, 17), np.float32)
    channels = [8, 1, 12, 5, 9, 7, 15, 14, 13, 10, 16]
    score = functools.partial(nps.ssim, data_range=1, filter_size=3, channel_axis=-1)
    wanted = np.zeros_like(x)
    wanted[..., channels] = jax.jit(jax.grad(score))(x[..., channels], ref[..., channels])
    actual = jax.jit(jax.grad(functools.partial(score, channels=channels)))(x, ref)
    np.testing.assert_allclose(actual, wanted, atol=1e-7)


def test_masked_derivatives(rng):
    ref, mask = PHOTO[:30, :31], rng.random((30, 31)) < 0.7
    x = noisy(rng, ref)
    check_slopes(rng, "ssim", x, ref, "auto", mask=mask, **WINDOW)
    x[~mask] = np.nan
    for kept in (mask, mask & False):
        by_x, by_range = jax.grad(
            lambda x, r, m=kept: nps.ssim(x, ref, data_range=r, mask=m, **WINDOW), (0, 1)
        )(x, 1.0)
        assert np.isfinite(by_x).all() and np.isfinite(by_range) and not by_x[~kept].any()


@pytest.mark.optimized
@pytest.mark.parametrize("name", ["ssim", "ms_ssim"])
def test_equal_images_score_exactly_one_with_no_gradient(kernel_backend, name):
    options = WINDOW | (by_effort({"weights": (0.5, 0.5)}, {}) if name == "ms_ssim" else {})
    score = functools.partial(getattr(nps, name), data_range=1, backend=kernel_backend, **options)
    value, gradients = jax.value_and_grad(lambda x, ref: score(x, ref).mean(), (0, 1))(
        np.stack([PHOTO + 7] * 2), PHOTO + 7
    )
    assert value == 1 and not any(np.asarray(gradient).any() for gradient in gradients)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_images_differentiate_in_their_own_type(rng, kernel_backend, dtype):
    x, ref = noisy(rng, PHOTO[:20, :30]).astype(dtype), PHOTO[:20, :30].astype(dtype)
    gradient = jax.grad(functools.partial(nps.ssim, data_range=1, backend=kernel_backend, **WINDOW))
    half, single = gradient(x, ref), gradient(np.float32(x), np.float32(ref))
    assert half.dtype == dtype
    np.testing.assert_allclose(np.float32(half), single, rtol=1e-2, atol=1e-6)


@pytest.mark.parametrize("name", ["ssim", "ms_ssim"])
def test_second_order_in_both_modes(rng, kernel_backend, name):
    options = {"filter_size": by_effort(3, 7), "backend": kernel_backend}
    if name == "ms_ssim":
        options |= {"weights": (1, 1), "filter_size": by_effort((1, 3), 7)}
    ref = rng.random((1, 13, 14, 1), np.float32)

    def score(x, ref, span):
        return getattr(nps, name)(x, ref, data_range=span, **options)

    check_second_order(score, (noisy(rng, ref), ref, np.float32([1, 2])), step=1e-3, tolerance=3e-2)


def test_transformations_compose(rng, kernel_backend):
    x, ref = rng.random((3, 14, 15, 1), np.float32), rng.random((14, 15, 1), np.float32)
    score = functools.partial(nps.ssim, ref=ref, data_range=1, backend=kernel_backend, **WINDOW)

    def scanned(x):
        return jax.lax.scan(lambda t, image: (t + jax.checkpoint(score)(image), None), 0.0, x)[0]

    wanted = np.asarray(jax.grad(lambda x: score(x).sum())(x))
    for gradient in (
        jax.vmap(jax.grad(score)),
        jax.vmap(jax.jacfwd(score)),
        lambda x: jax.jacrev(score)(x).sum(0),
        jax.grad(scanned),
    ):
        np.testing.assert_allclose(jax.jit(gradient)(x), wanted, atol=1e-6)
    pushed = jax.linear_transpose(jax.vjp(score, x)[1], jnp.ones(3))((x,))[0]
    np.testing.assert_allclose(pushed, np.sum(wanted * x, (1, 2, 3)), atol=1e-5)


@pytest.mark.parametrize("mode", ["auto", "explicit", "shard_map"])
def test_a_split_batch_with_one_reference(rng, mode):
    x, ref = rng.random((4, 15, 16, 3), np.float32), rng.random((15, 16, 3), np.float32)
    axis_type = AxisType.Explicit if mode == "explicit" else AxisType.Auto
    mesh = Mesh(jax.devices("cpu"), "i", axis_types=(axis_type,))
    score = functools.partial(nps.ms_ssim, data_range=1, filter_size=3, weights=(1, 1))
    x = (x + ref[None]) / 2
    wanted = jax.grad(lambda *a: score(*a).sum(), (0, 1))(x, ref)
    if mode == "shard_map":
        score = jax.shard_map(score, mesh=mesh, in_specs=(P("i"), P()), out_specs=P("i"))
    step = jax.jit(jax.grad(lambda *a: score(*a).sum(), (0, 1)))
    with jax.set_mesh(mesh):
        placed = jax.device_put((x, ref), (NamedSharding(mesh, P("i")), NamedSharding(mesh, P())))
        assert "all-gather" not in step.lower(*placed).compile().as_text()
        actual = step(*placed)
    for got, want in zip(actual, wanted, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-6)


def test_export_with_a_symbolic_batch(rng):
    checks = [
        jax.export.DisabledSafetyCheck.custom_call(f"nppstats_ssim{s}") for s in ("", "_gradient")
    ]
    x, ref = rng.random((3, 25, 26, 3), np.float32), rng.random((25, 26, 3), np.float32)
    x = (x + ref[None]) / 2
    step = jax.jit(
        jax.grad(lambda x: nps.ms_ssim(x, ref, data_range=1, weights=(1, 1), **WINDOW).sum())
    )
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 25, 26, 3"), np.float32)
    exported = jax.export.export(step, platforms=("cpu", "cuda"), disabled_checks=checks)(spec)
    assert "nppstats_ssim_gradient" in exported.mlir_module()
    np.testing.assert_allclose(exported.call(x), step(x), atol=1e-7)
