"""Forecasts of the covariance of returns, from the states and from the clustering of volatility."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
from scipy.special import expit

from msbench._arrays import Floats, Mask
from msbench._numerics.linalg import leading_axes
from msbench._numerics.student_t import day_weights
from msbench.risk.factor_garch import FITTING_DOF, fit_garch
from msbench.risk.volatility import GJR
from msbench.states.market_hmm._constants import (
    BORROWED_DAYS,
    HALF_LIFE,
    MOST_FACTORS,
    SPARE_VARIANCE,
    USUAL_GARCH,
    VERDICT_ODDS,
)
from msbench.states.market_hmm._kernels import past_averages
from msbench.states.market_hmm._panel import count_factors, squared_norms

_DECAY = 0.5 ** (1 / HALF_LIFE)


@dataclass(frozen=True)
class Forecaster:
    """Weighs two forecasts: the states' own, and one whose volatility clusters.

    State k's covariance is loadings[k] @ loadings[k].T + diag(noise[k]). The other forecast has
    `garch` variances, for each column and last for the `market` portfolio, and recent correlations
    shrunk to the states'. Its log odds are `odds`, plus its recent `lead` in likelihood, so that a
    crisis is followed even if none was fitted.

    `variances`, `recent` (empty at first) and `lead` are all that is kept of the rows read.
    """

    means: Floats
    loadings: Floats
    noise: Floats
    market: Floats
    garch: Floats
    odds: float
    variances: Floats
    recent: Floats
    lead: float

    @classmethod
    def of(
        cls, returns: Floats, probabilities: Floats, clusters: bool, rng: np.random.Generator
    ) -> Self:
        spread = returns.std(axis=0)
        market = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        series = np.column_stack([returns, returns @ market])
        if clusters:
            garch, odds = np.array(fit_garch(series)), VERDICT_ODDS
            garch[:, -1:] = fit_garch(series[:, -1:])
        else:
            garch, odds = np.outer([1, *USUAL_GARCH], np.ones(len(market) + 1)), -VERDICT_ODDS
            garch[0] = np.mean(series**2, axis=0)
        moments = _state_moments(returns, probabilities, rng)
        return cls(*moments, market, garch, odds, garch[0], np.empty((0, 0)), 0.0)

    def restarted(self) -> Self:
        return replace(self, variances=self.garch[0], recent=np.empty((0, 0)), lead=0.0)

    def after(self, returns: Floats, expected: Floats, stale: Mask) -> Self:
        """Read rows, whose states had the `expected` probabilities the day before."""
        if stale.all():
            return self
        variances, shocks, leads = self._read(returns[~stale], expected[~stale])
        shocks *= np.sqrt(_DECAY ** np.arange(len(shocks))[::-1, None])
        recent = shocks.T @ shocks + _DECAY ** len(shocks) * (
            self.recent if self.recent.size else 0
        )
        return replace(self, variances=variances[-1], recent=recent, lead=leads[-1])

    def covariances(self, returns: Floats, expected: Floats, stale: Mask) -> Iterator[Floats]:
        """Yield the forecast for each row from the rows before it."""
        variances, shocks, leads = self._read(returns[~stale], expected[~stale])
        running, steps = self, zip(islice(variances, 1, None), shocks, leads, strict=True)
        for probabilities, is_stale in zip(expected, stale, strict=True):
            yield running.covariance(probabilities)
            if not is_stale:
                variance, shock, lead = next(steps)
                recent = np.outer(shock, shock) + (
                    _DECAY * running.recent if running.recent.size else 0
                )
                running = replace(running, variances=variance, recent=recent, lead=lead)

    def covariance(self, probabilities: Floats) -> Floats:
        """Return the covariance of the next row, whose state has these probabilities."""
        shifts = self.means - probabilities @ self.means
        parts = np.concatenate([self.loadings, shifts[:, :, None]], axis=2)
        columns = np.hstack(list(parts * np.sqrt(probabilities)[:, None, None]))
        by_states = columns @ columns.T + np.diag(probabilities @ self.noise)
        if not self.variances.any():
            return by_states
        # Recent days pin down less as assets grow many, so the states count as more days.
        scatter = _with_variances(by_states, BORROWED_DAYS + len(by_states))
        scatter += self.recent if self.recent.size else 0
        clustered = _with_variances(scatter, self.variances[:-1])
        # In a crisis correlations rise faster than their average shows, but the market's variance
        # shows it at once.
        pull = clustered @ self.market
        implied = max(float(pull @ self.market), 1e-300)
        clustered += np.outer(pull, pull / implied) * (self.variances[-1] / implied - 1)
        weight = expit(self.odds + self.lead)
        return weight * clustered + (1 - weight) * by_states

    def _read(self, returns: Floats, expected: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the variances, the shocks with wild days weighed down, and the running lead."""
        series = np.column_stack([returns, returns @ self.market])
        variances, moving = GJR(*self.garch).filter(series, self.variances), self.garch[0, :-1] > 0
        shocks = returns * moving / np.sqrt(variances[:-1, :-1] + 1e-300)
        squares = self.means**2 + self.noise + np.einsum("kif,kif->ki", *[self.loadings] * 2)
        by_states = (expected @ squares)[:, moving]
        misfits = [
            np.log(own)
            + (FITTING_DOF + 1) * np.log1p(returns[:, moving] ** 2 / own / (FITTING_DOF - 2))
            for own in (by_states, variances[:-1, :-1][:, moving])
        ]
        gains = (misfits[0] - misfits[1]).sum(axis=1) / (2 * max(moving.sum(), 1))
        averages = past_averages(np.r_[self.lead, gains, 0.0], np.array([_DECAY]))
        leads = averages[2:, 0] / (1 - _DECAY)
        sizes = squared_norms(shocks) / max(moving.sum(), 1)
        return variances, shocks * np.sqrt(day_weights(sizes, 1, FITTING_DOF))[:, None], leads


def _with_variances(covariance: Floats, variances: Floats | float) -> Floats:
    scale = (
        np.sqrt(variances) / np.sqrt(covariance.diagonal() + 1e-300) * (covariance.diagonal() > 0)
    )
    return covariance * np.outer(scale, scale)


def _state_moments(
    returns: Floats, probabilities: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Return each state's means, and the loadings and noise of its covariance."""
    n_days, n_assets = returns.shape
    guess = rng.standard_normal((n_assets, min(MOST_FACTORS, n_assets, n_days // 2)))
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
