"""The JAX primitives behind the public functions, for recognising them in a jaxpr."""

from jax_nppstats._compare import primitive as _compare
from jax_nppstats._errors import angles as _angles
from jax_nppstats._errors import examples as _examples
from jax_nppstats._errors import primitive as _errors
from jax_nppstats._npp import scores as _npp
from jax_nppstats._pointwise import primitive as _pointwise
from jax_nppstats._resize import primitive as _resize
from jax_nppstats._ssim import primitive as _ssim

compare_p, norm_p = _pointwise.COMPARE.primitive, _pointwise.NORM.primitive
angles_p, example_p = _angles.ANGLES.primitive, _examples.EXAMPLE.primitive
moments_p = _errors.MOMENTS.primitive
npp_score_p = _npp.NPP_SCORE.primitive
resize_p = _resize.RESIZE.primitive
ssim_p, ssim_jvp_p, ssim_vjp_p = (one.primitive for one in (_ssim.VALUE, _ssim.PUSH, _ssim.PULL))
table_p = _compare.TABLE.primitive

__all__ = [
    "angles_p",
    "compare_p",
    "example_p",
    "moments_p",
    "norm_p",
    "npp_score_p",
    "resize_p",
    "ssim_jvp_p",
    "ssim_p",
    "ssim_vjp_p",
    "table_p",
]
