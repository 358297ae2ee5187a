"""The error metrics under `grad`, `vmap`, sharding and export."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from error_reference import DEPTH, NAMES, POOLED, aligned, expected, scores
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from reference import finite_differences
from second_order import check_second_order
from test_error_metrics import ALIGNMENTS, depths

import jax_nppstats as nps

SMALL = (2, 3, 4, 3)
SMOOTH = {name: [name] for name in NAMES if name not in DEPTH} | {"depth_errors": DEPTH[:-3]}


@functools.cache
def gradient_program(names, **options):
    """Of the metrics that one function gives, each with its own factor."""

    def total(x, ref, weights, mask, factors):
        values = scores(x, ref, names, pixel_weights=weights, mask=mask, **options)
        return sum(factors[name] * values[name].sum() for name in names)

    return jax.jit(jax.grad(total, (0, 1, 2)))


def gradients(x, ref, weights=None, names=NAMES, mask=None, **options):
    """By each argument, of each metric alone."""

    def gradient(name):
        together = tuple(DEPTH) if name in DEPTH else (name,)
        factors = {other: np.float32(other == name) for other in together}
        return gradient_program(together, **options)(x, ref, weights, mask, factors)

    return jax.device_get({name: gradient(name) for name in names})


@pytest.mark.parametrize("per_channel", [False, True])
def test_gradients_match_finite_differences_beside_holes(rng, per_channel):
    x, ref = depths(rng, SMALL)
    mask, weights = rng.random(SMALL) < 0.8, np.float32(rng.uniform(1, 2, (*SMALL[:3], 1)))
    x[~mask], ref[~mask] = np.nan, 0
    options = {"mask": mask, "channels": (2, 0)} | ({"per_channel": True} if per_channel else {})
    names = [name for name in NAMES if not (per_channel and name in POOLED)]
    for name, found in gradients(x, ref, weights, names, **options).items():
        for k, actual in enumerate(found):

            def value(point, k=k, name=name):
                a, b, w = (point if j == k else one for j, one in enumerate((x, ref, weights)))
                return expected(name, a, b, pixel_weights=w, **options)[0]

            wanted = finite_differences(value, (x, ref, weights)[k], 1e-5, at_once=True)
            np.testing.assert_allclose(actual, wanted, 0, 2e-5 * abs(wanted).max(), err_msg=name)


@pytest.mark.parametrize("name", SMOOTH)
def test_both_modes_to_second_order(rng, x64, name):
    weights, mask = rng.uniform(1, 2, (*SMALL[:3], 1)), rng.random(SMALL[:3]) < 0.8

    def score(x, ref, weights):
        return jnp.stack([*scores(x, ref, SMOOTH[name], pixel_weights=weights, mask=mask).values()])

    check_second_order(score, (*depths(rng, SMALL, "float64"), weights), step=1e-5)


def test_gradients_are_zero_at_equal_images_and_under_an_empty_mask(rng):
    x, ref = depths(rng, SMALL)
    x[0], x[1], mask = ref[0], np.nan, np.arange(2).reshape(2, 1, 1) < np.ones(SMALL[1:3])
    for name, found in gradients(x, ref, np.ones((2, 3, 4, 1), np.float32), mask=mask).items():
        counted = 0 if name not in ("mean_of", "bias") else 1
        for gradient in found:
            np.testing.assert_allclose(gradient[counted:], 0, atol=1e-7, err_msg=name)


def test_gradients_are_finite_at_singular_points(rng):
    x, ref = depths(rng, SMALL)
    x[0], x[1, 0], ref[1, 1] = 2, 0, 0
    x[1, 2, 0] = -1
    found = gradients(x, ref, names=NAMES[1:])
    assert all(np.isfinite(gradient).all() for gradient in jax.tree.leaves(found))
    assert not found["pearson"][0][0].any() and not found["pearson"][1][0].any()


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_gradients_at_extreme_magnitudes(rng, scale):
    x, ref = (image / 50 for image in depths(rng, SMALL))
    names = ["pearson", *POOLED, "abs_rel", "sq_rel", "rmse", "rmse_log", "silog"]
    usual, scaled = (gradients(x * s, ref * s, names=names) for s in np.float32([1, scale]))
    for name in names:
        factor = 1 if name in ("sq_rel", "rmse") else scale
        for actual, wanted in zip(scaled[name][:2], usual[name][:2], strict=True):
            np.testing.assert_allclose(
                factor * actual, wanted, 0, 1e-5 * abs(wanted).max(), err_msg=name
            )


@pytest.mark.optimized
@pytest.mark.parametrize("channels", [3, 9])
def test_the_gradient_of_small_spectral_angles(rng, channels):
    """Its length is 1 over that of the vector, however small the angle, and 0 at a cusp."""
    ref = np.float32(rng.uniform(1, 2, (5, 1, 400, channels)))
    near = ref[0] * (1 + 1e-5 * rng.normal(size=ref[0].shape))
    ref[:] = ref[0]
    x = np.float32([near, 3 * near, 0.7 * ref[0], ref[0], -ref[0]])
    gradient = jax.grad(lambda x: 400 * nps.spectral_angle(x, ref, channel_axis=-1).sum())

    def length(vectors):
        return np.linalg.norm(np.float64(vectors), axis=-1, keepdims=True)

    found = np.asarray(jax.jit(gradient)(x)) * length(x)
    u, v = (a[:2] / length(a[:2]) for a in (x, ref))
    away = u * (u * v).sum(-1, keepdims=True) - v
    np.testing.assert_allclose(found[:2], away / length(away), atol=1e-3)
    assert length(found[2]).max() < 1.3  # These angles come from rounding to float32 alone.
    np.testing.assert_allclose(found[3:], 0, atol=1e-6)


@pytest.mark.optimized
@pytest.mark.parametrize("channels", [1, 3, 40])
def test_the_angle_between_greys_has_no_derivatives(rng, channels):
    x, ref = np.float32(rng.uniform(0.1, 1, (2, 40, 50, 1))).repeat(channels, -1)
    gradient = jax.grad(lambda x: nps.spectral_angle(x, ref, channel_axis=-1))
    direction = np.float32(rng.normal(size=x.shape))
    np.testing.assert_array_equal(jax.jit(lambda x: jax.jvp(gradient, (x,), (direction,)))(x), 0)


def test_spectral_angles_of_planar_bands_to_second_order_by_one_image(rng, x64):
    x, ref = rng.normal(size=(2, 2, 6, 3, 4))
    mask = rng.random((2, 3, 4)) < 0.7
    ref[:, 0][~mask] = np.nan
    score = functools.partial(nps.spectral_angle, ref=ref, mask=mask, channel_axis=-3)
    check_second_order(score, (x,), step=1e-5)


def test_pearsons_gradient_at_an_offset(rng):
    x, ref = (np.round(image) for image in depths(rng, SMALL))
    near, far = (gradients(x + k, ref + k, names=["pearson"])["pearson"][0] for k in (0, 1e7))
    np.testing.assert_allclose(far, near, atol=1e-6 * abs(near).max())


@pytest.mark.parametrize("way", ["batch", "vmap", "shard_map"])
def test_no_hole_reaches_a_parameter_that_fn_closes_over(rng, way):
    """The function is singular at 0, at 1 and at the holes. One image and a channel are empty."""
    x, ref = depths(rng, SMALL)
    mask = rng.random(SMALL) < 0.7
    mask[1] = mask[..., 2] = False
    x[~mask], ref[~mask] = np.inf, np.nan

    def loss(gain):
        def score(x, ref, mask):
            return nps.mean_of(lambda x, ref: gain * jnp.log(x - 1.5) / ref, x, ref, mask=mask)

        mesh = Mesh(jax.devices("cpu")[:2], "i")
        split = jax.shard_map(score, mesh=mesh, in_specs=P("i"), out_specs=P("i"))
        ways = {"batch": score, "vmap": jax.vmap(score), "shard_map": jax.jit(split)}
        return jnp.nansum(ways[way](x, ref, mask))

    wanted = (np.log(np.float64(x[mask]) - 1.5) / ref[mask]).mean()
    for gradient in (jax.grad(loss), jax.jit(jax.grad(loss))):
        assert gradient(2.0) == pytest.approx(wanted, rel=2e-6)


def test_a_singular_hole_does_not_trip_nan_checks_in_a_parameters_gradient():
    x, ones = np.float32([[-1, 2, 4]]), np.ones((1, 3), np.float32)

    def loss(gain):
        return nps.mean_of(lambda x, _: gain * jnp.log2(x), x, ones, mask=x > 0)

    with jax.debug_nans(True):
        assert jax.value_and_grad(loss)(2.0) == pytest.approx((3, 1.5))


@ALIGNMENTS
def test_aligns_gradient(rng, method):
    x, ref = depths(rng, (2, 3, 4))
    mask, probe = rng.random(x.shape) < 0.7, rng.normal(size=x.shape[1:])
    mask[1] = False
    x[~mask], ref[~mask] = np.nan, np.nan

    def loss(x, ref):
        fitted = nps.align(x, ref, method, mask=mask, channel_axis=None)
        return jnp.where(mask, fitted * np.float32(probe)[None], 0).sum()

    def value(x, ref):
        return (aligned(x[0], ref[0], method, mask[0]) * probe)[mask[0]]

    by_x, by_ref = jax.jit(jax.grad(loss, (0, 1)))(x, ref)
    np.testing.assert_allclose(by_x, finite_differences(lambda x: value(x, ref), x, 1e-4), 0, 1e-5)
    np.testing.assert_allclose(
        by_ref, finite_differences(lambda r: value(x, r), ref, 1e-4), 0, 1e-5
    )


def test_only_the_inputs_are_kept_for_the_gradient(rng):
    x, ref = depths(rng, (2, 30, 40, 3))
    for name in NAMES[1:8]:
        score = functools.partial(scores, names=[name], data_range=(0, 80), clip=True)
        kept = jax.tree.leaves(jax.vjp(score, jnp.asarray(x), jnp.asarray(ref))[1])
        assert sum(leaf.size for leaf in kept) < 2.1 * x.size, name


def everything(x, ref, mask):
    def total(x, gain):
        fits = [nps.align(x, ref, method, mask=mask) for method in ("scale", "affine", "median")]
        values = scores(sum(fits) / 3, ref, mask=mask)
        values["closed"] = nps.mean_of(lambda x, ref: gain * x * ref, x, ref, mask=mask)
        return sum(value.sum() for value in values.values()), values

    (by_x, _), values = jax.grad(total, (0, 1), has_aux=True)(x, 1e-3)
    return by_x, values


@pytest.fixture(scope="module")
def batch():
    rng = np.random.default_rng(0)
    x, ref = depths(rng, (4, 8, 7, 3))
    inputs = x, ref[:1], rng.random((4, 8, 7)) < 0.7
    return inputs, jax.device_get(jax.jit(everything)(*inputs))


def assert_same(found, wanted):
    for actual, one in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        np.testing.assert_allclose(actual, one, 1e-4, 1e-5)


def test_vmap(batch):
    (x, ref, mask), wanted = batch
    assert_same(jax.jit(jax.vmap(everything, (1, None, 0)))(x.swapaxes(0, 1), ref[0], mask), wanted)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_a_split_batch(batch, axis_type):
    inputs, wanted = batch
    mesh = Mesh(jax.devices("cpu"), "i", axis_types=(axis_type,))
    with jax.set_mesh(mesh):
        placed = jax.device_put(
            inputs, tuple(NamedSharding(mesh, s) for s in (P("i"), P(), P("i")))
        )
        step = jax.jit(everything).lower(*placed).compile()
        assert not re.findall(r".*(?:all-gather|all-to-all)\(.{80}", step.as_text())
        assert_same(step(*placed), wanted)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_split_rows(batch, axis_type):
    inputs, wanted = batch
    mesh = Mesh(jax.devices("cpu"), "i", axis_types=(axis_type,))
    with jax.set_mesh(mesh):
        placed = jax.device_put(inputs, NamedSharding(mesh, P(None, "i")))
        assert_same(jax.jit(everything)(*placed), wanted)


def test_shard_map(batch):
    inputs, wanted = batch
    mesh = Mesh(jax.devices("cpu"), "i")
    step = jax.shard_map(everything, mesh=mesh, in_specs=(P("i"), P(), P("i")), out_specs=P("i"))
    assert_same(jax.jit(step)(*inputs), wanted)


def test_export_with_a_symbolic_batch(batch):
    (x, ref, _), _ = batch
    images = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 8, 7, 3"), np.float32)
    allowed = [jax.export.DisabledSafetyCheck.custom_call("nppstats_depth_errors")]
    export = jax.export.export(jax.jit(scores), platforms=("cpu", "cuda"), disabled_checks=allowed)
    exported = export(images, ref)
    for name, actual in exported.call(x, ref).items():
        wanted, size = expected(name, x, ref)
        assert (abs(actual - wanted) <= 2e-6 * size).all(), name
