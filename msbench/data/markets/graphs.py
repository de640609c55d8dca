"""Heavy-tailed returns whose graph is known."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from msbench._arrays import Floats, Integers
from msbench._parameters import Count, Fraction, Positive
from msbench.data.market_model import t_scales

Assets = Annotated[int, Field(ge=2, le=3_000)]
Days = Annotated[int, Field(ge=10)]
TailIndex = Annotated[Positive, Field(gt=2)]


@dataclass(frozen=True)
class GraphMarket:
    """Returns, days by assets, with the true matrix of edge weights and each asset's component."""

    returns: Floats
    weights: Floats
    components: Integers


def laplacian_market(
    rng: np.random.Generator,
    *,
    assets: Assets = 30,
    days: Days = 500,
    tail_index: TailIndex = 4.0,
    components: Count = 1,
    neighbours: Annotated[int, Field(ge=2, le=100, multiple_of=2)] = 4,
    unevenness: Annotated[float, Field(ge=0, le=2)] = 0.0,
    factor_variance: Positive = 1.0,
) -> GraphMarket:
    """Student-t returns whose covariance is a sparse Laplacian's pseudo-inverse, plus factors.

    A Laplacian says nothing of a component's common move, so each gets a factor of its own.
    Weighted degrees are 1; `unevenness` is the spread of log multipliers on each asset's edges.
    """
    labels = rng.permutation(assets) % components
    weights = np.zeros((assets, assets))
    for component in range(components):
        members = np.flatnonzero(labels == component)
        weights[np.ix_(members, members)] = _unit_degree_graph(rng, members.size, neighbours)
    strengths = np.exp(unevenness * rng.standard_normal(assets))
    weights *= np.outer(strengths, strengths)
    weights *= assets / weights.sum()

    together = labels[:, None] == labels
    null = together / together.sum(axis=1)
    covariance = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + null) - null
    root = np.linalg.cholesky(covariance + factor_variance * together)
    normal = rng.standard_normal((days, assets)) @ root.T
    return GraphMarket(normal * t_scales(tail_index, days, rng), weights, labels)


def sector_market(
    rng: np.random.Generator,
    *,
    assets: Assets = 30,
    days: Days = 500,
    tail_index: TailIndex = 4.0,
    components: Count = 3,
    within: Annotated[float, Field(gt=0, lt=1)] = 0.5,
    between: Fraction = 0.0,
) -> GraphMarket:
    """Student-t returns, correlated by `within` in a sector and by `between` across sectors.

    The true graph joins all the assets of a sector alike.
    """
    labels = rng.permutation(assets) % components
    normal = (
        np.sqrt(between) * rng.standard_normal((days, 1))
        + np.sqrt(within - between) * rng.standard_normal((days, components))[:, labels]
        + np.sqrt(1 - within) * rng.standard_normal((days, assets))
    )
    returns = normal * t_scales(tail_index, days, rng)
    joined = (labels[:, None] == labels) & ~np.eye(assets, dtype=bool)
    return GraphMarket(returns, joined / joined.sum(axis=1), labels)


def _unit_degree_graph(rng: np.random.Generator, size: int, neighbours: int) -> Floats:
    """Overlay random rings. Each ring has even degrees, so Sinkhorn's scaling converges."""
    weights = np.zeros((size, size))
    for _ in range(neighbours // 2):
        ring = rng.permutation(size)
        weights[ring, np.roll(ring, 1)] += rng.uniform(0.5, 1.5, size)
    weights = weights + weights.T
    scale = np.ones(size)
    while np.abs((degrees := scale * (weights @ scale)) - 1).max() > 1e-9:
        scale /= np.sqrt(degrees)
    return weights * np.outer(scale, scale)
