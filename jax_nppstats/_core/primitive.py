"""What all primitives share: named operands, abstract evaluation, `vmap` and lowering."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla
from jax.sharding import AbstractMesh

from jax_nppstats._core.call import Call
from jax_nppstats._core.shapes import Shape
from jax_nppstats._core.sharding import batch_sharding, partition_count
from jax_nppstats._core.storage import is_stored

Arrays: TypeAlias = Sequence[jax.Array]
Named: TypeAlias = Mapping[str, jax.Array]

# For a public function's body, so that an eager call checks shapes once, and is one dispatch from
# then on. Inlined while tracing, or a lowering could not see what makes its operands.
inlined_jit = functools.partial(
    jax.jit, inline=getattr(getattr(jax, "Inline", None), "JAX_EARLY", True)
)


@contextlib.contextmanager
def standard_promotion() -> Iterator[None]:
    """Keeps a user's strict settings out of this package's own arithmetic."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def plain_aval(array: Any) -> jax.core.ShapedArray:
    return jax.core.ShapedArray(array.shape, array.dtype)


def _call(operands: Sequence[Any], names: tuple[str, ...], **fields: Any) -> Call[Any]:
    return Call(dict(zip(names, operands, strict=True)), **fields)


def _lower_for(
    on_cuda: bool,
    ctx: Any,
    *values: Any,
    compute: Callable[..., Arrays],
    results: Any,
    **params: Any,
) -> Any:
    is_whole = partition_count(ctx.module_context.axis_context) == 1

    def traced(*operands: jax.Array) -> Arrays:
        with jax.enable_x64(True), standard_promotion():
            outputs = compute(_call(operands, on_cuda=on_cuda, is_whole=is_whole, **params))
            return [
                jnp.broadcast_to(output.astype(aval.dtype), aval.shape)
                for output, aval in zip(outputs, results, strict=True)
            ]

    return mlir.lower_fun(traced)(ctx, *values)


# A second step of every lowering, since JAX cannot export an uncached rule for several platforms.
_compute_p = Primitive("nppstats_compute")
_compute_p.multiple_results = True
_compute_p.def_abstract_eval(lambda *_, results, **__: results)
mlir.register_lowering(_compute_p, functools.partial(_lower_for, False))
mlir.register_lowering(_compute_p, functools.partial(_lower_for, True), platform="cuda")


class Operation:
    """A primitive whose rules are written in terms of a `Call`.

    Args:
      name: What follows `nppstats_` in its name.
      results: From a call on the operands' types, each result for one image.
      compute: The results. It is traced only while lowering, with 64-bit types on and no mesh.
      batches: Each result's batch, if it may be summed over some of the call's batch axes.
    """

    def __init__(
        self,
        name: str,
        results: Callable[[Call[Any]], Sequence[jax.ShapeDtypeStruct]],
        compute: Callable[[Call[Any]], Arrays],
        batches: Callable[[Call[Any]], Iterable[Shape]] = lambda call: itertools.repeat(call.batch),
    ) -> None:
        self._results, self._compute, self._batches = results, compute, batches
        self.primitive = primitive = Primitive(f"nppstats_{name}")
        primitive.multiple_results = True
        primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
        primitive.def_abstract_eval(self._abstract_eval)
        batching.primitive_batchers[primitive] = self._vmap
        mlir.register_lowering(primitive, self._lower, cacheable=False)

    def results(self, call: Call[Any]) -> Sequence[jax.ShapeDtypeStruct]:
        return self._results(call)

    def compute(self, call: Call[Any]) -> Arrays:
        return self._compute(call)

    def bind(self, call: Call[Any]) -> list[jax.Array]:
        """With every operand varying over the same `shard_map` axes, as derivatives need."""
        operands = call.operands.values()
        varying = [jax.typeof(operand).manual_axis_type.varying for operand in operands]
        union = frozenset().union(*varying)
        cast = [
            jax.lax.pcast(operand, tuple(sorted(union - own)), to="varying")
            if own != union
            else operand
            for operand, own in zip(operands, varying, strict=True)
        ]
        return self.primitive.bind(
            *cast,
            names=tuple(call.operands),
            batch_rank=call.batch_rank,
            reading=call.reading,
            settings=call.settings,
        )

    def define_jvp(self, rule: Callable[[Call[Any], Named], tuple[Arrays, Arrays]]) -> None:
        """`rule` gets the tangents that are not known to be zero."""

        def jvp(operands: Arrays, tangents: Arrays, **params: Any) -> tuple[Arrays, Arrays]:
            named = zip(params["names"], tangents, strict=True)
            varied = {name: t for name, t in named if not isinstance(t, ad.Zero)}
            return rule(_call(operands, **params), varied)

        ad.primitive_jvps[self.primitive] = jvp

    def define_transpose(self, rule: Callable[[Call[Any], Arrays], Named]) -> None:
        """`rule` gets the linear operands as types, and returns cotangents for them by name."""

        def transpose(cotangents: Arrays, *operands: Any, **params: Any) -> list[Any]:
            linear = list(map(ad.is_undefined_primal, operands))
            known = [
                a.aval if is_linear else a for a, is_linear in zip(operands, linear, strict=True)
            ]
            named = rule(_call(known, **params), list(map(ad.instantiate_zeros, cotangents)))
            return [
                named[k] if is_linear else None
                for k, is_linear in zip(params["names"], linear, strict=True)
            ]

        ad.primitive_transposes[self.primitive] = transpose

    def _abstract_eval(self, *avals: Any, **params: Any) -> list[Any]:
        call = _call(avals, **params)
        return [
            avals[0].update(
                shape=batch + one.shape,
                dtype=one.dtype,
                weak_type=False,
                sharding=batch_sharding(avals, batch),
            )
            for one, batch in zip(self._results(call), self._batches(call), strict=False)
        ]

    def _vmap(
        self, operands: Arrays, axes: Sequence[int | None], *, batch_rank: int, **params: Any
    ) -> tuple[Arrays, list[int]]:
        fronted = [
            operand[None] if axis is None else jnp.moveaxis(operand, axis, 0)
            for operand, axis in zip(operands, axes, strict=True)
        ]
        outputs = self.bind(_call(fronted, batch_rank=batch_rank + 1, **params))
        return outputs, [0] * len(outputs)

    def _lower(self, ctx: Any, *values: Any, **params: Any) -> Any:
        """Looks at what makes the operands, which a rule whose lowering is cached cannot."""
        named = zip(params["names"], values, strict=True)
        stored = frozenset(name for name, value in named if is_stored(value))
        plain = ctx.replace(
            avals_in=[plain_aval(aval) for aval in ctx.avals_in],
            avals_out=[plain_aval(aval) for aval in ctx.avals_out],
        )
        bind = functools.partial(
            _compute_p.bind, compute=self._compute, results=tuple(plain.avals_out), stored=stored
        )
        with jax.sharding.use_abstract_mesh(AbstractMesh((), ())):
            return mlir.lower_fun(bind)(plain, *values, **params)
