"""Applies `crop`, the bounds and `clip`, in plain JAX that XLA fuses with what follows."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_nppstats._core.call import IMAGES, PER_PIXEL, Call
from jax_nppstats._core.dtypes import convert

AnyCall = TypeVar("AnyCall", bound=Call[Any])
Clip: TypeAlias = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]


def cropped_size(call: Call[Any]) -> tuple[int, ...]:
    size, crop = call.layout.size, call.reading.crop
    return tuple(side - sum(border) for side, border in zip(size, crop, strict=False)) or size


def exact_float(call: Call[Any]) -> np.dtype:
    """Holds every value of the images. Outside a lowering, float64 may not be had."""
    is_wide = call.dtype.itemsize > (2 if call.dtype.kind in "iu" else 4)
    return jax.dtypes.canonicalize_dtype(np.float64 if is_wide else np.float32)


def _cropped(call: Call[Any], array: jax.Array) -> jax.Array:
    first = call.batch_rank + call.reading.planar
    for axis, (before, after) in enumerate(call.reading.crop, first):
        if array.shape[axis] != 1:
            array = lax.slice_in_dim(array, before, array.shape[axis] - after, axis=axis)
    return array


def _from_bytes(levels: jax.Array, low: jax.Array, span: jax.Array) -> jax.Array:
    """The step comes in two parts, the first with exact products, so that only the sum rounds."""
    limits = jnp.finfo(levels.dtype)
    coarse = lax.reduce_precision(lax.stop_gradient(span) / 255, limits.nexp, limits.nmant - 8)
    return (levels * coarse + low) + levels * ((span - 255 * coarse) / 255)


def is_mapped(call: Call[Any], image: jax.Array) -> bool:
    """Whether it is uint8 beside a float, and so put on that one's scale. It needs no clipping."""
    return image.dtype == np.uint8 and call.dtype != np.uint8


def _within_bounds(call: Call[Any], image: jax.Array, clip: Clip) -> jax.Array:
    dtype = exact_float(call)
    low, high, span = (call.operands[name].astype(dtype) for name in ("low", "high", "span"))
    if is_mapped(call, image):
        return _from_bytes(image.astype(dtype), low, span)
    return clip(convert(image, dtype), low, high) if call.reading.clip else image


def uses_bounds(call: Call[Any]) -> bool:
    return call.reading.clip or any(is_mapped(call, image) for image in call.images)


def read_mask(call: AnyCall) -> AnyCall:
    """The same call, with any mask as a `mask`."""
    if "pixel_mask" not in call.operands:
        return call
    operands = dict(call.operands)
    operands["mask"] = jnp.expand_dims(operands.pop("pixel_mask"), call.layout.channel_axis)
    stored = {"mask" if name == "pixel_mask" else name for name in call.stored}
    return call.replace(operands=operands, stored=frozenset(stored))


def read(call: AnyCall, clip: Clip = jnp.clip) -> AnyCall:
    """The same call, on images that need no more cropping, scaling or clipping."""
    call = read_mask(call)
    if call.reading.crop:
        call = call.with_operands({k: _cropped(call, a) for k, a in call.named(*PER_PIXEL).items()})
    if uses_bounds(call):
        images = call.named(*IMAGES)
        call = call.with_operands({k: _within_bounds(call, a, clip) for k, a in images.items()})
    return call.with_reading(crop=(), clip=False)
