"""SSIM beside outliers, plateaus and offsets, against float64 moments of each window by itself."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import skimage
from conftest import by_effort
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import jax_nppstats as nps

PHOTO = np.float32(skimage.data.chelsea() / 255)
SCALES = (0.2, 0.3, 0.5)


def factors(xp, x, ref, data_range=1, filter_size=11, k1=0.01, k2=0.03, padding="valid", mask=None):
    """Luminance, and contrast with structure, of (H, W, C) images. `xp` is NumPy or `jax.numpy`."""
    margin = filter_size // 2
    if padding == "zeros":
        x, ref = (xp.pad(image, [(margin, margin)] * 2 + [(0, 0)]) for image in (x, ref))
    rows, columns = (
        np.arange(n - 2 * margin)[:, None] + np.arange(filter_size) for n in x.shape[:2]
    )

    def windows(image):
        """With each window's pixels on a last axis."""
        if xp is np:
            each = sliding_window_view(image, (filter_size, filter_size), (0, 1))
        else:
            each = xp.moveaxis(image[rows[:, None, :, None], columns[None, :, None, :]], -1, 2)
        return each.reshape(*each.shape[:3], -1)

    taps = np.exp(-(np.arange(-margin, margin + 1) ** 2) / 4.5)
    weights = np.outer(taps, taps).ravel()
    if mask is not None:
        weights = weights * windows(mask[..., None]) + 1e-300
    weights = weights / weights.sum(-1, keepdims=True)

    def mean(*terms):
        """Of their product."""
        return xp.einsum("...k," * len(terms) + "...k->...", *terms, weights)

    def mean_and_deviations(image):
        centre = image[margin:-margin, margin:-margin]
        steps = windows(image) - centre[..., None]
        offset = mean(steps)
        steps -= offset[..., None]
        return centre + offset, steps

    (a, da), (b, db) = mean_and_deviations(x), mean_and_deviations(ref)
    c1, c2 = (k1 * data_range) ** 2, (k2 * data_range) ** 2
    luminance = (2 * a * b + c1) / (a * a + b * b + c1)
    structure = (2 * mean(da, db) + c2) / (mean(da, da) + mean(db, db) + c2)
    return luminance, structure


def truth(name, x, ref, xp=np, weights=(1,), **options):
    x, ref, product = x.astype(np.float64), ref.astype(np.float64), 1
    for exponent in weights[:-1]:
        product *= xp.maximum(factors(xp, x, ref, **options)[1].mean((0, 1)), 0) ** exponent
        odd = [(0, x.shape[0] % 2), (0, x.shape[1] % 2), (0, 0)]
        x, ref = (xp.pad(image, odd, "edge") for image in (x, ref))
        x, ref = (sum(a[i::2, j::2] for i in (0, 1) for j in (0, 1)) / 4 for a in (x, ref))
    values = xp.multiply(*factors(xp, x, ref, **options))
    if name == "ssim_map":
        return values
    last = values.mean((0, 1))
    return (last if name == "ssim" else product * xp.maximum(last, 0) ** weights[-1]).mean()


def check(name, x, ref, backend, data_range=1, **options):
    options |= {"data_range": data_range} | ({"weights": SCALES} if name == "ms_ssim" else {})
    actual = np.asarray(getattr(nps, name)(x, ref, backend=backend, **options))
    tolerance = 1e-3 if name == "ssim_map" else 1e-5
    np.testing.assert_allclose(actual, truth(name, x, ref, **options), rtol=0, atol=tolerance)
    assert (np.abs(actual) <= 1).all()
    return actual


def noisy_pair(rng, height=128, width=128, channels=3):
    ref = PHOTO[:height, :width, :channels].copy()
    return ref + rng.normal(0, 0.03, ref.shape).astype(np.float32), ref


def spoil(kind, x, ref):
    match kind:
        case "no data":
            x[40:49] = ref[40:49] = -999
        case "least float":
            x[:9, :70] = ref[:9, :70] = np.finfo(np.float32).min
        case "least float in one":
            ref[30:33, 20:25] = np.finfo(np.float32).min
        case "firefly":
            x[0, 0] = x[60, 61] = 1e7
        case "shared firefly":
            x[20, 21] = ref[20, 21] = 1e9
        case _:
            x[:, :50] += kind
            ref[:, :50] += kind
    return x, ref


KINDS = ["no data", "least float", "least float in one", "firefly", "shared firefly", 1.5, 100, 1e5]


@pytest.mark.optimized
def test_half_an_image_on_a_plateau(kernel_backend):
    ref = np.full((32, 32, 1), 0.5, np.float32)
    x = np.float32(ref + 0.03 * np.random.default_rng(37).standard_normal(ref.shape))
    x[:, :16] += 300
    ref[:, :16] += 300
    assert check("ssim", x, ref, kernel_backend) == pytest.approx(0.7228, abs=5e-5)


@pytest.mark.optimized
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["ssim", "ssim_map", "ms_ssim"])
def test_spoilt_photographs(rng, kernel_backend, name, kind):
    check(name, *spoil(kind, *noisy_pair(rng, *by_effort((77, 90, 2), ()))), kernel_backend)


def test_a_score_does_not_depend_on_the_batch(rng, kernel_backend):
    x, ref = spoil(100, *noisy_pair(rng))
    for batch in (7, by_effort(90, 300)):  # Plain JAX takes the larger in slices.
        scores = nps.ssim(np.stack([x] * batch), ref, data_range=1, backend=kernel_backend)
        np.testing.assert_allclose(scores, truth("ssim", x, ref), rtol=0, atol=1e-5)


@pytest.mark.optimized
@pytest.mark.parametrize("constants", [(1e-5, 1e-5), (1e-6, 0.03), (0.01, 1e-6)])
@pytest.mark.parametrize("ground", [0, 1])
def test_small_constants_beside_a_patch(kernel_backend, ground, constants):
    ref = np.full((32, 32, 1), ground, np.float32)
    ref[:14, :14] = 1 - ground
    for name in ("ssim", "ssim_map"):
        check(name, np.float32(0.9) * ref, ref, kernel_backend, k1=constants[0], k2=constants[1])


def test_wide_integers_far_from_zero(rng):
    x, ref = rng.integers(100, 110, (2, 50, 50, 1), np.int32) + 2_000_000_000
    x[:, :20] = ref[:, :20] = -2_000_000_001
    for name in ("ssim", "ssim_map", "ms_ssim"):
        check(name, (x >> 1) + (ref >> 1), ref, "auto", data_range=10)


@pytest.mark.optimized
@pytest.mark.parametrize("box", [100, 500, 900])
@pytest.mark.parametrize("level", [235, 255, 151])
def test_a_flat_image_against_one_with_a_black_box(kernel_backend, level, box):
    x = np.full((1024, 1024), level, np.uint8)
    ref = x.copy()
    ref[:box, :box] = 0
    # Away from the box's two edges, every window repeats one of these.
    near = np.s_[box - 11 : box + 11, box - 11 : box + 11, None]
    repeats = np.array([box - 10, *[1] * 10, 1014 - box]) / 1014
    wanted = repeats @ truth("ssim_map", x[near], ref[near], data_range=255)[..., 0] @ repeats
    assert nps.ssim(x, ref, backend=kernel_backend) == pytest.approx(wanted, abs=1e-5)


@pytest.mark.optimized
@pytest.mark.parametrize("size", [1e-30, 1e19, 1e30, 3e38])
def test_equal_images_of_any_magnitude_score_one(kernel_backend, size):
    images = np.stack([np.ones((50, 50, 3)), PHOTO[:50, :50], -PHOTO[:50, :50]]) * size
    images = images.astype(np.float32)
    options = {"data_range": 1e-3, "backend": kernel_backend}
    assert (nps.ssim_map(images, images, **options) == 1).all()
    score = functools.partial(
        nps.ms_ssim, ref=images, weights=SCALES, filter_size=by_effort(3, 11), **options
    )
    values, backward = jax.vjp(score, images)
    assert (values == 1).all() and not backward(values)[0].any()


@pytest.mark.optimized
def test_infinity_and_differences_too_large_to_square_give_nan(kernel_backend):
    x, ref = np.ones((2, 3, 20, 20, 1), np.float32)
    x[0], ref[0], x[1, 9, 9], x[2], ref[2] = 1e30, 2e30, np.inf, np.inf, np.inf
    assert np.isnan(nps.ssim(x, ref, data_range=1, backend=kernel_backend)).all()


@pytest.mark.optimized
@pytest.mark.parametrize("kind", ["no data", "shared firefly", 1e5])
def test_under_a_mask(rng, kind):
    x, ref = spoil(kind, *noisy_pair(rng, 60, 70))
    mask = rng.random((60, 70)) < 0.4
    centres = mask[5:-5, 5:-5]
    actual = nps.ssim_map(x, ref, data_range=1, mask=mask, k2=1e-4)
    wanted = truth("ssim_map", x, ref, mask=mask, k2=1e-4)
    np.testing.assert_allclose(actual[centres], wanted[centres], rtol=0, atol=1e-3)


@pytest.mark.optimized
@given(st.data())
def test_any_outliers_plateaus_and_offsets(kernel_backend, data):
    draw = data.draw
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    pair = np.stack(noisy_pair(rng, 47, 150, 2))
    sizes = st.builds(
        lambda power, sign: sign * 10**power, st.floats(0, 9), st.sampled_from([1, -1])
    )
    pair += draw(st.just(0) | sizes)
    for _ in range(draw(st.integers(1, 4))):
        top, left = rng.integers(0, (47, 150))
        height, width = (draw(st.sampled_from([1, 9, 11, 30, 150])) for _ in range(2))
        images = draw(st.sampled_from([np.s_[:], np.s_[:1], np.s_[1:]]))
        box = pair[images, top : top + height, left : left + width]
        box[:] = box * draw(st.sampled_from([0, 1])) + draw(sizes)
    constant = draw(st.sampled_from([None, 1e-6]))
    options = {"k1": constant, "k2": constant} if constant else {}
    check("ssim_map", *pair, kernel_backend, **options)
    check("ssim", *pair, kernel_backend, **options)
    check("ms_ssim", *pair, kernel_backend)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        pytest.param("ssim", {}, marks=pytest.mark.optimized),
        ("ssim", {"filter_size": 7, "padding": "zeros", "k1": 1e-4, "k2": 1e-4}),
        ("ssim_map", {"filter_size": by_effort(5, 11)}),
        ("ms_ssim", {"weights": SCALES, "filter_size": by_effort(3, 11)}),
    ],
    ids=["ssim", "zeros", "map", "scales"],
)
def test_gradients(rng, kernel_backend, name, options):
    pairs = [spoil(kind, *noisy_pair(rng, 77, 90, 1)) for kind in KINDS]
    x, ref = map(np.stack, zip(*pairs, strict=True))
    weights = np.float32(rng.uniform(0.5, 1.5, truth(name, x[0], ref[0], **options).shape))

    def gradients(score, argnums):
        def total(x, ref, span):
            return jnp.sum(score(x, ref, data_range=span, **options) * weights.astype(x.dtype))

        return jax.jit(jax.vmap(jax.grad(total, argnums)))

    ours = functools.partial(getattr(nps, name), backend=kernel_backend)
    spans = np.ones(len(x), np.float32)
    actual = [*gradients(ours, (0, 1, 2))(x, ref, spans), gradients(ours, 0)(x, ref, spans)]
    with jax.enable_x64(True), jax.numpy_rank_promotion("allow"):
        exact = gradients(functools.partial(truth, name, xp=jnp), (0, 1, 2))
        wanted = exact(*map(np.float64, (x, ref, spans)))
    for got, want in zip(actual, [*wanted, wanted[0]], strict=True):
        for kind, one, right in zip(KINDS, np.asarray(got), np.asarray(want), strict=True):
            assert np.abs(one - right).max() <= 1e-3 * np.abs(right).max(), kind


def test_a_tall_image_whose_rows_are_taken_in_strips(rng, kernel_backend):
    ref = np.tile(PHOTO[:, :250, :1], (4, 2, 1))[:1080]
    x = ref + rng.normal(0, 0.03, ref.shape).astype(np.float32)
    x[530:539] = ref[530:539] = -999

    def map_and_gradient(x, ref):
        score = functools.partial(nps.ssim_map, ref=ref, data_range=1, backend=kernel_backend)
        values, backward = jax.vjp(score, x)
        return values, backward(jnp.ones_like(values))[0]

    values, gradient = map_and_gradient(x, ref)
    wanted = truth("ssim_map", x[:, :20], ref[:, :20])
    np.testing.assert_allclose(values[:, :10], wanted, rtol=0, atol=1e-3)
    assert nps.ssim(x, ref, data_range=1, backend=kernel_backend) == pytest.approx(
        np.float64(values).mean(), abs=1e-6
    )
    narrow = map_and_gradient(x[:, :20], ref[:, :20])[1]
    np.testing.assert_allclose(gradient[:, :10], narrow[:, :10], rtol=0, atol=2e-3)
