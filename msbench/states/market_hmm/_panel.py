"""The returns that every family of states is fitted to, scaled so that assets have equal noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from msbench._arrays import Floats
from msbench._numerics.averages import past_sums
from msbench._numerics.linalg import leading_axes
from msbench.risk.factor_garch import FactorGarch
from msbench.states.market_hmm._constants import (
    DOMINANCE,
    FAST,
    MOST_AXES,
    MOST_EXPLAINED,
    MOST_GROUPS,
)
from msbench.states.market_hmm._em import Fit, one_student
from msbench.states.market_hmm._filter import Emission


@dataclass(frozen=True)
class Factors:
    """Once divided by `scale`, days have `variances` along `axes` and unit noise elsewhere.

    Only the first `rank` axes stand out from what noise alone would give. Beside very
    strong factors, errors in `scale` can add a faint one or two.
    """

    scale: Floats
    axes: Floats  # assets by axes, orthonormal
    variances: Floats
    rank: int

    @property
    def has_market(self) -> bool:
        """Whether one factor dominates the others."""
        first, second = np.append(self.variances, 1)[:2] - 1
        return bool(self.rank and first > DOMINANCE * second)


@dataclass(frozen=True)
class Panel:
    """Returns prepared for the search, with their factor model.

    `days` are the `standardised` returns, rescaled to long-run volatility by `volatility`, less
    `centre`, and divided by `factors.scale`. `scores` are their projections on the factors' axes,
    `norms` their squared lengths, and `one` is the fit of a single Student-t.
    """

    standardised: Floats
    volatility: FactorGarch
    centre: Floats
    days: Floats
    factors: Factors
    scores: Floats
    norms: Floats
    one: Fit

    @classmethod
    def of(
        cls, standardised: Floats, rng: np.random.Generator, volatility: FactorGarch | None = None
    ) -> Self:
        n_days, n_assets = standardised.shape
        volatility = volatility or FactorGarch.flat(n_assets)
        steadied = volatility.steadied(standardised)[0]
        weights = one_student(squared_norms(steadied), n_assets).weights[0]
        centre = weights @ steadied / weights.sum()
        days = steadied - centre

        guess = rng.standard_normal((n_assets, min(MOST_AXES, n_assets, n_days // 2)))
        guess[:, 0] = 1
        factors = find_factors(days, weights, guess, n_iter=2)
        days /= factors.scale
        scores, norms = days @ factors.axes, squared_norms(days)
        leading = slice(factors.rank)
        whitened = norms - scores[:, leading] ** 2 @ (1 - 1 / factors.variances[leading])
        one = one_student(whitened, n_assets)
        return cls(standardised, volatility, centre, days, factors, scores, norms, one)

    def steadied(self, rng: np.random.Generator) -> Self:
        """Return the same returns with the clustering of their volatility taken out.

        Each asset's noise gets a GJR model, and so do the factors before the widest gap in their
        variances. The states may differ in the later ones.
        """
        axes, values = self.principal_axes
        count = 1 + np.argmax(values[:-1] / (values[1:] + 1e-3)) if len(values) > 2 else 0
        volatility = FactorGarch.fit(self.standardised, axes[:, :count], np.ones(len(axes)))
        return self.of(self.standardised, rng, volatility)

    def own_clustering_gain(self) -> float:
        """Return the nats gained by forecasting each asset's share of a day's noise from its past.

        It is a score test, on a sample of the assets.
        """
        sample, leading = slice(MOST_AXES), slice(self.factors.rank)
        common = self.scores[:, leading] @ self.factors.axes[sample, leading].T
        sizes = np.abs(self.days[:, sample] - common) + 1e-6
        shares = sizes / sizes.mean(axis=1, keepdims=True)
        shares = (shares - shares.mean(axis=0)).ravel(order="F")  # the assets, end to end
        past = past_sums(shares[:, None], np.array([0.5 ** (1 / FAST)]))
        norms = np.linalg.norm(shares) * np.linalg.norm(past) + 1e-6
        return max(float(np.vdot(shares, past) / norms), 0.0) ** 2 * shares.size / 2

    @property
    def is_steadied(self) -> bool:
        return bool(self.volatility.garch[1:].any())

    @property
    def day_weights(self) -> Floats:
        return self.one.weights[0]

    @cached_property
    def principal_axes(self) -> tuple[Floats, Floats]:
        """Return leading eigenvectors and eigenvalues of the assets' correlations.

        Unlike `factors`, they do not favour assets with little noise, so they change less with
        the sample of assets.
        """
        guess = self.factors.axes[:, :MOST_GROUPS] * self.factors.scale[:, None]
        axes, values = leading_axes(self.standardised, guess, n_iter=3)
        return axes, values / np.vdot(self.standardised, self.standardised) * len(axes)

    def steadied_days(self) -> Floats:
        """Return the days in the coordinates that an `Emission` takes."""
        return self.days * self.factors.scale + self.centre

    def start(self, probabilities: Floats) -> Fit:
        return Fit.start(probabilities, self.one)

    def emission(
        self,
        fit: Fit,
        *,
        means: Floats,
        diagonal: Floats,
        axes: Floats,
        gains: Floats,
        log_dets: Floats,
        dims: int,
    ) -> Emission:
        """Return the densities whose parameters are given in the coordinates of `days`."""
        scale = self.factors.scale
        arrays = (self.centre + means * scale, diagonal / scale**2, axes / scale, gains)
        means, diagonal, axes, gains = map(np.ascontiguousarray, arrays)
        return Emission(means, diagonal, axes, gains, log_dets, dims, fit.dof, self.volatility)


def squared_norms(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


def find_factors(centred: Floats, day_weights: Floats, guess: Floats, n_iter: int) -> Factors:
    """Fit a factor model: principal axes, each asset's noise beside them, then the axes again."""
    n_days, n_assets = centred.shape
    rows = centred * np.sqrt(day_weights / n_days)[:, None]
    total = squared_norms(rows.T)
    total = np.maximum(total, 1e-12 * total.max())
    rows /= np.sqrt(total)
    axes, values = leading_axes(rows, guess, n_iter)
    rank, noise = count_factors(values, n_assets, n_days, n_assets)

    own = np.ones(n_assets)
    for _ in range(3):
        explained = axes[:, :rank] ** 2 @ (values[:rank] - noise) * own
        change = (1 - np.minimum(explained, MOST_EXPLAINED)) / own
        own *= change
        rows /= np.sqrt(change)
        axes, values = leading_axes(rows, axes / np.sqrt(change)[:, None], n_iter)
        rank, noise = count_factors(values, float(np.sum(1 / own)), n_days, n_assets)
        if np.log(change).std() < 0.2:
            break
    return Factors(np.sqrt(total * own * noise), axes, values / noise, rank)


def count_factors(values: Floats, total: float, n_days: float, n_assets: int) -> tuple[int, float]:
    """Count eigenvalues beyond the Marchenko-Pastur edge; return the noise variance too."""
    edge = (1 + np.sqrt(n_assets / n_days)) ** 2 * (1 + 2 / np.sqrt(n_days * n_assets) ** (2 / 3))
    most = min(len(values) - 1, n_assets // 2, n_days // 4)
    rank, noise = 0, total / n_assets
    while rank < most and values[rank] > edge * noise:
        total -= values[rank]
        rank += 1
        noise = max(total / (n_assets - rank), 1e-8 * values[0])
    return rank, noise


def spike_strengths(eigenvalues: Floats, ratio: float | Floats) -> Floats:
    """Invert eigenvalue = (1 + strength)(1 + ratio / strength); chance gives sqrt(ratio)."""
    half = np.maximum((eigenvalues - 1 - ratio) / 2, np.sqrt(ratio))
    return half + np.sqrt(np.maximum(half**2 - ratio, 0))


def spike_evidence(eigenvalues: Floats, ratio: float | Floats) -> Floats:
    """Return twice the log Bayes factor per day of factors in unknown directions, over noise."""

    def primitive(x: Floats) -> Floats:
        return x - ratio / x + (1 - ratio) * np.log((x + ratio) / (1 + x)) - (1 + ratio) * np.log(x)

    gains = primitive(spike_strengths(eigenvalues, ratio)) - primitive(np.sqrt(ratio))
    return gains.sum(axis=-1)
