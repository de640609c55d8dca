"""What `discover` found, and the sentences that say it in the terminal and on the page.

The profiles of the states take simple returns, days by assets.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from msbench._arrays import Floats
from msbench._text import count
from msbench.data.book import Book
from msbench.data.frequency import row_name
from msbench.workflows._answer import answer
from msbench.workflows.discover.trust import Trust


@dataclass(frozen=True)
class Discovery:
    """`states` and `probabilities` (a column for each state) share the dates of `returns`, the
    cleaned log returns. `fitted_to` is set when a saved model was applied, and the states are
    then causal; otherwise they use hindsight.
    """

    source: str
    method: str
    book: Book
    returns: pd.DataFrame
    periods_per_year: int
    states: pd.Series
    probabilities: pd.DataFrame
    transition: Floats
    usual_spells: Floats
    notes: list[str]
    trust: Trust | None = None
    strengths: Floats | None = None
    sought_more: bool = False
    fitted_to: pd.Timestamp | None = None

    @property
    def n_states(self) -> int:
        return len(self.transition)

    @property
    def n_used(self) -> int:
        """How many states had days in the fit. Any others are spares, and come last."""
        return int(np.count_nonzero(self.usual_spells))

    @property
    def names(self) -> list[str]:
        names = [f"State {state}" for state in range(self.n_used)]
        if self.n_used > 1:
            names[0] += " (calmest)"
            names[-1] += " (most volatile)"
        return names + [f"State {state} (spare)" for state in range(self.n_used, self.n_states)]

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each date's state, and the probability of that state."""
        own = self.probabilities.to_numpy()[np.arange(len(self.states)), self.states]
        return pd.DataFrame({"state": self.states, "probability": own}).rename_axis("date")

    @cached_property
    def profile(self) -> pd.DataFrame:
        profile = market_profile(np.expm1(self.returns), self.states, self.periods_per_year)
        if self.strengths is not None:
            profile["strength"] = self.strengths[profile.index]
        return profile

    @cached_property
    def by_asset(self) -> pd.DataFrame:
        return asset_profile(np.expm1(self.returns), self.states, self.periods_per_year)

    def headline(self) -> list[str]:
        """Return the answer: which state, how sure, for how long, and how far to trust it."""
        row = row_name(self.periods_per_year)
        doubts = self.trust.sentences() if self.trust else []
        if self.n_used == 1 and not self.states.any():
            why = "the data give no evidence of more" if self.sought_more else "no more were sought"
            why = why if self.fitted_to is None else "the saved model has no more"
            return [f"One state: {why}.", *doubts]
        stretches = spells(self.states)
        state, start, end, length = stretches.iloc[-1]
        probability = self.table["probability"].iloc[-1]
        usual = round(self.usual_spells[state])
        usually = f"usually lasts {count(usual, row)}" if usual else "never occurred in the fit"
        if self.fitted_to is None and (stretches["state"] == state).sum() == 1:
            usually = "has not occurred before"
        last = self.n_used - 1
        among = f" of states 0 (calmest) to {last}" if 0 < state < last else ""
        sure = "over 0.99" if probability > 0.99 else f"{probability:.2f}"
        said = [
            f"Latest, on {end.date()}: {self.names[state]}{among}, with probability {sure}.",
            f"It has lasted {'at least ' * (len(stretches) == 1)}{count(length, row)}, since "
            f"{start.date()}, and {usually}.",
            *doubts,
        ]
        if self.trust and self.trust.supported == 1:
            return ["The data give no evidence of more than one state; these may be noise.", *said]
        return said

    def to_dict(self) -> dict[str, Any]:
        return answer(
            "discover",
            as_of=self.states.index[-1],
            headline=self.headline(),
            last_dates=self.book.last_dates,
            notes=self.notes,
            state=self.states.iloc[-1],
            probabilities=self.probabilities.iloc[-1].to_numpy(),
        )

    @cached_property
    def market(self) -> pd.Series:
        return np.expm1(self.returns).mean(axis=1)

    def caveat(self) -> str:
        if self.fitted_to is None:
            return (
                "These are hindsight labels: each date's state also uses the dates after it. "
                "The backtest command shows what could have been known and traded at the time."
            )
        seen = ", so it had seen some of them" if self.states.index[0] <= self.fitted_to else ""
        return (
            "Each date's state uses returns up to that date only. "
            f"The saved model was fitted up to {self.fitted_to.date()}{seen}."
        )

    def __str__(self) -> str:
        shown = self.profile.head(12).rename(columns={"mean": "yearly_mean"}).reset_index()
        percent = dict.fromkeys(("share", "yearly_mean", "volatility"), "{:.1%}".format)
        table = shown.to_string(
            index=False, formatters=percent, float_format="{:.2f}".format, na_rep="-"
        )
        if hidden := len(self.profile) - len(shown):
            table += f"\nand {count(hidden, 'more state')}"
        return "\n".join([*self.headline(), "", table, "", self.caveat()])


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
