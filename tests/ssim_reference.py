"""SSIM by the papers' formulas in float64 NumPy, sharing no code with the package.

Images have their channels last. A mask is of pixels, or has all the images' axes.
"""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

PAPER_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)


def kept(x, mask, spatial_dims):
    if mask is None:
        return np.ones((*x.shape[-spatial_dims - 1 : -1], 1), bool)
    has_channels = (
        mask.ndim == x.ndim and mask.shape[-spatial_dims - 1 :] == x.shape[-spatial_dims - 1 :]
    )
    return mask != 0 if has_channels else mask[..., None] != 0


def factor_maps(
    x, ref, keep, pixel_weights=None, data_range=255, filter_size=11, filter_sigma=1.5, k1=0.01,
    k2=0.03, sample_covariance=False, padding="valid", spatial_dims=2,
):  # fmt: skip
    """Luminance, contrast with structure, and each window's weight in a mean."""
    x, ref = np.broadcast_arrays(np.asarray(x, np.float64), np.asarray(ref, np.float64))
    sizes, sigmas = (np.broadcast_to(a, spatial_dims) for a in (filter_size, filter_sigma))
    centres = np.where(keep, 1 if pixel_weights is None else np.float64(pixel_weights), 0)
    if padding == "valid":
        centres = centres[..., *(slice(n // 2, -((n - 1) // 2) or None) for n in sizes), :]
    else:

        def pad(image, fill=0):
            border = [(0, 0)] * (image.ndim - spatial_dims - 1) + [(n // 2,) * 2 for n in sizes]
            options = {"mode": "reflect"} if padding == "reflect" else {"constant_values": fill}
            return np.pad(image, [*border, (0, 0)], **options)

        x, ref, keep = pad(x), pad(ref), pad(keep, True)

    def blur(image):
        for axis, size, sigma in zip(range(-spatial_dims - 1, -1), sizes, sigmas, strict=True):
            weights = np.exp(
                -((np.arange(size) - (size - 1) / 2) ** 2) / (2 * (sigma or np.inf) ** 2)
            )
            image = sliding_window_view(image, size, axis) @ weights
        return image

    def mean(image):
        with np.errstate(invalid="ignore"):
            return blur(np.where(keep, image, 0)) / blur(keep.astype(float))

    origin = np.nanmedian(np.where(keep, ref, np.nan)) if keep.any() else 0
    x, ref = x - origin, ref - origin
    span = np.asarray(data_range, np.float64)[..., *[None] * (spatial_dims + 1)]
    x_mean, ref_mean = mean(x), mean(ref)
    correction = sizes.prod() / (sizes.prod() - 1) if sample_covariance else 1
    variances = correction * (mean(x * x) - x_mean**2 + mean(ref * ref) - ref_mean**2)
    covariance = correction * (mean(x * ref) - x_mean * ref_mean)
    x_mean, ref_mean = x_mean + origin, ref_mean + origin
    c1, c2 = (k1 * span) ** 2, (k2 * span) ** 2
    return (
        (2 * x_mean * ref_mean + c1) / (x_mean**2 + ref_mean**2 + c1),
        (2 * covariance + c2) / (variances + c2),
        centres,
    )


def ssim_map(x, ref, mask=None, spatial_dims=2, **options):
    keep = kept(x, mask, spatial_dims)
    luminance, structure, centres = factor_maps(x, ref, keep, spatial_dims=spatial_dims, **options)
    return np.where(centres, luminance * structure, 0)


def halve(image, keep, spatial_dims):
    """The means of the kept pixels, and whether there are any."""
    image, total, count = np.where(keep, np.float64(image), 0), 0, 0
    sides = image.shape[-spatial_dims - 1 : -1]
    for corner in itertools.product((0, 1), repeat=spatial_dims):
        each = (
            np.minimum(np.arange(0, n, 2) + k, n - 1) for n, k in zip(sides, corner, strict=True)
        )
        index = (..., *np.ix_(*each), slice(None))
        total, count = total + image[index], count + keep[index]
    return total / np.maximum(count, 1), count > 0


def factors(x, ref, scales, mask=None, pixel_weights=None, spatial_dims=2, **options):
    """For each scale and channel."""
    keep, axes = kept(x, mask, spatial_dims), tuple(range(-spatial_dims - 1, -1))
    for level in range(1, scales + 1):
        luminance, structure, centres = factor_maps(
            x, ref, keep, pixel_weights, spatial_dims=spatial_dims, **options
        )
        values = np.where(centres, luminance * structure if level == scales else structure, 0)
        with np.errstate(invalid="ignore"):
            yield (centres * values).sum(axes) / centres.sum(axes)
        if level == scales:
            return
        if pixel_weights is not None:
            pixel_weights = halve(pixel_weights, keep, spatial_dims)[0]
        (x, _), (ref, keep) = halve(x, keep, spatial_dims), halve(ref, keep, spatial_dims)


def ssim(x, ref, per_channel=False, **options):
    (scores,) = factors(x, ref, 1, **options)
    return scores if per_channel else scores.mean(-1)


def ms_ssim(x, ref, weights=PAPER_WEIGHTS, per_channel=False, **options):
    scores = 1
    for factor, weight in zip(factors(x, ref, len(weights), **options), weights, strict=True):
        scores = scores * np.maximum(factor, 0) ** weight
    return scores if per_channel else scores.mean(-1)
