"""Derivatives of the pointwise metrics: against finite differences, and at the awkward points."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from conftest import by_effort
from reference import (
    COMPARISONS,
    METRICS,
    NORMS,
    assert_close,
    call,
    expected,
    finite_differences,
    random_images,
    smooth_pair,
    widen,
)
from second_order import check_second_order

import jax_nppstats as nps

ONE_OF_EACH_KIND = ["norm_rel_l2", "maximum_error", "average_relative_error", "psnr"]


@functools.cache
def gradient_program(name, **options):
    def total(x, ref, mask, data_range):
        return jnp.sum(call(name, x, ref, data_range, mask=mask, **options))

    return jax.jit(jax.grad(total, (0, 1)))


def gradients(name, x, ref, mask=None, data_range=1.0, **options):
    return jax.device_get(gradient_program(name, **options)(x, ref, mask, data_range))


def check_against_float64(name, x, ref, backend, step=1e-6, **options):
    truth = functools.partial(expected, name, **{"data_range": 1.0, **options})
    wanted = (
        finite_differences(lambda x: truth(x, ref), x, step),
        finite_differences(lambda ref: truth(x, ref), ref, step),
    )
    actual = gradients(name, x, ref, backend=backend, **options)
    for got, want, image in zip(actual, wanted, (x, ref), strict=True):
        assert got.dtype == image.dtype
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=2e-6 * np.abs(want).max())


@pytest.mark.parametrize("name", METRICS)
def test_first_derivatives(rng, backend, name):
    x, ref = smooth_pair(rng, (2, 3, 4, 3))
    mask = rng.random((2, 3, 4)) < 0.7
    check_against_float64(name, x, ref[0], backend, mask=mask, channels=(2, 0), per_channel=True)
    check_against_float64(name, x, ref, backend, channel_axis=-3)


@pytest.mark.parametrize("name", METRICS)
def test_complex_derivatives(rng, name):
    x, ref = random_images(rng, (2, 3, 4, 2), "complex64")
    check_against_float64(name, x, ref, "auto")


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize("name", METRICS)
def test_derivatives_of_tiny_and_huge_images(rng, name, scale):
    x, ref = (image * np.float32(scale) for image in smooth_pair(rng, (3, 4, 2)))
    check_against_float64(name, x, ref, "auto", step=1e-6 * scale, data_range=scale)


@pytest.mark.parametrize("name", by_effort(ONE_OF_EACH_KIND, METRICS))
def test_second_order_in_both_modes(rng, backend, name):
    x, ref = smooth_pair(rng, (2, 2, 2, 2))
    mask = np.array([[True, True], [False, True]])
    score = functools.partial(call, name, mask=mask, backend=backend)
    check_second_order(score, (x, ref, np.float32([2, 3])), step=2e-3, tolerance=2e-2)


@pytest.mark.parametrize("name", METRICS)
def test_second_order_in_float64(rng, x64, name):
    x, ref = map(widen, smooth_pair(rng, (3, 2, 2)))
    check_second_order(functools.partial(call, name), (x, ref, 2.0), step=1e-6)


def test_hessians_at_zero_distance_and_of_tiny_images():
    x = jnp.ones((1, 2))
    np.testing.assert_array_equal(jax.hessian(nps.mse)(x, x).reshape(2, 2), np.eye(2))
    np.testing.assert_array_equal(jax.hessian(nps.rmse)(x, x), 0)
    curvature = jax.hessian(nps.norm)(np.float32([[3e-30, 4e-30]])).reshape(2, 2)
    np.testing.assert_allclose(curvature, np.array([[16, -12], [-12, 9]]) / 125e-30, rtol=1e-5)


@pytest.mark.parametrize("name", COMPARISONS)
def test_zero_distance_empty_mask_and_dropped_nan(rng, backend, name):
    x, ref = random_images(rng, (2, 4, 3, 4, 3), "float32")
    mask = np.ones((4, 3, 4), bool)
    x[0] = ref[0]
    x[1] = ref[1] = 0
    mask[2], mask[3, 0] = False, False
    x[~mask], ref[~mask], x[..., 2] = np.nan, np.inf, np.nan
    for gradient in gradients(name, x, ref, mask=mask, channels=(0, 1), backend=backend):
        gradient = np.array(gradient)
        assert np.isfinite(gradient).all() and gradient[3].any()
        gradient[3, 1:, :, :2] = 0
        np.testing.assert_array_equal(gradient, 0)


def test_a_nan_tangent_or_cotangent_outside_the_mask_is_dropped():
    x, ref, mask = np.ones((1, 2), "f4"), np.float32([[0, np.nan]]), np.array([[True, False]])
    score = functools.partial(nps.mse, ref=ref, mask=mask)
    value, gradient = jax.value_and_grad(score)(x)
    assert value == 1 and gradient.tolist() == [[2, 0]]
    assert jax.jvp(score, (x,), (np.float32([[1, np.nan]]),))[1] == 2
    squared = jax.grad(lambda x: nps.mse(x, ref, mask=mask & False) ** 2)(x)
    np.testing.assert_array_equal(squared, 0)


@pytest.mark.parametrize("name", ["norm_rel_l1", "norm_rel_l2", "norm_rel_inf"])
def test_an_infinite_result_has_no_gradient(backend, name):
    x = np.ones((2, 2), np.float32)
    np.testing.assert_array_equal(gradients(name, x, 0 * x, backend=backend), 0)
    squared = jax.grad(lambda x: call(name, x, np.zeros((2, 2), "f4"), backend=backend) ** 2)
    np.testing.assert_array_equal(squared(x), 0)


@pytest.mark.parametrize("name", ["norm_rel_l1", "norm_rel_l2", "norm_rel_inf"])
def test_a_quotient_that_overflows_leaves_the_gradient_finite(name):
    for large, small in [(1e30, 1e-30), (np.inf, 1)]:
        x, ref = np.float32([[large, 1]]), np.full((1, 2), small, np.float32)
        slopes = gradients(name, x, ref)
        assert np.isfinite(slopes).all() and (name == "norm_rel_l1" or not np.any(slopes))


@pytest.mark.parametrize("name", ["norm_rel_l1", "mse", "average_relative_error"])
def test_one_pass_gives_value_and_gradient(rng, name):
    x, ref = smooth_pair(rng, (2, 33, 2, 3))
    value, backward = jax.vjp(lambda x: call(name, x, ref, per_channel=True), x)
    assert_close(name, value, expected(name, x, ref, per_channel=True))
    wanted = finite_differences(lambda x: expected(name, x, ref, per_channel=True), x, 1e-6)
    np.testing.assert_allclose(backward(jnp.ones_like(value))[0], wanted, rtol=1e-4)


@pytest.mark.parametrize("name", [name for name in METRICS if "rel" not in name])
def test_an_infinite_pixel_leaves_the_gradient_finite(name):
    ref = np.float32([[np.inf, 1]])
    assert np.isfinite(gradients(name, np.zeros_like(ref), ref)).all()


def test_ties_share_the_gradient(backend):
    x = np.float32([[3, -3, 1, 3]])
    slopes = gradients("maximum_error", x, 0 * x, backend=backend)[0]
    np.testing.assert_allclose(slopes, np.array([[1, -1, 0, 1]]) / 3)
    slopes = gradients("maximum_relative_error", 0 * x, x, backend=backend)[0]
    np.testing.assert_allclose(slopes, -1 / x / 4, rtol=1e-6)


@pytest.mark.optimized
@pytest.mark.parametrize("name", ["maximum_relative_error", "maximum_error"])
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_the_largest_pixel_is_found_however_a_backend_rounds(rng, backend, dtype, name):
    x, ref = random_images(rng, (2, 2000, 2, 2, 1), dtype)
    backend = "auto" if (backend, dtype) == ("fused", "complex64") else backend
    by_x, by_ref = gradients(name, x, ref, backend=backend)
    pixels = expected(name, x.reshape(-1, 1, 1, 1), ref.reshape(-1, 1, 1, 1)).reshape(-1, 4)
    slopes = (np.abs(by_x) + np.abs(by_ref)).reshape(-1, 4)
    assert slopes[np.arange(len(x)), pixels.argmax(-1)].all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_images_differentiate_in_their_own_type(rng, backend, dtype):
    x, ref = random_images(rng, (2, 300, 300), dtype)
    slopes = gradients("norm_diff_l2", x, ref, backend=backend)[0]
    difference = widen(x) - widen(ref)
    assert slopes.dtype == dtype
    np.testing.assert_allclose(widen(slopes), difference / np.linalg.norm(difference), 1e-2, 1e-7)


MAKERS = {
    "cast": lambda x, dtype: x.astype(dtype),
    "scaled": lambda x, dtype: x.astype(dtype) * 1.1,
    "affine": lambda x, dtype: (x * 1.1 + 0.3).astype(dtype),
}


@pytest.mark.optimized
@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_maxima_of_images_made_in_the_same_jit_keep_their_gradient(rng, backend, dtype, maker):
    x, ref = 0.5 + rng.random((2, 64, 32, 32, 3), np.float32)
    names = ["maximum_error", "maximum_relative_error", "norm_inf", "norm_rel_inf"]

    def total(x, ref, name):
        x, ref = MAKERS[maker](x, dtype), ref.astype(dtype)
        return call(name, ref, x, backend=backend).sum()

    @jax.jit
    def every_gradient(x, ref):
        return [jax.grad(total)(x, ref, name) for name in names]

    for name, slopes in zip(names, every_gradient(x, ref), strict=True):
        assert np.asarray(slopes).any((1, 2, 3)).all(), name


@pytest.mark.optimized
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_images_that_are_equal_once_rounded_have_no_error_or_gradient(rng, backend, dtype):
    x = random_images(rng, (4, 32, 32, 3), "float32")

    def total(x, ref):
        scores = nps.compare(x.astype(dtype), ref, ["mae", "mse", "rmse"], backend=backend)
        similarity = nps.ssim(x.astype(dtype), ref, data_range=1, filter_size=by_effort(3, 11))
        return sum(scores.values()).sum() + (1 - similarity).sum()

    value, slopes = jax.jit(jax.value_and_grad(total))(x, x.astype(dtype))
    assert value == 0 and not slopes.any()


@pytest.mark.parametrize("count", [1, 3])
def test_data_range_of_complex_pairs(rng, count):
    x, ref = (random_images(rng, (2, 4, 5, count), "pairs16") for _ in range(2))
    slope = jax.grad(lambda span: nps.psnr(x, ref, data_range=span, channels=0).sum())(200.0)
    assert slope == pytest.approx(0.2 / np.log(10))


@pytest.mark.parametrize(
    "channels",
    [np.delete(np.arange(224), 100), np.random.default_rng(0).permutation(224)[:100]],
    ids=["all but one", "scattered"],
)
def test_a_large_selection_makes_a_small_program(rng, backend, channels):
    x, ref = random_images(rng, (2, 2, 5, 6, 224), "float32")
    options = {"channels": channels, "channel_axis": -1, "backend": backend}
    step = jax.jit(jax.grad(lambda x: nps.mse(x, ref, **options).sum()))
    wanted = 2 * (x - ref) * np.isin(np.arange(224), channels) / (30 * len(channels))
    np.testing.assert_allclose(step(x), wanted, rtol=1e-5)
    assert step.lower(x).as_text().count("\n") < 200


def test_data_range_of_integer_images(rng, backend):
    x, ref = random_images(rng, (2, 2, 4, 4, 3), "uint8")
    x[1] = ref[1]
    score = jax.grad(lambda span: nps.psnr(x, ref, data_range=span, backend=backend).sum())
    np.testing.assert_allclose(score(np.float32([200, 200])), [0.1 / np.log(10), 0], rtol=1e-6)


def test_compare_sums_the_gradients_of_its_metrics(rng, backend):
    x, ref = smooth_pair(rng, (3, 4, 3))

    def total(x):
        return sum(nps.compare(x, ref, COMPARISONS, data_range=1, backend=backend).values())

    wanted = finite_differences(
        lambda x: sum(expected(name, x, ref, data_range=1) for name in COMPARISONS), x, 1e-6
    )
    np.testing.assert_allclose(jax.jit(jax.grad(total))(x), wanted, rtol=1e-4, atol=1e-5)


def test_transformations_compose(rng, backend):
    x, ref = smooth_pair(rng, (3, 3, 4, 2))
    score = functools.partial(nps.norm_rel, ref=ref[0], backend=backend)

    def scanned(x):
        def step(total, image):
            value = jax.lax.cond(total >= 0, jax.checkpoint(score), jnp.sum, image)
            return total + value, None

        return jax.lax.scan(step, jnp.float32(0), x)[0]

    def transposed(x):
        _, linear = jax.linearize(score, x)
        return jax.linear_transpose(linear, x)(jnp.ones(3))[0]

    wanted = finite_differences(lambda x: expected("norm_rel_l2", x, ref[0]), x, 1e-6)
    for gradient in (
        jax.vmap(jax.grad(score)),
        jax.vmap(jax.jacfwd(score)),
        jax.grad(lambda x: jax.vmap(score)(x).sum()),
        jax.grad(scanned),
        transposed,
    ):
        np.testing.assert_allclose(jax.jit(gradient)(x), wanted, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("name", METRICS)
def test_nothing_of_an_images_size_is_kept_but_the_images(name):
    def residuals(x, ref, mask):
        return jax.tree.leaves(jax.vjp(lambda *a: call(name, *a, 1.0, mask=mask), x, ref)[1])

    x = jnp.ones((2, 32, 32, 3))
    jaxpr = jax.make_jaxpr(residuals)(x, x, x[..., 0] > 0).jaxpr
    large = {id(var) for var in jaxpr.outvars if var.aval.size >= 32 * 32}
    assert large <= set(map(id, jaxpr.invars)) and len(large) == (2 if name in NORMS else 3)
