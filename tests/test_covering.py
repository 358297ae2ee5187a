"""The choice of cases that a run without a GPU makes of a cross product."""

import collections
import itertools

import covering
import pytest


class Case:
    """A test with a `parametrize` of two names, another of one, and a fixture of several values."""

    def __init__(self, *values):
        self.values = values
        (shape, axis), dtype, backend = values
        self.callspec = self
        self.params = {"shape": shape, "axis": axis, "dtype": dtype, "backend": backend}

    def iter_markers(self, _):
        return [pytest.mark.parametrize(names, []).mark for names in (("shape", "axis"), "dtype")]


@pytest.mark.parametrize("times", [1, 2])
def test_every_value_is_in_a_few_cases(times):
    axes = list(itertools.product([5, 7], [-1, -3])), "abcdef", ["xla", "fused"]
    chosen = covering.cover([Case(*values) for values in itertools.product(*axes)], times)
    uses = collections.Counter(value for case in chosen for value in case.values)
    assert len(chosen) == 6 * times
    assert all(uses[value] >= times for value in itertools.chain(*axes))
