"""The values of the error metrics, against float64 NumPy and SciPy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.stats
from conftest import by_effort
from error_reference import DEPTH, NAMES, POOLED, aligned, assert_expected, expected, scores
from hypothesis import given, settings
from hypothesis import strategies as st

import jax_nppstats as nps

SHAPE = (2, 23, 31, 3)
ALIGNMENTS = pytest.mark.parametrize("method", ["scale", "affine", "median"])


def depths(rng, shape=SHAPE, dtype="float32"):
    ref = rng.uniform(5, 90, shape)
    return [a.astype(jnp.dtype(dtype)) for a in (ref * rng.uniform(0.4, 1.4, shape), ref)]


@functools.cache
def program(names, jit, **options):
    return jit(lambda x, ref, arrays: scores(x, ref, names, **arrays, **options))


def check(x, ref, names=NAMES, rtol=2e-6, jit=jax.jit, backend="auto", **options):
    options.setdefault("channel_axis", -1)
    if options.pop("per_channel", False):
        options["per_channel"] = True
        names = [name for name in names if name not in POOLED]
    arrays = {k: options.pop(k) for k in ("mask", "pixel_weights") if k in options}
    found = program(tuple(names), jit, backend=backend, **options)(x, ref, arrays)
    assert_expected(found, x, ref, names, rtol, **arrays, **options)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "float16", "bfloat16", "float32"])
def test_every_type(rng, dtype):
    check(*depths(rng, dtype=dtype))


def test_float64(rng, x64):
    check(*depths(rng, dtype="float64"), rtol=1e-13, mask=rng.random(SHAPE[:3]) < 0.5)


@settings(max_examples=by_effort(6, 20))
@given(st.data())
def test_any_options(data):
    draw, rng = data.draw, np.random.default_rng(0)
    dims, planar = draw(st.sampled_from([2, 1, 3])), draw(st.booleans())
    size = [draw(st.integers(5, 9)) + 5 * k for k in range(dims)]
    channels = draw(st.sampled_from([3, 2, 17]))

    def shape(channels, batch=2):
        return (batch, channels, *size) if planar else (batch, *size, channels)

    x, ref = depths(rng, shape(channels))
    options = {"spatial_dims": dims, "channel_axis": -dims - 1 if planar else -1}
    for name, choices in {
        "per_channel": [True],
        "channels": [(1, 0)],
        "crop": [1],
        "mask": [rng.random(s) < 0.8 for s in ((2, *size), x.shape)],
        "pixel_weights": [np.float32(rng.integers(0, 9, shape(1, batch))) for batch in (1, 2)],
    }.items():
        if (choice := draw(st.integers(0, len(choices)))) > 0:
            options[name] = choices[choice - 1]
    if draw(st.booleans()):
        options |= {"data_range": (6, 70), "clip": True}
    check(x, ref[:1] if draw(st.booleans()) else ref, **options)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_field_of_1080_rows_with_an_offset_holes_and_latitudes(rng, per_channel):
    ref = np.float32(288 + 0.01 * rng.normal(size=(1080, 401, 2)))
    x = np.float32(ref + 0.01 * rng.normal(size=ref.shape))
    ref[:300, :, 0] = ref[..., 1][rng.random((1080, 401)) < 0.1] = np.nan
    weights = np.float32(np.sin(np.linspace(0, np.pi, 1080))).clip(0).reshape(-1, 1, 1)
    check(x, ref, mask=np.isfinite(ref), pixel_weights=weights, per_channel=per_channel)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_extreme_magnitudes(rng, scale):
    x, ref = depths(rng)
    check(x * np.float32(scale / 100), ref * np.float32(scale / 100), NAMES[1:])
    far = ["pearson", "spectral_angle", "rmse_log", "log10", "silog", "delta3"]
    check(x * np.float32(scale), ref / np.float32(scale), far)


def test_nan_and_an_empty_mask(rng):
    x, ref = depths(rng)
    x[0, 3, 4, 1], mask = np.nan, np.arange(2).reshape(2, 1, 1) < np.ones(SHAPE[1:3])
    assert np.isnan(list(scores(x, ref, mask=mask).values())).all()
    assert np.isnan(list(scores(ref, ref, data_range=jnp.float32(-1)).values())).all()


def test_an_empty_batch(rng):
    found = scores(*depths(rng, (0, 5, 6, 3)), mask=np.ones((5, 6), bool))
    assert {value.shape for value in found.values()} == {(0,)}


def test_a_float_against_uint8(rng):
    x, ref = depths(rng)
    check(x / 100, np.uint8(2.55 * ref), NAMES[:-3], data_range=(0, 1), clip=True, crop=2)


@pytest.mark.optimized
@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e7), ("int32", 2e9), ("uint16", 6e4)])
def test_pearson_and_bias_at_any_offset(rng, dtype, offset):
    small = rng.integers(0, 4, (2, 200, 301))
    small[1] += small[0]
    x, ref = (small + offset).astype(dtype)
    mask = np.zeros(x.shape, bool)
    mask[150:160, 17:40], x[0, 0] = True, 0
    wanted = scipy.stats.pearsonr(small[0][mask], small[1][mask]).statistic
    found = nps.compare(x, ref, ["pearson", "maximum_error", "bias"], mask=mask)
    assert list(found) == ["pearson", "maximum_error", "bias"] and found["maximum_error"] == 3
    assert found["pearson"] == pytest.approx(wanted, abs=2e-7)
    assert found["bias"] == pytest.approx((small[0] - small[1])[mask].mean(), rel=2e-7)


@pytest.mark.optimized
def test_pearson_beside_an_outlier_and_of_a_constant(rng):
    x, ref = depths(rng, (1, 500, 501, 1))
    x[0, 0, 0] = 1e9
    check(x, ref, ["pearson"])
    assert np.isnan(jax.jit(lambda x: nps.pearson(0.1 * x + 0.3, ref))(np.full_like(x, 0.7)))
    assert nps.pearson(ref, ref) == 1 and nps.pearson(-ref, ref) == -1


@pytest.mark.optimized
@pytest.mark.parametrize("channels", [3, 31])
@pytest.mark.parametrize("gain", [1, 3])
def test_small_spectral_angles(rng, gain, channels):
    _, ref = depths(rng, (9, 11, channels))
    x = np.float32(gain * ref * (1 + 1e-4 * rng.normal(size=ref.shape)))
    x[2], ref[:, 3] = 0, 0
    check(x, ref, ["spectral_angle"])
    assert nps.spectral_angle(ref, ref, channel_axis=-1) == 0
    assert nps.spectral_angle(-ref, ref, channel_axis=-1) == pytest.approx(np.pi)


@pytest.mark.parametrize("channels", [16, 35])
def test_spectral_angles_of_planar_bands(rng, channels):
    x, ref = depths(rng, (9, 11, channels))
    planes = (np.moveaxis(image, -1, 0) for image in (x, ref))
    wanted, _ = expected("spectral_angle", x, ref, channel_axis=-1)
    assert nps.spectral_angle(*planes, channel_axis=-3) == pytest.approx(wanted, rel=2e-6)


def test_depth_holes_thresholds_and_predictions_that_are_not_positive():
    x = np.float32([[5, 4, 1, 0, 7, 7, 7, 7]])
    ref = np.float32([[4, 4.9, 1.95, 2, 0, -1, np.nan, np.inf]])
    errors = nps.depth_errors(x, ref)
    assert list(errors) == DEPTH and errors["rmse_log"] == np.inf
    assert [errors[f"delta{k}"] for k in (1, 2, 3)] == [0.25, 0.5, 0.75]
    check(x, ref, DEPTH, channel_axis=None)
    check(-x, ref, DEPTH, channel_axis=None)
    check(x, ref, DEPTH, channel_axis=None, data_range=(1e-3, 4.5), clip=True)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_clipping_leaves_the_holes_of_a_uint8_reference(dtype):
    x, ref = np.array([[5, 9, 7]], dtype), np.uint8([[4, 0, 200]])
    bounds = (2, 100) if dtype == "uint8" else (0, 255)
    errors = nps.depth_errors(x, ref, data_range=bounds, clip=True)
    assert errors["rmse"] == pytest.approx(np.hypot(1, min(200, bounds[1]) - 7) / 2**0.5)


def test_a_bad_weight_spoils_a_result_only_where_it_counts(rng):
    x, ref = depths(rng)
    weights = np.float32(rng.uniform(1, 2, (*SHAPE[:3], 1)))
    ref[:, 3, :3], weights[:, 3, :3, 0] = 0, (np.inf, np.nan, -1)
    check(x, ref, [*DEPTH, "spectral_angle"], pixel_weights=weights)
    x[:, 0, 0], weights[:, 0, 0] = ref[:, 0, 0], -1  # Where every term is 0.
    found = program(tuple(NAMES), jax.jit, backend="auto")(x, ref, {"pixel_weights": weights})
    assert all(np.isnan(value).all() for value in found.values())


def test_mean_of_takes_optax_losses_and_predicates(rng):
    x, ref = depths(rng, (5, 7))
    gaps = np.abs(np.float64(x) - ref)
    huber = np.where(gaps < 9, gaps**2 / 2, 9 * (gaps - 4.5)).mean()
    found = nps.mean_of(functools.partial(optax.huber_loss, delta=9), x, ref)
    assert found == pytest.approx(huber, rel=2e-6)
    assert nps.mean_of(jnp.greater, x, ref) == pytest.approx((x > ref).mean())


@ALIGNMENTS
@pytest.mark.parametrize("dtype", ["float32", "uint16"])
def test_align(rng, method, dtype):
    x, ref = depths(rng, (3, 20, 31), dtype)
    x, mask = (30_000 + x).astype(dtype), rng.random(x.shape) < 0.5
    mask[1, 0, 0], mask[2] = mask[0].sum() % 2 == mask[1].ravel()[1:].sum() % 2, False
    if dtype == "float32":
        ref[~mask], x[0][~mask[0]] = np.nan, np.nan
    found = nps.align(x, ref, method, mask=mask, channel_axis=None)
    wanted = [aligned(x[k], ref[k], method, mask[k]) for k in (0, 1)]
    np.testing.assert_allclose(found, [*wanted, x[2]], rtol=2e-6)


@ALIGNMENTS
def test_align_pools_channels_broadcasts_and_keeps_a_counted_nan(rng, method):
    x, ref = depths(rng)
    x[1, 2, 3, 0] = np.nan
    found = nps.align(x, ref[0], method)
    wanted = aligned(x[0], ref[0], method, np.ones(SHAPE[1:], bool))
    np.testing.assert_allclose(found, [wanted, np.nan * wanted], rtol=2e-6)


@pytest.mark.optimized
def test_align_of_a_constant_is_the_mean():
    found = nps.align(np.full((2, 2), 0.3), np.float32([[1, 2], [3, 6]]), "affine")
    np.testing.assert_array_equal(found, np.full((2, 2), 3))


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (nps.bias, {"backend": "fused"}, ValueError, 'backend="fused" does not have'),
        (nps.ergas, {"per_channel": True}, TypeError, "unexpected keyword argument 'per_channel'"),
        (nps.ergas, {"ratio": 0}, ValueError, "ratio must be finite and above 0"),
        (nps.charbonnier, {"eps": 1e-50}, ValueError, "too extreme for float32"),
        (nps.spectral_angle, {"pixel_weights": np.ones(SHAPE)}, ValueError, "has one angle"),
        (nps.align, {"method": "mean"}, ValueError, "method must be one of"),
        (lambda x, ref: nps.pearson(x * 1j, ref * 1j), {}, TypeError, "x is complex"),
        (lambda x, ref: nps.mean_of(x, ref, jnp.add), {}, TypeError, "fn comes first"),
        (functools.partial(nps.mean_of, jnp.vdot), {}, ValueError, "must be elementwise"),
        (functools.partial(nps.mean_of, jnp.divmod), {}, TypeError, "one real array"),
    ],
)
def test_bad_input(rng, function, options, error, message):
    with pytest.raises(error, match=message):
        function(*depths(rng), **options)
