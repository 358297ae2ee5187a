"""`python -m jax_nppstats`: versions, devices, and which backends work here."""

import argparse
import importlib.metadata
import platform

import jax
import numpy as np

import jax_nppstats as nps
from jax_nppstats._core import extension


def _npp_version() -> str:
    try:
        return extension.npp().version()
    except ImportError:
        return "not loaded"  # The backend's own line says why.


def _backend_status(backend: nps.Backend) -> str:
    black, grey = np.zeros((8, 8), np.uint8), np.full((8, 8), 16, np.uint8)
    try:
        value = float(nps.mse(black, grey, backend=backend))
    except (ImportError, RuntimeError, ValueError) as error:
        return f"unavailable ({error})"
    return "works" if value == 256 else f"WRONG (an MSE of 256 came out as {value})"


def main() -> None:
    argparse.ArgumentParser(
        prog="python -m jax_nppstats",
        description="Prints the versions and devices in use, and which backends work or why not.",
    ).parse_args()
    print("jax-nppstats:", nps.__version__)
    for package in ("jax", "jaxlib", "numpy"):
        print(f"{package}: {importlib.metadata.version(package)}")
    print(f"Python: {platform.python_version()}")
    print("devices:", ", ".join(f"{device} ({device.device_kind})" for device in jax.devices()))
    print("NPP:", _npp_version())
    backends: tuple[nps.Backend, ...] = ("xla", "npp", "fused")
    for backend in backends:
        print(f"backend {backend}:", _backend_status(backend))


if __name__ == "__main__":
    main()
