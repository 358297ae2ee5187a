"""SSIM's three primitives: the value, its linear map, and that map's transpose.

Only the images are kept for the backward pass. The value and the transpose have kernels; forward
mode and higher orders come from the plain JAX form.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad

from jax_nppstats import _extension
from jax_nppstats._images import working_dtype
from jax_nppstats._primitive import (
    batch_shape,
    batched_primitive,
    bind,
    over_batch,
    require_cuda,
    sum_to,
)
from jax_nppstats._ssim import fused, xla
from jax_nppstats._ssim.request import Request

Arrays = Sequence[jax.Array]


def _fuses(operands: Arrays, request: Request) -> bool:
    if request.backend == "fused":
        require_cuda(request.function, "fused", request.on_cuda)
        return True
    serves = request.on_cuda and request.backend == "auto" and not fused.refusal(operands, request)
    return serves and _extension.kernels_can_run()


def _of_some(function: Callable[[Arrays], Any], arguments: Arrays, some: Sequence[int]) -> Any:
    """The function of the arguments at some positions, with the others held fixed."""

    def partial(*values: jax.Array) -> Any:
        moved = dict(zip(some, values, strict=True))
        return function([moved.get(k, argument) for k, argument in enumerate(arguments)])

    return partial


def _push(operands: Arrays, _: int, request: Request) -> list[jax.Array]:
    primals, tangents = operands[: request.operand_count], operands[request.operand_count :]
    pairs = [
        jnp.broadcast_arrays(primals[k], t) for k, t in zip(request.moving, tangents, strict=True)
    ]
    form = _of_some(functools.partial(xla.similarity, request=request), primals, request.moving)
    return [jax.jvp(form, [pair[0] for pair in pairs], [pair[1] for pair in pairs])[1]]


def _pull(operands: Arrays, batch_rank: int, request: Request) -> list[jax.Array]:
    batch = batch_shape(operands, batch_rank)
    *primals, cotangent = (over_batch(operand, batch) for operand in operands)
    return xla.gradients(primals, cotangent, request)


def _value_types(operands: Arrays, request: Request) -> list[jax.ShapeDtypeStruct]:
    windows = request.windows(operands[0])
    shape = windows.shape if request.map else (request.scales, windows.channels)
    return [jax.ShapeDtypeStruct(shape, request.result_dtype)]


def _gradient_types(operands: Arrays, request: Request) -> list[jax.ShapeDtypeStruct]:
    image, dtype = request.layout(operands[0]).shape, working_dtype(operands[:2])
    return [jax.ShapeDtypeStruct(image if k < 2 else (), dtype) for k in request.moving]


def _value(operands: Arrays, batch_rank: int, request: Request) -> list[jax.Array]:
    if _fuses(operands, request):
        return [fused.similarity(operands, batch_rank, request)]
    return [xla.similarity(operands, request)]


def _gradients(operands: Arrays, batch_rank: int, request: Request) -> list[jax.Array]:
    by_images = dataclasses.replace(request, moving=tuple(k for k in request.moving if k < 2))
    if not (by_images.moving and _fuses(operands, request)):
        return _pull(operands, batch_rank, request)
    gradients = fused.image_gradients(operands[:-1], operands[-1], batch_rank, by_images)
    if 2 in request.moving:
        gradients += _pull(operands, batch_rank, dataclasses.replace(request, moving=(2,)))
    return gradients


def _primitive(name: str, types: Callable[..., Any], compute: Callable[..., Any]) -> Primitive:
    def lowered(operands: Arrays, batch_rank: int, request: Request, cuda: bool) -> Arrays:
        return compute(operands, batch_rank, dataclasses.replace(request, on_cuda=cuda))

    return batched_primitive(name, types, lowered)


ssim_p = _primitive("ssim", _value_types, _value)
ssim_jvp_p = _primitive("ssim_jvp", _value_types, _push)
ssim_vjp_p = _primitive("ssim_vjp", _gradient_types, _gradients)


def _moving(tangents: Sequence[Any]) -> tuple[int, ...]:
    return tuple(k for k, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero))


def _value_jvp(operands: Arrays, tangents: Arrays, *, batch_rank: int, request: Request) -> Any:
    linear = dataclasses.replace(request, moving=_moving(tangents))
    moved = [tangents[k] for k in linear.moving]
    return (
        bind(ssim_p, *operands, batch_rank=batch_rank, request=linear),
        bind(ssim_jvp_p, *operands, *moved, batch_rank=batch_rank, request=linear),
    )


def _jvp_by_form(
    primitive: Primitive, form: Any, operands: Arrays, tangents: Arrays, **params: Any
) -> Any:
    some = _moving(tangents)
    outputs = bind(primitive, *operands, **params)
    function = _of_some(lambda a: form(a, params["batch_rank"], params["request"]), operands, some)
    return outputs, jax.jvp(function, [operands[k] for k in some], [tangents[k] for k in some])[1]


def _transpose_jvp(cotangents: Arrays, *operands: Any, batch_rank: int, request: Request) -> Any:
    primals, tangents = operands[: request.operand_count], operands[request.operand_count :]
    cotangent = ad.instantiate_zeros(cotangents[0])
    gradients = bind(ssim_vjp_p, *primals, cotangent, batch_rank=batch_rank, request=request)
    return [None] * len(primals) + [
        sum_to(gradient, tangent.aval) if ad.is_undefined_primal(tangent) else None
        for gradient, tangent in zip(gradients, tangents, strict=True)
    ]


def _transpose_vjp(cotangents: Arrays, *operands: Any, batch_rank: int, request: Request) -> Any:
    *primals, cotangent = operands
    tangents = [
        ad.instantiate_zeros(tangent).astype(primals[k].dtype)
        for k, tangent in zip(request.moving, cotangents, strict=True)
    ]
    (pushed,) = bind(ssim_jvp_p, *primals, *tangents, batch_rank=batch_rank, request=request)
    return [None] * len(primals) + [sum_to(pushed, cotangent.aval)]


ad.primitive_jvps[ssim_p] = _value_jvp
ad.primitive_jvps[ssim_jvp_p] = functools.partial(_jvp_by_form, ssim_jvp_p, _push)
ad.primitive_jvps[ssim_vjp_p] = functools.partial(_jvp_by_form, ssim_vjp_p, _pull)
ad.primitive_transposes[ssim_jvp_p] = _transpose_jvp
ad.primitive_transposes[ssim_vjp_p] = _transpose_vjp
