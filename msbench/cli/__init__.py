"""The command line: arguments in, text out."""

import logging
import sys
from collections.abc import Callable

from typer import Typer

from msbench.cli import prediction, prices, studies
from msbench.errors import InputError

_COMMANDS: dict[Callable[..., None], str] = {
    studies.run: "Run a study into a cube, or continue it.",
    studies.status: "Show a cube's progress and failures.",
    studies.replay: "Do one run in the foreground, to debug it.",
    studies.report: "Write a cube's conclusions as an HTML page.",
    studies.compare: "Show what got better or worse between two cubes.",
    studies.list_: "List scenarios, generators, algorithms and metrics.",
    prices.simulate: "Write simulated prices to try things on.",
    prices.discover: "Find which state your market is in.",
    prices.backtest: "Test whether trading on states would have helped.",
    prices.graph: "Find which assets move together.",
    prediction.regress: "Find what drives a series in each state.",
    prediction.similar: "Find which rows of a table are alike.",
}


def build_app() -> Typer:
    app = Typer(
        help="Benchmark methods that find structure in markets, and try them on your prices.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for command, summary in _COMMANDS.items():
        app.command(command.__name__.rstrip("_"), short_help=summary)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Exits 0 on success, 1 when some runs failed, and 2 on bad input."""
    notes = logging.getLogger("msbench")
    notes.addHandler(handler := logging.StreamHandler(sys.stderr))
    notes.setLevel(logging.INFO)
    try:
        build_app()(arguments, prog_name="msbench")
    except (InputError, OSError) as error:
        print(f"error: {_as_typed(str(error), arguments or sys.argv)}", file=sys.stderr)
        sys.exit(2)
    finally:
        notes.removeHandler(handler)


def _as_typed(message: str, arguments: list[str]) -> str:
    """Name a bad parameter by the option that set it.

    >>> _as_typed("cost_bps = -1: it should be positive.", ["--cost-bps=-1"])
    '--cost-bps -1: it should be positive.'
    """
    parameter, _, rest = message.partition(" = ")
    option = "--" + parameter.replace("_", "-")
    typed = any(argument.partition("=")[0] == option for argument in arguments)
    return f"{option} {rest}" if rest and typed else message
