"""The states of a user's own market: found afresh, or followed with a saved model."""

from collections.abc import Mapping
from typing import Any

from msbench import _options
from msbench._parameters import Auto
from msbench.data.tables import Source
from msbench.data.weights import WeightSource
from msbench.errors import InputError, TooFewPrices, argument
from msbench.notes import collecting
from msbench.tasks.states.method import Method
from msbench.workflows._archive import MODEL_FILE, model_path
from msbench.workflows._inputs import file_names, read_held, read_prices
from msbench.workflows._output import Output, PathName
from msbench.workflows.discover.findings import TABLES, Discovery
from msbench.workflows.discover.labelling import apply_model, fit_model
from msbench.workflows.discover.saved_model import StatesModel


def discover(
    *paths: Source,
    out: PathName,
    method: str | None = None,
    states: int | Auto | None = None,
    structure: _options.Structure | None = None,
    params: Mapping[str, Any] | None = None,
    weights: WeightSource | None = None,
    weight_column: str | None = None,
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
    weight_column : str, optional
        The column of `weights` to read, where the names do not settle it.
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
    if model is not None and (method or states or structure or params):
        raise InputError(
            f"{argument('model')} applies a saved model, so it takes no {argument('method')}, "
            f"{argument('states')}, {argument('structure')} or {argument('params')}."
        )
    with collecting() as notes:
        if model is None:
            find_states = Method(method, states, _with_structure(method, structure, params), seed)
            output = Output("discover", out, (*TABLES, MODEL_FILE), (*paths, weights))
            book = read_prices(paths, reading)
            held = read_held(weights, weight_column, book.returns, reading)
            saved, earlier = None, output.folder / "states.csv"
            used, days, probabilities, trust = fit_model(
                book, find_states, held, earlier, checks, verbose
            )
        else:
            saved = StatesModel.load(model := model_path(model))
            output = Output("discover", out, TABLES, (*paths, weights, model))
            try:
                book = saved.read_next(paths, reading, from_closes=False)
            except TooFewPrices:  # A lone row of prices needs the saved ones for its return.
                if saved.closes.isna().all():
                    raise
                book = saved.read_next(paths, reading, from_closes=True)
            assets = book.returns.columns.union(saved.filters.columns, sort=False)
            returns = book.returns.reindex(columns=assets)
            held, trust = read_held(weights, weight_column, returns, reading), None
            used, days, probabilities = apply_model(book, saved, held)
    source, sought_more = file_names(paths), states != 1
    found = Discovery(
        book, used, days, probabilities, trust, sought_more, saved, source=source, notes=notes
    )
    output.publish(found, report)
    return found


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
