"""Image norms and error metrics for JAX, on NVIDIA NPP, fused CUDA kernels or plain JAX."""

from jax_nppstats import primitives
from jax_nppstats._arrays import ComplexPairs
from jax_nppstats._pointwise.api import (
    average_error,
    average_relative_error,
    compare,
    mae,
    maximum_error,
    maximum_relative_error,
    mse,
    norm,
    norm_diff,
    norm_rel,
    psnr,
    rmse,
)

__all__ = [
    "ComplexPairs",
    "average_error",
    "average_relative_error",
    "compare",
    "mae",
    "maximum_error",
    "maximum_relative_error",
    "mse",
    "norm",
    "norm_diff",
    "norm_rel",
    "primitives",
    "psnr",
    "rmse",
]
