"""Makes XLA run a loop on every CPU core, which it does only for more operations than bytes."""

import jax

from jax_nppstats._core.shapes import is_static
from jax_nppstats._pointwise import one_loop
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.statistics import Values, as_bits

_LEAST_BYTES = 2**19  # One core reads less before the others have woken.


def bytes_read(call: Comparison, values: Values) -> int:
    """For one value of each image, as stored."""
    images = 1 if values.x is values.ref else 2
    return images * call.dtype.itemsize * (1 + call.layout.pairs)


def on_every_core(values: jax.Array, step_bytes: int) -> jax.Array:
    """The same values, after an operation for each byte. XLA counts them, and LLVM drops them."""
    if is_static(values.shape) and values.size * step_bytes < _LEAST_BYTES:
        return values
    bits = as_bits(values)
    for _ in range(step_bytes):
        bits |= bits
    return bits.view(values.dtype)


def reduce(
    arrays: list[jax.Array], steps: list[one_loop.Step], axes: list[int], step_bytes: int
) -> list[jax.Array]:
    first = on_every_core(arrays[0], step_bytes)
    if len(arrays) > 1:
        return one_loop.reduce([first, *arrays[1:]], steps, axes)
    return [one_loop.reduce_alone(first, steps[0], axes)]
