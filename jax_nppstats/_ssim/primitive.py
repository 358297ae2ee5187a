"""SSIM's three primitives: the value, its linear map, and that map's transpose.

Only the images are kept for the backward pass. The value and the transpose have kernels; forward
mode and higher orders come from the plain JAX form.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from jax_nppstats._core import reader
from jax_nppstats._core.backends import Backend, Family
from jax_nppstats._core.call import IMAGES, Call
from jax_nppstats._core.dtypes import convert, working_dtype
from jax_nppstats._core.primitive import Arrays, Named, Operation, standard_promotion
from jax_nppstats._core.shapes import over_batch
from jax_nppstats._core.sharding import sum_to
from jax_nppstats._ssim import fused, xla
from jax_nppstats._ssim.settings import Settings, read

_ABSENCE = (
    "cannot serve this, since NPP defines SSIM differently. Its own scores are nps.npp.ssim, "
    "ms_ssim and wms_ssim"
)
VALUES = Family(
    read,
    {
        "fused": Backend(fused.similarity, fused.refusal, lambda _: True),
        "xla": Backend(xla.similarity),
    },
    _ABSENCE,
)
_GRADIENTS = Family(
    read,
    {
        "fused": Backend(fused.gradients, fused.refusal, lambda _: True),
        "xla": Backend(xla.gradients),
    },
)


def _tangent_of(name: str) -> str:
    return f"{name} tangent"


def _without(call: Call[Settings], *names: str) -> Call[Settings]:
    return call.replace(operands={k: a for k, a in call.operands.items() if k not in names})


@standard_promotion()
def _push(call: Call[Settings]) -> Arrays:
    varied, batch = call.settings.varied, call.batch
    primals = {name: over_batch(call.operands[name], batch) for name in varied}
    tangents = {name: over_batch(call.operands[_tangent_of(name)], batch) for name in varied}
    return jax.jvp(lambda a: xla.similarity(read(call.with_operands(a))), (primals,), (tangents,))[
        1
    ]


@standard_promotion()
def _pull(gradients: Callable[[Call[Settings]], Arrays], call: Call[Settings]) -> Arrays:
    """`gradients` gives those by what is read, and JAX takes them back through the reading."""
    varied, batch, dtype = call.settings.varied, call.batch, working_dtype(call.images)
    bounds_vary = "low" in varied or "high" in varied
    reads_bounds = reader.uses_bounds(call) or not call.reading.starts_at_zero
    moved = [
        k
        for k in (*IMAGES, "span")
        if k in varied or (k in IMAGES and bounds_vary and reads_bounds)
    ]

    def reading(operands: Named) -> Arrays:
        return [over_batch(read(call.with_operands(operands)).operands[k], batch) for k in moved]

    wide = {name: over_batch(convert(call.operands[name], dtype), batch) for name in varied}
    results, backward = jax.vjp(reading, wide)
    by_read = gradients(call.with_settings(varied=tuple(moved)))
    (named,) = backward([a.astype(b.dtype) for a, b in zip(by_read, results, strict=True)])
    return [named[name] for name in varied]


def _value_types(call: Call[Settings]) -> list[jax.ShapeDtypeStruct]:
    layout = call.layout.resized(reader.cropped_size(call)).with_channels(
        len(call.reading.channels)
    )
    settings = call.settings
    shape = settings.windows(layout).shape if settings.map else (settings.scales, layout.channels)
    return [jax.ShapeDtypeStruct(shape, call.reading.result_dtype)]


def _gradient_types(call: Call[Settings]) -> list[jax.ShapeDtypeStruct]:
    shapes = (call.operands[name].shape[call.batch_rank :] for name in call.settings.varied)
    return [jax.ShapeDtypeStruct(shape, working_dtype(call.images)) for shape in shapes]


VALUE = Operation("ssim", _value_types, VALUES.compute)
PUSH = Operation("ssim_jvp", _value_types, _push)
PULL = Operation("ssim_vjp", _gradient_types, functools.partial(_pull, _GRADIENTS.compute))


@VALUE.define_jvp
def _value_jvp(call: Call[Settings], tangents: Named) -> tuple[Arrays, Arrays]:
    call = call.with_settings(varied=tuple(tangents))
    linear = call.with_operands({_tangent_of(name): tangent for name, tangent in tangents.items()})
    return VALUE.bind(call), PUSH.bind(linear)


def _jvp_by_form(
    operation: Operation, form: Callable[..., Arrays], call: Call[Settings], tangents: Named
) -> tuple[Arrays, Arrays]:
    primals = call.named(*tangents)
    return operation.bind(call), jax.jvp(
        lambda a: form(call.with_operands(a)), (primals,), (tangents,)
    )[1]


PUSH.define_jvp(functools.partial(_jvp_by_form, PUSH, _push))
PULL.define_jvp(
    functools.partial(
        _jvp_by_form, PULL, functools.partial(_pull, lambda call: xla.gradients(read(call)))
    )
)


@PUSH.define_transpose
def _transpose_push(call: Call[Settings], cotangents: Arrays) -> Named:
    names = list(map(_tangent_of, call.settings.varied))
    gradients = PULL.bind(_without(call, *names).with_operands({"cotangent": cotangents[0]}))
    types = (jax.typeof(a) if isinstance(a, jax.Array) else a for a in call.named(*names).values())
    return dict(zip(names, map(sum_to, gradients, types), strict=True))


@PULL.define_transpose
def _transpose_pull(call: Call[Settings], cotangents: Arrays) -> Named:
    tangents = {
        _tangent_of(name): jnp.astype(tangent, call.operands[name].dtype)
        for name, tangent in zip(call.settings.varied, cotangents, strict=True)
    }
    (pushed,) = PUSH.bind(_without(call, "cotangent").with_operands(tangents))
    return {"cotangent": sum_to(pushed, call.operands["cotangent"])}
