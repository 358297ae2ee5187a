"""SSIM's three primitives: the value, its linear map, and that map's transpose.

The backward kernel gives a score along with its gradient. So beside a derivative by the images
alone, the value keeps those slopes, and the other two only multiply by them. Forward mode without
slopes, and higher orders, come from the plain JAX form.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from jax_nppstats._core import reader
from jax_nppstats._core.backends import Backend, Family
from jax_nppstats._core.call import IMAGES
from jax_nppstats._core.dtypes import convert, working_dtype
from jax_nppstats._core.primitive import Arrays, Named, Operation, standard_promotion
from jax_nppstats._core.shapes import Shape, over_batch
from jax_nppstats._core.sharding import sum_to
from jax_nppstats._ssim import fused, xla
from jax_nppstats._ssim.settings import Similarity, read, read_layout
from jax_nppstats._ssim.slices import at_once, in_slices

_ABSENCE = (
    "cannot serve this, since NPP defines SSIM differently. Its own scores are nps.npp.ssim, "
    "ms_ssim and wms_ssim"
)
Form = Callable[[Similarity], Arrays]


def _family(with_kernels: Form, in_plain_jax: Form) -> Family[Similarity]:
    def sliced(call: Similarity) -> Arrays:
        return in_slices(in_plain_jax, call, call.settings.summed)

    def whole(call: Similarity) -> Arrays:
        return at_once(with_kernels, call, call.settings.summed)

    backends = {"fused": Backend(whole, fused.refusal, lambda _: True), "xla": Backend(sliced)}
    return Family(lambda call: call, backends, _ABSENCE)


def _tangent_of(name: str) -> str:
    return f"{name} tangent"


def _slopes_of(name: str) -> str:
    return f"{name} slopes"


def _slopes(call: Similarity) -> Arrays:
    return [call.operands[_slopes_of(name)] for name in call.settings.varied]


def _reading(call: Similarity, names: tuple[str, ...], operands: Named) -> Arrays:
    """These operands of the call as they are read, with the others given."""
    every = read(call.with_operands(operands)).operands
    return [over_batch(every[name], call.batch) for name in names]


@standard_promotion()
def _push(call: Similarity) -> Arrays:
    varied, batch = call.settings.varied, call.batch
    primals = {name: over_batch(call.operands[name], batch) for name in varied}
    tangents = {name: over_batch(call.operands[_tangent_of(name)], batch) for name in varied}
    if not call.settings.has_slopes:
        return jax.jvp(lambda a: xla.similarity(call.with_operands(a)), (primals,), (tangents,))[1]
    moves = jax.jvp(functools.partial(_reading, call, varied), (primals,), (tangents,))[1]
    change = sum(jnp.where(a == 0, 0, a * b) for a, b in zip(_slopes(call), moves, strict=True))
    return [jnp.sum(change, call.layout.pixel_axes)[..., None, :]]


@standard_promotion()
def _pull(gradients: Form, call: Similarity) -> Arrays:
    """`gradients` gives those by what is read, and JAX takes them back through the reading."""
    varied, batch, dtype = call.settings.varied, call.batch, working_dtype(call.images)
    bounds_vary = "low" in varied or "high" in varied
    reads_bounds = reader.uses_bounds(call) or not call.reading.starts_at_zero
    moved = tuple(
        k
        for k in (*IMAGES, "span", "weights")
        if k in varied or (k in IMAGES and bounds_vary and reads_bounds)
    )
    wide = {name: over_batch(convert(call.operands[name], dtype), batch) for name in varied}
    results, backward = jax.vjp(functools.partial(_reading, call, moved), wide)
    by_read = gradients(call.with_settings(varied=moved))
    (named,) = backward([a.astype(b.dtype) for a, b in zip(by_read, results, strict=True)])
    return [named[name] for name in varied]


def _from_slopes(call: Similarity) -> Arrays:
    factor = jnp.expand_dims(call.operands["cotangent"][..., 0, :], call.layout.pixel_axes)
    return [jnp.where(slopes == 0, 0, factor * slopes) for slopes in _slopes(call)]


def _score_types(call: Similarity) -> list[jax.ShapeDtypeStruct]:
    layout, settings = read_layout(call), call.settings
    rows = settings.scales + settings.also_ssim
    shape = settings.windows(layout).shape if settings.map else (rows, layout.channels)
    return [jax.ShapeDtypeStruct(shape, call.reading.result_dtype)]


def _value_types(call: Similarity) -> list[jax.ShapeDtypeStruct]:
    slopes = jax.ShapeDtypeStruct(read_layout(call).shape, working_dtype(call.images))
    return _score_types(call) + [slopes] * (call.settings.has_slopes * len(call.settings.varied))


def _gradient_types(call: Similarity) -> list[jax.ShapeDtypeStruct]:
    shapes = (call.operands[name].shape[call.batch_rank :] for name in call.settings.varied)
    return [jax.ShapeDtypeStruct(shape, working_dtype(call.images)) for shape in shapes]


def _gradient_batches(call: Similarity) -> list[Shape]:
    axes = list(enumerate(call.batch, -call.batch_rank))
    return [tuple(1 if k in summed else n for k, n in axes) for summed in call.settings.summed]


def _tangent(call: Similarity) -> Arrays:
    return _push(call) if call.settings.has_slopes else in_slices(_push, call)


def _gradients(call: Similarity) -> Arrays:
    if call.settings.has_slopes:
        return at_once(functools.partial(_pull, _from_slopes), call, call.settings.summed)
    return _GRADIENTS.compute(call)


VALUES = _family(fused.similarity, xla.similarity)
_GRADIENTS = _family(*(functools.partial(_pull, one.gradients) for one in (fused, xla)))
VALUE = Operation("ssim", _value_types, VALUES.compute)
PUSH = Operation("ssim_jvp", _score_types, _tangent)
PULL = Operation("ssim_vjp", _gradient_types, _gradients, _gradient_batches)


def _broadcast_axes(call: Similarity, name: str) -> Shape:
    extents = zip(call.operands[name].shape, call.batch, strict=False)
    return tuple(k for k, (own, n) in enumerate(extents, -call.batch_rank) if own != n)


def beside_derivative(call: Similarity, tangents: Named) -> Similarity:
    """The call for the value, and for slopes if they help."""
    settings, varied = call.settings, tuple(tangents)
    # An image that the batch shares would keep slopes for each of its pairs.
    by_own_images = all(name in IMAGES and not _broadcast_axes(call, name) for name in varied)
    has_slopes = by_own_images and settings.scales == 1 and not settings.map
    return call.with_settings(varied=varied, has_slopes=has_slopes)


def push(call: Similarity, tangents: Named, slopes: Arrays) -> Arrays:
    """The value's tangent, for that call."""
    linear = {_tangent_of(name): tangent for name, tangent in tangents.items()}
    linear |= dict(zip(map(_slopes_of, tangents), slopes, strict=False))
    return PUSH.bind(call.with_operands(linear))


@VALUE.define_jvp
def _value_jvp(call: Similarity, tangents: Named) -> tuple[Arrays, Arrays]:
    wanted = beside_derivative(call, tangents)
    value, *slopes = VALUE.bind(wanted)
    # Higher orders start from the images again, so slopes need no tangent of their own.
    kept = VALUE.bind(call)[1:] if call.settings.has_slopes else []
    return [value, *kept], [*push(wanted, tangents, slopes), *map(jnp.zeros_like, kept)]


def _jvp_by_form(
    operation: Operation, form: Form, call: Similarity, tangents: Named
) -> tuple[Arrays, Arrays]:
    primals, plain = call.named(*tangents), call.with_settings(has_slopes=False)
    _, changes = jax.jvp(lambda a: form(plain.with_operands(a)), (primals,), (tangents,))
    return operation.bind(call), changes


def _pull_in_plain_jax(call: Similarity) -> Arrays:
    return at_once(functools.partial(_pull, xla.gradients), call, call.settings.summed)


PUSH.define_jvp(functools.partial(_jvp_by_form, PUSH, _push))
PULL.define_jvp(functools.partial(_jvp_by_form, PULL, _pull_in_plain_jax))


@PUSH.define_transpose
def _transpose_push(call: Similarity, cotangents: Arrays) -> Named:
    names = list(map(_tangent_of, call.settings.varied))
    pulled = call.without(*names).with_operands({"cotangent": cotangents[0]})
    summed = tuple(_broadcast_axes(call, name) for name in names)
    gradients = PULL.bind(pulled.with_settings(summed=summed))
    types = (jax.typeof(a) if isinstance(a, jax.Array) else a for a in call.named(*names).values())
    return dict(zip(names, map(sum_to, gradients, types), strict=True))


@PULL.define_transpose
def _transpose_pull(call: Similarity, cotangents: Arrays) -> Named:
    tangents = {
        _tangent_of(name): jnp.astype(tangent, call.operands[name].dtype)
        for name, tangent in zip(call.settings.varied, cotangents, strict=True)
    }
    linear = call.without("cotangent").with_operands(tangents)
    (pushed,) = PUSH.bind(linear.with_settings(summed=()))
    return {"cotangent": sum_to(pushed, call.operands["cotangent"])}
