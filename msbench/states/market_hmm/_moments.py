"""Each state's mean and covariance of returns, for forecasts."""

from dataclasses import dataclass

import numpy as np

from msbench._arrays import Floats
from msbench._numerics.linalg import leading_axes
from msbench.states.market_hmm._factors import count_factors, squared_norms
from msbench.states.market_hmm._model import SPARE_VARIANCE

_MOST_FACTORS = 20
# Each state borrows this many days from the whole sample, so that a rare one has full rank.
_BORROWED_DAYS = 10.0


@dataclass(frozen=True)
class Moments:
    """State k's covariance is loadings[k] @ loadings[k].T + diag(noise[k])."""

    means: Floats
    loadings: Floats
    noise: Floats

    @classmethod
    def of(cls, returns: Floats, probabilities: Floats, rng: np.random.Generator) -> "Moments":
        n_days, n_assets = returns.shape
        guess = rng.standard_normal((n_assets, min(_MOST_FACTORS, n_assets, n_days // 2)))
        centre = returns.mean(axis=0)
        centred = returns - centre
        sizes = probabilities.sum(axis=0) + 1e-9
        shifts = probabilities.T @ centred / sizes[:, None]
        residuals = centred - probabilities @ shifts
        energy = squared_norms(residuals) + 1e-300
        levels = energy @ probabilities / energy.mean() / sizes
        # A spare state has no days to measure, and stands for twice the volatility yet seen.
        for k in np.flatnonzero(sizes < 1):
            levels[k], shifts[k] = SPARE_VARIANCE * levels[k - 1], 0
        loadings, noise = [], []
        for column, size, level in zip(probabilities.T, sizes, levels, strict=True):
            weights = (column + level * _BORROWED_DAYS / n_days) / (size + _BORROWED_DAYS)
            rows = residuals * np.sqrt(weights)[:, None]
            variances = squared_norms(rows.T)
            rows /= np.sqrt(np.where(variances > 0, variances, 1))
            axes, values = leading_axes(rows, guess, n_iter=2)
            if n_assets <= _MOST_FACTORS and size > 10 * n_assets:
                strengths = values * (1 - n_assets / size / 10)
            else:
                rank, floor = count_factors(values, n_assets, size + _BORROWED_DAYS, n_assets)
                strengths = np.maximum(values - floor, 0) * (np.arange(len(values)) < rank)
            loadings.append(np.sqrt(np.outer(variances, strengths)) * axes)
            noise.append(np.maximum(variances - squared_norms(loadings[-1]), 0))
        return cls(centre + shifts, np.array(loadings), np.array(noise))

    def covariance(self, probabilities: Floats) -> Floats:
        """Return the covariance of a day whose state has these probabilities."""
        shifts = self.means - probabilities @ self.means
        parts = np.concatenate([self.loadings, shifts[:, :, None]], axis=2)
        columns = np.hstack(list(parts * np.sqrt(probabilities)[:, None, None]))
        return columns @ columns.T + np.diag(probabilities @ self.noise)
