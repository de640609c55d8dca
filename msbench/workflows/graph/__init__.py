"""The graph of a user's own assets, overall and in each state."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import cpu_count
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from msbench import _options
from msbench._parameters import Count, Whole, check_arguments, declared
from msbench._progress import progress
from msbench._text import some
from msbench.data.cleaning import clean
from msbench.data.labels import read_groups, reference_states
from msbench.data.tables import Source, source_name
from msbench.errors import InputError, argument
from msbench.graphs import MST, GraphEstimator, StudentLaplacian, edge_reliability
from msbench.graphs.by_state import fit_by_state
from msbench.notes import collecting, tell, warn
from msbench.tasks._methods import check_method, describe_method, refuse_params
from msbench.tasks.graphs import TASK
from msbench.workflows._inputs import file_names, read_prices
from msbench.workflows._output import Output, PathName
from msbench.workflows.graph.findings import FILES, GraphFindings

_MOST_STATES = 12
# Smaller fits spend their time in Python, where threads wait for each other.
_THREADED_ASSETS = 100


def graph(
    *paths: Source,
    out: PathName,
    method: str = _options.GRAPH_METHOD,
    components: Count = 1,
    groups: Source | None = None,
    group_column: str | None = None,
    states: Source | None = None,
    bootstrap: Whole = 0,
    params: Mapping[str, Any] | None = None,
    seed: Whole = _options.SEED,
    report: bool = True,
    verbose: bool = False,
    **reading: Any,
) -> GraphFindings:
    """Learn the graph of the assets in price files, as `msbench graph` does.

    Parameters
    ----------
    *paths : str, Path or DataFrame
        Files or folders of prices or returns.
    out : str or Path
        The folder for the results.
    method : str
        An algorithm of the graphs task.
    components : int
        The number of parts to cut the graph into.
    groups : str, Path or DataFrame, optional
        A table of assets and their groups, such as sectors.
    group_column : str, optional
        The column of that table which holds the groups.
    states : str, Path or DataFrame, optional
        A table of dates and states. Each state also gets a graph of its own.
    bootstrap : int
        The number of resamples of the days that measure each edge's reliability.
    params : mapping, optional
        Parameters of the method.
    seed : int
        Seeds the resamples and shuffles.
    report : bool
        Whether to write report.html.
    verbose : bool
        Whether to show progress.
    **reading
        Options of the reader, as for `read_history`.

    Returns
    -------
    GraphFindings
        The graph, overall and by state.
    """
    check_arguments(graph, {"components": components, "bootstrap": bootstrap, "seed": seed})
    estimator = _estimator(method, components, params or {})
    if groups is None and group_column is not None:
        raise InputError(
            f"{argument('group_column')} needs {argument('groups')}, the file that has that column."
        )
    if isinstance(states, str | Path) and not Path(states).expanduser().exists():
        raise InputError(
            f"{argument('states')} takes a file of dates and states, such as the states.csv that "
            f"`msbench discover` writes, and there is no file {states}."
        )
    output = Output("graph", out, FILES, [*paths, groups, states])

    # A fit that does not converge says so in its notes, which the user gets instead.
    with (
        collecting() as notes,
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        book = read_prices(paths, reading)
        cleaned = clean(book)
        returns, labels = cleaned.bounded, None
        if groups is not None:
            labels = read_groups(groups, returns.columns, group_column, reading.get("encoding"))
        path = None if states is None else _read_states(states, returns.index, reading)
        model = clone(estimator).fit(returns, verbose=verbose)
        tell(*model.notes_)
        _warn_of_fixed_weights(model)
        edges = model.graph_.edges()
        if bootstrap:
            edges = _bootstrap(estimator, returns, bootstrap, seed, verbose)
        by_state = [] if path is None else fit_by_state(estimator, returns, path, seed, verbose)

    found = GraphFindings(
        source=file_names(paths),
        notes=notes,
        method=describe_method(method, params or {}),
        last_dates=book.last_dates,
        dates=returns.index,
        given=cleaned.given,
        model=model,
        fitted_edges=edges,
        tree=model if hasattr(model, "linkage_") else MST().fit(returns),
        groups=None if labels is None else model.graph_.align(labels),
        states=by_state,
    )
    output.publish(found, report)
    return found


def _estimator(method: str, components: int, params: Mapping[str, Any]) -> GraphEstimator:
    classes: dict[str, Any] = {name: each.parameters for name, each in TASK.algorithms.items()}
    refuse_params(params, n_components="components")
    arguments = check_method(method, params, TASK.algorithms) | dict(TASK.algorithms[method].fixed)
    if components > 1:
        able = [name for name, each in classes.items() if "n_components" in declared(each)]
        if method not in able:
            raise InputError(
                f"{method} gives one connected graph. For {components} components, use one of "
                f"{', '.join(able)}."
            )
        arguments["n_components"] = components
    return classes[method](**arguments)


def _read_states(path: Source, dates: pd.DatetimeIndex, reading: Mapping[str, Any]) -> pd.Series:
    date_order, encoding = reading.get("date_order"), reading.get("encoding")
    labels = reference_states(path, dates, None, date_order, encoding=encoding, allow_one=True)
    states = pd.Series(labels, dates)
    if states.nunique() > _MOST_STATES:
        raise InputError(
            f"{source_name(path)} has {states.nunique():,} states, past the limit of "
            f"{_MOST_STATES}."
        )
    return states


def _warn_of_fixed_weights(model: GraphEstimator) -> None:
    components = model.graph_.components()
    tiny = components.index[components.groupby(components).transform("size") <= 3]
    if isinstance(model, StudentLaplacian) and len(tiny):
        warn(
            "fixed-weights",
            "In a component of two or three assets the fixed degrees alone set the weights, so "
            f"they say nothing about {some(tiny)}. Try {argument('method', 'gle')}.",
        )


def _bootstrap(
    estimator: GraphEstimator, returns: pd.DataFrame, resamples: int, seed: int, verbose: bool
) -> pd.DataFrame:
    n_jobs = cpu_count() if returns.shape[1] >= _THREADED_ASSETS else 1
    with progress("Resamples", resamples, show=verbose) as advance:
        edges = edge_reliability(
            estimator, returns, resamples, random_state=seed, on_resample=advance, n_jobs=n_jobs
        )
    if unconverged := edges.attrs["unconverged"]:
        warn("not-converged", f"{unconverged} of {resamples} bootstrap fits did not converge.")
    return edges
