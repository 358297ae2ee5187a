"""Seeded draws of types, layouts, options and transformations together, against float64 NumPy.

A backend is given only what the manual says that it serves, so a refusal is a failure.
"""

import functools

import error_reference
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
import resize_reference
import ssim_reference
from conftest import has_gpu
from test_resize import BORDERS, METHODS, SAMPLINGS

import jax_nppstats as nps

FLOATS = ["float32", "float16", "bfloat16"]
WHITES = {"uint8": 200, "int8": 100, "uint16": 50_000, "int16": 25_000}
ARRAYS = ("mask", "pixel_weights", "data_range")
BY_VALUE = {"pixel_weights", "mask of values"}


def on_backends(*kernels):
    return pytest.mark.parametrize("route", ["auto", "xla", *(kernels if has_gpu() else ())])


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def flip(rng):
    return pick(rng, False, True)


def draw_layout(rng, dims):
    """The `channel_axis`, the number of channels, and what lays out a shape."""
    axis = pick(rng, -1, -1, dims + 1, -dims - 1, 1, None)

    def lay(batch, size, channels):
        if axis is None:
            return (batch, *size)
        return (batch, *size, channels) if axis in (-1, dims + 1) else (batch, channels, *size)

    return axis, 1 if axis is None else pick(rng, 1, 2, 3, 3, 4, 7, 17), lay


def draw_images(rng, shape, moves, lows):
    """x and ref, which differ everywhere, and bounds that some of their values lie beyond."""
    levels = rng.uniform(0.1, 0.95, (pick(rng, 1, shape[0]), *shape[1:]))
    pair = levels * (1 + rng.choice([-1, 1], shape) * rng.uniform(0.1, 0.3, shape)), levels
    first = "float32" if moves else pick(rng, *FLOATS, *WHITES, "uint8")
    if first in WHITES and (first != "uint8" or flip(rng)):
        white = WHITES[first]
        return *((white * a).round().astype(first) for a in pair), (white // 8, white)
    low = pick(rng, *lows)
    types = first, pick(rng, *FLOATS) if first == "uint8" else pick(rng, first, *FLOATS, "uint8")
    x, ref = (
        np.uint8(255 * a.clip(0, 1)) if t == "uint8" else (low + 1.7 * a).astype(jnp.dtype(t))
        for a, t in zip(pair, types, strict=True)
    )
    return x, ref, (low, low + 1.7)


def draw_call(rng, dims, moves, least_side=3, without=(), lows=(0, -0.7, 16)):
    """Two images, and the options that the metrics share."""
    axis, count, lay = draw_layout(rng, dims)
    spread = {1: [3000], 2: [30, 200], 3: [4, 8, 30]}[dims]
    size = [int(n) for n in least_side + 4 + rng.integers(0, spread)]
    shape = lay(2, size, count)
    x, ref, bounds = draw_images(rng, shape, moves, lows)
    options = {"spatial_dims": dims, "channel_axis": axis}
    options["crop"] = pick(rng, 0, 0, 2, rng.integers(0, 3, (dims, 2)).tolist())
    if "per_channel" not in without:
        options["per_channel"] = flip(rng)
    if count > 1 and flip(rng):
        options["channels"] = rng.permutation(count)[: rng.integers(1, count + 1)].tolist()

    is_mixed = (x.dtype == np.uint8) != (ref.dtype == np.uint8)
    if is_mixed or flip(rng):
        options |= {"data_range": bounds, "clip": flip(rng)}
    else:
        by_channel = options.get("per_channel") and "range by channel" not in without
        spans = pick(rng, (), (2,), lay(2, [1] * dims, count if by_channel else 1))
        options["data_range"] = np.float32(np.ptp(bounds) * rng.uniform(1, 2, spans))

    if "mask" not in without and flip(rng):
        of_values = () if "mask of values" in without else [shape]
        kept = rng.random(pick(rng, size, (2, *size), *of_values)) < 0.8
        options["mask"] = kept.astype(pick(rng, bool, np.uint8))
    if "pixel_weights" not in without and flip(rng):
        by_channel = "weights by channel" not in without
        extents = [pick(rng, 1, n) for n in lay(2, size, count if by_channel else 1)]
        weights = rng.integers(0 if np.prod(extents) > 50 else 1, 9, extents)
        options["pixel_weights"] = weights.astype(pick(rng, np.float32, np.uint8))
    return x, ref, options


def eagerly(compile, function, x, *others):
    return (function if compile is jax.jit else compile(function))(x, *others)


def on_stored_images(compile, function, *arguments):
    return compile(function)(*arguments)


def on_images_made_in_the_program(compile, function, x, ref, arrays):
    made = compile(lambda x, ref, arrays: function(x[:, ::-1], ref[:, ::-1], arrays))
    return made(x[:, ::-1].copy(), ref[:, ::-1].copy(), arrays)


def under_vmap(compile, function, x, *others):
    mapped = compile(jax.vmap(function, (1, None, None)))(np.stack([x[::-1], x], 1), *others)
    return jax.tree.map(lambda results: np.asarray(results)[1], mapped)


WAYS = [on_stored_images, under_vmap, on_images_made_in_the_program, eagerly]


def moves(draw):
    """Whether x has a gradient. Eight draws have each way with one and without."""
    return (draw + draw // len(WAYS)) % 2 == 0


def check(rng, route, draw, ours, truth, x, ref, options):
    """Both functions give a dict; `truth` has the value and the error that it may have."""
    print(f"x {x.dtype}{x.shape}, ref {ref.dtype}{ref.shape}")  # Shown if the test fails.
    print({k: f"{a.dtype}{a.shape}" if hasattr(a, "shape") else a for k, a in options.items()})
    wanted = truth(x, ref, **options)
    probes = {k: np.float32(rng.uniform(0.5, 1.5, np.shape(a))) for k, (a, _) in wanted.items()}

    def program(x, ref, arrays):
        def values(x):
            return ours(x, ref, **options | arrays, backend=route)

        if not moves(draw):
            return values(x), None
        found, backward = jax.vjp(values, x)
        return found, backward(probes)[0]

    # Without a GPU "auto" is the CPU's plain JAX already.
    compile = reference.jit_for_cuda if route == "xla" else jax.jit
    arrays = {name: options[name] for name in ARRAYS if name in options}
    found, gradient = jax.device_get(WAYS[draw % len(WAYS)](compile, program, x, ref, arrays))
    for name, (value, error) in wanted.items():
        actual = np.float64(found[name])
        assert actual.shape == value.shape, name
        np.testing.assert_array_equal(np.isnan(actual), np.isnan(value), name)
        assert not (abs(actual - value) > error).any(), (name, np.nanmax(abs(actual - value)))
    if moves(draw):
        direction, step = rng.normal(size=x.shape), 1e-7
        ahead, behind = (truth(x + s * direction, ref, **options) for s in (step, -step))
        rise = sum(np.nansum(probes[k] * (ahead[k][0] - behind[k][0])) for k in wanted)
        size = np.linalg.norm(np.float64(gradient))
        assert np.sum(gradient * direction) == pytest.approx(
            rise / step / 2, abs=3e-4 * size + 1e-7
        )


def generator(route, draw):
    return np.random.default_rng([draw, *route.encode()])


def pointwise_truth(names, x, ref, **options):
    values = {name: reference.expected(name, x, ref, **options) for name in names}
    return {k: (a, 2e-6 * abs(a) + 1e-5 * (k == "psnr")) for k, a in values.items()}


@on_backends("fused", "npp")
def test_pointwise_metrics(route, draw):
    rng = generator(route, draw)
    without = BY_VALUE if route in ("fused", "npp") else ()
    call = draw_call(rng, pick(rng, 1, 2, 2, 3), moves(draw), without=without)
    names = rng.permutation(reference.COMPARISONS)[: pick(rng, 1, 1, 3)].tolist()
    ours = functools.partial(nps.compare, metrics=names)
    check(rng, route, draw, ours, functools.partial(pointwise_truth, names), *call)


def ssim_truth(name, window, x, ref, mask=None, pixel_weights=None, per_channel=False, **reading):
    a, b, keep, span = reference.counted(x, ref, mask=mask, **reading)
    low = reading["data_range"][0] if isinstance(reading["data_range"], tuple) else 0
    options = {"mask": keep, "spatial_dims": reading["spatial_dims"], "data_range": 1} | window
    if pixel_weights is not None:
        options["pixel_weights"] = reference.counted(
            x, ref, pixel_weights=pixel_weights, **reading
        )[2]
    images = (a - low) / span, (b - low) / span
    if name != "ssim_map":
        return {
            name: (getattr(ssim_reference, name)(*images, per_channel=per_channel, **options), 1e-5)
        }
    values, axis = ssim_reference.ssim_map(*images, **options), reading["channel_axis"]
    return {name: (values[..., 0] if axis is None else np.moveaxis(values, -1, axis), 1e-3)}


@pytest.mark.covering
@on_backends("fused")
def test_the_ssim_family(route, draw):
    rng, is_fused = generator(route, draw), route == "fused"
    name = pick(rng, "ssim", "ssim", "ssim_map", "ms_ssim")
    dims = pick(rng, 2, 2, 2 if is_fused else 1, 2 if is_fused and name == "ms_ssim" else 3)
    without = {"per_channel", "pixel_weights"} if name == "ssim_map" else set()
    if is_fused:
        without |= {"range by channel", "mask"} if dims == 3 else {"range by channel"}
    sizes = rng.integers(2, 12 if is_fused or dims < 3 else 6, dims)
    least = int(sizes.max() + 3) * (2 if name == "ms_ssim" else 1)
    x, ref, options = draw_call(rng, dims, moves(draw), least, without)

    if name == "ms_ssim":
        window = {"weights": (0.4, 0.6)}
    else:
        window = {"padding": pick(rng, "valid", "zeros", "reflect"), "sample_covariance": flip(rng)}
    is_centred = window.get("padding", "valid") != "valid" or {"mask", "pixel_weights"} & {*options}
    window["filter_size"] = tuple((sizes | bool(is_centred)).tolist())
    window["filter_sigma"] = tuple(pick(rng, 1.5, 0.8, None) for _ in sizes)
    window["k1"] = pick(rng, 0.01, 0.05)
    print(name, window)

    def ours(x, ref, **options):
        return {name: getattr(nps, name)(x, ref, **window, **options)}

    check(rng, route, draw, ours, functools.partial(ssim_truth, name, window), x, ref, options)


@pytest.mark.covering
@on_backends("fused")
def test_tables_with_ssim(route, draw):
    rng = generator(route, draw)
    without = {"range by channel", *BY_VALUE} if route == "fused" else ()
    call = draw_call(rng, 2, moves(draw), 14, without)
    names = pick(rng, ["psnr"], ["mae", "rmse"], ["norm_rel_l2", "maximum_error"])

    def truth(*images, **options):
        scores = pointwise_truth(names, *images, **options)
        return scores | ssim_truth("ssim", {}, *images, **options)

    check(rng, route, draw, functools.partial(nps.compare, metrics=["ssim", *names]), truth, *call)


@pytest.mark.covering
@on_backends()
def test_error_metrics(route, draw):
    rng = generator(route, draw)
    names = rng.permutation(error_reference.NAMES[:-3])[:2].tolist()
    is_pooled = set(names) & set(error_reference.POOLED)
    without = {"per_channel", "weights by channel"} if is_pooled else ()
    call = draw_call(rng, pick(rng, 1, 2, 2, 3), moves(draw), without=without, lows=(0, 16))

    def truth(*images, **options):
        each = {name: error_reference.expected(name, *images, **options) for name in names}
        return {
            k: (a, 2e-6 * size + 5e-8 * (k == "spectral_angle")) for k, (a, size) in each.items()
        }

    check(rng, route, draw, functools.partial(error_reference.scores, names=names), truth, *call)


@on_backends("fused")
def test_resize(route, draw):
    rng = generator(route, draw)
    axis, count, lay = draw_layout(rng, 2)
    source, size = rng.integers((8, 30), (60, 300), (2, 2)).tolist()
    x, ref, _ = draw_images(rng, lay(2, source, count), moves(draw), lows=(0, -0.7))
    options = {
        "method": pick(rng, *METHODS),
        "sampling": pick(rng, *SAMPLINGS),
        "border": pick(rng, *BORDERS),
        "antialias": flip(rng),
        "cubic_a": pick(rng, -0.5, -0.75),
        "fill": 1,
    }

    def ours(x, _, **options):
        return {"resized": nps.resize(x, size, channel_axis=axis, **options)}

    def truth(x, _, **options):
        last = x[..., None] if axis is None else np.moveaxis(x, axis, -1)
        values = resize_reference.resize(last, size, **options)
        values = values[..., 0] if axis is None else np.moveaxis(values, -1, axis)
        rounding = 4e-7 * max(abs(np.float64(x)).max(), 1)
        if x.dtype.name not in WHITES:
            return {"resized": (values, rounding + float(jnp.finfo(x.dtype).eps) * abs(values))}
        limits = np.iinfo(x.dtype)
        return {"resized": (values.clip(limits.min, limits.max), rounding + 0.5)}

    check(rng, route, draw, ours, truth, x, ref, options)
