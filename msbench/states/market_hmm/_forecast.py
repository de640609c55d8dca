"""Forecasts of covariance: the states' own, mixed with `MarketRisk`'s by recent likelihood."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from msbench import risk
from msbench._arrays import Floats
from msbench._numerics.linalg import leading_axes
from msbench._numerics.student_t import misfit
from msbench.risk.ewma import ewma_variance
from msbench.risk.factor_garch import FITTING_DOF
from msbench.states.market_hmm._constants import (
    BORROWED_DAYS,
    HALF_LIFE,
    MOST_FACTORS,
    SPARE_VARIANCE,
    VARIANCE_DECAY,
    WARM_UP,
)
from msbench.states.market_hmm._panel import count_factors, squared_norms

_DECAY = 0.5 ** (1 / HALF_LIFE)


class StateMoments(NamedTuple):
    """State k's covariance is loadings[k] @ loadings[k].T + diag(noise[k]).

    `odds` are the prior log odds that `MarketRisk` forecasts better than the states do. They
    are 0 in a model first saved in format 1, which forecasts by its states alone.

    The saved format has no room for `MarketRisk`'s state. A saved model keeps a summary of the rows
    read instead: each column's last variance, and in `recent` the decayed sum of the standardised
    rows' outer products. `recent` is empty if there is no summary. The summary's forecast stands in
    for `MarketRisk`'s until that has `WARM_UP` rows.
    """

    means: Floats
    loadings: Floats
    noise: Floats
    odds: float
    variances: Floats
    recent: Floats

    @property
    def squares(self) -> Floats:
        """Each column's mean square in each state."""
        return self.means**2 + self.noise + np.vecdot(self.loadings, self.loadings)

    def after(self, returns: Floats) -> "StateMoments":
        """Return a copy whose summary includes these rows. A row of NaN is skipped."""
        returns = returns[~np.isnan(returns[:, 0])]
        if not len(returns):
            return self
        start = self.variances if self.recent.size else self.squares.mean(axis=0)
        variances = ewma_variance(returns, start, VARIANCE_DECAY)
        shocks = returns / np.sqrt(variances + 1e-300)
        recent = shocks.T * _DECAY ** np.arange(len(shocks))[::-1] @ shocks
        recent += _DECAY ** len(shocks) * self.recent if self.recent.size else 0
        return self._replace(variances=variances[-1], recent=recent)

    def covariance(self, probabilities: Floats) -> Floats:
        """Return the covariance of a row whose state has these probabilities."""
        shifts = self.means - probabilities @ self.means
        parts = np.concatenate([self.loadings, shifts[:, :, None]], axis=2)
        columns = np.hstack(list(parts * np.sqrt(probabilities)[:, None, None]))
        return columns @ columns.T + np.diag(probabilities @ self.noise)

    def forecasts(self, returns: Floats, expected: Floats, start: int) -> Iterator[Floats]:
        """Yield the forecast for each row from `start` on, made from the rows before it.

        `expected` holds each row's state probabilities as of the day before. A row of NaN is
        skipped. The forecasts are compared by each asset's own likelihood, which needs no inverse.
        """
        if self.odds == 0:
            yield from map(self.covariance, expected[start:])
            return
        squares, summary, odds_gained, n_read = self.squares, self, 0.0, 0
        moving = squares.min(axis=0) > 0
        unfitted = risk.MarketRisk().fit(np.full_like(returns[:1], np.nan))
        for t, (learnt,) in enumerate(chain.from_iterable(unfitted.forecasts(returns))):
            if n_read < WARM_UP:
                learnt = summary._recent_covariance(expected[t])
                summary = summary.after(returns[t : t + 1])
            if t >= start:
                weight = expit(self.odds + odds_gained)
                yield weight * learnt + (1 - weight) * self.covariance(expected[t])
            if not np.isnan(returns[t, 0]):
                variances = np.array([expected[t] @ squares, learnt.diagonal()])
                losses = _student_losses(returns[t, moving], variances[:, moving])
                odds_gained = _DECAY * odds_gained + losses[0] - losses[1]
                n_read += 1

    def _recent_covariance(self, probabilities: Floats) -> Floats:
        """Return the summary's covariance, with its correlations shrunk to the states'."""
        by_states = self.covariance(probabilities)
        if not self.recent.size:
            return by_states
        # More assets need more days to estimate their correlations, so the states count for more.
        correlations = _with_variances(by_states, BORROWED_DAYS + len(by_states)) + self.recent
        return _with_variances(correlations, self.variances)


def _with_variances(covariance: Floats, variances: Floats | float) -> Floats:
    scale = np.sqrt(variances / np.where(covariance.diagonal() > 0, covariance.diagonal(), np.inf))
    return covariance * np.outer(scale, scale)


def _student_losses(row: Floats, variances: Floats) -> Floats:
    """Return minus the mean log density of the row, up to a constant, for each row of variances."""
    distances = row**2 / variances * FITTING_DOF / (FITTING_DOF - 2)
    return np.mean(np.log(variances) + misfit(distances, 1, FITTING_DOF), axis=1) / 2


def factor_moments(
    returns: Floats, probabilities: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Return each state's means, and the loadings and noise of its covariance.

    A factor model keeps the fit's time and the saved model's size linear in the assets.
    """
    n_days, n_assets = returns.shape
    guess = rng.standard_normal((n_assets, min(MOST_FACTORS, n_assets, n_days // 2)))
    centre = returns.mean(axis=0)
    centred = returns - centre
    sizes = probabilities.sum(axis=0) + 1e-9
    shifts = probabilities.T @ centred / sizes[:, None]
    residuals = centred - probabilities @ shifts
    energy = squared_norms(residuals) + 1e-300
    levels = energy @ probabilities / energy.mean() / sizes
    # A spare state has no days, so it takes twice the volatility of the state before it.
    for k in np.flatnonzero(sizes < 1):
        levels[k], shifts[k] = SPARE_VARIANCE * levels[k - 1], 0
    loadings, noise = [], []
    for column, size, level in zip(probabilities.T, sizes, levels, strict=True):
        weights = (column + level * BORROWED_DAYS / n_days) / (size + BORROWED_DAYS)
        rows = residuals * np.sqrt(weights)[:, None]
        variances = squared_norms(rows.T)
        rows /= np.sqrt(np.where(variances > 0, variances, 1))
        axes, values = leading_axes(rows, guess, n_iter=2)
        if n_assets <= MOST_FACTORS and size > 10 * n_assets:
            strengths = values * (1 - n_assets / size / 10)
        else:
            rank, floor = count_factors(values, n_assets, size + BORROWED_DAYS, n_assets)
            strengths = np.maximum(values - floor, 0) * (np.arange(len(values)) < rank)
        loadings.append(np.sqrt(np.outer(variances, strengths)) * axes)
        noise.append(np.maximum(variances - squared_norms(loadings[-1]), 0))
    return centre + shifts, np.array(loadings), np.array(noise)
