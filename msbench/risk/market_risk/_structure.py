"""Estimates, every so many rows, the slow maps from returns to the mixture's series."""

import numpy as np

from msbench._arrays import Floats, Mask
from msbench._parallel import one_blas_thread
from msbench.risk.market_risk._gaps import CEILING, DIAGONAL, LOOSE, TIGHT, WEIGHTS, Assets
from msbench.risk.market_risk._innovations import (
    EVEN,
    GAIN,
    LAGGED,
    LONG_RUN,
    LOSS,
    PLAIN,
    ROWS,
    STRAIN,
    SUM,
    Structure,
)

_RANK = 32  # the most directions that are stretched, or that foretell the next row
_LONGEST_GAP = 100  # rows; a quarterly price still counts as current
_SQUARE = 1.7  # a surprise's mean square over its squared mean size
# An eigenvalue of the correlations under the first number is stretched by their ratio to the power
# of the second. A power over one half leaves the tightest hedges clear of the mixture's shrinkage.
_NARROW, _POWER, _MOST_STRETCH = 0.5, 0.6, 300


def start(n_assets: int, n_factors: int) -> Structure:
    n, n_stretches = n_factors or n_assets, 0 if n_factors else min(n_assets, _RANK)
    return Structure(
        moments=np.zeros((4, n, n)),
        trust=np.zeros(n),
        last=np.zeros((4, n)),
        counts=np.zeros(n_assets),
        since=np.zeros((n_assets, n)),
        errors=np.zeros((n_assets, n)),
        axes=np.zeros((n, n_assets)),
        terms=np.zeros((2, 3, n_assets)),
        lag=np.zeros((2, min(n, _RANK), n)),
        stretch=np.zeros((2, n_stretches, n)),
        tension=np.zeros((n_stretches, 3)),
        factors=np.zeros((2, n_factors, n_assets)),
        clock=np.array([0.0, 1.0, 0.0]),
    )


@one_blas_thread()
def refit(structure: Structure, assets: Assets, decay: float) -> None:
    """Estimate the maps afresh, and let the moments fade."""
    moments, axes, terms = structure.moments, structure.axes, structure.terms
    stretch, tension = structure.stretch, structure.tension
    strained = stretch[0].T * np.sqrt(tension[:, STRAIN])
    for part in (axes, terms, structure.lag, stretch, tension, structure.trust, moments[LONG_RUN]):
        part[...] = 0
    live = (structure.counts >= 3) & (assets["waits"] <= _LONGEST_GAP) & (assets["size"] > 0)
    if live.any():
        fit = _fit_factors if structure.factors.size else _fit_assets
        fit(structure, live, _SQUARE * assets["size"][live] ** 2)
        terms[:, DIAGONAL] = terms[:, CEILING] + terms[:, WEIGHTS, : len(axes)] @ axes**2
        tension[:, STRAIN] = ((stretch[1] @ strained) ** 2).sum(axis=1)
    for part in (moments[:LONG_RUN], structure.counts, structure.last[SUM]):
        part *= decay
    structure.clock[ROWS] *= decay
    structure.errors[...] = 0


def _spectrum(covariance: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the correlations' eigenvalues, ascending, with rows of portfolios and of loadings."""
    scale = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    return np.maximum(values, 1e-7), vectors.T / scale, vectors.T * scale


def _fit_assets(structure: Structure, live: Mask, surprises: Floats) -> None:
    """Estimate the maps of a small book. `surprises` has the variance of each asset's surprise."""
    rows, counts, moments = structure.clock[ROWS], structure.counts[live, None], structure.moments
    n, at = len(counts), np.flatnonzero(live)
    block = (slice(None),) * 2 if n == len(live) else (at[:, None], at)
    # The rows on which an asset had no price lack its surprises.
    missed = np.diag(surprises) * np.maximum(rows - counts, 0)
    if structure.errors.any():
        # They also repeat its old regression on the others, so its few prices would hardly move
        # that. This shear takes the step that least squares on those prices alone would.
        values, axes, _ = _spectrum((moments[EVEN][block] + missed) / rows)
        step = structure.errors[block] @ axes.T / (counts * values + n / 2) @ axes
        shear = np.eye(n) + (1 - counts / rows) * step
        for kind in (PLAIN, EVEN):
            moments[kind][block] = shear @ moments[kind][block] @ shear.T
    values, axes, loadings = _spectrum((moments[EVEN][block] + missed) / rows)
    # With few rows for its assets, a sample's small eigenvalues are too small.
    crowding = (n + 10) / rows
    # In a wide book, mild stretches would be many and gain nothing.
    stretches = (1 - crowding) * (_NARROW / values) ** _POWER - min(n / 50, 2) ** 2
    stretches = np.clip(stretches, 1, _MOST_STRETCH)
    stretches[_RANK:] = 1
    used = np.count_nonzero(stretches > 1)
    deviations = np.sqrt(values[:used, None]) / (1 - crowding)
    structure.stretch[:, :used, live] = loadings[:used] * deviations, axes[:used] / deviations
    # A true hedge is tighter than its estimate, so a stretch that stands out is undone by more.
    gains = stretches[:used] - 1
    structure.tension[:used, GAIN] = gains
    structure.tension[:used, LOSS] = gains * (1 + 2 * crowding * gains / (gains + used))
    structure.axes[:n, live] = axes
    structure.terms[TIGHT, WEIGHTS, :n] = 1 / (values + crowding**4)
    structure.terms[LOOSE, WEIGHTS, :n] = 1 / (values * stretches**2 + crowding)
    plain = moments[PLAIN][block] + missed
    moments[LONG_RUN][block] = (plain + plain.T) / 2 / rows
    structure.trust[live] = 1 / (1 + 15 * crowding)
    lag = _fit_lag(_autocovariance(structure)[block], rows, values, axes, loadings)
    structure.lag[:, : lag.shape[1], live] = lag


def _fit_factors(structure: Structure, live: Mask, surprises: Floats) -> None:
    """Take a step towards the leading principal components, in units of the assets' surprises.

    The step is the regression of those surprises on the factors. Keeping to the nearest
    orthonormal basis, each factor changes only slowly, and so can be forecast.
    """
    rows, moments = structure.clock[ROWS], structure.moments
    (portfolios, loadings), k = structure.factors, len(structure.trust)
    # Calm assets count for more, as optimised books hold them and need their correlations.
    scale = np.sqrt(surprises) * np.clip(surprises / np.median(surprises), 0.0025, 1) ** 0.25
    if loadings.any():
        step = structure.errors[live] @ np.linalg.pinv(moments[EVEN] / rows, 1e-9, hermitian=True)
        basis = (loadings[:, live] + step.T / (structure.counts[live] + k / 4)) / scale
    else:
        # Each factor starts as a group of assets of like risk, and so has a share of the market.
        basis = scale.argsort().argsort() * k // len(scale) == np.arange(k)[:, None]
    left, _, right = np.linalg.svd(basis, full_matrices=False)
    basis, structure.factors[...] = left @ right, 0
    portfolios[:, live], loadings[:, live] = basis / scale, basis * scale
    structure.axes[...] = portfolios
    # The weights stop short of a projection, which would leave the inverse singular.
    structure.terms[:, CEILING, live], structure.terms[:, WEIGHTS] = scale**-2, -0.98
    if moments[EVEN].diagonal().all():
        moments[LONG_RUN] = moments[PLAIN] / rows
        structure.trust[:] = 1 / (1 + (k + 10) / rows)
        lag = _fit_lag(_autocovariance(structure), rows, *_spectrum(moments[EVEN] / rows))
        structure.lag[:, : lag.shape[1]] = lag


def _autocovariance(structure: Structure) -> Floats:
    """Return the covariance with the row before. It is centred, as a steady gain is no risk."""
    mean = structure.last[SUM] / structure.clock[ROWS]
    return structure.moments[LAGGED] / structure.clock[ROWS] - mean[:, None] * mean


def _fit_lag(lagged: Floats, rows: float, values: Floats, axes: Floats, loadings: Floats) -> Floats:
    """Regress each principal component on those of the row before, and keep what is clear.

    A slope survives if it stands out alone, or if all the slopes on its regressor do together. The
    bars are about three standard errors above what chance would give.
    """
    n, deviations = len(values), np.sqrt(values[:, None])
    white = axes / deviations
    slopes = white @ lagged @ white.T
    squares = rows * slopes**2 + 1e-9
    alone = 1 - (9 + 2 * np.log(n)) / squares
    together = 1 - (n + 3 * np.sqrt(2 * n)) / squares.sum(axis=0)
    slopes *= np.maximum(np.maximum(alone, together), 0) * (rows > 2 * n + 50)
    sizes = (slopes**2).sum(axis=0)
    kept = np.argsort(-sizes)[: min(np.count_nonzero(sizes), _RANK)]
    slopes = slopes[:, kept]
    # Innovations follow from returns only while the slopes' norm is under one.
    if sizes.sum() > 0.9:
        slopes /= max(np.linalg.norm(slopes, 2) / 0.95, 1)
    return np.array([slopes.T @ (loadings * deviations), white[kept]])
