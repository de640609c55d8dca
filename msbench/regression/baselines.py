"""Least squares and lasso on the flattened tensor, with the tensor model's interface."""

from typing import Any, Self

import numpy as np
import xarray as xr
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.linear_model import lars_path_gram

from msbench._arrays import Floats
from msbench.errors import InputError
from msbench.regression._inputs import read_covariates, read_targets, standardise
from msbench.regression.forecasts import forecast_table, tail_probability

_FOLDS = 5
_PENALTIES = np.geomspace(1, 1e-3, 30)  # as shares of the least that leaves no coefficient
_JITTER, _RIDGE = 1e-6, 1e-10


class TooFewRows(InputError):
    """The baseline is not defined on so few rows."""


class _Linear(BaseEstimator):
    """One fixed regression per equation."""

    def fit(self, X: Any, y: Any) -> Self:
        """Fit each equation on all rows.

        Parameters
        ----------
        X : array of shape (rows, p1, p2) or (rows, p1, p2, p3), or a list of one per equation
            The covariates.
        y : array of shape (rows,) or (rows, equations)
            The targets.

        Returns
        -------
        self
        """
        covariates = read_covariates(X)
        targets = read_targets(y, covariates)
        self._modes, self._equations = covariates.modes, targets.columns
        scaled, self._centre, self._multiplier = standardise(covariates.values)
        self._mean = targets.to_numpy().mean(axis=0)
        each = np.broadcast_to(scaled, (len(self._mean), *scaled.shape[1:]))
        self._slopes = self._solve(each, (targets.to_numpy() - self._mean).T)
        self.coef_ = (self._slopes * self._multiplier).reshape(-1, 1, *covariates.shape)
        self.labels_ = np.zeros(len(targets), dtype=np.int64)
        return self

    def forecast(
        self, X: Any, y: Any = None, *, horizon: int = 1, level: float = 0.9
    ) -> xr.Dataset:
        """Forecast further rows, with intervals.

        Parameters
        ----------
        X : array, or list of arrays
            The rows' covariates, laid out as in `fit`.
        y, horizon : optional
            Ignored, since there are no states for them to tell. They let this model stand in for
            `SwitchingTensorRegression`.
        level : float, default 0.9
            The probability of each central interval.

        Returns
        -------
        xarray.Dataset
            `mean`, `lower` and `upper`, each shaped (row, equation), in the units of the targets.
        """
        covariates = read_covariates(X, self._modes)
        scaled = (covariates.values - self._centre[:, None]) * self._multiplier[:, None]
        mean = self._mean + (scaled @ self._slopes[..., None])[..., 0].T
        reach = self._reach(scaled, tail_probability(level))
        return forecast_table(
            covariates.rows, self._equations, mean=mean, lower=mean - reach, upper=mean + reach
        )

    def _solve(self, covariates: Floats, targets: Floats) -> Floats:
        """Return (equation, cell) slopes, from standardised covariates and centred targets."""
        raise NotImplementedError

    def _reach(self, scaled: Floats, tail: float) -> Floats:
        """Return half the width of the forecast intervals."""
        raise NotImplementedError


class LeastSquares(_Linear):
    """Ordinary least squares on the flattened tensor, with Student's t intervals.

    It needs two rows more than there are covariates.

    Attributes
    ----------
    coef_ : ndarray of shape (equations, 1, p1, p2[, p3])
        The coefficients of the one state, in the units given.
    labels_ : ndarray of shape (rows,)
        Each row's state, which is always 0.
    """

    def coef_interval(self, level: float = 0.9) -> Floats:
        """Return confidence limits of the coefficients.

        Parameters
        ----------
        level : float, default 0.9
            The probability of each central interval.

        Returns
        -------
        ndarray of shape (2, equations, 1, p1, p2[, p3])
            The lower and the upper limits.
        """
        errors = np.sqrt(self._variance[:, None] * np.einsum("ecc->ec", self._inverse))
        quantile = -special.stdtrit(self._freedom, tail_probability(level))[:, None]
        reach = (quantile * errors * self._multiplier).reshape(self.coef_.shape)
        return np.array([self.coef_ - reach, self.coef_ + reach])

    def _solve(self, covariates: Floats, targets: Floats) -> Floats:
        _, self._n_rows, n_cells = covariates.shape
        if self._n_rows < n_cells + 2:
            raise TooFewRows(
                f"least squares on {n_cells:,} covariates needs {n_cells + 2:,} rows, "
                f"and has {self._n_rows:,}."
            )
        products = np.array([rows.T @ rows for rows in covariates])
        self._inverse = np.linalg.pinv(products, rcond=1e-12, hermitian=True)
        self._freedom = self._n_rows - 1 - np.einsum("eij,eij->e", products, self._inverse).round()
        slopes = (targets[:, None] @ covariates @ self._inverse)[:, 0]
        errors = targets - (covariates @ slopes[..., None])[..., 0]
        self._variance = (errors**2).sum(axis=1) / self._freedom
        return slopes

    def _reach(self, scaled: Floats, tail: float) -> Floats:
        leverage = 1 / self._n_rows + ((scaled @ self._inverse) * scaled).sum(axis=2).T
        return -special.stdtrit(self._freedom, tail) * np.sqrt(self._variance * (1 + leverage))


class Lasso(_Linear):
    """The lasso on the flattened and standardised tensor, with a cross-validated penalty.

    Thirty penalties, over a thousandfold range, are tried on five blocks of consecutive rows. The
    forecast intervals are normal, with the cross-validated error as their variance.

    Attributes
    ----------
    coef_ : ndarray of shape (equations, 1, p1, p2[, p3])
        The coefficients of the one state, in the units given.
    labels_ : ndarray of shape (rows,)
        Each row's state, which is always 0.
    """

    def _solve(self, covariates: Floats, targets: Floats) -> Floats:
        if targets.shape[1] < 2 * _FOLDS:
            raise TooFewRows(f"lasso needs {2 * _FOLDS} rows, and has {targets.shape[1]}.")
        slopes, variances = zip(*map(_cross_validate, covariates, targets), strict=True)
        self._variance = np.array(variances)
        return np.array(slopes)

    def _reach(self, scaled: Floats, tail: float) -> Floats:
        return -special.ndtri(tail) * np.sqrt(self._variance)


def lasso_path(products: Floats, correlations: Floats, penalties: Floats) -> Floats:
    """Minimise `b @ products @ b / 2 - b @ correlations + penalty * sum(abs(b))` over b.

    `penalties` fall, and the result is (penalty, covariate). It uses least angle regression, as
    nested lags are so collinear that coordinate descent takes thousands of passes.
    """
    unit, n_cells = penalties[-1], len(products)
    if unit == 0:
        return np.zeros((len(penalties), n_cells))
    # The solver's tolerance is absolute, so the least penalty is scaled to 1. It goes astray on
    # ties and on redundant covariates, which a tiny jitter and a tiny ridge remove.
    knots, _, coef = lars_path_gram(
        correlations / unit + _JITTER * np.sin(np.arange(n_cells) ** 2 + 1),
        products + _RIDGE * products.diagonal().max() * np.eye(n_cells),
        n_samples=1,
        max_iter=100 * n_cells,
        alpha_min=1,
        method="lasso",
    )
    return unit * np.column_stack([np.interp(-penalties / unit, -knots, each) for each in coef])


def _cross_validate(rows: Floats, target: Floats) -> tuple[Floats, float]:
    """Return the lasso's slopes at the best penalty, and its mean squared error out of sample."""
    products, correlations = rows.T @ rows, target @ rows
    penalties = np.abs(correlations).max() * _PENALTIES
    errors = []
    for held, outcomes in zip(
        *(np.array_split(each, _FOLDS) for each in (rows, target)), strict=True
    ):
        # All rows sum to zero, so the held-out ones give the means of the others.
        kept = len(rows) - len(held)
        centre, mean = -held.sum(axis=0) / kept, -outcomes.sum() / kept
        path = lasso_path(
            products - held.T @ held - kept * np.outer(centre, centre),
            correlations - outcomes @ held - kept * mean * centre,
            penalties * kept / len(rows),
        )
        errors.append(((outcomes - mean - path @ (held - centre).T) ** 2).mean(axis=1))
    scores = np.mean(errors, axis=0)
    return lasso_path(products, correlations, penalties[[scores.argmin()]])[0], scores.min()
