"""Fully invested portfolios of least variance, and the shrunk moments that they are built from.

Without shrinkage, an optimiser chases the noise in means and covariances.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import LinAlgError, cho_solve, cholesky
from scipy.optimize import nnls

from msbench._arrays import Floats
from msbench.errors import InputError

# Means that differ by less than this share of a day's volatility differ by rounding alone.
_SAME_MEANS = 1e-10
# The penalty that imposes the target mean in least squares. The miss is about its inverse square.
_CONSTRAINT_WEIGHT = 1e6
# A state's covariance is shrunk towards the whole sample's, as if by this many extra days.
_PRIOR_DAYS = 20
# Keeps the covariance invertible when an asset is the market itself, or a copy of another.
_LEAST_OWN_VARIANCE = 1e-3


def minimum_variance(covariance: ArrayLike) -> Floats:
    """Return the weights of least variance that sum to one.

    Parameters
    ----------
    covariance : array of shape (assets, assets)
        It must be positive definite.

    Returns
    -------
    ndarray of shape (assets,)
        The weights, which may be negative.

    Examples
    --------
    >>> minimum_variance([[1.0, 0.0], [0.0, 3.0]]).round(2).tolist()
    [0.75, 0.25]
    """
    root = _root(covariance)
    weights = cho_solve((root, False), np.ones(len(root)))
    return weights / weights.sum()


def mean_variance(mean: ArrayLike, covariance: ArrayLike, target: float) -> Floats:
    """Return the weights of least variance that sum to one and have a given mean.

    Parameters
    ----------
    mean : array of shape (assets,)
        The expected returns.
    covariance : array of shape (assets, assets)
        It must be positive definite.
    target : float
        The portfolio's mean, in the same unit. Where all means are equal, no weights can move it,
        and it is ignored.

    Returns
    -------
    ndarray of shape (assets,)
        The weights, which may be negative.

    Examples
    --------
    >>> mean_variance([0.0, 1.0], np.eye(2), target=1.5).round(2).tolist()
    [-0.5, 1.5]
    """
    root = _root(covariance)
    means = _means(mean, root)
    safest = minimum_variance(covariance)
    if _all_equal(means, root):
        return safest
    # Markowitz's closed form, as the minimum-variance portfolio plus a zero-sum tilt. This
    # form avoids the cancellation in BC - A^2 when the means are close.
    excess = means - safest @ means
    tilt = cho_solve((root, False), excess)
    return safest + tilt * (target - safest @ means) / (tilt @ excess)


def long_only(mean: ArrayLike, covariance: ArrayLike, target: float) -> Floats:
    """Return the weights of `mean_variance` without short sales.

    Parameters
    ----------
    mean : array of shape (assets,)
        The expected returns.
    covariance : array of shape (assets, assets)
        It must be positive definite.
    target : float
        The portfolio's mean, in the same unit. One that is out of reach becomes the nearest in
        reach.

    Returns
    -------
    ndarray of shape (assets,)
        The weights, which sum to one.

    Examples
    --------
    >>> long_only([0.0, 1.0], np.eye(2), target=1.5).round(2).tolist()
    [0.0, 1.0]
    """
    root = _root(covariance)
    means = _means(mean, root)
    rows = [root / np.abs(root).max()]
    if not _all_equal(means, root):
        excess = means - np.clip(target, means.min(), means.max())
        rows.append(_CONSTRAINT_WEIGHT * excess / np.ptp(means))
    # Scaling the weights scales all rows but the last alike, so normalising afterwards is exact.
    system = np.vstack([*rows, np.ones(len(root))])
    wanted = np.zeros(len(system))
    wanted[-1] = 1.0
    weights, _ = nnls(system, wanted, maxiter=50 * len(root))
    return weights / weights.sum()


def _root(covariance: ArrayLike) -> Floats:
    try:
        return cholesky(np.asarray(covariance, dtype=np.float64))
    except (LinAlgError, ValueError) as error:
        raise InputError(
            "the covariance must be a finite, positive definite matrix; "
            "msbench.portfolio.weights.shrunk_moments gives one."
        ) from error


def _means(mean: ArrayLike, root: Floats) -> Floats:
    means = np.asarray(mean, dtype=np.float64)
    if means.shape != (len(root),) or not np.isfinite(means).all():
        raise InputError(f"the mean must hold one finite number for each of {len(root)} assets.")
    return means


def _all_equal(means: Floats, root: Floats) -> bool:
    return bool(np.ptp(means) <= _SAME_MEANS * np.abs(root).max())


class MeanAndCovariance(NamedTuple):
    mean: Floats
    covariance: Floats


def shrunk_moments(returns: Floats) -> MeanAndCovariance:
    """Shrink means towards their average, and the covariance towards a one-factor model.

    Parameters
    ----------
    returns : ndarray of shape (days, assets)
        Complete simple returns.

    Returns
    -------
    mean : ndarray of shape (assets,)
        The mean return of one day.
    covariance : ndarray of shape (assets, assets)
        The covariance of one day.
    """
    average = np.full(returns.shape[1], returns.mean())
    return MeanAndCovariance(_shrunk_mean(returns, average), _shrunk_covariance(returns))


def state_moments(returns: Floats, pooled: MeanAndCovariance) -> MeanAndCovariance:
    """Estimate moments from one state's days, leaning on the estimate from all days.

    Parameters
    ----------
    returns : ndarray of shape (days, assets)
        Complete simple returns of the state's days.
    pooled : tuple
        What `shrunk_moments` gave for all days.

    Returns
    -------
    mean : ndarray of shape (assets,)
        The mean return of one day.
    covariance : ndarray of shape (assets, assets)
        The covariance of one day.
    """
    days = len(returns)
    if days < 3 or not np.ptp(returns, axis=0).any():
        return pooled
    own = days / (days + _PRIOR_DAYS)
    covariance = own * _shrunk_covariance(returns) + (1 - own) * pooled.covariance
    return MeanAndCovariance(_shrunk_mean(returns, pooled.mean), covariance)


def _shrunk_mean(returns: Floats, prior: Floats) -> Floats:
    """Bayes-Stein, after Jorion (1986): the prior's weight is the share that noise explains."""
    sample = returns.mean(axis=0)
    noise = returns.var(axis=0).sum() / len(returns)
    return sample + (prior - sample) * noise / (noise + np.square(sample - prior).sum())


def _shrunk_covariance(returns: Floats) -> Floats:
    """After Ledoit and Wolf (2003): the model's weight is sampling noise over its misfit."""
    days = len(returns)
    centred = returns - returns.mean(axis=0)
    sample = centred.T @ centred / days
    variances = sample.diagonal()

    with_market = sample.mean(axis=1)
    market_variance = max(with_market.mean(), 1e-12 * variances.mean())
    model = np.outer(with_market, with_market) / market_variance
    np.fill_diagonal(model, variances)

    noise = (np.square(np.square(centred).sum(axis=1)).mean() - np.square(sample).sum()) / days
    misfit = np.square(sample - model).sum()
    weight = noise / misfit if misfit > noise > 0 else 1.0
    return weight * model + (1 - weight) * sample + np.diag(_LEAST_OWN_VARIANCE * variances)
