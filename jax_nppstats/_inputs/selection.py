"""The rules for what counts, and how much: masks, weights, channels and the crop."""

import jax
import jax.numpy as jnp

from jax_nppstats._core.shapes import Shape, is_static
from jax_nppstats._inputs.images import Images


def _has_planar_channel_axis(images: Images, shape: Shape) -> bool:
    layout, ranks = images.layout, list(map(len, images.shapes))
    if len(shape) <= len(layout.size):
        return False
    *batch, extent = shape[: -len(layout.size)]
    size = ", ".join(map(str, layout.size))
    subject = f"{images.function}: mask has shape {shape} beside planar images of {images.shape}"
    if len(shape) >= max(ranks):
        if extent not in (1, layout.channels):
            raise ValueError(
                f"{subject}, so it needs their channel axis, or one of 1; {extent} masks "
                f"for one image are ({extent}, 1, {size})"
            )
        return True
    could_be_a_batch = extent == images.shape[-len(layout.axes) - 1]
    if extent == 1:
        is_ambiguous, has_channel_axis = any(n != 1 for n in batch), True
    else:
        has_channel_axis = len(shape) >= min(ranks) and extent == layout.channels
        is_ambiguous = has_channel_axis and could_be_a_batch
    if is_ambiguous:
        raise ValueError(
            f"{subject}, and its {extent} could be a batch axis or a channel axis; give it all "
            f"{max(ranks)} of their axes, ending in (1, {size}) or ({layout.channels}, {size})"
        )
    return has_channel_axis


def _has_last_channel_axis(images: Images, shape: Shape) -> bool:
    size, channels = images.layout.size, images.layout.channels
    if shape[-len(size) - 1 :] not in ((*size, 1), (*size, channels)):
        return False
    if shape[-len(size) :] != size:
        return True
    # Every extent is the same, so only the rank can tell.
    return shape[-1] == 1 or len(shape) >= len(images.shape)


def check_mask(images: Images, mask: jax.Array, takes_weights: bool) -> dict[str, jax.Array]:
    """The operand, in bytes: a `mask` with a channel axis, or a `pixel_mask` without one."""
    function, layout, given = images.function, images.layout, mask.shape
    if not (mask.dtype == bool or jnp.issubdtype(mask.dtype, jnp.integer)):
        raise TypeError(
            f"{function}: mask must be bool or integer, got {mask.dtype}; it selects pixels, so "
            f"pass mask > 0 or mask > 0.5{', or weigh them with pixel_weights' * takes_weights}"
        )
    dims = len(layout.size)
    if layout.planar and given[-dims - 1 :] == (*layout.size, 1) and given[-dims:] != layout.size:
        mask, has_channel_axis = jnp.squeeze(mask, -1), False
    else:
        test = _has_planar_channel_axis if layout.planar else _has_last_channel_axis
        has_channel_axis = not images.grey and test(images, given)
    endings = (layout.shape, layout.with_channels(1).shape) if has_channel_axis else (layout.size,)
    if mask.shape[-len(endings[0]) :] not in endings:
        raise ValueError(
            f"{function}: mask has shape {given}; it must end in the images' size, {layout.size}, "
            f"with or without their channel axis, which may be 1 or {layout.channels}"
        )
    mask = mask if mask.dtype.name in ("bool", "uint8", "int8") else mask != 0
    return {"mask" if has_channel_axis else "pixel_mask": mask}


def check_weights(images: Images, weights: jax.Array) -> jax.Array:
    function, layout, shape = images.function, images.layout, images.shape
    if jnp.iscomplexobj(weights):
        raise TypeError(f"{function}: pixel_weights must be real, got {weights.dtype}")
    extents = zip(weights.shape, shape, strict=False)
    if weights.ndim != len(shape) or any(own not in (1, theirs) for own, theirs in extents):
        raise ValueError(
            f"{function}: pixel_weights has shape {weights.shape}; it needs all the axes of the "
            f"images, {shape}, each of their extent or 1, as in "
            f"{_shape_that_works(images, weights.shape)}"
        )
    return jnp.expand_dims(weights, layout.channel_axis) if images.grey else weights


def _shape_that_works(images: Images, given: Shape) -> Shape:
    """The given extents where the images have them, or else a weight for each pixel."""
    left = [extent for extent in given if extent != 1]
    placed = tuple(left.pop(0) if left[:1] == [extent] else 1 for extent in images.shape)
    one = images.layout.size if images.grey else images.layout.with_channels(1).shape
    return (1,) * (len(placed) - len(one)) + one if left else placed


def check_channels(images: Images, channels: tuple[int, ...] | None) -> tuple[int, ...]:
    count = images.layout.channels
    if channels is None:
        return tuple(range(count))
    selected = tuple(channel % count for channel in channels if -count <= channel < count)
    if not channels or len(set(selected)) != len(channels):
        raise ValueError(
            f"{images.function}: channels must be one or more distinct indices from 0 to "
            f"{count - 1}, got {channels}"
        )
    return selected


def check_crop(images: Images, crop: int | tuple[Shape, ...]) -> tuple[tuple[int, int], ...]:
    function, size = images.function, images.layout.size
    borders = ((crop, crop),) * len(size) if isinstance(crop, int) else crop
    if len(borders) != len(size):
        raise ValueError(
            f"{function}: crop needs (before, after) for each of {len(size)} spatial axes, "
            f"got {crop}"
        )
    if any(is_static([n]) and sum(border) >= n for n, border in zip(size, borders, strict=True)):
        raise ValueError(f"{function}: crop={crop} leaves nothing of images of size {size}")
    return tuple((before, after) for before, after in borders) if any(map(any, borders)) else ()
