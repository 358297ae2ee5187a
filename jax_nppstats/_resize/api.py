"""The public `resize`."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jax_nppstats import _arrays, _images
from jax_nppstats._arrays import INFER, Backend, ChannelAxis
from jax_nppstats._primitive import bind, is_static, refuse
from jax_nppstats._resize import fused
from jax_nppstats._resize.primitive import resize_p
from jax_nppstats._resize.taps import Request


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
    height, width = (_arrays.as_index("resize", "size", side, expected) for side in size)
    if min(height, width) < 1:
        raise ValueError(f"resize: size must be at least (1, 1), got {(height, width)}")
    constant = (
        _arrays.as_choice("resize", "border", border, ("replicate", "constant")) == "constant"
    )
    fill = _arrays.as_number("resize", "fill", fill)
    return _resize(
        _arrays.as_image("resize", "x", x),
        (height, width),
        _arrays.as_choice("resize", "method", method, ("bilinear", "nearest")),
        _arrays.as_choice("resize", "sampling", sampling, ("center", "top_left", "align_corners")),
        (math.nan if math.isnan(fill) else fill) if constant else None,  # One NaN, for jit's cache.
        _arrays.as_channel_axis("resize", channel_axis),
        _arrays.as_backend("resize", backend),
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


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4, 5, 6), inline=True)
def _resize(
    x: Any,
    size: tuple[int, int],
    method: str,
    sampling: str,
    fill: float | None,
    channel_axis: ChannelAxis,
    backend: str,
) -> jax.Array:
    images, layout = _images.check_real_images("resize", {"x": x}, channel_axis)
    if not is_static(layout.shape):
        raise ValueError(f"resize: only the batch axes of x may be symbolic, got {x.shape}")
    if fill is not None:
        _check_fill(fill, x.dtype)
    request = Request(
        (layout.height, layout.width), size, method, sampling, fill, layout.planar, backend
    )
    if backend in ("npp", "fused"):
        refuse(
            "resize",
            backend,
            "has no resize" if backend == "npp" else fused.refusal(images["x"], request),
        )
    (result,) = bind(resize_p, images["x"], batch_rank=images["x"].ndim - 3, request=request)
    return _images.in_given_layout("resize", result, x.shape, channel_axis)
