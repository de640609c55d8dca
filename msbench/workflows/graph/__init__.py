"""The graph of a user's own assets, overall and in each state."""

import logging
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from joblib import cpu_count
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from msbench import _options
from msbench._parameters import Count, Whole, check_arguments, declared
from msbench._progress import progress
from msbench._text import count
from msbench.data.cleaning import Cleaned, clean
from msbench.data.labels import read_groups, reference_states
from msbench.data.tables import Source, source_name
from msbench.errors import InputError, argument
from msbench.graphs import MST, GraphEstimator, edge_reliability
from msbench.tasks._methods import check_method, describe_method, refuse_params
from msbench.tasks.graphs import TASK
from msbench.workflows._inputs import file_names, read_prices
from msbench.workflows._output import Output, PathName
from msbench.workflows.graph.correlations import Correlations
from msbench.workflows.graph.findings import GraphFindings, StateGraph
from msbench.workflows.graph.page import graph_page

logger = logging.getLogger(__name__)

_FILES, _GRAPHML = ("edges.csv", "nodes.csv"), "graph.graphml"
_STATE_FILES = ("state_edges.csv", "state_nodes.csv", "state_summary.csv")
_FEWEST_STATE_DAYS = 20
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
    inputs = [*paths, groups, states]
    output = Output("graph", out, (*_FILES, *_STATE_FILES, _GRAPHML), inputs)

    history = read_prices(paths, reading)
    cleaned = clean(history)
    returns = cleaned.bounded
    labels = (
        None
        if groups is None
        else read_groups(groups, returns.columns, group_column, reading.get("encoding"))
    )
    path = None if states is None else _read_states(states, returns.index, reading)

    notes: list[str] = []
    # A fit that does not converge says so in its notes, which the user gets instead.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = clone(estimator).fit(returns, verbose=verbose)
        notes += model.notes_
        edges = model.graph_.edges()
        if bootstrap:
            n_jobs = cpu_count() if returns.shape[1] >= _THREADED_ASSETS else 1
            with progress("Resamples", bootstrap, show=verbose) as advance:
                edges = edge_reliability(
                    estimator,
                    returns,
                    bootstrap,
                    random_state=seed,
                    on_resample=advance,
                    n_jobs=n_jobs,
                )
            if unconverged := edges.attrs["unconverged"]:
                notes.append(f"{unconverged} of {bootstrap} bootstrap fits did not converge.")
        by_state = (
            [] if path is None else _fit_states(estimator, cleaned, path, seed, notes, verbose)
        )
    for note in notes:
        logger.info(note)

    tree = model if hasattr(model, "linkage_") else MST().fit(returns)
    correlations = Correlations(cleaned.given[model.graph_.assets])
    found = GraphFindings(
        source=file_names(paths),
        method=describe_method(method, params or {}),
        dates=returns.index,
        model=model,
        edges=edges.assign(correlation=correlations.of(edges)),
        correlations=correlations,
        tree=tree,
        groups=None if labels is None else model.graph_.align(labels),
        states=by_state,
        notes=history.notes + cleaned.notes + notes,
        left_out=list(history.returns.columns.difference(returns.columns, sort=False)),
    )
    save_graphml = partial(nx.write_graphml_xml, _network(found))
    output.write(graph_page(found), _tables(found), {_GRAPHML: save_graphml})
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


def _fit_states(
    estimator: GraphEstimator,
    cleaned: Cleaned,
    path: pd.Series,
    seed: int,
    notes: list[str],
    verbose: bool,
) -> list[StateGraph]:
    """Fit each state, and measure how far the first and each other would differ by chance."""
    if unlabelled := int(path.isna().sum()):
        notes.append(f"No state is given for {count(unlabelled, 'date')}.")
    returns, samples = cleaned.bounded, {}
    for label, days in returns.groupby(path, observed=True):
        if len(days) < _FEWEST_STATE_DAYS:
            notes.append(
                f"State {label} has no graph: it has {count(len(days), 'date')}, and needs "
                f"{_FEWEST_STATE_DAYS}."
            )
        else:
            samples[label] = days
    if len(samples) == 1:
        notes.append("Only one state has a graph, so there is no change to show.")

    def fit(days: pd.DataFrame, label: object) -> GraphEstimator:
        try:
            model = clone(estimator).fit(days)
        except InputError as error:
            raise InputError(f"in state {label}, {error}") from None
        advance(1)
        return model

    rng = np.random.default_rng(seed)
    # Overlap is a sum over edges, so the larger the graph, the fewer shuffles it needs.
    n_shuffles = int(np.clip(250 // returns.shape[1], 1, 10))
    n_fits = len(samples) + 2 * n_shuffles * max(len(samples) - 1, 0)
    fitted: list[StateGraph] = []
    with progress("Graphs of the states", n_fits, show=verbose) as advance:
        for label, days in samples.items():
            model = fit(days, label)
            notes += [f"State {label}: {note}" for note in model.notes_]
            overlap, by_chance = np.nan, []
            if fitted:
                overlap = fitted[0].model.graph_.overlap(model.graph_)
                pool = pd.concat([samples[fitted[0].label], days])
                for _ in range(n_shuffles):
                    dealt = pool.iloc[rng.permutation(len(pool))]
                    one, other = fit(dealt[: len(days)], label), fit(dealt[len(days) :], label)
                    by_chance.append(one.graph_.overlap(other.graph_))
            mean = Correlations(cleaned.given.loc[days.index, model.graph_.assets]).mean()
            chance = float(np.mean(by_chance or np.nan))
            fitted.append(StateGraph(label, len(days), mean, model, overlap, chance))
    return fitted


def _tables(found: GraphFindings) -> dict[str, pd.DataFrame]:
    tables = dict(zip(_FILES, (found.edges, found.nodes), strict=True))
    if found.states:
        by_state = found.state_edges, found.state_nodes, found.state_summary
        tables.update(zip(_STATE_FILES, by_state, strict=True))
    return tables


def _network(found: GraphFindings) -> nx.Graph:
    """Return both tables as one graph, without the control characters that XML forbids."""
    edges, nodes = (
        table.replace(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "\ufffd", regex=True)
        for table in (found.edges, found.nodes)
    )
    network = nx.Graph()
    for asset, row in nodes.set_index("asset").iterrows():
        network.add_node(asset, **row.dropna().to_dict())
    network.update(nx.from_pandas_edgelist(edges, edge_attr=True))
    return network
