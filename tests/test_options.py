"""The options that the metrics share: their values and derivatives, against float64 NumPy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import skimage
import ssim_reference
from conftest import by_effort
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from reference import (
    COMPARISONS,
    METRICS,
    call,
    check,
    expected,
    finite_differences,
    random_images,
    smooth_pair,
)
from second_order import check_second_order

import jax_nppstats as nps

PHOTO = skimage.data.chelsea()[:60, :70]


def test_worked_values():
    x, ref, weights = np.zeros((1, 2)), np.array([[1.0, 3.0]]), np.array([[3.0, 1.0]])
    scores = nps.compare(x, ref, ["mae", "mse", "norm_diff_l2"], pixel_weights=weights)
    np.testing.assert_allclose(list(scores.values()), [1.5, 3, 12**0.5], rtol=1e-6)

    ones = np.ones((1, 2, 4, 4))
    ones[0, 1, 2, 3] = np.nan
    assert nps.mse(np.zeros_like(ones), ones, mask=np.isfinite(ones), channel_axis=1).tolist() == [
        1
    ]

    flat = [np.full((4, 4), level, np.uint8) for level in (110, 100, 204)]
    assert nps.psnr(*flat[:2], data_range=(16, 235)) == pytest.approx(26.809, abs=5e-4)
    clipped = nps.mae(np.full((4, 4), 1.5), flat[2], data_range=(-1, 1), clip=True)
    assert clipped == pytest.approx(0.4)

    black_and_white = np.array([[[-1.0] * 3, [1.0] * 3]])
    lumas = nps.luma(black_and_white, data_range=(-1, 1)).ravel()
    np.testing.assert_allclose(lumas, [-0.8745, 0.8431], atol=5e-5)


def test_rays(backend):
    rays = np.tile(np.float32([1, 2, 3]), (4096, 1))
    errors = nps.mae(0 * rays, rays, spatial_dims=1, per_channel=True, backend=backend)
    assert errors.tolist() == [1, 2, 3]


@pytest.mark.covering
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(
    ("shape", "dims", "channel_axis"),
    [
        ((2, 4099, 3), 1, -1),
        ((2, 5, 70_001), 1, -2),
        ((3, 999), 1, None),
        ((2, 7, 9, 11, 2), 3, -1),
        ((2, 3, 7, 9, 11), 3, -4),
        ((300, 251, 5), 3, None),
    ],
)
def test_rays_and_volumes(rng, backend, shape, dims, channel_axis, dtype):
    x, ref = random_images(rng, (2, *shape), dtype)
    options = {"spatial_dims": dims, "channel_axis": channel_axis}
    mask = rng.random(shape[-dims - 1 : -1] if channel_axis == -1 else shape[-dims:]) < 0.6
    names = ["mse", "norm_rel_l1", "maximum_error"]
    check(backend, x, ref, names, **options)
    check(backend, x, ref, names, mask, per_channel=True, **options)


@pytest.mark.covering(2)
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "int32", "bfloat16", "float32", "complex64", "pairs16"])
@pytest.mark.parametrize(
    "shape", [(1, 9, 1, 1), (2, 9, 11, 1), (1, 9, 11, 3)], ids=["latitude", "alpha", "bayer"]
)
def test_weights(rng, shape, dtype, per_channel):
    x, ref = (random_images(rng, (2, 9, 11, 3), dtype) for _ in range(2))
    weights = np.float32(rng.random(shape) * (rng.random(shape) < 0.8))
    mask = rng.random((9, 11)) < 0.8 if per_channel else None
    check("auto", x, ref, mask=mask, pixel_weights=weights, per_channel=per_channel)


@settings(max_examples=by_effort(25, 40))
@given(st.data())
def test_any_options_together(data):
    draw, rng = data.draw, np.random.default_rng(0)
    dims, count = draw(st.integers(1, 3)), draw(st.sampled_from([1, 3, 5, 19]))
    size = [draw(st.sampled_from([3, 8, 13])) for _ in range(dims - 1)]
    size.append(draw(st.sampled_from([5, 300])))
    planar, dtypes = draw(st.booleans()), st.sampled_from(["float32", "float16", "uint8"])
    shape = (2, count, *size) if planar else (2, *size, count)
    x, ref = random_images(rng, shape, draw(dtypes)), random_images(rng, shape[1:], draw(dtypes))
    options = {
        "spatial_dims": dims,
        "channel_axis": -dims - 1 if planar else -1,
        "per_channel": draw(st.booleans()),
        "channels": draw(st.none() | st.lists(st.integers(0, count - 1), min_size=1, unique=True)),
        "clip": draw(st.booleans()),
        "crop": draw(st.sampled_from([0, 1, ((0, 2),) * dims])),
        "data_range": (-1, 200) if x.dtype == ref.dtype == np.uint8 else (-1, 0.75),
        "mask": draw(st.sampled_from([None, rng.random(size) < 0.8, rng.random(shape) < 0.8])),
    }
    if draw(st.booleans()):
        weights = rng.integers(0, 4, [draw(st.sampled_from([1, n])) for n in shape])
        options["pixel_weights"] = weights.astype(draw(dtypes))
    names = draw(st.lists(st.sampled_from(COMPARISONS), min_size=1, max_size=3, unique=True))
    check("auto", x, ref, names, **options)


def test_a_weight_of_zero_is_a_mask_and_a_bad_one_gives_nan(rng):
    x, ref = random_images(rng, (2, 4, 3, 3, 1), "float32")
    weights = np.ones_like(x)
    weights[:, 0, 0], weights[1, 1, 1], weights[2, 1, 1], weights[3] = 0, -1e-9, np.nan, 0
    x[:, 0, 0], ref[:, 0, 0] = np.nan, np.inf
    check("auto", x, ref, pixel_weights=weights)
    for name in COMPARISONS:

        def total(x, ref, weights, name=name):
            return call(name, x, ref, 1.0, pixel_weights=weights)[::3].sum()

        for slopes in jax.device_get(jax.jit(jax.grad(total, (0, 1, 2)))(x, ref, weights)):
            assert np.isfinite(slopes[0]).all() and not slopes[0, 0, 0] and not slopes[3].any()
    assert nps.mae(x[1], ref[1], pixel_weights=weights[1], mask=weights[1] > 0) > 0


@pytest.mark.parametrize("name", METRICS)
def test_derivatives_by_images_weights_and_bounds(rng, name):
    x, ref = smooth_pair(rng, (2, 4, 3, 2))
    weights, mask = np.float32(rng.uniform(0.5, 2, (1, 4, 1, 2))), rng.random(x.shape) < 0.8
    options = {"mask": mask, "crop": ((1, 0), (0, 0)), "clip": True, "channel_axis": -1}
    options["per_channel"] = len(name) % 2 == 0

    def scorer(function):
        return lambda x, ref, weights, bounds: function(
            name, x, ref, pixel_weights=weights, data_range=(bounds[0], bounds[1]), **options
        )

    arguments = [x, ref, weights, np.float32([-3.05, 2.45])]
    actual = jax.jit(jax.grad(lambda *a: scorer(call)(*a).sum(), range(4)))(*arguments)
    for k, got in enumerate(actual):

        def by_one(value, k=k):
            return scorer(expected)(*arguments[:k], value, *arguments[k + 1 :])

        want = finite_differences(by_one, arguments[k], 1e-6)
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=2e-6 * max(np.abs(want).max(), 1))


@pytest.mark.parametrize("name", ["psnr", "norm_rel_l2", "average_relative_error"])
def test_second_order_by_weights_and_bounds(rng, x64, name):
    x, ref = rng.uniform(-2, 2, (3, 3, 2)), random_images(rng, (3, 3, 2), "uint8")

    def score(x, weights, low, high):
        return call(name, x, ref, (low, high), pixel_weights=weights, clip=True, per_channel=True)

    check_second_order(score, (x, rng.uniform(1, 2, (3, 1, 1)), -1.0, 1.5), step=1e-6)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "pairs16"])
def test_the_weights_of_integer_images_have_a_gradient(rng, dtype):
    x, ref = (random_images(rng, (3, 4, 3), dtype) for _ in range(2))
    if dtype == "int32":
        x, ref = x % 10 + 2_000_000_000, ref % 10 + 2_000_000_000
    weights = np.float32(rng.uniform(1, 2, (3, 4, 1)))
    slopes = jax.grad(lambda w: nps.rmse(x, ref, pixel_weights=w))(weights)
    wanted = finite_differences(lambda w: expected("rmse", x, ref, pixel_weights=w), weights, 1e-5)
    np.testing.assert_allclose(slopes, wanted, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.optimized
def test_bytes_equal_their_own_quotient_by_255(backend):
    levels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    for low, high in [(0, 1), (-1, 1), (0, 255), (0.25, 7.5)]:
        floats = np.float32(low + levels / 255 * (high - low))
        error = nps.maximum_error(levels, floats, data_range=(low, high), backend=backend)
        assert error <= (1e-9 if low < 0 else 0)


def test_a_crop_and_bounds_on_every_backend(rng, backend):
    x, ref = (
        random_images(rng, (2, 21, 23, 3), "bfloat16"),
        random_images(rng, (21, 23, 3), "uint8"),
    )
    options = {"data_range": (-1, 1), "clip": True, "crop": ((1, 2), (3, 0))}
    check(backend, x, ref, COMPARISONS, rng.random((21, 23)) < 0.7, **options)


def test_wide_integers_are_clipped_exactly():
    x, ref = np.int32([[2**30 + 1, 2**31 - 1]]), np.int32([[2**30 + 4, 0]])
    assert nps.norm_diff(x[:, :1], ref[:, :1], data_range=(0, 2**31), clip=True) == 3


@pytest.mark.covering(3)
@pytest.mark.parametrize("name", ["psnr", "ssim", "ms_ssim"])
@pytest.mark.parametrize("bounds", [(0, 1), (-1, 1), (16, 235)], ids=str)
@pytest.mark.parametrize("floats", ["both", "x", "ref"])
def test_one_picture_scores_alike_on_any_scale(rng, kernel_backend, name, bounds, floats):
    x = np.clip(PHOTO + rng.normal(0, 30, PHOTO.shape), 0, 255).astype(np.uint8)
    options = {"ssim": {"padding": "zeros"}, "ms_ssim": {"weights": (1, 1)}}.get(name, {})
    options |= {} if name == "psnr" else {"filter_size": by_effort(3, 11)}
    score = functools.partial(getattr(nps, name), backend=kernel_backend, **options)
    wanted = float(score(x, PHOTO))
    low, high = bounds
    a, b = (np.float32(low + image / 255 * (high - low)) for image in (x, PHOTO))
    pair = {"both": (a, b), "x": (a, PHOTO), "ref": (x, b)}[floats]
    assert score(*pair, data_range=bounds) == pytest.approx(wanted, abs=2e-5)


@pytest.mark.parametrize("padding", ["valid", "reflect"])
def test_ssim_reads_its_images_like_the_rest(rng, kernel_backend, padding):
    x, ref = (
        np.float32(PHOTO / 128 - 1 + rng.normal(0, 0.3, PHOTO.shape))[:24, :25],
        PHOTO[:24, :25],
    )
    window = {"padding": padding, "filter_size": by_effort(3, 11)}
    options = {"clip": True, "crop": ((1, 2), (3, 0)), "channels": (2, 0), **window}

    def ours(x, low, high):
        return nps.ssim(x, ref, data_range=(low, high), backend=kernel_backend, **options)

    def truth(x, low, high):
        pair = np.clip(x, low, high) - low, ref / 255 * (high - low)
        pair = (image[1:-2, 3:, ::-2] for image in pair)
        return ssim_reference.ssim(*pair, data_range=high - low, **window)

    point, direction = (x, -0.9, 0.6), (np.float32(rng.normal(size=x.shape)), 0.3, -0.8)
    ahead, behind = (
        truth(*(np.float64(p) + step * d for p, d in zip(point, direction, strict=True)))
        for step in (1e-7, -1e-7)
    )
    value, slopes = jax.jit(jax.value_and_grad(ours, (0, 1, 2)))(*point)
    assert value == pytest.approx(ahead, abs=1e-5)
    slope = pytest.approx((ahead - behind) / 2e-7, rel=1e-3)
    assert sum(np.vdot(s, d) for s, d in zip(slopes, direction, strict=True)) == slope
    assert jax.jvp(ours, point, direction)[1] == slope


@pytest.mark.parametrize("channel_axis", [-1, 1])
def test_ranges_from_keepdims(rng, channel_axis):
    x, ref = rng.random((2, 2, 12, 12, 3), np.float32)
    last = {"data_range": np.ptp(ref, (1, 2), keepdims=True) * np.float32([1, 2, 3])}
    wanted = [
        expected("psnr", x, ref, per_channel=True, **last),
        np.stack(
            [
                ssim_reference.ssim(
                    x[..., k, None], ref[..., k, None], data_range=last["data_range"][:, 0, 0, k]
                )
                for k in range(3)
            ],
            -1,
        ),
    ]
    x, ref, spans = (np.moveaxis(a, -1, channel_axis) for a in (x, ref, last["data_range"]))
    for score, want in zip([nps.psnr, nps.ssim], wanted, strict=True):
        score = functools.partial(score, x, ref, channel_axis=channel_axis)
        actual = score(data_range=spans, per_channel=True, channels=(2, 0))
        np.testing.assert_allclose(actual, want[:, ::-2], atol=1e-5)
        one_each = spans.max((1, 2, 3), keepdims=True)
        np.testing.assert_array_equal(
            score(data_range=one_each), score(data_range=one_each.ravel())
        )


@pytest.mark.parametrize("name", ["psnr", "mae", "ssim", "ssim_map", "luma"])
def test_a_bad_traced_range_gives_nan(rng, name):
    images = rng.random((1 if name == "luma" else 2, 5, 12, 12, 3), np.float32)
    score = functools.partial(getattr(nps, name), *images)
    spans = jnp.array([1, -1, 0, jnp.inf, jnp.nan])
    bad = np.isnan(np.reshape(score(data_range=spans), (5, -1)))
    assert not bad[0].any() and bad[1:].all()
    assert np.isnan(score(data_range=(spans[0], 0))).all()


def test_vmap_and_an_explicit_mesh(rng):
    x, ref = (
        random_images(rng, (4, 6, 7, 8, 2), "float32"),
        random_images(rng, (6, 7, 8, 2), "uint8"),
    )
    weights, highs = rng.random((4, 6, 1, 1, 1), np.float32), np.float32([1, 2, 3, 4])
    options = {"spatial_dims": 3, "crop": 1, "clip": True, "per_channel": True, "mask": ref > 50}

    def one(x, weights, high, function=call):
        return function("psnr", x, ref, data_range=(-1, high), pixel_weights=weights, **options)

    step = jax.jit(jax.value_and_grad(lambda *a: jax.vmap(one)(*a).sum(), (0, 1, 2)))
    wanted = step(x, weights, highs)
    truth = sum(one(*a, expected).sum() for a in zip(x, weights, highs, strict=True))
    assert wanted[0] == pytest.approx(truth, rel=1e-6)
    mesh = Mesh(jax.devices("cpu"), "i", axis_types=(AxisType.Explicit,))
    with jax.set_mesh(mesh):
        placed = jax.device_put((x, weights, highs), NamedSharding(mesh, P("i")))
        assert "all-gather" not in step.lower(*placed).compile().as_text()
        actual = step(*placed)
    unsplit = step(*jax.device_put((x, weights, highs), jax.devices("cpu")[0]))
    for got, on_cpu, want in zip(*map(jax.tree.leaves, (actual, unsplit, wanted)), strict=True):
        np.testing.assert_allclose(got, on_cpu, rtol=1e-5, atol=1e-6)
        # `wanted` may be a GPU's, and a weight's gradient is a difference of near-equal floats.
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6)


def test_export_with_symbolic_sizes(rng):
    def score(x, ref, weights):
        return nps.psnr(x, ref, data_range=(0, 1), clip=True, crop=1, pixel_weights=weights)

    b, h, w = jax.export.symbolic_shape("b, h, w", constraints=["h >= 3", "w >= 3"])
    arrays = (
        rng.random((2, 5, 6, 3), np.float32),
        PHOTO[:5, :6],
        rng.random((1, 5, 1, 1), np.float32),
    )
    shapes = (b, h, w, 3), (h, w, 3), (1, h, 1, 1)
    types = [jax.ShapeDtypeStruct(s, a.dtype) for s, a in zip(shapes, arrays, strict=True)]
    np.testing.assert_allclose(
        jax.export.export(jax.jit(score))(*types).call(*arrays), score(*arrays)
    )
