"""What is particular to a call of SSIM, and how its images are read."""

import dataclasses

import jax
import jax.numpy as jnp

from jax_nppstats._core import reader
from jax_nppstats._core.call import IMAGES, Call
from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.shapes import Layout


@dataclasses.dataclass(frozen=True)
class Settings:
    """
    Attributes:
      window: Its weights along one axis.
      exponents: Of each scale of MS-SSIM. Empty for SSIM itself.
      map: Whether an image's result is its map. Otherwise it has the shape (scales, channels): the
        mean SSIM of the coarsest scale, after the mean contrast and structure of each finer one.
      varied: For a derivative, and the value beside one, the operands that it is taken by.
    """

    window: tuple[float, ...] = dataclasses.field(repr=False)
    padding: str
    k1: float
    k2: float
    exponents: tuple[float, ...] = ()
    map: bool = False
    varied: tuple[str, ...] = ()

    @property
    def scales(self) -> int:
        return len(self.exponents) or 1

    @property
    def margin(self) -> int:
        return len(self.window) // 2

    @property
    def zeros(self) -> int:
        """How many lie on each side of the images."""
        return self.margin if self.padding == "zeros" else 0

    def windows(self, layout: Layout) -> Layout:
        """Where the window fits on an image."""
        lost = 2 * self.margin if self.padding == "valid" else 0
        return layout.resized(side - lost for side in layout.size)


def read(call: Call[Settings]) -> Call[Settings]:
    """The same call on the channels that count, measured from black, with no border to reflect."""
    call = reader.read(call)
    layout, settings, images = call.layout, call.settings, call.named(*IMAGES)
    if not call.reading.starts_at_zero:
        dtype, low = reader.exact_float(call), call.operands["low"]
        images = {name: convert(image, dtype) - low.astype(dtype) for name, image in images.items()}
    if settings.padding == "reflect":
        axes = range(-call.images[0].ndim, 0)
        border = [(settings.margin * (axis in layout.pixel_axes),) * 2 for axis in axes]
        images = {name: jnp.pad(image, border, "reflect") for name, image in images.items()}
        call = call.with_settings(padding="valid")
    operands = images | call.named("mask") | {"span": call.span}
    return call.with_operands(jax.tree.map(call.selected, operands))
