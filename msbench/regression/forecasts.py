"""The predictive distribution: a normal mixture over posterior draws and states."""

import math

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from msbench._arrays import Floats
from msbench._jit import kernel
from msbench._numerics.chains import forward
from msbench.errors import InputError


def tail_probability(level: float) -> float:
    """Return what a central interval of this `level` leaves on each side."""
    if not 0 < level < 1:
        raise InputError(f"level = {level!r}: it should be between 0 and 1, such as 0.9.")
    return (1 - level) / 2


def forecast_table(rows: pd.Index, equations: pd.Index, **variables: Floats) -> xr.Dataset:
    """Label arrays shaped (row, equation)."""
    return xr.Dataset(
        {name: (("row", "equation"), values) for name, values in variables.items()},
        coords={"row": rows.to_numpy(), "equation": equations.to_numpy()},
    )


def state_weights(
    last_filtered: Floats, transition: Floats, densities: Floats, horizon: int
) -> Floats:
    """Return (row, draw, state) probabilities, each given the rows up to `horizon` before it.

    `last_filtered` (draw, state) belongs to the row before the first. `densities` (row, draw,
    state) are the rows' log densities, zero where a row is not known.
    """
    weights = np.empty(densities.shape)
    blind = last_filtered[:, None, :]
    for row in range(min(horizon, len(densities))):
        blind = blind @ transition
        weights[row] = blind[:, 0]
    if horizon < len(densities):
        by_draw = np.ascontiguousarray(softmax(densities[:-horizon], axis=2).swapaxes(0, 1))
        draws = zip(by_draw, np.ascontiguousarray(transition), weights[0], strict=True)
        filtered = np.array([forward(*draw)[0] for draw in draws])
        weights[horizon:] = (filtered @ np.linalg.matrix_power(transition, horizon)).swapaxes(0, 1)
    return weights


@kernel(reorder=True)
def mixture_quantile(weights: Floats, means: Floats, spreads: Floats, probability: float) -> Floats:
    """Return a quantile of each row's normal mixture; `weights` and `means` are (row, part)."""
    quantiles, odds, score = np.empty(len(means)), math.sqrt(probability / (1 - probability)), 0.0
    for t in range(len(means)):
        centre = variance = 0.0
        for i in range(spreads.size):
            centre += weights[t, i] * means[t, i]
        for i in range(spreads.size):
            gap = means[t, i] - centre
            variance += weights[t, i] * (gap * gap + spreads[i] * spreads[i])
        # Cantelli's inequality brackets the standard score of any distribution's quantile. Newton's
        # steps start from the row before, and give way to bisection outside the bracket.
        spread, low, high = math.sqrt(variance), -1 / odds, odds
        for _ in range(100):
            if not low < score < high:
                score = (low + high) / 2
            quantiles[t], excess, density = centre + score * spread, -probability, 0.0
            for i in range(spreads.size):
                z = (means[t, i] - quantiles[t]) / (spreads[i] * math.sqrt(2))
                excess += weights[t, i] * math.erfc(z) / 2
                density += weights[t, i] * math.exp(-z * z) / spreads[i]
            if not abs(excess) > 1e-7:
                break
            low, high = (score, high) if excess < 0 else (low, score)
            score -= excess * math.sqrt(2 * math.pi) / (density * spread)
    return quantiles
