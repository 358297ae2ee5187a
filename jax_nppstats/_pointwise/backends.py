"""Which backend runs a call."""

from collections.abc import Sequence

import jax

from jax_nppstats._pointwise import fused, npp, xla
from jax_nppstats._pointwise.request import Call, Request
from jax_nppstats._primitive import refuse, require_cuda

_BACKENDS = {"npp": npp.compute, "fused": fused.compute, "xla": xla.compute}
_REFUSALS = {"npp": npp.refusal, "fused": fused.refusal}
_LEAST_RUN_BYTES = 1536  # Less leaves lanes of a warp idle.


def check_named(call: Call) -> None:
    """Raises if the backend that was asked for by name could not serve the call on any device."""
    request = call.request
    if request.backend in _REFUSALS:
        refuse(request.function, request.backend, _REFUSALS[request.backend](call))


def _fastest_on_cuda(call: Call) -> str:
    """NPP would be preferred within 3% of these, but no measured case has it that close."""
    converts = any(image.dtype != call.dtype for image in call.images)
    # XLA can make value and gradient share one read of the images; a custom call cannot.
    shares_a_pass = call.request.beside_gradient and not call.selects_channels
    # With a divisor to find first that saves little, and less than XLA loses on a wide mask.
    if len(call.request.statistics) > 1 and call.request.masked and call.layout.channels > 4:
        shares_a_pass = False
    if converts or shares_a_pass or fused.refusal(call) or fused.run_bytes(call) < _LEAST_RUN_BYTES:
        return "xla"
    return "fused"


def compute(
    operands: Sequence[jax.Array], batch_rank: int, request: Request, cuda: bool
) -> list[jax.Array]:
    call, backend = Call(operands, batch_rank, request, cuda), request.backend
    if backend == "auto":
        backend = _fastest_on_cuda(call) if cuda else "xla"
    if backend != "xla":
        require_cuda(request.function, backend, cuda)
    return _BACKENDS[backend](call)
