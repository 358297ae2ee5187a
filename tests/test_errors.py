"""Bad input is refused while tracing, with the function, the argument and the way out."""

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
        (RGB, None, {}, TypeError, "ref must be a JAX or NumPy array, got NoneType"),
        (np.array(["a.png"]), RGB, {}, TypeError, "x must be an array of numbers, got <U5"),
        (RGB.tolist(), RGB, {}, TypeError, r"got list; pass np.asarray\(x\)"),
        (PALETTE, BYTES, {}, TypeError, r'got Image; pass np.asarray\(x.convert\("RGB"\)\)'),
        (RGB, RGB, {"mask": PALETTE}, TypeError, "mask must be a JAX or NumPy array"),
        (RGB, RGB, {"pixel_weights": [[[1]]]}, TypeError, "pixel_weights must be a JAX or NumPy"),
        (np.ma.masked_equal(RGB, 0), RGB, {}, TypeError, "x is a NumPy masked array"),
        (np.array([[2**31]]), np.array([[0]]), {}, ValueError, "x is int64.*not fit int32"),
        (RGB, RGB[:1], {}, ValueError, "height, width and channels must match"),
        (RGB, RGB[..., :1], {}, ValueError, "height, width and channels must match"),
        (RGB[:0], RGB[:0], {}, ValueError, "no pixels"),
        (RGB[0, 0], RGB[0, 0], {}, ValueError, "too few axes"),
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
        (RGB, RGB, {"clip": True}, ValueError, r"clip=True needs the bounds, as in data_range=\("),
        (PAIRS, PAIRS, {"clip": True}, TypeError, "x is complex, and cannot be clipped"),
        (RGB, RGB, {"crop": 3}, ValueError, "crop=3 leaves nothing"),
        (RGB, RGB, {"crop": -1}, ValueError, "crop must not be negative"),
        (RGB, RGB, {"crop": (1, 2)}, ValueError, r"\(before, after\) for each spatial axis"),
        (RGB, RGB, {"crop": [(1, 2)]}, ValueError, "for each of 2 spatial axes"),
        (RGB, BYTES.astype("uint16"), {"data_range": (0, 1)}, TypeError, "scales may differ"),
        (RGB, RGB, {"data_range": [0, 1]}, TypeError, "pass a tuple of two scalars"),
        (RGB, RGB, {"data_range": (1, 2, 3)}, TypeError, "pass a tuple of two scalars"),
        (RGB, RGB, {"data_range": (1, 0)}, ValueError, "data_range must be positive"),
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


def test_a_keyword_that_a_function_does_not_take():
    with pytest.raises(TypeError, match=r"mse\(\) got an unexpected keyword argument 'weights'"):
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
