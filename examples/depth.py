"""Scores coarse depth predictions against ground truth that has holes.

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


@jax.jit
def evaluate(prediction: jax.Array, truth: jax.Array) -> dict[str, jax.Array]:
    full_size, known = nps.resize(prediction, truth.shape), jnp.isfinite(truth)
    errors = nps.compare(full_size, truth, ["mae", "rmse"], mask=known)
    # Depth papers' AbsRel divides by the truth alone. The holes' NaN stays outside the mask.
    return errors | {"abs_rel": nps.mae(full_size / truth, jnp.ones_like(truth), mask=known)}


def predict(truth: np.ndarray, stride: int) -> np.ndarray:
    """Stands in for a model: the truth with its holes filled, at a lower resolution."""
    nearest = ndimage.distance_transform_edt(np.isnan(truth), return_indices=True)[1]
    return ndimage.zoom(truth[tuple(nearest)], 1 / stride, order=1, mode="nearest", grid_mode=True)


def main() -> None:
    disparity = skimage.data.stereo_motorcycle()[2]
    depth = FOCAL_LENGTH * BASELINE / (disparity + CENTRE_OFFSET)
    truth = np.where(np.isfinite(disparity), depth, np.nan)
    print(f"{np.isnan(truth).mean():.1%} of the ground truth is missing")
    print("prediction  MAE (m)  RMSE (m)  AbsRel")
    for stride in (2, 4, 8):
        prediction = predict(truth, stride)
        errors = evaluate(prediction, truth)
        size = "x".join(map(str, prediction.shape))
        print(f"{size:<11} {errors['mae']:7.4f} {errors['rmse']:9.4f} {errors['abs_rel']:7.4f}")


if __name__ == "__main__":
    main()
