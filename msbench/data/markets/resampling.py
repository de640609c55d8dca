"""Markets made of real days, which are pooled by a level and drawn in a simulated chain's order."""

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Indices, Integers
from msbench.data.market_model import autoregression
from msbench.errors import InputError

_TRAILING_DAYS = 20
_SMALLEST_POOL = 20


def trailing_volatility(returns: Floats) -> Floats:
    """Return the size of the average return over the 20 days before each day; NaN at first."""
    squares = pd.Series(returns.mean(axis=1) ** 2)
    return np.sqrt(squares.rolling(_TRAILING_DAYS).mean().shift().to_numpy())


def pools_by_level(levels: Floats, n_states: int) -> list[Indices]:
    """Split the days that have a level into equal bands, and keep every other one.

    Two states get the lowest and highest thirds; three, the first, third and last fifths.

    >>> [(pool.min().item(), pool.max().item()) for pool in pools_by_level(np.arange(90.0), 2)]
    [(0, 29), (60, 89)]
    """
    known = np.flatnonzero(~np.isnan(levels))
    n_bands = 2 * n_states - 1
    if known.size < n_bands * _SMALLEST_POOL:
        raise InputError(
            f"{n_states} pools need {n_bands * _SMALLEST_POOL} days that have both returns and a "
            f"level to pool by, but there are {known.size}."
        )
    ranked = known[np.argsort(levels[known], kind="stable")]
    pools = np.array_split(ranked, n_bands)[::2]
    if (np.diff([np.median(levels[pool]) for pool in pools]) == 0).any():
        raise InputError(f"the series to pool by takes too few values to tell {n_states} pools.")
    return pools


def draw_days(pools: list[Indices], path: Integers, rng: np.random.Generator) -> Indices:
    """Return a day of its state's pool for each step.

    No day repeats until its pool is used up, since a method could match states by equal rows.
    """
    days = np.empty(len(path), dtype=np.intp)
    for state, pool in enumerate(pools):
        wanted = np.count_nonzero(path == state)
        days[path == state] = rng.permutation(np.resize(rng.permutation(pool), wanted))
    return days


def stand_in_history(days: int, dims: int, n_states: int, rng: np.random.Generator) -> Floats:
    """Simulate a history long enough to pool, for users with no prices at hand.

    Volatility wanders without states and rises after falls, and each asset has its own size and
    its own heavy tails.
    """
    length = (2 * n_states - 1) * max(days, _SMALLEST_POOL) + _TRAILING_DAYS
    news, other = rng.standard_normal((2, length))
    persistence, leverage, spread = 0.98, -0.6, 0.45
    shocks = leverage * news + np.sqrt(1 - leverage**2) * other
    level = autoregression(np.append(rng.standard_normal(), shocks[:-1]), persistence)
    volatility = np.exp(spread * level)[:, None]
    market = 0.007 * volatility * news[:, None] * rng.normal(1, 0.3, dims)
    sectors = 0.004 * rng.standard_normal((length, 10))[:, np.arange(dims) % 10]
    own = 0.008 * rng.lognormal(0, 0.3, dims) * rng.standard_t(4, (length, dims))
    return market + volatility**0.4 * (sectors + own)
