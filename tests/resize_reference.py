"""Resizing by dense float64 matrices, one weight at a time from exact fractions."""

import functools
import math
from fractions import Fraction

import numpy as np

HALF = Fraction(1, 2)


def keys(t, a=-0.5):
    t = abs(t)
    if t <= 1:
        return (a + 2) * t**3 - (a + 3) * t**2 + 1
    return a * (t**3 - 5 * t**2 + 8 * t - 4) if t < 2 else 0


def weight(method, t, ratio, antialias, cubic_a):
    """Of a pixel whose centre is `t` from the output's."""
    if method == "area":
        return max(min(t + HALF, ratio / 2) - max(t - HALF, -ratio / 2), 0)
    t /= ratio if antialias and ratio > 1 else 1
    if method == "bicubic":
        return keys(float(t), cubic_a)
    if method == "lanczos3":
        is_zero = abs(t) >= 3 or (t.denominator == 1 and t != 0)
        return 0 if is_zero else np.sinc(float(t)) * np.sinc(float(t) / 3)
    return max(1 - abs(t), 0)


def place(k, n, border):
    """The column of pixel k. The fill's is n."""
    while border == "symmetric" and not 0 <= k < n:
        k = -1 - k if k < 0 else 2 * n - 1 - k
    return k if 0 <= k < n else min(max(k, 0), n - 1) if border == "replicate" else n


@functools.cache
def matrix(
    n, m, method="bilinear", sampling="center", border="replicate", antialias=False, cubic_a=-0.5
):
    """The weights of the n pixels, and last of the fill, in each of m outputs."""
    weights, ratio = np.zeros((m, n + 1)), Fraction(n, m)
    reach = math.ceil(3 * ratio) + 3 if antialias or method == "area" else 3
    for i in range(m):
        at = {
            "center": (i + HALF) * ratio - HALF,
            "top_left": i * ratio,
            "align_corners": i * Fraction(n - 1, max(m - 1, 1)),
        }[sampling]
        if method == "nearest":
            weights[i, math.floor(at if sampling == "top_left" else at + HALF)] = 1
            continue
        for k in range(math.floor(at) - reach, math.floor(at) + reach + 1):
            weights[i, place(k, n, border)] += weight(method, k - at, ratio, antialias, cubic_a)
    if border == "renormalize":
        weights[:, n] = 0
        weights[~weights.any(1), n - 1] = 1
    return weights / weights.sum(1, keepdims=True)


def matrices(source, size, **options):
    return [matrix(n, m, **options) for n, m in zip(source, size, strict=True)]


def resize(x, size, fill=0, **options):
    rows, columns = matrices(x.shape[1:3], size, **options)
    padded = np.pad(np.float64(x), [(0, 0), (0, 1), (0, 1), (0, 0)], constant_values=fill)
    return np.einsum("ih,bhwc,jw->bijc", rows, padded, columns, optimize=True)


def gradient(cotangent, source, **options):
    rows, columns = (m[:, :-1] for m in matrices(source, cotangent.shape[1:3], **options))
    return np.einsum("ih,bijc,jw->bhwc", rows, np.float64(cotangent), columns, optimize=True)


def matlab(image, size):
    """`imresize`'s rule, in its own terms: coordinates from 1, and a mirrored list of indices."""
    for axis, length in enumerate(size):
        n, scale = image.shape[axis], length / image.shape[axis]
        shrink = min(scale, 1)
        u = np.arange(1, length + 1)[:, None] / scale + 0.5 * (1 - 1 / scale)
        indices = np.floor(u - 2 / shrink).astype(int) + np.arange(math.ceil(4 / shrink) + 2)
        weights = np.vectorize(keys, [float])(shrink * (u - indices))
        mirrored = np.r_[0:n, n - 1 : -1 : -1][(indices - 1) % (2 * n)]
        taken = np.moveaxis(np.float64(image), axis, -1)[..., mirrored]
        image = np.moveaxis((taken * weights).sum(-1) / weights.sum(-1), -1, axis)
    return image
