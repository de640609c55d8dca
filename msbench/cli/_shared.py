"""Options that several commands share, the reader's among them."""

import inspect
import json
import sys
import tomllib
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from msbench._options import STATE_METHOD, STATES, DateOrder, DecimalMark, Quantity, Units
from msbench.errors import InputError

Prices = Annotated[list[Path], Argument(help="Files, or a folder, of prices or returns.")]
Out = Annotated[Path, Option(metavar="DIR", help="Folder for the CSV files and report.html.")]
MethodName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help=f"A states algorithm from `msbench list`, or file.py:name. [default: {STATE_METHOD}]",
    ),
]
States = Annotated[
    str | None,
    Option(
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
    Option(metavar="FILE", help="A table with the columns asset and weight. [default: equal]"),
]
RandomSeed = Annotated[int, Option(min=0, metavar="N", help="Seed of all random choices.")]


def given(arguments: dict[str, Any], **parsed: Any) -> dict[str, Any]:
    """Return a command's `locals()` as keywords for its workflow, without those left unset."""
    keywords = arguments | {"params": parse_params(arguments["params"])} | parsed
    keywords |= keywords.pop("shared", {})
    return {name: value for name, value in keywords.items() if value is not None}


def parse_states(text: str | None) -> Any:
    """Return a number as one, and leave anything else for the workflow to judge."""
    return int(text) if text and text.isdecimal() else text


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
    "value_column": _option(str, "NAME", "Column to read. [default: the adjusted close]"),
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


def _declare(command: Callable[..., Any], options: dict[str, Any], **defaults: Any) -> None:
    """Add options to the signature that Typer reads, in place of any `**shared`."""
    own = inspect.signature(command, eval_str=True).parameters
    parameters = [parameter for name, parameter in own.items() if name != "shared"] + [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=defaults.get(name), annotation=kind
        )
        for name, kind in options.items()
    ]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}


def _adding(options: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that declares these options in place of a command's `**shared`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        _declare(command, options)
        return command

    return decorate


_WARNED = 3
_SCHEDULED = {
    "report": Annotated[bool, Option(help="Write report.html.")],
    "as_json": Annotated[bool, Option("--json", help="Print the answer as one JSON object.")],
    "strict": Annotated[
        bool, Option("--strict", help=f"Exit {_WARNED} if there are warnings about the data.")
    ],
}


def scheduled(command: Callable[..., Any]) -> Callable[..., None]:
    """Print the findings that a command returns, and give it --json and --strict.

    The findings' `to_dict()` is an `answer` of `msbench.workflows._answer`.
    """

    @wraps(command)
    def run(*, as_json: bool, strict: bool, **arguments: Any) -> None:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):  # a plug-in may print
            found = command(**arguments)
        print(json.dumps(found.to_dict(), indent=2, allow_nan=False) if as_json else found)
        if strict and (warnings := found.to_dict()["warnings"]):
            print("error: --strict, and the data have warnings:", file=sys.stderr)
            print(*(f"- {warning}" for warning in warnings), sep="\n", file=sys.stderr)
            raise Exit(_WARNED)

    _declare(run, _SCHEDULED, report=True, as_json=False, strict=False)
    return run


reads_table = _adding(_TABLE)
reads_series = _adding(_PRICES | _TABLE)
reads_prices = _adding(_BOOK | _PRICES | _TABLE)
