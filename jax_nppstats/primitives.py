"""The JAX primitives behind the public functions, for recognising them in a jaxpr."""

from jax_nppstats._pointwise.primitive import compare_p, norm_p

__all__ = ["compare_p", "norm_p"]
