"""`resize` against exact arithmetic and OpenCV, and `luma` against scikit-image."""

import functools
import math
from fractions import Fraction

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import skimage
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jax.test_util import check_grads
from reference import random_images

import jax_nppstats as nps

PHOTO = skimage.data.chelsea()
SAMPLINGS = ["center", "top_left", "align_corners"]
TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float16", "bfloat16", "float32"]
HALF = Fraction(1, 2)


def matrix(n, m, method="bilinear", sampling="center", border="replicate"):
    """The weights of the n pixels, and last of the fill, in each of m outputs."""
    weights = np.zeros((m, n + 1))
    for i in range(m):
        at = {
            "center": (i + HALF) * Fraction(n, m) - HALF,
            "top_left": i * Fraction(n, m),
            "align_corners": i * Fraction(n - 1, max(m - 1, 1)),
        }[sampling]
        if method == "nearest":
            at = math.floor(at if sampling == "top_left" else at + HALF)
        for k in (math.floor(at), math.floor(at) + 1):
            clamped = min(max(k, 0), n - 1)
            weights[i, clamped if clamped == k or border == "replicate" else n] += 1 - abs(at - k)
    return weights


def exact(x, size, fill=0, **options):
    rows, columns = (matrix(n, m, **options) for n, m in zip(x.shape[-3:-1], size, strict=True))
    padded = np.pad(np.float64(x), [(0, 0), (0, 1), (0, 1), (0, 0)], constant_values=fill)
    return np.einsum("ih,bhwc,jw->bijc", rows, padded, columns, optimize=True)


def resize(x, size, planar, **options):
    """The images are given, and come back, with their channels last."""
    if not planar:
        return nps.resize(x, size, channel_axis=-1, **options)
    return jnp.moveaxis(
        nps.resize(jnp.moveaxis(x, -1, -3), size, channel_axis=-3, **options), -3, -1
    )


def check(x, size, planar=False, backend="auto", **options):
    actual, wanted = resize(x, size, planar, backend=backend, **options), exact(x, size, **options)
    assert actual.dtype == x.dtype and actual.shape == wanted.shape
    if options.get("method") == "nearest":
        return np.testing.assert_array_equal(np.float64(actual), wanted)
    rounding = 4e-7 * max(np.abs(np.float64(x)).max(), abs(options.get("fill", 0)))
    if jnp.issubdtype(x.dtype, jnp.floating):
        np.testing.assert_allclose(
            np.float64(actual), wanted, float(jnp.finfo(x.dtype).eps), rounding
        )
    else:
        np.testing.assert_allclose(np.float64(actual), wanted, 0, 0.5 + rounding)


@pytest.mark.parametrize("border", ["replicate", "constant"])
@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("method", ["bilinear", "nearest"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_every_mode(rng, dtype, method, sampling, border):
    options = {"method": method, "sampling": sampling, "border": border, "fill": 7}
    check(random_images(rng, (2, 13, 1920, 3), dtype), (37, 224), **options)
    check(random_images(rng, (2, 90, 31, 2), dtype), (36, 150), planar=True, **options)


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
@pytest.mark.parametrize("dtype", [*TYPES, "bool"])
def test_every_type(rng, dtype, method):
    x = random_images(rng, (2, 17, 60, 3), dtype)
    check(x, (40, 47), method=method)
    check(x, (9, 70), method=method, border="constant", fill=1)


@settings(max_examples=40)
@given(st.data())
def test_any_size_and_its_gradient(kernel_backend, data):
    draw, rng = data.draw, np.random.default_rng(0)
    n, w, *size = (draw(st.integers(1, 70)) for _ in range(4))
    x, planar = (
        random_images(rng, (2, n, w, draw(st.integers(1, 5))), "float32"),
        draw(st.booleans()),
    )
    options = {
        "method": draw(st.sampled_from(["bilinear", "nearest"])),
        "sampling": draw(st.sampled_from(SAMPLINGS)),
        "border": draw(st.sampled_from(["replicate", "constant"])),
    }
    check(x, size, planar, fill=-3, backend=kernel_backend, **options)
    result, backward = jax.vjp(
        functools.partial(
            resize, size=size, planar=planar, fill=5, backend=kernel_backend, **options
        ),
        x,
    )
    cotangent = random_images(rng, result.shape, "float32")
    rows, columns = matrix(n, size[0], **options)[:, :-1], matrix(w, size[1], **options)[:, :-1]
    wanted = np.einsum("ih,bijc,jw->bhwc", rows, cotangent, columns, optimize=True)
    np.testing.assert_allclose(backward(cotangent)[0], wanted, atol=2e-6 * np.abs(wanted).max())


@pytest.mark.parametrize("size", [(224, 224), (600, 902), (431, 333)])
def test_within_one_of_opencv(size):
    difference = np.int16(nps.resize(PHOTO, size)) - cv2.resize(PHOTO, size[::-1])
    assert np.abs(difference).max() <= 1


@pytest.mark.parametrize("dtype", TYPES)
def test_flat_images_stay_flat(dtype):
    value = 0.7 if "float" in dtype else np.iinfo(dtype).max
    x = np.full((23, 29), value, dtype)
    np.testing.assert_array_equal(nps.resize(x, (61, 17)), np.full((61, 17), value, dtype))


@pytest.mark.parametrize("width", [30_011, 40_009])
def test_nearest_coordinates_on_both_sides_of_32_bits(width):
    picked = nps.resize(np.arange(70_001, dtype=np.int32)[None], (1, width), method="nearest")
    np.testing.assert_array_equal(picked[0], (2 * np.arange(width) + 1) * 70_001 // (2 * width))


def test_worked_values():
    assert nps.resize(np.float32([[0, 1]]), (1, 4)).tolist() == [[0, 0.25, 0.75, 1]]
    assert nps.resize(np.arange(8, dtype="u1")[None], (1, 2), method="nearest").tolist() == [[2, 6]]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_nan_or_infinity_stays_local(value):
    x = jnp.zeros((64, 64)).at[30, 31].set(value)
    doubled = np.asarray(nps.resize(x, (128, 128)))
    np.testing.assert_array_equal(doubled[doubled != 0], [value] * 16)
    np.testing.assert_array_equal(nps.resize(x, (64, 64), border="constant", fill=np.nan), x)
    backward = jax.vjp(lambda small: nps.resize(small, (64, 64)), jnp.zeros((32, 32)))[1]
    assert np.count_nonzero(backward(x)[0]) == 4


def test_derivatives_and_vmap(rng):
    x = random_images(rng, (3, 5, 4, 2), "float32")
    scaled = functools.partial(nps.resize, size=(7, 3), border="constant", fill=2)
    check_grads(jax.jit(lambda x: scaled(x * x)), (x,), order=2, eps=1e-2)
    np.testing.assert_array_equal(jax.vmap(scaled, 1)(np.moveaxis(x, 0, 1)), scaled(x))


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_a_split_batch(rng, axis_type):
    x = random_images(rng, (4, 9, 8, 3), "float32")
    step = jax.jit(jax.grad(lambda x: jnp.sum(nps.luma(nps.resize(x, (13, 5)), data_range=1) ** 2)))
    wanted, mesh = step(x), Mesh(jax.devices("cpu"), "i", axis_types=(axis_type,))
    with jax.set_mesh(mesh):
        placed = jax.device_put(x, NamedSharding(mesh, P("i")))
        assert "all-gather" not in step.lower(placed).compile().as_text()
        np.testing.assert_allclose(step(placed), wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"size": 4}, TypeError, "size must be two ints"),
        ({"size": (4, 4, 3)}, TypeError, "size must be two ints"),
        ({"size": (4, 4.5)}, TypeError, "size must be two ints"),
        ({"size": (0, 4)}, ValueError, "size must be at least"),
        ({"method": "cubic"}, ValueError, "method must be one of"),
        ({"sampling": "centre"}, ValueError, "sampling must be one of"),
        ({"border": "constant", "fill": 300}, ValueError, "fill is 300.0, which uint8 cannot hold"),
        ({"border": "constant", "fill": np.nan}, ValueError, "fill is nan"),
        ({"border": "constant", "fill": 0.5}, ValueError, "fill is 0.5, which uint8 cannot hold"),
        ({"backend": "npp"}, ValueError, 'backend="npp" has no resize'),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=f"resize: {message}"):
        nps.resize(PHOTO, **{"size": (4, 4), **options})


def test_the_size_cannot_be_traced():
    for size in [(4, 5), jnp.array([4, 5])]:
        assert nps.resize(PHOTO, size).shape == (4, 5, 3)
        with pytest.raises(TypeError, match=r"resize: size must be .* known when tracing"):
            jax.jit(functools.partial(nps.resize, PHOTO))(size)


def test_luma():
    wanted = skimage.color.rgb2ycbcr(PHOTO)[..., :1]
    np.testing.assert_allclose(nps.luma(PHOTO), wanted, rtol=3e-7)
    planes = np.float32(np.moveaxis([PHOTO / 255, PHOTO / 51], -1, 1))
    scaled = nps.luma(planes, data_range=np.array([1, 5]), channel_axis=-3)
    np.testing.assert_allclose(np.moveaxis(scaled, 1, -1), [wanted / 255, wanted / 51], rtol=4e-7)


def test_luma_errors():
    with pytest.raises(ValueError, match=r"luma: rgb.* has 2 channels"):
        nps.luma(PHOTO[..., :2])
    with pytest.raises(ValueError, match="luma: data_range is required for float32"):
        nps.luma(np.float32(PHOTO))
