"""One of the two processes of test_sharding.py: `two_processes.py ADDRESS RANK LIBRARY`."""

import sys

import host_handlers
import jax
import numpy as np
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import jax_nppstats as nps
from jax_nppstats._core import backends

address, rank, library = sys.argv[1:]
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)
host_handlers.register(library)
backends.require_cuda = lambda *_: None

mesh = jax.sharding.Mesh(jax.devices(), "batch")
images = np.random.default_rng(0).normal(size=(9, 6, 7, 1)).astype(np.float32)
x, ref = (
    jax.make_array_from_callback(array.shape, NamedSharding(mesh, spec), array.__getitem__)
    for array, spec in [(images[:8], P("batch")), (images[8], P())]
)
step = jax.jit(jax.value_and_grad(lambda ref, x: nps.mse(x, ref, backend="fused").sum()))
assert "all-gather" not in step.lower(ref, x).compile().as_text()
value, gradient = step(ref, x)
difference = images[8].astype(np.float64) - images[:8]
np.testing.assert_allclose(value, (difference**2).sum() / 42, rtol=1e-6)
np.testing.assert_allclose(gradient, 2 * difference.sum(0) / 42, atol=1e-6)
print("agreed on", jax.device_count(), "devices")
