"""The primitives of one image and of two. Each gives a result for every metric of its request."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax.interpreters import ad

from jax_nppstats._pointwise import backends, derivative
from jax_nppstats._pointwise.request import Request
from jax_nppstats._primitive import batched_primitive


def _results(_: Sequence[Any], request: Request) -> list[jax.ShapeDtypeStruct]:
    shape = (len(request.channels),) if request.per_channel else ()
    return [jax.ShapeDtypeStruct(shape, request.result_dtype)] * len(request.metrics)


norm_p = batched_primitive("norm", _results, backends.compute)
compare_p = batched_primitive("compare", _results, backends.compute)
for _primitive in (norm_p, compare_p):
    ad.primitive_jvps[_primitive] = functools.partial(derivative.jvp, _primitive)
