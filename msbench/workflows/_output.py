"""The output folder of a command: checked before any long work, and written after it."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path

import pandas as pd

from msbench.data.tables import write_csv
from msbench.errors import InputError, argument
from msbench.report.page import Page

PathName = str | PathLike[str]

_PAGE = "report.html"
_RECORD = ".msbench-files"

logger = logging.getLogger(__name__)


class Output:
    """A folder for report.html and the files in `names`.

    The folder keeps a record of what `command` wrote there, and nothing else in it is replaced.
    It is made only on `write`, so that a command that fails leaves nothing behind.
    """

    def __init__(
        self, command: str, out: PathName, names: Iterable[str], inputs: Iterable[PathName]
    ) -> None:
        self._command = command
        self._folder = folder = Path(out).expanduser()
        self._names = {*names, _PAGE}
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"{argument('out')} needs a folder, but {nearest} is a file.")
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise InputError(f"cannot write in {nearest}: {error.strerror}.") from None

        sources = [path for given in inputs if (path := Path(given).expanduser()).exists()]
        if folder.exists() and any(folder.samefile(source) for source in sources):
            raise InputError(
                f"every table in {folder} is read as input; choose another {argument('out')}."
            )
        ours = self._recorded()
        for target in filter(Path.exists, (folder / name for name in sorted(self._names))):
            if any(target.samefile(source) for source in sources):
                raise InputError(
                    f"the results would overwrite the input {target}; "
                    f"choose another {argument('out')}."
                )
            if target.name not in ours or target.is_dir():
                raise InputError(
                    f"the results would overwrite {target}, which msbench did not write there; "
                    f"move it, or choose another {argument('out')}."
                )

    def write(
        self,
        page: Page,
        tables: Mapping[str, pd.DataFrame],
        others: Mapping[str, Callable[[Path], None]] | None = None,
    ) -> None:
        """Write the page, the tables as CSV, and `others` by their own functions."""
        others = others or {}
        written, ours = {_PAGE, *tables, *others}, self._recorded()
        # What only an earlier run wrote would pass for this one's.
        stale = (self._names & ours) - written
        self._folder.mkdir(parents=True, exist_ok=True)
        for name in stale:
            (self._folder / name).unlink(missing_ok=True)
        lines = [self._command, *sorted((ours - stale) | written)]
        (self._folder / _RECORD).write_text("\n".join(lines) + "\n")
        for name, table in tables.items():
            write_csv(table, self._folder / name)
        for name, save in others.items():
            save(self._folder / name)
        logger.info(f"Wrote {page.write(self._folder / _PAGE)}, with the other files beside it.")

    def _recorded(self) -> set[str]:
        record = self._folder / _RECORD
        if not record.is_file():
            return set()
        command, _, listed = record.read_text().partition("\n")
        names = {name for name in listed.split() if (self._folder / name).exists()}
        if names and command != self._command:
            raise InputError(
                f"{self._folder} holds the results of `msbench {command}`; "
                f"choose another {argument('out')}."
            )
        return names
