"""A states algorithm by name, checked before any file is read."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from msbench import _options
from msbench._numerics.asking import dates_alone
from msbench._numerics.chains import calmest_first
from msbench._options import STATE_METHOD
from msbench._parameters import Auto, Count, Whole, checked, declared
from msbench.engine.plugins import contained, find_plugin, load_plugin
from msbench.engine.task import NotApplicable
from msbench.errors import InputError, argument
from msbench.notes import Note
from msbench.tasks._methods import check_method, describe_method, refuse_params
from msbench.tasks.states import TASK, StatesInput
from msbench.tasks.states.live import on_frames


class Method:
    """Calling it on complete returns gives a fitted estimator, whose state 0 is the calmest."""

    def __init__(
        self,
        name: str | None = None,
        states: Count | Auto | None = None,
        params: Mapping[str, Any] | None = None,
        seed: Whole = _options.SEED,
    ) -> None:
        self.name = name or STATE_METHOD
        self.params = dict(params or {})
        self.seed = checked(Method, "seed", seed)
        if states is None:
            states = "auto" if self.name == STATE_METHOD else _options.STATES
        self.states: int | Auto = checked(Method, "states", states)
        refuse_params(self.params, n_states="states", random_state="seed")
        if ":" in self.name:
            # Only plain data is kept, so that a fresh process can load the plug-in too.
            self._code = find_plugin(self.name, Path())[0]
        else:
            self._check_built_in()

    def __call__(self, returns: pd.DataFrame) -> Any:
        rng = np.random.default_rng(self.seed)
        if ":" not in self.name:
            algorithm, market = TASK.algorithms[self.name], StatesInput(returns, self.states)
            try:
                return algorithm.fit(market, rng, **algorithm.fixed, **self.params)
            except NotApplicable as error:
                raise InputError(f"{error}; choose another {argument('method')}.") from None
        values = returns.to_numpy()
        market = StatesInput(values.copy(), self.states, dates_alone(returns.index))
        plugin = load_plugin(self._code, None)
        result = self._guarded(TASK.call_plugin, plugin, market, rng, self.params)
        fitted = on_frames(result, len(values), market.known)
        order = _calmest_first(fitted.labels_, values)
        fitted.labels_ = np.append(np.argsort(order), -1)[fitted.labels_]
        if own := getattr(fitted, "filter_proba", None):
            fitted.filter_proba = lambda rows: _reordered(self._guarded(own, rows), order)
        fitted.converged_ = converged = getattr(result, "converged_", None)
        stopped = f"{self.name} did not converge: it stopped at its iteration limit."
        fitted.notes_ = (
            [] if converged is None or converged else [Note("not-converged", "warning", stopped)]
        )
        return fitted

    def _guarded(self, users_code: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return contained(self._code, users_code, *arguments)
        except Exception as error:
            raise InputError(f"{self.name} raised {type(error).__name__}: {error}") from error

    def __str__(self) -> str:
        return describe_method(self.name, self.params)

    def _check_built_in(self) -> None:
        self.params = check_method(self.name, self.params, TASK.algorithms)
        algorithm = TASK.algorithms[self.name]
        estimator = algorithm.parameters or algorithm.fit
        if "n_states" in declared(estimator):
            try:
                checked(estimator, "n_states", self.states)
            except InputError:
                raise InputError(
                    f"{self.name} cannot take {argument('states', self.states)}; give a number "
                    f"of states, or use {STATE_METHOD}, which chooses it from the data."
                ) from None


def _calmest_first(labels: np.ndarray, returns: np.ndarray) -> np.ndarray:
    variance, known = np.square(returns - returns.mean(axis=0)).mean(axis=1), labels >= 0
    return calmest_first(labels[known], variance[known], labels.max() + 1)


def _reordered(probabilities: Any, order: np.ndarray) -> np.ndarray:
    """Put the columns in the states' order. A wrong shape is left for the filter to name."""
    table = np.array(probabilities, dtype=np.float64)
    if table.ndim == 2 and table.shape[1] >= len(order):
        table[:, : len(order)] = table[:, order]
    return table
