"""Loads the CUDA extension and registers its handlers with XLA."""

import contextlib
import functools
import importlib
from types import ModuleType

import jax

_ABI_VERSION = 2
_REMEDY = (
    "Reinstall jax-nppstats on Linux with NPPSTATS_REQUIRE_CUDA=ON set, so that the build cannot "
    'leave the extension out, or pass backend="xla".'
)


@functools.cache
def load() -> ModuleType:
    """Returns the extension, or raises ImportError with the remedy. It needs no GPU or driver."""
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        load_nvidia_dynamic_lib("nppist")
        native = importlib.import_module("jax_nppstats._native")
    except (ImportError, OSError, RuntimeError) as error:
        raise ImportError(
            f"The CUDA extension of jax_nppstats did not load: {error}. {_REMEDY}"
        ) from error
    if native.ABI_VERSION != _ABI_VERSION:
        raise ImportError(
            f"The CUDA extension of jax_nppstats has ABI {native.ABI_VERSION}, but its Python "
            f"code needs {_ABI_VERSION}. {_REMEDY}"
        )
    for target, handler in native.handlers().items():
        jax.ffi.register_ffi_target(target, handler, platform="CUDA")
        jax.ffi.register_ffi_target_as_batch_partitionable(target)
    return native


# Now, so that an exported program finds its handlers. Other platforms do without the extension;
# whatever needs it calls `load` again, and gets the error then.
with contextlib.suppress(ImportError):
    load()
