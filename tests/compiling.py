"""Switches XLA's CPU compiler between its defaults and quick code, which most tests can use.

XLA's own passes run either way, so the fusions are the same. Only their machine code differs.
"""

import importlib.util
import os

import jax

# JAX 0.10 still has older emitters, which take half the time. A plugin must not see these flags.
_HAS_OLD_EMITTERS = jax.__version_info__ < (0, 11) and not importlib.util.find_spec("jax_plugins")
_is_quick = False


def _set_emitters(quick):
    flags = os.environ.get("XLA_FLAGS", "").split()
    ours = {
        "--xla_flags_reset": "true",  # Read them again for each program.
        "--xla_cpu_use_fusion_emitters": "false" if quick else "true",
        "--xla_cpu_parallel_codegen_split_count": 1 if quick else 32,
    }
    others = [flag for flag in flags if flag.partition("=")[0] not in ours]
    os.environ["XLA_FLAGS"] = " ".join([*others, *(f"{k}={value}" for k, value in ours.items())])


def prepare():
    """Before JAX starts a backend."""
    if _HAS_OLD_EMITTERS:
        _set_emitters(quick=False)


def set_quick(quick):
    global _is_quick
    if quick == _is_quick:
        return
    _is_quick = quick
    jax.config.update("jax_disable_most_optimizations", quick)
    jax.config.update("jax_traceback_in_locations_limit", 0)  # They take long to lower.
    if _HAS_OLD_EMITTERS:
        _set_emitters(quick)
    if not quick:
        jax.clear_caches()  # Their keys have none of this.
