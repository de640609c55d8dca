"""How a path of states is scored."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from msbench._arrays import Floats, Labels
from msbench._jit import kernel
from msbench._numerics.agreement import adjusted_rand
from msbench.engine.task import AT_LEAST_ZERO, CORRELATION, SHARE, Metric, Sample
from msbench.errors import InputError
from msbench.tasks.states.market import label_path

METRICS = {
    "ari": Metric("Adjusted Rand index", "higher", bounds=CORRELATION),
    "balanced_accuracy": Metric("Balanced accuracy", "higher", bounds=SHARE),
    "detection_delay": Metric("Detection delay (days)", "lower", bounds=AT_LEAST_ZERO),
    "right_count": Metric("Found the true number of states", "higher", bounds=SHARE),
    "n_states_found": Metric("States found", "neither", bounds=AT_LEAST_ZERO),
    "n_switches": Metric("Switches", "neither", bounds=AT_LEAST_ZERO),
    "n_true_switches": Metric("True switches", "neither", bounds=AT_LEAST_ZERO),
    "volatility_ratio": Metric(
        "Market volatility, highest state over lowest", "neither", bounds=AT_LEAST_ZERO
    ),
    "converged": Metric("Converged", "higher", bounds=SHARE),
    "n_iter": Metric("Iterations", "neither", bounds=AT_LEAST_ZERO),
}


def score(result: Any, sample: Sample, seconds: float) -> dict[str, float]:
    """Return the metrics that apply to this result and this market."""
    returns = np.ascontiguousarray(sample.observed.returns, dtype=np.float64)
    labels = label_path(result)
    if len(labels) != len(returns):
        raise InputError(
            f"expected one label for each of {len(returns)} days, but got {len(labels)}."
        )
    n_states, n_switches = count_states(labels)
    scores = {
        "n_states_found": n_states,
        "n_switches": n_switches,
        "volatility_ratio": volatility_ratio(returns, labels),
    }
    for name in ("converged", "n_iter"):
        if isinstance(value := getattr(result, f"{name}_", None), int | np.integer | np.bool_):
            scores[name] = float(value)
    if sample.truth is None:
        return scores

    # Days with no state count as one more group, so leaving out hard days earns nothing.
    found, true, recall = compare(labels, label_path(sample.truth.path))
    n_true_states, n_true_switches = count_states(true)
    rows, columns = linear_sum_assignment(recall, maximize=True)
    partners = np.full(n_true_states, -1)
    partners[rows] = columns
    return scores | {
        "ari": adjusted_rand(true, found),
        "balanced_accuracy": recall[rows, columns].sum() / n_true_states,
        "detection_delay": days_late(found, true, partners) / (n_true_switches or np.nan),
        "right_count": float(n_states == n_true_states),
        "n_true_switches": n_true_switches,
    }


# In these loops, labels and true states run from -1 (none) to below the number of days.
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
                market += returns[t, i]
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
def renumbered(path: Labels, n_days: int) -> tuple[Labels, int]:
    """Number the groups, -1 among them, from 0 as they appear. Also return their count."""
    numbers = np.zeros(n_days + 1, dtype=np.int64)
    codes = np.empty(len(path), dtype=np.int64)
    count = 0
    for t, state in enumerate(path):
        if not numbers[state + 1]:
            count += 1
            numbers[state + 1] = count
        codes[t] = numbers[state + 1] - 1
    return codes, count


@kernel
def compare(labels: Labels, truth: Labels) -> tuple[Labels, Labels, Floats]:
    """Return both paths over the days of known truth, renumbered, and the table of recalls."""
    all_found, all_true = np.empty_like(labels), np.empty_like(truth)
    n_known = 0
    for t in range(len(truth)):
        if truth[t] >= 0:
            all_found[n_known], all_true[n_known] = labels[t], truth[t]
            n_known += 1
    found, n_found = renumbered(all_found[:n_known], len(truth))
    true, n_true = renumbered(all_true[:n_known], len(truth))
    sizes, recall = np.zeros(n_true), np.zeros((n_true, n_found))
    for t in range(n_known):
        sizes[true[t]] += 1
        recall[true[t], found[t]] += 1
    for state in range(n_true):
        for group in range(n_found):
            recall[state, group] /= sizes[state]
    return found, true, recall


@kernel
def days_late(found: Labels, true: Labels, partners: Labels) -> int:
    """Sum the days from each true switch to the first right label, or else to the spell's end."""
    total, waiting = 0, False
    for t in range(1, len(true)):
        waiting = (waiting or true[t] != true[t - 1]) and found[t] != partners[true[t]]
        total += waiting
    return total
