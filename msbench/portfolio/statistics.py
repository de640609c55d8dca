"""Scores of strategies and of volatility forecasts, with intervals that respect dependence."""

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Indices
from msbench._numerics.resampling import block_bootstrap_means, circular_blocks, widened


def wealth(net: pd.DataFrame) -> pd.DataFrame:
    """Return what one unit has grown to by the end of each day."""
    return (1 + net).cumprod()


def drawdown(net: pd.DataFrame) -> pd.DataFrame:
    """Return the loss since the highest wealth so far, the starting unit included."""
    grown = wealth(net)
    return grown / grown.cummax().clip(lower=1.0) - 1


def sharpe_ratios(excess: pd.DataFrame, periods_per_year: float) -> pd.Series:
    """Return each column's yearly Sharpe ratio, from returns over those of cash."""
    return _sharpe(excess.mean(), (excess**2).mean()) * np.sqrt(periods_per_year)


def performance(
    net: pd.DataFrame, turnover: pd.DataFrame, cash: pd.Series, periods_per_year: float
) -> pd.DataFrame:
    """Return a row of yearly figures for each strategy. The Sharpe ratio is net of cash."""
    return pd.DataFrame(
        {
            "yearly_return": (1 + net).prod() ** (periods_per_year / len(net)) - 1,
            "volatility": net.std(ddof=0) * np.sqrt(periods_per_year),
            "sharpe": sharpe_ratios(net.sub(cash, axis=0), periods_per_year),
            "max_drawdown": drawdown(net).min(),
            "yearly_turnover": turnover.mean() * periods_per_year,
        }
    ).rename_axis("strategy")


def resampled_performance(
    net: pd.DataFrame, cash: pd.Series, periods_per_year: float, rng: np.random.Generator
) -> dict[str, pd.DataFrame]:
    """Return `sharpe`, `volatility` and `max_drawdown` in block resamples, by strategy.

    All strategies share their blocks, so differences between columns are paired.
    """
    returns, excess = net.to_numpy(), net.sub(cash, axis=0).to_numpy()
    powers = np.hstack([returns, returns**2, excess, excess**2])
    mean, square, mean_excess, square_excess = np.hsplit(block_bootstrap_means(powers, rng), 4)
    figures = {
        "sharpe": _sharpe(mean_excess, square_excess) * np.sqrt(periods_per_year),
        "volatility": np.sqrt(np.maximum(square - mean**2, 0.0) * periods_per_year),
        "max_drawdown": worst_drawdowns(returns, *circular_blocks(len(net), rng)),
    }
    return {
        name: pd.DataFrame(widened(values, len(net)), columns=net.columns)
        for name, values in figures.items()
    }


def worst_drawdowns(returns: Floats, length: int, firsts: Indices) -> Floats:
    """Return the worst drawdown of each column in each block resample.

    A row of `firsts` holds the first days of one resample's blocks. Each block is summarised once,
    by its growth, peak, trough and own drawdown, so no resampled path is ever built.
    """
    growth, peak, trough, worst = np.ones((4, *returns.shape))
    for offset in range(length):
        growth *= 1 + np.roll(returns, -offset, axis=0)
        np.maximum(peak, growth, out=peak)
        np.minimum(trough, growth, out=trough)
        np.minimum(worst, growth / peak, out=worst)
    below_peak, lowest = np.ones((2, len(firsts), returns.shape[1]))
    for first in firsts.T:
        lowest = np.minimum(lowest, np.minimum(below_peak * trough[first], worst[first]))
        below_peak = below_peak * growth[first] / np.maximum(below_peak * peak[first], 1.0)
    return lowest - 1


def _sharpe(mean: Floats, mean_square: Floats) -> Floats:
    """Return the ratio per period; zero for a strategy that never leaves cash."""
    deviation = np.sqrt(np.maximum(mean_square - mean**2, 0.0))
    return mean / np.where(deviation > 1e-12, deviation, np.inf)
