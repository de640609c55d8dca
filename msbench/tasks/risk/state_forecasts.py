"""The one rule by which any method of states becomes a forecaster of covariance.

States are asked to add to a good forecast that has none, which is MarketRisk's. It is mixed with
two forecasts from the states: their own covariances, and the covariances that they give to returns
in units of MarketRisk's volatilities. The weights are learnt from earlier forecasts' errors.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from msbench._arrays import Floats
from msbench._clock import charged
from msbench._options import STATE_METHOD
from msbench._options import STATES as DEFAULT_STATES
from msbench._parameters import Auto, Count
from msbench.data.cleaning import clean_causally
from msbench.engine.task import EvaluationScheme
from msbench.portfolio.weights import shrunk_moments, state_moments
from msbench.risk import MarketRisk
from msbench.tasks._methods import check_method
from msbench.tasks.states import TASK as STATES
from msbench.tasks.states import StatesInput
from msbench.tasks.states.live import Stretch, refits, signals_of

Name: Any = Literal[tuple(name for name, each in STATES.algorithms.items() if not each.sees_truth)]

_DECAY = 0.5 ** (1 / 250)  # of a row's say in the weights


def of_states(
    _: None,
    rng: np.random.Generator,
    *,
    of: Name = STATE_METHOD,
    n_states: Count | Auto | None = None,
    params: dict[str, Any] | None = None,
    refit: Count | None = None,
) -> "StateForecasts":
    """Return the forecasts of an algorithm of the `states` task, with its own `params`."""
    algorithm = STATES.algorithms[of]
    settings = {**algorithm.fixed, **check_method(of, params or {}, STATES.algorithms)}
    count = n_states or ("auto" if of == STATE_METHOD else DEFAULT_STATES)
    return StateForecasts(lambda market: algorithm.fit(market, rng, **settings), count, refit)


def of_plugin(plugin: Any, rng: np.random.Generator, given: Mapping[str, Any]) -> "StateForecasts":
    return StateForecasts(
        lambda market: STATES.call_plugin(plugin, market, rng, given.get("params") or {}),
        given.get("n_states") or DEFAULT_STATES,
        given.get("refit"),
    )


def of_one_state(_: None, rng: np.random.Generator, *, refit: Count | None = None) -> Any:
    return StateForecasts(lambda market: np.zeros(len(market.returns)), 1, refit)


@dataclass(frozen=True)
class StateForecasts:
    find_states: Callable[[StatesInput], Any]
    n_states: int | Auto
    refit: int | None

    def walk(
        self, simple: pd.DataFrame, known: pd.DataFrame | None, evaluation: EvaluationScheme
    ) -> Iterator[Floats]:
        """Yield the forecast of each row after the warm-up, from the rows before it."""
        real = isinstance(simple.index, pd.DatetimeIndex)
        returns = np.log1p(simple) if real else simple
        signals = signals_of(returns)
        filled = np.expm1(clean_causally(returns)) if real else simple
        horizons = sorted({1, evaluation.horizon})
        deviations = _deviations(simple, evaluation.warm_up // 10 + 1)
        stateless = _stateless(simple, evaluation.warm_up, horizons)
        # States are filtered on every row, so refitting as often would gain little for its cost.
        usual = evaluation.refit if evaluation.refit > 1 else EvaluationScheme.refit
        evaluation = replace(evaluation, refit=self.refit or usual)
        weights = _Weights()
        market = StatesInput(returns, self.n_states, known)
        for stretch in refits(self.find_states, market, returns, evaluation):
            days, assets = stretch.training.index, stretch.training.columns
            past = filled.loc[days, assets].to_numpy()
            scaled = past / deviations[simple.index.get_indexer(days)][:, assets]
            squares = np.array([_squares(each, stretch) for each in (past, scaled)])
            used: Any = np.ix_(assets, assets)
            rows = filled[assets].to_numpy()[stretch.rows]
            occupancies = _occupancies(stretch, signals, simple.index, horizons)
            for row, occupancy in zip(rows, occupancies, strict=True):
                # Whoever uses these forecasts also pays for MarketRisk's, and for the mixture.
                with charged():
                    bases = zip(next(stateless), occupancy, horizons, strict=True)
                    experts = [
                        _experts(base, used, np.tensordot(squares, share, (1, 0)), horizon)
                        for base, share, horizon in bases
                    ]
                    forecast = np.tensordot(weights.now, experts[-1], 1)
                    weights.learn(experts[0][:, *used], row)
                yield forecast


def _stateless(simple: pd.DataFrame, first: int, horizons: list[int]) -> Iterator[Floats]:
    """Yield MarketRisk's forecasts of each row from `first` on, stacked by horizon."""
    for block in MarketRisk().fit(simple[:first]).forecasts(simple[first:], horizons):
        yield from block


def _deviations(simple: pd.DataFrame, first: int) -> Floats:
    """Return MarketRisk's volatilities for each row. Rows before `first` take that row's."""
    later = [np.sqrt(forecast.diagonal()) for (forecast,) in _stateless(simple, first, [1])]
    return np.pad(later, ((first, 0), (0, 0)), "edge")


def _squares(past: Floats, stretch: Stretch) -> list[Floats]:
    """Return each state's shrunk mean outer product."""
    pooled, labels = shrunk_moments(past), stretch.states.labels
    states = range(len(stretch.states.transition))
    moments = (state_moments(past[labels == state], pooled) for state in states)
    return [covariance + np.outer(mean, mean) for mean, covariance in moments]


def _occupancies(
    stretch: Stretch, signals: pd.DataFrame, dates: pd.Index, horizons: list[int]
) -> Floats:
    """Return the expected share of each horizon in each state, as (rows, horizons, states)."""
    rows, transition = stretch.rows, stretch.states.transition
    powers = np.array([np.linalg.matrix_power(transition, k + 1) for k in range(horizons[-1])])
    on_eves = stretch.states.follow(signals, dates[rows.start - 1 : rows.stop - 1])
    return np.stack([on_eves @ powers[:horizon].mean(axis=0) for horizon in horizons], axis=1)


def _experts(base: Floats, used: Any, by_states: Floats, horizon: int) -> Floats:
    """Stack the three forecasts. To the states, an asset that they have not seen stands alone."""
    alone, deviations = np.diag(base.diagonal()), np.sqrt(base[used].diagonal())
    experts = np.array([base, alone, alone])
    experts[1][used] = horizon * by_states[0]
    experts[2][used] = by_states[1] * np.outer(deviations, deviations)
    return experts


class _Weights:
    """Regresses the rows' outer products on the experts, by generalised least squares.

    That is a step of Fisher scoring on the Gaussian likelihood. Weights are at least zero, and are
    scaled to sum to one. They start on the first expert.
    """

    def __init__(self) -> None:
        self.now = np.array([1.0, 0.0, 0.0])
        self._information, self._evidence = np.zeros((3, 3)), np.zeros(3)

    def learn(self, experts: Floats, row: Floats) -> None:
        precision = np.linalg.inv(np.tensordot(self.now, experts, 1))
        relative, surprise = precision @ experts, precision @ row
        self._information = _DECAY * self._information + np.einsum("aij,bji", relative, relative)
        self._evidence = _DECAY * self._evidence + experts @ surprise @ surprise
        prior = len(row) * np.eye(3)  # as much as one row tells
        root = np.linalg.cholesky(self._information + prior)
        weights = nnls(root.T, np.linalg.solve(root, self._evidence + prior[0]))[0]
        self.now = weights / weights.sum()
