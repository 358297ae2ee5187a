"""`jit`, `vmap`, export, and JAX's debugging switches."""

import functools
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import METRICS, assert_close, call, cuda_text, expected, random_images

import jax_nppstats as nps

TARGETS = [
    jax.export.DisabledSafetyCheck.custom_call(f"nppstats_{t}") for t in ("npp", "pointwise")
]


def all_pairs(backend):
    score = functools.partial(nps.mse, backend=backend)
    return jax.vmap(jax.vmap(score, (None, 0)), (0, None))


def test_primitives_show_in_a_jaxpr():
    x = np.zeros((4, 4), np.uint8)
    jaxpr = jax.make_jaxpr(lambda x: (nps.norm(x), nps.psnr(x, x)))(x)
    ours = re.findall(r"= (nppstats_\w+)", str(jaxpr))
    assert ours == [nps.primitives.norm_p.name, nps.primitives.compare_p.name]


@pytest.mark.parametrize(
    "axes", [(0, 0, 0, 0), (2, None, None, None), (None, None, 1, None), (None, None, None, 0)]
)
def test_vmap_over_any_operand(rng, backend, axes):
    x, ref = random_images(rng, (2, 5, 6, 7, 3), "uint8")
    batched = (x, ref, rng.random((5, 6, 7)) < 0.7, rng.uniform(100, 300, 5).astype(np.float32))
    pairs = list(zip(batched, axes, strict=True))
    mapped = [a[0] if axis is None else np.moveaxis(a, 0, axis) for a, axis in pairs]
    x, ref, mask, span = (a[0] if axis is None else a for a, axis in pairs)

    def score(x, ref, mask, span):
        return nps.psnr(x, ref, mask=mask, data_range=span, per_channel=True, backend=backend)

    wanted = expected("psnr", x, ref, mask=mask, data_range=span, per_channel=True)
    assert_close("psnr", jax.jit(jax.vmap(score, axes))(*mapped), wanted)


def test_vmap_over_complex_pairs(rng):
    x = random_images(rng, (3, 4, 5), "pairs16")
    assert_close("norm_l2", jax.vmap(nps.norm)(x), expected("norm_l2", x, x, channel_axis=None))


def test_all_pairs(rng, backend):
    x, ref = random_images(rng, (4, 9, 11, 3), "uint8"), random_images(rng, (5, 9, 11, 3), "uint8")
    assert_close("mse", all_pairs(backend)(x, ref), expected("mse", x[:, None], ref))


@pytest.mark.parametrize("name", ["npp", "fused"])
def test_all_pairs_are_one_call_on_the_images_as_they_are(name):
    text = cuda_text(all_pairs(name), np.zeros((4, 9, 11, 3), "u1"), np.zeros((5, 9, 11, 3), "u1"))
    (operands,) = re.findall(r"custom_call @nppstats_.*: \((.*)\) ->", text)
    assert re.fullmatch(r"tensor<4x1x\w+>, tensor<1x5x\w+>", operands)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["npp", "fused"])
def test_all_pairs_copy_no_image(name):
    x = jax.ShapeDtypeStruct((8, 1080, 1920, 3), np.uint8)
    compiled = jax.jit(all_pairs(name)).lower(x, x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 1080 * 1920 * 3


def test_export_with_a_symbolic_batch(rng, backend):
    def score(x, ref, mask):
        return nps.norm_rel(x, ref, mask=mask, per_channel=True, backend=backend)

    shape = jax.export.symbolic_shape("batch, 9, 11, 3")
    ref, mask = random_images(rng, (9, 11, 3), "float32"), rng.random((9, 11)) < 0.7
    exported = jax.export.export(jax.jit(score), disabled_checks=TARGETS)(
        jax.ShapeDtypeStruct(shape, np.float32), ref, mask
    )
    for batch in (1, 20):
        x = random_images(rng, (batch, 9, 11, 3), "float32")
        wanted = expected("norm_rel_l2", x, ref, mask=mask, per_channel=True)
        assert_close("norm_rel_l2", exported.call(x, ref, mask), wanted)


@pytest.mark.parametrize("shape", ["batch, 700, 700, 3", "batch, height, width, 3"])
def test_export_for_cpu_and_cuda_together(rng, shape):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), np.float32)
    both = jax.jit(lambda x, ref: (nps.rmse(x, ref), jax.grad(lambda x: nps.rmse(x, ref).sum())(x)))
    exported = jax.export.export(both, platforms=("cpu", "cuda"), disabled_checks=TARGETS)(
        spec, spec
    )
    assert ("nppstats_pointwise" in exported.mlir_module()) == ("700" in shape)
    x, ref = random_images(rng, (2, 2, 700, 700, 3), "float32")
    for device in (jax.devices()[0], jax.devices("cpu")[0]):
        value, _ = jax.export.deserialize(exported.serialize()).call(
            *jax.device_put((x, ref), device)
        )
        assert_close("rmse", value, expected("rmse", x, ref))


def test_the_persistent_cache_serves_a_second_process(backend, tmp_path):
    program = f"""
import jax, numpy as np, jax_nppstats as nps
jax.config.update("jax_compilation_cache_dir", {str(tmp_path)!r})
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.monitoring.register_event_listener(lambda event, **_: print(event))
print("norm", nps.norm(np.ones((3, 3), np.uint8), backend={backend!r}))
"""
    for event in ("cache_misses", "cache_hits"):
        output = subprocess.check_output([sys.executable, "-P", "-c", program], text=True)
        assert event in output and "norm 3.0" in output


def test_without_jit_and_with_nan_checks(rng, backend):
    x = jnp.asarray(random_images(rng, (4, 5, 3), "float32")).at[0].set(0)
    for name in METRICS:
        score = functools.partial(call, name, data_range=1.0, backend=backend)
        with jax.disable_jit(), jax.debug_nans():
            value, gradients = jax.value_and_grad(score, (0, 1))(x, x)
        assert_close(name, value, expected(name, x, x, data_range=1))
        assert np.isfinite(gradients).all()


def test_an_eager_call_compiles_once(rng, caplog):
    x = random_images(rng, (13, 5), "float32")
    with jax.log_compiles():
        for span in (1.0, 2.0, 3):
            nps.psnr(x, x, data_range=span, channels=[0])
    assert sum("Compiling" in message for message in caplog.messages) == 1


def test_another_process_runs_an_exported_program(backend, tmp_path):
    score = jax.jit(functools.partial(nps.norm, backend=backend))
    exported = jax.export.export(score, disabled_checks=TARGETS)(np.ones((3, 3), np.uint8))
    (tmp_path / "norm").write_bytes(exported.serialize())
    program = """
import pathlib, jax, numpy as np, jax_nppstats
jax.config.update("jax_num_cpu_devices", 2)  # Would raise if the import had started a backend.
print(jax.export.deserialize(pathlib.Path("norm").read_bytes()).call(np.ones((3, 3), np.uint8)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"3.0\n"
