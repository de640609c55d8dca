"""The built-in generators of the `states` task, simulated or from the user's prices."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Labels
from msbench._parameters import Count, Fraction, declared
from msbench.cube.attributes import SeedsVary
from msbench.data import markets
from msbench.data.labels import reference_states
from msbench.data.market_model import MarkovChain
from msbench.data.markets import NohChain, resampling
from msbench.data.returns import read_series
from msbench.engine.task import EvaluationScheme, Generator, Sample
from msbench.errors import InputError, unknown
from msbench.states.rivals import fit_series_hmm
from msbench.tasks._files import (
    READING,
    DataFile,
    clean_returns,
    known_on,
    live_returns,
    sample_assets,
)
from msbench.tasks._generators import sampling, trial, with_parameters
from msbench.tasks._keyed import KEYED
from msbench.tasks._public import LOCATE, public_twin
from msbench.tasks.states.market import StatesInput, TrueStates, as_sample
from msbench.tasks.states.planted import dated, planted
from msbench.tasks.states.stateless import stateless

_STAND_IN_ASSETS = 100


def file(
    rng: np.random.Generator,
    *,
    path: Path,
    states: Count = 2,
    dims: Count | None = None,
    labels: Path | None = None,
    label_column: str | None = None,
    covariates: Path | None = None,
    evaluation: EvaluationScheme = EvaluationScheme(),  # noqa: B008
    **reading: Any,
) -> Sample:
    """Real prices. Each seed samples `dims` assets; `labels` is a file of reference states."""
    source = DataFile.of(path, reading)
    if evaluation.live:
        returns = live_returns(source, dims, evaluation.warm_up, rng)
    else:
        returns = sample_assets(source, clean_returns(source), dims, rng)
    known = known_on(returns.index, source.beside(covariates) if covariates else None)
    market = StatesInput(np.ascontiguousarray(returns), states, known)
    dates = known.index.to_numpy()
    if labels is None:
        if label_column is not None:
            raise InputError("label_column needs `labels`, the file that has that column.")
        return Sample(market, dates=dates)
    codes = _reference(source.beside(labels), label_column, tuple(dates))
    return Sample(market, TrueStates(codes.astype(np.int64)), dates)


@lru_cache(maxsize=4)
def _reference(labels: DataFile, column: str | None, dates: tuple[np.datetime64, ...]) -> Labels:
    return reference_states(labels.path, pd.DatetimeIndex(dates), column, **labels.reading).codes


def resampled(
    rng: np.random.Generator,
    *,
    path: Path | None = None,
    pool_by: Path | None = None,
    pool_column: str | None = None,
    states: Count = 2,
    dims: Count | None = None,
    days: Count = 1000,
    stay: Fraction = 0.97,
    **reading: Any,
) -> Sample:
    """Real days in a simulated order, pooled by a hidden series; a stand-in without `path`."""
    if pool_by is None and pool_column is not None:
        raise InputError("pool_column needs `pool_by`, the file that has that column.")
    if path is None:
        _refuse_without_path(reading | {"pool_by": pool_by})
        history = resampling.stand_in_history(days, dims or _STAND_IN_ASSETS, states, rng)
        levels = resampling.trailing_volatility(history)
    else:
        source = DataFile.of(path, reading)
        history = np.ascontiguousarray(sample_assets(source, clean_returns(source), dims, rng))
        levels = _levels(source, pool_by and source.beside(pool_by), pool_column)
    true_path = MarkovChain.sticky(states, stay).draw(days, rng)
    rows = resampling.draw_days(resampling.pools_by_level(levels, states), true_path, rng)
    return Sample(StatesInput(history[rows], states), TrueStates(true_path))


def _refuse_without_path(params: Mapping[str, Any]) -> None:
    """Refuse options for reading a file when no file is given, since they would be ignored."""
    for name, value in params.items():
        if value is not None:
            raise InputError(f"{name} applies to a file of prices; set `path` too.")


@lru_cache(maxsize=32)
def fitted_chain(source: DataFile, states: int) -> NohChain:
    """Fit a Gaussian HMM to the assets' average return; state 0 is the calmest."""
    average = clean_returns(source).to_numpy().mean(axis=1, keepdims=True)
    if len(average) < 20 * states:
        raise InputError(
            f"a chain of {states} states needs {20 * states} days, "
            f"but {source.path.name} has {len(average)}."
        )
    centre, scale = average.mean(), average.std()
    model = fit_series_hmm((average - centre) / scale, states)
    means, deviations = model.means_.ravel(), np.sqrt(model.covars_.ravel())
    order = np.argsort(deviations)
    return NohChain(
        model.transmat_[np.ix_(order, order)].tolist(),
        (centre + scale * means[order]).tolist(),
        (scale * deviations[order]).tolist(),
    )


@lru_cache(maxsize=4)
def _levels(source: DataFile, pool_by: DataFile | None, column: str | None) -> Floats:
    """Return the level of each day of `source`: the series' latest value, or NaN if stale."""
    returns = clean_returns(source)
    if pool_by is None:
        return resampling.trailing_volatility(returns.to_numpy())
    table = read_series(pool_by.path, **pool_by.reading)
    if column is None and table.shape[1] > 1:
        raise InputError(f"set pool_column to one of {', '.join(table)}, in {pool_by.path.name}.")
    if column is not None and column not in table:
        raise unknown(f"series in {pool_by.path.name}", column, table)
    series = table[column or table.columns[0]].dropna()
    longest_gap = series.index.diff().fillna(pd.Timedelta(0)).median() + pd.Timedelta(days=4)
    return series.reindex(returns.index, method="ffill", tolerance=longest_gap).to_numpy()


MAX_VALUES = 100_000_000
MAX_STATES = 100


def noh(rng: np.random.Generator, *, path: Path | None = None, **params: Any) -> Sample:
    """States differ in mean only. The chain is shipped, given, or fitted to prices in `path`."""
    reading = {name: params.pop(name, None) for name in READING}
    if path is None:
        _refuse_without_path(reading)
    else:
        if given := [name for name in markets.NohChain._fields if params.get(name) is not None]:
            raise InputError(f"give {given[0]}, or a `path` to fit the chain to, but not both.")
        states = params.get("states", declared(markets.noh)["states"].default)
        params |= fitted_chain(DataFile.of(path, reading), states)._asdict()
    return as_sample(markets.noh(rng, **params), params)


def _check(make: Callable[..., Sample], params: Mapping[str, Any]) -> None:
    """Refuse a market past the limits, then try a one-day version of it, which reads its files."""
    n_values = params.get("days", 1) * (params.get("dims", 1) or _STAND_IN_ASSETS)
    if n_values > MAX_VALUES:
        raise InputError(f"days x dims is {n_values:,}, past the limit of {MAX_VALUES:,}.")
    if params["states"] > MAX_STATES:
        raise InputError(f"states = {params['states']} is past the limit of {MAX_STATES}.")
    trial(make, {**params, "days": 1} if "days" in params else params)


def _generator(make: Callable[..., Sample], version: int, **declarations: Any) -> Generator:
    return Generator(make, version, partial(_check, make), **declarations)


def _hosted(make: Callable[..., Sample]) -> Generator:
    def check(params: Mapping[str, Any]) -> None:
        for name in params["name"] if isinstance(params["name"], list) else [params["name"]]:
            trial(make, {**params, "name": name})

    return Generator(with_parameters(make, READING), 1, check, locate=LOCATE)


def _resampled_varies(params: Mapping[str, Any]) -> SeedsVary:
    return "data" if params["path"] is None else "sample"


def _file_varies(params: Mapping[str, Any]) -> SeedsVary:
    return "nothing" if params["dims"] is None else "sample"


GENERATORS = {
    "noh": _generator(with_parameters(noh, declared(markets.noh), READING), 2, keyed=KEYED["noh"]),
    "factor": _generator(sampling(markets.factor, as_sample), 1, keyed=KEYED["factor"]),
    "rotation": _generator(sampling(markets.rotation, as_sample), 1, keyed=KEYED["rotation"]),
    "nystrup": _generator(sampling(markets.nystrup, as_sample), 1, keyed=KEYED["nystrup"]),
    "hardy": _generator(sampling(markets.hardy, as_sample), 1, keyed=KEYED["hardy"]),
    "clustered": _generator(sampling(markets.clustered, as_sample), 1),
    "drifting": _generator(sampling(markets.drifting, as_sample), 1),
    "resampled": _generator(
        with_parameters(resampled, READING),
        2,
        seeds_vary=_resampled_varies,
        keyed=KEYED["resampled"],
    ),
    "planted": _hosted(planted),
    "stateless": _hosted(stateless),
    "dated": Generator(dated, 1, partial(trial, dated), "nothing", locate=LOCATE),
    "file": _generator(
        with_parameters(file, READING),
        3,
        seeds_vary=_file_varies,
        keyed=KEYED["states file"],
        locate=LOCATE,
    ),
}
GENERATORS["public"] = public_twin(GENERATORS["file"])
