"""Every pointwise metric against independent references, on every backend."""

import cv2
import jax
import numpy as np
import pytest
import skimage
from hypothesis import given
from hypothesis import strategies as st
from reference import METRICS, ORDERS, call, check, random_images

import jax_nppstats as nps

FUSED_TYPES = ["bool", "uint8", "int8", "uint16", "int16", "float16", "bfloat16", "float32"]
WIDE_TYPES = ["uint32", "int32", "complex64", "pairs16", "pairs32"]
X64_TYPES = ["float64", "int64", "uint64", "complex128"]
SQUARED = [name for name in METRICS if name.endswith(("l2", "mse", "psnr"))]
CASES = {
    "grey": ((2, 19, 23), {"channel_axis": None}),
    "rgb": ((3, 17, 21, 3), {}),
    "rgb by channel": ((3, 17, 21, 3), {"per_channel": True}),
    "planar reordered": (
        (2, 5, 9, 31),
        {"channel_axis": -3, "channels": (4, 0, 2), "per_channel": True},
    ),
    "no alpha": ((2, 11, 13, 4), {"channels": (0, 1, 2)}),
}


def served(backend, dtype):
    """What the manual says that a backend serves."""
    if backend == "xla" or dtype in FUSED_TYPES:
        return METRICS
    if backend == "fused" or dtype in ("int64", "uint64", "complex128"):
        return []
    return (
        METRICS if dtype in ("complex64", "pairs16") else [m for m in METRICS if m not in SQUARED]
    )


def check_type(rng, backend, dtype, case, masked):
    shape, options = CASES[case]
    x, ref = random_images(rng, shape, dtype), random_images(rng, shape, dtype)
    size = shape[1:3] if options.get("channel_axis") != -3 else shape[2:]
    mask = rng.random((shape[0], *size)) < 0.6 if masked else None
    names = served(backend, dtype)
    for name in sorted(set(METRICS) - set(names)):
        with pytest.raises(ValueError, match=f'backend="{backend}".*pass backend="auto"'):
            call(name, x, ref, 255, mask=mask, backend=backend, **options)
    check(backend, x, ref, names, mask, **options)


@pytest.mark.covering(2)
@pytest.mark.parametrize("masked", [False, True], ids=["whole", "masked"])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype", FUSED_TYPES + WIDE_TYPES)
def test_types_and_layouts(rng, backend, dtype, case, masked):
    check_type(rng, backend, dtype, case, masked)


@pytest.mark.covering
@pytest.mark.parametrize("case", ["rgb", "planar reordered"])
@pytest.mark.parametrize("dtype", [*X64_TYPES, "uint8"])
def test_with_x64(rng, x64, backend, dtype, case):
    check_type(rng, backend, dtype, case, masked=case != "rgb")


@pytest.mark.covering
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("shape", "channel_axis"), [((257, 263, 5), -1), ((9, 263, 17), -1), ((5, 9, 263), -3)]
)
def test_long_rows_of_many_channels(rng, shape, channel_axis, per_channel):
    x, ref = random_images(rng, (2, 2, *shape), "int32")
    mask = rng.random(np.delete(shape, channel_axis)) < 0.5
    check("xla", x, ref, mask=mask, channel_axis=channel_axis, per_channel=per_channel)


@pytest.mark.covering
@pytest.mark.parametrize("masked", [False, True], ids=["whole", "masked"])
@pytest.mark.parametrize("size", [(1, 1), (3, 5), (7, 12), (37, 41)])
@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_many_channels_apart_in_plain_jax(rng, dtype, size, masked):
    x, ref = random_images(rng, (2, 2, *size, 19), dtype)
    mask = rng.random((2, *size)) < 0.5 if masked else None
    names = ["norm_l1", "norm_rel_l2", "maximum_error", "average_relative_error"]
    check("xla", x, ref[0], names, mask, alone=True, per_channel=True)


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "uint32", "complex64", "pairs16", "float64"])
def test_many_selected_channels_apart_in_plain_jax(rng, x64, dtype):
    x, ref = (random_images(rng, (2, 9, 11, 23), dtype) for _ in range(2))
    names = ["norm_rel_l2", "maximum_error", "average_relative_error"]
    check("xla", x, ref, names, channels=(*range(4, 21), 22, 0), per_channel=True)


@given(st.data())
def test_any_shape_selection_and_broadcast(backend, data):
    draw, rng = data.draw, np.random.default_rng(0)
    height, width = draw(st.integers(1, 70)), draw(st.integers(1, 70))
    count, planar = draw(st.sampled_from([1, 2, 3, 4, 5, 31])), draw(st.booleans())
    channels = draw(st.none() | st.lists(st.integers(0, count - 1), min_size=1, unique=True))
    per_channel = draw(st.booleans())
    dtype = draw(st.sampled_from(FUSED_TYPES))
    batches = st.sampled_from([(), (3,), (2, 1), (2, 3)])
    image = (count, height, width) if planar else (height, width, count)
    x, ref = (random_images(rng, draw(batches) + image, dtype) for _ in range(2))
    mask = (
        rng.integers(0, 3, (*draw(st.sampled_from([(), (3,), (2, 3)])), height, width), np.uint8)
        * 127
    )
    if planar:  # There, a mask with as many axes as an image would have a channel axis.
        x, ref = (a.reshape((1,) * (5 - a.ndim) + a.shape) for a in (x, ref))
    names = draw(st.lists(st.sampled_from(METRICS), min_size=1, max_size=3, unique=True))
    options = {"channel_axis": -3 if planar else -1, "per_channel": per_channel}
    check(
        backend, x, ref, names, mask if draw(st.booleans()) else None, channels=channels, **options
    )


@pytest.mark.parametrize("order", ORDERS.values())
def test_photograph_against_opencv(backend, order):
    ref = skimage.data.chelsea()
    x = cv2.GaussianBlur(ref, (5, 5), 0)
    mask = (ref[..., 0] > 120).astype(np.uint8)
    kind = {1: cv2.NORM_L1, 2: cv2.NORM_L2, np.inf: cv2.NORM_INF}[order]
    options = {"ord": order, "mask": mask, "backend": backend}
    actual = [
        nps.norm(x, **options),
        nps.norm_diff(x, ref, **options),
        nps.norm_rel(x, ref, **options),
    ]
    wanted = [
        cv2.norm(x, kind, mask),
        cv2.norm(x, ref, kind, mask),
        cv2.norm(x, ref, kind | cv2.NORM_RELATIVE, mask),
    ]
    np.testing.assert_allclose(actual, wanted, rtol=2e-6)
    assert nps.psnr(x, ref, backend=backend) == pytest.approx(cv2.PSNR(x, ref), abs=1e-5)


def test_worked_values(backend):
    black, grey = np.zeros((8, 8), np.uint8), np.full((8, 8), 16, np.uint8)
    scores = nps.compare(black, grey, ["mse", "mae", "psnr"], backend=backend)
    assert list(scores) == ["mse", "mae", "psnr"]
    np.testing.assert_allclose(list(scores.values()), [256, 16, 24.0484], rtol=1e-6)
    white = np.full((100, 100, 4), 255, np.uint8)
    assert nps.norm_diff(white, 0 * white, backend=backend) == 51000
    small = np.array([[1, 2], [3, 4]], np.uint8)
    norms = [nps.norm(small, order, backend=backend) for order in ORDERS.values()]
    np.testing.assert_allclose(norms, [10, 30**0.5, 4], rtol=1e-6)
    errors = np.float32([0.1, 0.01]).reshape(2, 1, 1, 1)
    np.testing.assert_allclose(
        nps.psnr(errors, 0 * errors, data_range=1, backend=backend), [20, 40]
    )


def test_data_range_broadcasts_with_the_batch(rng, backend):
    x, ref = random_images(rng, (2, 1, 3, 6, 7, 3), "uint8")
    check(backend, x, ref, ["psnr"], data_range=np.array([[100], [255]]), per_channel=True)


def test_two_float_types_promote(rng, backend):
    x, ref = random_images(rng, (5, 7, 3), "float16"), random_images(rng, (5, 7, 3), "bfloat16")
    check(backend, x, ref)


@pytest.mark.parametrize(
    ("dtype", "without_x64", "with_x64"),
    [
        ("uint8", "float32", "float64"),
        ("bfloat16", "float32", "float32"),
        ("complex64", "float32", "float32"),
        ("float64", "float32", "float64"),
    ],
)
def test_result_type(rng, dtype, without_x64, with_x64):
    x = random_images(rng, (3, 3), dtype)
    assert nps.psnr(x, x, data_range=2**40).dtype == without_x64
    assert not jax.config.jax_enable_x64
    with jax.enable_x64(True):
        assert nps.psnr(x, x, data_range=1.0).dtype == with_x64


@pytest.mark.parametrize(
    ("image", "mask", "channel_axis", "result"),
    [
        ((2, 5, 6, 3), (2, 5, 6, 1), -1, (2,)),
        ((2, 3, 5, 6), (2, 1, 5, 6), -3, (2,)),
        ((2, 3, 5, 6), (2, 5, 6, 1), -3, (2,)),
        ((2, 5, 6, 3), (2, 1, 5, 6), -1, (2, 2)),
        ((2, 5, 6), (2, 1, 5, 6), None, (2, 2)),
        ((2, 1, 1), (1, 1, 1), None, (2,)),
        ((3, 5, 6), (2, 1, 5, 6), -3, (2,)),
        ((3, 3, 5, 6), (3, 5, 6), -3, (3,)),
        ((3, 3, 3), (3, 3, 3), -1, ()),
    ],
)
def test_a_masks_channel_axis_is_not_a_batch_axis(image, mask, channel_axis, result):
    norms = nps.norm(np.ones(image), mask=np.ones(mask, bool), channel_axis=channel_axis)
    assert norms.shape == result


def test_any_non_zero_mask_value_keeps_a_pixel(backend):
    x = np.ones((1, 3), np.uint8)
    for mask in (np.int8([[-128, 0, 2]]), np.int32([[256, 0, -1]]), np.int64([[2**32, 0, 1]])):
        assert nps.norm(x, 1, mask=mask, backend=backend) == 2


def test_negative_channels_count_from_the_end():
    x = np.float32([[[1, 2, 3]]])
    np.testing.assert_array_equal(nps.norm(x, channels=[-1, 0], per_channel=True), [3, 1])
