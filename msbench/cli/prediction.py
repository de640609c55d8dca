"""The commands that predict a target in a user's table."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from msbench.cli._options import Out, Params, RandomSeed, parse_params, reads_prices, reads_table


def _names(flag: str, text: str) -> Any:
    return Option(flag, metavar="NAME", help=f"{text} Repeatable.", show_default=False)


@reads_prices
def regress(
    series: Annotated[list[Path], Argument(help="Files of dated prices, returns or levels.")],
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
        Literal["har", "midas"],
        Option(help="Lags at the series' own frequency, or weeks within periods."),
    ] = "har",
    lags: Annotated[
        int | None,
        Option(metavar="N", help="Steps of history. [default: 44 days, or 4 MIDAS periods]"),
    ] = None,
    weeks: Annotated[
        int | None, Option(metavar="N", help="Weeks in a MIDAS period. [default: 4]")
    ] = None,
    horizon: Annotated[int, Option(metavar="N", help="Steps ahead to forecast.")] = 1,
    states: Annotated[int, Option(metavar="K", help="How many states.")] = 2,
    refits: Annotated[int, Option(metavar="N", help="Fits in the out-of-sample test.")] = 5,
    params: Params = None,
    seed: RandomSeed = 0,
    *,
    reading: dict[str, Any],
) -> None:
    """Find what drives a series in each state, forecast it, and test that out of sample."""
    from msbench.workflows.regress import regress

    found = regress(
        *series,
        targets=targets,
        out=out,
        drivers=drivers or (),
        levels=levels or (),
        volatility=volatility or (),
        good_bad=good_bad or (),
        layout=layout,
        lags=lags,
        weeks=weeks,
        horizon=horizon,
        states=states,
        refits=refits,
        seed=seed,
        params=parse_params(params),
        **reading,
    )
    print(found)


def _column(text: str, *names: str) -> Any:
    return Option(*names, metavar="COLUMN", help=text, show_default=False)


@reads_table
def similar(
    file: Annotated[Path, Argument(metavar="TABLE", help="A table with a row per instrument.")],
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
    ] = 20,
    date_column: Annotated[
        str | None, _column("When each row was seen, to test walk-forward. [default: 'Date']")
    ] = None,
    method: Annotated[
        Literal["forest", "extra-trees", "boosting"], Option(help="The model to learn with.")
    ] = "forest",
    params: Annotated[
        list[str] | None,
        Option(
            "--param", metavar="NAME=VALUE", help="A parameter of ForestSimilarity. Repeatable."
        ),
    ] = None,
    tune: Annotated[
        int, Option(min=0, max=400, metavar="N", help="Settings to try by cross-validation.")
    ] = 0,
    seed: RandomSeed = 0,
    *,
    reading: dict[str, Any],
) -> None:
    """Learn which rows of a table are alike, and how far to trust each prediction."""
    from msbench.workflows.similar import similar

    found = similar(
        file,
        target,
        out=out,
        id_column=id_column,
        features=features or (),
        exclude=exclude or (),
        query=query or (),
        query_file=query_file,
        neighbours=neighbours,
        date_column=date_column,
        method=method,
        params=parse_params(params),
        tune=tune,
        seed=seed,
        **reading,
    )
    print(found)
