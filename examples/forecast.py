"""Scores made-up temperature forecasts, with latitude weights and missing observations."""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jax_nppstats as nps

GRID, DAYS = (181, 360), np.array([1, 3, 5, 10])
LATITUDES = np.radians(np.linspace(90, -90, GRID[0]))[:, None]
AREAS = np.cos(LATITUDES).clip(0)  # Cells shrink towards the poles.
CLIMATE = 245 + 55 * AREAS  # In kelvins.


def weather(seed: int) -> jax.Array:
    """Smooth random anomalies."""
    return nps.resize(4 * jax.random.normal(jax.random.key(seed), (24, 48)), GRID, method="bicubic")


@jax.jit
def evaluate(forecasts: jax.Array, observed: jax.Array) -> dict[str, jax.Array]:
    options = {"mask": jnp.isfinite(observed), "pixel_weights": AREAS[None], "channel_axis": None}
    scores = nps.compare(forecasts, observed, ["rmse", "bias"], **options)
    # Without the climate taken out, any forecast would correlate well.
    return scores | {"correlation": nps.pearson(forecasts - CLIMATE, observed - CLIMATE, **options)}


def main() -> None:
    truth, days = weather(0), DAYS[:, None, None]
    skill = np.exp(-days / 12)
    forecasts = CLIMATE + skill * truth + (1 - skill) * weather(1) + 0.1 * days
    observed = jnp.where(weather(2) > 5, jnp.nan, CLIMATE + truth)
    scores = evaluate(forecasts, observed)
    print(f"{jnp.isnan(observed).mean():.0%} of the observations are missing")
    print("days  RMSE (K)  bias (K)  anomaly correlation")
    for row in zip(DAYS, scores["rmse"], scores["bias"], scores["correlation"], strict=True):
        print("{:4}  {:8.3f}  {:8.3f}  {:19.3f}".format(*row))

    colours = plt.get_cmap("RdBu_r").with_extremes(bad="grey")
    plt.figure(figsize=(8, 3.6), layout="constrained")
    plt.imshow(forecasts[-1] - observed, colours, vmin=-9, vmax=9, extent=(0, 360, -90, 90))
    plt.colorbar(label="Error (K)")
    plt.title(f"The forecast for day {DAYS[-1]}; grey is unobserved")
    plt.savefig("forecast.png")


if __name__ == "__main__":
    main()
