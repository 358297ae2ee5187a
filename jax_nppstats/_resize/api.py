"""The public `resize`."""

import functools
import math
from collections.abc import Sequence
from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jax_nppstats._core.primitive import inlined_jit
from jax_nppstats._core.shapes import is_static
from jax_nppstats._inputs.arguments import as_choice, as_flag, as_index, as_number
from jax_nppstats._inputs.check import check
from jax_nppstats._inputs.options import INFER, Arguments, Backend, ChannelAxis, parse
from jax_nppstats._resize.primitive import FAMILY, RESIZE
from jax_nppstats._resize.settings import Border, Filter, Method, Sampling, Settings


def resize(
    x: ArrayLike,
    size: Sequence[int],
    *,
    method: Method = "bilinear",
    sampling: Sampling = "center",
    border: Border = "replicate",
    fill: float = 0,
    antialias: bool = False,
    cubic_a: float = -0.5,
    channel_axis: ChannelAxis = INFER,
    backend: Backend = "auto",
) -> jax.Array:
    """Scales each image to `size`, keeping its type and layout.

    Coordinates are exact, so every platform reads the same pixels. A pixel of weight 0 is not read,
    so a NaN stays local. Weights sum to 1, and flat images stay flat. Blends are in at least
    float32, and integers round to nearest and saturate.

    For MATLAB's `imresize`, as in super-resolution papers, pass `method="bicubic", antialias=True,
    border="symmetric"`. For Pillow and `jax.image.resize`, the border is "renormalize".

    Args:
      x: Images of any real type. Layouts and batches are those of `compare`.
      size: The new (height, width).
      method: "bilinear", "nearest", "bicubic" (Keys 1981), "lanczos3", or "area" for the mean over
        the output pixel's footprint.
      sampling: Where output pixel i lies, going from n pixels to m. "center" aligns the images'
        outer edges, at (i + 1/2) n / m - 1/2; "top_left" is i n / m; "align_corners" aligns the
        outer pixels' centres, at i (n - 1) / (m - 1). "nearest" rounds that half up, or for
        "top_left" down.
      border: What lies outside the image: the edge pixel for "replicate", `fill` for "constant",
        and the image's mirror for "symmetric". "renormalize" drops the taps that fall there.
      fill: A number that the images' type can hold.
      antialias: Whether to widen the kernel by n / m on an axis that shrinks. It changes neither
        "nearest" nor "area".
      cubic_a: The bicubic kernel's slope at a distance of 1, from -3 to 0. OpenCV has -0.75.
      channel_axis: As in `compare`.
      backend: "fused" on an NVIDIA GPU, "xla" for plain JAX, or "auto" for the fastest.

    Raises:
      TypeError, ValueError: For bad input.
    """
    expected = "two ints, (height, width),"
    if not (len(size) == 2 if isinstance(size, Sequence) else np.shape(size) == (2,)):
        raise TypeError(f"resize: size must be {expected} got {size!r}")
    height, width = (as_index("resize", "size", side, expected) for side in size)
    if min(height, width) < 1:
        raise ValueError(f"resize: size must be at least (1, 1), got {(height, width)}")
    filter = Filter(
        as_choice("resize", "method", method, get_args(Method)),
        as_choice("resize", "sampling", sampling, get_args(Sampling)),
        as_choice("resize", "border", border, get_args(Border)),
        as_flag("resize", "antialias", antialias),
        as_number("resize", "cubic_a", cubic_a),
    )
    if not -3 <= filter.cubic_a <= 0:
        raise ValueError(f"resize: cubic_a must be from -3 to 0, such as -0.75; got {cubic_a}")
    fill = as_number("resize", "fill", fill)
    fill = math.nan if math.isnan(fill) else fill  # One NaN, for jit's cache.
    arguments = parse("resize", {"x": x}, {"channel_axis": channel_axis, "backend": backend})
    return _resize(arguments, (height, width), filter, fill if border == "constant" else 0.0)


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


@functools.partial(inlined_jit, static_argnums=(1, 2, 3))
def _resize(arguments: Arguments, size: tuple[int, int], filter: Filter, fill: float) -> jax.Array:
    checked = check(arguments, None)
    layout = checked.layout
    if not is_static(layout.shape):
        raise ValueError(f"resize: only the batch axes of x may be symbolic, got {layout.shape}")
    _check_fill(fill, checked.dtype)
    call = checked.replace(settings=Settings((layout.height, layout.width), size, filter, fill))
    FAMILY.check(call)
    return call.in_given_layout(RESIZE.bind(call)[0])
