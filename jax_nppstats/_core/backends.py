"""The one interface of a backend, and the choice among those of a family."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import jax

from jax_nppstats._core import extension
from jax_nppstats._core.call import Call

Prepared = TypeVar("Prepared", bound=Call[Any])


@dataclasses.dataclass(frozen=True)
class Backend(Generic[Prepared]):
    """
    Attributes:
      refusal: Why it cannot serve a call, if it cannot.
      beats_xla: Whether `auto` should take it for a call that it can serve. None for never.
    """

    compute: Callable[[Prepared], Sequence[jax.Array]]
    refusal: Callable[[Prepared], str | None] = lambda _: None
    beats_xla: Callable[[Prepared], bool] | None = None


@dataclasses.dataclass(frozen=True)
class Family(Generic[Prepared]):
    """
    Attributes:
      prepare: From a primitive's call to the one that the backends take.
      backends: By name. "xla" serves everything, and the others need an NVIDIA GPU.
      absence: What to say when any other is asked for.
    """

    prepare: Callable[[Call[Any]], Prepared]
    backends: dict[str, Backend[Prepared]]
    absence: str = "does not have this function"

    def check(self, call: Call[Any]) -> None:
        """Raises, while tracing, if the backend asked for could not serve the call anywhere."""
        if call.reading.backend not in ("auto", "xla"):
            types = {k: jax.ShapeDtypeStruct(a.shape, a.dtype) for k, a in call.operands.items()}
            jax.eval_shape(lambda a: self._check(self.prepare(call.replace(operands=a))), types)

    def _check(self, call: Prepared) -> None:
        function, name = call.reading.function, call.reading.backend
        if reason := (self.backends[name].refusal(call) if name in self.backends else self.absence):
            raise ValueError(f'{function}: backend="{name}" {reason}; pass backend="auto" or "xla"')

    def choose(self, call: Prepared) -> str:
        if call.reading.backend != "auto":
            self._check(call)
            return call.reading.backend
        for name, backend in self.backends.items():
            # First, since a backend may ask the extension what it can serve.
            if not (call.on_cuda and backend.beats_xla and extension.kernels_can_run()):
                continue
            if not backend.refusal(call) and backend.beats_xla(call):
                return name
        return "xla"

    def compute(self, call: Call[Any]) -> Sequence[jax.Array]:
        prepared = self.prepare(call)
        name = self.choose(prepared)
        if name != "xla":
            require_cuda(call)
        return self.backends[name].compute(prepared)


def require_cuda(call: Call[Any]) -> None:
    if not call.on_cuda:
        raise ValueError(
            f'{call.reading.function}: backend="{call.reading.backend}" needs an NVIDIA GPU, but '
            'this computation is for another platform; pass backend="auto" or "xla", or put the '
            "images on a GPU"
        )
