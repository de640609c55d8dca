"""Exponentially weighted covariances, plain and iterated.

A gap adds nothing to a sum, and each asset is scaled by the weight of its own rows. That keeps a
forecast positive semidefinite, and shrinks the correlations of an asset with few rows. An asset
with none has a variance of zero. Neither model reverts to a mean, so variance is proportional to
the horizon.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench._parameters import Positive
from msbench.risk.forecaster import Forecaster


class _Sums(NamedTuple):
    weights: Floats
    products: Floats


class EWMA(Forecaster):
    """An exponentially weighted average of past outer products.

    Parameters
    ----------
    half_life : float
        The rows over which a weight halves.

    Examples
    --------
    >>> EWMA(half_life=1).fit([[3.0], [0.0]]).covariance_.round(6)
    array([[3.]])
    """

    name = "ewma"

    def __init__(self, half_life: Positive = 125) -> None:
        self.half_life = half_life

    def _start(self, n_assets: int) -> _Sums:
        return _Sums(np.zeros(n_assets), np.zeros((n_assets, n_assets)))

    def _advance(self, returns: Floats, days: Floats, horizons: Integers, out: Floats) -> None:
        weights, products = self._state
        squares, decays = products.diagonal().copy(), np.full(2, 0.5 ** (1 / self.half_life))
        _advance(weights, squares, products, decays, False, returns, horizons, out)


class IteratedSums(NamedTuple):
    weights: Floats
    squares: Floats
    products: Floats


class IEWMA(Forecaster):
    """A fast average for each volatility, and a slow one for the scaled returns' correlations.

    Parameters
    ----------
    volatility_half_life, correlation_half_life : float
        The rows over which a weight halves in each of the two averages.
    """

    name = "iewma"

    def __init__(
        self, volatility_half_life: Positive = 63, correlation_half_life: Positive = 125
    ) -> None:
        self.volatility_half_life = volatility_half_life
        self.correlation_half_life = correlation_half_life

    def _start(self, n_assets: int) -> IteratedSums:
        return IteratedSums(np.zeros(n_assets), np.zeros(n_assets), np.zeros((n_assets, n_assets)))

    def _advance(self, returns: Floats, days: Floats, horizons: Integers, out: Floats) -> None:
        decays = 0.5 ** (1 / np.array([self.volatility_half_life, self.correlation_half_life]))
        _advance(*self._state, decays, True, returns, horizons, out)


@kernel
def rescale(products: Floats, variances: Floats, out: Floats) -> None:
    """Write the matrix that has the correlations of `products` and the given variances."""
    scale = np.zeros(len(variances))
    for i in range(len(scale)):
        if products[i, i] > 0:
            scale[i] = np.sqrt(variances[i] / products[i, i])
    for i in range(len(scale)):
        for j in range(len(scale)):
            out[i, j] = products[i, j] * (scale[i] * scale[j])


@kernel
def forecast_iterated(
    weights: Floats, squares: Floats, products: Floats, horizon: int, out: Floats
) -> None:
    variances = np.zeros(len(weights))
    for i in range(len(weights)):
        if weights[i] > 0:
            variances[i] = horizon * squares[i] / weights[i]
    rescale(products, variances, out)


@kernel
def learn_iterated(
    weights: Floats, squares: Floats, products: Floats, decays: Floats, row: Floats, scale: bool
) -> None:
    """Add a row to the sums. With `scale`, it enters `products` in units of its volatility."""
    scaled = np.zeros(len(row))
    for i in range(len(row)):
        weights[i] *= decays[0]
        squares[i] *= decays[0]
        if not np.isnan(row[i]):
            weights[i] += 1
            squares[i] += row[i] ** 2
            if squares[i] > 0:
                scaled[i] = row[i] / np.sqrt(squares[i] / weights[i]) if scale else row[i]
    for i in range(len(row)):
        for j in range(len(row)):
            products[i, j] = decays[1] * products[i, j] + scaled[i] * scaled[j]


@kernel
def _advance(
    weights: Floats,
    squares: Floats,
    products: Floats,
    decays: Floats,
    scale: bool,
    returns: Floats,
    horizons: Integers,
    out: Floats,
) -> None:
    for t in range(len(out)):
        for k in range(len(horizons)):
            forecast_iterated(weights, squares, products, horizons[k], out[t, k])
        if t < len(returns):
            learn_iterated(weights, squares, products, decays, returns[t], scale)


def ewma_variance(returns: Floats, start: float | Floats, decay: float = 0.94) -> Floats:
    """Return the forecast of the next day's variance made at the end of each day.

    `returns` is one series, or a table with a `start` for each column.

    >>> ewma_variance(np.array([2.0, 0.0]), start=1.0, decay=0.5).tolist()
    [2.5, 1.25]
    """
    squares = pd.DataFrame(np.insert(np.square(returns), 0, start, axis=0))
    averages = squares.ewm(alpha=1 - decay, adjust=False).mean()
    return averages.to_numpy()[1:].reshape(returns.shape)
