"""ICC's estimation step: from a path, each state's model and each day's cost under it."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from msbench._arrays import Floats, Labels, Singles
from msbench._numerics.student_t import log_constant, misfit
from msbench.graphs.logo_precision import LoGoFactors
from msbench.graphs.tmfg import ScatterTMFG
from msbench.states._base import Prepared
from msbench.states.icc._kernels import covariance_blocks, logo_distances, student_scales
from msbench.states.icc._scatter import Scatter, Scatters

if TYPE_CHECKING:
    from msbench.states.icc import ICC

_NORMAL_DOF = 1e7  # a Student-t that no sample could tell from the normal
_DOFS = np.array([3, 4, 6, 9, 16, 32, 100, _NORMAL_DOF])
_ROUNDING = 1e-6  # of float32 sums; added to each variance, it keeps every block invertible
_RIDGE_DAYS = 2.0


@dataclass(frozen=True)
class StateModel:
    """One state's model, in standardised units, and every day's squared distance from it."""

    mean: Floats
    precision: LoGoFactors | Floats
    log_determinant: float  # of the covariance
    distances: Floats


@dataclass(frozen=True)
class Estimate:
    states: list[StateModel]
    costs: Floats  # days by states
    dof: float


class CostModel:
    """Estimates the states of successive paths on one sample, redoing only those that change."""

    def __init__(self, prepared: Prepared, options: "ICC") -> None:
        self._options, self._scale = options, prepared.scale
        by_day = np.empty(prepared.returns.shape, np.float32)
        np.multiply(prepared.returns - prepared.mean, 1 / prepared.scale, out=by_day)
        self._by_asset = np.ascontiguousarray(by_day.T)
        n_days, n_assets = prepared.returns.shape
        sizes = np.vecdot(by_day, by_day).astype(np.float64)
        weights = _day_weights(sizes, n_assets) if options.heavy_tails else np.ones(n_days)
        self._influences = weights * sizes + _ROUNDING
        self._square_noise = _square_noise(by_day, weights) if options.shrink else 2.0
        self._scatters = Scatters(by_day, weights, int(options.n_states))
        self._graph = ScatterTMFG(n_assets)
        self._latest: dict[int, tuple[bool, StateModel]] = {}

    def estimate(self, path: Labels, *, shrunken: bool = False) -> Estimate:
        """Fit the states of `path`, which are numbered from 0 and have several days each."""
        states = []
        for k, moved in enumerate(self._scatters.move_to(path)):
            if moved or self._latest[k][0] != shrunken:
                self._latest[k] = shrunken, self._fit_state(self._scatters.states[k], shrunken)
            states.append(self._latest[k][1])

        costs, dof = np.column_stack([state.distances for state in states]), np.inf
        if self._options.cost == "likelihood":
            if self._options.heavy_tails:
                costs, dof = _student_costs(costs, path, self._scale.size)
            costs += [state.log_determinant for state in states]
        return Estimate(states, costs, dof)

    def _fit_state(self, scatter: Scatter, shrunken: bool) -> StateModel:
        n_days, n_assets = scatter.n_days, scatter.mean.size
        divisor = scatter.mass * (1 - 1 / n_days)
        variances = scatter.diagonal / divisor * (1 + _ROUNDING) + _ROUNDING**2
        if self._options.shrink and not shrunken:
            variances += variances.mean() * _RIDGE_DAYS / n_days
        to_correlation = (variances * divisor) ** -0.5
        mean, kept, optimism = scatter.mean, 1.0, 0.0
        weigh_edges = partial(self._graph.weigh, scatter.products, scatter.shift)

        if shrunken:
            mean_square = weigh_edges(to_correlation, absolute=False)
            kept = self._share_of_correlation(scatter, mean_square)
            typical = variances.mean()
            kept_mean = _share_of_signal(typical / n_days, float(np.mean(mean**2)))
            spread_noise = self._square_noise * np.mean(variances**2) / n_days
            kept_spread = _share_of_signal(spread_noise, variances.var())
            mean, variances = kept_mean * mean, typical + kept_spread * (variances - typical)
            # Leave-one-out correction: a day lies closer to a state that it helped to fit.
            optimism = 2 * (kept_mean + kept_spread + min(n_assets - 1, 3) * kept) / n_days

        if self._options.precision == "full":
            # A full inverse needs about twice as many days as assets; with fewer, damp it.
            kept *= min(1, 2 * n_days / (n_days + 2 * n_assets))
            cliques = np.arange(n_assets)[None]
        elif kept == 0:
            cliques = np.full((n_assets, 4), -1)
            cliques[:, 3] = np.arange(n_assets)
        else:
            if self._options.covariance == "absolute":
                to_unit = self._scale / np.max(self._scale / to_correlation)
                weigh_edges(to_unit, absolute=True)
            elif not shrunken:
                weigh_edges(to_correlation, absolute=False)
            cliques = self._graph.cliques()

        units = to_correlation * np.sqrt(kept * variances)
        blocks = covariance_blocks(scatter.products, scatter.shift, units, variances, cliques)
        if self._options.covariance == "absolute":
            np.abs(blocks, out=blocks)
        state = self._invert(mean, cliques, blocks)
        state.distances[scatter.members] *= 1 + optimism
        return state

    def _share_of_correlation(self, scatter: Scatter, mean_square: float) -> float:
        """Return the share of the squared correlations that is signal, if any is."""
        n_assets = scatter.mean.size
        influences = self._influences[scatter.members]
        # Days of uneven size make a correlation noisier than their number suggests.
        unevenness = np.mean(influences**2) / influences.mean() ** 2 * n_assets / (n_assets + 2)
        noise = max(unevenness, 1) / (influences.size - 1)
        # By chance alone the ratio is 1, with a standard deviation of 2 / n_assets.
        significant = mean_square / noise > 1.02 + 5 / n_assets
        return _share_of_signal(noise, mean_square) if significant else 0.0

    def _invert(self, mean: Floats, cliques: Labels, blocks: Floats) -> StateModel:
        if self._options.precision == "sparse":
            least = _ROUNDING * blocks[:, 3, 3]
            logo = LoGoFactors.fit(cliques, blocks)
            if self._options.covariance == "signed":
                np.maximum(logo.residuals, least, out=logo.residuals)
            distances = logo_distances(self._by_asset, mean, cliques, logo.slopes, logo.residuals)
            return StateModel(mean, logo, np.log(np.abs(logo.residuals)).sum(), distances)
        precision = np.linalg.inv(blocks[0])
        deviations = self._by_asset - mean[:, None]
        distances = np.einsum("it,it->t", precision @ deviations, deviations)
        return StateModel(mean, precision, np.linalg.slogdet(blocks[0])[1], distances)


def _share_of_signal(noise: float, observed: float) -> float:
    """Return the James-Stein factor for estimates whose mean square is `observed`."""
    return 1 - noise / observed if observed > noise else 0.0


def _square_noise(by_day: Singles, weights: Floats) -> float:
    """Return the variance of a weighted squared return over its squared mean: 2 when normal."""
    terms = np.square(by_day, dtype=np.float64)
    squares, fourths = weights @ terms, weights**2 @ np.square(terms, out=terms)
    n_days = weights.sum() ** 2 / (weights @ weights)
    return max(float(np.mean(n_days * fourths / squares**2)) - 1, 2)


def _day_weights(sizes: Floats, n_assets: int) -> Floats:
    """Return Huber's weights: 1, except on days larger than normal noise would make them."""
    limit = np.median(sizes) * (1 + 3 * np.sqrt(2 / n_assets))
    # The floor keeps a state of large days estimable when most days hardly move.
    limit = max(limit, 0.05 * sizes.mean())
    return limit / np.maximum(sizes, limit)


def _student_costs(distances: Floats, path: Labels, n_assets: int) -> tuple[Floats, float]:
    """Return the costs under the likeliest Student-t, with one scale per state, and its dof."""
    # The log(2) term makes the cost tend to the Gaussian one as the degrees of freedom grow.
    constants = np.array([-2 * log_constant(dof, n_assets) for dof in _DOFS]) - n_assets * np.log(2)
    distances = np.maximum(distances, 0)
    own = distances[np.arange(path.size), path]
    scales = student_scales(own / n_assets, path, distances.shape[1], _DOFS / n_assets)
    rest = n_assets * np.log(scales) + constants
    best = (misfit(own[:, None] / scales[path], n_assets, _DOFS) + rest[path]).sum(axis=0).argmin()
    dof = float(_DOFS[best])
    costs = misfit(distances / scales[:, best], n_assets, dof) + rest[:, best]
    return costs, dof if dof < _NORMAL_DOF else np.inf


_FIRST_SPELL = 20  # days; a start ignores time, so its own rate of switching says nothing
_MOST_OVERSTATEMENT = 8.0


# Costs are -2 log likelihoods, so the price of a switch has no units.
def choose_penalty(costs: Floats, path: Labels, *, first: bool) -> float:
    """Return twice the log odds against a switch, times the costs' overstatement of evidence."""
    n_days, n_states = costs.shape
    if n_states == 1:
        return 0.0
    n_switches = max(float(np.count_nonzero(np.diff(path))), 1)
    if first:
        n_switches = min(n_switches, n_days / _FIRST_SPELL)
    odds = (n_states - 1) * (n_days - n_switches) / n_switches
    return 2 * max(float(np.log(odds)), 0) * _overstatement(costs, path)


def _overstatement(costs: Floats, path: Labels) -> float:
    """Return the factor by which the costs overstate the evidence between states.

    Under a correct model, the cost margin over the nearest rival state has a variance of four times
    its mean. The factor is the observed variance over that.
    """
    variance = mean = 0.0
    for state in range(costs.shape[1]):
        own = costs[path == state]
        margins = np.delete(own, state, axis=1) - own[:, [state]]
        nearest = margins[:, margins.mean(axis=0).argmin()]
        variance += nearest.size * nearest.var()
        mean += nearest.sum()
    return float(np.clip(variance / (4 * mean), 1, _MOST_OVERSTATEMENT)) if mean > 0 else 1.0
