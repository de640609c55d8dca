"""The choices behind a backtest."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from msbench import _options
from msbench._parameters import Whole, check_parameters
from msbench.errors import InputError, argument

Years = Annotated[float, Field(gt=0, le=200)]
YearlyPercent = Annotated[float, Field(gt=-100, le=1000)]
YEAR = pd.Timedelta(days=365.25)


@dataclass(frozen=True)
class Rules:
    """The costs, the windows and the timing of a backtest.

    Lengths are in calendar time, so they mean the same for daily and monthly rows.

    Parameters
    ----------
    warm_up_years : float
        The history before the first trade, which an asset also needs to be held.
    refit_months : int
        The time between refits of the states and the portfolios.
    window_years : float
        The most history that one refit uses.
    cost_bps : float
        The basis points paid on each unit bought or sold.
    cash_percent : float
        The yearly return on cash.
    target_percent : float, optional
        The yearly mean asked of mean-variance portfolios. The default is the equal-weight
        portfolio's past mean, on the same days that the portfolio is estimated from.
    delay : int
        Further rows between the close that gives a signal and the close that trades it.
    hold : {"constant-mix", "buy-and-hold"}
        "constant-mix" restores the weights every day. "buy-and-hold" trades only at a refit, or
        when other weights are wanted.
    """

    warm_up_years: Years = _options.WARM_UP_YEARS
    refit_months: Annotated[int, Field(ge=1, le=1200)] = _options.REFIT_MONTHS
    window_years: Years = _options.WINDOW_YEARS
    cost_bps: Annotated[float, Field(ge=0, le=1000)] = _options.COST_BPS
    cash_percent: YearlyPercent = 0.0
    target_percent: YearlyPercent | None = None
    delay: Whole = 0
    hold: _options.Hold = _options.HOLD

    def __post_init__(self) -> None:
        check_parameters(self)

    def refit_rows(self, dates: pd.DatetimeIndex) -> list[int]:
        """Return the first row that each refit trades. Later dates move none of them."""
        first = dates[0] + self.warm_up_years * YEAR
        if first > dates[-1] or dates.searchsorted(first) <= self.delay + 1:
            raise InputError(
                f"the returns run from {dates[0].date()} to {dates[-1].date()}, which leaves "
                f"nothing to trade on after a warm-up of {self.warm_up_years:g} years"
                + (f" and a delay of {self.delay} rows" if self.delay else "")
                + f". Give a longer history, or change {argument('warm_up_years')}."
            )
        months = range(0, int((dates[-1] - first).days / 28) + 1, self.refit_months)
        rows = dates.searchsorted([first + pd.DateOffset(months=month) for month in months])
        return np.unique(rows[rows < len(dates)]).tolist()

    def cash_returns(self, dates: pd.DatetimeIndex) -> pd.Series:
        """Return what cash earns since the previous date."""
        years = (dates.to_series().diff() / YEAR).fillna(0.0)
        return np.expm1(np.log1p(self.cash_percent / 100) * years)

    def target_return(self, past: pd.DatetimeIndex) -> float | None:
        """Return the target for one row, given how many rows a year the past had."""
        if self.target_percent is None:
            return None
        return self.target_percent / 100 / rows_per_year(past)


def rows_per_year(dates: pd.DatetimeIndex) -> float:
    """Return the mean number of rows in a year, from two or more dates."""
    return float((len(dates) - 1) / ((dates[-1] - dates[0]) / YEAR))
