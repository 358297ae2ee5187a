"""The options, the error metrics and the filters on unusual shapes, each beside its plain line."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import dm_pix
import jax
import jax.numpy as jnp
import optax
from harness import describe, spec
from survey import Contest, batch_of

import jax_nppstats as nps

Function = Callable[..., Any]
PHOTO, BANDS = (487, 653, 3), (181, 359, 13)
CROP = 3


@dataclasses.dataclass(frozen=True)
class Setting:
    """
    Attributes:
      extra: The option that takes a third array, with that array's shape for one image.
    """

    label: str
    image: tuple[int, ...]
    dtypes: tuple[str, str] = ("float32", "float32")
    extra: tuple[str, tuple[int, ...]] | None = None
    clips: bool = False
    per_channel: bool = False
    channel_axis: int = -1

    def inputs(self, platform: str, share: float) -> list[jax.ShapeDtypeStruct]:
        shape = batch_of(self.image, platform, share)
        specs = [spec(shape, dtype, platform) for dtype in self.dtypes]
        if self.extra:
            dtype = "bool" if self.extra[0] == "mask" else "float32"
            specs.append(spec((shape[0], *self.extra[1]), dtype, platform))
        return specs

    def options(self, *extra: jax.Array) -> dict[str, Any]:
        options = {"channel_axis": self.channel_axis, "spatial_dims": len(self.image) - 1}
        options |= {"data_range": (0.5, 1.9), "clip": True, "crop": CROP} if self.clips else {}
        options |= {"per_channel": True} if self.per_channel else {}
        return options | ({self.extra[0]: extra[0]} if self.extra else {})

    def read(self, x: jax.Array, ref: jax.Array) -> list[jax.Array]:
        """What a user would do for the options."""
        images = [image.astype(jnp.float32) for image in (x, ref)]
        if not self.clips:
            return images
        images = [images[0].clip(0.5, 1.9), 0.5 + images[1] * (1.4 / 255)]
        return [image[:, CROP:-CROP, CROP:-CROP] for image in images]

    def mean(self, terms: jax.Array, *extra: jax.Array, apart: bool = False) -> jax.Array:
        kept = self.channel_axis if apart or self.per_channel else None
        axes = tuple(axis for axis in range(1 - terms.ndim, 0) if axis != kept)
        if not extra:
            return terms.mean(axes, keepdims=True)
        weights = jnp.broadcast_to(extra[0], terms.shape)
        if weights.dtype == bool:
            return terms.mean(axes, where=weights, keepdims=True)
        return (weights * terms).sum(axes, keepdims=True) / weights.sum(axes, keepdims=True)


CLIPPED = Setting("`clip` and `crop` against uint8", PHOTO, ("float32", "uint8"), clips=True)
WEIGHTED = Setting("weights", PHOTO, ("bfloat16", "float32"), ("pixel_weights", (487, 653, 1)))
VOLUMES = Setting("masked volumes", (61, 67, 71, 1), extra=("mask", (61, 67, 71, 1)))
SETTINGS = [
    CLIPPED,
    WEIGHTED,
    VOLUMES,
    Setting(
        "row weights per channel", BANDS, extra=("pixel_weights", (181, 1, 1)), per_channel=True
    ),
    Setting("masked values", BANDS, ("float16", "float16"), ("mask", BANDS)),
    Setting("masked rays", (100_003, 3), extra=("mask", (100_003, 1)), per_channel=True),
    Setting("no option", (9, 11, 3)),
    Setting("no option", (487, 653, 4), ("uint16", "uint16")),
    Setting("masked pixels", (487, 653, 4), extra=("mask", (487, 653, 1))),
    Setting("no option", (487, 653, 8)),
    Setting("planar", (103, 145, 149), channel_axis=-3),
]


def _pearson(x: jax.Array, ref: jax.Array, mean: Function) -> jax.Array:
    u, v = x - mean(x), ref - mean(ref)
    return mean(u * v) / jnp.sqrt(mean(u * u) * mean(v * v))


def _spectral_angle(x: jax.Array, ref: jax.Array, mean: Function, axis: int) -> jax.Array:
    xr, xx, rr = ((a * b).sum(axis, keepdims=True) for a, b in [(x, ref), (x, x), (ref, ref)])
    return mean(jnp.arccos((xr / jnp.sqrt(xx * rr)).clip(-0.9999999, 0.9999999)))


def _ergas(x: jax.Array, ref: jax.Array, mean: Function) -> jax.Array:
    ratios = mean((x - ref) ** 2, apart=True) / mean(ref, apart=True) ** 2
    return 25 * jnp.sqrt(ratios.reshape(len(x), -1).mean(-1))


def _three_depth_errors(x: jax.Array, ref: jax.Array, **options: Any) -> jax.Array:
    errors = nps.depth_errors(x, ref, **options)
    return errors["abs_rel"] + errors["rmse"] + errors["delta1"]


def _plain_depth_errors(x: jax.Array, ref: jax.Array, mean: Function) -> jax.Array:
    known = jnp.isfinite(ref) & (ref > 0)
    terms = abs(x - ref) / ref, (x - ref) ** 2, jnp.maximum(x / ref, ref / x) < 1.25, known
    *means, share = (mean(jnp.where(known, term, 0.0)) for term in terms)
    return means[0] / share + jnp.sqrt(means[1] / share) + means[2] / share


METRICS: dict[str, tuple[Function, Function]] = {
    "mse": (nps.mse, lambda x, ref, mean: mean((x - ref) ** 2)),
    "mae": (nps.mae, lambda x, ref, mean: mean(abs(x - ref))),
    "bias": (nps.bias, lambda x, ref, mean: mean(x - ref)),
    "charbonnier": (nps.charbonnier, lambda x, ref, mean: mean(jnp.sqrt((x - ref) ** 2 + 1e-6))),
    "mean_of": (
        functools.partial(nps.mean_of, optax.huber_loss),
        lambda x, ref, mean: mean(optax.huber_loss(x, ref)),
    ),
    "pearson": (nps.pearson, _pearson),
    "spectral_angle": (nps.spectral_angle, _spectral_angle),
    "ergas": (nps.ergas, _ergas),
    "depth_errors": (_three_depth_errors, _plain_depth_errors),
}


def _suits(name: str, setting: Setting) -> bool:
    """The angle needs whole pixels of several channels."""
    if name == "spectral_angle" and (setting is VOLUMES or setting.label == "masked values"):
        return False
    return not (setting.per_channel and name in ("spectral_angle", "ergas"))


def _ours(score: Function, setting: Setting, *arrays: jax.Array) -> jax.Array:
    return score(*arrays[:2], **setting.options(*arrays[2:])).reshape(len(arrays[0]), -1)


def _peer(line: Function, setting: Setting, *arrays: jax.Array) -> jax.Array:
    def mean(terms: jax.Array, apart: bool = False) -> jax.Array:
        return setting.mean(terms, *arrays[2:], apart=apart)

    axis = [setting.channel_axis] if line is _spectral_angle else []
    return line(*setting.read(*arrays[:2]), mean, *axis).reshape(len(arrays[0]), -1)


def _pointwise(platform: str) -> Iterator[Contest]:
    for setting, (name, (score, line)) in itertools.product(SETTINGS, METRICS.items()):
        if _suits(name, setting):
            pair = functools.partial(_ours, score, setting), functools.partial(_peer, line, setting)
            yield f"`{name}`, {setting.label}", setting.inputs(platform, 1), *pair


def _ssim(platform: str) -> Iterator[Contest]:
    def peer(setting: Setting, x: jax.Array, ref: jax.Array, *extra: jax.Array) -> jax.Array:
        values = dm_pix.ssim(*setting.read(x, ref), max_val=1.4, filter_size=7, return_map=True)
        return setting.mean(values, *(one[:, 3:-3, 3:-3] for one in extra)).ravel()

    def ours(setting: Setting, x: jax.Array, ref: jax.Array, *extra: jax.Array) -> jax.Array:
        return nps.ssim(x, ref, filter_size=7, **{"data_range": 1.4} | setting.options(*extra))

    for one in (CLIPPED, WEIGHTED):
        pair = (functools.partial(function, one) for function in (ours, peer))
        yield f"`ssim`, {one.label}", one.inputs(platform, 0.1), *pair


def _aligned(method: str, x: jax.Array, ref: jax.Array) -> jax.Array:
    axes = {"axis": (1, 2, 3), "keepdims": True}
    if method == "median":
        return x * jnp.median(ref, **axes) / jnp.median(x, **axes)
    return x * (x * ref).sum(**axes) / (x * x).sum(**axes)


def _align(platform: str) -> Iterator[Contest]:
    for method, share in [("scale", 1), ("median", 0.05)]:
        yield (
            f"`align` by {method}",
            [spec(batch_of((353, 1217, 1), platform, share), "float32", platform)] * 2,
            functools.partial(nps.align, method=method),
            functools.partial(_aligned, method),
        )


SCALED = [
    (PHOTO, "float32", (131, 173)),
    ((67, 71, 19), "bfloat16", (199, 211)),
    ((9, 11, 3), "float32", (31, 29)),
    ((1511, 1499, 1), "float32", (47, 43)),
]


def _resize(platform: str) -> Iterator[Contest]:
    for (image, dtype, size), method in itertools.product(SCALED, ("bicubic", "lanczos3")):
        batch = batch_of(max(image, (*size, image[2]), key=math.prod), platform, 0.5)[0]
        options = {"method": method, "antialias": True, "border": "renormalize", "channel_axis": -1}
        yield (
            f"{method} `resize` to {size[0]}x{size[1]}",
            [spec((batch, *image), dtype, platform)],
            functools.partial(nps.resize, size=size, **options),
            lambda x, s=size, m=method: jax.image.resize(x, (len(x), *s, x.shape[3]), m),
        )


def _made(function: Function) -> Function:
    return lambda x, *others: function(
        jnp.maximum(x, 1) * 1.25 if x.dtype.kind != "u" else x | 1, *others
    )


def contests(platform: str) -> Iterator[Contest]:
    """Every other one makes its first input in the same program."""
    each = itertools.chain(*(kind(platform) for kind in (_pointwise, _ssim, _align, _resize)))
    for is_made, (job, inputs, *pair) in zip(itertools.cycle([False, True]), each, strict=False):
        label = f"{job}, {'made ' * is_made}{describe(inputs[0].shape, inputs[0].dtype.name)}"
        yield label, inputs, *(map(_made, pair) if is_made else pair)
