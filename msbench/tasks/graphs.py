"""The `graphs` task: given a market's returns, find which assets move together."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from msbench._arrays import Floats, Indices
from msbench._numerics.agreement import adjusted_rand
from msbench._parameters import Count, declared
from msbench.data.labels import read_groups
from msbench.data.markets.graphs import Assets, Days, GraphMarket, laplacian_market, sector_market
from msbench.engine.plugins import build_estimator, is_estimator
from msbench.engine.task import Algorithm, Generator, NotApplicable, Sample, Task
from msbench.errors import InputError
from msbench.graphs.baselines import CLR, GLE, NGL, SGL
from msbench.graphs.filtered import MST, PMFG, PMFG_MOST_ASSETS, TMFG, AverageMST
from msbench.graphs.graph import AssetGraph
from msbench.graphs.student import StudentLaplacian
from msbench.tasks._files import READING, DataFile, clean_returns
from msbench.tasks._generators import sampling, trial, with_parameters
from msbench.tasks._keyed import KEYED
from msbench.tasks._metrics import agreement, loss, size, success_rate

MAX_RETURNS = 30_000_000


@dataclass(frozen=True)
class GraphInput:
    """What an algorithm is given: returns, days by assets, and the number of components."""

    returns: Floats
    n_components: int


@dataclass(frozen=True)
class TrueGraph:
    """The matrix of edge weights, and each asset's group (-1 for none), where they are known."""

    weights: Floats | None = None
    groups: NDArray[np.integer] | None = None


def _simulated(made: GraphMarket, params: Mapping[str, Any]) -> Sample:
    market = GraphInput(made.returns, int(made.components.max()) + 1)
    return Sample(market, TrueGraph(made.weights, made.components))


laplacian, sectors = sampling(laplacian_market, _simulated), sampling(sector_market, _simulated)


def file(
    rng: np.random.Generator,
    *,
    path: Path,
    groups: Path | None = None,
    group_column: str | None = None,
    components: Count | None = None,
    assets: Assets | None = None,
    days: Days | None = None,
    **reading: Any,
) -> Sample:
    """Real prices. Each seed samples `assets` and a run of `days`; `groups` labels the assets."""
    if groups is None and group_column is not None:
        raise InputError("group_column needs `groups`, the file that has that column.")
    returns, codes = _read(
        DataFile.of(path, reading), groups and DataFile.of(groups, {}), group_column
    )
    n_days, n_assets = returns.shape
    for name, wanted, available in (("assets", assets, n_assets), ("days", days, n_days)):
        if (wanted or 0) > available:
            raise InputError(f"{name} = {wanted}, but {Path(path).name} has {available} usable.")
    columns = np.sort(rng.permutation(n_assets)[:assets])
    first = rng.integers(n_days - (days or n_days) + 1)
    truth = TrueGraph(groups=None if codes is None else codes[columns])
    sampled = returns[first:][:days, columns]
    return Sample(
        GraphInput(sampled, components or _count_groups(truth.groups, columns.size)), truth
    )


@lru_cache(maxsize=4)
def _read(
    prices: DataFile, groups: DataFile | None, column: str | None
) -> tuple[Floats, Indices | None]:
    returns = clean_returns(prices)
    if groups is None:
        return returns.to_numpy(), None
    labels = read_groups(groups.path, returns.columns, column, prices.reading.get("encoding"))
    return returns.to_numpy(), pd.factorize(labels)[0]


def _count_groups(groups: NDArray[np.integer] | None, n_assets: int) -> int:
    found = 0 if groups is None else np.unique(groups[groups >= 0]).size
    return max(min(found, n_assets // 2), 1)


def _check(params: Mapping[str, Any]) -> None:
    assets, days, components = params["assets"], params["days"], params["components"]
    if assets < 2 * components:
        raise InputError(f"{components} components need {2 * components} assets, not {assets}.")
    if assets * days > MAX_RETURNS:
        raise InputError(f"days x assets is {assets * days:,}, past the limit of {MAX_RETURNS:,}.")
    if params.get("between", 0) > params.get("within", 1):
        raise InputError("the correlation `between` sectors cannot exceed that `within` them.")


def _check_file(params: Mapping[str, Any]) -> None:
    market = trial(file, params).observed
    days, assets = market.returns.shape
    _check({"assets": assets, "days": days, "components": market.n_components})


def _fit(estimator: type, market: GraphInput, rng: np.random.Generator, **params: Any) -> Any:
    if estimator is PMFG and market.returns.shape[1] > PMFG_MOST_ASSETS:
        raise NotApplicable(f"PMFG is limited to {PMFG_MOST_ASSETS} assets; use tmfg")
    if "n_components" in declared(estimator):
        params.setdefault("n_components", market.n_components)
    # The `converged` metric reports it instead.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return estimator(**params).fit(market.returns)


def call_plugin(
    plugin: Any, market: GraphInput, rng: np.random.Generator, params: Mapping[str, Any]
) -> Any:
    """Run `f(returns, n_components, rng, **params)`, or fit an estimator."""
    if not is_estimator(plugin):
        return plugin(market.returns, market.n_components, rng, **params)
    model = build_estimator(plugin, rng, params, n_components=market.n_components)
    model.fit(market.returns)
    if hasattr(model, "graph_"):
        return model
    if not hasattr(model, "precision_"):
        raise InputError(f"after `fit`, {type(model).__name__} has neither graph_ nor precision_.")
    return -model.precision_


def as_sample(value: Any, params: Mapping[str, Any]) -> Sample:
    """Wrap `returns`, or `(returns, truth)` with a matrix of weights or a group for each asset."""
    returns, known = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
    returns = np.asarray(returns, dtype=np.float64)
    if returns.ndim != 2:
        raise InputError(f"a generator's returns must be days by assets, not {returns.shape}.")
    n_assets = returns.shape[1]
    if known is None:
        truth = TrueGraph()
    elif np.shape(known) == (n_assets,):
        truth = TrueGraph(groups=pd.factorize(pd.Series(known))[0])
    else:
        graph = _as_graph(known, n_assets)
        truth = TrueGraph(graph.adjacency().toarray(), graph.components().to_numpy())
    n_components = params.get("components") or _count_groups(truth.groups, n_assets)
    return Sample(GraphInput(returns, n_components), truth)


def _as_graph(result: Any, n_assets: int) -> AssetGraph:
    """Return a graph over all the assets. Those that the method left out have no edges."""
    found = getattr(result, "graph_", result)
    if isinstance(found, AssetGraph):
        weights = np.zeros((n_assets, n_assets))
        weights[np.ix_(found.assets, found.assets)] = found.adjacency().toarray()
        return AssetGraph.from_pairs(found.assets.to_numpy()[found.pairs], weights, range(n_assets))
    weights = np.asarray(found.toarray() if sparse.issparse(found) else found, dtype=np.float64)
    if weights.shape != (n_assets, n_assets):
        raise InputError(f"a graph must be a {n_assets}-by-{n_assets} matrix, not {weights.shape}.")
    if not np.isfinite(weights).all() or not np.allclose(weights, weights.T):
        raise InputError("a graph's weights must be finite and symmetric.")
    return AssetGraph.from_matrix(weights)


def score(result: Any, sample: Sample, seconds: float) -> dict[str, Any]:
    """Score a fitted estimator, an `AssetGraph` or a matrix of weights against the truth."""
    truth, graph = sample.truth, _as_graph(result, sample.observed.returns.shape[1])
    components = graph.components().to_numpy()
    scores = {
        "n_edges": len(graph.pairs),
        "n_components_found": components.max() + 1,
        "converged": getattr(result, "converged_", np.nan),
    }
    if truth.weights is not None:
        hits = np.count_nonzero(truth.weights[tuple(graph.pairs.T)])
        scores["f_score"] = 2 * hits / (len(graph.pairs) + np.count_nonzero(truth.weights) / 2)
        scores["weight_error"] = _weight_error(graph, truth.weights)
    groups = None if truth.groups is None else np.where(truth.groups < 0, np.nan, truth.groups)
    if groups is None or pd.Series(groups).nunique() > 1:
        scores["modularity"] = graph.modularity(groups)
        scores["binary_modularity"] = graph.modularity(groups, weighted=False)
        if groups is not None:
            scores["ari"] = adjusted_rand(groups[groups >= 0], components[groups >= 0])
    return scores


def _weight_error(graph: AssetGraph, truth: Floats) -> float:
    """Methods differ in their unit of weight, so each is first scaled to the true total."""
    found, wanted = graph.adjacency().toarray().clip(0), truth.clip(0)
    if found.any():
        found *= wanted.sum() / found.sum()
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))


def _algorithm(estimator: type, version: int, summary: str, **fixed: Any) -> Algorithm:
    return Algorithm(partial(_fit, estimator), version, summary, estimator, fixed)


TASK = Task(
    name="graphs",
    generators={
        "laplacian": Generator(laplacian, version=1, check=_check, keyed=KEYED["laplacian"]),
        "sectors": Generator(sectors, version=1, check=_check, keyed=KEYED["sectors"]),
        "file": Generator(
            with_parameters(file, READING),
            version=3,
            check=_check_file,
            seeds_vary="sample",
            keyed=KEYED["graphs file"],
        ),
    },
    algorithms={
        "student": _algorithm(StudentLaplacian, 3, "Student-t Laplacian of fixed degrees"),
        "gaussian": _algorithm(
            StudentLaplacian, 3, "Gaussian Laplacian of fixed degrees", tail_index="gaussian"
        ),
        "gle": _algorithm(GLE, 4, "Gaussian Laplacian of free degrees"),
        "ngl": _algorithm(NGL, 4, "Gaussian Laplacian with a concave penalty on edges"),
        "clr": _algorithm(CLR, 3, "Nearest-neighbour graph cut into components"),
        "sgl": _algorithm(SGL, 4, "Gaussian Laplacian with a constrained spectrum"),
        "mst": _algorithm(MST, 2, "Minimum spanning tree"),
        "average-mst": _algorithm(AverageMST, 2, "Average-linkage spanning tree"),
        "pmfg": _algorithm(PMFG, 2, "Planar maximally filtered graph"),
        "tmfg": _algorithm(TMFG, 2, "Triangulated maximally filtered graph"),
    },
    metrics={
        "weight_error": loss("Relative error of the edge weights"),
        "f_score": success_rate("F-score of the edges"),
        "ari": agreement("Adjusted Rand index of the components"),
        "modularity": agreement("Weighted modularity"),
        "binary_modularity": agreement("Binary modularity"),
        "n_edges": size("Edges found"),
        "n_components_found": size("Components found"),
        "converged": success_rate("Share of fits that converged"),
    },
    score=score,
    call_plugin=call_plugin,
    as_sample=as_sample,
)
