"""The `risk` task: forecast each row's covariance from the rows before it.

Every forecaster, built in or not, is fed by the same calls, one row at a time.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from msbench._clock import charged
from msbench._numerics.asking import Asking
from msbench._options import STATE_METHOD
from msbench._parameters import Count
from msbench.engine.plugins import build_estimator, is_estimator
from msbench.engine.task import Algorithm, EvaluationScheme, Generator, Sample, Task
from msbench.risk.forecaster import as_returns
from msbench.risk.methods import FORECASTERS
from msbench.risk.scores import require_rows, score_forecasts
from msbench.risk.walking import row_by_row
from msbench.tasks._files import READING, DataFile, known_on, live_returns, on_common_days
from msbench.tasks._generators import sampling, trial, with_parameters
from msbench.tasks._public import LOCATE, public_twin
from msbench.tasks.risk.rivals import regime_adjusted
from msbench.tasks.risk.scores import DAILY, METRICS, Walked, metric_inputs, score
from msbench.tasks.risk.state_forecasts import StateForecasts, of_one_state, of_plugin, of_states
from msbench.tasks.states import TASK as STATES


def file(
    rng: np.random.Generator,
    *,
    path: Path,
    dims: Count | None = None,
    common_days: bool = False,
    covariates: Path | None = None,
    evaluation: EvaluationScheme,
    **reading: Any,
) -> Sample:
    """Real prices, as given. Each seed samples `dims` assets."""
    source = DataFile.of(path, reading)
    returns = live_returns(source, dims, evaluation.warm_up, rng)
    returns = on_common_days(returns) if common_days else returns
    require_rows(len(returns), evaluation.warm_up, evaluation.horizon)
    known = known_on(returns.index, source.beside(covariates) if covariates else None)
    return Sample(np.expm1(returns.to_numpy()), dates=returns.index.to_numpy(), known=known)


def _returns_alone(sample: Sample, params: Mapping[str, Any]) -> Sample:
    return Sample(sample.observed.returns, dates=sample.dates, known=sample.observed.known)


def as_sample(value: Any, params: Mapping[str, Any]) -> Sample:
    """Wrap what a generator of the `states` task may return; any path of states is dropped."""
    return _returns_alone(STATES.as_sample(value, {"states": 1}), params)


# An algorithm is handed no returns. It builds a model, to which `evaluate` feeds the past.
def _build(forecaster: Callable[..., Any], _: None, rng: np.random.Generator, **params: Any) -> Any:
    return forecaster(**params)


def _forecaster(name: str, version: int, summary: str) -> Algorithm:
    return Algorithm(partial(_build, FORECASTERS[name]), version, summary, FORECASTERS[name])


def _with_version(params: dict[str, Any]) -> dict[str, Any]:
    """Record the state method's version with its name, so that only its own runs depend on it."""
    of = params.get("of", STATE_METHOD)
    names = [of] if of in STATES.algorithms else STATES.algorithms  # A placeholder may be any.
    return params | {"of": f"{of} (version {sum(STATES.algorithms[n].version for n in names)})"}


def call_plugin(plugin: Any, _: None, rng: np.random.Generator, params: Mapping[str, Any]) -> Any:
    """Build an estimator, or prepare the call `plugin(returns, rng, **params)`."""
    if "of" in params:
        return of_plugin(plugin, rng, params)
    if is_estimator(plugin):
        return build_estimator(plugin, rng, params)
    return Asking(plugin, rng, **params)


def evaluate(
    build: Callable[[None], Any], sample: Sample, evaluation: EvaluationScheme, sees_truth: bool
) -> Walked:
    with charged():
        model = build(None)
    returns = pd.DataFrame(as_returns(sample.observed), sample.dates, copy=False)
    warm_up, refit, horizon = evaluation.warm_up, evaluation.refit, evaluation.horizon
    if isinstance(model, StateForecasts):
        forecasts, refit = model.walk(returns, sample.known, evaluation), 1
    else:
        forecasts = row_by_row(model, returns.to_numpy(), sample.known, warm_up, refit, horizon)
    days = Walked(*score_forecasts(forecasts, returns, warm_up, horizon))
    days.horizon = horizon
    days.age = 0 if hasattr(model, "partial_fit") else min(refit, len(returns) - warm_up) - 1
    return days


GENERATORS = {
    name: replace(each, make=sampling(each.make, _returns_alone))
    for name, each in STATES.generators.items()
}
GENERATORS["file"] = Generator(
    with_parameters(file, READING),
    2,
    partial(trial, file),
    GENERATORS["file"].seeds_vary,
    locate=LOCATE,
)
GENERATORS["public"] = public_twin(GENERATORS["file"])

ALGORITHMS = {
    "market-risk": _forecaster("market-risk", 2, "Our forecaster, for any number of assets"),
    "ewma": _forecaster("ewma", 1, "An exponentially weighted average"),
    "iewma": _forecaster("iewma", 1, "One average for volatilities, and one for correlations"),
    "cm-iewma": _forecaster("cm-iewma", 1, "Five IEWMAs, mixed by their recent likelihood"),
    "dcc": _forecaster("dcc", 1, "Dynamic correlations on GJR-GARCH, shrunk nonlinearly"),
    "factors": _forecaster("factors", 1, "Principal components of IEWMA, plus a diagonal"),
    "riskmetrics-2006": _forecaster("riskmetrics-2006", 1, "Zumbach's long-memory averages"),
    "skfolio": Algorithm(
        partial(_build, regime_adjusted),
        1,
        "skfolio's RegimeAdjustedEWCovariance",
        regime_adjusted,
        requires=("skfolio.moments",),
    ),
}
# The rule for states builds on MarketRisk, so its results change with that one's.
_RULE = 1 + ALGORITHMS["market-risk"].version
ALGORITHMS["states"] = Algorithm(
    of_states, _RULE, "MarketRisk, with a method of states", wraps="of", recorded=_with_version
)
ALGORITHMS["one-state"] = Algorithm(of_one_state, _RULE, "The control for `states`")

TASK = Task(
    name="risk",
    generators=GENERATORS,
    algorithms=ALGORITHMS,
    metrics=METRICS,
    score=score,
    call_plugin=call_plugin,
    as_sample=as_sample,
    daily=DAILY,
    metric_inputs=metric_inputs,
    modes=("live",),
    axes=("horizon",),
    refit=1,
    evaluate=evaluate,
)
