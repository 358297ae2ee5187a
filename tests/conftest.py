import os

import hypothesis
import jax
import numpy as np
import pytest

# Several workers, and the examples' own processes, share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_autotune_level=0")  # Tuning only costs time here.
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")

hypothesis.settings.register_profile(
    "quick",
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("quick")

# For each fixture, what it runs besides "xla" where there is a GPU.
GPU_BACKENDS = {"backend": ["npp", "fused"], "kernel_backend": ["fused"], "wide_backend": ["npp"]}


def has_gpu():
    return "cuda" in str(jax.devices()[0])


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail if JAX sees no NVIDIA GPU")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU")
    if config.getoption("--require-gpu") and not has_gpu():
        raise pytest.UsageError(f"--require-gpu was given, but JAX sees only {jax.devices()}")


def pytest_terminal_summary(terminalreporter):
    where = jax.devices()[0].device_kind if has_gpu() else "the CPU: no NVIDIA GPU, so only xla"
    terminalreporter.write_line(f"JAX {jax.__version__} ran on {where}")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")


def pytest_generate_tests(metafunc):
    for name, on_gpu in GPU_BACKENDS.items():
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, ["xla", *on_gpu] if has_gpu() else ["xla"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield
