"""Markets with no states, fitted to real returns. Each has what is easily mistaken for states."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from msbench._arrays import Floats
from msbench._parameters import Count
from msbench.data.market_model import autoregression, t_scales
from msbench.data.markets.clustered_model import Garch
from msbench.engine.task import Sample
from msbench.risk.dcc import DCC
from msbench.risk.factor_garch import FITTING_DOF
from msbench.risk.volatility import GJR
from msbench.tasks.states.hosts import Dims, Names, host_returns, window
from msbench.tasks.states.market import StatesInput, TrueStates

Model = Literal["shuffled", "stale", "dcc", "drift", "factor-garch", "factor-sv"]
Simulator = Callable[[Floats, np.random.Generator], Floats]
_DOF = 6
_FACTORS = 3
_MONTH, _YEAR = 21, 250
_VOLATILITY_HALF_LIFE, _DRIFT_HALF_LIFE = 42, 125
_LATE_SHARE, _MISSED_QUOTES, _MONDAY_SCALE = 0.3, 0.02, 1.5


def stateless(
    rng: np.random.Generator,
    *,
    name: Names | None = None,
    path: Path | None = None,
    model: Model = "shuffled",
    dims: Dims = 10,
    days: Annotated[Count, Field(ge=2 * _YEAR)] = 2000,
    states: Count = 2,
    **reading: Any,
) -> Sample:
    """A `model` with no states, fitted to real days. Methods are still told to find `states`."""
    book = window(host_returns(rng, name, path, dims, days, reading), days, rng)
    returns = np.ascontiguousarray(_MODELS[model](book - book.mean(axis=0), rng))
    return Sample(StatesInput(returns, states), TrueStates(np.zeros(days, np.int64), None, True))


def _with_garch(series: Floats, draw: Simulator, rng: np.random.Generator) -> Floats:
    """Fit GJR to each column, and drive it by the unit shocks that `draw` makes of residuals."""
    fitted = GJR.fit(series, FITTING_DOF)
    residuals = series / np.sqrt(fitted.filter(series)[:-1])
    shocks = draw((residuals - residuals.mean(axis=0)) / residuals.std(axis=0), rng)
    garch = Garch(fitted.rise, fitted.fall - fitted.rise, fitted.memory)
    return np.sqrt(fitted.level) * garch.deviations(shocks) * shocks


def _shuffled(book: Floats, rng: np.random.Generator) -> Floats:
    return _with_garch(book, lambda residuals, rng: rng.permutation(residuals), rng)


def _stale(book: Floats, rng: np.random.Generator) -> Floats:
    """Add wild Mondays, an early close for a third of the assets, and missed quotes."""
    returns = _shuffled(book, rng)
    returns[::5] *= _MONDAY_SCALE
    prices = returns.cumsum(axis=0)
    prices[:, ::3] -= _LATE_SHARE * returns[:, ::3]
    quoted = rng.random(book.shape) >= _MISSED_QUOTES
    latest = np.maximum.accumulate(quoted * np.arange(len(book))[:, None])
    return np.diff(np.take_along_axis(prices, latest, axis=0), axis=0, prepend=0)


def _student(like: Floats, rng: np.random.Generator) -> Floats:
    """Return uncorrelated unit shocks, whose days are wild in all columns at once."""
    return t_scales(_DOF, len(like), rng) * rng.standard_normal(like.shape)


def _dcc(book: Floats, rng: np.random.Generator) -> Floats:
    news, memory = DCC(window=len(book), refit=len(book)).fit(book).rates_

    def draw(residuals: Floats, rng: np.random.Generator) -> Floats:
        shocks = _student(residuals, rng)
        products = target = _correlation(residuals)
        for day in shocks:
            day[:] = np.linalg.cholesky(products) @ day / np.sqrt(products.diagonal())
            products = (1 - news - memory) * target + news * np.outer(day, day) + memory * products
        return shocks

    return _with_garch(book, draw, rng)


def _drifting_shocks(residuals: Floats, rng: np.random.Generator) -> Floats:
    """The correlations' matrix logarithm is a Gaussian AR(1), spread as the real years' are."""
    years = np.array_split(residuals, len(residuals) // _YEAR)
    values, axes = np.linalg.eigh([_correlation(year) for year in years])
    logs = axes * np.log(values)[:, None] @ axes.mT
    values, axes = np.linalg.eigh(_wandering(logs, len(residuals), _DRIFT_HALF_LIFE, rng))
    roots = axes * np.exp(values / 2)[:, None] @ axes.mT
    return np.matvec(roots, rng.standard_normal(residuals.shape)) / np.linalg.norm(roots, axis=2)


def _correlation(residuals: Floats) -> Floats:
    """Shrink a little, so that copied assets leave the matrix positive definite."""
    unit = residuals / np.linalg.norm(residuals, axis=0)
    return 0.999 * unit.T @ unit + 0.001 * np.eye(unit.shape[1])


def _by_factors(book: Floats, simulate: Simulator, rng: np.random.Generator) -> Floats:
    """Simulate the leading principal components, and what they leave of each asset."""
    scale = book.std(axis=0)
    axes = np.linalg.svd(book / scale, full_matrices=False)[2][: min(_FACTORS, len(scale) - 1)]
    axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)  # LAPACK may give either sign.
    factors = book / scale @ axes.T
    parts = simulate(np.hstack([factors, book / scale - factors @ axes]), rng)
    return scale * (parts[:, : len(axes)] @ axes + parts[:, len(axes) :])


def _stochastic_volatility(series: Floats, rng: np.random.Generator) -> Floats:
    """The log variances are a Gaussian AR(1), spread as the real months' are."""
    months = np.array_split(series, len(series) // _MONTH)
    real = np.log([np.square(month).mean(axis=0) for month in months])
    variances = np.exp(_wandering(real, len(series), _VOLATILITY_HALF_LIFE, rng))
    variances *= series.var(axis=0) / variances.mean(axis=0)
    return np.sqrt(variances) * rng.standard_normal(series.shape)


def _wandering(real: Floats, days: int, half_life: float, rng: np.random.Generator) -> Floats:
    """Return a Gaussian AR(1) with the mean and covariance of `real` along its first axis."""
    weights = rng.standard_normal((days, len(real))) / np.sqrt(len(real))
    autoregression(weights, 0.5 ** (1 / half_life))
    return real.mean(axis=0) + np.tensordot(weights, real - real.mean(axis=0), 1)


_MODELS: dict[Model, Simulator] = {
    "shuffled": _shuffled,
    "stale": _stale,
    "dcc": _dcc,
    "drift": lambda book, rng: _with_garch(book, _drifting_shocks, rng),
    "factor-garch": lambda book, rng: _by_factors(
        book, lambda parts, rng: _with_garch(parts, _student, rng), rng
    ),
    "factor-sv": lambda book, rng: _by_factors(book, _stochastic_volatility, rng),
}
