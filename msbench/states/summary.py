"""What a fit found its states to be like. A saved model keeps this, and shows it for later days."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from msbench._arrays import Floats
from msbench.states.descriptions import against_usual, describe, extremes
from msbench.states.figures import asset_profile, market_profile

LEVELS = "levels of volatility"
STRUCTURES = ("means", "correlation")
_MOST_DESCRIBED = 10


@dataclass(frozen=True)
class StateSummary:
    """The tables of summary.csv and assets.csv, and what the states differ in.

    `structure` is `LEVELS`, MarketHMM's `structure_`, or None where the method does not say.
    `usual_spells` is zero for a spare state, which had no days. `stress_volatility` is the
    market's yearly volatility at each level of stress.
    """

    structure: str | None
    profile: pd.DataFrame
    by_asset: pd.DataFrame
    usual_spells: Floats
    stress_volatility: Floats

    @classmethod
    def of(
        cls,
        estimator: Any,
        days: pd.DataFrame,
        returns: pd.DataFrame,
        spans: pd.DataFrame,
        periods_per_year: int,
        n_states: int,
    ) -> Self:
        """`days` has each date's `state`, `stress` and `market`; `returns` are simple ones."""
        structure = structure_of(estimator)
        states, market = days["state"], days["market"]
        profile = market_profile(returns, market, states, periods_per_year)
        if hasattr(estimator, "strengths_"):
            profile["strength"] = estimator.strengths_[profile.index]
        remarks = extremes(profile["volatility"])
        unnamed = (remarks == "") & (structure != LEVELS)
        clauses = against_usual(profile["volatility"], states).where(unnamed, "")
        if structure != LEVELS and len(profile) <= _MOST_DESCRIBED:
            clauses = clauses.where((moves := describe(returns, states)) == "", moves)
        profile["description"] = [
            ", where ".join(filter(None, [_label(structure, state, remarks[state]), clause]))
            for state, clause in clauses.items()
        ]
        # A state still in its first spell gets that spell's length, since zero marks a spare.
        usual = profile["mean_spell"].fillna(profile["days"]).reindex(range(n_states), fill_value=0)
        by_stress = market.groupby(days["stress"]).std() * np.sqrt(periods_per_year)
        return cls(
            structure,
            profile,
            asset_profile(returns, spans, market, states, periods_per_year),
            usual.to_numpy(float),
            by_stress.reindex(range(days["stress"].max() + 1)).to_numpy(),
        )

    @property
    def levels(self) -> bool:
        return self.structure == LEVELS

    @property
    def noun(self) -> str:
        return "level" if self.levels else "state"

    @property
    def labels(self) -> list[str]:
        """Each state's name, short enough for a legend."""
        remarks = extremes(self.profile["volatility"])
        return [
            _label(self.structure, state, remarks.get(state, "") if usual else "spare")
            for state, usual in enumerate(self.usual_spells)
        ]

    @property
    def names(self) -> list[str]:
        """Each state's name with its description."""
        known = self.profile["description"]
        return [known.get(state, label) for state, label in enumerate(self.labels)]

    @property
    def legend(self) -> list[str]:
        """The names, unless there are too many, or they say no more than the labels."""
        few = len(self.profile) <= _MOST_DESCRIBED
        return self.names if few and self.names != self.labels else []


def structure_of(estimator: Any) -> str | None:
    if getattr(estimator, "levels_", False):
        return LEVELS
    structure = getattr(estimator, "structure_", None)
    return structure if isinstance(structure, str) else None


def _label(structure: str | None, state: int, remark: str) -> str:
    name = f"{'Volatility level' if structure == LEVELS else 'State'} {state}"
    return f"{name} ({remark})" if remark else name
