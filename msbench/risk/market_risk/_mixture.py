"""The mixture's steps: forecast a row, learn from the error, and update the averages.

Numba compiles a kernel again within each of its callers, so those in the middle are inlined.
"""

from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats
from msbench._jit import kernel
from msbench._numerics.cholesky import dot, factorise, multiply, whiten
from msbench._numerics.linalg import mirror
from msbench._numerics.screen import STALE_RUN
from msbench.risk.market_risk._experts import (
    DECAYS,
    DIAGONAL,
    PLAIN,
    PRIOR_LOG_WEIGHTS,
    SCALED,
    SLOW,
    Parts,
    accumulate,
    mix,
    mix_some,
    place,
    shares,
    step_weights,
)
from msbench.risk.market_risk._log_linear import LogLinear, learn, mean_square, start_model

_STEADY = 3  # rows of an asset before it enters the correlations
_SEASONED = 12  # rows of an asset before its forecast errors count
_IDLE = 1e-12  # the variance of an asset that never moves, as a share of the typical one
_WILDEST = 3.0  # the largest standardised return that enters a correlation
_CALM_ROWS = 5.0  # The larger this is, the less a wild row is down-weighted in the correlations.
_LARGEST_CORRECTION = 20.0  # a cap, so that one asset's bad tick cannot inflate every variance
_SLOW_DECAY = 0.5 ** (1 / 400)
_RESIDUAL, _WHOLE, _RECENT, _LONG_RUN = range(4)  # the kinds of variance that each asset has

# Where the volatility models start, in the order of their features: the mean of what they learn on
# daily stocks, funds, factors and coins.
# fmt: off
_ASSET_PRIOR = (
    0.11, 0.38, 0.6, 0.44, -0.1, -0.06, 0.45, 0.22, -0.05, -0.32, -0.36, -0.11, 0.2, -0.04,
)
RESIDUAL_PRIOR = (0.14, 0.33, 0.57, 0.44, 0, 0, 0.58, 0.26, -0.06, -0.35, 0, 0, 0.16, 0)
_FACTOR_PRIOR = (
    -0.05, 0.38, 0.65, 0.39, -0.12, -0.07, 0.29, 0.22, 0, -0.37, -0.38, -0.12, 0.07, -0.06,
)
# fmt: on
_REST_PRIOR = (0.5, 0.1, 0, 0.4, 0, 0, 0, 0, 0, 0, 0, 0, 0.7, 0)
PRIOR_ROWS = 50
_AFFINITY_PRIOR = (0.4, 5.0)  # a typical correlation between assets, and the rows it counts for


class State(NamedTuple):
    assets: LogLinear
    residuals: LogLinear
    factor: LogLinear
    rest: LogLinear  # the variance of standardised forecast errors, outside the market's direction
    tilt: Floats  # their mean square along the tilt (see `_learn_errors`), and its sum of weights
    tilt_loadings: Floats
    affinities: Floats  # each asset's mean product with the factor, and its sum of weights
    recent: Floats  # each asset's fast mean square, and its sum of weights
    triangles: Floats
    log_weights: Floats
    information: Floats
    ages: Floats  # rows of each asset since it first moved
    still: Floats  # rows since it last moved
    clock: Floats  # rows whose forecast error has been used


def start(n_assets: int) -> State:
    n_experts = len(PRIOR_LOG_WEIGHTS)
    rows, columns = np.tril_indices(n_assets + 1)
    return State(
        assets=start_model(n_assets, _ASSET_PRIOR, PRIOR_ROWS),
        residuals=start_model(n_assets, RESIDUAL_PRIOR, PRIOR_ROWS),
        factor=start_model(1, _FACTOR_PRIOR, PRIOR_ROWS),
        rest=start_model(1, _REST_PRIOR, 10),  # a mean over assets, so less noisy
        tilt=np.array([1.0, PRIOR_ROWS]),
        tilt_loadings=np.zeros(n_assets),
        affinities=np.tile(_AFFINITY_PRIOR, (n_assets, 1)),
        recent=np.zeros((n_assets, 2)),
        triangles=np.outer(np.full(len(DECAYS), 0.01), rows == columns),
        log_weights=PRIOR_LOG_WEIGHTS.copy(),
        information=np.zeros((n_experts, n_experts)),
        ages=np.zeros(n_assets),
        still=np.zeros(n_assets),
        clock=np.zeros(1),
    )


@kernel
def advance(state: State, returns: Floats, out: Floats, first: int) -> None:
    """Learn each row. From row `first` on, `out[t]` gets the forecast made before row t."""
    n = returns.shape[1]
    work = np.empty((n, n))
    for t in range(max(len(out), len(returns))):
        parts = _parts(state)
        if first <= t < len(out):
            _forecast(state, parts, out[t])
        if t < len(returns):
            row = _without_stale(returns[t], state.ages, state.still)
            _learn_errors(state, parts, row, work)
            _learn(state, parts, row)


@kernel(inline=True)
def _forecast(state: State, parts: Parts, out: Floats) -> None:
    mix(state.triangles, parts, shares(state.log_weights), out)
    # The market portfolio keeps its variance, and all that is uncorrelated with it is rescaled.
    market = parts.market
    exposures, tilts = multiply(out, market), state.tilt_loadings
    rest, along, tilt = 1.0, 0.0, 0.0
    if state.clock[0] > _SEASONED and state.rest.variances[0] > 0:
        rest = max(state.rest.variances[0], 1 / _LARGEST_CORRECTION)
        along = (1 - rest) / dot(market, exposures, len(out))
        tilt = max(state.tilt[0] - rest, 0.0)
    for i in range(len(out)):
        row, first, second = out[i], along * exposures[i], tilt * tilts[i]
        for j in range(i + 1):
            row[j] = rest * row[j] + first * exposures[j] + second * tilts[j]
    mirror(out)


@kernel
def _without_stale(given: Floats, ages: Floats, still: Floats) -> Floats:
    """Return the row with NaN for each price that is stale, or has yet to move."""
    row = given.copy()
    for i in range(len(row)):
        if row[i] == 0:
            still[i] += 1
            if ages[i] == 0 or still[i] >= STALE_RUN:
                row[i] = np.nan
        elif not np.isnan(row[i]):
            still[i] = 0
    return row


@kernel
def _direction(affinities: Floats, ages: Floats) -> Floats:
    """Return the leading eigenvector of the correlations, with a mean square of one."""
    direction, total, n_seen = np.empty(len(ages)), 0.0, 0
    for i in range(len(direction)):
        direction[i] = affinities[i, 0]
        if ages[i] > 0:
            total, n_seen = total + direction[i] ** 2, n_seen + 1
    for i in range(len(direction) if total > 0 else 0):
        direction[i] *= np.sqrt(n_seen / total)
    return direction


@kernel
def _parts(state: State) -> Parts:
    """Gather the current deviations and loadings.

    A new asset starts at the mean variance of the others, whose weight halves with each row.
    """
    assets, residuals, ages = state.assets, state.residuals, state.ages
    n = len(ages)
    variances, typical, n_seen = np.empty((4, n)), np.zeros(4), 0
    for i in range(n):
        variances[_RESIDUAL, i] = residuals.variances[i]
        variances[_WHOLE, i] = assets.variances[i]
        variances[_RECENT, i] = state.recent[i, 0]
        variances[_LONG_RUN, i] = mean_square(assets, i)
        n_seen += variances[_WHOLE, i] > 0
        for k in range(4):
            typical[k] += variances[k, i]
    deviations, direction = np.empty((DIAGONAL + 1, n)), _direction(state.affinities, ages)
    levels, market = variances[_LONG_RUN], np.zeros(n)
    for i in range(n):
        rows = ages[i] if ages[i] > 0 else state.still[i]
        share = 0.5**rows if rows < 40 else _IDLE
        for k in range(4):
            usual = typical[k] / n_seen if n_seen else 1e-4
            variances[k, i] = np.sqrt((1 - share) * variances[k, i] + share * usual)
        for k in range(DIAGONAL + 1):
            kind = _WHOLE if k == SCALED else _RECENT if k == PLAIN else _RESIDUAL
            deviations[k, i] = variances[kind, i]
        if ages[i] >= _SEASONED:
            market[i] = direction[i] / levels[i]
    return Parts(deviations, levels, direction, market, state.factor.variances[0] + _IDLE)


@kernel(inline=True)
def _learn_errors(state: State, parts: Parts, given: Floats, work: Floats) -> None:
    """Learn the corrections of scale, and every few rows the weights, from the row's error."""
    assets = np.empty(len(given), np.intp)
    row, market, n = np.empty(len(given)), np.empty(len(given)), 0
    for i in range(len(given)):
        if parts.market[i] != 0 and not np.isnan(given[i]):
            assets[n], row[n], market[n] = i, given[i], parts.market[i]
            n += 1
    if n == 0:
        return
    assets, row, market = assets[:n], row[:n], market[:n]
    covariance = mix_some(state.triangles, parts, shares(state.log_weights), assets, work)
    root = factorise(covariance)
    if not len(root):
        return
    state.clock[0] += 1
    # A step costs several factorisations, but a row of many assets also says more.
    gap = min(n // 16 + 1, 21)
    if state.clock[0] % gap == 0:
        age = state.clock[0] + _SEASONED
        log_weights, information = state.log_weights, state.information
        step_weights(log_weights, information, state.triangles, parts, assets, row, root, age, gap)
    if n == 1:
        return
    # The tilt is the part of the minimum-variance portfolio that is uncorrelated with the market.
    tilt, ones = multiply(covariance, market), np.ones(n)
    variance, invested = dot(market, tilt, n), dot(market, ones, n)
    along = dot(market, row, n) ** 2 / variance
    for i in range(n):
        tilt[i] = 1 - tilt[i] * invested / variance
    white_tilt = tilt.copy()
    whiten(root, white_tilt)
    whiten(root, row)
    rest = min(max(dot(row, row, n) - along, 0.0) / (n - 1), _LARGEST_CORRECTION)
    learn(state.rest, np.full(1, np.sqrt(rest)))
    length = np.sqrt(dot(white_tilt, white_tilt, n))
    if length**2 * variance > 1e-6 * invested**2:
        error = min((dot(white_tilt, row, n) / length) ** 2, _LARGEST_CORRECTION)
        _average(state.tilt, _SLOW_DECAY, error)
        for i in range(n):
            state.tilt_loadings[assets[i]] = tilt[i] / length


@kernel(inline=True)
def _learn(state: State, parts: Parts, row: Floats) -> None:
    n, direction = len(row), parts.direction
    learn(state.assets, row)
    relative, levels = np.empty(n), np.empty(n)
    # The factor is the posterior mean of a regression on the direction, so no residual vanishes.
    factor, precision, n_known = 0.0, 1.0, 0
    for i in range(n):
        levels[i] = np.sqrt(mean_square(state.assets, i))
        relative[i] = row[i] / levels[i]
        if np.isfinite(relative[i]):
            factor, precision = factor + direction[i] * relative[i], precision + direction[i] ** 2
            n_known += 1
            _average(state.recent[i], DECAYS[PLAIN], row[i] ** 2)
    if n_known == 0:
        return
    factor /= precision
    residuals = np.empty(n)
    for i in range(n):
        residuals[i] = row[i] - levels[i] * direction[i] * factor
    triangles, affinities, ages = state.triangles, state.affinities, state.ages
    _learn_correlations(triangles, affinities, ages, parts, row, residuals, relative, factor)
    learn(state.residuals, residuals)
    learn(state.factor, np.full(1, factor))
    for i in range(n):
        ages[i] += np.isfinite(row[i] / levels[i])


@kernel(inline=True)
def _average(running: Floats, decay: float, value: float) -> None:
    """Update an exponential average, stored as the mean and its sum of weights."""
    running[1] = decay * running[1] + 1
    running[0] += (value - running[0]) / running[1]


@kernel(inline=True)
def _bounded(value: float) -> float:
    return min(max(value, -_WILDEST), _WILDEST)


@kernel
def _learn_correlations(
    triangles: Floats,
    affinities: Floats,
    ages: Floats,
    parts: Parts,
    row: Floats,
    residuals: Floats,
    relative: Floats,
    factor: float,
) -> None:
    """Update the running correlations. A missing return counts as its factor part plus noise."""
    deviations, levels, direction, _, factor_variance = parts
    n = len(row)
    split, scaled, unexplained = np.zeros(n + 1), np.empty(n), np.zeros(n)
    split[n] = _bounded(factor / np.sqrt(factor_variance))
    known, n_known, scaled_size, common = np.empty(n, np.bool_), 0, 0.0, 0.0
    for i in range(n):
        known[i] = ages[i] >= _STEADY and np.isfinite(relative[i])
        if known[i]:
            split[i] = _bounded(residuals[i] / deviations[DIAGONAL, i])
            scaled[i] = _bounded(row[i] / deviations[SCALED, i])
            n_known, scaled_size = n_known + 1, scaled_size + scaled[i] ** 2
            common += direction[i] * scaled[i]
        else:
            explained = levels[i] * direction[i] * np.sqrt(factor_variance)
            explained /= np.hypot(explained, deviations[DIAGONAL, i])
            scaled[i], unexplained[i] = explained * split[n], 1 - explained**2
            relative[i] = direction[i] * factor
    if n_known == 0:
        return
    split_weight = (1 + _CALM_ROWS) / (dot(split, split, n + 1) / (n_known + 1) + _CALM_ROWS)
    scaled_weight = (1 + _CALM_ROWS) / (scaled_size / n_known + _CALM_ROWS)
    for k in range(SLOW + 1):
        accumulate(triangles[k], DECAYS[k], split_weight, split)
    accumulate(triangles[SCALED], DECAYS[SCALED], scaled_weight, scaled)
    accumulate(triangles[PLAIN], DECAYS[PLAIN], 1.0, relative)
    for i in range(n):
        if known[i]:
            # The prior of zero correlation gets more weight when there are more assets.
            for k in range(SLOW + 1 if ages[i] == _STEADY else 0):
                triangles[k, place(i, i)] += (n_known / 32) ** 2
            _average(affinities[i], _SLOW_DECAY, scaled_weight * scaled[i] * common / n_known)
        else:
            for k in range(SLOW + 1):
                triangles[k, place(i, i)] += split_weight
            triangles[SCALED, place(i, i)] += scaled_weight * unexplained[i]
            triangles[PLAIN, place(i, i)] += (deviations[DIAGONAL, i] / levels[i]) ** 2
