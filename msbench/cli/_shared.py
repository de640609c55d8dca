"""Options that several commands share, the reader's among them."""

import inspect
import json
import sys
import tomllib
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from msbench._options import STATE_METHOD, STATES, DateOrder, DecimalMark, Quantity, Units
from msbench.errors import InputError

_WARNED = 3

Prices = Annotated[
    list[Path], Argument(metavar="prices", help="Files, or a folder, of prices or returns.")
]
Out = Annotated[Path, Option(metavar="DIR", help="Folder for the CSV files and report.html.")]
States = Annotated[
    str | None,
    Option(
        parser=lambda text: int(text) if text.isdecimal() else text,
        metavar="K",
        help=f"How many states, or auto. [default: auto for {STATE_METHOD}, else {STATES}]",
    ),
]
Params = Annotated[
    list[str] | None,
    Option(
        "--param", metavar="NAME=VALUE", help="A parameter, as shown by `msbench list`. Repeatable."
    ),
]
Weights = Annotated[
    Path | None,
    Option(metavar="FILE", help="Weights or market values, on one date or many. [default: equal]"),
]
WeightColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column of --weights to read.")
]
RandomSeed = Annotated[int, Option(min=0, metavar="N", help="Seed of all random choices.")]


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return a command's `locals()` as keywords for its workflow, without those left unset."""
    keywords = {k: parse_params(v) if k == "params" else v for k, v in arguments.items()}
    keywords |= keywords.pop("shared", {})
    return {name: value for name, value in keywords.items() if value is not None}


def run_workflow(command: str, options: dict[str, Any]) -> None:
    """Call the workflow of that name, print its findings, and exit with their status."""
    workflow = getattr(import_module(f"msbench.workflows.{command}"), command)
    paths, as_json, strict = options.pop("paths", ()), options.pop("as_json"), options.pop("strict")
    with redirect_stdout(sys.stderr if as_json else sys.stdout):  # a plug-in may print
        found = workflow(*paths, **options, verbose=True)
    print(json.dumps(found.to_dict(), indent=2, allow_nan=False) if as_json else found)
    if found.failed:
        raise Exit(1)
    if strict and found.warnings:
        print(
            "error: --strict, and there are warnings:", *found.warnings, sep="\n- ", file=sys.stderr
        )
        raise Exit(_WARNED)


def parse_params(pairs: list[str] | None) -> dict[str, Any]:
    """Return values as a scenario file would read them; words need no quotes.

    >>> parse_params(["switch_penalty=10", "init=random"])
    {'switch_penalty': 10, 'init': 'random'}
    """
    params = {}
    for pair in pairs or ():
        name, equals, text = map(str.strip, pair.partition("="))
        if not (name and equals):
            raise InputError(f"--param {pair}: write it as NAME=VALUE.")
        try:
            params[name] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            params[name] = text
    return params


def _option(kind: Any, metavar: str | None, text: str) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=text, show_default=False)]


_TABLE = {
    "table": _option(str, "NAME", "Sheet or table to read, by title or number. [default: first]"),
    "date_order": _option(DateOrder, None, "How to read 01/02/03."),
    "decimal": _option(DecimalMark, None, "The decimal mark in 1,234 or 1.234."),
    "encoding": _option(str, "NAME", "Of text files, such as gbk or cp1250. [default: detected]"),
}
_PRICES = {
    "kind": _option(Quantity, None, "What the numbers are."),
    "units": _option(Units, None, "Whether a return of 1% is 1 or 0.01."),
    "date_column": _option(str, "NAME", "Column of dates."),
    "asset_column": _option(str, "NAME", "Column that names the asset, in a long file."),
    "value_column": _option(str, "NAME", "Column to read, or all. [default: the adjusted close]"),
    "timezone": _option(str, "ZONE", "The exchange's, such as Asia/Tokyo, for times in UTC."),
    "start": _option(str, "DATE", "First date to use, as 2020-01-31, 2020-01 or 2020."),
    "end": _option(str, "DATE", "Last date to use."),
}
_BOOK = {
    "calendar": _option(str, "ASSET", "Use this asset's dates. [default: when most assets trade]"),
    "repair": Annotated[
        bool | None, Option("--repair", help="Take out the suspected splits and bad ticks.")
    ],
}
_OUTPUT = {
    "report": Annotated[bool, Option(help="Write report.html.")],
    "as_json": Annotated[bool, Option("--json", help="Print the answer as one JSON object.")],
    "strict": Annotated[bool, Option("--strict", help=f"Exit {_WARNED} if there are warnings.")],
}
_DEFAULTS = {"report": True, "as_json": False, "strict": False}


def _declare(reading: dict[str, Any], command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the reader's options and those of the output, in place of `**shared`."""
    *own, _ = inspect.signature(command, eval_str=True).parameters.values()
    parameters = own + [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS.get(name), annotation=kind
        )
        for name, kind in (_OUTPUT | reading).items()
    ]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


reads_table = partial(_declare, _TABLE)
reads_series = partial(_declare, _PRICES | _TABLE)
reads_prices = partial(_declare, _BOOK | _PRICES | _TABLE)
