"""Simulated regressions on tensor covariates, whose coefficients switch with a hidden state."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import Field

from msbench._arrays import Floats, Integers
from msbench._parameters import Count, Fraction, NonNegative, Positive
from msbench.data.market_model import autoregression
from msbench.errors import InputError, unknown

Pattern = Literal["diagonal", "antidiagonal", "cross", "block", "ring", "random"]


@dataclass(frozen=True)
class TensorRegression:
    """A simulated regression, its truth, and the rows that follow.

    Attributes
    ----------
    X : ndarray of shape (rows, size, size) or (rows, size, size, size)
        The covariates.
    y : ndarray of shape (rows, equations)
        The targets.
    coef : ndarray of shape (equations, states, size, ...)
        The true coefficients.
    labels : ndarray of shape (rows,)
        The true states.
    next_X, next_y : ndarray
        Further rows, for testing forecasts.
    """

    X: Floats
    y: Floats
    coef: Floats  # equation, state, *shape
    labels: Integers
    next_X: Floats
    next_y: Floats


def coefficient_pattern(
    name: str, size: int, order: int, rank: int, rng: np.random.Generator
) -> Floats:
    """Return a tensor of ones and zeros or, for "random", a sparse one of the given `rank`.

    >>> coefficient_pattern("cross", 3, 2, 1, np.random.default_rng(0)).astype(int).tolist()
    [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
    """
    if name == "random":
        total = np.zeros((size,) * order)
        for _ in range(rank):
            used = rng.permuted(np.tile(np.arange(size) % 2 == 0, (order, 1)), axis=1)
            margins = used * rng.normal(size=(order, size))
            total += np.prod(np.meshgrid(*margins, indexing="ij"), axis=0)
        return total / np.sqrt(rank)
    index = np.indices((size,) * order)
    offset = np.abs(index - (size - 1) / 2)
    radius = np.sqrt((offset**2).sum(axis=0))
    masks = {
        "diagonal": (index == index[0]).all(axis=0),
        "antidiagonal": (index[1:] == size - 1 - index[0]).all(axis=0),
        "cross": (offset < 1).sum(axis=0) >= order - 1,
        "block": (offset <= max(size / 4, 0.5)).all(axis=0),
        "ring": np.abs(radius - size / 3) <= max(size / 12, 0.5),
    }
    return masks[name].astype(np.float64)


def pattern_names(patterns: str) -> list[str]:
    """Split "cross/diagonal" into one pattern for each state."""
    names = [name.strip() for name in patterns.split("/")]
    for name in names:
        if name not in get_args(Pattern):
            raise unknown("pattern", name, get_args(Pattern))
    return names


def check_size(rows: int, size: int, order: int) -> None:
    """Refuse covariates that would not fit in a worker's memory."""
    if rows * size**order > 10**8:
        raise InputError(
            f"{rows:,} rows of {size**order:,} covariates exceed 100 million numbers; "
            "lower rows, size or order."
        )


def simulate_regression(
    rng: np.random.Generator,
    *,
    patterns: str = "antidiagonal/diagonal",
    rows: Count = 800,
    size: Annotated[int, Field(ge=2)] = 12,
    order: Annotated[int, Field(ge=2, le=3)] = 2,
    equations: Count = 1,
    true_rank: Count = 2,
    coefficient_noise: NonNegative = 0.0,
    autocorrelation: Annotated[float, Field(gt=-1, lt=1)] = 0.0,
    first_variance: Positive = 2.0,
    last_variance: Positive = 0.1,
    stay: Fraction = 0.95,
    test_rows: Count = 200,
) -> TensorRegression:
    """Simulate one state for each of the `patterns`, which are separated by "/".

    Parameters
    ----------
    rng : numpy.random.Generator
        The source of all randomness.
    patterns : str
        Each state's coefficients: diagonal, antidiagonal, cross, block, ring or random.
    rows, test_rows : int
        The numbers of rows to fit on, and of rows that follow them.
    size, order : int
        A row's covariates have `order` axes (2 or 3), each of length `size`.
    equations : int
        The number of targets.
    true_rank : int
        The rank of the pattern "random".
    coefficient_noise : float
        The standard deviation of noise added to every coefficient.
    autocorrelation : float
        That of the covariates, which are standard normal AR(1) series.
    first_variance, last_variance : float
        Residual variances run geometrically from the first state's to the last's.
    stay : float
        The probability of staying in a state from one row to the next.

    Returns
    -------
    TensorRegression
        The data and its truth.
    """
    given, rows = rows, rows + test_rows
    check_size(rows, size, order)
    names = pattern_names(patterns)
    drawn = [coefficient_pattern(name, size, order, true_rank, rng) for name in names * equations]
    coef = np.reshape(drawn, (equations, len(names), *drawn[0].shape))
    coef += coefficient_noise * rng.normal(size=coef.shape)
    jumps = (rng.random(rows) >= stay) * rng.integers(1, max(len(names), 2), rows)
    labels = (rng.integers(len(names)) + np.cumsum(jumps)) % len(names)
    X = autoregression(rng.normal(size=(rows, size**order)), autocorrelation)
    means = np.einsum("tc,ekc->tke", X, coef.reshape(equations, len(names), -1))
    spread = np.sqrt(np.geomspace(first_variance, last_variance, len(names)))[labels]
    y = means[np.arange(rows), labels] + spread[:, None] * rng.normal(size=(rows, equations))
    X = X.reshape(rows, *coef.shape[2:])
    return TensorRegression(X[:given], y[:given], coef, labels[:given], X[given:], y[given:])
