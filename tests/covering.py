"""Picks a few cases of a cross product that still have every value of every parameter."""

import collections
import itertools


def _values(item):
    """One for each `parametrize`, whose names go together, and for each other parameter."""
    left, values = dict(item.callspec.params), []
    for mark in item.iter_markers("parametrize"):
        names = [mark.args[0]] if isinstance(mark.args[0], str) else mark.args[0]
        values.append(tuple((name, id(left.pop(name))) for name in names))
    return values + [(name, id(value)) for name, value in left.items()]


def cover(items, times=1):
    """Cases of one test that have each value so many times, and repeat as few pairs as they can."""
    left, uses, chosen = {item: _values(item) for item in items}, collections.Counter(), []

    def merit(item):
        values = left[item]
        return (
            sum(uses[value] < times for value in values),
            -sum(uses[pair] for pair in itertools.combinations(values, 2)),
            -sum(uses[value] for value in values),
        )

    while left and merit(best := max(left, key=merit))[0]:
        values = left.pop(best)
        uses.update([*values, *itertools.combinations(values, 2)])
        chosen.append(best)
    return chosen
