"""The JAX primitives behind the public functions, for recognising them in a jaxpr."""

from jax_nppstats._npp_scores import npp_score_p
from jax_nppstats._pointwise.primitive import compare_p, norm_p
from jax_nppstats._resize.primitive import resize_p
from jax_nppstats._ssim.primitive import ssim_jvp_p, ssim_p, ssim_vjp_p

__all__ = ["compare_p", "norm_p", "npp_score_p", "resize_p", "ssim_jvp_p", "ssim_p", "ssim_vjp_p"]
