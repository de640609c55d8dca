"""The default forecaster. docs/methods/market-risk.md gives the method.

`_innovations` turns returns into well-behaved series, `_models` forecasts the next row of those,
and `_forecasts` turns that back into the covariance of summed returns.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from msbench._arrays import Floats, Integers
from msbench.risk.ewma import rescale
from msbench.risk.forecaster import Forecaster
from msbench.risk.market_risk import _calendar, _experts, _models, _structure
from msbench.risk.market_risk._forecasts import Factored, factored, long_run_share, of_series
from msbench.risk.market_risk._gaps import ASSET
from msbench.risk.market_risk._innovations import (
    AGE,
    EVEN,
    LONG_RUN,
    PLAIN,
    ROWS,
    Outlook,
    innovate,
)
from msbench.risk.market_risk._log_linear import mean_square, with_pending

# A book of more assets than this is forecast through factors. The S&P 500 and its funds are not.
_LARGEST_DENSE, _FACTORS = 600, 50
_LONGEST_BLOCK = 64  # rows between refits of the slow maps
_MEMORY, _OPTIMISM_MEMORY = 2000, 250  # half-lives, in rows
_WILDEST = 20.0  # the largest squared error that counts, in variances


class State(NamedTuple):
    gaps: Floats  # a row of the fields of `ASSET` for each asset
    calendar: _calendar.Calendar
    structure: _structure.Structure
    models: _models.Models
    backup: _models.Models  # as they were before the last price that was in doubt
    calmed: Floats  # that price's row, and which of its values are known
    # A large book's minimum-variance weights at the last refit. Then the sum of such books' squared
    # errors over their forecasts, the rows in that sum, and the mean at the last refit.
    least: Floats
    optimism: Floats


class MarketRisk(Forecaster):
    """A covariance forecast with nothing to tune, for one asset or thousands.

    It forecasts the volatility of the market and of each asset from their own past, mixes
    correlations of several memories, and corrects the result by its own past errors. It allows for
    hedges, missing and wrong prices, and markets that close at different times. Given dates, it
    also foresees earnings days and holidays. All of that is learnt row by row. The forecast is
    always positive definite, and reverts to the long run as the horizon grows.

    Examples
    --------
    >>> returns = np.random.default_rng(0).normal(0, 0.01, (300, 3))
    >>> model = MarketRisk().fit(returns)
    >>> np.sqrt(model.forecast(horizon=100).diagonal()).round(1)
    array([0.1, 0.1, 0.1])
    """

    name = "market-risk"
    bridges_gaps = True

    def __init__(self) -> None:
        """Take no parameters. Without this, the base's `__new__` would let any through."""

    @property
    def expert_weights_(self) -> dict[str, float]:
        """The share of each part in the forecast for the next row."""
        self._require_fitted()
        names = ("fast", "medium", "slow", "scaled", "plain", "diagonal")
        weights = _experts.shares(self._state.models.mixture.log_weights)
        return dict(zip(names, weights.tolist(), strict=True))

    def variances(
        self, X: Any, horizons: Sequence[int]
    ) -> Iterator[tuple[slice, Callable[[Floats], Floats]]]:
        self._require_fitted()
        if not self._state.least.size:
            yield from super().variances(X, horizons)
            return
        returns, days, steps = self._next(X, horizons)
        for rows, found in _blocks(self._state, returns, days, steps, len(returns)):
            self.n_rows_ += len(returns[rows])
            yield rows, found.variances

    def _start(self, n_assets: int) -> State:
        return _start(n_assets, _FACTORS if n_assets > _LARGEST_DENSE else 0)

    def _advance(self, returns: Floats, days: Floats, horizons: Integers, out: Floats) -> None:
        for rows, found in _blocks(self._state, returns, days, horizons, len(out)):
            if len(horizons):
                out[rows] = np.asarray(found)

    def _restore(self, n_assets: int, arrays: Mapping[str, Any]) -> State:
        if "triangles" not in arrays:
            dense = not np.size(arrays["least"])
            return self._filled(_start(n_assets, 0 if dense else _FACTORS), arrays)
        # Format 2 has only the mixture. Its correlations stand in for a year of the slow moments.
        state = _start(n_assets, 0)
        pooled = {name: with_pending(arrays[name]) for name in arrays if name.endswith(".pooled")}
        mixture = self._filled(state.models.mixture, {**arrays, **pooled})
        structure = state.structure
        ((_, found),) = _blocks(state, np.empty((0, n_assets)), np.empty(0), np.ones(1, int), 1)
        variances = np.array([mean_square(mixture.assets, i) for i in range(n_assets)])
        rescale(found[0, 0], variances, structure.moments[LONG_RUN])
        structure.clock[[ROWS, AGE]] = rows = int(min(mixture.ages.max(), 250))
        structure.moments[[PLAIN, EVEN]] = rows * structure.moments[LONG_RUN]
        structure.counts[:], structure.trust[:] = rows * (mixture.ages > 0), mixture.ages > 0
        return state


def _start(n_assets: int, n_factors: int) -> State:
    return State(
        np.zeros(n_assets, ASSET).view(float).reshape(n_assets, -1),
        _calendar.start(n_assets),
        _structure.start(n_assets, n_factors),
        _models.start(n_assets, n_factors),
        _models.start(n_assets, n_factors),
        np.zeros((2, n_assets)),
        np.zeros(n_assets if n_factors else 0),
        np.array([50.0, 50.0, 1.0]),
    )


def _blocks(
    state: State, returns: Floats, days: Floats, horizons: Integers, n_forecasts: int
) -> Iterator[tuple[slice, Any]]:
    """Learn the rows. Yield each block between two refits, with the forecasts before its rows."""
    assets, structure, first = state.gaps.view(ASSET)[:, 0], state.structure, 0
    while first < n_forecasts:
        # The maps change fastest while they are young.
        age = int(structure.clock[AGE])
        gap = min(2 ** max(age.bit_length() - 2, 2), _LONGEST_BLOCK)
        left = gap - age % gap
        rows = slice(first, min(first := first + left, n_forecasts))
        shape = rows.stop - rows.start, len(horizons), len(assets)
        drifts, losses = (
            np.empty((shape[0], len(x))) for x in (structure.trust, structure.tension)
        )
        outlook = Outlook(np.empty(shape[:2]), np.zeros(shape), drifts, losses)
        innovations = innovate(
            assets, state.calendar, structure, returns[rows], days[rows], horizons, outlook
        )
        wanted = shape[0] if len(horizons) or state.least.size else 0
        common, residual = _models.follow(
            state.models, state.backup, state.calmed, structure.factors, innovations, wanted
        )
        if not assets["doubted"].any():
            state.calmed[...] = 0  # A saved model keeps no row that it does not need.
        found: Any = of_series(structure, common, outlook, horizons) if len(horizons) else None
        if state.least.size:
            now = factored(structure, common[:, None], residual[:, :1], np.zeros((shape[0], 1)))
            least = _track_optimism(state, now, innovations.rows)
            if len(horizons):
                found = _of_assets(state, found, residual, least, outlook, horizons)
        if first <= len(returns):
            if state.least.size:
                state.least[:] = Factored(now.factors, *(x[-1:] for x in now[1:])).least_variance()
                state.optimism[2] = state.optimism[0] / state.optimism[1]
                state.optimism[:2] *= 0.5 ** (gap / _OPTIMISM_MEMORY)
            # Young factors are poor, so they must soon be forgotten.
            memory = min(_MEMORY, age + left) / 2 if state.least.size else _MEMORY
            _structure.refit(structure, assets, 0.5 ** (gap / memory))
            _calendar.refit(state.calendar, 0.5 ** (gap / _MEMORY))
        yield rows, found


def _track_optimism(state: State, forecasts: Factored, innovations: Floats) -> Floats:
    """Learn how far the minimum-variance book's risk is understated, and return its variances.

    An optimiser favours the errors in the loadings, and a large book has many.
    """
    weights = np.broadcast_to(state.least, (len(forecasts.floor), 1, len(state.least)))
    variances = forecasts.variances(weights)[:, 0, 0]
    for row, variance in zip(np.nan_to_num(innovations), variances, strict=False):
        if variance > 0:
            state.optimism[:2] += min((row @ state.least) ** 2 / variance, _WILDEST), 1
    return variances


def _of_assets(
    state: State,
    common: Floats,
    residual: Floats,
    least: Floats,
    outlook: Outlook,
    horizons: Integers,
) -> Factored:
    """Return a large book's forecasts, from those of its factors and of its next residuals."""
    shares = np.array([[long_run_share(horizon, 1.0)] for horizon in horizons])
    rows = horizons * outlook.seasons
    residual = (1 - shares) * (residual[:, :1] + outlook.extra) + shares * residual[:, 1:]
    floor = max(state.optimism[2] - 1, 0) * least[:, None] * rows
    return factored(state.structure, common, rows[..., None] * residual, floor)
