"""`resize` against exact arithmetic and other libraries, and `luma` against scikit-image."""

import functools

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import resize_reference
import skimage
from conftest import by_effort
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from PIL import Image
from reference import cuda_text, random_images
from second_order import check_second_order

import jax_nppstats as nps

PHOTO = skimage.data.chelsea()
SAMPLINGS = ["center", "top_left", "align_corners"]
TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float16", "bfloat16", "float32"]
METHODS = ["bilinear", "nearest", "bicubic", "lanczos3", "area"]
BORDERS = ["replicate", "constant", "symmetric", "renormalize"]
FLOATS = np.float32(PHOTO[:151, :200] / 255)
SIZES = pytest.mark.parametrize("size", [(50, 50), (302, 600), (97, 333)], ids=str)


def resize(x, size, planar, **options):
    """The images are given, and come back, with their channels last."""
    if not planar:
        return nps.resize(x, size, channel_axis=-1, **options)
    return nps.resize(x.transpose(0, 3, 1, 2), size, channel_axis=-3, **options).transpose(
        0, 2, 3, 1
    )


def check(x, size, planar=False, backend="auto", **options):
    actual = resize(x, size, planar, backend=backend, **options)
    wanted = resize_reference.resize(x, size, **options)
    assert actual.dtype == x.dtype and actual.shape == wanted.shape
    if options.get("method") == "nearest":
        return np.testing.assert_array_equal(np.float64(actual), wanted)
    rounding = 4e-7 * max(np.abs(np.float64(x)).max(), abs(options.get("fill", 0)))
    if jnp.issubdtype(x.dtype, jnp.floating):
        np.testing.assert_allclose(
            np.float64(actual), wanted, float(jnp.finfo(x.dtype).eps), rounding
        )
    else:
        low, high = (0, 1) if x.dtype == bool else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        np.testing.assert_allclose(np.float64(actual), wanted.clip(low, high), 0, 0.5 + rounding)


def check_gradient(x, size, planar=False, backend="auto", **options):
    scale = functools.partial(resize, size=size, planar=planar, fill=5, backend=backend, **options)
    cotangent = random_images(np.random.default_rng(1), (len(x), *size, x.shape[3]), x.dtype.name)
    (actual,) = jax.jit(lambda x, cotangent: jax.vjp(scale, x)[1](cotangent))(x, cotangent)
    wanted = resize_reference.gradient(cotangent, x.shape[1:3], **options)
    np.testing.assert_allclose(
        np.float64(actual), wanted, float(jnp.finfo(x.dtype).eps), 2e-6 * np.abs(wanted).max()
    )


@pytest.mark.covering(2)
@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("method", METHODS)
def test_every_mode(rng, method, border):
    for sampling, antialias in zip(SAMPLINGS, (True, False, False), strict=True):
        options = {"method": method, "sampling": sampling, "border": border, "fill": 7}
        check(random_images(rng, (2, 13, 1920, 3), "uint8"), (37, 224), **options)
        planes = random_images(rng, (2, 90, 31, 2), "float32")
        check(planes, (36, 150), planar=True, antialias=antialias, **options)


@pytest.mark.covering
@pytest.mark.parametrize("method", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("dtype", [*TYPES, "bool"])
def test_every_type(rng, dtype, method):
    """Rows start at every alignment, the buffer ends within a word, and integers overshoot."""
    x = random_images(rng, (1, 17, 301, 3), dtype)
    check(x, (40, 147), method=method, antialias=True)
    check(x, (9, 370), method=method, border="constant", fill=1)
    if "float" in dtype:
        check_gradient(x, (9, 371), method=method)


@settings(max_examples=by_effort(15, 40))
@given(st.data())
def test_any_size_and_its_gradient(kernel_backend, data):
    draw, rng = data.draw, np.random.default_rng(0)
    n, w, *size = (draw(st.integers(1, 70)) for _ in range(4))
    x = random_images(rng, (2, n, w, draw(st.integers(1, 5))), "float32")
    options = {
        "planar": draw(st.booleans()),
        "method": draw(st.sampled_from(METHODS)),
        "sampling": draw(st.sampled_from(SAMPLINGS)),
        "border": draw(st.sampled_from(BORDERS)),
        "antialias": draw(st.booleans()),
        "cubic_a": draw(st.sampled_from([-0.5, -1, 0])),
        "backend": kernel_backend,
    }
    check(x, size, fill=-3, **options)
    check_gradient(x, size, **options)


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((1080, 1920, 3), (224, 224)),
        ((67, 121, 3), (270, 481)),
        ((8000, 9, 1), (3, 40)),
        ((5, 3, 2), (2, 8000)),
        ((21, 23, 31), (37, 19)),
        ((9, 11, 300), (14, 20)),
    ],
    ids=str,
)
def test_many_tiles_extreme_ratios_and_many_channels(rng, shape, size):
    x = random_images(rng, (1, *shape), "float32")
    options = {"method": "bicubic", "antialias": True, "border": "symmetric"}
    check(x, size, **options)
    check_gradient(x, size, **options)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32"])
@pytest.mark.parametrize("batch", [1, 150], ids=["few blocks", "many blocks"])
@pytest.mark.parametrize("width", [19, 90])
def test_long_windows_however_their_chunks_are_shared(rng, width, batch, dtype):
    options = {"method": "bicubic", "antialias": True, "backend": "fused"}
    check(random_images(rng, (batch, 67, 401, 3), dtype), (17, width), **options)
    if dtype != "uint8":
        check_gradient(random_images(rng, (batch, 17, width, 3), dtype), (67, 401), **options)


@pytest.mark.parametrize("sides", [(8000, 3), (3, 8000)], ids=str)
def test_programs_grow_with_the_sides(sides):
    scale = functools.partial(nps.resize, size=[sides[1]] * 2, method="lanczos3", antialias=True)
    step = jax.value_and_grad(lambda x: (scale(x) ** 2).sum())
    text = cuda_text(step, jax.ShapeDtypeStruct([sides[0]] * 2, np.float32))
    assert len(text) < 1000 * 8000 and text.count("\n") < 2000


def test_the_kernels_refuse_a_window_that_they_cannot_hold():
    with pytest.raises(ValueError, match='backend="fused" cannot hold the window'):
        nps.resize(np.zeros((3, 8000), np.float32), (3, 3), method="area", backend="fused")


@SIZES
@pytest.mark.parametrize("method", ["bilinear", "bicubic", "lanczos3"])
def test_pillow_and_jax(method, size):
    actual = nps.resize(FLOATS, size, method=method, antialias=True, border="renormalize")
    pillow = Image.fromarray(FLOATS[..., 0]).resize(
        size[::-1], Image.Resampling[method.upper().rstrip("3")]
    )
    np.testing.assert_allclose(actual[..., 0], np.asarray(pillow), atol=3e-7)
    # Its coordinates are float32.
    np.testing.assert_allclose(actual, jax.image.resize(FLOATS, (*size, 3), method), atol=2e-5)


@SIZES
def test_opencv_bicubic(size):
    wanted = cv2.resize(FLOATS, size[::-1], interpolation=cv2.INTER_CUBIC)
    actual = nps.resize(FLOATS, size, method="bicubic", cubic_a=-0.75)
    np.testing.assert_allclose(actual, wanted, atol=2e-5)


@pytest.mark.parametrize("size", [(50, 50), (97, 133), (302, 333)], ids=str)
def test_opencv_area(size):
    wanted = cv2.resize(FLOATS, size[::-1], interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(nps.resize(FLOATS, size, method="area"), wanted, atol=1e-6)


@SIZES
def test_matlab(size):
    actual = nps.resize(FLOATS, size, method="bicubic", antialias=True, border="symmetric")
    np.testing.assert_allclose(actual, resize_reference.matlab(FLOATS, size), atol=2e-7)


@pytest.mark.parametrize("size", [(224, 224), (600, 902), (431, 333)])
def test_within_one_of_opencv(size):
    difference = np.int16(nps.resize(PHOTO, size)) - cv2.resize(PHOTO, size[::-1])
    assert np.abs(difference).max() <= 1


@pytest.mark.optimized
@pytest.mark.parametrize("method", ["bilinear", "lanczos3"])
@pytest.mark.parametrize("dtype", TYPES)
def test_flat_images_stay_flat(dtype, method):
    limits = jnp.finfo(dtype) if "float" in dtype else np.iinfo(dtype)
    values = np.array([0.7 if "float" in dtype else limits.max, limits.min], dtype)
    x = np.broadcast_to(values.reshape(2, 1, 1, 1), (2, 23, 229, 1))
    actual = nps.resize(x, (61, 37), method=method, antialias=method != "bilinear")
    np.testing.assert_array_equal(actual, np.broadcast_to(x[:, :1, :1], actual.shape))


@pytest.mark.optimized
def test_huge_values_of_both_signs_do_not_overflow():
    check(np.tile(np.float32([2e38, -2e38]), (1, 9, 40))[..., None], (5, 37), method="area")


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


@pytest.mark.parametrize("size", [(21, 150), (189, 33), (63, 66)], ids=str)
@pytest.mark.parametrize("method", ["bicubic", "lanczos3", "area"])
def test_a_nan_reaches_only_the_outputs_that_weigh_it(rng, method, size):
    """At whole ratios, some pixels within a window have weight 0."""
    options = {"method": method, "antialias": True, "border": "constant"}
    x, cotangent = rng.random((63, 66), np.float32), rng.random(size, np.float32)
    x[31, 28] = cotangent[10, 16] = np.nan
    result, backward = jax.vjp(lambda x: nps.resize(x, size, fill=np.nan, **options), x)
    rows, columns = (m != 0 for m in resize_reference.matrices(x.shape, size, **options))
    holes = np.pad(np.isnan(x), (0, 1), constant_values=True)
    np.testing.assert_array_equal(np.isnan(result), rows @ holes @ columns.T)
    reached = (rows.T @ np.isnan(cotangent) @ columns)[:-1, :-1]
    np.testing.assert_array_equal(np.isnan(backward(cotangent)[0]), reached)


@pytest.mark.covering(2)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("size", [(9, 14), (45, 100), (67, 150), (90, 31)], ids=str)
@pytest.mark.parametrize("method", ["nearest", "bilinear"])
def test_a_gradient_of_two_taps_or_fewer(rng, kernel_backend, method, size, dtype):
    """Most pixels have none, and those must not see a NaN."""
    x, options = random_images(rng, (2, 90, 201, 3), dtype), {"method": method}
    check_gradient(x, size, backend=kernel_backend, border="constant", **options)
    scale = functools.partial(nps.resize, size=size, backend=kernel_backend, **options)
    (gradient,) = jax.vjp(scale, x)[1](np.full((2, *size, 3), np.nan, x.dtype))
    reached = resize_reference.gradient(np.ones((2, *size, 3)), x.shape[1:3], **options) != 0
    np.testing.assert_array_equal(np.float32(gradient), np.where(reached, np.nan, 0))


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_derivatives_and_vmap(rng, method):
    x = random_images(rng, (3, 5, 4, 2), "float32")
    scaled = functools.partial(nps.resize, size=(7, 3), method=method, border="constant", fill=2)
    check_second_order(lambda x: scaled(x * x), (x,), step=1e-2, tolerance=2e-3)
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
        ({"cubic_a": 0.75}, ValueError, "cubic_a must be from -3 to 0"),
        ({"antialias": 1}, TypeError, "antialias must be a bool"),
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
