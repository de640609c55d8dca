"""The judge of any method's labels: are they states, and how strong is the evidence?"""

import numpy as np
from numpy.typing import ArrayLike

from msbench._arrays import Indices
from msbench._numerics.agreement import adjusted_rand
from msbench._numerics.screen import Names
from msbench.errors import InputError
from msbench.states._base import prepare
from msbench.states.market_hmm import MarketHMM
from msbench.states.market_hmm._em import ENOUGH_STEPS, Fit, one_hot
from msbench.states.market_hmm._filter import standardise
from msbench.states.market_hmm._panel import Panel
from msbench.states.market_hmm._search import Family, Fits, Search

# Markets without states score above this about once in a hundred.
STRONG = 5.0
MOST_JUDGED = 30  # states
# Labels get the evidence of a model fitted to them only if their adjusted Rand index exceeds this.
_RESEMBLANCE = 0.5
_WORDS = {
    "none": "These states may be noise, clustering or drift: the data give no evidence for them.",
    "weak": "The evidence for these states is weak: 1 market in 20 without states passes the test.",
    "strong": "The evidence for these states is strong: 1 market in 100 without states reaches it.",
}


def judge(X: ArrayLike, labels: ArrayLike) -> float:
    """Return the evidence that `labels` mark real states, and not clustering, drift or noise.

    It is the test that `MarketHMM` applies to its own states. It says whether there are states near
    these labels, and does not rank two labellings of the same states.

    Parameters
    ----------
    X : array or DataFrame of shape (days, assets)
        Returns in any unit, oldest first.
    labels : array of shape (days,)
        Each day's state, as a whole number from 0. A day with -1 has none, and is left out.

    Returns
    -------
    float
        The log likelihood ratio beyond what a claim of states needs. Markets without states score
        above 0 about once in twenty at most, and above 5 about once in a hundred. It is minus
        infinity for a single state, or if no model of the returns reproduces the labels.

    Examples
    --------
    >>> returns = np.random.default_rng(0).standard_t(5, (600, 4)) / 100
    >>> labels = np.arange(600) // 100 % 2
    >>> judge(returns, labels) > 0, judge(returns * (1 + 2 * labels[:, None]), labels) > 5
    (False, True)
    """
    returns, names = MarketHMM()._as_matrix(X, reset=True)
    path = np.asarray(labels)
    if path.shape != returns.shape[:1] or path.dtype.kind not in "iub":
        raise InputError(f"labels should be one whole number for each of {len(returns):,} days.")
    if len(np.unique(path[path >= 0])) < 2:
        return -np.inf
    prepared = prepare(returns[path >= 0], 1, Names(columns=names.columns))
    states, path = np.unique(path[path >= 0][prepared.days], return_inverse=True)
    if len(states) > MOST_JUDGED:
        raise InputError(f"at most {MOST_JUDGED} states can be judged, not {len(states):,}.")
    if len(states) == 1:  # The other states had only stale days.
        return -np.inf
    rng = np.random.default_rng(0)
    panel = Panel.of(standardise(prepared.returns, prepared.mean, prepared.scale), rng)
    search = Search(panel, MarketHMM().max_states, ENOUGH_STEPS, rng)
    return max(_evidence(family, path, search.clusters) for family in search.families("auto"))


def grade(evidence: float) -> str:
    """Return "none", "weak" or "strong" for a score of `judge`."""
    return "strong" if evidence > STRONG else "weak" if evidence > 0 else "none"


def in_words(evidence: float) -> str:
    return _WORDS[grade(evidence)]


def _evidence(family: Family, path: Indices, clusters: bool) -> float:
    """Return the evidence for the states of this family that a few EM steps make of `path`."""
    fits, count = Fits(family, ENOUGH_STEPS), path.max() + 1
    fits.made[count] = fit = family.fit([Fit.start(one_hot(path, count), family.one)], max_iter=2)
    is_alike = adjusted_rand(fit.labels, path) > _RESEMBLANCE
    return fits.evidence(count, clusters) if is_alike else -np.inf
