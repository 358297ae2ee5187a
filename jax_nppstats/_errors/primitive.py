"""The primitive that gives moments in one pass, from the float64 sums of the pointwise metrics."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax.interpreters import partial_eval

from jax_nppstats._core import reader
from jax_nppstats._core.backends import Backend, Family
from jax_nppstats._core.call import IMAGES, Call
from jax_nppstats._core.dtypes import convert
from jax_nppstats._core.primitive import Arrays, Named, Operation, inlined_jit, standard_promotion
from jax_nppstats._core.sharding import split_like
from jax_nppstats._core.storage import stored
from jax_nppstats._errors import fused
from jax_nppstats._errors.moments import Mean, Moment
from jax_nppstats._inputs.check import check
from jax_nppstats._inputs.options import Arguments
from jax_nppstats._pointwise import xla
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.slopes import divide
from jax_nppstats._pointwise.statistics import COUNT, Statistic, Totals, Values
from jax_nppstats._pointwise.terms import Formula

Function = TypeVar("Function", bound=Callable[..., Any])
_MOST_WEIGHTED_SUMS = 32  # That each test what counts. For more, XLA would store their terms.


class Where(NamedTuple):
    """Which pairs of values count, beside the mask. XLA would store that as a mask.

    Attributes:
      neutral: A value at which, in both images, every term is 0. None if those of the pairs that
        do not count are 0 already.
    """

    counts: Formula
    neutral: float | None = None


@dataclasses.dataclass(frozen=True)
class Settings:
    moments: tuple[Moment, ...]
    where: Where | None = None
    shares_gradients_pass: bool = False

    @property
    def statistics(self) -> tuple[Statistic, ...]:
        return tuple(dict.fromkeys(s for moment in self.moments for s in moment.statistics))

    @property
    def needed(self) -> tuple[Statistic, ...]:
        return *self.statistics, COUNT


def read_checked(given: Call[Any]) -> Call[Any]:
    """The call on images that need no more cropping, scaling or clipping."""
    call = reader.read(given).without("low", "high")
    _FAMILY.check(call)
    return call


def read(arguments: Arguments) -> Call[Any]:
    return read_checked(check(arguments, None))


def _as_floats(call: Call[Any], dtype: Any) -> Comparison:
    """With each image taken from its origin, if the call has those."""
    images = {name: convert(image, dtype) for name, image in call.named(*IMAGES).items()}
    for name in images if "x_origin" in call.operands else ():
        images[name] -= convert(call.operands[f"{name}_origin"], dtype)
    return Comparison.of(call.with_operands(images))


def _with_where_as_mask(call: Call[Settings]) -> Call[Settings]:
    if call.settings.where is None:
        return call
    keep = call.settings.where.counts(call.images[0], call.images[-1])
    mask = keep if call.mask is None else keep & (call.mask != 0)
    return call.with_operands({"mask": mask}).with_settings(where=None)


def _only(where: Where, statistic: Statistic) -> Statistic:
    def term(x: jax.Array, ref: jax.Array) -> jax.Array:
        counts = where.counts(x, ref)
        if statistic == COUNT:
            return jnp.where(counts, jnp.float64(1), 0)
        if where.neutral is not None:
            x, ref = (jnp.where(counts, image, where.neutral) for image in (x, ref))
        return statistic.terms(Values(x, ref, None, None))

    # A bad weight still spoils a mean where its term is 0, since it spoils the count.
    return statistic._replace(term=term, restricts=statistic.term)


def _results(call: Call[Settings]) -> list[jax.ShapeDtypeStruct]:
    return [call.score_type] * len(call.settings.moments)


def _totals_in_plain_jax(given: Call[Settings]) -> Totals:
    sums = len(given.settings.needed) * len(given.reading.channels)
    if "weights" in given.operands and sums > _MOST_WEIGHTED_SUMS:
        given = _with_where_as_mask(given)
    dtype = jnp.float64 if "x_origin" in given.operands else reader.exact_float(given)
    call, settings = _as_floats(given, dtype).in_rows(), given.settings
    # A mask is often made from the images, and counting it apart would read them twice.
    counts_along = settings.where or not (call.keep is None or call.counts_first)
    wanted = settings.needed if counts_along else settings.statistics
    summed = {s: _only(settings.where, s) if settings.where else s for s in wanted}
    found = xla.totals(call, list(summed.values()))
    totals = {statistic: found[one] for statistic, one in summed.items()}
    return totals if COUNT in totals else totals | {COUNT: call.count()}


def _compute(add_up: Callable[[Call[Settings]], Totals], call: Call[Settings]) -> Arrays:
    totals, comparison = add_up(call), Comparison.of(call)
    if comparison.counts_first:
        # Or XLA would fuse the mean with the gradient's use of the count, which would then wait.
        totals = dict(zip(totals, stored(list(totals.values())), strict=True))
    means = {statistic: total / totals[COUNT] for statistic, total in totals.items()}
    return [comparison.as_result(moment.value(means)) for moment in call.settings.moments]


_FAMILY: Family[Call[Any]] = Family(
    lambda call: call,
    {
        "fused": Backend(functools.partial(_compute, fused.totals), fused.refusal, fused.beats_xla),
        "xla": Backend(functools.partial(_compute, _totals_in_plain_jax)),
    },
)
MOMENTS = Operation("moments", _results, _FAMILY.compute)


def _only_those_used(are_used: list[bool], *rest: Any) -> tuple[list[bool], Any]:
    """XLA would make all the sums of a loop for the sake of one."""
    equation = rest[-1]  # Newer JAX passes another argument before it.
    if not any(are_used):
        return [False] * len(equation.invars), None
    settings = equation.params["settings"]
    moments = tuple(itertools.compress(settings.moments, are_used))
    return [True] * len(equation.invars), equation.replace(
        outvars=list(itertools.compress(equation.outvars, are_used)),
        params=equation.params | {"settings": dataclasses.replace(settings, moments=moments)},
    )


partial_eval.dce_rules[MOMENTS.primitive] = _only_those_used


def _tangents(given: Call[Settings], tangents: Named, values: dict[Moment, jax.Array]) -> Arrays:
    result = next(iter(values.values()))
    split = functools.partial(split_like, result=result, batch_rank=given.batch_rank)
    operands, tangents = jax.tree.map(split, (given.operands, tangents))
    fixed = _as_floats(given.replace(operands=operands), result.dtype)
    layout = fixed.layout
    axes = layout.pixel_axes if given.reading.per_channel else layout.axes
    count = jnp.expand_dims(fixed.count(result.dtype), layout.pixel_axes)
    known = {moment: jnp.expand_dims(value, axes) for moment, value in values.items()}
    # A NaN would reach the gradient even from a result that the loss leaves out.
    finite = {moment: jnp.where(jnp.isfinite(value), value, 0) for moment, value in known.items()}

    def mean_influences(varied: Named) -> Arrays:
        call = _as_floats(given.replace(operands=operands | varied), result.dtype)
        keep = True if call.keep is None else call.selected(call.keep)
        images = [jnp.where(keep, call.selected(image), 1) for image in call.images]
        weights = keep if call.weights is None else call.selected(call.weights)
        shares = divide(jnp.asarray(weights, result.dtype), count)
        return [
            jnp.sum(shares * moment.influence(images[0], images[-1], finite), axes, result.dtype)
            for moment in given.settings.moments
        ]

    changes = jax.jvp(mean_influences, ({k: operands[k] for k in tangents},), (tangents,))[1]
    # A mean's gradient must not wait for its value, so that one pass can make both.
    return [
        change if isinstance(moment, Mean) else jnp.where(jnp.isfinite(values[moment]), change, 0)
        for moment, change in zip(given.settings.moments, changes, strict=True)
    ]


@MOMENTS.define_jvp
@standard_promotion()
def _jvp(call: Call[Settings], tangents: Named) -> tuple[Arrays, Arrays]:
    moments = call.settings.moments
    wanted = tuple(dict.fromkeys([*moments, *(h for moment in moments for h in moment.helpers)]))
    one_pass = (
        len(wanted) == 1
        and isinstance(wanted[0], Mean)
        and "weights" not in tangents
        and not call.settings.where
    )
    values = MOMENTS.bind(call.with_settings(moments=wanted, shares_gradients_pass=one_pass))

    # The gradient then keeps only the images and the moments.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    @standard_promotion()
    def changes(call: Call[Settings], tangents: Named, values: Arrays) -> Arrays:
        known = dict(zip(wanted, values, strict=True))
        return _tangents(_with_where_as_mask(call), tangents, known)

    return values[: len(moments)], changes(call, tangents, values)


def measure(call: Call[Any], *moments: Moment, where: Where | None = None) -> list[jax.Array]:
    """Each moment of a call that has been read, with the shape of a metric's result."""
    return MOMENTS.bind(call.replace(settings=Settings(moments, where)))


def _is_moments(primitive: Any, *_: Any, **__: Any) -> bool:
    return primitive is MOMENTS.primitive


def metric(function: Function) -> Function:
    """Jits a function of arguments and then static ones."""

    @functools.partial(inlined_jit, static_argnums=1)
    @standard_promotion()
    def jitted(arguments: Any, static: tuple[Any, ...]) -> Any:
        def run(arguments: Any) -> Any:
            return function(arguments, *static)

        # Or the gradient would keep the clipped images too. This hides from `auto` what is stored.
        if isinstance(arguments, Arguments) and arguments.choices.clip:
            return jax.checkpoint(run, prevent_cse=False, policy=_is_moments)(arguments)
        return run(arguments)

    return functools.wraps(function)(lambda arguments, *static: jitted(arguments, static))  # type: ignore[return-value]
