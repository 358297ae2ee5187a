"""The rule for a mask and `pixel_weights`, which every family follows."""

import functools

import jax
import jax.numpy as jnp

from jax_nppstats._core.dtypes import nan_where


def counted(mask: jax.Array | None, weights: jax.Array | None) -> jax.Array | None:
    """Bools, from the mask and from the weights that are not 0. None if there is neither."""
    each = [array.astype(bool) for array in (mask, weights) if array is not None]
    return functools.reduce(jnp.logical_and, each) if each else None


def weighing(keep: jax.Array | None, weights: jax.Array) -> jax.Array:
    """0 where a value is dropped, and else NaN for a negative weight."""
    checked = nan_where(weights < 0, weights)
    return checked if keep is None else jnp.where(keep, checked, 0)
