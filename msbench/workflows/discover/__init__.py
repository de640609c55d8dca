"""The states of a user's own market: found afresh, or followed with a saved model."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from msbench import _options
from msbench._parameters import Auto
from msbench.data.book import Book
from msbench.data.tables import Source
from msbench.data.weights import WeightSource, read_weights
from msbench.errors import InputError, TooFewPrices, argument
from msbench.tasks.states.method import Method
from msbench.workflows._archive import MODEL_FILE, model_path
from msbench.workflows._inputs import check_units, file_names, read_prices, said
from msbench.workflows._output import Output, PathName
from msbench.workflows.discover.findings import Discovery
from msbench.workflows.discover.labelling import apply_model, fit_model
from msbench.workflows.discover.saved_model import StatesModel

if TYPE_CHECKING:
    from msbench.report.page import Page

# Fewer returns than this are too few to tell percent from decimals by their size.
_ROWS_FOR_UNITS = 20
_FILES = ("states.csv", "probabilities.csv", "summary.csv", "assets.csv", "transitions.csv")


def discover(
    *paths: Source,
    out: PathName,
    method: str | None = None,
    states: int | Auto | None = None,
    structure: _options.Structure | None = None,
    params: Mapping[str, Any] | None = None,
    weights: WeightSource | None = None,
    seed: int = _options.SEED,
    checks: bool = True,
    model: PathName | None = None,
    report: bool = True,
    verbose: bool = False,
    **reading: Any,
) -> Discovery:
    """Find the states in price files, as `msbench discover` does.

    Parameters
    ----------
    *paths : str, Path or DataFrame
        Files or folders of prices or returns.
    out : str or Path
        The folder for the results.
    method : str, optional
        An algorithm of the states task, or a plug-in as "file.py:name". The default is
        "market-hmm".
    states : int or "auto", optional
        The number of states. The default is "auto" for "market-hmm", and otherwise 2.
    structure : "auto", "volatility", "means" or "correlation", optional
        What the states of "market-hmm" differ in.
    params : mapping, optional
        Parameters of the method.
    weights : str, Path, Series or mapping, optional
        Each asset's fraction of capital, negative where short. They make that portfolio the market.
    seed : int
        Seeds all random choices.
    checks : bool
        Whether to refit with other seeds, assets and methods, to measure agreement.
    model : str or Path, optional
        A saved model or its folder. Nothing is then fitted, and each date gets a state from the
        returns up to it.
    report : bool
        Whether to write report.html.
    verbose : bool
        Whether to show progress.
    **reading
        Options of the reader, as for `read_history`.

    Returns
    -------
    Discovery
        The states, their figures, and how far to trust them.
    """
    source, inputs = file_names(paths), (*paths, weights)
    if model is None:
        find_states = Method(method, states, _with_structure(method, structure, params), seed)
        output = Output("discover", out, (*_FILES, MODEL_FILE), inputs)
        book = read_prices(paths, reading)
        held = _held(weights, book.returns.columns, book.notes, reading)
        found, fitted = fit_model(book, source, find_states, held, checks, verbose)
        others = {MODEL_FILE: fitted.save}
    else:
        if method or states or structure or params:
            raise InputError(
                f"{argument('model')} applies a saved model, so it takes no {argument('method')}, "
                f"{argument('states')}, {argument('structure')} or {argument('params')}."
            )
        model = model_path(model)
        saved = StatesModel.load(model)
        output = Output("discover", out, _FILES, (*inputs, model))
        reading["calendar"] = reading.get("calendar") or saved.calendar
        book = _new_rows(paths, reading, saved)
        if len(book.returns) < _ROWS_FOR_UNITS:
            check_units(book, saved.units, reading)
        assets = book.returns.columns.union(saved.filters.columns, sort=False)
        found = apply_model(book, source, saved, _held(weights, assets, book.notes, reading))
        others = {}
    output.write(_page(found) if report else None, _tables(found), others)
    return found


def _new_rows(paths: Sequence[Source], reading: dict[str, Any], saved: StatesModel) -> Book:
    """Read the rows for a saved model. Only a lone row of prices needs the saved ones."""
    try:
        return read_prices(paths, reading, causal=True, continued=True)
    except TooFewPrices:
        if saved.closes.empty:
            raise
    closes = saved.closes.rename(saved.fitted_to)
    book = read_prices(paths, {**reading, "closes": closes}, causal=True, continued=True)
    book.notes.extend(said(saved.check_next(book.returns.index[0])))
    return book


def _with_structure(
    method: str | None, structure: str | None, params: Mapping[str, Any] | None
) -> Mapping[str, Any] | None:
    if structure is None:
        return params
    if method not in (None, _options.STATE_METHOD):
        raise InputError(f"{argument('structure')} is for {_options.STATE_METHOD}, not {method}.")
    if "structure" in (params or {}):
        raise InputError(f"give {argument('structure')}, or that parameter, but not both.")
    return params if structure == "auto" else {**(params or {}), "structure": structure}


def _held(
    weights: WeightSource | None, assets: pd.Index, notes: list[str], reading: Mapping[str, Any]
) -> pd.Series | None:
    if weights is None:
        return None
    held = read_weights(weights, assets, notes=notes, encoding=reading.get("encoding"))
    return held[held != 0]


def _page(found: Discovery) -> "Page":
    from msbench.workflows.discover.page import discover_page  # slow to import

    return discover_page(found)


def _tables(found: Discovery) -> dict[str, pd.DataFrame]:
    transitions = pd.DataFrame(found.transition).add_prefix("to_").rename_axis("from")
    probabilities = found.probabilities.add_prefix("state_").rename_axis("date")
    tables = (found.table, probabilities, found.profile, found.by_asset, transitions)
    return {name: table.round(6) for name, table in zip(_FILES, tables, strict=True)}
