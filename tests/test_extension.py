"""`auto` where the extension cannot run, and the kernels where NPP cannot load."""

import os
import re
import subprocess
import sys

import pytest

from jax_nppstats._core import extension

EVERY_FAMILY = """
import functools, jax, numpy as np, jax_nppstats as nps
x = np.full((99, 99), 3, np.uint8)
def scores(x, backend):
    resized = nps.resize(x, (50, 50), method="bicubic", backend=backend)
    return nps.norm(x, backend=backend), nps.ssim(x, x, backend=backend), resized[0, 0]
def calls(backend, scores=scores):
    traced = jax.jit(functools.partial(scores, backend=backend)).trace(x)
    return traced.lower(lowering_platforms=("cuda",)).as_text().count("@nppstats_")
def norm(x, backend):
    return nps.norm(x, backend=backend)
print(calls("auto"), calls("auto"), *scores(x, "auto"), flush=True)
"""
OLD_DRIVER = """
import types
from jax_nppstats._core import extension
extension._local_gpus = lambda: [types.SimpleNamespace(local_hardware_id=0, device_kind="P100")]
extension.kernels().device_obstacle = lambda _: "CUDA driver version is insufficient"
"""


def run(program, **environment):
    command = [sys.executable, "-P", "-W", "always::RuntimeWarning", "-c", program]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def without(module):
    return f"import sys; sys.modules['jax_nppstats.{module}'] = None"


@pytest.mark.parametrize(
    ("breakage", "message"),
    [
        (without("_native"), "did not load.*Reinstall"),
        (OLD_DRIVER, "cannot run on this P100: CUDA driver version is insufficient.*driver 580"),
    ],
    ids=["missing", "old driver"],
)
def test_auto_warns_once_and_a_named_backend_raises(breakage, message):
    result = run(f"{breakage}{EVERY_FAMILY}calls('fused')")
    assert result.stdout == "0 0 297.0 1.0 3\n"
    assert len(re.findall(f"RuntimeWarning: .*{message}", result.stderr)) == 1
    assert re.search(f"Error: .*{message}", result.stderr)


def test_the_kernels_need_no_npp():
    result = run(f"{without('_native_npp')}{EVERY_FAMILY}calls('npp', norm)")
    assert result.stdout == "3 3 297.0 1.0 3\n" and "Warning" not in result.stderr
    assert re.search("ImportError: .*import jax_nppstats before it", result.stderr)


def test_npp_12_in_the_process_stops_nothing(tmp_path):
    """The stand-ins have its names, and none of its functions."""
    for name in ("libnppc.so.12", "libnppist.so.12"):
        command = ["g++", "-shared", "-xc++", os.devnull, f"-Wl,-soname,{name}", "-o", name]
        subprocess.run(command, cwd=tmp_path, check=True)
    preload = f"{tmp_path}/libnppc.so.12 {tmp_path}/libnppist.so.12"
    result = run(f"{EVERY_FAMILY}print(calls('npp', norm))", LD_PRELOAD=preload)
    assert result.stdout == "3 3 297.0 1.0 3\n1\n", result.stderr


def test_a_device_that_is_not_there_is_an_obstacle():
    assert re.search("device|driver", extension.kernels().device_obstacle(999))


def test_a_stale_extension_says_how_to_mend_it(monkeypatch):
    monkeypatch.setattr(extension, "_ABI_VERSION", -1)
    with pytest.raises(ImportError, match=r"has ABI \d+.*Reinstall"):
        extension.kernels.__wrapped__()
