"""`depth_errors` on the images that its kernel takes, against float64 NumPy."""

import functools

import jax
import numpy as np
import pytest
from error_reference import DEPTH, assert_expected
from reference import cuda_text

import jax_nppstats as nps

MAPS = jax.ShapeDtypeStruct((4, 375, 1242, 1), np.float32)


def check(x, ref, backend, **options):
    assert_expected(nps.depth_errors(x, ref, backend=backend, **options), x, ref, DEPTH, **options)


@pytest.mark.parametrize("channels, masked", [(1, False), (1, True), (2, True)])
def test_several_chunks_with_holes_and_one_reference(rng, kernel_backend, channels, masked):
    ref = rng.uniform(5, 90, (67, 251, channels)).astype(np.float32)
    x = ref * rng.uniform(0.4, 1.4, (3, *ref.shape)).astype(np.float32)
    ref[::3, ::5], ref[1, :3, 0] = 0, (np.nan, np.inf, -1)
    mask = rng.random(x.shape[:3]) < 0.7 if masked else None
    check(x, ref, mask=mask, channel_axis=-1, backend=kernel_backend)


def test_each_kind_of_odd_pair_by_itself(kernel_backend):
    near = np.nextafter(np.float32(5), np.float32(0))
    pairs = [(5, 4), (near, 4), (near, 5), (1e-30, 1e30), (1e15, 1e-5), (1e30, 9e29), (3, 0)]
    pairs += [(x, 2) for x in (0, -1e-38 * 2, -1, -7, np.inf, -np.inf, np.nan)]
    x, ref = np.float32(pairs).T[..., None, None]
    check(x, ref, channel_axis=None, backend=kernel_backend)


@pytest.mark.gpu
def test_the_kernels_gradient_is_that_of_plain_jax(rng):
    x, ref = rng.uniform(5, 90, (2, 3, 40, 70, 1)).astype(np.float32)

    def loss(backend, x):
        return sum(jax.vmap(functools.partial(nps.depth_errors, backend=backend))(x, ref).values())

    fused, xla = (jax.jacrev(functools.partial(loss, name))(x) for name in ("fused", "xla"))
    np.testing.assert_allclose(fused, xla, rtol=0, atol=1e-5 * np.abs(xla).max())


def test_auto_takes_the_kernel_for_stored_maps_alone():
    assert "@nppstats_depth_errors" in cuda_text(nps.depth_errors, MAPS, MAPS)
    assert "@nppstats_" not in cuda_text(lambda x, ref: nps.depth_errors(2 * x, ref), MAPS, MAPS)


def test_an_error_that_is_not_used_is_not_computed():
    text = jax.jit(lambda x, ref: nps.depth_errors(x, ref, backend="xla")["rmse"]).lower(MAPS, MAPS)
    assert "log_plus_one" not in text.as_text()
    x, ref = np.float32([[[1, 5]], [[4, 1]]])
    rmse = jax.jit(lambda x: nps.depth_errors(x, ref, channel_axis=None)["rmse"])(x)
    assert rmse == pytest.approx(12.5**0.5)


@pytest.mark.parametrize(
    "dtype, options, message",
    [("float16", {}, "takes float32 images"), ("float32", {"per_channel": True}, "pools all")],
)
def test_the_kernel_refuses_what_it_cannot_do(dtype, options, message):
    x = np.ones((4, 4, 3), dtype)
    with pytest.raises(ValueError, match=message):
        nps.depth_errors(x, x, backend="fused", **options)
