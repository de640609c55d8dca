"""Dynamic conditional correlation (Engle 2002) for large panels (Engle, Ledoit and Wolf 2019).

The margins are GJR-GARCH, the long-run correlation is shrunk nonlinearly, and the two parameters of
the correlations maximise their joint likelihood. The usual likelihood of pairs is cheaper, but it
picks rates that are too fast for a whole matrix, and forecasts far worse.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench._numerics.cholesky import dot, factorise, whiten
from msbench._parameters import Count
from msbench.risk.ewma import rescale
from msbench.risk.forecaster import Forecaster
from msbench.risk.volatility import GJR

# To bound its cost, the likelihood takes at most this many assets, and skips rows as they grow.
_MOST_ASSETS, _ASSETS_PER_SKIP = 100, 8
_SMALLEST_EIGENVALUE = 1e-8  # a floor, since a duplicate asset gives an eigenvalue of zero


class _FittedDCC(NamedTuple):
    margins: GJR
    variances: Floats
    target: Floats
    products: Floats
    rates: Floats  # the weight of the last row's products, and that of the running ones


class DCC(Forecaster):
    """Dynamic conditional correlation, refitted now and then and filtered in between.

    It keeps its window of returns, so it cannot be saved.

    Parameters
    ----------
    window : int
        The most rows that a fit uses.
    refit : int
        The rows between fits. Until that row, it is fitted whenever the number of rows doubles.
    """

    name = "dcc"
    saveable = False

    def __init__(self, window: Count = 2000, refit: Count = 125) -> None:
        self.window = window
        self.refit = refit

    @property
    def rates_(self) -> Floats:
        """Engle's a and b, the weights of the last row's products and of the running ones."""
        self._require_fitted()
        return self._state.rates.copy()

    def _start(self, n_assets: int) -> _FittedDCC:
        self._history = np.empty((0, n_assets))
        return _fit(np.zeros((1, n_assets)))

    def _advance(self, returns: Floats, days: Floats, horizons: Integers, out: Floats) -> None:
        history = np.concatenate([self._history, returns])
        seen = self.n_rows_ + 1 + np.arange(len(returns))
        due = np.where(seen < self.refit, seen & (seen - 1) == 0, seen % self.refit == 0)
        stops = np.flatnonzero(due) + 1
        first = 0
        # A fit depends on its window alone, so without forecasts only the last is needed.
        for stop in stops if len(horizons) else stops[-1:]:
            if len(horizons):
                self._filter(returns[first:stop], horizons, out[first:stop])
            self._state, first = _fit(history[: len(self._history) + stop][-self.window :]), stop
        self._filter(returns[first:], horizons, out[first:])
        self._history = history[-self.window :].copy()

    def _filter(self, returns: Floats, horizons: Integers, out: Floats) -> None:
        margins, variances, target, products, rates = self._state
        path = margins.filter(returns, variances)
        variances[:] = path[-1]
        totals = margins.forecast(path[:, None], horizons[:, None])
        # The mean share of today's correlation that is left over each horizon.
        lasting = (1 - rates.sum() ** horizons) / (1 - rates.sum()) / horizons
        _filter(target, products, rates, _standardise(returns, path[:-1]), totals, lasting, out)


def _standardise(returns: Floats, variances: Floats) -> Floats:
    known = (variances > 0) & ~np.isnan(returns)
    return np.divide(returns, np.sqrt(variances), out=np.zeros(returns.shape), where=known)


def _fit(returns: Floats) -> _FittedDCC:
    margins = GJR.fit(returns)
    variances = margins.filter(returns)
    scaled = _standardise(returns, variances[:-1])
    target, moved = np.eye(returns.shape[1]), margins.level > 0
    rates = np.zeros(2)
    if moved.sum() > 1:
        series = np.ascontiguousarray(scaled.T[moved])
        series /= np.sqrt(np.mean(series**2, axis=1, keepdims=True))
        sample = series @ series.T / len(returns)
        shrunk = shrink_nonlinearly(sample, len(returns))
        scale = shrunk.diagonal() ** -0.5
        target[np.ix_(moved, moved)] = (shrunk + shrunk.T) / 2 * np.outer(scale, scale)
        rates = _fit_rates(series, target[np.ix_(moved, moved)])
    news, memory = rates
    weighted = scaled * np.sqrt(news * memory ** np.arange(len(returns))[::-1, None])
    share = 1 - news * (1 - memory ** len(returns)) / (1 - memory)
    return _FittedDCC(
        margins, variances[-1].copy(), target, share * target + weighted.T @ weighted, rates
    )


def shrink_nonlinearly(sample: Floats, n_rows: int) -> Floats:
    """Shrink a sample covariance's eigenvalues by Ledoit and Wolf's quadratic-inverse formula."""
    values, vectors = np.linalg.eigh(sample)
    n, ratio = len(values), len(values) / n_rows
    inverse = 1 / np.maximum(values[-min(n, n_rows) :], _SMALLEST_EIGENVALUE * values.mean())
    width = (min(ratio, 1 / ratio) ** 2 / n) ** 0.35
    apart = inverse - inverse[:, None]
    density = inverse / (apart**2 + (width * inverse) ** 2)
    real, imaginary = (density * apart).mean(axis=1), (density * width * inverse).mean(axis=1)
    if n <= n_rows:
        shrunk = 1 / (inverse * ((1 - ratio + ratio * real) ** 2 + (ratio * imaginary) ** 2))
    else:
        null = np.full(n - n_rows, 1 / ((ratio - 1) * inverse.mean()))
        shrunk = np.concatenate([null, 1 / (inverse * (real**2 + imaginary**2))])
    return (vectors * (shrunk * values.sum() / shrunk.sum())) @ vectors.T


def _fit_rates(series: Floats, target: Floats) -> Floats:
    """Search over the logs of the news rate and of the rate of reversion to the target."""
    some = np.linspace(0, len(series) - 1, min(len(series), _MOST_ASSETS)).astype(int)
    rows, target = np.ascontiguousarray(series[some].T), target[np.ix_(some, some)]
    stride = len(some) // _ASSETS_PER_SKIP + 1
    start = np.log([0.05 / np.sqrt(len(some)), 0.01])
    best = minimize(
        lambda logs: _loss(rows, target, stride, *np.exp(logs)),
        start,
        method="Nelder-Mead",
        bounds=np.log([(1e-4, 0.3), (1e-3, 0.5)]),
        options={"initial_simplex": start + np.eye(3, 2), "xatol": 0.2, "fatol": 0.5},
    )
    news, reversion = np.exp(best.x)
    return np.array([news, 1 - news - reversion])


@kernel(reorder=True)
def _loss(rows: Floats, target: Floats, stride: int, news: float, reversion: float) -> float:
    """Return minus twice the log-likelihood of the correlations, on every `stride`-th row."""
    n, memory = len(target), 1 - news - reversion
    products, white, loss = target.copy(), np.empty(n), 0.0
    for t in range(len(rows)):
        row = rows[t]
        if t % stride == 0:
            root = factorise(products)
            if not len(root):
                return 1e300
            for i in range(n):
                white[i] = row[i] * np.sqrt(products[i, i])
                loss += np.log(root[i, i] ** 2 / products[i, i])
            whiten(root, white)
            loss += dot(white, white, n)
        _learn(target, products, news, memory, row)
    return loss


@kernel(inline=True)
def _learn(target: Floats, products: Floats, news: float, memory: float, row: Floats) -> None:
    for i in range(len(row)):
        for j in range(len(row)):
            fresh = (1 - news - memory) * target[i, j] + news * (row[i] * row[j])
            products[i, j] = fresh + memory * products[i, j]


@kernel
def _filter(
    target: Floats,
    products: Floats,
    rates: Floats,
    scaled: Floats,
    totals: Floats,
    lasting: Floats,
    out: Floats,
) -> None:
    for t in range(len(out)):
        for k in range(len(lasting)):
            forecast, deviations = out[t, k], np.sqrt(totals[t, k])
            rescale(products, totals[t, k], forecast)
            for i in range(len(target)):
                for j in range(len(target)):
                    long_run = target[i, j] * (deviations[i] * deviations[j])
                    forecast[i, j] = lasting[k] * forecast[i, j] + (1 - lasting[k]) * long_run
        if t < len(scaled):
            _learn(target, products, rates[0], rates[1], scaled[t])
