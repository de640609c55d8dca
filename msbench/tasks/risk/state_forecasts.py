"""Any method of states as a forecaster of covariance."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from msbench._arrays import Floats
from msbench._options import STATE_METHOD
from msbench._options import STATES as DEFAULT_STATES
from msbench._parameters import Auto, Count
from msbench.data.cleaning import clean_causally
from msbench.engine.task import EvaluationScheme
from msbench.portfolio.weights import shrunk_moments, state_moments
from msbench.risk.scores import own_variances
from msbench.tasks._methods import check_method
from msbench.tasks.states import TASK as STATES
from msbench.tasks.states import StatesInput
from msbench.tasks.states.live import Stretch, refits, signals_of

Name: Any = Literal[tuple(name for name, each in STATES.algorithms.items() if not each.sees_truth)]


def of_states(
    _: None,
    rng: np.random.Generator,
    *,
    of: Name = STATE_METHOD,
    n_states: Count | Auto | None = None,
    params: dict[str, Any] | None = None,
) -> "StateForecasts":
    """Return the forecasts of an algorithm of the `states` task, with its own `params`."""
    algorithm = STATES.algorithms[of]
    settings = {**algorithm.fixed, **check_method(of, params or {}, STATES.algorithms)}
    count = n_states or ("auto" if of == STATE_METHOD else DEFAULT_STATES)
    return StateForecasts(lambda past: algorithm.fit(StatesInput(past, count), rng, **settings))


def of_plugin(plugin: Any, rng: np.random.Generator, given: Mapping[str, Any]) -> "StateForecasts":
    count, params = given.get("n_states") or DEFAULT_STATES, given.get("params") or {}
    return StateForecasts(
        lambda past: STATES.call_plugin(plugin, StatesInput(past, count), rng, params)
    )


@dataclass(frozen=True)
class StateForecasts:
    """The states' covariances, weighted by their probabilities on the next row."""

    find_states: Callable[[Floats], Any]

    def walk(self, simple: pd.DataFrame, evaluation: EvaluationScheme) -> Iterator[Floats]:
        """Yield the forecast of each row after the warm-up, from the rows before it."""
        real = isinstance(simple.index, pd.DatetimeIndex)
        returns = np.log1p(simple) if real else simple
        signals = signals_of(returns)
        filled = np.expm1(clean_causally(returns)) if real else simple
        alone = own_variances(simple.to_numpy())
        for stretch in refits(self.find_states, returns, evaluation):
            used = np.ix_(*[simple.columns.get_indexer(stretch.training.columns)] * 2)
            for row, covariance in enumerate(
                _mixtures(stretch, filled, signals), stretch.rows.start
            ):
                forecast = np.diag(alone[row - 1])
                forecast[used] = covariance
                yield forecast


def _mixtures(stretch: Stretch, filled: pd.DataFrame, signals: pd.DataFrame) -> Iterator[Floats]:
    rows, training, _, states = stretch
    past = filled.loc[training.index, training.columns].to_numpy()
    pooled = shrunk_moments(past)
    moments = [
        state_moments(past[states.labels == state], pooled)
        for state in range(len(states.transition))
    ]
    squares = np.array([covariance + np.outer(mean, mean) for mean, covariance in moments])
    eves = filled.index[rows.start - 1 : rows.stop - 1]
    for probabilities in states.follow(signals, eves) @ states.transition:
        yield np.tensordot(probabilities, squares, 1)
