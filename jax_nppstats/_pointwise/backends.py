"""Which backend runs a call."""

from collections.abc import Sequence

import jax

from jax_nppstats import _extension
from jax_nppstats._pointwise import fused, npp, xla
from jax_nppstats._pointwise.request import Call, Request
from jax_nppstats._primitive import refuse, require_cuda

_BACKENDS = {"npp": npp.compute, "fused": fused.compute, "xla": xla.compute}
_REFUSALS = {"npp": npp.refusal, "fused": fused.refusal}
_LEAST_RUN_BYTES = 1536  # Less leaves lanes of a warp idle.
_LINE_BYTES = 128


def check_named(call: Call) -> None:
    """Raises if the backend that was asked for by name could not serve the call on any device."""
    request = call.request
    if request.backend in _REFUSALS:
        refuse(request.function, request.backend, _REFUSALS[request.backend](call))


def _shares_a_pass(call: Call) -> bool:
    """Whether XLA gains by making value and gradient in one read, which a custom call cannot."""
    request = call.request
    # With a divisor to find first it gains little, and less than it loses on a mask of wide pixels.
    is_outweighed = len(request.statistics) > 1 and request.masked and call.layout.channels > 4
    return request.beside_gradient and not (call.selects_channels or is_outweighed)


def _skips_most_bytes(call: Call) -> bool:
    """Whether the selected channels are so sparse that XLA need not read what the kernel would."""
    pixel_bytes = call.layout.channels * call.dtype.itemsize
    return not call.layout.planar and len(call.request.channels) * _LINE_BYTES <= pixel_bytes


def _fastest_on_cuda(call: Call) -> str:
    """NPP would be preferred within 3% of these, but no measured case has it that close."""
    converts = any(image.dtype != call.dtype for image in call.images)
    if converts or fused.refusal(call) or _shares_a_pass(call) or _skips_most_bytes(call):
        return "xla"
    is_long = fused.run_bytes(call) >= _LEAST_RUN_BYTES
    return "fused" if is_long and _extension.kernels_can_run() else "xla"


def compute(
    operands: Sequence[jax.Array], batch_rank: int, request: Request, cuda: bool
) -> list[jax.Array]:
    call, backend = Call(operands, batch_rank, request, cuda), request.backend
    if backend == "auto":
        backend = _fastest_on_cuda(call) if cuda else "xla"
    if backend != "xla":
        require_cuda(request.function, backend, cuda)
    return _BACKENDS[backend](call)
