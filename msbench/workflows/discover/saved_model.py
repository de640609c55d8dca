"""A fitted model of states, and its file."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, FiniteFloat

from msbench import states
from msbench._arrays import Floats
from msbench.data.cleaning import bound_causally, usual_moves
from msbench.states.figures import ASSET_FIGURES
from msbench.states.filters import Filters
from msbench.states.label_filter import LabelFilter
from msbench.states.summary import StateSummary, structure_of
from msbench.workflows import _archive
from msbench.workflows._archive import Arrays
from msbench.workflows._checkpoint import BookHeader, Checkpoint


class Spell(BaseModel):
    state: int
    start: date
    length: int


class _StatesHeader(BookHeader):
    method: str
    filter: Literal["market-hmm", "labels"]
    usual_spells: list[FiniteFloat]
    # From format 2.
    structure: str | None = None
    weights: dict[str, FiniteFloat] | None = None
    last_spell: Spell | None = None
    # From format 3.
    order: tuple[int, ...] = ()


@dataclass(frozen=True)
class StatesModel(Checkpoint):
    """The filters as they stood when the fit ended, and what the fit found.

    `usual_moves` is how far each asset then strayed from the market, which bounds later moves.
    A file of format 1 has no `last_spell`, and no figures in its `summary`.
    """

    method: str
    filters: Filters
    summary: StateSummary
    usual_moves: Floats
    last_spell: Spell | None

    def deviations(self) -> pd.Series:
        yearly = self.summary.by_asset.groupby("asset")["volatility"].mean()
        return yearly / np.sqrt(self.periods_per_year)

    def save(self, path: Path) -> None:
        filters, summary = self.filters, self.summary
        header = _StatesHeader(
            **self.book_header(),
            assets=list(filters.assets),
            method=self.method,
            filter="labels" if isinstance(filters.states, LabelFilter) else "market-hmm",
            usual_spells=summary.usual_spells.tolist(),
            structure=summary.structure,
            weights=None if filters.weights is None else filters.weights.to_dict(),
            last_spell=self.last_spell,
            order=tuple(filters.order),
        )
        groups = {
            "filter": filters.states.to_arrays(),
            "stress": filters.stress.to_arrays() if filters.stress else {},
            "summary": _columns(summary.profile.reset_index()),
            "by_asset": _columns(summary.by_asset),
        }
        arrays = {"usual_moves": self.usual_moves, "stress_volatility": summary.stress_volatility}
        _archive.save(path, "discover", header, groups, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with _archive.opened(path, "discover") as (fields, arrays):
            header = _StatesHeader.model_validate(fields)
            kind = LabelFilter if header.filter == "labels" else states.MarketHMM
            stress = _archive.group(arrays, "stress")
            filters = Filters(
                kind.from_arrays(_archive.group(arrays, "filter")),
                states.MarketHMM.from_arrays(stress) if stress else None,
                pd.Index(header.assets),
                None if header.weights is None else pd.Series(header.weights),
                header.order,
            )
            if fields["version"] == 1:
                filters, summary, usual = _from_format_1(header, arrays, filters)
            else:
                summary, usual = _summary(header, arrays), arrays["usual_moves"]
            # Filtering one row shows that the arrays and the header are of the same model.
            row = pd.DataFrame([usual], columns=header.assets)
            trial = filters.states.filter_proba(filters.for_states(row))
            numbered = sorted(filters.numbering) == [*range(len(header.usual_spells))]
            if (
                not numbered
                or trial.shape[1] != len(header.usual_spells)
                or not np.isfinite(trial).all()
            ):
                raise ValueError("the arrays do not make a filter")
        checkpoint = header.checkpoint(filters.columns)
        return cls(header.method, filters, summary, usual, header.last_spell, **checkpoint)


def _columns(table: pd.DataFrame) -> Arrays:
    return {name: np.array(column.tolist()) for name, column in table.items()}


def _summary(header: _StatesHeader, arrays: Arrays) -> StateSummary:
    profile = pd.DataFrame(_archive.group(arrays, "summary")).set_index("state")
    if not {"volatility", "description"} <= set(profile):
        raise ValueError("the summary lacks columns")
    by_asset = pd.DataFrame(_archive.group(arrays, "by_asset"))[["asset", "state", *ASSET_FIGURES]]
    spells, stress = np.array(header.usual_spells), arrays["stress_volatility"].astype(float)
    return StateSummary(header.structure, profile, by_asset, spells, stress)


def _from_format_1(
    header: _StatesHeader, arrays: Arrays, filters: Filters
) -> tuple[Filters, StateSummary, Floats]:
    """Format 1 holds the fit's last returns, so the filter must read them to reach its state."""
    lead_in = pd.DataFrame(arrays["lead_in_returns"], columns=header.assets)
    blank, spells = pd.DataFrame(), np.array(header.usual_spells)
    summary = StateSummary(structure_of(filters.states), blank, blank, spells, np.empty(0))
    return filters.after(bound_causally(lead_in)), summary, usual_moves(lead_in)
