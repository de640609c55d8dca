"""Reads what a method of the `states` task returned: labels, an estimator, or a dict."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from msbench._arrays import Floats, Integers
from msbench.engine.task import Sample
from msbench.errors import InputError
from msbench.tasks.states.market import below_length, label_path


class Answer(NamedTuple):
    """The scored rows of a run. `truth` is -1 where unknown; `extras` is the rest of a dict.

    `claim` says whether the method claims states. Live, it is the share of refits that do.
    """

    labels: Integers
    proba: Floats | None
    truth: Integers | None
    returns: Floats
    extras: Mapping[str, Any]
    claim: float


def claims_states(result: Any, labels: Integers) -> bool:
    """Labels with several states are a claim, unless `discrete_`, or a dict's `discrete`, is false.

    >>> path = np.array([0, 0, 1])
    >>> claims_states(path, path), claims_states({"labels": path, "discrete": False}, path)
    (True, False)
    """
    if isinstance(result, Mapping):
        verdict = result.get("discrete", True)
    else:
        verdict = getattr(result, "discrete_", True)
    return bool(verdict and ((labels >= 0) & (labels < labels.max())).any())


def read_answer(result: Any, sample: Sample) -> Answer:
    """Check a result against its market, and leave out any rows before its `first_scored`."""
    returns = np.ascontiguousarray(sample.observed.returns, dtype=np.float64)
    labels = label_path(result)
    if len(labels) != len(returns):
        raise InputError(
            f"expected one label for each of {len(returns)} days, but got {len(labels)}."
        )
    truth = None if sample.truth is None else label_path(sample.truth.path)
    claim = float(claims_states(result, labels))
    if isinstance(result, np.ndarray):
        return Answer(labels, None, truth, returns, {}, claim)
    if isinstance(result, Mapping):
        extras = {key: value for key, value in result.items() if key not in ("labels", "proba")}
        first, proba = extras.pop("first_scored", 0), result.get("proba")
    else:
        reported = {name: getattr(result, f"{name}_", None) for name in ("converged", "n_iter")}
        extras = {k: v for k, v in reported.items() if isinstance(v, int | np.integer | np.bool_)}
        first, proba = 0, getattr(result, "proba", None)
    if proba is not None:
        proba = _probabilities(proba, len(returns), first)
    elif hasattr(estimator := getattr(result, "estimator", result), "predict_proba"):
        # Probabilities are optional, so a failure to give them does not fail the run.
        with suppress(Exception):
            proba = _probabilities(estimator.predict_proba(returns), len(returns), first)
    if first:
        claim = extras.pop("claims_states", claim)
        labels, returns = below_length(labels[first:]), returns[first:]
        truth = None if truth is None else below_length(truth[first:])
        truth = truth if truth is not None and truth.max() >= 0 else None
    return Answer(labels, proba, truth, returns, extras, claim)


def _probabilities(given: Any, n_days: int, first: int) -> Floats:
    proba = np.asarray(given, dtype=np.float64)
    if proba.shape == (n_days,):
        proba = np.column_stack([1 - proba, proba])
    if proba.ndim != 2 or len(proba) != n_days:
        raise InputError(f"`proba` should be {n_days} days by states, not {proba.shape}.")
    proba = proba[first:]
    if not ((proba >= -1e-9).all() and (np.abs(proba.sum(axis=1) - 1) < 1e-4).all()):
        raise InputError("each row of `proba` should hold probabilities that sum to 1.")
    return proba


def metric_inputs(result: Any, sample: Sample) -> dict[str, Any]:
    """Return what users' metrics may ask for. Days of unknown truth are left out, as in `ari`."""
    labels, proba, truth, returns, extras, _ = read_answer(result, sample)
    known = np.ones(len(labels), bool) if truth is None else truth >= 0
    rows = np.append(np.zeros(len(sample.observed.returns) - len(labels), bool), known)
    return {
        "truth": None if truth is None else truth[known],
        "result": labels[known],
        "returns": returns[known],
        "proba": None if proba is None else proba[known],
        "extras": dict(extras),
        "rows": rows,
    }
