"""Coordinates in which the assets' own noise is alike, whatever their units and volatilities."""

from dataclasses import dataclass

import numpy as np

from msbench._arrays import Floats, Mask
from msbench._numerics.linalg import leading_axes

# Factors may explain at most this much of an asset, or they would collapse onto it.
_MOST_EXPLAINED = 0.95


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
        """Whether one factor towers over the others."""
        return bool(self._gaps()[:1].any())

    @property
    def n_towering(self) -> int:
        """The most factors that all tower over the rest."""
        return int(np.max(np.flatnonzero(self._gaps()) + 1, initial=0))

    def _gaps(self) -> Mask:
        excess = self.variances[: self.rank + 1] - 1
        return excess[:-1] > 1.5 * excess[1:]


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
        change = (1 - np.minimum(explained, _MOST_EXPLAINED)) / own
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


def spike_strengths(eigenvalues: Floats, ratio: float) -> Floats:
    """Invert eigenvalue = (1 + strength)(1 + ratio / strength); chance gives sqrt(ratio)."""
    half = np.maximum((eigenvalues - 1 - ratio) / 2, np.sqrt(ratio))
    return half + np.sqrt(np.maximum(half**2 - ratio, 0))


def spike_evidence(eigenvalues: Floats, ratio: float) -> float:
    """Return twice the log Bayes factor per day of factors in unknown directions, over noise."""

    def primitive(x: Floats) -> Floats:
        return x - ratio / x + (1 - ratio) * np.log((x + ratio) / (1 + x)) - (1 + ratio) * np.log(x)

    return np.sum(primitive(spike_strengths(eigenvalues, ratio)) - primitive(np.sqrt(ratio)))
