"""Bad input is refused while tracing, with the function, the argument and the way out."""

import ast
import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import jax_nppstats as nps

RGB = np.zeros((5, 6, 3), np.float32)
BYTES = RGB.astype(np.uint8)
PALETTE = Image.new("P", (6, 5))
PAIRS = nps.ComplexPairs(np.zeros((5, 6, 3, 2), np.int16))


@pytest.mark.parametrize(
    ("x", "ref", "options", "error", "message"),
    [
        (RGB, BYTES, {}, TypeError, r"x is float32\[5, 6, 3\] and ref is uint8.*convert both"),
        (RGB, RGB.astype("complex64"), {}, TypeError, "float32.*complex64"),
        (PAIRS, RGB.astype("int16"), {}, TypeError, "ComplexPairs of int16"),
        (RGB.astype(jnp.float8_e5m2), RGB, {}, TypeError, "x is float8_e5m2; use one of"),
        (RGB, None, {}, TypeError, "ref must be a JAX or NumPy array, got NoneType$"),
        (np.array(["a.png"]), RGB, {}, TypeError, "x must be an array of numbers, got <U5"),
        (RGB.tolist(), RGB, {}, TypeError, r"got list; pass np.asarray\(x\)"),
        (PALETTE, BYTES, {}, TypeError, r'got Image; pass np.asarray\(x.convert\("RGB"\)\)'),
        (RGB, RGB, {"mask": PALETTE}, TypeError, r'mask must be a JAX.*mask.convert\("L"\)'),
        (Image.new("I;16", (6, 5)), RGB, {}, TypeError, r"got Image; pass np.asarray\(x\)$"),
        (RGB, RGB, {"pixel_weights": [[[1]]]}, TypeError, "pixel_weights must be a JAX or NumPy"),
        (np.ma.masked_equal(RGB, 0), RGB, {}, TypeError, "x is a NumPy masked array"),
        (np.array([[2**31]]), np.array([[0]]), {}, ValueError, "x is int64.*not fit int32"),
        (RGB, RGB[:1], {}, ValueError, r"width and channels must match.*resize\(x, \(1, 6\)\)"),
        (RGB, RGB[..., :1], {}, ValueError, "channels must match.*channels that they share"),
        (RGB[..., 0], RGB[..., :1], {}, ValueError, "give both a channel axis, or neither"),
        (RGB[:0], RGB[:0], {}, ValueError, "no pixels"),
        (RGB.T, RGB.T, {}, ValueError, "ambiguous.*axis=-1.*axis=-3.*axis=None"),
        (np.stack([RGB] * 2), np.stack([RGB] * 3), {}, ValueError, r"x has \(2,\), ref has \(3,\)"),
        (RGB, RGB, {"channel_axis": 1}, ValueError, "channel_axis=1; pass channel_axis=-1"),
        (RGB, RGB, {"mask": RGB[..., 0]}, TypeError, "mask must be bool or integer.*mask > 0"),
        (RGB, RGB, {"mask": BYTES[..., :2]}, ValueError, r"mask has shape \(5, 6, 2\).*\(5, 6\)"),
        (RGB[None], RGB, {"channel_axis": 2}, ValueError, "needs images of one rank"),
        (RGB, RGB, {"spatial_dims": 4}, ValueError, "spatial_dims must be 1, 2 or 3"),
        (RGB[0], RGB[0], {"per_channel": True}, ValueError, "ambiguous; pass spatial_dims=1"),
        (RGB[0], RGB[0], {"channels": 0}, ValueError, "or channel_axis=None for a grey image"),
        (RGB, RGB, {"pixel_weights": RGB[:, 0, 0]}, ValueError, r"as in \(5, 1, 1\)"),
        (RGB, RGB, {"pixel_weights": RGB[..., 0]}, ValueError, r"as in \(5, 6, 1\)"),
        (RGB, RGB, {"pixel_weights": RGB[:2]}, ValueError, r"as in \(5, 6, 1\)"),
        (RGB, RGB, {"pixel_weights": RGB * 1j}, TypeError, "pixel_weights must be real"),
        (RGB, RGB, {"pixel_weights": RGB, "backend": "npp"}, ValueError, "takes no pixel_weights"),
        (RGB, RGB, {"mask": BYTES, "backend": "fused"}, ValueError, "masks of whole pixels only"),
        (RGB, RGB, {"clip": True}, ValueError, r"clip=True needs .*data_range=\(low, high\)"),
        (PAIRS, PAIRS, {"clip": True}, TypeError, "x is complex, and cannot be clipped"),
        (RGB, RGB, {"crop": 3}, ValueError, "crop=3 leaves nothing"),
        (RGB, RGB, {"crop": -1}, ValueError, "crop must not be negative"),
        (RGB, RGB, {"crop": (1, 2)}, ValueError, r"\(before, after\) for each spatial axis"),
        (RGB, RGB, {"crop": [(1, 2)]}, ValueError, "for each of 2 spatial axes"),
        (RGB, BYTES.astype("uint16"), {"data_range": (0, 1)}, TypeError, "scales may differ"),
        (RGB, RGB, {"data_range": [0, 1]}, TypeError, "pass a tuple of two scalars"),
        (RGB, RGB, {"data_range": (1, 2, 3)}, TypeError, "pass a tuple of two scalars"),
        (RGB, RGB, {"data_range": (1, 0)}, ValueError, "must be positive.*lower bound first"),
        (RGB, RGB, {"data_range": (1e9, 1e9 + 1)}, ValueError, "positive and finite in float32"),
        (RGB, RGB, {"data_range": 1e-50}, ValueError, "positive and finite in float32"),
        (RGB, RGB, {"data_range": 1e50}, ValueError, "positive and finite in float32"),
        (RGB, RGB, {"data_range": np.ones(2)}, ValueError, "must broadcast against their batch"),
        (RGB, RGB, {"data_range": RGB + 1}, ValueError, "with 1 for the spatial ones"),
        (RGB, RGB, {"data_range": np.ones((1, 1, 3))}, ValueError, "from channel to channel"),
        (RGB, RGB, {"channels": 3}, ValueError, "from 0 to 2, got"),
        (RGB, RGB, {"channels": ()}, ValueError, "one or more"),
        (RGB, RGB, {"channels": (0, -3)}, ValueError, "distinct"),
        (RGB, RGB, {"channels": 1.0}, TypeError, "channels must be an int or a sequence"),
        (RGB, RGB, {"channels": [True, False]}, TypeError, "channels must be an int"),
        (RGB, RGB, {"per_channel": "yes"}, TypeError, "per_channel must be a bool"),
        (RGB, RGB, {"backend": "cuda"}, ValueError, "backend must be one of 'auto'"),
        (RGB, RGB, {"data_range": None}, ValueError, "data_range is required for float32"),
        (RGB, RGB, {"data_range": 0}, ValueError, "data_range must be positive"),
        (RGB, RGB, {"data_range": np.nan}, ValueError, "data_range must be positive"),
        (RGB, RGB, {"data_range": 1j}, TypeError, "data_range must be a real number"),
    ],
)
def test_bad_arguments(x, ref, options, error, message):
    with pytest.raises(error, match=f"psnr: .*{message}"):
        nps.psnr(x, ref, **{"data_range": 1, **options})


@pytest.mark.parametrize(
    ("x", "ref", "mask", "message"),
    [
        ((3, 5, 6), (3, 5, 6), (2, 5, 6), r"2 masks for one image are \(2, 1, 5, 6\)"),
        ((2, 1, 3, 5, 6), (2, 3, 5, 6), (2, 1, 5, 6), "its 1 could be a batch axis or a channel"),
        ((3, 3, 5, 6), (3, 5, 6), (3, 5, 6), "its 3 could be a batch axis or a channel"),
    ],
)
def test_ambiguous_masks_beside_planar_images(x, ref, mask, message):
    with pytest.raises(ValueError, match=f"mse: mask has shape.*{message}"):
        nps.mse(np.ones(x), np.ones(ref), mask=np.ones(mask, bool), channel_axis=-3)


def message_of(function, *arguments, **options):
    with pytest.raises((TypeError, ValueError)) as error:
        function(*arguments, **options)
    return str(error.value)


@pytest.mark.parametrize(
    ("dtype", "suggested"),
    [
        ("bfloat16", ["1.0", "(-1, 1)"]),
        ("uint16", ["65535", "1023"]),
        ("int16", ["(-32768, 32767)"]),
        ("int32", ["255"]),
        ("bool", ["1"]),
        ("complex64", []),
    ],
)
def test_the_suggested_range_fits_the_type(dtype, suggested):
    x = RGB.astype(jnp.dtype(dtype))
    assert re.findall(r"data_range=([\d.]+|\(.*?\))", message_of(nps.psnr, x, x)) == suggested


@pytest.mark.parametrize(
    ("shape", "options", "remedies"),
    [
        ((7,), {}, [{"spatial_dims": 1}]),
        ((7, 3), {"channel_axis": -1}, [{"channel_axis": None}, {"spatial_dims": 1}]),
        ((7, 3), {"spatial_dims": 3}, [{"spatial_dims": 2}, {"spatial_dims": 1}]),
        ((7,), {"channel_axis": -3}, []),
        ((), {}, []),
    ],
)
def test_each_remedy_for_too_few_axes_works(shape, options, remedies):
    x = np.zeros(shape, np.float32)
    message = message_of(nps.norm, x, **options)
    assert "too few axes" in message
    suggested = re.findall(r"(\w+)=(\w+)", message)
    assert [{name: ast.literal_eval(value)} for name, value in suggested] == remedies
    for remedy in remedies:
        assert jax.eval_shape(functools.partial(nps.norm, **options | remedy), x).shape == ()


def test_no_remedy_names_an_option_that_the_function_lacks():
    assert message_of(nps.resize, RGB[0, 0], (2, 2)).endswith("pass x with 2 axes or more")
    assert message_of(nps.npp.ssim, BYTES[0, 0], BYTES[0, 0]).endswith("with 2 axes or more")
    assert message_of(nps.align, RGB, BYTES, "scale").endswith("one type and one scale")
    assert message_of(nps.ssim_map, BYTES, BYTES, mask=RGB).endswith("mask > 0.5")


def test_luma_of_other_channels():
    rgba = np.zeros((4, 5, 4), np.uint8)
    assert message_of(nps.luma, rgba).endswith("rgb[..., :3]")
    assert message_of(nps.luma, rgba, channel_axis=0).endswith("rgb[..., :3, :, :]")
    assert "rgb is grey" in message_of(nps.luma, rgba[0])


def test_a_keyword_that_a_function_does_not_take():
    with pytest.raises(TypeError, match=r"mse\(\) got an unexpected .* 'weights'.*pixel_weights"):
        nps.mse(RGB, RGB, weights=RGB)
    with pytest.raises(TypeError, match="unexpected keyword argument 'per_channel'"):
        nps.ssim_map(BYTES, BYTES, per_channel=True)


@pytest.mark.parametrize("order", [0, 3, -np.inf, "fro", None, True, [1]])
def test_bad_order(order):
    with pytest.raises(ValueError, match="norm_rel: ord must be the number 1, 2 or inf"):
        nps.norm_rel(RGB, RGB, order)


@pytest.mark.parametrize(
    ("metrics", "error"), [("mse", TypeError), ([], ValueError), (["norm_l1"], ValueError)]
)
def test_bad_metric_names(metrics, error):
    with pytest.raises(error, match=r"compare: .*metrics.*mse"):
        nps.compare(RGB, RGB, metrics)


def test_options_cannot_be_traced():
    for name, value in [("channels", 0), ("per_channel", True), ("channels", jnp.arange(2))]:
        with pytest.raises(TypeError, match=f"norm: {name} must be .* known when tracing"):
            jax.jit(lambda v, name=name: nps.norm(RGB, **{name: v}))(value)


def test_bad_complex_pairs():
    with pytest.raises(TypeError, match="int16 or int32 pairs, got float32"):
        nps.ComplexPairs(RGB[..., :2])
    with pytest.raises(ValueError, match="must end in an axis of 2"):
        nps.ComplexPairs(RGB.astype(np.int16))


@pytest.mark.parametrize("name", ["npp", "fused"])
def test_a_gpu_backend_does_not_turn_into_another(name):
    x = jax.device_put(BYTES, jax.devices("cpu")[0])
    with pytest.raises(ValueError, match=f'mse: backend="{name}" needs an NVIDIA GPU'):
        nps.mse(x, x, backend=name)
