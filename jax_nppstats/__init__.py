"""Image norms and error metrics for JAX, on NVIDIA NPP, fused CUDA kernels or plain JAX."""

from jax_nppstats import npp, primitives
from jax_nppstats._color import luma
from jax_nppstats._compare.api import MetricName, compare
from jax_nppstats._errors.alignment import Alignment
from jax_nppstats._errors.api import (
    align,
    bias,
    charbonnier,
    depth_errors,
    ergas,
    mean_of,
    pearson,
    spectral_angle,
)
from jax_nppstats._inputs.arrays import ComplexPairs, Image
from jax_nppstats._inputs.options import (
    INFER,
    Backend,
    ChannelAxis,
    Channels,
    Crop,
    Infer,
    LayoutOptions,
    MapOptions,
    Options,
    PooledOptions,
)
from jax_nppstats._inputs.ranges import DataRange
from jax_nppstats._pointwise.api import (
    average_error,
    average_relative_error,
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
from jax_nppstats._resize.api import resize
from jax_nppstats._resize.settings import Border, Method, Sampling
from jax_nppstats._ssim.api import Padding, ms_ssim, ssim, ssim_map

__version__ = "0.2.0"
__all__ = [
    "INFER",
    "Alignment",
    "Backend",
    "Border",
    "ChannelAxis",
    "Channels",
    "ComplexPairs",
    "Crop",
    "DataRange",
    "Image",
    "Infer",
    "LayoutOptions",
    "MapOptions",
    "Method",
    "MetricName",
    "Options",
    "Padding",
    "PooledOptions",
    "Sampling",
    "align",
    "average_error",
    "average_relative_error",
    "bias",
    "charbonnier",
    "compare",
    "depth_errors",
    "ergas",
    "luma",
    "mae",
    "maximum_error",
    "maximum_relative_error",
    "mean_of",
    "ms_ssim",
    "mse",
    "norm",
    "norm_diff",
    "norm_rel",
    "npp",
    "pearson",
    "primitives",
    "psnr",
    "resize",
    "rmse",
    "spectral_angle",
    "ssim",
    "ssim_map",
]
