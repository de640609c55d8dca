"""The commands that take a user's prices or table, and `simulate`, which writes prices to try."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from msbench import _options
from msbench.cli._shared import (
    Out,
    Params,
    Prices,
    RandomSeed,
    States,
    WeightColumn,
    Weights,
    given,
    reads_prices,
    reads_series,
    reads_table,
    run_workflow,
)
from msbench.errors import InputError

_STATE_METHOD = "A states algorithm from `msbench list`, or file.py:name."
_DEFAULT_METHOD = f"[default: {_options.STATE_METHOD}]"
_Model = Annotated[
    Path | None, Option(metavar="FILE", help="Carry on from an earlier run's model.npz, or folder.")
]


def simulate(
    out: Annotated[Path, Option(metavar="FILE", help="The CSV file of prices to write.")],
    generator: Annotated[
        str, Option(metavar="NAME", help="factor, rotation, clustered, drifting, noh or hardy.")
    ] = _options.GENERATOR,
    states: Annotated[int, Option(min=1, metavar="K", help="How many states.")] = _options.STATES,
    days: Annotated[int, Option(min=2, metavar="N", help="How many returns.")] = _options.DAYS,
    assets: Annotated[
        int | None,
        Option(
            min=1, metavar="N", help=f"How many assets. [default: {_options.ASSETS}; hardy has 1]"
        ),
    ] = None,
    params: Params = None,
    seed: RandomSeed = _options.SEED,
    force: Annotated[bool, Option("--force", help="Replace files that hold other data.")] = False,
) -> None:
    """Write simulated prices to try things on.

    Their true states are written beside them.
    """
    options = given(locals())
    from msbench.workflows.simulate import simulate

    prices, truth = simulate(**options)
    print(f"Wrote prices to {prices}, and their true states to {truth}.")


@reads_prices
def discover(
    paths: Prices,
    out: Out,
    method: Annotated[
        str | None, Option(metavar="NAME", help=f"{_STATE_METHOD} {_DEFAULT_METHOD}")
    ] = None,
    states: States = None,
    structure: Annotated[
        _options.Structure | None,
        Option(help="What the states of market-hmm differ in. [default: auto]"),
    ] = None,
    params: Params = None,
    seed: RandomSeed = _options.SEED,
    checks: Annotated[
        bool, Option(help="Refit with other seeds, assets and methods, to see what survives.")
    ] = True,
    model: _Model = None,
    weights: Weights = None,
    weight_column: WeightColumn = None,
    **shared: Any,
) -> None:
    """Find which state your market is in, and how sure that is."""
    run_workflow("discover", given(locals()))


@reads_prices
def risk(
    paths: Prices,
    out: Out,
    weights: Weights = None,
    weight_column: WeightColumn = None,
    benchmark: Annotated[
        str | None,
        Option(metavar="ASSET|FILE", help="Measure the book less this asset, or these weights."),
    ] = None,
    level: Annotated[
        float | None,
        Option(metavar="P", help="Confidence. [default: 0.99, and 0.975 for the shortfall]"),
    ] = None,
    shock: Annotated[
        list[str] | None,
        Option(metavar="ASSET=-10%", help="A move to carry to the other assets. Repeatable."),
    ] = None,
    horizon: Annotated[
        list[int] | None,
        Option(
            metavar="N", help=f"Rows ahead. Repeatable. [default: 1 and {_options.RISK_HORIZON}]"
        ),
    ] = None,
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"A forecaster, such as ewma or dcc. [default: {_options.RISK_METHOD}]",
        ),
    ] = None,
    params: Params = None,
    model: _Model = None,
    **shared: Any,
) -> None:
    """Forecast your book's volatility, value at risk and shortfall."""
    run_workflow("risk", given(locals()) | {"shock": dict(map(_move, shock or ()))})


def _move(text: str) -> tuple[str, float]:
    """Read ASSET=-10%. A bare number must be a plain fraction, as 5 could mean 5% or 500%."""
    name, _, size = text.rpartition("=")
    with suppress(ValueError):
        move = float(size.removesuffix("%").replace(",", "."))
        if name and (size.endswith("%") or abs(move) < 1):
            return name, move / 100 if size.endswith("%") else move
    raise InputError(f"--shock {text}: write it as ASSET=-10%.")


@reads_prices
def backtest(
    paths: Prices,
    out: Out,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help=f"{_STATE_METHOD} Repeat it to compare several. {_DEFAULT_METHOD}"
        ),
    ] = None,
    states: States = None,
    params: Params = None,
    seed: RandomSeed = _options.SEED,
    weights: Weights = None,
    weight_column: WeightColumn = None,
    warm_up_years: Annotated[
        float, Option(help="History before the first trade.")
    ] = _options.WARM_UP_YEARS,
    refit_months: Annotated[int, Option(help="Time between refits.")] = _options.REFIT_MONTHS,
    window_years: Annotated[
        float, Option(help="The most history that a refit uses.")
    ] = _options.WINDOW_YEARS,
    cost_bps: Annotated[
        float, Option(help="Basis points paid on each unit traded.")
    ] = _options.COST_BPS,
    cash_percent: Annotated[float, Option(help="Yearly return on cash.")] = 0,
    cash: Annotated[
        Path | None, Option(metavar="FILE", help="A series of rates on cash, such as bill yields.")
    ] = None,
    cash_units: Annotated[
        _options.CashUnits | None, Option(help="What the numbers in --cash are.")
    ] = None,
    cash_column: Annotated[
        str | None, Option(metavar="NAME", help="The column of --cash to read.")
    ] = None,
    target_percent: Annotated[
        float | None,
        Option(help="Yearly target return. [default: the equal-weight portfolio's past mean]"),
    ] = None,
    delay: Annotated[int, Option(help="Further rows between a signal and its trade.")] = 0,
    hold: Annotated[
        _options.Hold,
        Option(help="Restore the weights daily, or only at a refit or a change of state."),
    ] = _options.HOLD,
    hindsight: Annotated[
        bool, Option("--hindsight", help="Add the published 70/30 experiment, which looks ahead.")
    ] = False,
    workers: Annotated[
        int | None, Option(min=1, help="Processes for the refits. [default: one per core]")
    ] = None,
    **shared: Any,
) -> None:
    """Test whether trading on states would have helped.

    The test walks forward, and pays costs.
    """
    options = given(locals())
    from msbench._parameters import declared
    from msbench.portfolio.rules import Rules

    rules = Rules(**{name: options.pop(name) for name in options.keys() & declared(Rules)})
    run_workflow("backtest", options | {"rules": rules})


@reads_prices
def graph(
    paths: Prices,
    out: Out,
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="student, gaussian, gle, ngl, clr, sgl, mst, average-mst, pmfg or tmfg.",
        ),
    ] = _options.GRAPH_METHOD,
    components: Annotated[
        int, Option(min=1, metavar="K", help="Cut the graph into this many components.")
    ] = 1,
    groups: Annotated[
        Path | None, Option(metavar="FILE", help="A table of assets and their groups, or sectors.")
    ] = None,
    group_column: Annotated[
        str | None, Option(metavar="NAME", help="The column of --groups that holds the groups.")
    ] = None,
    states: Annotated[
        Path | None,
        Option(metavar="FILE", help="A states.csv from `msbench discover`: one graph per state."),
    ] = None,
    bootstrap: Annotated[
        int, Option(min=0, metavar="N", help="Rate each edge over N resamples of the days.")
    ] = 0,
    params: Params = None,
    seed: RandomSeed = _options.SEED,
    **shared: Any,
) -> None:
    """Find which assets move together, overall and in each state."""
    run_workflow("graph", given(locals()))


def _names(flag: str, text: str) -> Any:
    return Option(flag, metavar="NAME", help=f"{text} Repeatable.", show_default=False)


@reads_series
def regress(
    paths: Annotated[
        list[Path], Argument(metavar="series", help="Files of dated prices, returns or levels.")
    ],
    targets: Annotated[list[str], _names("--target", "Series to explain and forecast.")],
    out: Out,
    drivers: Annotated[
        list[str] | None, _names("--driver", "Series to explain it with; by default, all.")
    ] = None,
    levels: Annotated[
        list[str] | None, _names("--level", "Series to take as it stands, such as a spread.")
    ] = None,
    volatility: Annotated[
        list[str] | None, _names("--volatility", "Series whose realised volatility is a driver.")
    ] = None,
    good_bad: Annotated[
        list[str] | None, _names("--good-bad", "The same, split into rises and falls.")
    ] = None,
    layout: Annotated[
        _options.LagLayout,
        Option(help="Lags at the series' own frequency, or weeks within periods."),
    ] = _options.LAG_LAYOUT,
    lags: Annotated[
        int | None,
        Option(
            metavar="N",
            help=f"Steps of history. [default: {_options.DAILY_LAGS} days, "
            f"or {_options.MIDAS_LAGS} MIDAS periods]",
        ),
    ] = None,
    weeks: Annotated[
        int | None,
        Option(metavar="N", help=f"Weeks in a MIDAS period. [default: {_options.MIDAS_WEEKS}]"),
    ] = None,
    horizon: Annotated[
        int, Option(metavar="N", help="Steps ahead to forecast; 0 for same-day drivers.")
    ] = _options.HORIZON,
    states: Annotated[int, Option(metavar="K", help="How many states.")] = _options.STATES,
    refits: Annotated[
        int, Option(metavar="N", help="Fits in the out-of-sample test.")
    ] = _options.REFITS,
    params: Params = None,
    seed: RandomSeed = _options.SEED,
    **shared: Any,
) -> None:
    """Find what predicts a series in each state.

    It forecasts the series, and tests that out of sample. Exits 1 if the sampler's chains still
    disagree after running on.
    """
    run_workflow("regress", given(locals()))


def _column(text: str, *names: str) -> Any:
    return Option(*names, metavar="COLUMN", help=text, show_default=False)


@reads_table
def similar(
    path: Annotated[Path, Argument(metavar="TABLE", help="A table with a row per instrument.")],
    target: Annotated[str, _column("What rows should be alike in: a number or a class.")],
    out: Out,
    id_column: Annotated[
        str | None, _column("Names the rows. [default: their number, from 1]", "--id")
    ] = None,
    features: Annotated[
        list[str] | None,
        _column("Columns to learn from, between commas. [default: all that are fit for it]"),
    ] = None,
    exclude: Annotated[list[str] | None, _column("Columns not to learn from.")] = None,
    query: Annotated[
        list[str] | None,
        Option(metavar="ROW", help="Rows to explain, between commas. [default: all]"),
    ] = None,
    query_file: Annotated[
        Path | None, Option(metavar="FILE", help="New rows to explain, with the same features.")
    ] = None,
    neighbours: Annotated[
        int, Option(min=0, metavar="K", help="Neighbours to write for each row; 0 for all.")
    ] = _options.NEIGHBOURS,
    date_column: Annotated[
        str | None, _column("When each row was seen, to test walk-forward. [default: 'Date']")
    ] = None,
    method: Annotated[
        _options.Ensemble, Option(help="The model to learn with.")
    ] = _options.ENSEMBLE,
    params: Params = None,
    tune: Annotated[
        int, Option(min=0, max=400, metavar="N", help="Settings to try by cross-validation.")
    ] = 0,
    seed: RandomSeed = _options.SEED,
    **shared: Any,
) -> None:
    """Find which rows of a table are alike.

    It also says how far to trust each prediction.
    """
    run_workflow("similar", given(locals()))


COMMANDS = (simulate, discover, risk, backtest, graph, regress, similar)
