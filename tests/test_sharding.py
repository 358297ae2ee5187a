"""Four CPU devices, with host handlers behind the GPU backends' own lowering."""

import functools
import re
import socket
import subprocess
import sys

import host_handlers
import jax
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from reference import METRICS, assert_close, call, expected, random_images

import jax_nppstats as nps
from jax_nppstats._core import backends

MESH_TYPES = pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)


@pytest.fixture(scope="session")  # A process can register a handler only once.
def library(tmp_path_factory):
    built = host_handlers.build(tmp_path_factory.mktemp("handlers"))
    host_handlers.register(built)
    return built


@pytest.fixture(params=["xla", "npp", "fused"])
def score(request, library, monkeypatch):
    monkeypatch.setattr(backends, "require_cuda", lambda *_: None)
    return lambda x, ref, mask: nps.rmse(x, ref, mask=mask, backend=request.param)


def make_mesh(axis_type, **sizes):
    devices = np.array(jax.devices("cpu")).reshape(tuple(sizes.values()))
    return Mesh(devices, tuple(sizes), axis_types=(axis_type,) * len(sizes))


def place(mesh, arrays, specs):
    return [jax.device_put(a, NamedSharding(mesh, s)) for a, s in zip(arrays, specs, strict=True)]


def make_inputs(rng, x_batch, ref_batch, mask_batch):
    x, ref = (random_images(rng, (*batch, 8, 7, 1), "float32") for batch in (x_batch, ref_batch))
    return x, ref, rng.random((*mask_batch, 8, 7)) < 0.7


def with_gradients(score):
    def total(*arguments):
        values = score(*arguments)
        return values.sum(), values

    return jax.jit(jax.grad(total, (0, 1), has_aux=True))


def check_sharded(score, inputs, placed, gathers=False):
    step = with_gradients(score)
    gradients, values = step(*placed)
    assert_close("rmse", values, expected("rmse", *inputs[:2], mask=inputs[2]))
    if not gathers:
        text = step.lower(*placed).compile().as_text()
        assert not re.findall(r".*(?:all-gather|all-to-all|collective-permute)\(.{80}", text)
    return jax.device_get(gradients), values


def assert_gradients(gradients, inputs):
    x, ref, mask = inputs
    divisors = expected("rmse", x, ref, mask=mask) * mask.sum((-2, -1))
    by_pair = mask[..., None] * (np.float64(x) - ref) / divisors[..., None, None, None]
    for got, image, slopes in zip(gradients, (x, ref), (by_pair, -by_pair), strict=True):
        slopes = slopes.sum(tuple(range(slopes.ndim - image.ndim)))
        shared = tuple(k for k, extent in enumerate(image.shape) if extent == 1)
        np.testing.assert_allclose(got, slopes.sum(shared, keepdims=True), atol=1e-6)


@pytest.mark.covering(2)
@MESH_TYPES
@pytest.mark.parametrize(
    ("batches", "specs"),
    [
        ([(8,), (8,), (8,)], [P("i"), P("i"), P("i")]),
        ([(8,), (), (8,)], [P("i"), P(), P("i")]),
        ([(8,), (8,), ()], [P("i"), P("i"), P()]),
        ([(), (8,), (1,)], [P(), P(("i", "j")), P()]),
        ([(2,), (), ()], [P("j"), P(), P()]),
        ([(4, 1), (6,), ()], [P("i"), P("j"), P()]),
    ],
    ids=["all split", "one reference", "one mask", "one image", "small batch", "all pairs"],
)
def test_a_split_batch_is_scored_where_it_lies(rng, score, axis_type, batches, specs):
    inputs, mesh = make_inputs(rng, *batches), make_mesh(axis_type, i=2, j=2)
    with jax.set_mesh(mesh):
        gradients, values = check_sharded(score, inputs, place(mesh, inputs, specs))
    assert not values.sharding.is_fully_replicated
    assert_gradients(gradients, inputs)


@pytest.mark.covering(2)
@MESH_TYPES
@pytest.mark.parametrize(
    ("batch", "spec"),
    [((), P("j")), ((4,), P(None, "j")), ((4,), P("i", "j"))],
    ids=["one image", "rows", "batch and rows"],
)
def test_an_image_split_across_its_rows(rng, score, axis_type, batch, spec):
    inputs, mesh = make_inputs(rng, batch, batch, ()), make_mesh(axis_type, i=2, j=2)
    with jax.set_mesh(mesh):
        placed = place(mesh, inputs, [spec, spec, P("j")])
        gradients, _ = check_sharded(score, inputs, placed, gathers=True)
    assert_gradients(gradients, inputs)


@pytest.mark.parametrize("batch", [3, 5, 6])
def test_a_batch_that_does_not_divide_evenly(rng, score, batch):
    inputs = make_inputs(rng, (batch,), (), ())
    split = NamedSharding(make_mesh(AxisType.Auto, i=4), P("i"))
    values = jax.jit(lambda x, *rest: score(jax.lax.with_sharding_constraint(x, split), *rest))(
        *inputs
    )
    assert_close("rmse", values, expected("rmse", *inputs[:2], mask=inputs[2]))


@MESH_TYPES
def test_vmap_over_a_split_axis(rng, score, axis_type):
    inputs, mesh = make_inputs(rng, (8,), (), ()), make_mesh(axis_type, i=4)
    with jax.set_mesh(mesh):
        placed = place(mesh, inputs, [P("i"), P(), P()])
        gradients, _ = check_sharded(jax.vmap(score, (0, None, None)), inputs, placed)
    assert_gradients(gradients, inputs)


@pytest.mark.covering(2)
@MESH_TYPES
@pytest.mark.parametrize("manual", [{"i", "j"}, {"i"}], ids=["wholly", "partly"])
def test_shard_map_with_one_reference(rng, score, axis_type, manual):
    inputs, mesh = make_inputs(rng, (8,), (), ()), make_mesh(axis_type, i=2, j=2)
    split = P(tuple(sorted(manual)))
    mapped = jax.shard_map(
        score, mesh=mesh, in_specs=(split, P(), P()), out_specs=split, axis_names=manual
    )
    with jax.set_mesh(mesh):
        placed = place(mesh, inputs, [P(("i", "j")), P(), P()])
        # JAX 0.10 gathers the explicit axes that `in_specs` leaves out, whatever the function.
        gathers = axis_type == AxisType.Explicit and manual == {"i"}
        gradients, _ = check_sharded(mapped, inputs, placed, gathers)
    assert_gradients(gradients, inputs)


def test_pmap_with_one_reference(rng, score):
    x, ref, mask = inputs = make_inputs(rng, (4, 2), (), ())
    mapped = jax.pmap(with_gradients(score), in_axes=(0, None, None), devices=jax.devices("cpu"))
    (dx, dref), values = jax.device_get(mapped(x, ref, mask))
    assert_close("rmse", values, expected("rmse", x, ref, mask=mask))
    assert_gradients((dx, dref.sum(0)), inputs)


@pytest.mark.parametrize("name", METRICS)
def test_every_metric_differentiates_on_an_explicit_mesh(rng, name):
    x, ref = random_images(rng, (2, 4, 6, 5, 3), "float32")
    inputs = (x, ref, np.float32([1, 2, 3, 4]))
    step = with_gradients(functools.partial(call, name, channels=(2, 0), per_channel=True))
    mesh = make_mesh(AxisType.Explicit, i=4)
    wanted = step(*inputs)
    with jax.set_mesh(mesh):
        actual = step(*place(mesh, inputs, [P("i")] * 3))
    for got, want in zip(*map(jax.tree.leaves, (actual, wanted)), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-7)


def test_scattered_channels_on_an_explicit_mesh(rng):
    inputs = random_images(rng, (2, 4, 6, 5, 12), "float32")
    step = with_gradients(functools.partial(nps.rmse, channels=range(0, 12, 2), channel_axis=-1))
    mesh, wanted = make_mesh(AxisType.Explicit, i=4), step(*inputs)
    with jax.set_mesh(mesh):
        actual = step(*place(mesh, inputs, [P("i")] * 2))
    for got, want in zip(*map(jax.tree.leaves, (actual, wanted)), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-7)


def test_two_processes(library):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, host_handlers.TESTS / "two_processes.py", address]
    processes = [
        subprocess.Popen([*command, rank, library], stdout=subprocess.PIPE, text=True)
        for rank in "01"
    ]
    try:
        outputs = [process.communicate(timeout=180)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert all("agreed on 4 devices" in output for output in outputs)
