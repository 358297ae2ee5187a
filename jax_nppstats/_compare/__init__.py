"""Several metrics at once, pointwise ones and SSIM alike."""
