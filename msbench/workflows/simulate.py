"""A dated price file with known states."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from msbench import _options
from msbench._parameters import check_arguments, declared
from msbench.data import markets
from msbench.data.market_model import Simulation
from msbench.errors import InputError, argument, local_path, unknown
from msbench.workflows._output import PathName

_GENERATORS = ("factor", "rotation", "noh", "hardy", "clustered", "drifting")
_LAST_DAY = "2025-12-31"
_MAX_DAYS, _MAX_CELLS, _MAX_STATES = 50_000, 10_000_000, 20
_PREFIX = "SIM"


def simulate(
    out: PathName,
    *,
    generator: str = _options.GENERATOR,
    states: int = _options.STATES,
    days: int = _options.DAYS,
    assets: int | None = None,
    params: Mapping[str, Any] | None = None,
    seed: int = _options.SEED,
    force: bool = False,
) -> tuple[Path, Path]:
    """Write prices to `out` and their states to NAME-truth.csv beside it; return both paths.

    An earlier simulation is replaced. Any other file is kept, unless `force` is set.
    """
    prices_path = local_path(out)
    if not prices_path.name.lower().endswith((".csv", ".csv.gz")):
        raise InputError(f"{argument('out', str(out))}: name a file that ends in .csv or .csv.gz.")
    truth_path = prices_path.with_name(
        f"{Path(prices_path.name.removesuffix('.gz')).stem}-truth.csv"
    )
    for path, column in ((prices_path, f"{_PREFIX}0001"), (truth_path, "true_state")):
        if path.exists() and not force and not _has_second_column(path, column):
            raise InputError(
                f"{path} holds other data; choose another {argument('out')}, "
                f"or pass {argument('force', True)}."
            )

    market = _draw(generator, states, days, assets, params or {}, seed)
    with np.errstate(over="ignore"):
        levels = 100 * np.exp(np.pad(market.returns, ((1, 0), (0, 0))).cumsum(axis=0))
    if not (np.isfinite(levels).all() and levels.all()):
        raise InputError("the prices overflow; ask for fewer states or days, or less volatility.")
    dates = pd.bdate_range(end=_LAST_DAY, periods=len(levels), name="date")
    names = [f"{_PREFIX}{number:04}" for number in range(1, levels.shape[1] + 1)]
    prices_path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(levels, dates, names).to_csv(prices_path, float_format="%.8g", lineterminator="\n")
    pd.Series(market.path, dates[1:], name="true_state").to_csv(truth_path, lineterminator="\n")
    return prices_path, truth_path


def _draw(
    name: str, states: int, days: int, assets: int | None, params: Mapping[str, Any], seed: int
) -> Simulation:
    if name not in _GENERATORS:
        raise unknown("generator", name, _GENERATORS)
    make = getattr(markets, name)
    sizes = {"states": states, "days": days}
    if "dims" in declared(make):
        sizes["dims"] = _options.ASSETS if assets is None else assets
    elif assets not in (None, 1):
        raise InputError(f"{name} simulates one asset, not {assets}.")
    arguments = check_arguments(make, sizes | dict(params))
    if (
        arguments["days"] > _MAX_DAYS
        or arguments["states"] > _MAX_STATES
        or arguments["days"] * (arguments.get("dims") or 1) > _MAX_CELLS
    ):
        raise InputError(
            f"simulate writes at most {_MAX_DAYS:,} days, {_MAX_CELLS:,} prices "
            f"and {_MAX_STATES} states."
        )
    return make(np.random.default_rng(seed), **arguments)


def _has_second_column(path: Path, name: str) -> bool:
    try:
        return list(pd.read_csv(path, nrows=0).columns[:2]) == ["date", name]
    except (ValueError, OSError, EOFError):
        return False
