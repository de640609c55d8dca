"""Progress on standard error: a bar in a terminal or notebook, an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from msbench._terminal import printable, unfiltered_stderr

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress(what: str, total: int, *, show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each further count of finished steps."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    what = printable(what)
    console = Console(file=unfiltered_stderr(), stderr=True, quiet=not show)
    live = show and (console.is_terminal or console.is_jupyter)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[left]}"),
    )
    started = printed = time.monotonic()
    done = first = 0
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not live,
        redirect_stdout=False,  # Rich would obey the escape codes in what it redirects.
        redirect_stderr=False,
    ) as bar:
        row = bar.add_task(what, total=total, left="")

        def advance(steps: int) -> None:
            nonlocal done, first, started, printed
            done += steps
            now = time.monotonic()
            if not first:  # The first steps include starting and compiling, so set no pace.
                first, started = done, now
            seconds_left = round((now - started) * max(total - done, 0) / max(done - first, 1))
            left = f"about {timedelta(seconds=seconds_left)} left" if done > first else ""
            bar.update(row, completed=done, left=left)
            if not live and left and now - printed > _SECONDS_BETWEEN_LINES:
                console.print(f"{what}: {done:,} of {total:,}, {left}", markup=False)
                printed = now

        yield advance
