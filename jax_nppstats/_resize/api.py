"""The public `resize`."""

import functools
import math
from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jax_nppstats._core.primitive import inlined_jit
from jax_nppstats._core.shapes import is_static
from jax_nppstats._inputs.arguments import as_choice, as_index, as_number
from jax_nppstats._inputs.check import check
from jax_nppstats._inputs.options import INFER, Arguments, Backend, ChannelAxis, parse
from jax_nppstats._resize.primitive import FAMILY, RESIZE
from jax_nppstats._resize.taps import Settings


def resize(
    x: ArrayLike,
    size: Sequence[int],
    *,
    method: Literal["bilinear", "nearest"] = "bilinear",
    sampling: Literal["center", "top_left", "align_corners"] = "center",
    border: Literal["replicate", "constant"] = "replicate",
    fill: float = 0,
    channel_axis: ChannelAxis = INFER,
    backend: Backend = "auto",
) -> jax.Array:
    """Scales each image to `size`, keeping its type and layout. There is no antialiasing.

    Coordinates are exact, so every platform reads the same pixels. A pixel of weight 0 is not read,
    so a NaN stays local. Blends are in at least float32, and integers round to nearest.

    Args:
      x: Images of any real type. Layouts and batches are those of `compare`.
      size: The new (height, width).
      method: "bilinear" or "nearest".
      sampling: Where output pixel i lies, going from n pixels to m. "center" aligns the images'
        outer edges, at (i + 1/2) n / m - 1/2; "top_left" is i n / m; "align_corners" aligns the
        outer pixels' centres, at i (n - 1) / (m - 1). "nearest" rounds that half up, or for
        "top_left" down.
      border: What lies outside the image: the edge pixel for "replicate", `fill` for "constant".
      fill: A number that the images' type can hold.
      channel_axis: As in `compare`.
      backend: "fused" on an NVIDIA GPU, "xla" anywhere, or "auto" for the fastest.

    Raises:
      TypeError, ValueError: For bad input.
    """
    expected = "two ints, (height, width),"
    if not (len(size) == 2 if isinstance(size, Sequence) else np.shape(size) == (2,)):
        raise TypeError(f"resize: size must be {expected} got {size!r}")
    height, width = (as_index("resize", "size", side, expected) for side in size)
    if min(height, width) < 1:
        raise ValueError(f"resize: size must be at least (1, 1), got {(height, width)}")
    constant = as_choice("resize", "border", border, ("replicate", "constant")) == "constant"
    fill = as_number("resize", "fill", fill)
    return _resize(
        parse("resize", {"x": x}, {"channel_axis": channel_axis, "backend": backend}),
        (height, width),
        as_choice("resize", "method", method, ("bilinear", "nearest")),
        as_choice("resize", "sampling", sampling, ("center", "top_left", "align_corners")),
        (math.nan if math.isnan(fill) else fill) if constant else None,  # One NaN, for jit's cache.
    )


def _check_fill(fill: float, dtype: np.dtype) -> None:
    if jnp.issubdtype(dtype, jnp.floating):
        fits = not float(jnp.finfo(dtype).max) < abs(fill) < math.inf
    else:
        low, high = (0, 1) if dtype == np.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        fits = low <= fill <= high and fill.is_integer()
    if not fits:
        raise ValueError(
            f"resize: fill is {fill}, which {dtype} cannot hold; convert x to a type that can"
        )


@functools.partial(inlined_jit, static_argnums=(1, 2, 3, 4))
def _resize(
    arguments: Arguments, size: tuple[int, int], method: str, sampling: str, fill: float | None
) -> jax.Array:
    checked = check(arguments, None)
    layout = checked.layout
    if not is_static(layout.shape):
        raise ValueError(f"resize: only the batch axes of x may be symbolic, got {layout.shape}")
    if fill is not None:
        _check_fill(fill, checked.dtype)
    call = checked.replace(
        settings=Settings((layout.height, layout.width), size, method, sampling, fill)
    )
    FAMILY.check(call)
    return call.in_given_layout(RESIZE.bind(call)[0])
