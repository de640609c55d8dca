"""The `risk` task: forecast each row's covariance from the rows before it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from msbench._arrays import Floats
from msbench._options import STATE_METHOD
from msbench._parameters import Count
from msbench.engine.plugins import build_estimator, is_estimator
from msbench.engine.task import Algorithm, EvaluationScheme, Generator, Sample, Task
from msbench.risk.methods import FORECASTERS
from msbench.risk.scores import DailyScores, score_forecasts, walk
from msbench.tasks._files import READING, DataFile, live_returns
from msbench.tasks._generators import sampling, trial, with_parameters
from msbench.tasks._public import public_twin
from msbench.tasks.risk.scores import DAILY, METRICS, score
from msbench.tasks.risk.state_forecasts import StateForecasts, of_plugin, of_states
from msbench.tasks.states import TASK as STATES


def file(
    rng: np.random.Generator,
    *,
    path: Path,
    dims: Count | None = None,
    evaluation: EvaluationScheme,
    **reading: Any,
) -> Sample:
    """Real prices, as given. Each seed samples `dims` assets."""
    returns = live_returns(DataFile.of(path, reading), dims, evaluation.warm_up, rng)
    return Sample(np.expm1(returns.to_numpy()), dates=returns.index.to_numpy())


def _returns_alone(sample: Sample, params: Mapping[str, Any]) -> Sample:
    return Sample(sample.observed.returns, dates=sample.dates)


def as_sample(value: Any, params: Mapping[str, Any]) -> Sample:
    """Wrap what a generator of the `states` task may return; any path of states is dropped."""
    return _returns_alone(STATES.as_sample(value, {"states": 1}), params)


# An algorithm is handed no returns. It builds a model, to which `evaluate` feeds the past.
def _build(forecaster: type, _: None, rng: np.random.Generator, **params: Any) -> Any:
    return forecaster(**params)


def _forecaster(name: str, version: int, summary: str) -> Algorithm:
    return Algorithm(partial(_build, FORECASTERS[name]), version, summary, FORECASTERS[name])


def _with_version(params: dict[str, Any]) -> dict[str, Any]:
    """Record the state method's version with its name, so that only its own runs depend on it."""
    of = params.get("of", STATE_METHOD)
    names = [of] if of in STATES.algorithms else STATES.algorithms  # A placeholder may be any.
    return params | {"of": f"{of} (version {sum(STATES.algorithms[n].version for n in names)})"}


class _Refitted:
    """A user's `function(returns)`, as an estimator."""

    def __init__(self, function: Callable[[Floats], Any]) -> None:
        self._function = function

    def fit(self, returns: Floats) -> Self:
        found = self._function(returns)
        self.covariance_ = getattr(found, "covariance_", found)
        return self


def call_plugin(plugin: Any, _: None, rng: np.random.Generator, params: Mapping[str, Any]) -> Any:
    """Build an estimator with `covariance_`, or wrap `plugin(returns, rng, **params)` as one."""
    if "of" in params:
        return of_plugin(plugin, rng, params)
    if is_estimator(plugin):
        return build_estimator(plugin, rng, params)
    return _Refitted(lambda returns: plugin(returns, rng, **params))


def evaluate(
    build: Callable[[None], Any], sample: Sample, evaluation: EvaluationScheme, sees_truth: bool
) -> DailyScores:
    model, returns = build(None), pd.DataFrame(sample.observed, sample.dates, copy=False)
    if isinstance(model, StateForecasts):
        return score_forecasts(model.walk(returns, evaluation), returns, evaluation.warm_up)
    return walk(model, returns, evaluation.warm_up, evaluation.refit)


GENERATORS = {
    name: replace(each, make=sampling(each.make, _returns_alone))
    for name, each in STATES.generators.items()
}
GENERATORS["file"] = Generator(
    with_parameters(file, READING), 2, partial(trial, file), GENERATORS["file"].seeds_vary
)
GENERATORS["public"] = public_twin(GENERATORS["file"])

ALGORITHMS = {
    "market-risk": _forecaster("market-risk", 1, "Our forecaster, for any number of assets"),
    "ewma": _forecaster("ewma", 1, "An exponentially weighted average"),
    "iewma": _forecaster("iewma", 1, "One average for volatilities, and one for correlations"),
    "cm-iewma": _forecaster("cm-iewma", 1, "Five IEWMAs, mixed by their recent likelihood"),
    "dcc": _forecaster("dcc", 1, "Dynamic correlations on GJR-GARCH, shrunk nonlinearly"),
    "states": Algorithm(
        of_states, 1, "The forecast of a method of states", wraps="of", recorded=_with_version
    ),
}

TASK = Task(
    name="risk",
    generators=GENERATORS,
    algorithms=ALGORITHMS,
    metrics=METRICS,
    score=score,
    call_plugin=call_plugin,
    as_sample=as_sample,
    daily=DAILY,
    metric_inputs=lambda result, sample: {
        "truth": sample.observed[-len(result.log_likelihood) :],
        "result": result,
    },
    modes=("live",),
    evaluate=evaluate,
)
