"""What one resize does, and where its outputs lie."""

import dataclasses
from typing import Any, Literal, TypeAlias

import jax

from jax_nppstats._core.call import Call

Method: TypeAlias = Literal["bilinear", "nearest", "bicubic", "lanczos3", "area"]
Sampling: TypeAlias = Literal["center", "top_left", "align_corners"]
Border: TypeAlias = Literal["replicate", "constant", "symmetric", "renormalize"]


@dataclasses.dataclass(frozen=True)
class Filter:
    """How an axis of any length is scaled."""

    method: str
    sampling: str
    border: str
    antialias: bool
    cubic_a: float

    def coordinates(self, n: int, m: int, i: Any) -> tuple[Any, int]:
        """Where outputs `i` of m lie among n pixels, as fractions. `nearest` reads their floors."""
        nearest = self.method == "nearest"
        if self.sampling == "center":
            return (2 * i + 1) * n - (0 if nearest else m), 2 * m
        if self.sampling == "top_left":
            return i * n, m
        steps = max(m - 1, 1)
        return 2 * i * (n - 1) + (steps if nearest else 0), 2 * steps


@dataclasses.dataclass(frozen=True)
class Settings:
    """A resize from `source` to `target`, both (height, width), or the transpose of one."""

    source: tuple[int, int]
    target: tuple[int, int]
    filter: Filter
    fill: float
    transposed: bool = False

    @property
    def only_picks(self) -> bool:
        return self.filter.method == "nearest" and not self.transposed


def results(call: Call[Settings]) -> list[jax.ShapeDtypeStruct]:
    size = call.settings.source if call.settings.transposed else call.settings.target
    return [jax.ShapeDtypeStruct(call.layout.resized(size).shape, call.dtype)]
