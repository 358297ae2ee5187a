"""One checked call of SSIM: the parameter of its primitives."""

import dataclasses
from typing import Any

import numpy as np

from jax_nppstats._images import Layout


@dataclasses.dataclass(frozen=True)
class Request:
    """The operands are `x, ref, data_range, [mask]`.

    The result for an image is its map, or else of shape (scales, channels): the mean SSIM of the
    coarsest scale, after the mean contrast and structure of each finer one.

    Attributes:
      weights: The window along one axis.
      padded: Whether the images are surrounded by zeros, or the windows stay inside.
      moving: For a derivative, and the value beside one, the positions of the operands that it is
        taken by.
      on_cuda: Set while lowering for CUDA.
    """

    function: str
    backend: str
    result_dtype: np.dtype
    planar: bool
    masked: bool
    weights: tuple[float, ...] = dataclasses.field(repr=False)
    padded: bool
    k1: float
    k2: float
    scales: int
    map: bool
    moving: tuple[int, ...] = ()
    on_cuda: bool = False

    @property
    def operand_count(self) -> int:
        return 3 + self.masked

    @property
    def margin(self) -> int:
        return len(self.weights) // 2

    @property
    def padding(self) -> int:
        return self.margin if self.padded else 0

    def layout(self, image: Any) -> Layout:
        return Layout.of(image.shape, self.planar)

    def windows(self, image: Any) -> Layout:
        """Where the window fits on an image."""
        layout, lost = self.layout(image), 0 if self.padded else len(self.weights) - 1
        return layout.resized((layout.height - lost, layout.width - lost))
