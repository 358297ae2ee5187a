"""Checks on the arguments that are known while tracing."""

import operator
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np


def is_sequence(value: Any) -> bool:
    return not isinstance(value, str) and (isinstance(value, Sequence) or np.ndim(value) > 0)


def as_index(function: str, name: str, value: Any, expected: str = "an int") -> int:
    if isinstance(value, bool | np.bool_ | jax.core.Tracer) or not _is_scalar(value, "iu"):
        raise TypeError(f"{function}: {name} must be {expected} known when tracing, got {value!r}")
    return operator.index(value)


def _is_scalar(value: Any, kinds: str) -> bool:
    return np.ndim(value) == 0 and np.asarray(value).dtype.kind in kinds


def as_number(function: str, name: str, value: Any) -> float:
    if isinstance(value, jax.core.Tracer) or not _is_scalar(value, "iuf"):
        raise TypeError(f"{function}: {name} must be a number known when tracing, got {value!r}")
    return float(value)


def as_size(function: str, name: str, value: Any, may_be_zero: bool = False) -> float:
    value = as_number(function, name, value)
    if not (0 < value < np.inf or (may_be_zero and value == 0)):
        least = "at least" if may_be_zero else "above"
        raise ValueError(f"{function}: {name} must be finite and {least} 0, got {value}")
    return value


def as_flag(function: str, name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{function}: {name} must be a bool known when tracing, got {value!r}")
    return bool(value)


def as_choice(function: str, name: str, value: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{function}: {name} must be one of {listed}; got {value!r}")
    return value
