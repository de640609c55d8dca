"""Would acting on states have helped? A walk-forward test on a user's own prices."""

import logging
from collections.abc import Mapping
from typing import Any

import pandas as pd

from msbench import _options
from msbench._parameters import Auto
from msbench.data.tables import Source
from msbench.portfolio.rules import Rules
from msbench.portfolio.walk_forward import hindsight_experiment, walk_forward
from msbench.workflows._inputs import file_names, read_prices
from msbench.workflows._output import Output, PathName
from msbench.workflows._state_method import Method
from msbench.workflows.backtest.findings import BacktestFindings
from msbench.workflows.backtest.page import backtest_page

logger = logging.getLogger(__name__)

_FILES = (
    "daily.csv",
    "daily_corrected.csv",
    "signals.csv",
    "refits.csv",
    "summary.csv",
    "comparisons.csv",
)
_HINDSIGHT = "hindsight.csv"


def backtest(
    *paths: Source,
    out: PathName,
    method: str | None = None,
    states: int | Auto | None = None,
    params: Mapping[str, Any] | None = None,
    seed: int = _options.SEED,
    rules: Rules | None = None,
    hindsight: bool = False,
    verbose: bool = False,
    **reading: Any,
) -> BacktestFindings:
    """Trade through price files under `rules`, and write tables and a report to `out`.

    `hindsight` adds the published 70/30 experiment, and `verbose` shows progress. Other keywords
    go to the reader.
    """
    find_states = Method(method, states, params, seed)
    output = Output("backtest", out, (*_FILES, _HINDSIGHT), paths)
    history = read_prices(paths, reading, causal=True)

    result = walk_forward(history.returns, find_states, rules, verbose=verbose)
    for note in result.notes:
        logger.info(note)
    found = BacktestFindings(
        source=file_names(paths),
        method=str(find_states),
        result=result,
        periods_per_year=history.periods_per_year,
        notes=history.notes + result.notes,
        seed=seed,
        hindsight=hindsight_experiment(history.returns, find_states, result.rules)
        if hindsight
        else None,
    )
    output.write(backtest_page(found), _tables(found))
    return found


def _tables(found: BacktestFindings) -> dict[str, pd.DataFrame]:
    result = found.result
    signals = result.forecasts[["state", "probability"]]
    tables = (
        result.net,
        result.net_corrected,
        signals,
        result.refits,
        found.summary,
        found.comparisons,
    )
    named = dict(zip(_FILES, tables, strict=True))
    if found.hindsight is not None:
        named[_HINDSIGHT] = found.hindsight
    return {
        name: table.round(dict.fromkeys(table.select_dtypes("float"), 12))
        for name, table in named.items()
    }
