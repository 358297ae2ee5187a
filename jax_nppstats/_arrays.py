"""Checks on arguments that must run before `jax.jit` converts or hashes them."""

import enum
import operator
from collections.abc import Sequence
from typing import Any, Literal, Self, TypeAlias

import jax
import numpy as np
from jax.typing import ArrayLike


class Infer(enum.Enum):
    """The default of `channel_axis`: read the layout from the shape, where that is unambiguous."""

    INFER = enum.auto()

    def __repr__(self) -> str:
        return "<infer>"


INFER = Infer.INFER
ChannelAxis: TypeAlias = int | Infer | None
Channels: TypeAlias = int | Sequence[int] | None
Backend: TypeAlias = Literal["auto", "npp", "fused", "xla"]
Array: TypeAlias = jax.Array | np.ndarray


@jax.tree_util.register_pytree_node_class
class ComplexPairs:
    """Marks an int16 or int32 array whose last axis is (real, imaginary) as a complex image.

    The axes before the last are laid out like those of any other image. It is a pytree, so it
    passes through `jit` and `vmap`.
    """

    def __init__(self, array: ArrayLike) -> None:
        self.array = as_array("ComplexPairs", "array", array)
        self.check("ComplexPairs", "array")

    def check(self, function: str, name: str) -> None:
        dtype, shape = jax.dtypes.canonicalize_dtype(self.array.dtype), self.array.shape
        if dtype not in (np.int16, np.int32):
            raise TypeError(f"{function}: {name} must hold int16 or int32 pairs, got {dtype}")
        if shape[-1:] != (2,):
            raise ValueError(
                f"{function}: {name} must end in an axis of 2, (real, imaginary), got {shape}"
            )

    def tree_flatten(self) -> tuple[tuple[Array], None]:
        return (self.array,), None

    @classmethod
    def tree_unflatten(cls, _: None, leaves: tuple[Array]) -> Self:
        pairs = object.__new__(cls)  # Unchecked, since JAX also unflattens placeholders.
        (pairs.array,) = leaves
        return pairs

    def __repr__(self) -> str:
        return f"ComplexPairs({self.array!r})"


Image: TypeAlias = ArrayLike | ComplexPairs


def _on_host(function: str, name: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{function}: {name} must be an array of numbers: {error}") from error
    if not (array.dtype == bool or jax.dtypes.issubdtype(array.dtype, np.number)):
        raise TypeError(
            f"{function}: {name} must be an array of numbers, got {type(value).__name__} "
            f"of {array.dtype}"
        )
    if np.ma.is_masked(value):
        raise TypeError(
            f"{function}: {name} is a NumPy masked array, whose mask JAX would lose; pass its "
            ".data, and the pixels to keep as mask="
        )
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def as_array(function: str, name: str, value: Any) -> Array:
    """Refuses what is not numeric, and integers that JAX would wrap on narrowing them."""
    if isinstance(value, jax.Array):
        return value
    array = _on_host(function, name, value)
    narrowed = jax.dtypes.canonicalize_dtype(array.dtype)
    if array.dtype.kind in "iu" and narrowed != array.dtype and array.size:
        low, high, limits = array.min(), array.max(), np.iinfo(narrowed)
        if low < limits.min or high > limits.max:
            raise ValueError(
                f"{function}: {name} is {array.dtype} with values from {low} to {high}, which do "
                f"not fit {narrowed}; turn on jax_enable_x64, or convert it to a float type"
            )
    return array


def as_image(function: str, name: str, value: Image) -> Array | ComplexPairs:
    return value if isinstance(value, ComplexPairs) else as_array(function, name, value)


def as_mask(function: str, value: ArrayLike | None) -> Array | None:
    if value is None or isinstance(value, jax.Array):
        return value
    array = _on_host(function, "mask", value)
    return array != 0 if array.dtype.kind in "iu" else array


def as_data_range(function: str, value: ArrayLike | None) -> Array | None:
    """Values on the host are checked; those on a device are not, since that would wait for it."""
    if value is None or isinstance(value, jax.Array):
        return value
    array = _on_host(function, "data_range", value)
    if array.dtype.kind in "bc":
        return array  # Refused with the traced ones.
    array = array.astype(np.float64)
    if not ((array > 0) & np.isfinite(array)).all():
        raise ValueError(f"{function}: data_range must be positive and finite, got {value}")
    return array


def as_index(function: str, name: str, value: Any, expected: str = "an int") -> int:
    if isinstance(value, bool | np.bool_ | jax.core.Tracer) or not _is_scalar(value, "iu"):
        raise TypeError(f"{function}: {name} must be {expected} known when tracing, got {value!r}")
    return operator.index(value)


def _is_scalar(value: Any, kinds: str) -> bool:
    return np.ndim(value) == 0 and np.asarray(value).dtype.kind in kinds


def as_number(function: str, name: str, value: Any) -> float:
    if isinstance(value, jax.core.Tracer) or not _is_scalar(value, "iuf"):
        raise TypeError(f"{function}: {name} must be a number known when tracing, got {value!r}")
    return float(value)


def as_size(function: str, name: str, value: Any, may_be_zero: bool = False) -> float:
    value = as_number(function, name, value)
    if not (0 < value < np.inf or (may_be_zero and value == 0)):
        least = "at least" if may_be_zero else "above"
        raise ValueError(f"{function}: {name} must be finite and {least} 0, got {value}")
    return value


def as_flag(function: str, name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{function}: {name} must be a bool known when tracing, got {value!r}")
    return bool(value)


def as_choice(function: str, name: str, value: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{function}: {name} must be one of {listed}; got {value!r}")
    return value


def as_backend(function: str, value: Any) -> str:
    return as_choice(function, "backend", value, ("auto", "npp", "fused", "xla"))


def as_channels(function: str, value: Channels) -> tuple[int, ...] | None:
    if value is None:
        return None
    many = isinstance(value, Sequence) or np.ndim(value) > 0
    indices: Any = value if many else [value]
    return tuple(as_index(function, "channels", k, "an int or a sequence of ints") for k in indices)


LAYOUTS = (
    "channel_axis=-1 for (..., H, W, C), channel_axis=-3 for (..., C, H, W) "
    "or channel_axis=None for (..., H, W)"
)


def as_channel_axis(function: str, value: ChannelAxis) -> ChannelAxis:
    if value is None or value is INFER:
        return value
    if not isinstance(value, int | np.integer) or value not in (-1, -3):
        raise ValueError(f"{function}: got channel_axis={value!r}; pass {LAYOUTS}")
    return int(value)
