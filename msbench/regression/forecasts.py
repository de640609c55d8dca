"""The predictive distribution: a normal mixture over posterior draws and states."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize.elementwise import find_root
from scipy.special import ndtr, ndtri, softmax

from msbench._arrays import Floats, Indices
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


def mixture_quantile(weights: Floats, means: Floats, spreads: Floats, probability: float) -> Floats:
    """Return a quantile of each row's normal mixture; `weights` and `means` are (row, part)."""

    def excess(quantiles: Floats, rows: Indices) -> Floats:
        below = ndtr((quantiles[:, None] - means[rows]) / spreads)
        return np.vecdot(weights[rows], below) - probability

    # It lies among the parts' own quantiles. The margin keeps the bracket open if they coincide.
    own, margin = means + ndtri(probability) * spreads, spreads.min()
    bracket = own.min(axis=1) - margin, own.max(axis=1) + margin
    return find_root(excess, bracket, args=(np.arange(len(means)),), tolerances={"fatol": 1e-7}).x
