"""The regression task: recover switching coefficient tensors, and forecast with them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from msbench._arrays import Floats, Integers
from msbench._numerics.agreement import adjusted_rand
from msbench.data.tensors import check_size, pattern_names, simulate_regression
from msbench.engine.plugins import build_estimator, is_estimator
from msbench.engine.task import (
    AT_LEAST_ZERO,
    Algorithm,
    Generator,
    Metric,
    NotApplicable,
    Sample,
    Task,
)
from msbench.errors import InputError
from msbench.regression import Lasso, LeastSquares, SwitchingTensorRegression
from msbench.regression.baselines import TooFewRows
from msbench.tasks._generators import sampling
from msbench.tasks._keyed import KEYED
from msbench.tasks._metrics import agreement, loss, probability, success_rate

_LEVEL = 0.9


@dataclass(frozen=True)
class RegressionInput:
    """What an algorithm is given: X (row, *shape), y (row, equation) and the number of states."""

    X: Floats
    y: Floats
    n_states: int


@dataclass(frozen=True)
class RegressionTruth:
    """What only the metrics see. `next_X` and `next_y` are the rows that follow the problem's."""

    coef: Floats | None
    labels: Integers | None
    next_X: Floats
    next_y: Floats


@dataclass(frozen=True)
class RegressionAnswer:
    """An algorithm's answer. `forecast(X, y)` returns the mean, and perhaps lower and upper."""

    coef: Floats | None  # equation, state, *shape
    labels: Integers
    forecast: Callable[[Floats, Floats], Mapping[Any, Any]] | None = None
    coef_interval: Floats | None = None
    effective_size: float = np.nan
    r_hat: float = np.nan


def _simulated(data: Any, params: Mapping[str, Any]) -> Sample:
    truth = RegressionTruth(data.coef, data.labels, data.next_X, data.next_y)
    return _sample(data.X, data.y, data.coef.shape[1], truth)


def _check(params: Mapping[str, Any]) -> None:
    pattern_names(params["patterns"])
    check_size(params["rows"] + params["test_rows"], params["size"], params["order"])


def _sample(X: Floats, y: Floats, n_states: int, truth: RegressionTruth) -> Sample:
    # Copies, since a view's base would hand the algorithm the rows it has to forecast.
    return Sample(RegressionInput(X.copy(), y.copy(), n_states), truth)


def _tensor(problem: RegressionInput, rng: np.random.Generator, **params: Any) -> RegressionAnswer:
    model = SwitchingTensorRegression(problem.n_states, random_state=rng).set_params(**params)
    model.fit(problem.X, problem.y)
    limits = [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2]
    return RegressionAnswer(
        model.coef_,
        model.labels_,
        model.forecast,
        np.quantile(model.posterior_["coef"].to_numpy(), limits, axis=(0, 1)),
        float(model.diagnostics_["coef"].sel(statistic="ess").median()),
        float(model.diagnostics_.sel(statistic="r_hat").max().to_dataarray().max()),
    )


def _fitted(model: Any, X: Floats, y: Floats) -> Any:
    try:
        return model.fit(X, y)
    except TooFewRows as error:
        raise NotApplicable(str(error)) from None


def _least_squares(problem: RegressionInput, rng: np.random.Generator) -> RegressionAnswer:
    model = _fitted(LeastSquares(), problem.X, problem.y)
    return RegressionAnswer(model.coef_, model.labels_, model.forecast, model.coef_interval(_LEVEL))


def _lasso(problem: RegressionInput, rng: np.random.Generator) -> RegressionAnswer:
    model = _fitted(Lasso(), problem.X, problem.y)
    return RegressionAnswer(model.coef_, model.labels_, model.forecast)


def _lasso_on_true_states(sample: Sample, rng: np.random.Generator) -> RegressionAnswer:
    problem, labels = sample.observed, sample.truth.labels
    if labels is None:
        raise NotApplicable("the true states are not known")
    states, path = np.unique(labels, return_inverse=True)
    fits = [_fitted(Lasso(), problem.X[labels == k], problem.y[labels == k]) for k in states]
    return RegressionAnswer(np.concatenate([fit.coef_ for fit in fits], axis=1), path)


def call_plugin(
    plugin: Any, problem: RegressionInput, rng: np.random.Generator, params: Mapping[str, Any]
) -> RegressionAnswer:
    """Run `f(X, y, n_states, rng, **params)`, or a scikit-learn regressor on flattened rows."""
    n_equations, shape = problem.y.shape[1], problem.X.shape[1:]
    one_state = np.zeros(len(problem.y), dtype=np.int64)
    if not is_estimator(plugin):
        answer = plugin(problem.X, problem.y, problem.n_states, rng, **params)
        coef, labels = answer if isinstance(answer, tuple) else (answer, one_state)
        return RegressionAnswer(_as_coef(coef, n_equations, shape), np.asarray(labels))

    flat = problem.X.reshape(len(problem.X), -1)
    models = [build_estimator(plugin, rng, params) for _ in range(n_equations)]
    for model, target in zip(models, problem.y.T, strict=True):
        model.fit(flat, target)

    def forecast(X: Floats, y: Floats) -> dict[str, Floats]:
        return {"mean": np.column_stack([m.predict(X.reshape(len(X), -1)) for m in models])}

    if not hasattr(models[0], "coef_"):
        return RegressionAnswer(None, one_state, forecast)
    coef = np.reshape([model.coef_ for model in models], (n_equations, 1, *shape))
    return RegressionAnswer(coef, one_state, forecast)


def _as_coef(values: Any, n_equations: int, shape: tuple[int, ...]) -> Floats:
    coef = np.asarray(values, dtype=np.float64)
    full = coef.reshape((1,) * (len(shape) + 2 - coef.ndim) + coef.shape)
    if full.shape[2:] != shape or len(full) != n_equations or not np.isfinite(full).all():
        raise InputError(
            f"coefficients must be finite and shaped (equations, states, *shape) = "
            f"({n_equations}, K, {', '.join(map(str, shape))}), but have shape {coef.shape}."
        )
    return full


def as_sample(value: Any, params: Mapping[str, Any]) -> Sample:
    """Wrap `(X, y)` or `(X, y, coef, labels)`. The last fifth of the rows is held out."""
    if not isinstance(value, tuple) or len(value) not in (2, 4):
        raise InputError("a regression generator must return (X, y) or (X, y, coef, labels).")
    X, y = np.asarray(value[0], dtype=np.float64), np.asarray(value[1], dtype=np.float64)
    if X.ndim not in (3, 4) or y.ndim not in (1, 2) or len(X) != len(y) or len(y) < 5:
        raise InputError(
            "X must be (rows, p1, p2[, p3]) and y (rows[, equations]), with at least 5 rows, "
            f"but they are {X.shape} and {y.shape}."
        )
    y, rows = y.reshape(len(y), -1), len(y) - len(y) // 5
    if len(value) == 2:
        truth = RegressionTruth(None, None, X[rows:], y[rows:])
        return _sample(X[:rows], y[:rows], int(params.get("states", 2)), truth)
    coef, labels = _as_coef(value[2], y.shape[1], X.shape[1:]), np.asarray(value[3])
    _check_labels(labels, len(y), coef)
    truth = RegressionTruth(coef, labels[:rows], X[rows:], y[rows:])
    return _sample(X[:rows], y[:rows], coef.shape[1], truth)


def _check_labels(labels: Integers, n_rows: int, coef: Floats | None) -> None:
    n_states = 1 if coef is None else coef.shape[1]
    whole = labels.shape == (n_rows,) and labels.dtype.kind in "iu"
    if not whole or labels.min() < 0 or labels.max() >= n_states:
        raise InputError(f"labels must be {n_rows} integers from 0 to {n_states - 1}.")


def score(fit: RegressionAnswer, sample: Sample, seconds: float) -> dict[str, Any]:
    """Score against the truth. A true state is compared with the state that holds most of it."""
    truth = sample.truth
    _check_labels(fit.labels, len(sample.observed.y), fit.coef)
    scores = {"ess_per_second": fit.effective_size / max(seconds, 1e-9), "r_hat": fit.r_hat}
    if truth.labels is not None:
        overlap = np.zeros((truth.labels.max() + 1, fit.labels.max() + 1))
        np.add.at(overlap, (truth.labels, fit.labels), 1)
        present = np.flatnonzero(overlap.any(axis=1))
        matched, true_coef = overlap[present].argmax(axis=1), truth.coef[:, present]
        if len(present) > 1:
            scores["ari"] = adjusted_rand(truth.labels, fit.labels)
            right = overlap[linear_sum_assignment(overlap, maximize=True)].sum()
            scores["state_accuracy"] = right / len(fit.labels)
        if fit.coef is not None:
            scores["coef_mse"] = np.mean((fit.coef[:, matched] - true_coef) ** 2)
        if fit.coef_interval is not None:
            scores["coef_coverage"] = _coverage(true_coef, *fit.coef_interval[:, :, matched])
    if fit.forecast is not None:
        ahead = fit.forecast(truth.next_X, truth.next_y)
        scores["forecast_mse"] = np.mean((np.asarray(ahead["mean"]) - truth.next_y) ** 2)
        if "lower" in ahead:
            scores["forecast_coverage"] = _coverage(truth.next_y, ahead["lower"], ahead["upper"])
    return scores


def _coverage(values: Floats, lower: Any, upper: Any) -> float:
    return float(np.mean((np.asarray(lower) <= values) & (values <= np.asarray(upper))))


def _gibbs(summary: str, **fixed: Any) -> Algorithm:
    return Algorithm(_tensor, 4, summary, SwitchingTensorRegression, fixed | {"verbose": False})


TASK = Task(
    name="regression",
    generators={
        "tensor": Generator(
            sampling(simulate_regression, _simulated), 1, _check, keyed=KEYED["tensor"]
        )
    },
    algorithms={
        "switching-tensor": _gibbs("Markov-switching soft PARAFAC regression, by Gibbs sampling"),
        "tensor": _gibbs("The same with one state", n_states=1),
        "least-squares": Algorithm(
            _least_squares, version=1, summary="Ordinary least squares on the flattened tensor"
        ),
        "lasso": Algorithm(_lasso, version=3, summary="Lasso with a cross-validated penalty"),
        "lasso-true-states": Algorithm(
            _lasso_on_true_states,
            version=3,
            summary="One lasso per state, told the true states",
            sees_truth=True,
        ),
    },
    metrics={
        "coef_mse": loss("Mean squared error of the coefficients"),
        "ari": agreement("Adjusted Rand index of the states"),
        "state_accuracy": success_rate("Share of rows in the right state"),
        "coef_coverage": probability("Share of coefficients inside their 90% interval"),
        "forecast_mse": loss("Mean squared error of one-step forecasts"),
        "forecast_coverage": probability("Share of outcomes inside their 90% interval"),
        "r_hat": loss("Largest R-hat"),
        "ess_per_second": Metric(
            "Effective samples per second of the median coefficient",
            "higher",
            timing=True,
            bounds=AT_LEAST_ZERO,
        ),
    },
    score=score,
    call_plugin=call_plugin,
    as_sample=as_sample,
    label_path=lambda fit: fit.labels,
    true_path=lambda sample: sample.truth.labels,
)
