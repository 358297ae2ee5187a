"""SSIM by the papers' formulas in float64 NumPy, sharing no code with the package."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

PAPER_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)


def factor_maps(
    x, ref, data_range=255, filter_size=11, filter_sigma=1.5, k1=0.01, k2=0.03,
    sample_covariance=False, padding="valid", mask=None,
):  # fmt: skip
    """Luminance, contrast with structure, and the kept centres, for (..., H, W, C) images."""
    x, ref = np.broadcast_arrays(np.asarray(x, np.float64), np.asarray(ref, np.float64))
    keep = np.ones((*x.shape[:-1], 1), bool) if mask is None else np.asarray(mask)[..., None] != 0
    margin = filter_size // 2
    if padding != "valid":
        border = [(0, 0)] * (x.ndim - 3) + [(margin, margin)] * 2 + [(0, 0)]
        mode = {"zeros": "constant"}.get(padding, padding)
        x, ref, keep = (
            np.pad(x, border, mode),
            np.pad(ref, border, mode),
            np.pad(keep, border, "edge"),
        )
    offsets = np.arange(-margin, margin + 1)
    weights = np.exp(-(offsets**2) / (2 * (filter_sigma or np.inf) ** 2))

    def blur(image):
        for axis in (-3, -2):
            image = sliding_window_view(image, filter_size, axis) @ weights
        return image

    def mean(image):
        with np.errstate(invalid="ignore"):
            return blur(np.where(keep, image, 0)) / blur(keep.astype(float))

    origin = np.nanmedian(np.where(keep, ref, np.nan)) if keep.any() else 0
    x, ref = x - origin, ref - origin
    span = np.asarray(data_range, np.float64)[..., None, None, None]
    x_mean, ref_mean = mean(x), mean(ref)
    correction = filter_size**2 / (filter_size**2 - 1) if sample_covariance else 1
    variances = correction * (mean(x * x) - x_mean**2 + mean(ref * ref) - ref_mean**2)
    covariance = correction * (mean(x * ref) - x_mean * ref_mean)
    x_mean, ref_mean, c1, c2 = (
        x_mean + origin,
        ref_mean + origin,
        (k1 * span) ** 2,
        (k2 * span) ** 2,
    )
    return (
        (2 * x_mean * ref_mean + c1) / (x_mean**2 + ref_mean**2 + c1),
        (2 * covariance + c2) / (variances + c2),
        keep[..., margin:-margin, margin:-margin, :],
    )


def ssim_map(x, ref, **options):
    luminance, structure, centres = factor_maps(x, ref, **options)
    return np.where(centres, luminance * structure, 0)


def ssim(x, ref, per_channel=False, **options):
    luminance, structure, centres = factor_maps(x, ref, **options)
    with np.errstate(invalid="ignore"):
        scores = np.where(centres, luminance * structure, 0).sum((-3, -2)) / centres.sum((-3, -2))
    return scores if per_channel else scores.mean(-1)


def halve(image):
    height, width = image.shape[-3:-1]
    rows, columns = (np.minimum(np.arange(n + n % 2), n - 1) for n in (height, width))
    even = np.asarray(image, np.float64)[..., rows, :, :][..., columns, :]
    return sum(even[..., i::2, j::2, :] for i in (0, 1) for j in (0, 1)) / 4


def ms_ssim(x, ref, weights=PAPER_WEIGHTS, per_channel=False, **options):
    scores = 1
    for level, weight in enumerate(weights):
        luminance, structure, _ = factor_maps(x, ref, **options)
        factor = luminance * structure if level == len(weights) - 1 else structure
        scores = scores * np.maximum(factor.mean((-3, -2)), 0) ** weight
        x, ref = halve(x), halve(ref)
    return scores if per_channel else scores.mean(-1)
