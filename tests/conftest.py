import collections
import gc
import os

import compiling
import covering
import hypothesis
import jax
import numpy as np
import pytest

# Several workers, and the examples' own processes, share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_autotune_level=0")  # Tuning only costs time here.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The workers have a core each.
compiling.prepare()
gc.set_threshold(100_000)  # JAX's caches hold millions of objects, which are slow to walk through.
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


def is_exhaustive():
    """Whether to run whole cross products, at full size and with the compiler's defaults."""
    return has_gpu() or os.environ.get("EXHAUSTIVE") == "1"


def by_effort(usual, exhaustive):
    return exhaustive if is_exhaustive() else usual


def pytest_addoption(parser):
    parser.addoption("--draws", type=int, help="how many random combinations of options to try")
    parser.addoption("--require-gpu", action="store_true", help="fail if JAX sees no NVIDIA GPU")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU")
    config.addinivalue_line("markers", "optimized: is about the machine code, or how it rounds")
    config.addinivalue_line("markers", "covering(times=1): needs each value, not each combination")
    if config.getoption("--require-gpu") and not has_gpu():
        raise pytest.UsageError(f"--require-gpu was given, but JAX sees only {jax.devices()}")
    if not is_exhaustive():
        compiling.keep_programs(config.cache.mkdir("programs"))


def pytest_terminal_summary(terminalreporter):
    where = jax.devices()[0].device_kind if has_gpu() else "the CPU: no NVIDIA GPU, so only xla"
    terminalreporter.write_line(f"JAX {jax.__version__} ran on {where}")


def pytest_sessionfinish():
    gc.freeze()  # Or pytest would walk through JAX's caches five more times.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    compiling.set_quick(not (is_exhaustive() or item.get_closest_marker("optimized")))


@pytest.hookimpl(tryfirst=True)  # Before -k, so that it picks among the same cases.
def pytest_collection_modifyitems(config, items):
    if is_exhaustive():
        return
    products, spare = collections.defaultdict(list), set()
    for item in items:
        if item.get_closest_marker("covering"):
            products[item.function].append(item)
    for cases in products.values():
        times = cases[0].get_closest_marker("covering").args
        spare |= set(cases) - set(covering.cover(cases, *times))
    config.hook.pytest_deselected(items=list(spare))
    items[:] = [item for item in items if item not in spare]
    items.sort(key=lambda item: not item.get_closest_marker("optimized"))  # Then it switches once.


def pytest_generate_tests(metafunc):
    if "draw" in metafunc.fixturenames:
        metafunc.parametrize(
            "draw", range(metafunc.config.getoption("--draws") or by_effort(4, 16))
        )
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
