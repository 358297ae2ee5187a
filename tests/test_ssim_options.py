"""SSIM's windows, masks, weights, volumes and reader, with their gradients, against float64."""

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
from reference import cuda_text

import jax_nppstats as nps

PHOTO = np.float32(skimage.data.chelsea() / 255)
PADDINGS = ["valid", "zeros", "reflect"]
WINDOW = {"filter_size": by_effort(3, 11)}  # Plain JAX compiles each of its taps.


def noisy_pair(rng, shape):
    ref = np.resize(PHOTO[: shape[-3], : shape[-2]] if len(shape) > 2 else PHOTO, shape)
    return ref + rng.normal(0, 0.05, shape).astype(np.float32), ref


def as_read(image, data_range=1, clip=False, crop=()):
    low, high = data_range if isinstance(data_range, tuple) else (0, data_range)
    values = low + image / 255 * (high - low) if image.dtype == np.uint8 else np.float64(image)
    return cropped(np.clip(values, low, high) if clip else values, crop) - low


def cropped(array, crop):
    """`array` ends in the spatial axes and one of channels."""
    sides = array.shape[-len(crop) - 1 : -1]
    parts = (slice(a, n - b) if n > 1 else slice(1) for n, (a, b) in zip(sides, crop, strict=False))
    return array[..., *parts, :]


def check(rng, name, x, ref, backend, planar=False, argnums=(0, 1), jit=jax.jit, **options):
    """The value, and the slope along a random direction and at the corners. Channels are last."""
    reading = {k: options.pop(k) for k in ("data_range", "clip", "crop") if k in options}
    reading.setdefault("data_range", 1)
    arrays = {k: options.pop(k) for k in ("mask", "pixel_weights") if k in options}
    dims = options.get("spatial_dims", 2)
    channel_axis = -dims - 1 if planar else -1

    def truth(x, ref):
        crop, span = reading.get("crop", ()), np.ptp(np.r_[reading["data_range"]]) or 1
        images = np.broadcast_arrays(as_read(x, **reading), as_read(ref, **reading))
        given = {k: cropped(a, crop) for k, a in arrays.items()}
        if "mask" in given:
            given["mask"] = np.broadcast_to(given["mask"], images[0].shape)
        return getattr(ssim_reference, name)(*images, data_range=span, **given, **options)

    def ours(x, ref):
        lay = functools.partial(jnp.moveaxis, source=-1, destination=channel_axis)
        laid = {"channel_axis": channel_axis, **jax.tree.map(lay, arrays)}
        values = getattr(nps, name)(lay(x), lay(ref), backend=backend, **laid, **reading, **options)
        return jnp.moveaxis(values, channel_axis, -1) if name == "ssim_map" else values

    wanted = truth(x, ref)
    cotangent = rng.uniform(0.5, 1.5, wanted.shape).astype(np.float32)

    def total(x, ref):
        values = ours(x, ref)
        return jnp.sum(values * cotangent), values

    gradients, beside = jit(jax.grad(total, argnums, has_aux=True))(x, ref)
    for actual in (jit(ours)(x, ref), beside):
        np.testing.assert_allclose(
            actual, wanted, rtol=0, atol=1e-3 if name == "ssim_map" else 1e-5
        )
    for index, gradient in zip(argnums, gradients, strict=True):
        is_single, gradient = gradient.dtype == np.float32, np.float64(gradient)
        corners = np.zeros(gradient.shape)
        corners[..., *np.ix_(*[[0, min(1, n - 1), -1] for n in gradient.shape[-dims - 1 :]])] = 1
        for direction in (rng.normal(size=gradient.shape), corners):
            ends = (
                truth(
                    *(
                        np.float64(a) + step * direction if k == index else a
                        for k, a in enumerate((x, ref))
                    )
                )
                for step in (1e-5, -1e-5)
            )
            slope = np.sum(np.subtract(*ends) * cotangent) / 2e-5
            size = np.sqrt(np.mean(gradient**2) * np.sum(direction**2))
            assert np.sum(gradient * direction) == pytest.approx(
                slope, abs=(3e-4 if is_single else 2e-2) * size + 1e-8
            )


@pytest.mark.covering
@pytest.mark.parametrize(
    ("size", "sigma", "padding"),
    [
        (1, 1.5, "valid"),
        (2, None, "valid"),
        (3, None, "reflect"),
        (8, 1.5, "valid"),
        (9, 1.5, "zeros"),
        ((10, 5), (2.0, None), "valid"),
        ((1, 11), 1.5, "reflect"),
    ],
)
@pytest.mark.parametrize("name", ["ssim", "ssim_map"])
def test_windows(rng, kernel_backend, name, size, sigma, padding):
    x, ref = noisy_pair(rng, (2, 27, 150, 3))
    check(rng, name, x, ref, kernel_backend, filter_size=size, filter_sigma=sigma, padding=padding)


def test_an_even_window_is_tensorflows():
    """It weighs by a softmax of the squared distances from (size - 1) / 2."""
    x, ref = np.float32([[[0, 1, 1, 0]], [[0.5] * 4]])
    inner = 1 / (1 + np.exp(-1 / 1.5**2))
    wanted = (inner + 1e-4) / (inner**2 + 0.25 + 1e-4) * 9e-4 / (inner - inner**2 + 9e-4)
    assert nps.ssim(x, ref, data_range=1, filter_size=(1, 4)) == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("size", [3, (4, 9)])
def test_a_nan_stays_in_a_small_window(rng, kernel_backend, size):
    x, ref = noisy_pair(rng, (40, 40, 1))
    x[17, 17] = np.nan
    score = functools.partial(nps.ssim_map, data_range=1, filter_size=size, backend=kernel_backend)
    values, backward = jax.vjp(lambda x: score(x, ref), x)
    sides = np.broadcast_to(size, 2)
    assert np.isnan(values).sum() == sides.prod()
    assert np.isnan(backward(jnp.ones_like(values))[0]).sum() == (2 * sides - 1).prod()


@pytest.mark.parametrize("size", [(6, 6), (7, 40), (23, 12)])
def test_reflection_of_images_smaller_than_the_window(rng, kernel_backend, size):
    check(rng, "ssim", *noisy_pair(rng, (*size, 2)), kernel_backend, padding="reflect")


def disc(height, width):
    rows, columns = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    return (rows**2 + columns**2 < 1.2)[None, :, :, None]


@pytest.mark.covering
@pytest.mark.parametrize("plateau", [0, 50])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("ssim", {"padding": padding}) for padding in PADDINGS),
        ("ssim_map", {"padding": "reflect", "filter_size": (3, 7), "sample_covariance": True}),
        ("ms_ssim", {"weights": (0.2, 0.5, 0.3), "planar": True}),
    ],
    ids=[*PADDINGS, "map", "scales"],
)
def test_masks_hide_holes(rng, kernel_backend, name, options, plateau):
    x, ref = noisy_pair(rng, (2, 47, 141, 3))
    mask = disc(47, 141) & (rng.random(x.shape) < 0.7)
    for image, hole in ((x, np.nan), (ref, -np.inf)):
        image[:, :, :50] += plateau
        image[~mask] = hole
    window = {"filter_size": by_effort(3 if name == "ms_ssim" else 5, 11)}
    check(rng, name, x, ref, kernel_backend, mask=mask, **window | options)


@pytest.mark.parametrize("padding", PADDINGS)
def test_a_mask_of_everything_and_equal_weights_change_nothing(rng, kernel_backend, padding):
    x, ref = noisy_pair(rng, (40, 50, 3))
    score = functools.partial(
        nps.ssim, x, ref, data_range=1, padding=padding, backend=kernel_backend, **WINDOW
    )
    wanted = float(score())
    assert score(mask=np.ones((40, 50), bool)) == pytest.approx(wanted, abs=1e-6)
    assert score(pixel_weights=np.full((1, 1, 1), 7, np.uint8)) == pytest.approx(wanted, abs=1e-6)


def test_a_scale_without_a_window_gives_nan_and_no_gradient(rng, kernel_backend):
    x, ref = noisy_pair(rng, (30, 30, 1))
    mask = np.indices((30, 30))[0] < 8  # Its coarser rows are all in the border.
    options = {"data_range": 1, "weights": (1, 1), "mask": mask, "backend": kernel_backend}
    value, gradient = jax.value_and_grad(nps.ms_ssim)(x, ref, **options)
    assert np.isnan(value) and not gradient.any()


WEIGHTS = {"latitude": (1, 45, 1, 1), "alpha": (2, 45, 140, 1), "bayer": (1, 45, 140, 3)}


@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("ssim", "latitude", {"padding": "reflect"}),
        ("ssim", "alpha", {"crop": ((1, 2), (3, 0)), "filter_size": 5, "per_channel": True}),
        ("ssim", "bayer", {"padding": "zeros", "planar": True, "mask": disc(45, 140)}),
        ("ms_ssim", "latitude", {"weights": (1, 1)}),
        ("ms_ssim", "alpha", {"weights": (1, 1), "mask": disc(45, 140)}),
    ],
)
def test_weights(rng, kernel_backend, name, kind, options):
    x, ref = noisy_pair(rng, (2, 45, 140, 3))
    x[1, 20, 30] = 100
    weights = np.maximum(rng.uniform(-0.3, 1, WEIGHTS[kind]), 0).astype(np.float32)
    check(rng, name, x, ref, kernel_backend, pixel_weights=weights, **WINDOW | options)


def test_weights_of_zero_hide_windows_and_negative_ones_give_nan(rng, kernel_backend):
    x, ref = noisy_pair(rng, (3, 40, 40, 1))
    x[0, :5], weights = np.nan, np.ones((3, 40, 1, 1), np.float32)
    weights[0, :10], weights[1, 20], weights[2] = 0, -1, 0
    score = functools.partial(nps.ssim, data_range=1, backend=kernel_backend)
    values, backward = jax.vjp(lambda x, w: score(x, ref, pixel_weights=w), x, weights)
    by_x, by_weights = backward(np.ones(3, np.float32))
    np.testing.assert_allclose(values, [score(x[0, 5:], ref[0, 5:]), np.nan, np.nan], atol=1e-6)
    assert np.isfinite(by_x[0]).all() and not by_x[0, :5].any() and not by_x[2].any()
    assert np.isfinite(by_weights[0]).all() and not by_weights[0, :10].any()


@pytest.mark.parametrize("name", ["ssim", "ms_ssim"])
def test_the_gradient_by_weights(rng, kernel_backend, name):
    x, ref = noisy_pair(rng, (2, 25, 26, 2))
    weights, direction = rng.uniform(0.5, 1, (2, 1, 25, 26, 1))
    options = {"data_range": 1, "mask": disc(25, 26)[..., 0], **WINDOW}
    options |= {"weights": (1, 1), "filter_size": by_effort(3, 5)} if name == "ms_ssim" else {}
    ours = functools.partial(getattr(nps, name), x, ref, backend=kernel_backend, **options)
    gradient = jax.grad(lambda w: ours(pixel_weights=w).sum())(np.float32(weights))
    truth = functools.partial(getattr(ssim_reference, name), x, ref, **options)
    ends = (truth(pixel_weights=weights + step * direction).sum() for step in (1e-5, -1e-5))
    assert np.sum(gradient * direction) == pytest.approx(np.subtract(*ends) / 2e-5, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "types", "options"),
    [
        ("ssim", ("bfloat16", "float32"), {}),
        ("ssim", ("float32", "float16"), {"padding": "reflect", "planar": True}),
        ("ssim", ("float32", "uint8"), {"padding": "zeros"}),
        ("ssim_map", ("float16", "uint8"), {"planar": True}),
        ("ms_ssim", ("float32", "uint8"), {"weights": (1, 1), "mask": disc(41, 139)}),
    ],
)
def test_each_image_in_its_own_type_clipped_and_cropped(rng, kernel_backend, name, types, options):
    x, ref = noisy_pair(rng, (2, 41, 139, 3))
    x = (np.round(768 * x) / 256 - 1.25).astype(types[0])  # None lies on a kink of the clip.
    ref = (255 * ref if types[1] == "uint8" else 2 * ref - 0.7).astype(types[1])
    reading = {"data_range": (-0.7, 1.3), "clip": True, "crop": ((3, 0), (2, 5))}
    check(rng, name, x, ref, kernel_backend, argnums=(0,), **reading, **WINDOW, **options)


@pytest.mark.parametrize("dtype", ["bool", "int8", "int16", "uint8", "uint16"])
def test_integers_are_clipped_too(rng, kernel_backend, dtype):
    x, ref = (rng.integers(-100, 200, (2, 30, 31, 2))).astype(dtype)
    wanted = ssim_reference.ssim(
        *(np.clip(np.float64(a), -20.5, 90) + 20.5 for a in (x, ref)), data_range=110.5
    )
    actual = nps.ssim(x, ref, data_range=(-20.5, 90), clip=True, backend=kernel_backend)
    assert actual == pytest.approx(wanted, abs=1e-5)


def test_the_reader_copies_no_image():
    def step(x, ref, mask, weights):
        options = {"data_range": (-1, 1), "clip": True, "crop": 4, "padding": "reflect"}
        return nps.ssim(x, ref, mask=mask, pixel_weights=weights, filter_size=9, **options)

    shapes = [(2, 50, 60, 3)] * 2 + [(2, 50, 60, 1)] * 2
    types = list(map(jax.ShapeDtypeStruct, shapes, (jnp.bfloat16, np.uint8, bool, np.float32)))
    for function in (step, jax.grad(lambda *a: step(*a).sum())):
        (call,) = (
            line for line in cuda_text(function, *types).splitlines() if "@nppstats_" in line
        )
        assert "(tensor<2x50x60x3xbf16>, tensor<2x50x60x3xui8>, " in call
        assert "tensor<2x50x60x1xi1>, tensor<2x50x60x1xf32>)" in call


@pytest.mark.parametrize("options", [{"win_size": 7}, {"gaussian_weights": True}])
def test_volumes_against_scikit_image(rng, kernel_backend, options):
    ref = np.float32(skimage.filters.gaussian(rng.random((24, 30, 33)), 1))
    x = ref + rng.normal(0, 0.02, ref.shape).astype(np.float32)
    wanted = skimage.metrics.structural_similarity(
        np.float64(x), np.float64(ref), data_range=1, **options
    )
    window = {"filter_size": 7, "filter_sigma": None} if "win_size" in options else {}
    actual = nps.ssim(
        x,
        ref,
        data_range=1,
        spatial_dims=3,
        sample_covariance=True,
        backend=kernel_backend,
        **window,
    )
    assert actual == pytest.approx(wanted, abs=1e-5)


@pytest.mark.covering
@pytest.mark.parametrize("plateau", [0, 50])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ssim", {"per_channel": True, "planar": True}),
        (
            "ssim",
            {
                "padding": "reflect",
                "pixel_weights": np.float32(np.arange(25).reshape(1, 25, 1, 1, 1)),
            },
        ),
        ("ssim", {"filter_size": (4, 1, 7), "crop": ((1, 2), (0, 3), (2, 0))}),
        ("ssim_map", {"padding": "zeros", "filter_size": 5, "data_range": (-1, 1)}),
    ],
    ids=["planar", "reflect", "crop", "map"],
)
def test_volumes(rng, kernel_backend, name, options, plateau):
    x, ref = noisy_pair(rng, (2, 25, 14, 23, 2))
    for image in (x, ref):
        image[:, :12, :, :13] += plateau
    check(rng, name, x, ref, kernel_backend, spatial_dims=3, **WINDOW | options)


def test_masked_volumes_at_several_scales(rng):
    x, ref = noisy_pair(rng, (1, 11, 12, 13, 1))
    options = {"filter_size": 3, "weights": (1, 1), "mask": rng.random(x.shape) < 0.6}
    check(rng, "ms_ssim", x, ref, "auto", spatial_dims=3, argnums=(0,), **options)


def test_signals(rng):
    x, ref = noisy_pair(rng, (500, 3))
    check(rng, "ssim", x, ref, "auto", spatial_dims=1, padding="reflect", mask=ref > 0.3)


@settings(max_examples=by_effort(3, 10))
@given(st.data())
def test_any_options_together(kernel_backend, data):
    draw = data.draw
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    name, dims = draw(st.sampled_from([("ssim", 2), ("ssim_map", 2), ("ms_ssim", 2), ("ssim", 3)]))
    sizes = tuple(int(n) for n in rng.choice([1, 3, 5, 9, 11], dims))
    crop = tuple((int(a), int(b)) for a, b in rng.integers(0, 3, (dims, 2)))
    sides = rng.integers(26, (45, 300) if dims == 2 else 32, dims)
    shape = (2, *sides, draw(st.integers(1, 5)))
    options = {"filter_size": sizes, "crop": crop, "spatial_dims": dims}
    options |= {"weights": (1, 1)} if name == "ms_ssim" else {"padding": str(rng.choice(PADDINGS))}
    if dims == 2 and draw(st.booleans()):
        options["mask"] = rng.random((1, *sides, 1)) < 0.8
    if name != "ssim_map" and draw(st.booleans()):
        options["pixel_weights"] = rng.random(
            np.where(rng.random(len(shape)) < 0.6, shape, 1), np.float32
        )
    x, ref = noisy_pair(rng, shape)
    x.flat[rng.integers(0, x.size, 2)] = draw(st.sampled_from([0.5, -99]))
    argnums = draw(st.sampled_from([(0,), (1,), (0, 1)]))
    check(rng, name, x, ref[0], kernel_backend, draw(st.booleans()), argnums, **options)


def test_plain_jax_takes_a_large_batch_in_slices(rng):
    images = rng.random((11, 64, 128, 3), np.float32)
    score = functools.partial(nps.ssim, data_range=1, filter_size=3, backend="xla")
    others = (images + images[::-1]).repeat(2, 0)[1:] / 2

    def total(x, ref):
        scores = score(x[:, None], ref)
        return scores.sum(), scores

    step = jax.jit(jax.grad(total, (0, 1), has_aux=True))
    (by_x, by_ref), scores = step(images, others)
    by_rows = [step(image[None], others) for image in images]
    np.testing.assert_allclose(scores, np.concatenate([s for _, s in by_rows]), atol=1e-6)
    np.testing.assert_allclose(by_x, np.concatenate([g[0] for g, _ in by_rows]), atol=1e-8)
    np.testing.assert_allclose(by_ref, np.sum([g[1] for g, _ in by_rows], 0), atol=1e-8)
    many = jax.ShapeDtypeStruct((48, 128, 128, 3), np.float32)
    assert step.lower(many, many).compile().memory_analysis().temp_size_in_bytes < 4e8
