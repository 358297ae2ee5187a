"""Bad input is refused while tracing, with the function, the argument and the way out."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_nppstats as nps

RGB = np.zeros((5, 6, 3), np.float32)
BYTES = RGB.astype(np.uint8)
PAIRS = nps.ComplexPairs(np.zeros((5, 6, 3, 2), np.int16))


@pytest.mark.parametrize(
    ("x", "ref", "options", "error", "message"),
    [
        (RGB, BYTES, {}, TypeError, r"x is float32\[5, 6, 3\] and ref is uint8.*convert both"),
        (RGB, RGB.astype("complex64"), {}, TypeError, "float32.*complex64"),
        (PAIRS, RGB.astype("int16"), {}, TypeError, "ComplexPairs of int16"),
        (RGB.astype(jnp.float8_e5m2), RGB, {}, TypeError, "x is float8_e5m2; use one of"),
        (RGB, None, {}, TypeError, "ref must be an array of numbers, got NoneType"),
        ("a.png", RGB, {}, TypeError, "x must be an array of numbers, got str"),
        (np.ma.masked_equal(RGB, 0), RGB, {}, TypeError, "x is a NumPy masked array"),
        (np.array([[2**31]]), np.array([[0]]), {}, ValueError, "x is int64.*not fit int32"),
        (RGB, RGB[:1], {}, ValueError, "height, width and channels must match"),
        (RGB, RGB[..., :1], {}, ValueError, "height, width and channels must match"),
        (RGB[:0], RGB[:0], {}, ValueError, "no pixels"),
        (RGB[0, 0], RGB[0, 0], {}, ValueError, "too few axes"),
        (RGB.T, RGB.T, {}, ValueError, "ambiguous.*axis=-1.*axis=-3.*axis=None"),
        (np.stack([RGB] * 2), np.stack([RGB] * 3), {}, ValueError, r"x has \(2,\), ref has \(3,\)"),
        (RGB, RGB, {"channel_axis": 0}, ValueError, "channel_axis=0; pass channel_axis=-1"),
        (RGB, RGB, {"mask": RGB[..., 0]}, TypeError, "mask must be bool or integer.*mask > 0"),
        (RGB, RGB, {"mask": BYTES}, ValueError, r"mask has shape \(5, 6, 3\).*\(5, 6\)"),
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
