"""Inverse covariance clustering of days."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from msbench._arrays import Floats, Labels
from msbench._numerics.chains import path_cost, viterbi
from msbench._numerics.kmeans import descend, random_centres
from msbench._parallel import one_blas_thread
from msbench._parameters import Auto, Count, NonNegative, Seed, Whole
from msbench.errors import InputError
from msbench.graphs.logo_precision import LoGoFactors
from msbench.notes import Note
from msbench.states._base import Prepared, StateEstimator
from msbench.states.features import choose_features, smoothed
from msbench.states.icc._model import CostModel, Estimate, choose_penalty

# What Singo's study ran. Its tables are at a penalty of 0.
PUBLISHED: dict[str, Any] = {
    "switch_penalty": 0.0,
    "init": "random",
    "n_init": 1,
    "max_iter": 15,
    "cost": "mahalanobis",
    "precision": "sparse",
    "covariance": "absolute",
    "heavy_tails": False,
    "shrink": False,
    "on_empty": "reshuffle",
}

_FEWEST_DAYS = 6
_MOST_SHRUNKEN_ITERATIONS = 25
# TMFG is greedy, so a path can go round in a cycle. One that moves this few days has settled.
_WAVERING_SHARE = 0.01


@dataclass(frozen=True)
class _Run:
    """The current estimate from one start. `path` was decoded from `estimate`, with `penalty`."""

    start: Labels
    path: Labels
    estimate: Estimate
    penalty: float
    n_iter: int
    converged: bool

    @property
    def cost(self) -> float:
        return float(self.estimate.costs[np.arange(self.path.size), self.path].sum())

    @property
    def description_length(self) -> float:
        """Runs end with different penalties, so they are compared by their paths' probability."""
        return self.cost + 2 * path_cost(self.path)


class ICC(StateEstimator):
    """Give each state a mean and a sparse inverse covariance (Procacci and Aste 2019).

    From a starting path, ICC alternates two steps until the path stops changing: it estimates each
    state from its days, then takes the path of least cost plus a penalty for each switch.

    Parameters
    ----------
    n_states : int
        The number of states to look for. ICC cannot choose it; `MarketHMM` can.
    switch_penalty : float or "auto"
        The price of a switch, in units of cost, which are free of the returns' units. "auto"
        follows the path's own rate of switching and the noise in the costs.
    init : {"kmeans", "random"} or array of shape (days,)
        "kmeans" starts from k-means on the means, sizes or co-movements of the days, whichever
        persist. "random" draws each day's state, as the published study did. An array gives each
        row's label.
    n_init : int or "auto"
        The number of starts, of which the likeliest is kept. "auto" is 3 for "kmeans", and
        otherwise 1.
    max_iter : int
        The most iterations of one start. With 0 the start itself is returned.
    cost : {"likelihood", "mahalanobis"}
        "likelihood" is -2 log density, and "mahalanobis" is the squared distance alone.
    precision : {"sparse", "full"}
        "sparse" is TMFG-LoGo. "full" is the whole inverse, with the correlations damped in a state
        that has fewer than twice as many days as assets.
    covariance : {"signed", "absolute"}
        "absolute" drops the sign of every entry, as the published study did.
    heavy_tails : bool
        Whether to give less weight to days too large for normal noise, and to use a Student-t
        likelihood where it fits better.
    shrink : bool
        Whether to let the path first settle under estimates from which the sampling noise is shrunk
        away, and then to add two days' worth of ridge. Without it a state so overfits its own days
        that the path hardly leaves the start.
    on_empty : {"drop", "reshuffle"}
        When a state falls under six days, it is dropped, or the path is reshuffled at random.
    steady : bool
        Whether to take the clustering of volatility out first, to see states of means or
        correlation. `means_` and `precisions_` then hold at long-run volatility.
    random_state : int or Generator, optional
        Seeds the starts and the reshuffles.

    Attributes
    ----------
    labels_ : ndarray of shape (days,)
        Each day's state, from 0, the calmest. A stale day has -1.
    n_states_ : int
        The number of states found.
    means_ : ndarray of shape (states, used assets)
        Each state's mean returns, of the assets in `assets_`.
    precisions_ : list of arrays of shape (used assets, used assets)
        Each state's inverse covariance, as a SciPy sparse array or a dense one.
    dof_ : float
        The Student-t's degrees of freedom, which are infinite for the normal.
    switch_penalty_ : float
        The penalty of the last iteration.
    objective_ : float
        The path's cost on standardised returns, penalties included.
    initial_labels_ : ndarray of shape (days,)
        The start that was kept.
    n_iter_ : int
        The iterations that it took.
    converged_ : bool
        False if the fit stopped at its iteration limit.
    assets_ : ndarray of shape (used assets,)
        The positions of the columns that were used.
    notes_ : list of Note
        What was left out or changed, and anything to doubt.

    Examples
    --------
    >>> returns = np.random.default_rng(0).normal(size=(300, 20))
    >>> returns[100:200] *= 3
    >>> ICC(n_states=2, random_state=0).fit(returns).labels_[[50, 150, 250]].tolist()
    [0, 1, 0]
    """

    def __init__(
        self,
        n_states: Count = 2,
        switch_penalty: NonNegative | Auto = "auto",
        init: Literal["kmeans", "random"] | list[int] | np.ndarray = "kmeans",
        n_init: Count | Auto = "auto",
        max_iter: Whole = 100,
        *,
        cost: Literal["likelihood", "mahalanobis"] = "likelihood",
        precision: Literal["sparse", "full"] = "sparse",
        covariance: Literal["signed", "absolute"] = "signed",
        heavy_tails: bool = True,
        shrink: bool = True,
        on_empty: Literal["drop", "reshuffle"] = "drop",
        steady: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.n_states = n_states
        self.switch_penalty = switch_penalty
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.cost = cost
        self.precision = precision
        self.covariance = covariance
        self.heavy_tails = heavy_tails
        self.shrink = shrink
        self.on_empty = on_empty
        self.steady = steady
        self.random_state = random_state

    @one_blas_thread()
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Find the states of `X`, days by assets."""
        if isinstance(self.n_states, str) and self.n_states == "auto":
            raise InputError(
                "ICC cannot choose the number of states: give n_states as a number, "
                'or use MarketHMM (method "market-hmm"), which can.'
            )
        prepared = self._prepare(X, self.n_states)
        model, rng = CostModel(prepared, self), np.random.default_rng(self.random_state)
        limit = self.max_iter
        shrunken_limit = min(_MOST_SHRUNKEN_ITERATIONS, limit // 2) if self.shrink else 0
        shrunken = shrunken_limit > 0
        runs = [
            self._iterate(model, start, 0, shrunken_limit or limit, shrunken, rng)
            for start in self._starts(prepared, rng)
        ]
        best = min(runs, key=lambda run: run.description_length)
        if shrunken:
            last = self._iterate(model, best.path, best.n_iter, limit, False, rng)
            best = replace(last, start=best.start)
        self._keep(best, prepared)
        return self

    @property
    def precisions_(self) -> list[sparse.csr_array | Floats]:
        units = sparse.diags_array(1 / self._scale)
        return [
            units @ (part.precision() if isinstance(part, LoGoFactors) else part) @ units
            for part in self._precisions
        ]

    def _fewest_days(self, n_days: int) -> int:
        return min(_FEWEST_DAYS, n_days // (2 * int(self.n_states)))

    def _starts(self, prepared: Prepared, rng: np.random.Generator) -> list[Labels]:
        n_states, n_days = int(self.n_states), prepared.days.size
        if not isinstance(self.init, str):
            return [_given_start(self.init, prepared, n_states)]
        n_starts = None if self.n_init == "auto" else int(self.n_init)
        if self.init == "random" or n_states == 1:
            return [rng.integers(n_states, size=n_days) for _ in range(n_starts or 1)]

        starts = kmeans_starts(prepared, n_states, n_starts or 3, self._fewest_days(n_days), rng)
        # Renumber the states from the calmest, so that duplicate starts can be dropped.
        ranked = [np.argsort(prepared.order(start, n_states))[start] for start in starts]
        return list({start.tobytes(): start for start in ranked}.values())

    def _iterate(
        self,
        model: CostModel,
        start: Labels,
        n_iter: int,
        limit: int,
        shrunken: bool,
        rng: np.random.Generator,
    ) -> _Run:
        """Alternate estimates and paths, from iteration `n_iter`, until a path repeats."""
        fewest = self._fewest_days(start.size)
        path = start
        seen: set[bytes] = set()
        while True:
            path = self._estimable(path, fewest, rng)
            estimate = model.estimate(path, shrunken=shrunken)
            if self.switch_penalty == "auto":
                penalty = choose_penalty(estimate.costs, path, first=n_iter == 0)
            else:
                penalty = float(self.switch_penalty)
            if limit == 0:
                return _Run(start, path, estimate, penalty, 0, False)
            seen.add(path.tobytes())
            previous, path = path, self._decode(estimate.costs, penalty, fewest)
            n_iter += 1
            repeated = path.tobytes() in seen
            if repeated or n_iter == limit:
                converged = repeated and bool(np.mean(path != previous) <= _WAVERING_SHARE)
                return _Run(start, path, estimate, penalty, n_iter, converged)

    def _decode(self, costs: Floats, penalty: float, fewest: int) -> Labels:
        """Return the cheapest path; with "drop", the cheapest that leaves no state too small."""
        while True:
            path = viterbi(costs, penalty)[0]
            counts = np.bincount(path)
            small = np.flatnonzero((counts > 0) & (counts < fewest))
            if self.on_empty == "reshuffle" or not small.size:
                return path
            costs = costs.copy()
            costs[:, small[counts[small].argmin()]] = np.inf

    def _estimable(self, path: Labels, fewest: int, rng: np.random.Generator) -> Labels:
        """Return a path whose states are numbered from 0 and all have enough days."""
        n_states = int(self.n_states)
        counts = np.bincount(path, minlength=n_states)
        if counts.min() >= fewest:
            return path
        if self.on_empty == "reshuffle":
            return rng.permutation(path.size) % n_states
        merged = np.where(counts[path] < fewest, counts.argmax(), path)
        return np.unique(merged, return_inverse=True)[1]

    def _keep(self, run: _Run, prepared: Prepared) -> None:
        order = self._set_labels(prepared, run.path, int(self.n_states))
        states = [run.estimate.states[k] for k in order]
        self.means_ = prepared.mean + prepared.scale * np.array([state.mean for state in states])
        self._precisions, self._scale = [state.precision for state in states], prepared.scale
        ranks = np.argsort(prepared.order(run.start, int(self.n_states)))
        self.initial_labels_ = prepared.on_all_rows(ranks[run.start])
        self.dof_, self.switch_penalty_ = run.estimate.dof, run.penalty
        self.objective_ = run.cost + run.penalty * np.count_nonzero(np.diff(run.path))
        self._set_convergence(run.converged, run.n_iter)
        if self.n_states_ < self.n_states:
            text = f"Used {self.n_states_} of {self.n_states} states: the rest kept too few days."
            self.notes_.append(Note("fewer-states", "info", text))


def _given_start(init: ArrayLike, prepared: Prepared, n_states: int) -> Labels:
    labels = np.asarray(init)
    if labels.shape != (prepared.n_rows,) or labels.dtype.kind not in "iu":
        raise InputError(
            f"init must hold one integer for each of the {prepared.n_rows:,} rows, "
            f"got {labels.dtype} values of shape {labels.shape}."
        )
    start = labels[prepared.days].astype(np.int64)
    if start.min() < 0 or start.max() >= n_states:
        raise InputError(
            f"init holds labels from {start.min()} to {start.max()}, "
            f"but n_states = {n_states} allows 0 to {n_states - 1}."
        )
    return start


_KMEANS_TRIES = 10


def kmeans_starts(
    prepared: Prepared, n_states: int, n_starts: int, fewest_days: int, rng: np.random.Generator
) -> list[Labels]:
    """Return k-means labels of the days, on the view of the returns in which states persist."""
    features = choose_features(prepared.standardised(), n_states, "auto")
    starts = []
    for start in range(n_starts):
        if features.view == "columns":
            # K means span K - 1 directions, but a common factor or noise can outrank one of them.
            values = features.components[:, : max(n_states + (0, -1, 2)[start % 3], 1)]
        elif features.view == "volatility":
            # Without smoothing, k-means would only separate the tails from the other days.
            values = smoothed(features.values)
        else:
            values = features.values
        starts.append(_kmeans(np.ascontiguousarray(values), n_states, fewest_days, rng))
    return starts


def _kmeans(values: Floats, n_states: int, fewest_days: int, rng: np.random.Generator) -> Labels:
    """Return the tightest of several tries, among those with the most clusters large enough."""
    starts = (random_centres(values, n_states, rng) for _ in range(_KMEANS_TRIES))
    return min(
        (descend(values, centres, 0.0, 100) for centres in starts),
        key=lambda found: (-int(np.sum(np.bincount(found.path) >= fewest_days)), found.objective),
    ).path
