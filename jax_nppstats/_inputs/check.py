"""Brings the images, the options and their batches together, while tracing."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from jax_nppstats._core.call import IMAGES, Call, Reading, Settings
from jax_nppstats._core.dtypes import common_dtype, result_dtype
from jax_nppstats._inputs import selection
from jax_nppstats._inputs.images import Images, check_images
from jax_nppstats._inputs.options import Arguments
from jax_nppstats._inputs.ranges import Bounds, check_data_range, usual_range

_KEYWORDS = {"pixel_mask": "mask", "weights": "pixel_weights", "span": "data_range"}


def _aligned(images: Images, operands: Mapping[str, jax.Array]) -> tuple[dict[str, jax.Array], int]:
    """With as many batch axes as each other, and that number. Those added have extent 1."""
    layout = images.layout
    own_rank = {"pixel_mask": len(layout.size)} | dict.fromkeys(
        IMAGES, len(layout.axes) + layout.pairs
    )
    batches = {
        k: a.shape[: a.ndim - own_rank.get(k, len(layout.axes))] for k, a in operands.items()
    }
    rank = max(map(len, batches.values()))
    padded = [(1,) * (rank - len(shape)) + shape for shape in batches.values()]
    if any(len(set(extents) - {1}) > 1 for extents in zip(*padded, strict=True)):
        listed = ", ".join(f"{_KEYWORDS.get(k, k)} has {shape}" for k, shape in batches.items())
        raise ValueError(
            f"{images.function}: the batch axes do not broadcast: {listed}; counted from the "
            "right, they must be equal or 1"
        )
    return {k: jnp.expand_dims(a, range(rank - len(batches[k]))) for k, a in operands.items()}, rank


def check(
    arguments: Arguments,
    settings: Settings,
    *,
    takes_complex: bool = False,
    needs_range: bool = False,
) -> Call[Settings]:
    arrays, choices = arguments.arrays, arguments.choices
    function, data_range = choices.function, arrays.get("data_range")
    has_bounds = isinstance(data_range, Bounds)
    images = check_images(choices, {k: arrays[k] for k in choices.image_names}, has_bounds)
    layout, dtype = images.layout, common_dtype(images.arrays.values())
    if (layout.pairs or dtype.kind == "c") and (choices.clip or not takes_complex):
        raise TypeError(
            f"{function}: {choices.image_names[0]} is complex"
            f"{', and cannot be clipped' * choices.clip}; pass a real image, such as its modulus"
        )
    if choices.clip and not has_bounds:
        raise ValueError(
            f"{function}: clip=True needs the values to clamp to; pass data_range=(low, high)"
        )
    if needs_range and data_range is None and dtype != np.uint8:
        raise ValueError(
            f"{function}: data_range is required for {'complex ' * layout.pairs}{dtype} images; "
            f"pass {usual_range(dtype, layout.pairs)}"
        )

    operands = dict(zip(IMAGES, images.arrays.values(), strict=False))
    if "mask" in arrays:
        operands |= selection.check_mask(
            images, arrays["mask"], "pixel_weights" in choices.keywords
        )
    if "pixel_weights" in arrays:
        operands["weights"] = selection.check_weights(images, arrays["pixel_weights"])
    if data_range is not None:
        operands |= check_data_range(
            function, data_range, layout, images.shape, images.grey, result_dtype(dtype)
        )
    reading = Reading(
        function=function,
        backend=choices.backend,
        result_dtype=result_dtype(dtype),
        spatial_dims=len(layout.size),
        planar=layout.planar,
        pairs=layout.pairs,
        grey=images.grey,
        channels=selection.check_channels(images, choices.channels),
        per_channel=choices.per_channel,
        crop=selection.check_crop(images, choices.crop),
        clip=choices.clip,
        starts_at_zero=data_range.starts_at_zero if isinstance(data_range, Bounds) else True,
    )
    return Call(*_aligned(images, operands), reading, settings)


def check_one_range(call: Call[Settings], remedy: str) -> None:
    """For a result that pools channels before it uses the range."""
    if "span" in call.operands and call.span.shape[call.layout.channel_axis] != 1:
        raise ValueError(
            f"{call.reading.function}: data_range differs from channel to channel; pass {remedy}"
        )
