"""From the arguments of `ssim`, `ssim_map` or `ms_ssim` to the primitive, and on to the result."""

import functools

import jax
import jax.numpy as jnp

from jax_nppstats._core.dtypes import nan_where
from jax_nppstats._core.primitive import inlined_jit, standard_promotion
from jax_nppstats._core.reader import cropped_size
from jax_nppstats._core.shapes import Shape, is_static
from jax_nppstats._inputs.check import check
from jax_nppstats._inputs.options import Arguments
from jax_nppstats._ssim.primitive import VALUE, VALUES
from jax_nppstats._ssim.settings import Settings, Similarity


def _spelled(size: Shape) -> str:
    return "x".join(map(str, size))


def check_call(call: Similarity) -> None:
    """Raises if the images are too small, or the backend asked for cannot serve."""
    settings, size = call.settings, cropped_size(call)
    halos = {"valid": 2**settings.scales, "reflect": 1, "zeros": 0}[settings.padding]
    minimum = tuple(halo * halos // 2 + 1 for halo in settings.halos)
    if is_static(size) and any(side < least for side, least in zip(size, minimum, strict=True)):
        remedy = "fewer weights or " if settings.scales > 1 else ""
        where = f" in {'ms_' * (settings.scales > 1)}ssim" * (call.reading.function == "compare")
        raise ValueError(
            f"{call.reading.function}: x and ref are {_spelled(size)}"
            f"{' once cropped' * bool(call.reading.crop)}, and the minimum is {_spelled(minimum)}; "
            f"use {remedy}a smaller filter_size{where}"
        )
    VALUES.check(call)


def _combine_scales(factors: jax.Array, exponents: tuple[float, ...]) -> jax.Array:
    """A factor that is not positive counts as 0, without the infinite slope of its power there."""
    product = jnp.ones_like(factors[..., 0, :])
    for level, exponent in enumerate(exponents):
        factor = factors[..., level, :]
        product *= jnp.where(
            factor > 0, jnp.where(factor > 0, factor, 1) ** exponent, 0.0**exponent
        )
    # Apart, or a scale with no window under the mask would make the others' gradients NaN.
    return nan_where(jnp.isnan(factors).any(-2), product)


def finish(call: Similarity, result: jax.Array) -> jax.Array:
    """What the user gets, from the primitive's result."""
    settings = call.settings
    if settings.map:
        return call.in_given_layout(result)
    scores = (
        _combine_scales(result, settings.exponents) if settings.exponents else result[..., -1, :]
    )
    if call.reading.per_channel:
        return scores
    # About the first channel, so that equal scores have exactly that mean.
    first = jax.lax.stop_gradient(scores[..., :1])
    return first[..., 0] + jnp.mean(scores - first, -1)


@functools.partial(inlined_jit, static_argnums=1)
@standard_promotion()
def score(arguments: Arguments, settings: Settings) -> jax.Array:
    call = check(arguments, settings, needs_range=True)
    check_call(call)
    return finish(call, VALUE.bind(call)[0])
