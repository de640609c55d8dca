"""The commands that run studies and read their cubes."""

import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from msbench.cli._shared import given
from msbench.errors import InputError

_Add = Annotated[
    list[str] | None,
    Option(metavar="FILE.py:NAME", help="One more algorithm, labelled NAME. Repeatable."),
]


def run(
    scenario: Annotated[str, Argument(help="A TOML file, or a name from `msbench list`.")],
    out: Annotated[
        Path | None, Option(metavar="CUBE", help="The cube. [default: SCENARIO.zarr]")
    ] = None,
    add: _Add = None,
    seeds: Annotated[int | None, Option(help="Use this many seeds instead.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check and count; run nothing.")] = False,
    retry: Annotated[bool, Option("--retry", help="Repeat the runs that failed.")] = False,
    rerun: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="Discard and redo an algorithm's runs, or `all`. Repeatable."),
    ] = None,
    workers: Annotated[int | None, Option(help="Local workers. [default: one per core]")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A running Dask scheduler, or its file.")
    ] = None,
    cluster: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file naming a Dask cluster to start.")
    ] = None,
    dashboard: Annotated[
        bool, Option("--dashboard", help="Serve Dask's dashboard on loopback, and print its link.")
    ] = False,
) -> None:
    """Run a study into a cube, or continue it."""
    options = given(locals())
    from msbench.workflows import run, status

    if options.pop("dry_run"):
        print(run.plan(scenario, out, add=add or (), seeds=seeds, retry=retry, rerun=rerun or ()))
        return
    asked = status.latest_study(run.run(**options))
    print(status.describe_scores(asked))
    if failures := status.describe_failures(asked, _replay_command):
        print(f"\n{failures}")
        raise Exit(1)


def merge(
    cubes: Annotated[list[Path], Argument(metavar="CUBES...", help="Parts of one study.")],
    out: Annotated[Path, Option(metavar="CUBE", help="The new cube.")],
) -> None:
    """Join cubes that hold parts of one study.

    They may be split by seeds, data sets or algorithms.
    """
    from msbench.workflows.merge import merge
    from msbench.workflows.progress import Progress

    merge(cubes, out)
    print(Progress.of(out))


def status(cube: Annotated[Path, Argument(help="A cube, finished or being written.")]) -> None:
    """Show a cube's progress, and its failures by cause."""
    from msbench.workflows.progress import Progress

    print(progress := Progress.of(cube))
    if progress.has_failures:
        from msbench.cube.opening import load_if_small
        from msbench.workflows.status import describe_failures

        print(f"\n{describe_failures(load_if_small(cube), _replay_command)}")


def _replay_command(attributes: Any, algorithm: str, run: dict[str, Any]) -> str:
    words = ["msbench", "replay", attributes.source or "SCENARIO", "--algorithm", algorithm]
    if added := getattr(attributes.identity.algorithms.get(algorithm), "added", ""):
        words += ["--add", added]
    cell = [f"{axis}={value}" for axis, value in run.items() if axis != "seed"]
    return shlex.join([*words, "--seed", str(run["seed"]), *cell])


def replay(
    scenario: Annotated[str, Argument(help="The scenario that holds the run.")],
    algorithm: Annotated[str, Option(metavar="LABEL", help="The algorithm's label.")],
    cell: Annotated[list[str] | None, Argument(help="AXIS=VALUE for each axis.")] = None,
    seed: Annotated[int, Option(help="The run's seed.")] = 0,
    add: _Add = None,
) -> None:
    """Do one run in the foreground, to debug it."""
    import faulthandler
    import traceback

    from msbench.workflows.run import find_run

    settings = [setting.partition("=") for setting in cell or []]
    for axis, equals, _ in settings:
        if not equals:
            raise InputError(f"write {axis!r} as AXIS=VALUE.")
    values = {axis: value for axis, _, value in settings}
    run = find_run(scenario, algorithm, seed, values, add or ())
    faulthandler.enable(2)
    try:
        outcome = run()
    except Exception:
        traceback.print_exc()
        raise Exit(1) from None
    for name, value in outcome.items():
        if isinstance(value, float):
            print(f"{name}: {value}")


def report(
    cube: Annotated[Path, Argument(metavar="CUBE", help="A cube, finished or not.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The HTML file. [default: CUBE.html]")
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="Rank on this in place of the headline.")
    ] = None,
    figures: Annotated[
        Path | None, Option(metavar="DIR", help="Also save each figure as PNG and PDF.")
    ] = None,
    tables: Annotated[
        Path | None, Option(metavar="DIR", help="Also save each table as CSV, Markdown and LaTeX.")
    ] = None,
) -> None:
    """Write a cube's conclusions as an HTML page.

    It is one file with all figures and tables, and needs no network.
    """
    from msbench.workflows.report import report

    out = out or Path(f"{cube.resolve().stem}.html")
    print(*report(cube, out, metric=metric, figures=figures, tables=tables), sep="\n")


def table(
    cube: Annotated[Path, Argument(metavar="CUBE", help="A cube, finished or not.")],
    form: Annotated[
        Literal["markdown", "latex", "csv"], Option("--format", help="What to print.")
    ] = "markdown",
    metric: Annotated[
        list[str] | None, Option(metavar="NAME", help="In place of the headline. Repeatable.")
    ] = None,
    rows: Annotated[
        list[str] | None, Option(metavar="NAME", help="algorithm, metric or an axis. Repeatable.")
    ] = None,
    columns: Annotated[
        list[str] | None, Option(metavar="NAME", help="The same. [default: dataset]")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="LABEL", help="Give paired differences from this algorithm.")
    ] = None,
    overall: Annotated[bool, Option("--overall", help="Add the data sets pooled.")] = False,
    tuned: Annotated[
        bool, Option("--tuned", help="Reduce each sweep to its choice on other data, by data set.")
    ] = False,
    intervals: Annotated[bool, Option(help="Give each mean's 95% interval.")] = True,
    digits: Annotated[int, Option(help="Digits of each number.")] = 3,
) -> None:
    """Print a cube's table of algorithms by data sets.

    It has the means with their intervals, and the best in bold.
    """
    options = given(locals())
    from msbench.analysis import CubeAccessor
    from msbench.cube.opening import load_if_small

    statistics = CubeAccessor(load_if_small(options.pop("cube")))
    if options.pop("tuned"):
        by = [axis for axis in statistics.axes if axis == "dataset"]
        statistics = statistics.tuned(metric[0] if metric else None, by=by).msbench
    print(statistics.table(**options, bold="best"), end="")


def compare(
    before: Annotated[Path, Argument(metavar="BEFORE", help="The earlier cube.")],
    after: Annotated[Path, Argument(metavar="AFTER", help="The later cube.")],
    metric: Annotated[
        str | None, Option(metavar="NAME", help="Judge this in place of the headline.")
    ] = None,
    tolerance: Annotated[
        float, Option(help="Ignore a smaller change: in a score, or as a share of an error.")
    ] = 0.005,
    slowdown: Annotated[
        float, Option(help="Put a smaller factor in time down to the machine's load.")
    ] = 1.5,
) -> None:
    """Show what got better or worse between two cubes.

    Exits 1 on a significant loss.
    """
    from msbench.workflows.compare import compare, describe

    comparison = compare(before, after, metric=metric, tolerance=tolerance, slowdown=slowdown)
    print(describe(comparison))
    raise Exit(0 if comparison.losses.empty else 1)


def fetch(
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="Data sets. [default: all]")
    ] = None,
) -> None:
    """Download the public data sets.

    The suites then run without a network.
    """
    from msbench.data import public

    for name in names or public.DATA_SETS:
        print(f"{name}: {public.fetch(name)[0].parent} (from {public.DATA_SETS[name].credit})")


def list_(task: Annotated[str | None, Argument(help="Only this task's methods.")] = None) -> None:
    """List scenarios, generators, algorithms and metrics."""
    from msbench.workflows.listing import listing

    print(listing(task))


COMMANDS = (run, status, merge, replay, report, table, compare, fetch, list_)
