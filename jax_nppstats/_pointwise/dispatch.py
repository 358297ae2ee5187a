"""From a public function's arguments to its primitive."""

import functools
from typing import Any, NamedTuple

import jax
from jax.typing import ArrayLike

from jax_nppstats import _arrays, _images
from jax_nppstats._arrays import ChannelAxis, Channels, Image
from jax_nppstats._pointwise import backends
from jax_nppstats._pointwise.primitive import compare_p, norm_p
from jax_nppstats._pointwise.request import Call, Request
from jax_nppstats._primitive import bind


class _Options(NamedTuple):
    function: str
    metrics: tuple[str, ...]
    per_channel: bool
    channels: tuple[int, ...] | None
    channel_axis: ChannelAxis
    backend: str


def score(
    function: str,
    metrics: tuple[str, ...],
    images: tuple[Image, ...],
    mask: ArrayLike | None,
    per_channel: bool,
    channels: Channels,
    channel_axis: ChannelAxis,
    backend: str,
    data_range: ArrayLike | None = None,
) -> list[jax.Array]:
    options = _Options(
        function,
        metrics,
        _arrays.as_flag(function, "per_channel", per_channel),
        _arrays.as_channels(function, channels),
        _arrays.as_channel_axis(function, channel_axis),
        _arrays.as_backend(function, backend),
    )
    named = zip(("x", "ref"), images, strict=False)
    return _score(
        options,
        {name: _arrays.as_image(function, name, image) for name, image in named},
        _arrays.as_mask(function, mask),
        _arrays.as_data_range(function, data_range),
    )


# Jitted so that an eager call checks shapes once, and is one dispatch from then on.
@functools.partial(jax.jit, static_argnums=0, inline=True)
def _score(
    options: _Options, images: dict[str, Any], mask: jax.Array | None, data_range: jax.Array | None
) -> list[jax.Array]:
    function = options.function
    named: dict[str, Any] = {
        name: images[name] for name in ("x", "ref") if name in images
    }  # jit sorts the keys.
    arrays, layout = _images.check_images(function, named, options.channel_axis)
    dtype = _images.common_dtype(list(arrays.values()))
    operands = {name: (array, layout.rank) for name, array in arrays.items()}
    if mask is not None:
        operands["mask"] = _images.check_mask(function, mask, layout, options.channel_axis), 2
    if "psnr" in options.metrics:
        operands["data_range"] = _images.check_data_range(function, data_range, dtype), 0
    aligned, batch_rank = _images.align_batches(function, operands)

    request = Request(
        function=function,
        metrics=options.metrics,
        backend=options.backend,
        result_dtype=_images.result_dtype(dtype),
        images=len(images),
        planar=layout.planar,
        pairs=layout.pairs,
        masked=mask is not None,
        channels=_images.check_channels(function, options.channels, layout),
        per_channel=options.per_channel,
        default_range=data_range is None,
    )
    backends.check_named(Call(aligned, batch_rank, request))
    primitive = norm_p if len(images) == 1 else compare_p
    return bind(primitive, *aligned, batch_rank=batch_rank, request=request)
