"""Turns returns into the well-behaved series that the mixture forecasts.

Each row is completed, and loses its season and what the row before foretold. Directions in which
the innovations hardly move are stretched, and scheduled jumps are scaled down. The series are then
the assets themselves or, in a large book, factor portfolios. `_structure.py` estimates these maps.
"""

from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats, Integers, Mask
from msbench._jit import kernel
from msbench._numerics.cholesky import dot
from msbench.risk.market_risk._calendar import Calendar, close_day, foresee, forget_jump, open_day
from msbench.risk.market_risk._gaps import LOOSE, Assets, complete, expect, stand_in

_LARGEST_SCORE = 8.0  # in deviations, so that a hedge that breaks is not magnified
# A stretch slackens as the recent mean square of its scores passes the first number.
_BREAKING, _STRAIN_RATE = 2.0, 0.1
GAIN, LOSS, STRAIN = range(3)
PLAIN, EVEN, LAGGED, LONG_RUN = range(4)
ROWS, _PACE, AGE = range(3)
_BEFORE, _DRIFT, _SIZE, SUM = range(4)


class Structure(NamedTuple):
    """Slow moments of the series, and the maps that were last estimated from them."""

    # Sums of products: of the rows; of rows scaled to one size; of those with the row before.
    # Then the long-run covariance.
    moments: Floats
    trust: Floats  # how far each series' long run is known, from 0 to 1
    last: Floats  # the last row, scaled; the drift that it foretells; mean sizes; sums
    counts: Floats  # the weight of each asset's returns in the moments
    since: Floats  # for each asset, the sum of the series since its last price
    errors: Floats  # for each asset, the sum of its surprises times the series
    axes: Floats  # with `terms`, the inverse covariance before the stretch and after it
    terms: Floats
    lag: Floats  # the drift is lag[0].T @ lag[1] @ row
    # Each narrow direction's move of one deviation, and the portfolio that scores it.
    stretch: Floats
    tension: Floats  # for each: the multiple added; that to undo; its scores' recent mean square
    factors: Floats  # portfolios and loadings, both factors by assets; none in a small book
    clock: Floats  # the weight of all rows, their recent size, and their number


class Outlook(NamedTuple):
    """What is known before each row, beside the mixture's forecast."""

    seasons: Floats  # rows by horizons
    extra: Floats  # the variance of jumps in a mean row, as rows by horizons by assets
    drifts: Floats  # rows by series
    losses: Floats  # the share of each stretched direction that is to be undone, by rows


class Innovations(NamedTuple):
    rows: Floats  # by assets, with NaN where there is none
    calmed: Floats  # the same, without the surprises that are in doubt
    doubts: Mask  # the rows that put a price in doubt
    undone: Mask  # and those that undo one


@kernel
def innovate(
    assets: Assets,
    calendar: Calendar,
    structure: Structure,
    returns: Floats,
    dates: Floats,
    horizons: Integers,
    outlook: Outlook,
) -> Innovations:
    """Fill in `outlook`, and return the assets' innovations."""
    n, clock = returns.shape[1], structure.clock
    foretold, loadings = structure.last[_DRIFT], structure.factors[1]
    innovations, scales, row = np.empty(returns.shape), np.empty(n), np.empty(n)
    calmed, gains = np.empty(returns.shape), np.empty(len(structure.tension))
    doubts, undone = np.zeros(len(returns), np.bool_), np.zeros(len(returns), np.bool_)
    for t in range(len(outlook.drifts)):
        for k in range(len(foretold)):
            outlook.drifts[t, k] = foretold[k]
        for k, tension in enumerate(structure.tension):
            slack = np.sqrt(max(tension[STRAIN] / _BREAKING, 1.0))
            gains[k] = tension[GAIN] / slack
            outlook.losses[t, k] = tension[LOSS] / (slack + tension[LOSS])
        for k, horizon in enumerate(horizons):
            outlook.seasons[t, k] = foresee(calendar, horizon, outlook.extra[t, k])
        if t == len(returns):
            break
        day, doubted = open_day(calendar, dates[t]), np.empty(n, np.bool_)
        for i in range(n):
            scales[i], doubted[i] = np.sqrt(day.season * day.multiples[i]), assets[i].doubted != 0
        drift = foretold @ loadings if len(loadings) else foretold
        axes, terms, shrink = structure.axes, structure.terms, 1 / np.sqrt(day.season)
        expected, surprises, spans = complete(assets, axes, terms, returns[t], drift, scales)
        out, absent, priced = innovations[t], np.zeros(n), np.empty(n, np.bool_)
        for i in range(n):
            surprises[i] *= shrink
            row[i] = out[i] = shrink * (expected[i] - drift[i]) + surprises[i]
            priced[i] = spans[i] > 0
            doubts[t] |= priced[i] and assets[i].doubted != 0
            if doubted[i] and spans[i] > 1:
                undone[t] = True
                forget_jump(calendar, day.eve, i)
            if not priced[i]:
                absent[i] = stand_in(assets[i], int(clock[AGE]))
                out[i] += 0 if np.isnan(absent[i]) else absent[i]
        # The stretch sees only a capped surprise, as it would pass a wild one on to other assets.
        excess, sure = np.zeros(n), priced.copy()
        for i in range(n):
            calmed[t, i] = out[i]
            if priced[i] and assets[i].doubted:
                whole, sure[i] = (returns[t, i] - assets[i].owed) / np.sqrt(assets[i].waits), False
                excess[i], calmed[t, i] = shrink * whole - surprises[i], out[i] - surprises[i]
        _add(structure.stretch, gains, out.copy(), clock[_PACE], out)
        if doubts[t]:
            _add(structure.stretch, gains, calmed[t].copy(), clock[_PACE], calmed[t])
        news = expect(axes, terms[LOOSE], out, sure) if day.span else np.zeros(n)
        for i in range(n):
            own = out[i] + excess[i] - news[i]
            out[i] += excess[i] + own * (1 / np.sqrt(day.multiples[i]) - 1)
            news[i] = own if priced[i] and returns[t, i] != 0 else np.nan  # Zero may be a holiday.
            calmed[t, i] = np.nan if np.isnan(absent[i]) else calmed[t, i]
        close_day(calendar, day, news, sure)
        closed = not priced.any()
        for i in range(n):
            if closed or np.isnan(absent[i]):
                # The mixture tells an idle asset from one that has yet to list by its zeros.
                out[i] = 0 if returns[t, i] == 0 and assets[i].last_span == 0 else np.nan
        _learn(structure, assets, row, surprises, spans)
    return Innovations(innovations, calmed, doubts, undone)


@kernel(inline=True)
def _add(factors: Floats, gains: Floats, row: Floats, pace: float, out: Floats) -> None:
    """Add factors[0].T * gains @ factors[1] @ row, with bounded scores. Rows in use come first."""
    bound = _LARGEST_SCORE * np.sqrt(pace)
    for k in range(factors.shape[1]):
        score = gains[k] * min(max(dot(factors[1, k], row, len(row)), -bound), bound)
        if score == 0:
            break
        for i in range(len(row)):
            out[i] += score * factors[0, k, i]


@kernel
def _learn(
    structure: Structure, assets: Assets, row: Floats, surprises: Floats, spans: Floats
) -> None:
    """Add a row of innovations to the moments, and foretell the next."""
    moments, _, last, counts, since, errors, _, _, lag, stretch, tension, factors, clock = structure
    by_factors, pace = factors.shape[1] > 0, clock[_PACE]
    series, drift, sizes = factors[0] @ row if by_factors else row, last[_DRIFT], last[_SIZE]
    size, n_moving = 0.0, 0
    for k in range(len(series)):
        if series[k] != 0:
            sizes[k] += (abs(series[k]) - sizes[k]) * (0.01 if sizes[k] else 1)
            size, n_moving = size + (series[k] / sizes[k]) ** 2 / 1.9, n_moving + 1
    clock[AGE] += 1
    if n_moving:
        clock[ROWS] += 1
        clock[_PACE] += 0.2 * (size / n_moving - pace)
    # Each row is scaled by its own and recent sizes, so that no crisis decides the structure.
    scale = 1 / np.sqrt(clock[_PACE])
    for a in range(len(series)):
        plain, even, lagged = series[a], scale**2 * series[a], scale * (series[a] + drift[a])
        for b in range(len(series)):
            moments[PLAIN, a, b] += plain * series[b]
            moments[EVEN, a, b] += even * series[b]
            moments[LAGGED, a, b] += lagged * last[_BEFORE, b]
    for k in range(len(series)):
        last[SUM, k] += scale * (series[k] + drift[k])
        last[_BEFORE, k], drift[k] = scale * series[k], 0
    _add(lag, np.ones(lag.shape[1]), series, pace, drift)
    for k in range(len(tension)):
        score = scale * dot(stretch[1, k], series, len(series)) if tension[k, GAIN] else 0.0
        tension[k, STRAIN] += _STRAIN_RATE * (score**2 - tension[k, STRAIN])

    # Each surprise is set against the series' moves over the same rows, without their surprises.
    for i in range(0 if by_factors else len(row)):
        series[i] -= surprises[i] if spans[i] > 1 else 0
    for i in range(len(row)):
        counts[i] += spans[i] > 0
        if spans[i] and (by_factors or counts[i] < 0.9 * clock[ROWS]):
            error = scale * surprises[i] / np.sqrt(spans[i])
            for k in range(len(series)):
                errors[i, k] += error * (scale * series[k] + (spans[i] > 1) * since[i, k])
            if spans[i] == 1 and not by_factors:
                errors[i, i] -= error * scale * surprises[i]
        for k in range(len(series) if assets[i].waits or assets[i].last_span > 1 else 0):
            since[i, k] = since[i, k] + scale * series[k] if assets[i].waits else 0
