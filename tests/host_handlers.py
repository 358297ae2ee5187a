"""Builds and registers host_handlers.cc."""

import ctypes
import pathlib
import subprocess

import jax

TESTS = pathlib.Path(__file__).parent


def build(directory):
    library = directory / "host_handlers.so"
    includes = ["-I", TESTS.parent / "csrc", "-isystem", jax.ffi.include_dir()]
    source = TESTS / "host_handlers.cc"
    subprocess.run(
        ["g++", "-std=c++17", "-shared", "-fPIC", *includes, source, "-o", library], check=True
    )
    return library


def register(library):
    loaded = ctypes.CDLL(str(library))
    for target in ("nppstats_npp", "nppstats_pointwise"):
        jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(loaded[target]), platform="cpu")
