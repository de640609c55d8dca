"""One graph for each state of the market, and whether they differ by more than chance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from msbench._progress import progress
from msbench._text import count
from msbench.errors import InputError
from msbench.graphs.estimator import GraphEstimator
from msbench.notes import inform, tell, warn

_FEWEST_DAYS = 20


@dataclass(frozen=True)
class StateGraph:
    """One state's fit.

    `overlap` is with the first state's graph, and `chance` is the mean overlap after the dates of
    the two states are shuffled. Both are NaN for the first state.
    """

    label: Any
    dates: pd.Index
    model: GraphEstimator
    overlap: float
    chance: float

    @property
    def name(self) -> str:
        return f"state {self.label}"


def fit_by_state(
    estimator: GraphEstimator, returns: pd.DataFrame, states: pd.Series, seed: int, verbose: bool
) -> list[StateGraph]:
    """Fit the returns of each state that has enough dates, and compare it with the first."""
    if unlabelled := int(states.isna().sum()):
        inform("unlabelled-dates", f"No state is given for {count(unlabelled, 'date')}.")
    samples = {}
    for label, days in returns.groupby(states, observed=True):
        if len(days) < _FEWEST_DAYS:
            has = f"it has {count(len(days), 'date')}, and needs {_FEWEST_DAYS}"
            warn("rare-state", f"State {label} has no graph: {has}.")
        else:
            samples[label] = days
    if len(samples) == 1:
        inform("one-state", "Only one state has a graph, so there is no change to show.")

    def fit(days: pd.DataFrame) -> GraphEstimator:
        try:
            model = clone(estimator).fit(days)
        except InputError as error:
            raise InputError(f"in state {label}, {error}") from None
        advance(1)
        return model

    rng = np.random.default_rng(seed)
    # Overlap is a sum over edges, so the larger the graph, the fewer shuffles it needs.
    n_shuffles = int(np.clip(250 // returns.shape[1], 1, 10))
    n_fits = len(samples) + 2 * n_shuffles * max(len(samples) - 1, 0)
    fitted: list[StateGraph] = []
    with progress("Graphs of the states", n_fits, show=verbose) as advance:
        for label, days in samples.items():
            model = fit(days)
            tell(*(note.about(f"State {label}") for note in model.notes_))
            overlap, by_chance = np.nan, []
            if fitted:
                overlap = fitted[0].model.graph_.overlap(model.graph_)
                pool = pd.concat([samples[fitted[0].label], days])
                for _ in range(n_shuffles):
                    shuffled = pool.iloc[rng.permutation(len(pool))]
                    one, other = fit(shuffled[: len(days)]), fit(shuffled[len(days) :])
                    by_chance.append(one.graph_.overlap(other.graph_))
            chance = float(np.mean(by_chance or np.nan))
            fitted.append(StateGraph(label, days.index, model, overlap, chance))
    return fitted
