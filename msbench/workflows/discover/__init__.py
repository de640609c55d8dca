"""The states of a user's own market: found afresh, or followed with a saved model."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from msbench import _options
from msbench._parameters import Auto
from msbench._text import largest_moves, stretches
from msbench.data.cleaning import clean, clean_causally
from msbench.data.frequency import row_name
from msbench.data.returns import History
from msbench.errors import InputError, argument
from msbench.states.label_filter import LEAD_IN, filter_of, follow
from msbench.workflows._inputs import file_names, read_prices
from msbench.workflows._output import Output, PathName
from msbench.workflows._state_method import Method
from msbench.workflows.discover.findings import Discovery, mean_spells
from msbench.workflows.discover.page import discover_page
from msbench.workflows.discover.saved_model import SavedModel
from msbench.workflows.discover.trust import assess

logger = logging.getLogger(__name__)

_FILES = ("states.csv", "probabilities.csv", "summary.csv", "assets.csv", "transitions.csv")
_MODEL = "model.npz"


def discover(
    *paths: PathName,
    out: PathName,
    method: str | None = None,
    states: int | Auto | None = None,
    params: Mapping[str, Any] | None = None,
    seed: int = _options.SEED,
    checks: bool = True,
    model: PathName | None = None,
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
        output.write(discover_page(found), _tables(found), {_MODEL: fitted.save})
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
    found = _apply(read_prices(paths, reading), source, saved)
    output.write(discover_page(found), _tables(found))
    return found


def _fit(
    history: History, source: str, method: Method, checks: bool, verbose: bool
) -> tuple[Discovery, SavedModel]:
    cleaned = clean(history.returns)
    notes = _said(cleaned.notes)
    estimator = method(cleaned.returns)
    doubts = list(getattr(estimator, "notes_", []))
    trust = assess(method, estimator, cleaned.returns, doubts, verbose) if checks else None
    notes += _said(doubts)

    state_filter = filter_of(estimator, cleaned.returns)
    labels = pd.Series(estimator.labels_, cleaned.returns.index, name="state")
    kept = labels >= 0
    # A state in its first spell gets the length so far, as zero stands for no days at all.
    usual_spells = mean_spells(labels[kept]).fillna(labels.value_counts())
    usual_spells = usual_spells.reindex(range(len(state_filter.transition_)), fill_value=0.0)
    found = Discovery(
        source=source,
        method=str(method),
        returns=cleaned.returns[kept],
        volume=history.volume,
        periods_per_year=history.periods_per_year,
        states=labels[kept],
        probabilities=pd.DataFrame(state_filter.predict_proba(cleaned.returns), labels.index)[kept],
        transition=state_filter.transition_,
        usual_spells=usual_spells.to_numpy(),
        notes=history.notes + notes,
        trust=trust,
        strengths=getattr(estimator, "strengths_", None),
        sought_more=method.states != 1,
    )
    lead_in = history.returns.loc[: labels.index[-1], cleaned.returns.columns].tail(LEAD_IN)
    return found, SavedModel(
        str(method), state_filter, lead_in, history.periods_per_year, usual_spells.tolist()
    )


def _apply(history: History, source: str, saved: SavedModel) -> Discovery:
    ours, theirs = row_name(history.periods_per_year), row_name(saved.periods_per_year)
    # A few dates around a holiday say little about the frequency.
    if ours != theirs and len(history.returns) > 3:
        raise InputError(f"the model was fitted on a row a {theirs}, but these are a row a {ours}.")
    notes: list[str] = []
    returns = saved.lead_into(history.returns, notes)
    probabilities = follow(saved.state_filter, returns).loc[history.returns.index[0] :]
    if probabilities.empty:
        raise InputError("no price of the model's assets moves in these rows.")
    if (stale := ~history.returns.index.isin(probabilities.index)).any():
        named = stretches(history.returns.index, stale)
        notes.append(f"Left out as stale, since prices did not move: {named}.")
    signals = clean_causally(returns).loc[probabilities.index]
    given = history.returns.reindex_like(signals)
    if (changed := (signals - given).abs() > 0).any(axis=None):
        named = largest_moves(given, changed)
        notes.append(f"Likely splits or bad ticks, capped or replaced: {named}.")
    return Discovery(
        source=source,
        method=f"a saved {saved.method} model",
        returns=signals,
        volume=history.volume,
        periods_per_year=saved.periods_per_year,
        states=probabilities.idxmax(axis=1).rename("state"),
        probabilities=probabilities,
        transition=saved.state_filter.transition_,
        usual_spells=np.array(saved.usual_spells),
        notes=history.notes + _said(notes),
        fitted_to=saved.fitted_to,
    )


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
