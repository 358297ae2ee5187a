"""Spares the tests compile time on a CPU, by quick code and by keeping it between runs.

XLA's own passes run for quick code too, so the fusions are the same. Only the machine code differs.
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


def keep_programs(folder):
    """JAX finds them by their text, the compiler's options and its version, so none goes stale."""
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.03)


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
        jax.clear_caches()  # Those in memory have none of this in their keys.
