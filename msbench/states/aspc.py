"""Agglomerative super-paramagnetic clustering of days."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import psutil
from numpy.typing import ArrayLike
from scipy.linalg.blas import ssyrk

from msbench._arrays import Floats, Singles
from msbench._numerics.linalg import mirror
from msbench._parameters import Auto, Count, Seed
from msbench.errors import InputError
from msbench.notes import Note
from msbench.states._aspc_kernels import (
    CLOSEST,
    Clusters,
    link,
    merge_at_random,
    merge_best_first,
    unit_rows,
)
from msbench.states._base import StateEstimator

# What Singo's study ran, given the true number of states.
PUBLISHED: dict[str, Any] = {"order": "random"}

# Fits that need fewer bytes skip the check of free memory, which would take longer than they do.
_ALWAYS_FITS = 2**25


class ASPC(StateEstimator):
    """Group the days whose returns are correlated across assets.

    The method follows Giada and Marsili (2001) and Yelibi and Gebbie (2019). Clusters of days merge
    while that raises a one-factor likelihood. Correlating days removes each day's mean and scale,
    so ASPC sees neither volatility nor the market factor, and it ignores the order of the days.

    Parameters
    ----------
    n_states : int or "auto"
        The number of clusters to stop at. "auto" stops when no merge gains.
    order : {"best", "random"}
        "best" merges the best pair overall. "random" merges a random cluster with its best partner,
        as the published study did.
    random_state : int or Generator, optional
        Seeds the random order.

    Attributes
    ----------
    labels_ : ndarray of shape (days,)
        Each day's state, from 0, the calmest. A stale day has -1.
    n_states_ : int
        The number of states found.
    strengths_ : ndarray of shape (states,)
        Each state's `g = r / (1 - r)`, where r is the mean correlation between its days. A state of
        one day has 0.
    log_likelihood_ : float
        The Giada-Marsili likelihood of the states, per asset.
    linkage_ : ndarray of shape (labelled days - 1, 4)
        Every merge, down to one cluster, in SciPy's form. The leaves are the days that have a
        label, and a merge's height is its rank.
    gains_ : ndarray of shape (labelled days - 1,)
        Each merge's change in likelihood, which is signed and not monotone.
    assets_ : ndarray of shape (used assets,)
        The positions of the columns that were used.
    notes_ : list of Note
        What was left out or changed, and anything to doubt.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> returns = np.repeat(rng.normal(size=(3, 50)), 20, axis=0) + rng.normal(size=(60, 50)) / 2
    >>> ASPC().fit(returns).n_states_
    3
    """

    def __init__(
        self,
        n_states: Count | Auto = "auto",
        order: Literal["best", "random"] = "best",
        random_state: Seed = None,
    ) -> None:
        self.n_states = n_states
        self.order = order
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Find the states of `X`, days by assets. Time and memory grow with the days squared."""
        prepared = self._prepare(X, self.n_states)
        n_days, n_assets = prepared.returns.shape
        if n_assets < 2:
            raise InputError(
                "ASPC correlates days across assets, so it needs at least 2 distinct assets that "
                "move, and works best with dozens; n_features=1. Use ICC or MarketHMM instead."
            )
        cross = _day_correlations(prepared.returns)
        self._note_weak_evidence(cross, n_assets)

        np.fill_diagonal(cross, -np.inf)
        merges = np.empty((n_days - 1, 5))
        if self.order == "best":
            merge_best_first(cross, _single_days(n_days), merges)
        else:
            merge_at_random(
                cross, _single_days(n_days), merges, np.random.default_rng(self.random_state)
            )
        self.gains_ = merges[:, 2].copy()
        if self.n_states == "auto":
            n_merges = int(np.argmin(np.append(self.gains_ > 0, False)))
        else:
            n_merges = n_days - int(self.n_states)
        self.linkage_, tops = link(merges, n_merges)
        self.log_likelihood_ = float(self.gains_[:n_merges].sum())

        nodes = np.flatnonzero(np.bincount(tops))
        nodes = nodes[self._set_labels(prepared, nodes.searchsorted(tops), nodes.size)]
        sizes, sums = merges[nodes[nodes >= n_days] - n_days, 3:].T
        correlations = np.minimum((sums - sizes) / (sizes**2 - sizes), 1 - CLOSEST)
        self.strengths_ = np.zeros(nodes.size)
        self.strengths_[nodes >= n_days] = correlations / (1 - correlations)
        self.converged_ = True
        return self

    def _note_weak_evidence(self, cross: Singles, n_assets: int) -> None:
        """Warn if the days look like pure noise, in which merging finds clusters too."""
        if n_assets < 5:
            text = f"Correlations across {n_assets} assets say little, so the states are doubtful."
            self.notes_.append(Note("few-assets", "warning", text))
            return
        n_days = len(cross)
        squares = np.vecdot(cross, cross).sum(dtype=np.float64) - cross.trace()
        # Between independent days this is 1, with a standard deviation of about 2 / n_days.
        likeness = squares / (n_days**2 - n_days) * (n_assets - 1)
        if likeness < 1 + 6 / n_days:
            text = "The days are no more alike than noise, so the states may be chance."
            self.notes_.append(Note("weak-evidence", "warning", text))


def _single_days(n_days: int) -> Clusters:
    return Clusters(
        sizes=np.ones(n_days),
        sums=np.ones(n_days),
        likelihoods=np.zeros(n_days),
        born=np.zeros(n_days, dtype=np.int64),
        tags=-np.arange(n_days),
        groups=np.empty(n_days, dtype=np.int64),
        n_groups=np.zeros(1, dtype=np.int64),
    )


def _day_correlations(returns: Floats) -> Singles:
    n_days = len(returns)
    needed = 4 * (n_days**2 + returns.size)
    if needed > _ALWAYS_FITS and needed > (free := _free_memory()):
        raise InputError(
            f"ASPC holds a matrix of days by days: {n_days:,} days need {needed / 1e9:,.1f} GB, "
            f"but {free / 1e9:,.1f} GB is free. Give it fewer days, or use ICC or MarketHMM, "
            "whose memory grows only in proportion to the days."
        )
    cross = np.empty((n_days, n_days), dtype=np.float32)
    ssyrk(1.0, unit_rows(returns).T, c=cross.T, trans=1, overwrite_c=True)
    mirror(cross)
    return cross


def _free_memory() -> int:
    """Return the bytes that this process may still take, within any container's or job's limit."""
    free = psutil.virtual_memory().available
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("::")[2].strip())
        for folder in [group, *group.parents]:
            with suppress(OSError, ValueError):  # the file reads "max" where there is no limit
                limit = int(Path(f"/sys/fs/cgroup{folder}/memory.max").read_text())
                free = min(free, limit - psutil.Process().memory_info().rss)
    return max(free, 0)
