"""Checks on arrays that must run before `jax.jit` converts them."""

from typing import Any, Self, TypeAlias

import jax
import numpy as np
from jax.typing import ArrayLike

Array: TypeAlias = jax.Array | np.ndarray

# By the package that an object comes from. Converting here would lose a palette, a mask or the
# names of the axes without a word.
_CONVERSIONS = {
    "xarray": "{}.transpose(...).values, with the axes in the order of an image",
    "dask": "{}.compute()",
    "torch": "jnp.from_dlpack({}.detach())",
}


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


def _conversion(name: str, value: Any) -> str | None:
    package = type(value).__module__.partition(".")[0]
    # PIL's conversions would clamp its integer and float modes to 8 bits.
    if package == "PIL" and not getattr(value, "mode", "").startswith(("I", "F")):
        mode = "L" if name in ("mask", "pixel_weights") else "RGB"
        return f'np.asarray({name}.convert("{mode}"))'
    if package in _CONVERSIONS:
        return _CONVERSIONS[package].format(name)
    holds_numbers = (
        package == "PIL" or hasattr(value, "__array__") or isinstance(value, list | tuple)
    )
    return f"np.asarray({name})" if holds_numbers else None


def _on_host(function: str, name: str, value: Any) -> np.ndarray:
    if not isinstance(value, np.ndarray | np.generic | int | float | complex):
        conversion = _conversion(name, value)
        raise TypeError(
            f"{function}: {name} must be a JAX or NumPy array, got {type(value).__name__}"
            + (f"; pass {conversion}" if conversion else "")
        )
    array = np.asarray(value)
    if not (array.dtype == bool or jax.dtypes.issubdtype(array.dtype, np.number)):
        raise TypeError(f"{function}: {name} must be an array of numbers, got {array.dtype}")
    if np.ma.is_masked(value):
        raise TypeError(
            f"{function}: {name} is a NumPy masked array, whose mask JAX would lose; pass its "
            ".data, and the pixels to keep as mask="
        )
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def as_numbers(function: str, name: str, value: Any) -> Array:
    """What `jax.numpy` takes as an array, and nothing else."""
    if isinstance(value, jax.Array):
        return value
    if hasattr(value, "__jax_array__"):
        return value.__jax_array__()
    return _on_host(function, name, value)


def as_array(function: str, name: str, value: Any) -> Array:
    """Also refuses integers that JAX would wrap on narrowing them."""
    array = as_numbers(function, name, value)
    if isinstance(array, jax.Array):
        return array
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


def as_mask(function: str, value: Any) -> Array:
    mask = as_numbers(function, "mask", value)
    is_wide = isinstance(mask, np.ndarray) and mask.dtype.kind in "iu" and mask.itemsize > 1
    return mask != 0 if is_wide else mask
