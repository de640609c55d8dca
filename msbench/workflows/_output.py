"""The output folder of a command: checked before any long work, and written after it."""

import logging
import shutil
import tempfile
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import pandas as pd

from msbench._locks import locked
from msbench.data.tables import write_csv
from msbench.errors import InputError, argument, local_path
from msbench.workflows._findings import Files, Findings

PathName = str | PathLike[str]

_PAGE = "report.html"
# What later runs carry on from. These are replaced in one step, and never deleted.
_LASTING = {"history.csv", "books_held.csv", "model.npz"}
_RECORD = ".msbench-files"
_STAGE = ".msbench-partial"
_LOCK = ".msbench-lock"
_SECONDS_TO_WAIT = 300

logger = logging.getLogger(__name__)


class Output:
    """A folder for report.html and the files in `names`.

    The folder keeps a record of what `command` wrote there, and nothing else in it is replaced.
    It is made only on `write`, so that a command that fails leaves nothing behind. It never holds
    files of two runs, except for a saved model, its history, and an earlier result that the later
    run was given as input.
    """

    def __init__(
        self, command: str, out: PathName, names: Iterable[str], inputs: Iterable[object]
    ) -> None:
        self._command = command
        self.folder = folder = local_path(out)
        self._names = {*names, _PAGE}
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"{argument('out')} needs a folder, but {nearest} is a file.")
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise InputError(f"cannot write in {nearest}: {error.strerror}.") from None

        paths = [Path(given).expanduser() for given in inputs if isinstance(given, str | PathLike)]
        self._sources = [path for path in paths if path.exists()]
        if folder.exists() and self._is_input(folder):
            raise InputError(
                f"every table in {folder} is read as input; choose another {argument('out')}."
            )
        self._earlier_files()

    def publish(self, found: Findings, report: bool) -> None:
        """Write the findings' files, and their page if `report`."""
        self.write({**found.files(), **({_PAGE: found.page().write} if report else {})})
        logger.info(f"Wrote {f'{_PAGE} and ' if report else ''}the tables to {self.folder}.")

    def write(self, files: Files) -> None:
        """Write to a staging folder first, so that a failure leaves the earlier run whole."""
        self.folder.mkdir(parents=True, exist_ok=True)
        stage = self.folder / _STAGE
        busy = f"another msbench is writing to {self.folder}; wait for it."
        with locked(self.folder / _LOCK, timeout=_SECONDS_TO_WAIT, busy=busy):
            shutil.rmtree(stage, ignore_errors=True)  # left by a run that was killed
            stage.mkdir()
            try:
                for name, content in files.items():
                    if isinstance(content, pd.DataFrame):
                        write_csv(content, stage / name)
                    else:
                        content(stage / name)
                moves = self._moves(stage, list(files))
                try:
                    _carry_out(moves)
                finally:
                    _carry_out(moves)  # An interrupt takes effect once the new run is whole.
            finally:
                shutil.rmtree(stage, ignore_errors=True)

    def _moves(self, stage: Path, names: list[str]) -> list[tuple[Path, Path]]:
        """Return the renames that take out all of the earlier run before any of this one arrives.

        The old page leaves first and the new one is the last of `names`, so a folder that has a
        page is complete.
        """
        earlier = self._earlier_files()
        kept = {name for name in earlier if name in _LASTING or self._is_input(self.folder / name)}
        lines = [self._command, *sorted({*kept, *names})]
        (stage / _RECORD).write_text("\n".join(lines) + "\n")
        gone = sorted(earlier - kept, key=lambda name: name != _PAGE)
        return [(self.folder / name, stage / f"old {name}") for name in gone] + [
            (stage / name, self.folder / name) for name in (_RECORD, *names)
        ]

    def _is_input(self, path: Path) -> bool:
        return any(path.samefile(source) for source in self._sources)

    def _earlier_files(self) -> set[str]:
        """Return the files of the earlier run, or refuse a folder where others are in the way."""
        record = self.folder / _RECORD
        command, _, listed = (record.read_text() if record.is_file() else "").partition("\n")
        ours = {path.name for path in self.folder.glob("*") if path.is_file()}
        ours &= set(listed.split())
        if ours and command != self._command:
            raise InputError(
                f"{self.folder} holds the results of `msbench {command}`; "
                f"choose another {argument('out')}."
            )
        for target in filter(Path.exists, (self.folder / name for name in sorted(self._names))):
            if self._is_input(target):
                raise InputError(
                    f"the results would overwrite the input {target}; "
                    f"choose another {argument('out')}."
                )
            if command != self._command or target.name not in listed.split():
                raise InputError(
                    f"the results would overwrite {target}, which msbench did not write there; "
                    f"move it, or choose another {argument('out')}."
                )
        return ours


def _carry_out(moves: list[tuple[Path, Path]]) -> None:
    """Rename files in turn, and strike each off the list, so that a second call does the rest."""
    while moves:
        source, target = moves[0]
        if source.exists():
            source.replace(target)
        del moves[0]
