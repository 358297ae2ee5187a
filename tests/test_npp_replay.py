"""Recurring NPP calls are replayed from graphs, within a budget and with the same results."""

import collections
import functools
import pathlib
import subprocess

import jax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_close, expected, random_images

import jax_nppstats as nps

TESTS = pathlib.Path(__file__).parent
BUDGET = 100


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    """From (name, cost) jobs to how each ran, and the cost of the live graphs after it."""
    program = tmp_path_factory.mktemp("cache") / "replay_cache"
    build = ["g++", "-std=c++17", "-I", TESTS.parent / "csrc", TESTS / "replay_cache.cc"]
    subprocess.run([*build, "-o", program], check=True)

    def run(jobs):
        lines = "".join(f"{name} {cost}\n" for name, cost in jobs)
        words = subprocess.check_output([program, str(BUDGET)], input=lines, text=True).split()
        return words[::2], list(map(int, words[1::2]))

    return run


def test_a_job_is_captured_on_its_eighth_run(visit):
    assert visit([("a", 1)] * 10)[0] == ["launched"] * 7 + ["captured"] + ["replayed"] * 2


def test_jobs_that_never_recur_or_cannot_fit_get_no_graph(visit):
    ways, _ = visit([(k, 1) for k in range(10_000)] + [("huge", BUDGET + 1)] * 20)
    assert set(ways) == {"launched"}


def test_a_cycle_that_does_not_fit_keeps_the_graphs_that_do(visit):
    ways, _ = visit([(k, 30) for k in range(5)] * 50)
    assert ways.count("captured") == 3 and ways[-5:] == ["replayed"] * 3 + ["launched"] * 2


def test_idle_graphs_give_way(visit):
    ways, live = visit([("old", 60)] * 9 + [("new", 70)] * 9)
    assert ways[-1] == "replayed" and live[-1] == 70


@given(runs=st.lists(st.tuples(st.integers(1, 120), st.integers(1, 20)), min_size=5))
def test_graphs_stay_within_the_budget(visit, runs):
    _, live = visit([(cost, cost) for cost, count in runs for _ in range(count)])
    assert max(live) <= BUDGET


@pytest.mark.gpu
def test_a_replay_reads_what_its_buffers_hold_now(rng):
    """Addresses recur, since each array is freed before the next. So is the program, half way."""
    ref, mask = random_images(rng, (5, 31, 33, 3), "uint8"), rng.random((5, 31, 33)) < 0.7
    stored, addresses = jax.device_put((ref, mask)), collections.Counter()
    for _ in range(2):
        options = {"per_channel": True, "backend": "npp"}
        score = jax.jit(
            functools.partial(nps.norm_rel, **options),
            compiler_options={"xla_gpu_graph_min_graph_size": 1000},
        )
        for _ in range(30):
            x = random_images(rng, ref.shape, "uint8")
            on_device = jax.device_put(x)
            addresses[on_device.unsafe_buffer_pointer()] += 1
            wanted = expected("norm_rel_l2", x, ref, mask=mask, per_channel=True)
            assert_close("norm_rel_l2", score(on_device, stored[0], mask=stored[1]), wanted)
            on_device.delete()
        jax.clear_caches()
    assert max(addresses.values()) > 8
