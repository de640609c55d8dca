"""Gives each date of a book its state and its stress, by a new fit or by a saved model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from msbench._options import STATE_METHOD
from msbench._text import count, some, stretches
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
from msbench.errors import InputError, argument
from msbench.notes import inform, tell, warn
from msbench.states.figures import market_return, spells
from msbench.states.filters import Filters, portfolio
from msbench.states.label_filter import filter_of
from msbench.states.summary import LEVELS, STRUCTURES, StateSummary, structure_of
from msbench.tasks.states.method import Method
from msbench.workflows.discover.numbering import stable_order
from msbench.workflows.discover.saved_model import Spell, StatesModel
from msbench.workflows.discover.trust import Trust, assess

_OF_VOLATILITY = (LEVELS, "market volatility", "volatility", "none")
# The share of a saved model's assets that new rows may lack.
_MOST_MISSING = 0.2


def fit_model(
    book: Book,
    method: Method,
    weights: pd.Series | None,
    earlier: Path,
    checks: bool,
    verbose: bool,
) -> tuple[StatesModel, pd.DataFrame, pd.DataFrame, Trust | None]:
    """Return the model, then `days`, `probabilities` and `trust` as in `Discovery`.

    `earlier` is the states.csv of the run before, which need not exist.
    """
    cleaned = clean(book)
    signals, assets = cleaned.bounded, cleaned.bounded.columns
    if weights is not None:
        weights = weights[weights != 0]
    if weights is not None and len(others := weights.index.difference(assets, sort=False)):
        warn("not-fitted", f"Held but not fitted, so they count only where priced: {some(others)}.")
        beside = book.returns.loc[cleaned.given.index, others]
        signals = signals.join(without_rows(beside, ~beside.index.isin(signals.index)))
    estimator, filters = _fit_filters(method, signals, assets, weights)
    fitted = filters.for_states(signals)
    tell(*getattr(estimator, "notes_", []))
    trust = assess(method, estimator, fitted, verbose) if checks else None

    labels = pd.Series(estimator.labels_, signals.index)
    if filters.stress is not None:  # Otherwise the states are of volatility, and in its order.
        filters = replace(filters, order=stable_order(labels, signals[assets], earlier))
        labels = labels.replace({own: shown for shown, own in enumerate(filters.order)})
        if hasattr(estimator, "strengths_"):
            estimator.strengths_ = estimator.strengths_[filters.numbering]
    stress = (
        labels if filters.stress is None else filters.stress.predict(filters.for_stress(signals))
    )
    days = pd.DataFrame({"state": labels, "stress": stress})
    smoothed = filters.states.predict_proba(fitted)[:, filters.numbering]
    probabilities = pd.DataFrame(smoothed, signals.index)
    # A date that was compounded into the next shares its state.
    dates = cleaned.given.loc[: signals.index[-1]].index
    days = days.reindex(dates, method="bfill").query("state >= 0")
    returns = np.expm1(book.returns.loc[days.index, filters.columns])
    days = days.assign(market=market_return(returns, weights))
    pace, n_states = periods_per_year(dates), len(filters.states.transition_)
    spans, end = book.spans.loc[days.index, filters.columns], signals.index[-1]
    state, start, _, length = spells(days["state"]).iloc[-1]
    summary = StateSummary.of(estimator, days, returns, spans, pace, n_states)
    # A filter cannot see that a blip will pass, so its spells are shorter than those of hindsight.
    live = filters.states.restarted().filter_proba(fitted)[:, filters.numbering].argmax(axis=1)
    summary.profile["live_spell"] = spells(pd.Series(live)).groupby("state")["length"].mean()
    model = StatesModel(
        str(method),
        filters.after(signals),
        summary,
        usual_moves(cleaned.bounded),
        Spell(state=state, start=start.date(), length=length),
        periods_per_year=pace,
        fitted_to=end,
        closes=book.closes.reindex(filters.columns).where(book.last_dates == end),
        units=book.units,
        calendar=book.calendar,
    )
    return model, days, probabilities.reindex(days.index, method="bfill"), trust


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
        # The states are only of volatility, so they are fitted again on the portfolio's return.
        estimator = method(market)
    return estimator, Filters(filter_of(estimator, signals[assets]), stress, assets, weights)


def apply_model(
    book: Book, saved: StatesModel, weights: pd.Series | None
) -> tuple[StatesModel, pd.DataFrame, pd.DataFrame]:
    """Return the model with any new weights, then `days` and `probabilities` as in `Discovery`."""
    _check_coverage(saved.filters.assets, book)
    saved.note_new_assets(book, "info")
    filters = saved.filters if weights is None else _reweighted(saved.filters, weights)
    given = book.returns.reindex(columns=filters.columns)
    thin = thin_rows(given[filters.assets], book)
    # Thin rows are compounded into the next, but not all the years before most assets listed.
    start = max(thin.argmin() - LONG_GAP, 0)
    rows = without_rows(given[start:], thin[start:])
    if rows.empty or (stale := stale_days(rows[filters.assets])).all():
        raise InputError("too few of the model's assets have prices that move in these rows.")
    if stale.any():
        named = stretches(rows.index, stale)
        inform("stale-days", f"Left out as stale, since prices did not move: {named}.")
    # Rows that the fit saw are filtered afresh. Later ones carry on from the end of the fit.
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
        summary = _summary_of_new_rows(saved, days, returns, book.spans.reindex_like(returns))
    return replace(saved, filters=filters, summary=summary), days, probabilities


def _check_coverage(assets: pd.Index, book: Book) -> None:
    missing = assets.difference(book.returns.columns, sort=False)
    if len(missing) / len(assets) > _MOST_MISSING:
        raise InputError(
            f"the prices lack {len(missing):,} of the model's {count(len(assets), 'asset')}: "
            f"{some(missing)}. Fit a new model, or give the assets their earlier names."
        )
    if len(missing):
        warn("not-in-file", f"Not in the file, so filled from the market's move: {some(missing)}.")


def _reweighted(filters: Filters, weights: pd.Series) -> Filters:
    if filters.weights is None:
        raise InputError(
            f"the model was fitted without {argument('weights')}, so its stress and figures are "
            "not your portfolio's. Fit a new one with them."
        )
    weights = weights[weights != 0]
    if weights.to_dict() != filters.weights.to_dict():
        inform("weights-changed", "The weights have changed. The figures are still the fit's.")
    return replace(filters, weights=weights)


def _follow(
    filters: Filters, returns: pd.DataFrame, saved: StatesModel
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the state probabilities and the stress; row t uses rows up to t only."""
    signals = returns.copy()
    signals[filters.assets] = bound_causally(returns[filters.assets], saved.usual_moves)
    # A matrix product's last bits vary with its size. Rounded, later rows change no earlier one.
    filtered = filters.states.filter_proba(filters.for_states(signals)).round(9)
    probabilities = pd.DataFrame(filtered[:, filters.numbering], signals.index)
    if filters.stress is None and saved.summary.structure in _OF_VOLATILITY:
        return probabilities, probabilities.idxmax(axis=1)
    if filters.stress is None:  # A model of format 1 has no filter of stress.
        return probabilities, pd.Series(pd.NA, signals.index, "Int64")
    levels = filters.stress.filter_stress(filters.for_stress(signals))
    return probabilities, pd.Series(levels, signals.index)


def _summary_of_new_rows(
    saved: StatesModel, days: pd.DataFrame, returns: pd.DataFrame, spans: pd.DataFrame
) -> StateSummary:
    """Return these rows' figures for a model that saved none, with no mean of under a year."""
    inform(
        "model-format-1",
        "The model is of version 1, which holds no figures of its states. Those shown are of these "
        "rows, with no mean or Sharpe ratio from less than a year; a new fit saves its own.",
    )
    usual, pace = saved.summary.usual_spells, saved.periods_per_year
    summary = StateSummary.of(None, days.assign(stress=0), returns, spans, pace, len(usual))
    profile, by_asset = summary.profile, summary.by_asset
    brief = profile.index[profile["days"] < pace]
    profile.loc[brief, ["mean", "sharpe"]] = np.nan
    by_asset.loc[by_asset["state"].isin(brief), ["mean", "sharpe"]] = np.nan
    return replace(saved.summary, profile=profile, by_asset=by_asset)
