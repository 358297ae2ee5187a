"""`data_range`: a span, spans that differ, or the bounds `(low, high)`."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jax_nppstats._core.dtypes import nan_where, result_dtype
from jax_nppstats._core.shapes import Layout
from jax_nppstats._inputs.arrays import Array, as_numbers

DataRange: TypeAlias = ArrayLike | tuple[ArrayLike, ArrayLike]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Bounds:
    """`values` is low and high; from the host, one array of those and their exact difference."""

    values: Any
    starts_at_zero: bool = dataclasses.field(metadata={"static": True})


def usual_range(dtype: np.dtype, pairs: bool) -> str:
    """What to suggest where images of this type came without a range."""
    if pairs or dtype.kind == "c":
        return "the largest possible modulus"
    if dtype.kind == "b":
        return "data_range=1"
    if dtype.kind not in "iu":
        return "data_range=1.0 for values from 0 to 1, or the bounds, as in data_range=(-1, 1)"
    if dtype.itemsize > 2:  # No image fills these, so they mostly hold narrower values.
        return "the span of possible values, such as data_range=255 for 8-bit ones"
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if dtype.kind == "u":
        return f"data_range={high} if they use all 16 bits, or data_range=1023 for 10-bit values"
    return f"data_range=({low}, {high}) if they fill the type, or else their own bounds"


def _as_real(function: str, value: Any) -> Array:
    array = as_numbers(function, "data_range", value)
    if array.dtype.kind in "bc":
        raise TypeError(f"{function}: data_range must be a real number, got {array.dtype}")
    return array if isinstance(array, jax.Array) else array.astype(np.float64)


def _working_dtype(images: Sequence[Any]) -> np.dtype:
    types = [jax.dtypes.canonicalize_dtype(getattr(a, "array", a).dtype) for a in images]
    return max(map(result_dtype, [dtype for dtype in types if dtype != np.uint8] or types))


def _is_valid(span: Any, dtype: np.dtype) -> Any:
    return (span >= np.finfo(dtype).tiny) & (span <= np.finfo(dtype).max)


def as_data_range(function: str, value: Any, images: Sequence[Any]) -> Array | Bounds:
    """Values on the host are checked here. Those on a device are not, since that would wait."""

    def check(span: Any, ends: Any = (0, 1)) -> None:
        dtype = _working_dtype(images)
        fit = max(map(abs, ends)) <= np.finfo(dtype).max
        if not (fit and _is_valid(span, dtype).all() and dtype.type(ends[0]) < dtype.type(ends[1])):
            order = "; pass the lower bound first" if ends[0] > ends[1] else ""
            raise ValueError(
                f"{function}: data_range must be positive and finite in {dtype}, got {value}{order}"
            )

    if isinstance(value, list) or (
        isinstance(value, tuple) and (len(value) != 2 or any(map(np.ndim, value)))
    ):
        raise TypeError(
            f"{function}: got data_range={value!r}; pass a tuple of two scalars for (low, high), "
            "or an array for a range that differs from image to image"
        )
    if not isinstance(value, tuple):
        if isinstance(span := _as_real(function, value), np.ndarray):
            check(span)
        return span
    low, high = (_as_real(function, end) for end in value)
    starts_at_zero = isinstance(low, np.ndarray) and bool(low == 0)
    if isinstance(low, jax.Array) or isinstance(high, jax.Array):
        return Bounds((low, high), starts_at_zero)
    values = np.array([low, high, float(high) - float(low)])
    check(values[2], values[:2])
    return Bounds(values, starts_at_zero)


def _with_image_axes(
    function: str, span: jax.Array, layout: Layout, shape: tuple[int, ...], grey: bool
) -> jax.Array:
    if span.ndim <= len(shape) - len(layout.axes) + grey:
        return jnp.expand_dims(span, layout.axes)
    if span.ndim == len(shape):
        span = jnp.expand_dims(span, layout.channel_axis) if grey else span
        own = Layout.of(span.shape, len(layout.size), layout.planar)
        if own.pixels == 1 and own.channels in (1, layout.channels):
            return span
    batch = shape[: len(shape) - len(layout.axes) + grey]
    raise ValueError(
        f"{function}: data_range has shape {span.shape} beside images of {shape}; it must "
        f"broadcast against their batch, {batch}, or have all their axes with 1 for the spatial "
        "ones"
    )


def check_data_range(
    function: str,
    given: jax.Array | Bounds,
    layout: Layout,
    shape: tuple[int, ...],
    grey: bool,
    dtype: np.dtype,
) -> dict[str, jax.Array]:
    """The operands that it makes. A span that is not positive and finite becomes NaN.

    Args:
      shape: Of the images as they were given, broadcast together.
    """
    if isinstance(given, Bounds):
        low, high, *exact = (value.astype(dtype) for value in given.values)
        named = {"low": low, "high": high, "span": exact[0] if exact else high - low}
    else:
        named = {"span": given.astype(dtype)}
    named["span"] = nan_where(~_is_valid(named["span"], dtype), named["span"])
    return {k: _with_image_axes(function, a, layout, shape, grey) for k, a in named.items()}
