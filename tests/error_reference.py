"""The error metrics in float64 NumPy, and the public function behind each name."""

import jax.numpy as jnp
import numpy as np
from reference import counted

import jax_nppstats as nps

DEPTH = ["abs_rel", "sq_rel", "rmse", "rmse_log", "log10", "silog", "delta1", "delta2", "delta3"]
POOLED = ["spectral_angle", "ergas"]
NAMES = ["mean_of", "bias", "pearson", "charbonnier", *POOLED, *DEPTH]


def scores(x, ref, names=NAMES, **options):
    found = nps.depth_errors(x, ref, **options) if set(names) & set(DEPTH) else {}
    if "mean_of" in names:
        found["mean_of"] = nps.mean_of(lambda x, ref: jnp.log(x) / ref, x, ref, **options)
    return {k: found[k] if k in found else getattr(nps, k)(x, ref, **options) for k in names}


def _angles(x, ref):
    """By Kahan's formula."""
    u, v = (a / np.linalg.norm(a, axis=-1, keepdims=True) for a in (x, ref))
    return 2 * np.arctan2(*(np.linalg.norm(a, axis=-1, keepdims=True) for a in (u - v, u + v)))


@np.errstate(all="ignore")
def expected(name, x, ref, *, per_channel=False, **options):
    """The value, and the size that its error is measured against."""
    unclipped = counted(x, ref, **options | {"clip": False})[1]
    x, ref, weights, _ = counted(x, ref, **options)
    axes = tuple(range(-options.get("spatial_dims", 2) - 1, 0))
    axes = axes[:-1] if per_channel or name == "ergas" else axes
    if name in DEPTH:
        weights = np.where(np.isfinite(unclipped) & (unclipped > 0), weights, 0)
    if name == "spectral_angle":
        x, ref = (np.where(weights != 0, image, 0) for image in (x, ref))
        has_angle = x.any(-1, keepdims=True) & ref.any(-1, keepdims=True)
        weights = np.where(has_angle, weights.max(-1, keepdims=True), 0)

    def mean(terms, keepdims=False):
        total = np.where(weights != 0, weights * terms, 0).sum(axes, keepdims=keepdims)
        return total / weights.sum(axes, keepdims=keepdims)

    def centred(terms):
        return terms - mean(terms, keepdims=True)

    d, e = x - ref, np.log(x) - np.log(ref)
    if name in ("mean_of", "bias"):
        terms = d if name == "bias" else np.log(x) / ref
        return mean(terms), mean(abs(terms))
    if name == "pearson":
        u, v = centred(x), centred(ref)
        return mean(u * v) / np.sqrt(mean(u * u) * mean(v * v)), 1
    if name.startswith("delta"):
        within = (x > 0) & (np.maximum(x / ref, ref / x) < 1.25 ** int(name[-1]))
        value = mean(np.where(np.isnan(x), np.nan, within))
        return value, value
    value = {
        "charbonnier": lambda: mean(np.hypot(d, 1e-3)),
        "spectral_angle": lambda: mean(_angles(x, ref)),
        "ergas": lambda: 25 * np.sqrt(np.mean(mean(d * d) / mean(ref) ** 2, -1)),
        "abs_rel": lambda: mean(abs(d) / ref),
        "sq_rel": lambda: mean(d * d / ref),
        "rmse": lambda: np.sqrt(mean(d * d)),
        "rmse_log": lambda: np.sqrt(mean(e * e)),
        "log10": lambda: mean(abs(e)) / np.log(10),
        "silog": lambda: 100 * np.sqrt(mean(centred(e) ** 2)),
    }[name]()
    # Each e is rounded at its own size, before its mean is taken away.
    return value, 100 * np.sqrt(mean(e * e)) if name == "silog" else value


def assert_expected(found, x, ref, names, rtol=2e-6, **options):
    for name in names:
        wanted, size = expected(name, x, ref, **options)
        actual = np.asarray(found[name])
        assert actual.shape == wanted.shape, name
        is_same = (actual == wanted) | (np.isnan(actual) & np.isnan(wanted))
        with np.errstate(invalid="ignore"):
            assert (is_same | (abs(actual - wanted) <= rtol * size)).all(), (name, actual, wanted)


def aligned(x, ref, method, keep):
    """Of one image."""
    x, a, b = np.float64(x), np.float64(x[keep]), np.float64(ref[keep])
    if method == "median":
        return x * np.median(b) / np.median(a)
    return x * (a @ b) / (a @ a) if method == "scale" else np.polynomial.Polynomial.fit(a, b, 1)(x)
