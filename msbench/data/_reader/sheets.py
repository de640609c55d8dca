"""A script that turns the workbook on its input into CSV text by sheet, within a limit on memory.

The library lays a sheet out whole before its size can be asked, so one far-off cell takes
gigabytes, and it aborts its process when they are refused. Hence a process of its own.
"""

import csv
import io
import json
import resource
import sys
from contextlib import suppress

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum


def _as_csv(sheet: CalamineSheet) -> str:
    text = io.StringIO()
    for row in sheet.to_python(skip_empty_area=False):
        csv.writer(text).writerow(map(_spell, row) if row.count("") < len(row) else ())
    return text.getvalue()


def _spell(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _convert(memory: int) -> list[tuple[dict[str, object], str]] | str:
    """Return each sheet's description and text, or what is wrong with the workbook."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # a lower limit holds already
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
        return [
            (
                {"title": sheet.name, "hidden": sheet.visible != SheetVisibleEnum.Visible},
                _as_csv(book.get_sheet_by_name(sheet.name, load_merged_cells=False)),
            )
            for sheet in book.sheets_metadata
        ]
    except CalamineError as error:
        return str(error)


if __name__ == "__main__":
    json.dump(_convert(int(sys.argv[1])), sys.stdout)
