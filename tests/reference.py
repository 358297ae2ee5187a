"""The pointwise metrics in float64 NumPy, sharing no code with the package."""

import re

import jax
import jax.numpy as jnp
import numpy as np

import jax_nppstats as nps

ORDERS = {"l1": 1, "l2": 2, "inf": np.inf}
NORMS = [f"norm_{order}" for order in ORDERS]
COMPARISONS = [
    *(f"norm_{kind}_{order}" for kind in ("diff", "rel") for order in ORDERS),
    *("maximum_error", "average_error", "maximum_relative_error", "average_relative_error"),
    *("mse", "rmse", "psnr"),
]
METRICS = NORMS + COMPARISONS


def random_images(rng, shape, dtype):
    """Over the type's whole range. `pairs16` and `pairs32` are ComplexPairs."""
    if dtype.startswith("pairs"):
        return nps.ComplexPairs(random_images(rng, (*shape, 2), f"int{dtype[5:]}"))
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if "int" in dtype:
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    values = rng.normal(size=shape) + (1j * rng.normal(size=shape) if "complex" in dtype else 0)
    return values.astype(jnp.dtype(dtype))


def smooth_pair(rng, shape):
    """Images with no tie and no kink within a finite difference's reach."""
    size = int(np.prod(shape))
    ref = rng.permutation(np.linspace(1, 2, size)) * rng.choice([-1, 1], size)
    x = ref * (1 + rng.permutation(np.linspace(0.2, 0.9, size)) * rng.choice([-1, 1], size))
    return x.reshape(shape).astype(np.float32), ref.reshape(shape).astype(np.float32)


def widen(image):
    if isinstance(image, nps.ComplexPairs):
        return widen(image.array[..., 0]) + 1j * widen(image.array[..., 1])
    return np.asarray(image).astype(np.complex128 if np.iscomplexobj(image) else np.float64)


def counted(
    x, ref, *, mask=None, channels=None, channel_axis=-1, data_range=255,
    spatial_dims=2, pixel_weights=None, clip=False, crop=0,
):  # fmt: skip
    """x, ref, the weights and the span in float64, at one shape with the channels last."""
    given = [getattr(image, "array", image) for image in (x, ref)]
    x, ref, span = widen(x), widen(ref), data_range
    shape = np.broadcast_shapes(x.shape, ref.shape)
    if isinstance(data_range, tuple):
        low, high = map(float, data_range)
        span = high - low
        if (given[0].dtype == np.uint8) != (given[1].dtype == np.uint8):
            precision = np.float64 if np.float64 in (given[0].dtype, given[1].dtype) else np.float32
            x, ref = (
                widen(precision(low + a / 255 * span) if a.dtype == np.uint8 else a) for a in given
            )
        x, ref = (np.clip(image, low, high) if clip else image for image in (x, ref))

    def channels_last(array):
        return array[..., None] if channel_axis is None else np.moveaxis(array, channel_axis, -1)

    weights = channels_last(widen(np.ones(shape) if pixel_weights is None else pixel_weights))
    if mask is not None:
        keep = np.asarray(mask) != 0
        of_values = keep.shape == shape[-keep.ndim :] and keep.ndim >= min(x.ndim, ref.ndim)
        weights = np.where(channels_last(keep) if of_values else keep[..., None], weights, 0)
    span = widen(span)
    span = (
        channels_last(span)
        if span.ndim == len(shape)
        else span[(..., *[None] * (spatial_dims + 1))]
    )
    borders = [(crop, crop)] * spatial_dims if isinstance(crop, int) else crop
    inner = (..., *(slice(before, -after or None) for before, after in borders), slice(None))
    x, ref, weights, span = (
        array[inner][..., slice(None) if channels is None else np.atleast_1d(channels)]
        for array in np.broadcast_arrays(channels_last(x), channels_last(ref), weights, span)
    )
    return x, ref, np.where(weights < 0, np.nan, weights), span


def expected(name, x, ref, *, per_channel=False, **options):
    """A `norm_l1`, `norm_l2` or `norm_inf` is of `ref`."""
    x, ref, weights, span = counted(ref if name in NORMS else x, ref, **options)
    axes = tuple(range(-options.get("spatial_dims", 2) - 1, -1 if per_channel else 0))

    def norm(values, order):
        values = np.where(weights != 0, np.abs(values), 0)
        if order == "inf":
            return (values + 0 * weights).max(axes)
        return (weights * values ** int(order[1])).sum(axes) ** (1 / int(order[1]))

    with np.errstate(all="ignore"):
        difference, order = x - ref, name.split("_")[-1]
        if name in NORMS:
            return norm(ref, order)
        if name.startswith("norm_diff"):
            return norm(difference, order)
        if name.startswith("norm_rel"):
            distance = norm(difference, order)
            return np.where(distance == 0, 0, distance / norm(ref, order))
        count = norm(np.ones(difference.shape), "l1")
        if "relative" in name:
            larger = np.maximum(np.abs(x), np.abs(ref))
            difference = np.where(larger == 0, 0, np.abs(difference) / larger)
        if name.startswith("maximum"):
            return norm(difference, "inf")
        if name.startswith("average") or name == "mae":
            return norm(difference, "l1") / count
        mse = norm(difference, "l2") ** 2 / count
        span = span.max(axes)
        return {"mse": mse, "rmse": np.sqrt(mse), "psnr": 10 * np.log10(span**2 / mse)}[name]


def call(name, x, ref, data_range=None, **options):
    """The public function behind a name in METRICS."""
    function, _, order = name.rpartition("_")
    if name == "psnr" or isinstance(data_range, tuple):
        options["data_range"] = data_range
    if order in ORDERS:
        images = (ref,) if name in NORMS else (x, ref)
        return getattr(nps, function)(*images, ord=ORDERS[order], **options)
    return getattr(nps, name)(x, ref, **options)


def assert_close(name, actual, wanted):
    assert actual.shape == wanted.shape, name
    with np.errstate(over="ignore"):
        rounded = wanted.astype(actual.dtype)
    atol = 1e-5 if name == "psnr" else 0
    np.testing.assert_allclose(actual, rounded, rtol=2e-6, atol=atol, err_msg=name)
    assert name == "psnr" or not np.signbit(np.nan_to_num(actual)).any(), name


def check(
    backend, x, ref, names=METRICS, mask=None, data_range=255, alone=False, jit=jax.jit, **options
):
    """Runs the metrics in one program, with a call each if `alone`, against float64 NumPy."""
    options.setdefault("channel_axis", -1)

    @jit
    def run(x, ref, mask, data_range):
        shared = dict(options, mask=mask, backend=backend)
        results = {n: call(n, x, ref, data_range, **shared) for n in names if alone or n in NORMS}
        if comparisons := [name for name in names if name not in results]:
            results |= nps.compare(x, ref, comparisons, data_range=data_range, **shared)
        return results

    results = jax.device_get(run(x, ref, mask, data_range))
    assert set(results) == set(names)
    for name, actual in results.items():
        span = 255 if data_range is None else data_range
        wanted = expected(name, x, ref, mask=mask, data_range=span, **options)
        assert_close(name, actual, wanted)


def finite_differences(function, point, step, at_once=False):
    """Of the sum of its results. With `at_once`, it takes every nudged point as one batch."""
    point = widen(point)
    nudges = step * np.eye(point.size).reshape(point.size, *point.shape)

    def totals(points):
        results = function(points) if at_once else list(map(function, points))
        return np.reshape(results, (point.size, -1)).sum(1)

    rises = (
        np.conj(unit) * (totals(point + unit * nudges) - totals(point - unit * nudges))
        for unit in ((1, 1j) if np.iscomplexobj(point) else (1,))  # JAX's convention.
    )
    return sum(rises).reshape(point.shape) / (2 * step)


def cuda_text(function, *arguments):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()


def jit_for_cuda(function):
    """Like `jax.jit`, but a CPU too runs the plain JAX that the package writes for a GPU."""
    if jax.default_backend() != "cpu":
        return jax.jit(function)
    anywhere = [jax.export.DisabledSafetyCheck.platform()]
    export = jax.export.export(jax.jit(function), platforms=["cuda"], disabled_checks=anywhere)
    return lambda *arguments: export(*arguments).call(*arguments)


def npp_symbols(function, *arguments):
    return set(re.findall(r"nppi\w+_Ctx", cuda_text(function, *arguments)))
