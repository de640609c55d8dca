"""A fitted model of states as a file, and whether new rows suit it."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, FiniteFloat, PositiveInt

from msbench import states
from msbench._arrays import Floats
from msbench._text import count, day, some
from msbench.data.cleaning import bound_causally, usual_moves
from msbench.data.frequency import longest_step, row_name
from msbench.errors import Caution, InputError
from msbench.states.figures import ASSET_FIGURES
from msbench.states.filters import Filters
from msbench.states.label_filter import LabelFilter
from msbench.states.summary import StateSummary, structure_of
from msbench.workflows import _archive
from msbench.workflows._archive import Arrays
from msbench.workflows._output import PathName

_LEAST_COVERAGE = 0.8


class Spell(BaseModel):
    state: int
    start: date
    length: int


class _Header(_archive.Header):
    method: str
    filter: Literal["market-hmm", "labels"]
    assets: list[str]
    periods_per_year: PositiveInt
    usual_spells: list[FiniteFloat]
    fitted_to: date
    # From version 2.
    structure: str | None = None
    calendar: str | None = None
    units: str | None = None
    weights: dict[str, FiniteFloat] | None = None
    last_spell: Spell | None = None
    closes: dict[str, FiniteFloat] | None = None


@dataclass(frozen=True)
class StatesModel:
    """Filters as they stood when the fit ended, and what it found. It holds no returns.

    `usual` is how far each asset then strayed from the market, by which later moves are bounded.
    `closes` are the prices on that date. The summary of a version 1 file has no figures.
    """

    method: str
    filters: Filters
    summary: StateSummary
    usual: Floats
    periods_per_year: int
    fitted_to: pd.Timestamp
    closes: pd.Series
    calendar: str | None = None
    last_spell: Spell | None = None
    units: str | None = None

    def save(self, path: PathName) -> None:
        filters, summary = self.filters, self.summary
        header = _Header(
            **_archive.stamp("discover"),
            method=self.method,
            filter="labels" if isinstance(filters.states, LabelFilter) else "market-hmm",
            assets=list(filters.assets),
            periods_per_year=self.periods_per_year,
            usual_spells=summary.usual_spells.tolist(),
            fitted_to=self.fitted_to.date(),
            structure=summary.structure,
            calendar=self.calendar,
            units=self.units,
            weights=None if filters.weights is None else filters.weights.to_dict(),
            last_spell=self.last_spell,
            closes=self.closes.to_dict(),
        )
        groups = {
            "filter": filters.states.to_arrays(),
            "stress": filters.stress.to_arrays() if filters.stress else {},
            "summary": _columns(summary.profile.reset_index()),
            "by_asset": _columns(summary.by_asset),
        }
        stress = summary.stress_volatility
        _archive.save(path, header, groups, usual_moves=self.usual, stress_volatility=stress)

    @classmethod
    def load(cls, path: PathName) -> Self:
        with _archive.opened(path, "discover") as (text, arrays):
            return cls._read(text, arrays)

    @classmethod
    def _read(cls, text: str, arrays: Arrays) -> Self:
        header = _Header.model_validate_json(text)
        kind = LabelFilter if header.filter == "labels" else states.MarketHMM
        stress = _archive.group(arrays, "stress")
        filters = Filters(
            kind.from_arrays(_archive.group(arrays, "filter")),
            states.MarketHMM.from_arrays(stress) if stress else None,
            pd.Index(header.assets),
            None if header.weights is None else pd.Series(header.weights),
        )
        if header.version == 1:
            filters, summary, usual = _from_version_1(header, arrays, filters)
        else:
            summary, usual = _summary(header, arrays), arrays["usual_moves"]
        row = pd.DataFrame([usual], columns=header.assets)
        trial = filters.states.filter_proba(filters.for_states(row))
        if trial.shape[1] != len(header.usual_spells) or not np.isfinite(trial).all():
            raise ValueError("the arrays do not make a filter")
        return cls(
            header.method,
            filters,
            summary,
            usual,
            header.periods_per_year,
            pd.Timestamp(header.fitted_to),
            pd.Series(header.closes, dtype=float),
            header.calendar,
            header.last_spell,
            header.units,
        )

    def check(self, returns: pd.DataFrame, periods_per_year: int) -> list[str]:
        """Refuse returns that are not of the kind that was fitted, and note lesser differences."""
        ours, theirs = row_name(periods_per_year), row_name(self.periods_per_year)
        # A few dates around a holiday say little about the frequency.
        if ours != theirs and len(returns) > 3:
            raise InputError(
                f"the model was fitted on a row a {theirs}, but these are a row a {ours}."
            )
        notes: list[str] = []
        assets = self.filters.assets
        missing = assets.difference(returns.columns, sort=False)
        if len(missing) > (1 - _LEAST_COVERAGE) * len(assets):
            raise InputError(
                f"the prices lack {len(missing):,} of the model's {count(len(assets), 'asset')}: "
                f"{some(missing)}. Fit a new model, or give the assets their earlier names."
            )
        if len(missing):
            named = some(missing)
            notes.append(Caution(f"Not in the file, so filled from the market's move: {named}."))
        if len(unused := returns.columns.difference(self.filters.columns, sort=False)):
            notes.append(f"Not in the model, so left out: {some(unused)}.")
        if not self.leads_into(returns.index):
            notes.append(
                Caution(
                    f"No rows from {day(self.fitted_to)}, where the fit ended, to "
                    f"{day(returns.index[returns.index > self.fitted_to][0])}, so the first "
                    "states after that lean on old returns."
                )
            )
        return notes

    def check_next(self, first: pd.Timestamp) -> list[str]:
        """Refuse a return from the saved prices that covers more than a row and a holiday."""
        if row_name(self.periods_per_year) == "day":
            rows = int(np.busday_count(self.fitted_to.date(), first.date()))
        else:
            rows = round((first - self.fitted_to).days * self.periods_per_year / 365)
        since = f"{day(first)} is not the row after the fit's end, {day(self.fitted_to)}"
        if rows > 2:
            raise InputError(f"{since}. Give the prices of the dates since then too.")
        return [Caution(f"{since}, unless a holiday came between.")] * (rows > 1)

    def leads_into(self, dates: pd.DatetimeIndex) -> bool:
        """Tell whether the dates after the fit follow it with no hole."""
        waits = (dates[dates > self.fitted_to][:1] - self.fitted_to).days
        return not (waits > longest_step(365 / self.periods_per_year)).any()


def _columns(table: pd.DataFrame) -> Arrays:
    return {name: np.array(column.tolist()) for name, column in table.items()}


def _summary(header: _Header, arrays: Arrays) -> StateSummary:
    profile = pd.DataFrame(_archive.group(arrays, "summary")).set_index("state")
    if not {"volatility", "description"} <= set(profile):
        raise ValueError("the summary lacks columns")
    return StateSummary(
        header.structure,
        profile,
        pd.DataFrame(_archive.group(arrays, "by_asset"))[["asset", "state", *ASSET_FIGURES]],
        np.array(header.usual_spells),
        arrays["stress_volatility"].astype(float),
    )


def _from_version_1(
    header: _Header, arrays: Arrays, filters: Filters
) -> tuple[Filters, StateSummary, Floats]:
    """Version 1 held the fit's last returns, in place of what the filter had learnt from them."""
    lead_in = pd.DataFrame(arrays["lead_in_returns"], columns=header.assets)
    blank, spells = pd.DataFrame(), np.array(header.usual_spells)
    summary = StateSummary(structure_of(filters.states), blank, blank, spells, np.empty(0))
    return filters.after(bound_causally(lead_in)), summary, usual_moves(lead_in)
