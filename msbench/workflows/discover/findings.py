"""What `discover` found, and the sentences that say it in the terminal and on the page."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from msbench._arrays import Floats
from msbench._tables import text_table
from msbench._text import count, day, some
from msbench.data.book import Book, with_dates
from msbench.data.frequency import row_name
from msbench.states.evidence import STRONG, grade, in_words
from msbench.states.figures import spells
from msbench.states.summary import STRUCTURES, StateSummary
from msbench.workflows._archive import MODEL_FILE
from msbench.workflows._findings import Files, Findings
from msbench.workflows.discover.saved_model import StatesModel
from msbench.workflows.discover.trust import Trust

TABLES = ("states.csv", "probabilities.csv", "summary.csv", "assets.csv", "transitions.csv")
_MOST_SHOWN = 12


@dataclass(frozen=True)
class Discovery(Findings):
    """What `discover` found. The states use hindsight unless a saved model was applied.

    Attributes
    ----------
    table : DataFrame, by date
        The `state`, its `probability` and the `stress`, as in states.csv.
    days : DataFrame, by date
        The `state`, the `stress` and the `market`'s simple return.
    probabilities : DataFrame, dates by states
        Every state's probability.
    profile, by_asset : DataFrame
        The figures by state, as in summary.csv and assets.csv.
    transition : ndarray of shape (states, states)
        The probability of going from one state to another in one row.
    assets : Index
        The assets that the answer is about.
    discrete : bool or None
        MarketHMM's verdict on whether its own states are discrete.
    evidence : float or None
        The judge's score for the states, or None if they were not judged.
    trust : object or None
        Its `evidence` has that score for each number of states that was weighed. Its `agreement`
        is a DataFrame with a row for each refit.
    saved : object or None
        The saved model, if one was applied.
    notes : list of Note
        Everything that was done to the data or noticed in it.
    """

    command = "discover"
    book: Book
    # The model that gave the states: the new fit's, or `saved` with any new weights.
    model: StatesModel
    days: pd.DataFrame
    probabilities: pd.DataFrame
    trust: Trust | None
    sought_more: bool
    saved: StatesModel | None

    @property
    def summary(self) -> StateSummary:
        return self.model.summary

    @property
    def states(self) -> pd.Series:
        return self.days["state"]

    @property
    def assets(self) -> pd.Index:
        return self.model.filters.columns

    @property
    def transition(self) -> Floats:
        filters = self.model.filters
        return filters.states.transition_[np.ix_(filters.numbering, filters.numbering)]

    @property
    def discrete(self) -> bool | None:
        verdict = getattr(self.model.filters.states, "discrete_", None)
        return verdict if self.has_own_figures else None

    @property
    def evidence(self) -> float | None:
        own = getattr(self.model.filters.states, "evidence_", {}) if self.has_own_figures else {}
        scores = self.trust.evidence if self.trust else own
        return max((score for n_states, score in scores.items() if n_states > 1), default=None)

    @property
    def has_own_figures(self) -> bool:
        """Whether the figures by state are the fit's. A model of format 1 saved none."""
        return self.saved is None or not self.saved.summary.profile.empty

    @property
    def row(self) -> str:
        return row_name(self.model.periods_per_year)

    @property
    def n_states(self) -> int:
        return len(self.transition)

    @property
    def n_used(self) -> int:
        """How many states had days in the fit. Any others are spares, and come last."""
        return int(np.count_nonzero(self.summary.usual_spells))

    @property
    def profile(self) -> pd.DataFrame:
        return self.summary.profile

    @property
    def by_asset(self) -> pd.DataFrame:
        return self.summary.by_asset

    @property
    def market_name(self) -> str:
        return "market" if self.model.filters.weights is None else "portfolio"

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each date's state, the probability of that state, and the level of stress."""
        own = self.probabilities.to_numpy()[np.arange(len(self.states)), self.states]
        columns = {"state": self.states, "probability": own, "stress": self.days["stress"]}
        return pd.DataFrame(columns).rename_axis("date")

    @cached_property
    def spell(self) -> pd.Series:
        """The latest spell's `state`, `start` and `length`. It is `whole` if its start is known."""
        stretches = spells(self.states)
        spell = stretches.iloc[-1].copy()
        spell["whole"] = len(stretches) > 1
        # The spell may have begun during a saved model's fit, before these rows.
        saved = self.saved
        if saved and saved.last_spell and saved.leads_into(self.states.index):
            later, before = self.states[self.states.index > saved.fitted_to], saved.last_spell
            if not spell["whole"] and len(later) and before.state == spell["state"]:
                spell["start"] = pd.Timestamp(before.start)
                spell["length"], spell["whole"] = before.length + len(later), True
        return spell

    @cached_property
    def lacking(self) -> pd.Series:
        """The last dates of the assets with no price on the latest date, latest first."""
        lacking = self.book.lacking_on(self.states.index[-1])
        if self.saved is None:
            return lacking
        absent = self.assets.difference(self.book.returns.columns, sort=False)
        return lacking.reindex(lacking.index.intersection(self.assets).append(absent))

    def headline(self) -> list[str]:
        """Return the answer, what it lacks, and how far to trust it."""
        trust, summary = self.trust, self.summary
        doubts = trust.sentences(summary.noun) if trust else []
        if self.n_used == 1 and not self.states.any():
            why = "the data give no evidence of more" if self.sought_more else "no more were sought"
            why = "the saved model has no more" if self.saved else why
            stress = self._on_stress() if len(summary.stress_volatility) > 1 else []
            return [f"One state: {why}.", *stress, *self._on_coverage(), *doubts]
        evidence = None if summary.levels else self.evidence
        is_thin = evidence is not None and evidence <= STRONG
        verdict = [] if evidence is None else [in_words(evidence)]
        said = [
            *self._on_latest(with_probability=not is_thin),
            *(trust.on_today() if trust else []),
            *self._on_stress(),
            *self._on_structure(),
            *self._on_coverage(),
        ]
        return [*verdict, *said, *doubts] if is_thin else [*said, *verdict, *doubts]

    def _on_latest(self, with_probability: bool) -> list[str]:
        """The probability assumes that the states are real, so thin evidence leaves it out."""
        row, spell = self.row, self.spell
        state, probability = spell["state"], self.table["probability"].iloc[-1]
        usual = round(self.summary.usual_spells[state])
        usually = f"usually lasts {count(usual, row)}" if usual else "never occurred in the fit"
        if self.saved and usual:
            live = self.profile.get("live_spell", {}).get(state, np.nan)  # Old models lack it.
            as_live = live > 0 and f"usually lasts {count(round(live), row)} when followed live"
            usually = as_live or f"{usually} in the fit, but less when followed live"
        if not self.saved and (self.states == state).sum() == spell["length"]:
            usually = "has not occurred before"
        sure = "over 0.99" if probability > 0.99 else f"{probability:.2f}"
        how_sure = f", with probability {sure}" if with_probability else ""
        return [
            f"Latest, on {day(spell['end'])}: {self.summary.names[state]}{how_sure}.",
            f"It has lasted {'at least ' * (not spell['whole'])}{count(spell['length'], row)}, "
            f"since {day(spell['start'])}, and {usually}.",
        ]

    def _on_stress(self) -> list[str]:
        level, volatility = self.days["stress"].iloc[-1], self.summary.stress_volatility
        if pd.isna(level) or not len(volatility):
            return []
        if len(volatility) == 1 and not level:
            return [f"Stress: the {self.market_name} has one level of volatility."]
        said = f"Stress: level {level} on a scale of 0 (calm) to {max(len(volatility) - 1, level)}"
        if level < len(volatility) and np.isfinite(volatility[level]):
            said += (
                f", at which the {self.market_name}'s volatility is {volatility[level]:.1%} a year"
            )
        return [f"{said}."]

    def _on_structure(self) -> list[str]:
        structure = self.summary.structure
        if self.summary.levels:
            return [
                "Structure: no discrete states. Volatility clusters, and the labels are only "
                "levels of volatility."
            ]
        if structure in ("market volatility", "volatility"):
            return [f"Structure: the {self.n_used} states differ in {structure} alone."]
        if structure in STRUCTURES:
            return [f"Structure: the {self.n_used} states differ in {structure}."]
        return []

    def _on_coverage(self) -> list[str]:
        said, book, latest = [], self.book, self.states.index[-1]
        if len(self.lacking):
            said.append(
                f"This answer lacks {count(len(self.lacking), 'asset')} with no price on that "
                f"date, last seen: {with_dates(self.lacking)}."
            )
        unused = book.returns.columns.difference(self.assets.union(self.lacking.index), sort=False)
        if len(unused):
            said.append(f"Left out of the model, as the notes explain: {some(unused)}.")
        if len(fresher := book.last_dates[book.last_dates > latest]):
            said.append(
                f"Later prices do not count yet, as the other assets have none: "
                f"{with_dates(fresher.sort_values(ascending=False, kind='stable'))}."
            )
        return said

    def caveat(self) -> str:
        noun = self.summary.noun
        if self.saved is None:
            return (
                f"These are hindsight labels: each date's {noun} also uses the dates after it. "
                "The backtest command shows what could have been known and traded at the time. "
                "On real data, states have added nothing to forecasts of the next month."
            )
        fitted_to = self.saved.fitted_to
        seen = ", so it had seen some of them" if self.states.index[0] <= fitted_to else ""
        whose = "its own" if self.has_own_figures else "these rows'"
        return (
            f"Each date's {noun} uses returns up to that date only. The saved model was fitted up "
            f"to {day(fitted_to)}{seen}. The figures by {noun} are {whose}."
        )

    def json_keys(self) -> dict[str, Any]:
        spell, summary, trust = self.spell, self.summary, self.trust
        last_dates = self.book.last_dates
        return {
            "date": spell["end"],
            "state": spell["state"],
            "description": summary.names[spell["state"]],
            "probabilities": self.probabilities.iloc[-1].to_numpy(),
            "since": spell["start"],
            "stress": self.days["stress"].iloc[-1],
            "stress_volatility": summary.stress_volatility,
            "structure": summary.structure,
            "discrete": self.discrete,
            "evidence": None if self.evidence is None else grade(self.evidence),
            "refits_agree": not trust.on_today() if trust and len(trust.refits) else None,
            "lacking": self.lacking.index,
            "states": self.profile,
            "fitted_to": self.saved.fitted_to if self.saved else spell["end"],
            "last_dates": last_dates.reindex(last_dates.index.union(self.assets, sort=False)),
        }

    def files(self) -> Files:
        transitions = pd.DataFrame(self.transition).add_prefix("to_").rename_axis("from")
        probabilities = self.probabilities.add_prefix("state_").rename_axis("date")
        tables = (self.table, probabilities, self.profile, self.by_asset, transitions)
        model = {} if self.saved else {MODEL_FILE: self.model.save}
        return {name: table.round(6) for name, table in zip(TABLES, tables, strict=True)} | model

    def details(self) -> list[str]:
        shown = self.profile.head(_MOST_SHOWN).rename_axis(self.summary.noun).reset_index()
        shown = shown.drop(columns="description").rename(columns={"mean": "yearly_mean"})
        percent = dict.fromkeys(("share", "yearly_mean", "volatility"), ".1%")
        table = text_table(shown, percent, floats=".2f")
        if hidden := len(self.profile) - len(shown):
            table += f"\nand {count(hidden, 'more state')}"
        legend = "\n".join(self.summary.legend) if self.n_used > 1 else ""
        return [table, legend, self.caveat()]
