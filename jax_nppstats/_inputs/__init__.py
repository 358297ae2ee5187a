"""The one way in: `parse` takes a function's arguments to `jax.jit`, and `check` on to a `Call`."""
