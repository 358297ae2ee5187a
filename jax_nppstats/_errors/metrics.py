"""Each error metric, as a formula of moments."""

import dataclasses
import functools

import jax
import jax.numpy as jnp

from jax_nppstats._core import reader
from jax_nppstats._core.primitive import Arrays
from jax_nppstats._errors import angles
from jax_nppstats._errors.depth import DEPTH_ERRORS, is_depth
from jax_nppstats._errors.examples import with_origins
from jax_nppstats._errors.moments import Correlation, Mean, Spread, difference, first, second
from jax_nppstats._errors.primitive import Where, measure, metric, read, read_checked
from jax_nppstats._inputs.check import check
from jax_nppstats._inputs.options import Arguments
from jax_nppstats._pointwise.comparison import Comparison
from jax_nppstats._pointwise.slopes import divide

_FAR = 2.0**30  # Beside the square of this, 1 is lost even in float64.


@metric
def bias(arguments: Arguments) -> jax.Array:
    return measure(read(arguments), Mean(difference))[0]


@metric
def pearson(arguments: Arguments) -> jax.Array:
    return measure(with_origins(read(arguments)), Correlation())[0]


@dataclasses.dataclass(frozen=True)
class _Charbonnier:
    eps: float

    def __call__(self, x: jax.Array, ref: jax.Array) -> jax.Array:
        return _smooth_distance(self.eps, x - ref)


def _in_units_of(eps: float, gap: jax.Array) -> jax.Array:
    """So that no square overflows or vanishes."""
    return jnp.clip(gap * (1 / eps), -_FAR, _FAR)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _smooth_distance(eps: float, gap: jax.Array) -> jax.Array:
    return jnp.maximum(jnp.abs(gap), eps * jnp.sqrt(_in_units_of(eps, gap) ** 2 + 1))


@_smooth_distance.defjvp
def _smooth_distance_jvp(eps: float, gaps: Arrays, tangents: Arrays) -> tuple[jax.Array, jax.Array]:
    near = _in_units_of(eps, *gaps)
    return _smooth_distance(eps, *gaps), near * jax.lax.rsqrt(near**2 + 1) * tangents[0]


@metric
def charbonnier(arguments: Arguments, eps: float) -> jax.Array:
    call = read(arguments)
    if not (tiny := float(jnp.finfo(call.reading.result_dtype).tiny)) <= eps <= 1 / tiny / _FAR:
        raise ValueError(f"charbonnier: eps is {eps}, too extreme for {call.reading.result_dtype}")
    return measure(call, Mean(_Charbonnier(eps)))[0]


def _is_marked(_: jax.Array, marks: jax.Array) -> jax.Array:
    return marks != 0


@metric
def spectral_angle(arguments: Arguments) -> jax.Array:
    call = read(arguments)
    if any(a.shape[call.layout.channel_axis] > 1 for a in call.named("weights").values()):
        raise ValueError(
            "spectral_angle: pixel_weights differs from channel to channel, but a pixel has one "
            "angle; pass weights with a channel axis of 1"
        )
    image = angles.as_image(call, Comparison.of(call).keep)
    return measure(image, Mean(first), where=Where(_is_marked))[0]


@metric
def ergas(arguments: Arguments, ratio: float) -> jax.Array:
    call = read(arguments).with_reading(per_channel=True)
    rmse, level = measure(call, Spread(difference), Mean(second))

    def score(ratios: jax.Array) -> jax.Array:
        return 100 / ratio * jnp.sqrt(jnp.mean(ratios**2, -1))

    # At 0, inf and NaN, the gradient is 0.
    value = jax.lax.stop_gradient(score(rmse / level))
    is_smooth = (value > 0) & (value < jnp.inf)
    rmse, level = (jnp.where(is_smooth[..., None], one, 1) for one in (rmse, level))
    return jnp.where(is_smooth, score(divide(rmse, jnp.abs(level))), value)


@metric
def depth_errors(arguments: Arguments) -> list[jax.Array]:
    given = check(arguments, None)
    call = read_checked(given)
    if given.reading.clip and not reader.is_mapped(given, given.images[1]):
        # Clipping must not turn a hole into a depth.
        is_known = is_depth(*reader.read(given.with_reading(clip=False)).images)
        call = call.with_operands({"ref": jnp.where(is_known, call.images[1], 0)})
    moments, factors = zip(*DEPTH_ERRORS.values(), strict=True)
    values = measure(call, *moments, where=Where(is_depth, -1))
    return [factor * value for factor, value in zip(factors, values, strict=True)]
