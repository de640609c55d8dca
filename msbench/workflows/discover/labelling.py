"""Gives each date of a book its state and its stress, by a new fit or by a saved model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from msbench._options import STATE_METHOD
from msbench._text import some, stretches
from msbench.data.book import LONG_GAP, Book
from msbench.data.cleaning import (
    bound_causally,
    clean,
    stale_days,
    thin_rows,
    usual_moves,
    without_rows,
)
from msbench.data.frequency import periods_per_year
from msbench.errors import Caution, InputError, argument
from msbench.states.figures import market_return, spells
from msbench.states.filters import Filters, portfolio
from msbench.states.label_filter import filter_of
from msbench.states.summary import LEVELS, STRUCTURES, StateSummary, structure_of
from msbench.tasks.states.method import Method
from msbench.workflows._inputs import said
from msbench.workflows.discover.findings import Discovery
from msbench.workflows.discover.saved_model import Spell, StatesModel
from msbench.workflows.discover.trust import assess

_OF_VOLATILITY = (LEVELS, "market volatility", "volatility", "none")


def fit_model(
    book: Book, source: str, method: Method, weights: pd.Series | None, checks: bool, verbose: bool
) -> tuple[Discovery, StatesModel]:
    cleaned = clean(book)
    notes, signals, assets = list(cleaned.notes), cleaned.bounded, cleaned.bounded.columns
    if weights is not None and len(others := weights.index.difference(assets, sort=False)):
        notes += said(
            [Caution(f"Held but not fitted, so they count only where priced: {some(others)}.")]
        )
        beside = book.returns.loc[cleaned.given.index, others]
        signals = signals.join(without_rows(beside, ~beside.index.isin(signals.index)))
    estimator, filters = _fit_filters(method, signals, assets, weights)
    fitted = filters.for_states(signals)
    doubts = list(getattr(estimator, "notes_", []))
    trust = assess(method, estimator, fitted, doubts, verbose) if checks else None
    notes += said(doubts)

    labels = pd.Series(estimator.labels_, signals.index)
    stress = (
        labels if filters.stress is None else filters.stress.predict(filters.for_stress(signals))
    )
    days = pd.DataFrame({"state": labels, "stress": stress})
    probabilities = pd.DataFrame(filters.states.predict_proba(fitted), signals.index)
    # A date that was compounded into the next shares its state.
    dates = cleaned.given.loc[: signals.index[-1]].index
    days = days.reindex(dates, method="bfill").query("state >= 0")
    returns = np.expm1(book.returns.loc[days.index, filters.columns])
    days = days.assign(market=market_return(returns, weights))
    pace, transition = periods_per_year(dates), filters.states.transition_
    spans = book.spans.loc[days.index, filters.columns]
    summary = StateSummary.of(estimator, days, returns, spans, pace, len(transition))
    found = Discovery(
        source=source,
        method=str(method),
        book=book,
        assets=filters.columns,
        weights=weights,
        periods_per_year=pace,
        days=days,
        probabilities=probabilities.reindex(days.index, method="bfill"),
        transition=transition,
        summary=summary,
        notes=book.notes + notes,
        trust=trust,
        sought_more=method.states != 1,
        discrete=estimator.discrete_ if method.name == STATE_METHOD else None,
    )
    state, start, _, length = spells(found.states).iloc[-1]
    return found, StatesModel(
        str(method),
        filters.after(signals),
        summary,
        usual_moves(cleaned.bounded),
        pace,
        signals.index[-1],
        book.closes.reindex(filters.columns)[book.last_dates == signals.index[-1]].dropna(),
        book.calendar,
        Spell(state=state, start=start.date(), length=length),
        book.units,
    )


def _fit_filters(
    method: Method, signals: pd.DataFrame, assets: pd.Index, weights: pd.Series | None
) -> tuple[Any, Filters]:
    """Return the estimator of the states, and the filters."""
    estimator, stress = method(signals[assets]), None
    market = portfolio(signals, weights)
    sought = (structure_of(estimator), method.params.get("structure"))
    if method.name != STATE_METHOD or method.states == 1 or set(sought) & set(STRUCTURES):
        stress = Method(params={"structure": "volatility"}, seed=method.seed)(market)
    elif weights is not None:
        # With no structure to speak of, the volatility that matters is the portfolio's.
        estimator = method(market)
    return estimator, Filters(filter_of(estimator, signals[assets]), stress, assets, weights)


def apply_model(
    book: Book, source: str, saved: StatesModel, weights: pd.Series | None
) -> Discovery:
    notes = saved.check(book.returns, book.periods_per_year)
    filters = _reweighted(saved.filters, weights, notes)
    given = book.returns.reindex(columns=filters.columns)
    thin = thin_rows(given[filters.assets], book)
    # Until most of the model's assets have listed, there is nothing to compound.
    start = max(thin.argmin() - LONG_GAP, 0)
    rows = without_rows(given[start:], thin[start:])
    if rows.empty or (stale := stale_days(rows[filters.assets])).all():
        raise InputError("too few of the model's assets have prices that move in these rows.")
    if stale.any():
        notes.append(
            f"Left out as stale, since prices did not move: {stretches(rows.index, stale)}."
        )
    rows, old = rows[~stale], rows.index[~stale] <= saved.fitted_to
    parts = [
        _follow(each, part, saved)
        for each, part in ((filters.restarted(), rows[old]), (filters, rows[~old]))
        if len(part)
    ]
    probabilities, stress = (pd.concat(each) for each in zip(*parts, strict=True))
    # A date that was compounded into the next keeps the state of the one before.
    dates = given.index.difference(stale.index[stale])
    dates = dates[dates.slice_indexer(rows.index[0], rows.index[-1])]
    probabilities = probabilities.reindex(dates, method="ffill")
    returns = np.expm1(given.loc[dates])
    days = pd.DataFrame(
        {
            "state": probabilities.idxmax(axis=1),
            "stress": stress.reindex(dates, method="ffill"),
            "market": market_return(returns, filters.weights),
        }
    )
    summary = saved.summary
    if summary.profile.empty:
        summary = _stand_in(saved, days, returns, book.spans.reindex_like(returns), notes)
    return Discovery(
        source=source,
        method=f"a saved {saved.method} model",
        book=book,
        assets=filters.columns,
        weights=filters.weights,
        periods_per_year=saved.periods_per_year,
        days=days,
        probabilities=probabilities,
        transition=filters.states.transition_,
        summary=summary,
        notes=book.notes + said(notes),
        discrete=None
        if saved.summary.profile.empty
        else getattr(filters.states, "discrete_", None),
        saved=saved,
    )


def _reweighted(filters: Filters, weights: pd.Series | None, notes: list[str]) -> Filters:
    if weights is None:
        return filters
    if filters.weights is None:
        raise InputError(
            f"the model was fitted without {argument('weights')}, so its stress and figures are "
            "not your portfolio's. Fit a new one with them."
        )
    if weights.to_dict() != filters.weights.to_dict():
        notes.append("The weights have changed. The levels and their figures are still the fit's.")
    return replace(filters, weights=weights)


def _follow(
    filters: Filters, returns: pd.DataFrame, saved: StatesModel
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the state probabilities and the stress; row t uses rows up to t only."""
    signals = returns.copy()
    signals[filters.assets] = bound_causally(returns[filters.assets], saved.usual)
    # Rounding hides that a matrix product's last bits vary with its size.
    filtered = filters.states.filter_proba(filters.for_states(signals)).round(9)
    probabilities = pd.DataFrame(filtered, signals.index)
    if filters.stress is None and saved.summary.structure in _OF_VOLATILITY:
        return probabilities, probabilities.idxmax(axis=1)
    if filters.stress is None:  # Only in version 1.
        return probabilities, pd.Series(pd.NA, signals.index, "Int64")
    return probabilities, filters.stress_levels(signals)


def _stand_in(
    saved: StatesModel,
    days: pd.DataFrame,
    returns: pd.DataFrame,
    spans: pd.DataFrame,
    notes: list[str],
) -> StateSummary:
    """Return these rows' figures for a model that saved none, with no mean of under a year."""
    notes.append(
        "The model is of version 1, which holds no figures of its states. Those shown are of these "
        "rows, with no mean or Sharpe ratio from less than a year; a new fit saves its own."
    )
    usual, pace = saved.summary.usual_spells, saved.periods_per_year
    summary = StateSummary.of(None, days.assign(stress=0), returns, spans, pace, len(usual))
    profile, by_asset = summary.profile, summary.by_asset
    brief = profile.index[profile["days"] < pace]
    profile.loc[brief, ["mean", "sharpe"]] = np.nan
    by_asset.loc[by_asset["state"].isin(brief), ["mean", "sharpe"]] = np.nan
    return replace(saved.summary, profile=profile, by_asset=by_asset)
