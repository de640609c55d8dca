"""The fitted filters that answer the two questions: which state, and how much stress."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from msbench.states.figures import market_return
from msbench.states.label_filter import StateFilter


@dataclass(frozen=True)
class Filters:
    """A filter of states, and a MarketHMM that reads the level of stress from the market's return.

    `stress` is None where the states are themselves of volatility. With `weights`, those states are
    then read from the portfolio's return, and not from the `assets`. `order` renumbers the states.

    The methods take log returns, with no gaps in `assets`. Other held assets may have gaps.
    """

    states: StateFilter
    stress: Any
    assets: pd.Index
    weights: pd.Series | None
    order: Sequence[int] = ()

    @property
    def numbering(self) -> list[int]:
        """The filter's own number for each state as it is shown. Spare states stay last."""
        return [*self.order, *range(len(self.order), len(self.states.transition_))]

    @property
    def columns(self) -> pd.Index:
        """The fitted assets, then the others that are held."""
        held = self.assets if self.weights is None else self.weights.index
        return self.assets.union(held, sort=False)

    def for_states(self, returns: pd.DataFrame) -> pd.DataFrame:
        if self.stress is None and self.weights is not None:
            return self.for_stress(returns)
        return returns[self.assets]

    def for_stress(self, returns: pd.DataFrame) -> pd.DataFrame:
        return portfolio(returns, self.weights)

    def after(self, returns: pd.DataFrame) -> Self:
        """Return the filters as they stand once they have read these rows."""
        return replace(
            self,
            states=self.states.after(self.for_states(returns)),
            stress=self.stress and self.stress.after(self.for_stress(returns)),
        )

    def restarted(self) -> Self:
        return replace(
            self, states=self.states.restarted(), stress=self.stress and self.stress.restarted()
        )


def portfolio(returns: pd.DataFrame, weights: pd.Series | None) -> pd.DataFrame:
    return market_return(np.expm1(returns), weights).to_frame("portfolio")
