"""The command line: arguments in, text out."""

import atexit
import gc
import logging
import shlex
import sys
import traceback
from collections import Counter
from typing import Any

from typer import Typer
from typer.core import TyperCommand

from msbench._terminal import plain_output
from msbench.cli import studies, user_data
from msbench.errors import InputError, as_keyword, refuse_windows, spelling


class _Command(TyperCommand):
    """While it runs, errors and notes spell the library's parameters as its options.

    So a command's parameter has the name of the workflow's, whatever its option is called.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a second value for an option that would keep only the last."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and not option.multiple and not getattr(option, "is_flag", False):
                ctx.fail(f"{option.opts[0]} takes one value, but was given {times} times.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        token = spelling.set(self._as_option)
        try:
            return super().invoke(ctx)
        finally:
            spelling.reset(token)

    def _as_option(self, name: str, value: object) -> str:
        option = next((each for each in self.params if each.name == name), None)
        if option is None or option.param_type_name != "option":
            return as_keyword(name, value)
        if value is False and option.secondary_opts:
            return option.secondary_opts[0]
        if value is ... or value is True:
            return option.opts[0]
        if isinstance(value, dict):
            value = [f"{key}={item}" for key, item in value.items()]
        values = value if isinstance(value, list) else [value]
        return " ".join(f"{option.opts[0]} {shlex.quote(str(each))}" for each in values)


def build_app() -> Typer:
    app = Typer(
        help="Benchmark methods that find structure in markets, and try them on your prices.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for command in (*studies.COMMANDS, *user_data.COMMANDS):
        summary = (command.__doc__ or "").partition("\n")[0]
        app.command(command.__name__.rstrip("_"), cls=_Command, short_help=summary)(command)
    return app


@plain_output()
def main(arguments: list[str] | None = None) -> None:
    """Run a command. Exits 0 on success, 1 when some runs or fits failed, and 2 on bad input."""
    if arguments is None:  # The process is ours.
        # The libraries' half a million objects last until exit. Scanning them while importing and
        # exiting would take a third of a short command's time.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    notes = logging.getLogger("msbench")
    notes.addHandler(handler := logging.StreamHandler(sys.stderr))
    notes.setLevel(logging.INFO)
    try:
        refuse_windows()
        build_app()(arguments, prog_name="msbench")
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        traceback.print_exc()  # Python itself would print it unfiltered.
        sys.exit(1)
    finally:
        notes.removeHandler(handler)
