"""Runs many contests through each interface, and sums up where we lose to the peer."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
from harness import Race, Times, duel, run, table, with_gradient

VALUES = {"gpu": 50_000_000, "cpu": 6_000_000}  # In a batch.
AIM = {"gpu": 1.25, "cpu": 1.5}  # The CPU pays more for exact sums.
WORST = 5
# Short, since there are a thousand cases. On a GPU, more of them step over a stall of the host.
ROUNDS = {"gpu": (5, 0.005), "cpu": (3, 0.01)}  # How many, and of how many seconds.

Contest = tuple[str, list[jax.ShapeDtypeStruct], Callable, Callable]
Contests = Callable[[str], Iterator[Contest]]  # For a platform.


def batch_of(image: tuple[int, ...], platform: str, share: float = 1) -> tuple[int, ...]:
    return (math.ceil(share * VALUES[platform] / math.prod(image)), *image)


def _away_from_zero(*arrays: jax.Array) -> list[jax.Array]:
    """Keeps floats and their differences from 0, where a peer's gradient may differ from ours.

    Near 0, many relative errors are within rounding of 1, and which is largest is moot.
    """
    shifted = [a + 1 if jnp.issubdtype(a.dtype, jnp.inexact) else a for a in arrays]
    x, *others = jax.lax.optimization_barrier(shifted)  # So that rounded values are compared.
    if others and jnp.issubdtype(x.dtype, jnp.inexact):
        x = jnp.where(x == others[0], x + 0.5, x)
    return [x, *others]


def _races(contests: Contests, platform: str) -> Iterator[Race]:
    """Every contest is jitted; floats are differentiated too; the rest take turns."""
    turns = itertools.cycle(["eager", "`vmap`", None, None, None])
    with_x64 = jax.config.jax_enable_x64
    for (label, inputs, ours, peer), turn in zip(contests(platform), turns, strict=False):
        if (inputs[0].dtype.name == "float64") != with_x64:
            continue
        wraps = {"`jit`": lambda f: f}
        if jnp.issubdtype(inputs[0].dtype, jnp.inexact):
            wraps["value and gradient"] = with_gradient
        if turn == "eager":
            wraps[turn] = lambda f: f
        elif turn and "reference" not in label:
            wraps[turn] = lambda f: jax.vmap(lambda *a: f(*(image[None] for image in a)))
        for name, wrap in wraps.items():
            functions = {"ours": wrap(ours), "peer": wrap(peer)}
            race = duel(f"{name}: {label}", inputs, functions, eager=name == "eager")
            yield dataclasses.replace(race, prepare=_away_from_zero)


def survey(contests: Contests, platform: str) -> str:
    times: dict[str, Times] = {}
    for with_x64 in (False, True):
        with jax.enable_x64(with_x64):
            times |= run(_races(contests, platform), *ROUNDS[platform], warm_calls=0)
    return summary(times, platform)


def summary(times: dict[str, Times], platform: str) -> str:
    ratios = {label: t["ours"] / t["peer"] for label, t in times.items()}
    ranked = sorted(ratios, key=ratios.__getitem__, reverse=True)
    rows = [[k, times[k]["ours"], times[k]["peer"], f"{ratios[k]:.2f}"] for k in ranked[:WORST]]
    median = ratios[ranked[len(ranked) // 2]]
    slow = sum(ratio > AIM[platform] for ratio in ratios.values())
    text = (
        f"Over {len(ranked)} cases the median ratio is {median:.2f}, with {slow} above "
        f"{AIM[platform]}. The worst are:"
    )
    return f"{text}\n\n{table(['Job', 'Ours', 'Peer', 'Ratio'], rows)}"
