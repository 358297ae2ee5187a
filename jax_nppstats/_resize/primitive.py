"""The resize primitive. It is linear but for its fill, and its transpose is itself with a flag."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
from jax.interpreters import ad

from jax_nppstats import _extension
from jax_nppstats._primitive import batched_primitive, bind, require_cuda, sum_to
from jax_nppstats._resize import fused, xla
from jax_nppstats._resize.taps import Request


def _compute(
    operands: Sequence[jax.Array], batch_rank: int, request: Request, cuda: bool
) -> list[jax.Array]:
    (image,) = operands
    if request.backend == "fused":
        require_cuda("resize", "fused", cuda)
    serves = cuda and request.backend == "auto" and not fused.refusal(image, request)
    gains = serves and fused.is_faster(image, request) and _extension.kernels_can_run()
    if gains or request.backend == "fused":
        return [fused.compute(image, batch_rank, request)]
    return [xla.transpose(image, request) if request.transposed else xla.resize(image, request)]


resize_p = batched_primitive(
    "resize", lambda images, request: [request.result_of(*images)], _compute
)


def _jvp(operands: Any, tangents: Any, *, batch_rank: int, request: Request) -> Any:
    linear = dataclasses.replace(request, fill=None if request.fill is None else 0.0)
    return (
        bind(resize_p, *operands, batch_rank=batch_rank, request=request),
        bind(resize_p, *tangents, batch_rank=batch_rank, request=linear),
    )


def _transpose(cotangents: Any, image: Any, *, batch_rank: int, request: Request) -> Any:
    flipped = dataclasses.replace(request, transposed=not request.transposed)
    cotangent = ad.instantiate_zeros(cotangents[0])
    (result,) = bind(resize_p, cotangent, batch_rank=batch_rank, request=flipped)
    return [sum_to(result, image.aval)]


ad.primitive_jvps[resize_p] = _jvp
ad.primitive_transposes[resize_p] = _transpose
