"""Small made-up markets for the tests of forecasters."""

import numpy as np


def market(days=300, assets=5, seed=0):
    """One factor, heavy tails, and volatility that comes and goes."""
    rng = np.random.default_rng(seed)
    common = rng.standard_t(6, (days, 1)) * rng.uniform(0.5, 1.5, assets)
    swell = np.exp(0.5 * np.sin(np.arange(days) / 25))[:, None]
    return 0.01 * swell * (common + rng.standard_t(6, (days, assets)))


def with_gaps(returns, seed=0):
    """Add scattered gaps, an empty row, a late listing and a delisting."""
    returns = returns.copy()
    returns[np.random.default_rng(seed).random(returns.shape) < 0.03] = np.nan
    returns[70] = returns[:120, 1] = returns[-40:, 2] = np.nan
    return returns
