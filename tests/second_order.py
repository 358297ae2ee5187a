"""The checks of `jax.test_util.check_grads`, in one program where that compiles a dozen."""

import jax
import numpy as np


def _dot(left, right):
    return sum(np.vdot(np.float64(a), b) for a, b in zip(left, right, strict=True))


def check_second_order(function, arguments, step, tolerance=1e-5):
    """Both modes, and each of them over each, against finite differences of the order below."""
    rng, point = np.random.default_rng(0), tuple(map(np.asarray, arguments))
    function = jax.jit(function)

    @jax.jit
    def first_order(*point):
        value, backward = jax.vjp(function, *point)
        return value, jax.jvp(function, point, point)[1], *backward(value)

    @jax.jit
    def program(point, direction, cotangents):
        results, pushed = jax.jvp(first_order, point, direction)
        return results, pushed, jax.vjp(first_order, *point)[1](cotangents)

    def run(distance, cotangents):
        moved = tuple(a + distance * d for a, d in zip(point, direction, strict=True))
        return jax.device_get(program(moved, direction, cotangents))

    direction, probes = (
        tuple(np.asarray(rng.normal(size=a.shape), a.dtype) for a in arrays)
        for arrays in (point, jax.eval_shape(first_order, *point))
    )
    ahead, behind = (run(distance, probes)[0] for distance in (step, -step))
    for k, probe in enumerate(probes):
        _, pushed, pulled = run(0, tuple(a * (j == k) for j, a in enumerate(probes)))
        slope = (np.float64(ahead[k]) - behind[k]) / (2 * step)
        assert np.isfinite(slope).all()
        np.testing.assert_allclose(pushed[k], slope, tolerance, tolerance)
        np.testing.assert_allclose(
            _dot(pulled, direction), np.vdot(probe, slope), tolerance, tolerance
        )
