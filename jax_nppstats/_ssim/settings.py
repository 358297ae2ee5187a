"""What is particular to a call of SSIM, and how its images are read."""

import dataclasses
from typing import TypeAlias

import jax
import jax.numpy as jnp

from jax_nppstats._core import reader
from jax_nppstats._core.call import IMAGES, PER_PIXEL, Call
from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.shapes import Layout, Shape


@dataclasses.dataclass(frozen=True)
class Settings:
    """
    Attributes:
      window: Its weights along each spatial axis.
      exponents: Of each scale of MS-SSIM. Empty for SSIM itself.
      map: Whether an image's result is its map. Otherwise it has the shape (scales, channels): the
        mean SSIM of the coarsest scale, after the mean contrast and structure of each finer one.
      also_ssim: Whether a last row of that has the SSIM of the finest scale too.
      also_errors: Whether the kernels add up pointwise errors too, for `compare`.
      varied: For a derivative, and the value beside one, the operands that it is taken by.
      has_slopes: Whether the value comes with its gradients by those, as they are read.
      summed: For each of `varied`, the batch axes that its gradient is summed over, from the last.
    """

    window: tuple[tuple[float, ...], ...] = dataclasses.field(repr=False)
    padding: str
    k1: float
    k2: float
    exponents: tuple[float, ...] = ()
    map: bool = False
    also_ssim: bool = False
    also_errors: bool = False
    varied: tuple[str, ...] = ()
    has_slopes: bool = False
    summed: tuple[Shape, ...] = ()

    @property
    def scales(self) -> int:
        return len(self.exponents) or 1

    @property
    def halos(self) -> Shape:
        """By how much a window is longer than a pixel on each axis."""
        return tuple(len(weights) - 1 for weights in self.window)

    def windows(self, layout: Layout) -> Layout:
        """Where the window fits on an image."""
        if self.padding != "valid":
            return layout
        return layout.resized(n - halo for n, halo in zip(layout.size, self.halos, strict=True))


Similarity: TypeAlias = Call[Settings]


def read_layout(call: Similarity) -> Layout:
    """That of the images once they are read."""
    return call.layout.resized(reader.cropped_size(call)).with_channels(len(call.reading.channels))


def select(call: Similarity) -> Similarity:
    """The same call on the channels that count alone."""
    call = reader.read_mask(call)
    operands = jax.tree.map(call.selected, call.named(*PER_PIXEL) | {"span": call.span})
    channels = tuple(range(len(call.reading.channels)))
    return call.with_operands(operands).with_reading(channels=channels)


def _clip(image: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    """Not as a pointwise metric spells it, or XLA would store what their gradients share."""
    return jnp.maximum(jnp.minimum(image, high), low)


def read(call: Similarity) -> Similarity:
    """The same call on those channels, cropped, within the bounds and measured from black."""
    call = select(reader.read(call, _clip))
    if call.reading.starts_at_zero:
        return call
    dtype, low = reader.exact_float(call), call.operands["low"]
    images = {k: convert(a, dtype) - low.astype(dtype) for k, a in call.named(*IMAGES).items()}
    return call.with_operands(images).with_reading(starts_at_zero=True)
