"""A states algorithm by name, checked before any file is read."""

from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from msbench import _options
from msbench._numerics.chains import calmest_first
from msbench._options import STATE_METHOD
from msbench._parameters import Auto, Count, Whole, checked, declared
from msbench.engine.plugins import find_plugin
from msbench.errors import InputError, argument
from msbench.tasks.states import TASK, StatesInput
from msbench.tasks.states.market import label_path
from msbench.workflows._inputs import check_method, describe_method, refuse_params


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
        self._plugin = find_plugin(self.name, Path())[1] if ":" in self.name else None
        if self._plugin is None:
            self._check_built_in()

    def __call__(self, returns: pd.DataFrame) -> Any:
        rng = np.random.default_rng(self.seed)
        if self._plugin is None:
            return TASK.algorithms[self.name].fit(
                StatesInput(returns, self.states),
                rng,
                **TASK.algorithms[self.name].fixed,
                **self.params,
            )
        values = returns.to_numpy()
        try:
            result = TASK.call_plugin(
                self._plugin, StatesInput(values, self.states), rng, self.params
            )
        except Exception as error:
            raise InputError(f"{self.name} raised {type(error).__name__}: {error}") from error
        converged = getattr(result, "converged_", None)
        stopped = f"{self.name} did not converge: it stopped at its iteration limit."
        return SimpleNamespace(
            labels_=_calmest_first(label_path(result), values),
            converged_=converged,
            notes_=[] if converged is None or converged else [stopped],
        )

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
    if len(labels) != len(returns):
        raise InputError(f"the method gave {len(labels):,} labels for {len(returns):,} days.")
    variance, known = np.square(returns - returns.mean(axis=0)).mean(axis=1), labels >= 0
    order = calmest_first(labels[known], variance[known], labels.max() + 1)
    return np.append(np.argsort(order), -1)[labels]
