"""What the date says about a row's variance. Days are counted from 1970.

A company reports on a schedule, which its past jumps reveal. The whole market has seasons too, by
weekday, quarter and year. And where one market's holidays are left out, the row after them covers
several days. Two regressions learn how far each of these holds in a given book.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from msbench._arrays import Floats, Mask
from msbench._jit import kernel
from msbench._numerics.cholesky import dot
from msbench.risk.market_risk._gaps import SEASONED

# The days back at which a jump may foretell another, and the feature that each adds to.
# fmt: off
_LAGS = np.array([
    (91, 1), (182, 2), (273, 3), (364, 4),
    (90, 5), (92, 5), (181, 5), (183, 5), (272, 5), (274, 5), (363, 6), (365, 6),
    (357, 7), (371, 7), (84, 8), (98, 8), (175, 8), (189, 8), (266, 8), (280, 8),
])
# fmt: on
_JUMP_FEATURES, _DAYS_KEPT = 9, 372  # the first feature is a constant
_YEARLY_DECAY = 0.5  # of a jump's weight
_FORESEEN = 60  # the rows ahead for which every lag is past
# In mean sizes of a surprise: a jump, the most that counts in a mean, and in a regression.
_JUMP, _LARGE, _WILDEST = 2.5, 5.0, 12.0
_SIZE_DECAY = 0.5 ** (1 / 60)

# A day has a slot in each of four cycles: 7, 91 and 364 days, and the calendar year.
_SLOTS = 7 + 91 + 364 + 366
_LEAST_RATES = np.array([0.01, 0.2, 0.2, 0.2])
_SEASON_FEATURES = 6  # a constant, the four cycles, and the log of the days covered
_LEVEL, _CLOSED, _COUNT = range(3)
_TARGET, _SCORES, _SLOPES = range(-3, 0)
_EVE, _PACE, _MEAN_SEASON = range(3)


class Calendar(NamedTuple):
    sizes: Floats  # each asset's mean size of surprise, and its sum of weights
    jumps: Floats  # days by assets; each day also holds those of earlier years, decayed
    cycles: Floats  # for each slot: its mean log variance, its share of days closed, its days
    # For each regression: the sums of products of its features, those with its target, the sums of
    # its squared scores, and its slopes.
    jump_fit: Floats
    season_fit: Floats
    pending: Floats  # each asset's last features, target and weight, kept until its price is sure
    clock: Floats  # the last day, the recent log variance of surprises, and the mean season


def start(n_assets: int) -> Calendar:
    return Calendar(
        np.zeros((2, n_assets)),
        np.zeros((_DAYS_KEPT, n_assets)),
        np.zeros((3, _SLOTS)),
        np.zeros((_JUMP_FEATURES + 3, _JUMP_FEATURES)),
        np.zeros((_SEASON_FEATURES + 3, _SEASON_FEATURES)),
        np.zeros((n_assets, _JUMP_FEATURES + 2)),
        np.array([-1e9, 0, 1]),
    )


def refit(calendar: Calendar, decay: float) -> None:
    """Solve both regressions, and let their evidence fade.

    No slope is negative, and each gives up a standard error or so, as in a lasso. A book without
    a calendar then keeps slopes of zero.
    """
    for fit, penalty in ((calendar.jump_fit, 1.2), (calendar.season_fit, 0.6)):
        if fit[0, 0] > 100:
            errors = np.sqrt(fit[_SCORES])
            errors[0] = 0
            root = np.linalg.cholesky(fit[:_TARGET] + 3 * np.eye(len(errors)))
            fit[_SLOPES] = nnls(root.T, np.linalg.solve(root, fit[_TARGET] - penalty * errors))[0]
        fit[:_SLOPES] *= decay


@kernel
def _slots(day: int) -> tuple[int, int, int, int]:
    in_four_years = (day + 671) % 1461  # from 1 March of a leap year
    date = in_four_years - 365 * min(in_four_years // 365, 3)
    return day % 7, 7 + day % 91, 98 + day % 364, 462 + date


@kernel
def _next_day(cycles: Floats, eve: int) -> int:
    """Return the next day of the week on which there usually is a row."""
    day = eve + 1
    while day < eve + 7 and cycles[_CLOSED, day % 7] > 0.5:
        day += 1
    return day


@kernel
def _expected_span(cycles: Floats, day: int) -> float:
    """Return the days that a row due on this day will cover, going by past holidays."""
    span = closed = 1.0
    for _ in range(10):
        slots = _slots(day)
        closed *= (cycles[_CLOSED, slots[2]] + cycles[_CLOSED, slots[3]]) / 2
        span, day = span + closed, _next_day(cycles, day)
    return span


@kernel
def _season(calendar: Calendar, day: int, span: float) -> float:
    exponent = calendar.season_fit[_SLOPES, -1] * np.log(span)
    for k, slot in enumerate(_slots(day)):
        exponent += calendar.season_fit[_SLOPES, 1 + k] * calendar.cycles[_LEVEL, slot]
    return np.exp(exponent)


@kernel
def foresee(calendar: Calendar, horizon: int, extra: Floats) -> float:
    """Return the mean season of the next rows, which multiplies their variance.

    `extra` gains the variance of each asset's scheduled jumps, for a mean row.
    """
    sizes, jumps, cycles, fit, _, _, clock = calendar
    if cycles[_COUNT, int(clock[_EVE]) % 7] == 0:
        return 1.0
    day, rows = _next_day(cycles, int(clock[_EVE])), min(horizon, _FORESEEN)
    season = _season(calendar, day, _expected_span(cycles, day))
    for _row in range(rows):
        for k in range(len(_LAGS)):
            slope = fit[_SLOPES, _LAGS[k, 1]]
            if slope > 0:
                weight, past = slope * np.exp(clock[_PACE]) / rows, (day - _LAGS[k, 0]) % _DAYS_KEPT
                for i in range(len(extra)):
                    extra[i] += weight * jumps[past, i] * sizes[0, i] ** 2
        day = _next_day(cycles, day)
    return (season + (horizon - 1) * clock[_MEAN_SEASON]) / horizon


class Day(NamedTuple):
    eve: int
    span: float  # the usual days that its row covers; zero unless it has a new date
    season: float
    features: Floats  # by assets
    multiples: Floats  # each asset's variance of surprise, over that with nothing scheduled


@kernel
def open_day(calendar: Calendar, date: float) -> Day:
    """Move on to a row's date, which may be NaN."""
    _, jumps, cycles, fit, _, _, clock = calendar
    n, eve = jumps.shape[1], int(clock[_EVE])
    features, multiples = np.zeros((n, _JUMP_FEATURES)), np.ones(n)
    if not date > eve:
        return Day(eve, 0.0, 1.0, features, multiples)
    today, span = int(date), 1.0
    for day in range(eve + 1 if today - eve < _DAYS_KEPT else today, today + 1):
        usual = cycles[_CLOSED, day % 7] <= 0.5
        span += usual and day < today
        for k, slot in enumerate(_slots(day)):
            if usual or k == 0:
                cycles[_COUNT, slot] += 1
                rate = max(1 / (cycles[_COUNT, slot] + (k > 0)), _LEAST_RATES[k])
                cycles[_CLOSED, slot] += rate * ((day < today) - cycles[_CLOSED, slot])
        for i in range(n):
            jumps[day % _DAYS_KEPT, i] = _YEARLY_DECAY * jumps[(day - 364) % _DAYS_KEPT, i]
    for k in range(len(_LAGS)):
        past, feature = (today - _LAGS[k, 0]) % _DAYS_KEPT, _LAGS[k, 1]
        slope = fit[_SLOPES, feature] / fit[_SLOPES, 0] if fit[_SLOPES, 0] else 0.0
        for i in range(n):
            features[i, feature] += jumps[past, i]
            multiples[i] += slope * jumps[past, i]
    clock[_EVE] = date
    return Day(eve, span, _season(calendar, today, span), features, multiples)


@kernel
def close_day(calendar: Calendar, day: Day, surprises: Floats, sure: Mask) -> None:
    """Learn from a row's surprises, which have lost their season. NaN is none.

    One that is not `sure` may be a wrong price, so it says nothing of the whole market's season.
    """
    means, jumps, cycles, jump_fit, season_fit, pending, clock = calendar
    if day.span == 0:
        return
    n, today, pace = len(surprises), int(clock[_EVE]), np.exp(clock[_PACE] / 2)
    sizes, counted, total, n_known = np.full(n, np.nan), np.empty(n), 0.0, 0
    for i in range(n):
        size = abs(surprises[i]) / np.sqrt(day.multiples[i])
        if size > 0 and means[1, i] >= SEASONED:
            sizes[i] = abs(surprises[i]) / means[0, i]
            counted[i] = min(size / means[0, i], _LARGE) if sure[i] else pace
            total, n_known = total + counted[i], n_known + 1
            size = min(size, _LARGE * means[0, i])
        if size > 0:
            means[1, i] = _SIZE_DECAY * means[1, i] + 1
            means[0, i] += (size - means[0, i]) / means[1, i]
    if n_known == 0:
        return
    # Half an asset of the usual size steadies a small book, and no day counts as nearly closed.
    level = 2 * np.log(max((total / pace + 0.5) / (n_known + 0.5), 1 / 3))
    clock[_PACE] += 0.1 * level * n_known / (n_known + 5)
    clock[_MEAN_SEASON] += 0.005 * (day.season - clock[_MEAN_SEASON])
    level += np.log(day.season)
    values = np.empty(_SEASON_FEATURES)
    values[0], values[-1] = 1, np.log(day.span)
    unexplained = level - season_fit[_SLOPES, -1] * values[-1]
    for k, slot in enumerate(_slots(today)):
        values[1 + k] = cycles[_LEVEL, slot]
        rate = max(1 / (cycles[_COUNT, slot] + 3), _LEAST_RATES[k])
        cycles[_LEVEL, slot] += rate * (unexplained - values[1 + k])
    # The target is raised by one, as no slope may be negative, not even the constant's.
    _observe(season_fit, values, level + 1, 1.0)
    for i in range(n):
        if sizes[i] > 0:
            _observe(jump_fit, pending[i, :-2], pending[i, -2], pending[i, -1])
            for k in range(_JUMP_FEATURES):
                pending[i, k] = day.features[i, k] if k else 1
            pending[i, -2] = min(sizes[i] / pace, _WILDEST) ** 2
            pending[i, -1] = 1 / day.multiples[i] ** 2
            # On a day when everything jumps, no company's news stands out.
            others = max((total - counted[i] + 1) / n_known, 1.0)
            if sizes[i] > _JUMP * others:
                jumps[today % _DAYS_KEPT, i] += min(sizes[i] / others - _JUMP, 8.0) / 3


@kernel(inline=True)
def forget_jump(calendar: Calendar, day: int, asset: int) -> None:
    calendar.jumps[day % _DAYS_KEPT, asset] = calendar.pending[asset, -1] = 0


@kernel(inline=True)
def _observe(fit: Floats, values: Floats, target: float, weight: float) -> None:
    """Add to a regression's sums. Only the lower triangle of the products is kept."""
    error = target - dot(fit[_SLOPES], values, len(values))
    for a in range(len(values)):
        if values[a] != 0:
            fit[_TARGET, a] += weight * values[a] * target
            fit[_SCORES, a] += (weight * values[a] * error) ** 2
            for b in range(a + 1):
                fit[a, b] += weight * values[a] * values[b]
