"""Both surveys of unusual cases. That of the CPU needs no GPU, and names its own machine."""

import os

import jax
import width_options
import width_types
from harness import Times
from survey import survey


def measure(platform: str) -> tuple[dict[str, str], dict[str, Times]]:
    surveys = {"types": width_types.contests, "options": width_options.contests}
    tables = {f"{name}-{platform}": survey(one, platform) for name, one in surveys.items()}
    if platform == "cpu":
        tables["cpu-machine"] = f"{os.cpu_count()} CPU cores, JAX {jax.__version__}."
    return tables, {}
