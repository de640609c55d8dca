"""The figures of each state, from simple returns as given: days by assets, NaN where unknown."""

import numpy as np
import pandas as pd

from msbench._arrays import Floats

# A saved model holds these figures, and from fewer rows they would reveal the returns.
_FEWEST_ROWS = 3
ASSET_FIGURES = ("mean", "volatility", "sharpe", "market_correlation")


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


def market_return(returns: pd.DataFrame, weights: pd.Series | None) -> pd.Series:
    """Return the portfolio's return, by default at equal weights. A missing return counts as 0."""
    if weights is None:
        return returns.fillna(0.0).mean(axis=1)
    return returns.reindex(columns=weights.index).fillna(0.0) @ weights


def market_profile(
    returns: pd.DataFrame, market: pd.Series, states: pd.Series, periods_per_year: int
) -> pd.DataFrame:
    """Return, by state, the market's yearly figures and the mean correlation between assets."""
    figures = _yearly(market.to_frame(0), market.notna().to_frame(0), states, periods_per_year)
    stretches = spells(states)
    lengths = stretches.groupby("state")["length"]
    profile = {
        "days": lengths.sum(),
        "share": lengths.sum() / len(states),
        "spells": lengths.size(),
        # The last spell is left out, as it has not finished.
        "mean_spell": stretches[:-1].groupby("state")["length"].mean(),
        **{name: figure[0] for name, figure in figures.items()},
        "correlation": returns.groupby(states).apply(_mean_correlation),
    }
    return pd.DataFrame(profile).rename_axis("state")


def asset_profile(
    returns: pd.DataFrame,
    spans: pd.DataFrame,
    market: pd.Series,
    states: pd.Series,
    periods_per_year: int,
) -> pd.DataFrame:
    """Return each asset's yearly figures in each state, and its correlation with the market."""
    figures = _yearly(returns, spans, states, periods_per_year)
    figures["market_correlation"] = returns.groupby(states).apply(_correlation_with, market)
    stacked = {name: figure.T.stack(future_stack=True) for name, figure in figures.items()}
    return pd.DataFrame(stacked).rename_axis(["asset", "state"]).reset_index()


def _yearly(
    returns: pd.DataFrame, spans: pd.DataFrame, states: pd.Series, periods_per_year: int
) -> dict[str, pd.DataFrame]:
    """Annualise by state. A return that spans n rows counts as n rows of mean and of variance."""
    known, rows = returns.groupby(states).count(), spans.groupby(states).sum()
    drift = returns.groupby(states).sum() / rows.where(known >= _FEWEST_ROWS)
    squares = np.square(returns - spans * drift.loc[states].to_numpy()).groupby(states).sum()
    variance = (squares / rows * known / (known - 1)).where(drift.notna())
    mean, volatility = drift * periods_per_year, np.sqrt(variance * periods_per_year)
    return {"mean": mean, "volatility": volatility, "sharpe": mean / volatility[volatility > 1e-12]}


def standardised(values: Floats) -> Floats:
    """Return each column's standard scores: NaN where unknown, or where it does not vary."""
    frame = pd.DataFrame(values)
    deviations = frame.std(ddof=0)
    return ((frame - frame.mean()) / deviations.where(deviations > 0)).to_numpy()


def _mean_correlation(returns: pd.DataFrame) -> float:
    """Average over all pairs with no matrix: a day's squared sum holds every pair's product."""
    scores = standardised(returns.to_numpy())
    known = (~np.isnan(scores)).sum(axis=1)
    if not (pairs := known @ (known - 1)):
        return np.nan
    return (np.square(np.nansum(scores, axis=1)).sum() - np.nansum(np.square(scores))) / pairs


def _correlation_with(returns: pd.DataFrame, market: pd.Series) -> pd.Series:
    values = returns.to_numpy()
    beside = np.where(np.isnan(values), np.nan, market[returns.index].to_numpy()[:, None])
    return pd.DataFrame(standardised(values) * standardised(beside), columns=returns.columns).mean()
