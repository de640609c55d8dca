"""Recompute the tables of docs/results.md, and the README's figure.

    python -m docs.results                  # everything
    python -m docs.results risk penalty     # the tables with these names, or first words

Studies resume from their cubes in --out; delete one to run it afresh. Public data downloads
itself. Other real data is read from $MSBENCH_SHARED/data, and without it those tables stay as they
are.
"""

import argparse
import contextlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from msbench.errors import InputError

from . import backtests, real, risks, simulated, states
from .workspace import NoRealData, Workspace

DOCS = Path(__file__).parents[1]
FIGURE = "accuracy"
TABLES: dict[str, Callable[[Workspace], str]] = {
    make.__name__.replace("_", "-"): make
    for make in (
        *(risks.risk_gains, risks.risk_horizons, risks.risk_portfolios),
        risks.risk_states,
        *(states.states_planted, states.states_claims, states.states_currencies),
        *(risks.risk_books, real.states_real),
        *(backtests.backtest_books, backtests.backtest_methods, backtests.backtest_hindsight),
        backtests.backtest_overlay,
        simulated.states_simulated,
        *(simulated.published_distance, simulated.published_cells, simulated.penalty),
        *(simulated.graphs_tails, simulated.graphs_edges, simulated.graphs_uneven),
        real.graphs_real,
        *(real.regression_errors, real.regression_intervals),
        simulated.regression_coefficients,
        *(real.similarity_bonds, real.similarity_confidence, simulated.similarity_simulated),
    )
}
MARKED = re.compile(r"<!-- table: (\S+) -->\n(.*?)<!-- end -->", re.DOTALL)


def with_table(page: str, name: str, table: str) -> str:
    [place] = (match for match in MARKED.finditer(page) if match[1] == name)
    return f"{page[: place.start(2)]}\n{table}\n{page[place.end(2) :]}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m docs.results", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--out", type=Path, default=DOCS.parent / "results", help="for the cubes")
    parser.add_argument("--docs", type=Path, default=DOCS, help="holds the page and the figure")
    parser.add_argument("--seeds", type=int, help="fewer seeds, for a trial")
    parser.add_argument("--workers", type=int, help="processes; by default, one for each core")
    options = parser.parse_args(arguments)

    called = {name: {name, name.partition("-")[0]} for name in [*TABLES, FIGURE]}
    if unknown := set(options.names).difference(*called.values()):
        parser.error(f"no table is called {', '.join(sorted(unknown))}; see {', '.join(called)}.")
    chosen = [name for name in called if not options.names or called[name] & set(options.names)]

    shared = os.environ.get("MSBENCH_SHARED")
    data = Path(shared, "data").resolve() if shared else None
    space = Workspace(data if data and data.is_dir() else None, options.seeds, options.workers)
    page = options.docs.resolve() / "results.md"
    options.out.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(options.out):
        for name in chosen:
            try:
                _redo(name, space, page)
            except NoRealData:
                print(f"{name}: left as it is, since $MSBENCH_SHARED/data is not a folder")
            except InputError as error:
                parser.exit(2, f"{name}: {error}\nThe cubes are in {Path.cwd()}.\n")
            else:
                print(f"{name}: done", flush=True)


def _redo(name: str, space: Workspace, page: Path) -> None:
    if name == FIGURE:
        simulated.accuracy(space, page.with_name(f"{FIGURE}.png"))
    else:
        table = TABLES[name](space)
        page.write_text(with_table(page.read_text("utf-8"), name, table), "utf-8")


if __name__ == "__main__":
    main()
