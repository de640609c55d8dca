"""What the market and each asset did in each state. All take simple returns, days by assets."""

import numpy as np
import pandas as pd


def spells(states: pd.Series) -> pd.DataFrame:
    """Return each unbroken stretch of one state: its `state`, `start`, `end` and `length`.

    >>> spells(pd.Series([0, 0, 1, 0]))["length"].tolist()
    [2, 1, 1]
    """
    starts = np.flatnonzero(states.ne(states.shift()))
    stops = np.append(starts[1:], len(states))
    return pd.DataFrame(
        {
            "state": states.to_numpy()[starts],
            "start": states.index[starts],
            "end": states.index[stops - 1],
            "length": stops - starts,
        }
    )


def mean_spells(states: pd.Series) -> pd.Series:
    """Return the mean length of each state's finished spells; NaN if none has finished.

    >>> mean_spells(pd.Series([0, 0, 0, 1, 0, 2])).tolist()
    [2.0, 1.0, nan]
    """
    stretches = spells(states)
    return stretches["length"].iloc[:-1].reindex(stretches.index).groupby(stretches["state"]).mean()


def market_profile(returns: pd.DataFrame, states: pd.Series, periods_per_year: int) -> pd.DataFrame:
    """Return, by state, the equal-weight market's yearly figures and the mean correlation."""
    market = _yearly(returns.mean(axis=1).groupby(states), periods_per_year)
    lengths = spells(states).groupby("state")["length"]
    profile = {
        "days": lengths.sum(),
        "share": lengths.sum() / len(states),
        "spells": lengths.size(),
        "mean_spell": mean_spells(states),
        **market,
        "correlation": returns.groupby(states).apply(_mean_correlation),
    }
    return pd.DataFrame(profile).rename_axis("state")


def asset_profile(returns: pd.DataFrame, states: pd.Series, periods_per_year: int) -> pd.DataFrame:
    """Return each asset's yearly figures in each state, and its correlation with the market."""
    groups = returns.groupby(states)
    figures = _yearly(groups, periods_per_year)
    figures["market_correlation"] = groups.apply(_market_correlation)
    stacked = {name: figure.T.stack() for name, figure in figures.items()}
    return pd.DataFrame(stacked).rename_axis(["asset", "state"]).reset_index()


def _yearly(groups: pd.api.typing.DataFrameGroupBy, periods_per_year: int) -> dict[str, pd.Series]:
    mean = groups.mean() * periods_per_year
    volatility = groups.std() * np.sqrt(periods_per_year)
    return {"mean": mean, "volatility": volatility, "sharpe": mean / volatility[volatility > 0]}


def _standardised(returns: pd.DataFrame) -> pd.DataFrame:
    deviations = returns.std(ddof=0)
    return (returns - returns.mean()) / deviations.where(deviations > 0)


def _mean_correlation(returns: pd.DataFrame) -> float:
    """The variance of the sum gives the mean over all pairs, with no matrix."""
    scores = _standardised(returns).dropna(axis=1)
    assets = scores.shape[1]
    if assets < 2:
        return np.nan
    return (scores.sum(axis=1).var(ddof=0) - assets) / (assets * (assets - 1))


def _market_correlation(returns: pd.DataFrame) -> pd.Series:
    market = _standardised(returns.mean(axis=1).to_frame())
    return _standardised(returns).mul(market.iloc[:, 0], axis=0).mean()
