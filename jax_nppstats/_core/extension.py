"""Loads the CUDA extension's two modules, registers their handlers, and says where they can run."""

import contextlib
import functools
import importlib
import warnings
from types import ModuleType

import jax

_ABI_VERSION = 8
_REINSTALL = (
    "Reinstall jax-nppstats on Linux with NPPSTATS_REQUIRE_CUDA=ON set, so that the build shows "
    "its errors and cannot leave the extension out"
)
_MEND_NPP = (
    "If another library has loaded parts of its own NPP 13, import jax_nppstats before it. "
    f"Otherwise: {_REINSTALL}"
)
_MEND_DEVICE = (
    "They need NVIDIA driver 580 or later, a GPU from Turing on, and a build for that GPU (leave "
    "CUDAARCHS unset)"
)


def _import(name: str, remedy: str, *libraries: str) -> ModuleType:
    try:
        for library in libraries:
            importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib(library)
        module = importlib.import_module(f"jax_nppstats.{name}")
    except (ImportError, OSError, RuntimeError) as error:
        raise ImportError(
            f"The CUDA extension of jax_nppstats did not load: {error}. {remedy}"
        ) from error
    if module.ABI_VERSION != _ABI_VERSION:
        raise ImportError(
            f"The CUDA extension of jax_nppstats has ABI {module.ABI_VERSION}, but its Python "
            f"code needs {_ABI_VERSION}. {_REINSTALL}"
        )
    for target, handler in module.HANDLERS.items():
        jax.ffi.register_ffi_target(target, handler, platform="CUDA")
        jax.ffi.register_ffi_target_as_batch_partitionable(target)
    return module


@functools.cache
def kernels() -> ModuleType:
    """The fused kernels, or an ImportError with the remedy. It needs no GPU or driver."""
    return _import("_native", _REINSTALL)


@functools.cache
def npp() -> ModuleType:
    """The same for the handlers that call NPP."""
    return _import("_native_npp", _MEND_NPP, "nppist")


def _local_gpus() -> list[jax.Device]:
    try:
        return jax.local_devices(backend="cuda")
    except RuntimeError:
        return []  # The program is being lowered for another machine.


@functools.cache
def check_devices(module: ModuleType) -> None:
    """Raises unless a module can run on each of this process's GPUs."""
    for gpu in _local_gpus():
        if obstacle := module.device_obstacle(gpu.local_hardware_id):
            raise RuntimeError(
                f"The CUDA kernels of jax_nppstats cannot run on this {gpu.device_kind}: "
                f"{obstacle}. {_MEND_DEVICE}"
            )


@functools.cache
def kernels_can_run() -> bool:
    """For `auto`. Where they cannot, it warns once."""
    try:
        check_devices(kernels())
    except (ImportError, RuntimeError) as error:
        warnings.warn(
            f'{error}. Until then backend="auto" uses "xla", which gives the same results more '
            'slowly; pass backend="xla" to have no warning.',
            RuntimeWarning,
            stacklevel=1,
        )
        return False
    return True


# Now, so that an exported program finds its handlers. Other platforms do without the extension;
# whatever needs it asks again, and gets the error then.
for _load in (kernels, npp):
    with contextlib.suppress(ImportError):
        _load()
