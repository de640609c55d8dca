"""How far found states can be trusted: is there more than one, and do they survive a change?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count

from msbench._arrays import Integers
from msbench._numerics.agreement import adjusted_rand
from msbench._options import STATE_METHOD
from msbench._parallel import in_threads, one_blas_thread
from msbench._progress import progress
from msbench.errors import InputError
from msbench.notes import inform
from msbench.states.evidence import judge
from msbench.tasks.states.method import Method

_OTHER_METHODS = (STATE_METHOD, "icc", "jump")
# Only ASPC finds more states than this; other methods would take long to fail at it.
_MOST_STATES_COMPARED = 10
# Below this adjusted Rand index, the headline warns against relying on the states.
_WEAK_AGREEMENT = 0.5
# Unrelated paths of a few long spells reach this index by chance.
_CHANCE_AGREEMENT = 0.2
# With fewer returns than this, a fit's NumPy calls are too small for threads to share the GIL.
_WORTH_THREADS = 100_000


@dataclass(frozen=True)
class Trust:
    """The evidence for the states, and how far refits agree with them.

    Attributes
    ----------
    evidence : the judge's score for each number of states that it weighed.
    supported : the number with the best score; 1 if it finds none, or only volatility levels.
    agreement : a row for each refit with one thing changed.
    """

    evidence: dict[int, float]
    supported: int | None
    agreement: pd.DataFrame

    @property
    def refits(self) -> pd.DataFrame:
        """The rows of the same method, which ought to agree."""
        return self.agreement[self.agreement["changed"] != "methods"]

    def on_today(self) -> list[str]:
        dissent = self.refits["to"][~self.refits["agrees_on_latest"]]
        if dissent.empty:
            return []
        return [
            f"Refits disagree about this date: {len(dissent)} of {len(self.refits)} give another "
            f"answer ({', '.join(dissent)})."
        ]

    def sentences(self, noun: str) -> list[str]:
        said = []
        scores = self.agreement.groupby("changed", sort=False)["agreement"].mean()
        if len(scores):
            listed = ", ".join(f"{score:.2f} across {what}" for what, score in scores.items())
            said.append(f"Agreement, from 0 for chance to 1 for identical: {listed}.")
        if scores.get("seeds", 1) < _WEAK_AGREEMENT:
            said.append(f"Another seed gives other {noun}s, so do not rely on these.")
        elif scores.get("asset samples", 1) < _WEAK_AGREEMENT:
            said.append(f"Other assets give other {noun}s, so these need not be the market's.")
        return said


def assess(method: Method, estimator: Any, returns: pd.DataFrame, verbose: bool) -> Trust:
    """Weigh the evidence, then refit with other seeds, with half the assets, and other methods."""
    labels = np.asarray(estimator.labels_)
    trials = _trials(method, int(labels.max()) + 1, returns, getattr(estimator, "levels_", False))
    evidence: dict[int, float] = {}
    rows: list[tuple[Any, ...]] = []

    def attempt(trial: tuple[str, str, Method, pd.DataFrame]) -> Integers | InputError:
        *_, other, data = trial
        try:
            return np.asarray(other(data).labels_)
        except InputError as error:
            return error

    # Only MarketHMM runs in threads: a plug-in may not be safe in them, and ASPC needs the memory.
    n_jobs = cpu_count() if method.name == STATE_METHOD and returns.size > _WORTH_THREADS else 1
    results = in_threads(attempt, trials, n_jobs)
    with one_blas_thread(), progress("Checks", len(trials) + 1, show=verbose) as advance:
        try:
            evidence = _evidence(method, estimator, returns)
        except InputError as error:
            inform("check-failed", f"Could not weigh the evidence for states: {error}")
        advance(1)
        for (changed, to, *_), theirs in zip(trials, results, strict=True):
            if isinstance(theirs, InputError):
                inform("check-failed", f"Could not compare with {to}: {theirs}")
            else:
                both = (labels >= 0) & (theirs >= 0)
                ours, theirs = labels[both], theirs[both]
                score = adjusted_rand(ours, theirs)
                alike = score > _CHANCE_AGREEMENT and _end_alike(ours, theirs)
                rows.append((changed, to, score, theirs.max() + 1, theirs[-1], alike))
            advance(1)
    columns = ["changed", "to", "agreement", "states", "latest_state", "agrees_on_latest"]
    agreement = pd.DataFrame(rows, columns=columns).astype({"agrees_on_latest": bool})
    return Trust(evidence, max(evidence, key=evidence.__getitem__, default=None), agreement)


def _evidence(method: Method, estimator: Any, returns: pd.DataFrame) -> dict[int, float]:
    """MarketHMM has judged its own states. Any other method's labels go before the same judge."""
    if method.name == STATE_METHOD:
        return dict(estimator.evidence_)
    labels = np.asarray(estimator.labels_)
    return {len(np.unique(labels[labels >= 0])): judge(returns, labels), 1: 0.0}


def _end_alike(ours: Integers, theirs: Integers) -> bool:
    """Tell whether the last states are the same one, whatever their numbers.

    One fit may split a state of the other, so either may hold most of the other's days.

    >>> _end_alike(np.array([0, 0, 1, 1, 2]), np.array([1, 1, 0, 0, 0]))
    True
    >>> _end_alike(np.array([0, 0, 1, 1, 1]), np.array([0, 0, 1, 1, 0]))
    False
    """
    return any(
        np.bincount(one[other == other[-1]]).argmax() == one[-1]
        for one, other in ((ours, theirs), (theirs, ours))
    )


def _trials(
    method: Method, n_states: int, returns: pd.DataFrame, levels: bool
) -> list[tuple[str, str, Method, pd.DataFrame]]:
    if n_states == 1:
        return []

    trials = [
        ("seeds", f"seed {seed}", Method(method.name, method.states, method.params, seed), returns)
        for seed in (method.seed + 1, method.seed + 2)
    ]
    if returns.shape[1] >= 4:
        halves = np.array_split(np.random.default_rng(method.seed).permutation(returns.shape[1]), 2)
        # A half might have states of its own, which cannot be compared with levels of volatility.
        pinned = {"structure": "volatility"} if levels and method.name == STATE_METHOD else {}
        alike = Method(method.name, method.states, method.params | pinned, method.seed)
        for name, half in zip(("a random half", "the other half"), halves, strict=True):
            trials.append(("asset samples", name, alike, returns.iloc[:, np.sort(half)]))
    if n_states <= _MOST_STATES_COMPARED:
        trials += [
            ("methods", name, Method(name, n_states, seed=method.seed), returns)
            for name in _OTHER_METHODS
            if name != method.name
        ]
    return trials
