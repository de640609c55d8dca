"""The commands that write or take a file of prices."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from msbench.cli._options import (
    MethodName,
    Out,
    Params,
    Prices,
    RandomSeed,
    States,
    parse_params,
    parse_states,
    reads_prices,
)


def simulate(
    out: Annotated[Path, Option(metavar="FILE", help="The CSV file of prices to write.")],
    generator: Annotated[
        str, Option(metavar="NAME", help="factor, rotation, noh or hardy.")
    ] = "factor",
    states: Annotated[int, Option(min=1, metavar="K", help="How many states.")] = 2,
    days: Annotated[int, Option(min=2, metavar="N", help="How many returns.")] = 1500,
    assets: Annotated[
        int | None, Option(min=1, metavar="N", help="How many assets. [default: 30; hardy has 1]")
    ] = None,
    params: Params = None,
    seed: RandomSeed = 0,
    force: Annotated[bool, Option("--force", help="Replace files that hold other data.")] = False,
) -> None:
    """Write simulated prices to try things on, and their true states beside them."""
    from msbench.workflows.simulate import simulate

    prices, truth = simulate(
        out,
        generator=generator,
        states=states,
        days=days,
        assets=assets,
        params=parse_params(params),
        seed=seed,
        force=force,
    )
    print(f"Wrote prices to {prices}, and their true states to {truth}.")


@reads_prices
def discover(
    prices: Prices,
    out: Out,
    method: MethodName = None,
    states: States = None,
    params: Params = None,
    seed: RandomSeed = 0,
    checks: Annotated[
        bool, Option(help="Refit with other seeds, assets and methods, to see what survives.")
    ] = True,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Apply an earlier run's model.npz, or folder.")
    ] = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Find the states in your prices: which one we are in, and how sure that is."""
    from msbench.workflows.discover import discover

    found = discover(
        *prices,
        out=out,
        method=method,
        states=parse_states(states),
        params=parse_params(params),
        seed=seed,
        checks=checks,
        model=model,
        **reading,
    )
    print(found)


@reads_prices
def backtest(
    prices: Prices,
    out: Out,
    method: MethodName = None,
    states: States = None,
    params: Params = None,
    seed: RandomSeed = 0,
    warm_up_years: Annotated[float, Option(help="History before the first trade.")] = 2,
    refit_months: Annotated[int, Option(help="Time between refits.")] = 3,
    window_years: Annotated[float, Option(help="The most history that a refit uses.")] = 10,
    cost_bps: Annotated[float, Option(help="Basis points paid on each unit traded.")] = 10,
    cash_percent: Annotated[float, Option(help="Yearly return on cash.")] = 0,
    target_percent: Annotated[
        float | None,
        Option(help="Yearly target return. [default: the equal-weight portfolio's past mean]"),
    ] = None,
    delay: Annotated[int, Option(help="Further rows between a signal and its trade.")] = 0,
    hold: Annotated[
        Literal["constant-mix", "buy-and-hold"],
        Option(help="Restore the weights daily, or only at a refit or a change of state."),
    ] = "constant-mix",
    hindsight: Annotated[
        bool, Option("--hindsight", help="Add the published 70/30 experiment, which looks ahead.")
    ] = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Would trading on states have helped? A walk-forward test, with costs."""
    from msbench.portfolio.rules import Rules
    from msbench.workflows.backtest import backtest

    rules = Rules(
        warm_up_years=warm_up_years,
        refit_months=refit_months,
        window_years=window_years,
        cost_bps=cost_bps,
        cash_percent=cash_percent,
        target_percent=target_percent,
        delay=delay,
        hold=hold,
    )
    outcome = backtest(
        *prices,
        out=out,
        method=method,
        states=parse_states(states),
        params=parse_params(params),
        seed=seed,
        rules=rules,
        hindsight=hindsight,
        **reading,
    )
    print(outcome)


@reads_prices
def graph(
    prices: Prices,
    out: Out,
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="student, gaussian, gle, ngl, clr, sgl, mst, average-mst, pmfg or tmfg.",
        ),
    ] = "student",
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
    seed: RandomSeed = 0,
    *,
    reading: dict[str, Any],
) -> None:
    """Find which of your assets move together, overall and in each state."""
    from msbench.workflows.graph import graph

    found = graph(
        *prices,
        out=out,
        method=method,
        components=components,
        groups=groups,
        group_column=group_column,
        states=states,
        bootstrap=bootstrap,
        params=parse_params(params),
        seed=seed,
        **reading,
    )
    print(found)
