"""The states of a user's own market: found afresh, or followed with a saved model."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from msbench import _options
from msbench._parameters import Auto
from msbench._text import stretches
from msbench.data.book import Book
from msbench.data.cleaning import clean
from msbench.data.frequency import periods_per_year, row_name
from msbench.data.tables import Source
from msbench.errors import InputError, argument
from msbench.states.label_filter import LEAD_IN, filter_of, follow
from msbench.workflows._inputs import file_names, read_prices
from msbench.workflows._output import Output, PathName
from msbench.workflows._state_method import Method
from msbench.workflows.discover.findings import Discovery, mean_spells
from msbench.workflows.discover.saved_model import SavedModel
from msbench.workflows.discover.trust import assess

if TYPE_CHECKING:
    from msbench.report.page import Page

logger = logging.getLogger(__name__)

_FILES = ("states.csv", "probabilities.csv", "summary.csv", "assets.csv", "transitions.csv")
_MODEL = "model.npz"


def discover(
    *paths: Source,
    out: PathName,
    method: str | None = None,
    states: int | Auto | None = None,
    params: Mapping[str, Any] | None = None,
    seed: int = _options.SEED,
    checks: bool = True,
    model: PathName | None = None,
    report: bool = True,
    verbose: bool = False,
    **reading: Any,
) -> Discovery:
    """Find the states in price files, and write tables, a report and the model to `out`.

    With `model`, an earlier run's folder or its model.npz, apply that and fit nothing. Without
    `checks`, skip the refits that say how far to trust the states. `verbose` shows progress.
    Other keywords go to the reader.
    """
    source = file_names(paths)
    if model is None:
        find_states = Method(method, states, params, seed)
        output = Output("discover", out, (*_FILES, _MODEL), paths)
        found, fitted = _fit(read_prices(paths, reading), source, find_states, checks, verbose)
        output.write(_page(found) if report else None, _tables(found), {_MODEL: fitted.save})
        return found
    if method or states or params:
        raise InputError(
            f"{argument('model')} applies a saved fit, so it takes no {argument('method')}, "
            f"{argument('states')} or {argument('params')}."
        )
    model = Path(model).expanduser()
    model = model / _MODEL if model.is_dir() else model
    saved = SavedModel.load(model)
    output = Output("discover", out, _FILES, (*paths, model))
    found = _apply(read_prices(paths, reading, causal=True), source, saved)
    output.write(_page(found) if report else None, _tables(found))
    return found


def _fit(
    book: Book, source: str, method: Method, checks: bool, verbose: bool
) -> tuple[Discovery, SavedModel]:
    cleaned = clean(book)
    notes = _said(cleaned.notes)
    estimator = method(cleaned.bounded)
    doubts = list(getattr(estimator, "notes_", []))
    trust = assess(method, estimator, cleaned.bounded, doubts, verbose) if checks else None
    notes += _said(doubts)

    state_filter = filter_of(estimator, cleaned.bounded)
    labels = pd.Series(estimator.labels_, cleaned.bounded.index, name="state")
    kept = labels >= 0
    # A state in its first spell gets the length so far, as zero stands for no days at all.
    usual_spells = mean_spells(labels[kept]).fillna(labels.value_counts())
    usual_spells = usual_spells.reindex(range(len(state_filter.transition_)), fill_value=0.0)
    found = Discovery(
        source=source,
        method=str(method),
        book=book,
        returns=cleaned.given[kept],
        periods_per_year=periods_per_year(labels.index),
        states=labels[kept],
        probabilities=pd.DataFrame(state_filter.predict_proba(cleaned.bounded), labels.index)[kept],
        transition=state_filter.transition_,
        usual_spells=usual_spells.to_numpy(),
        notes=book.notes + notes,
        trust=trust,
        strengths=getattr(estimator, "strengths_", None),
        sought_more=method.states != 1,
    )
    lead_in = book.returns.loc[: labels.index[-1], cleaned.bounded.columns].tail(LEAD_IN)
    return found, SavedModel(
        str(method), state_filter, lead_in, book.periods_per_year, usual_spells.tolist()
    )


def _apply(book: Book, source: str, saved: SavedModel) -> Discovery:
    ours, theirs = row_name(book.periods_per_year), row_name(saved.periods_per_year)
    # A few dates around a holiday say little about the frequency.
    if ours != theirs and len(book.returns) > 3:
        raise InputError(f"the model was fitted on a row a {theirs}, but these are a row a {ours}.")
    notes: list[str] = []
    returns = saved.lead_into(book.returns, notes)
    probabilities = follow(saved.state_filter, returns).loc[book.returns.index[0] :]
    if probabilities.empty:
        raise InputError("no price of the model's assets moves in these rows.")
    if (stale := ~book.returns.index.isin(probabilities.index)).any():
        named = stretches(book.returns.index, stale)
        notes.append(f"Left out as stale, since prices did not move: {named}.")
    return Discovery(
        source=source,
        method=f"a saved {saved.method} model",
        book=book,
        returns=book.returns.reindex(probabilities.index, columns=returns.columns),
        periods_per_year=saved.periods_per_year,
        states=probabilities.idxmax(axis=1).rename("state"),
        probabilities=probabilities,
        transition=saved.state_filter.transition_,
        usual_spells=np.array(saved.usual_spells),
        notes=book.notes + _said(notes),
        fitted_to=saved.fitted_to,
    )


def _page(found: Discovery) -> "Page":
    from msbench.workflows.discover.page import discover_page  # slow to import

    return discover_page(found)


def _said(notes: list[str]) -> list[str]:
    for note in notes:
        logger.info(note)
    return list(notes)


def _tables(found: Discovery) -> dict[str, pd.DataFrame]:
    tables = (
        found.table,
        found.probabilities.add_prefix("state_").rename_axis("date"),
        found.profile,
        found.by_asset,
        pd.DataFrame(found.transition).add_prefix("to_").rename_axis("from"),
    )
    return {name: table.round(6) for name, table in zip(_FILES, tables, strict=True)}
