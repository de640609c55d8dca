"""Turns the models' forecasts of the next innovations into those of summed returns."""

from typing import Any, NamedTuple

import numpy as np

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench.risk.market_risk._gaps import DIAGONAL, LOOSE
from msbench.risk.market_risk._innovations import LONG_RUN, Outlook, Structure

_REVERSION_ROWS = 70  # over which the long run gets half of a forecast
_OUTLYING = 30.0  # an asset's variance over its usual one, in multiples of the others'


class Factored(NamedTuple):
    """Covariances of a large book, each B' F B + (I - B'P) D (I - P'B) + `floor`.

    P and B are the `factors`: their portfolios and the assets' loadings. F is `common`, and D has
    `specific` on its diagonal. The last three run by rows and horizons first.
    """

    factors: Floats
    common: Floats
    specific: Floats
    floor: Floats

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        portfolios, loadings = self.factors
        taken = portfolios * self.specific[..., None, :]
        half = (self.common + taken @ portfolios.T) @ loadings / 2 - taken
        half = loadings.T @ half + self.floor[..., None, None] / 2
        np.einsum("...ii->...i", half)[...] += self.specific / 2
        return half + half.mT

    def variances(self, weights: Floats) -> Floats:
        """Take weights as rows by books by assets, and return rows by horizons by books."""
        portfolios, loadings = self.factors
        exposures = weights @ loadings.T
        specific = self.specific @ ((weights - exposures @ portfolios) ** 2).mT
        common = np.vecdot(exposures[:, None] @ self.common, exposures[:, None])
        return common + specific + self.floor[..., None] * weights.sum(axis=-1)[:, None] ** 2

    def least_variance(self) -> Floats:
        """Return the first covariance's minimum-variance weights, by Woodbury's identity."""
        (portfolios, loadings), specific = self.factors, self.specific[0, 0]
        taken = portfolios * specific
        half = (self.common[0, 0] + taken @ portfolios.T) @ loadings / 2 - taken
        left, right = np.vstack([loadings, half]) / specific, np.vstack([half, loadings])
        inner = np.eye(len(left)) + right @ left.T
        weights = 1 / specific - np.linalg.solve(inner, right @ (1 / specific)) @ left
        return weights / weights.sum()


def factored(structure: Structure, common: Floats, residual: Floats, floor: Floats) -> Factored:
    """Return covariances from the variances of the assets' residuals.

    An asset's own return enters the factors, which hides a share of its specific variance. One
    that is too new to have a variance is taken to be typical.
    """
    leverage = np.minimum(np.prod(structure.factors, axis=0).sum(axis=0), 0.9)
    known = np.count_nonzero(residual, axis=-1, keepdims=True)
    typical = np.where(known, residual.sum(axis=-1, keepdims=True) / np.maximum(known, 1), 1e-4)
    specific = np.where(residual > 0, residual, typical) / (1 - leverage)
    return Factored(structure.factors.copy(), common, specific, floor)


def of_series(
    structure: Structure, one_row: Floats, outlook: Outlook, horizons: Integers
) -> Floats:
    """Return the covariances of the series' sums, as rows by horizons by series by series."""
    out = np.empty((*outlook.seasons.shape, *one_row.shape[1:]))
    maps = structure.stretch, structure.lag, structure.moments[LONG_RUN], structure.trust
    _of_series(one_row, *outlook, *maps, structure.terms[LOOSE, DIAGONAL], horizons, out)
    return out


@kernel
def long_run_share(horizon: int, trust: float) -> float:
    """Return the long run's weight in a forecast, which is less where it is poorly known."""
    return trust * (horizon - 1) / (trust * (horizon - 1) + _REVERSION_ROWS)


@kernel
def _of_series(
    one_row: Floats,
    seasons: Floats,
    extra: Floats,
    drifts: Floats,
    losses: Floats,
    stretch: Floats,
    lag: Floats,
    long_run: Floats,
    trust: Floats,
    precisions: Floats,
    horizons: Integers,
    out: Floats,
) -> None:
    n, kept, taken = len(trust), np.empty(len(trust)), np.empty(len(trust))
    for t in range(len(out)):
        for k, horizon in enumerate(horizons):
            mean = out[t, k]  # the covariance of the sum, per row
            for i in range(n):
                for j in range(n):
                    mean[i, j] = one_row[t, i, j]
                mean[i, i] += extra[t, k, i] if extra.shape[2] == n else 0
                taken[i] = np.sqrt(long_run_share(horizon, trust[i]))
                kept[i] = np.sqrt(1 - taken[i] ** 2)
            if losses[t].any():
                _unstretch(mean, stretch, losses[t], precisions)
            if horizon > 1:
                for i in range(n):
                    for j in range(n):
                        mean[i, j] *= kept[i] * kept[j]
                        mean[i, j] += taken[i] * taken[j] * long_run[i, j]
                # Every innovation but the last also moves the row after it.
                _transform(mean, lag[0], lag[1], 1 - 1 / horizon)
            for i in range(n):
                for j in range(n):
                    total = horizon * mean[i, j] + drifts[t, i] * drifts[t, j]
                    mean[i, j] = seasons[t, k] * total


@kernel
def _unstretch(covariance: Floats, stretch: Floats, losses: Floats, precisions: Floats) -> None:
    """Undo the stretch. An asset that jumped out of all proportion keeps that risk to itself."""
    n, left, right = len(precisions), stretch[0].copy(), stretch[1].copy()
    for k in range(len(left)):
        for i in range(n):
            left[k, i] *= -losses[k]
    ratios, total, n_live = np.empty(n), 0.0, 0
    for i in range(n):
        ratios[i] = covariance[i, i] * precisions[i]
        if ratios[i] > 0:
            total, n_live = total + np.log(ratios[i]), n_live + 1
    for i in range(n):
        if ratios[i] > 0 and n_live > 1:
            others = np.exp((total - np.log(ratios[i])) / (n_live - 1))
            scale = np.sqrt(ratios[i] / others / _OUTLYING)
            for k in range(len(left) if scale > 1 else 0):
                left[k, i], right[k, i] = left[k, i] * scale, right[k, i] / scale
    _transform(covariance, left, right, 1.0)


@kernel
def _transform(covariance: Floats, left: Floats, right: Floats, share: float) -> None:
    """Move S by this share of the way to M S M', where M is the identity plus left.T @ right.

    The rows in use come first.
    """
    used = 0
    while used < len(right) and right[used].any():
        used += 1
    if used == 0:
        return
    product = right[:used] @ covariance
    twice = (product @ right[:used].T) @ left[:used]
    for k in range(used):
        for i in range(len(covariance)):
            product[k, i] = share * (product[k, i] + twice[k, i] / 2)
    half = left[:used].T @ product
    for i in range(len(half)):
        for j in range(len(half)):
            covariance[i, j] += half[i, j] + half[j, i]
