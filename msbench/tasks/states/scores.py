"""How a path of states is scored."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from msbench._arrays import Floats, Labels
from msbench._jit import kernel
from msbench._numerics.agreement import adjusted_rand
from msbench._parameters import Whole
from msbench.engine.scoring import as_number
from msbench.engine.task import Metric, Sample
from msbench.errors import InputError
from msbench.states.evidence import MOST_JUDGED, judge
from msbench.tasks._metrics import agreement, loss, probability, size, success_rate
from msbench.tasks.states.answer import read_answer

_TOLERANCE = 5


def switch_f1(truth: Labels, result: Labels, *, tolerance: Whole = _TOLERANCE) -> float:
    """Return the F1 of switch dates, each matched at most once within `tolerance` days."""
    return matched_switches(np.asarray(truth), np.asarray(result), tolerance)


def daily_brier(truth: Labels, proba: Floats) -> Floats:
    """Return each day's Brier score, with found states matched to the true ones at best."""
    known = np.flatnonzero(truth >= 0)
    states = np.unique(truth[known], return_inverse=True)[1]
    overlap = np.stack([np.bincount(states, column) for column in proba[known].T])
    columns, matched = linear_sum_assignment(overlap, maximize=True)
    partners = np.full(overlap.shape[1], -1)
    partners[matched] = columns
    right = np.where(partners[states] >= 0, proba[known, partners[states]], 0.0)
    scores = np.full(len(truth), np.nan)
    scores[known] = np.maximum(1 + np.square(proba[known]).sum(axis=1) - 2 * right, 0.0)
    return scores


def judged_claim(result: Labels, returns: Floats) -> float:
    """Return 1 if the judge finds evidence for these labels, whatever their method claims."""
    return float(result.max() < MOST_JUDGED and judge(returns, result) > 0)


METRICS = {
    "ari": agreement("Adjusted Rand index", version=2),
    "balanced_accuracy": success_rate("Balanced accuracy"),
    "detection_delay": loss("Detection delay (days)"),
    "false_alarms": loss("False alarms in 252 days"),
    "switch_f1": success_rate("F1 of switch dates", compute=switch_f1),
    "brier": Metric("Brier score", "lower", bounds=(0, 2)),
    "right_count": success_rate("Found the true number of states"),
    "false_claim": Metric("False claims of states", "lower", bounds=(0, 1)),
    "claims_states": probability("Claims states"),
    "judged_claim": probability("Passes the judge", compute=judged_claim),  # on request only
    "n_states_found": size("States found"),
    "n_switches": size("Switches"),
    "n_true_switches": size("True switches"),
    "volatility_ratio": size("Market volatility, highest state over lowest"),
    "converged": success_rate("Converged"),
    "n_iter": size("Iterations"),
}


def score(result: Any, sample: Sample, seconds: float) -> dict[str, Any]:
    """Return the metrics that apply to this result and this market."""
    labels, proba, truth, returns, extras, claim = read_answer(result, sample)
    n_states, n_switches = count_states(labels)
    scores: dict[str, Any] = {
        "claims_states": claim,
        "n_states_found": n_states,
        "n_switches": n_switches,
        "volatility_ratio": volatility_ratio(returns, labels),
    }
    for name, value in extras.items():
        if (number := as_number(value)) is not None:
            if name in METRICS and name not in ("converged", "n_iter"):
                raise InputError(f"msbench computes {name!r} itself; rename the method's number.")
            scores[name] = number
    if truth is None:
        return scores
    if sample.truth.stateless:
        return scores | {"false_claim": claim}
    warm_up = len(sample.observed.returns) - len(labels)
    if proba is not None:
        days = daily_brier(truth, proba)
        scores["brier"] = np.nanmean(days)
        if warm_up:
            scores["daily_brier"] = np.append(np.full(warm_up, np.nan), days)

    # Days with no state count as one more group, so leaving out hard days earns nothing.
    known = truth >= 0
    found, true = renumbered(labels[known]), renumbered(truth[known])
    n_true_states, n_true_switches = count_states(true)
    n_groups = found.max() + 1
    overlap = np.bincount(true * n_groups + found, minlength=n_true_states * n_groups)
    recall = overlap.reshape(n_true_states, n_groups) / np.bincount(true)[:, None]
    rows, columns = linear_sum_assignment(recall, maximize=True)
    partners = np.full(n_true_states, -1)  # the found group that stands for each true state
    partners[rows] = columns
    # If one state fills the live rows, any constant answer is perfect and any other scores 0.
    if n_true_switches or not warm_up:
        scores["ari"] = adjusted_rand(true, found)
        scores["balanced_accuracy"] = recall[rows, columns].sum() / n_true_states
        scores["switch_f1"] = matched_switches(true, found, _TOLERANCE)
    return scores | {
        "detection_delay": days_late(found, true, partners) / (n_true_switches or np.nan),
        "false_alarms": 252 * wrong_switches(found, true, partners) / (len(true) - 1 or np.nan),
        "right_count": float(n_states == n_true_states),
        "n_true_switches": n_true_switches,
    }


# These kernels index by label, so labels must lie from -1 (no state) to below the number of days.
@kernel
def renumbered(labels: Labels) -> Labels:
    """Number labels from -1 up in order of appearance. `pd.factorize` would double a quick run."""
    numbers, result, count = np.full(labels.max() + 2, -1), np.empty_like(labels), 0
    for day, label in enumerate(labels):
        if numbers[label] < 0:
            numbers[label] = count
            count += 1
        result[day] = numbers[label]
    return result


@kernel
def count_states(path: Labels) -> tuple[int, int]:
    """Return the number of states and of switches, passing over days with no state."""
    seen = np.zeros(len(path), dtype=np.bool_)
    n_states, n_spells, previous = 0, 0, -1
    for state in path:
        if state >= 0:
            n_states += not seen[state]
            n_spells += state != previous
            seen[state], previous = True, state
    return n_states, max(n_spells - 1, 0)


@kernel(reorder=True)
def volatility_ratio(returns: Floats, labels: Labels) -> float:
    """Compare the deviation of the summed return across the states of two days or more."""
    counts, means, squares = np.zeros(len(labels)), np.zeros(len(labels)), np.zeros(len(labels))
    for t, state in enumerate(labels):
        if state >= 0:
            market = 0.0
            for i in range(returns.shape[1]):
                market += 0.0 if np.isnan(returns[t, i]) else returns[t, i]
            step = market - means[state]
            counts[state] += 1
            means[state] += step / counts[state]
            squares[state] += step * step * (1 - 1 / counts[state])
    lowest, highest = np.inf, 0.0
    for state in range(len(labels)):
        if counts[state] > 1:
            variance = squares[state] / (counts[state] - 1)
            lowest, highest = min(lowest, variance), max(highest, variance)
    return np.sqrt(highest / lowest) if 0 < lowest < np.inf else np.nan


@kernel
def days_late(found: Labels, true: Labels, partners: Labels) -> int:
    """Sum the days from each true switch to the first right label, or else to the spell's end."""
    total, waiting = 0, False
    for t in range(1, len(true)):
        waiting = (waiting or true[t] != true[t - 1]) and found[t] != partners[true[t]]
        total += waiting
    return total


@kernel
def wrong_switches(found: Labels, true: Labels, partners: Labels) -> int:
    total = 0
    for t in range(1, len(true)):
        total += found[t] != found[t - 1] and found[t] != partners[true[t]]
    return total


@kernel
def matched_switches(true: Labels, found: Labels, tolerance: int) -> float:
    """Return the F1 of switches. Pairing each with the earliest free one in reach is optimal."""
    n_true = n_found = n_pairs = 0
    free = 1
    for t in range(1, len(true)):
        n_found += found[t] != found[t - 1]
        if true[t] != true[t - 1]:
            n_true += 1
            for day in range(max(free, t - tolerance), min(t + tolerance + 1, len(true))):
                if found[day] != found[day - 1]:
                    n_pairs, free = n_pairs + 1, day + 1
                    break
    return 2 * n_pairs / (n_true + n_found) if n_true + n_found else 1.0
