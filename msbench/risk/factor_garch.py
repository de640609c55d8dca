"""Take volatility clustering out of returns, so that what is left can be searched for states.

Dividing each asset by its own deviation is not enough: its correlations would still rise and fall
with the volatility of its factors. So each factor and each asset's own noise has a GJR model.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import qr

from msbench._arrays import Floats, Mask
from msbench._numerics.linalg import principal_components
from msbench.risk.volatility import GJR

# Degrees of freedom of the likelihood that fits variances. A normal one overreacts to outliers.
FITTING_DOF = 8.0
# Beyond this many columns, all share one set of GJR weights, which bounds the cost of a fit.
_MOST_FITTED = 16
_MOST_FACTORS = 10


def fit_garch(series: Floats) -> GJR:
    """Fit each column. Many columns share the median weights of an evenly spaced sample."""
    n_columns = series.shape[1]
    if n_columns <= _MOST_FITTED:
        return GJR.fit(series, FITTING_DOF)
    sample = GJR.fit(series[:, :: -(-n_columns // _MOST_FITTED)], FITTING_DOF)
    rise, fall, persistence = np.median([sample.rise, sample.fall, sample.persistence], axis=1)
    shared = rise, fall, max(persistence - (rise + fall) / 2, 0.0)
    return GJR(np.mean(series**2, axis=0), *np.outer(shared, np.ones(n_columns)))


def towards_groups(axes: Floats) -> Floats:
    """Rotate orthonormal columns so that each loads on its own group of assets.

    The result is like varimax's, but needs no iteration (Damle, Minden and Ying 2019).

    >>> mixed = np.array([[1, 1], [1, 1], [1, -1], [1, -1]]) / 2
    >>> np.abs(towards_groups(mixed)).round(1).tolist()
    [[0.7, 0.0], [0.7, 0.0], [0.0, 0.7], [0.0, 0.7]]
    """
    if not axes.size:
        return axes
    anchors = qr(axes.T, pivoting=True, mode="r")[1][: axes.shape[1]]
    left, _, right = np.linalg.svd(axes[np.sort(anchors)].T)
    return axes @ left @ right


@dataclass(frozen=True)
class FactorGarch:
    """A day's factors are `portfolios @ day`, and its noise is the day less `factors @ loadings`.

    `garch` holds a GJR model's four rows, with a column for each factor and then each asset.
    """

    portfolios: Floats
    loadings: Floats
    garch: Floats

    @classmethod
    def flat(cls, n_assets: int) -> Self:
        """Return the model that changes nothing."""
        none = np.empty((0, n_assets))
        return cls(none, none, np.outer([1.0, 0.0, 0.0, 0.0], np.ones(n_assets)))

    @classmethod
    def fit(cls, days: Floats, axes: Floats, scale: Floats) -> Self:
        """Fit centred `days`, whose factors lie along `axes` once they are divided by `scale`."""
        turned = np.ascontiguousarray(towards_groups(axes).T)
        portfolios, loadings = turned / scale, turned * scale
        factors = days @ portfolios.T
        parts = factors, days - factors @ loadings
        return cls(portfolios, loadings, np.hstack([np.array(fit_garch(part)) for part in parts]))

    def steadied(
        self, days: Floats, variances: Floats | None = None, skipped: Mask | None = None
    ) -> tuple[Floats, Floats]:
        """Rescale each day to long-run volatility, using only earlier days.

        Also return the next day's variances, which can be passed as `variances` to carry on.
        Days that are `skipped` do not update them.
        """
        garch = GJR(*self.garch)
        start = garch.level if variances is None else variances
        if not self.garch[1:3].any():
            return days, start
        rows = slice(None) if skipped is None else ~skipped
        # Unlike a product of matrices, these treat each day alone, so no other changes it by a bit.
        factors = np.matvec(self.portfolios, days[rows])
        parts = np.hstack([factors, days[rows] - np.vecmat(factors, self.loadings)])
        path = garch.filter(parts, start)
        parts *= np.sqrt((garch.level + 1e-300) / (path[:-1] + 1e-300))
        factors, noise = np.hsplit(parts, [len(self.portfolios)])
        steadied = np.zeros(days.shape)
        steadied[rows] = noise + np.vecmat(factors, self.loadings)
        return steadied, path[-1].copy()


def steady(centred: Floats) -> Floats:
    """Return centred returns with the clustering of their volatility taken out.

    The factors are the principal components before the widest gap between the leading ones. A
    single factor is the market, whose variance would hide all else, so it is scaled down to that of
    the smallest component computed.
    """
    scale = centred.std(axis=0)
    standardised = centred / scale
    scores = principal_components(standardised, _MOST_FACTORS + 1)
    lengths = np.linalg.norm(scores, axis=0)
    count = int(np.argmax(lengths[:-1] / lengths[1:])) + 1 if len(lengths) > 1 else 1
    axes = standardised.T @ scores[:, :count] / lengths[:count] ** 2
    if len(scale) == 2:  # one factor would leave neither asset any noise of its own
        return FactorGarch.fit(centred, np.eye(2), scale).steadied(centred)[0]
    model = FactorGarch.fit(centred, axes, scale)
    steadied = model.steadied(centred)[0]
    if count == 1 < len(lengths):
        steadied = steadied - steadied @ model.portfolios.T @ model.loadings * (
            1 - lengths[-1] / lengths[0]
        )
    return steadied
