"""Scores coarse depth predictions of unknown scale against ground truth that has holes.

The data is the motorcycle of the Middlebury 2014 stereo benchmark (Scharstein et al.), as bundled
with scikit-image.
"""

import jax
import jax.numpy as jnp
import numpy as np
import skimage.data
from scipy import ndimage

import jax_nppstats as nps

# The calibration that scikit-image documents, in pixels and metres.
FOCAL_LENGTH, BASELINE, CENTRE_OFFSET = 994.978, 0.193001, 31.086
STRIDES = (2, 4, 8)


@jax.jit
def evaluate(prediction: jax.Array, truth: jax.Array) -> dict[str, jax.Array]:
    full_size = nps.resize(prediction, truth.shape)
    in_metres = nps.align(full_size, truth, "median", mask=jnp.isfinite(truth))
    return nps.depth_errors(in_metres, truth)  # It leaves out the holes by itself.


def predict(truth: np.ndarray, stride: int) -> np.ndarray:
    """Stands in for a model: the truth with its holes filled, coarser and in other units."""
    nearest = ndimage.distance_transform_edt(np.isnan(truth), return_indices=True)[1]
    filled = truth[tuple(nearest)] / 7
    return ndimage.zoom(filled, 1 / stride, order=1, mode="nearest", grid_mode=True)


def main() -> None:
    disparity = skimage.data.stereo_motorcycle()[2]
    depth = FOCAL_LENGTH * BASELINE / (disparity + CENTRE_OFFSET)
    truth = np.where(np.isfinite(disparity), depth, np.nan)
    print(f"{np.isnan(truth).mean():.1%} of the ground truth is missing")
    print("prediction  abs_rel    rmse   silog  delta1")
    for stride in STRIDES:
        prediction = predict(truth, stride)
        errors = evaluate(prediction, truth)
        row = " ".join(f"{errors[name]:7.4f}" for name in ("abs_rel", "rmse", "silog", "delta1"))
        print(f"{'x'.join(map(str, prediction.shape)):<11} {row}")


if __name__ == "__main__":
    main()
