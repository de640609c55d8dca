"""One table of a file, whose columns can be read as text, numbers or dates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from msbench._arrays import Floats, Indices, Mask
from msbench._options import DateOrder, DecimalMark, ReadOptions
from msbench._text import count, match_name, some
from msbench.data._reader.blocks import Block, find_blocks
from msbench.data._reader.cells import FIRST_YEAR, Kind, Vocabulary, read_date
from msbench.data._reader.fields import names_dates
from msbench.data._reader.files import Source, path_of, read_grids
from msbench.data._reader.grids import Grid
from msbench.errors import InputError, argument
from msbench.notes import Note, Severity, inform, tell

_Read = TypeVar("_Read")
# A table with a smaller share of the longest one's rows is a cover or a summary. Yearly rows above
# monthly ones, a twelfth as many, still count.
_SIZEABLE = 1 / 15


class Doubt(InputError):
    """An ambiguity that an option would settle.

    `guess` is a value for that option, with which the reader goes on to look for more ambiguities.
    """

    def __init__(self, message: str, **guess: Any) -> None:
        super().__init__(message)
        self.guess = guess


def with_all_doubts(read: Callable[[ReadOptions], _Read], settings: ReadOptions) -> _Read:
    """Return what `read` does, or name in one message all the options that it needs."""
    try:
        return read(settings)
    except Doubt as error:
        doubts = [error]
    while (guessed := replace(settings, **doubts[-1].guess)) != settings:
        try:
            read(settings := guessed)
        except Doubt as error:
            doubts.append(error)
        except InputError:
            break  # this error may come from a wrong guess, so it is not reported
    raise InputError("\n".join(dict.fromkeys(map(str, doubts))))


@dataclass
class RawTable:
    """`codes`, `header` and `skipped` are positions in `vocabulary`; `lines` number the rows."""

    path: Path
    names: list[str]
    header: NDArray[np.int32]
    skipped: NDArray[np.int32]
    codes: NDArray[np.int32]
    lines: Indices
    vocabulary: Vocabulary
    implied_decimal: DecimalMark | None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    small_numbers: bool = False  # as weights and rates are, so 1,234 means 1.234
    continued: bool = False  # whether its sheet has another table under the same header

    @property
    def columns(self) -> range:
        return range(len(self.names))

    def find(self, name: str) -> int:
        """Return the position of the column that the user named."""
        return self.names.index(match_name(name, self.names, f"column of {self.path.name}"))

    def note(self, code: str, severity: Severity, text: str) -> None:
        tell(Note(code, severity, f"{self.path.name}: {text}."))

    def rows(self, kept: Mask | Indices) -> "RawTable":
        return replace(self, codes=np.asfortranarray(self.codes[kept]), lines=self.lines[kept])

    def kinds(self, column: int) -> NDArray[np.int8]:
        return self.vocabulary.kinds[self.codes[:, column]]

    def kind(self, column: int, share: float = 0.5) -> Kind:
        """Return what more than `share` of a column's known cells are, or else text."""
        counts = np.bincount(self.kinds(column), minlength=len(Kind))[Kind.NUMBER :]
        if not counts.any():
            return Kind.MISSING
        is_usual = counts.max() > share * counts.sum()
        return Kind(Kind.NUMBER + int(counts.argmax())) if is_usual else Kind.TEXT

    def of_kind(self, kind: Kind) -> list[int]:
        return [j for j in self.columns if self.kind(j) == kind]

    def text(self, column: int) -> pd.Series:
        return self.vocabulary.words.take(self.codes[:, column]).reset_index(drop=True)

    def cell(self, row: int, column: int) -> str:
        """Describe a cell for a message."""
        word = self.vocabulary.words.iloc[self.codes[row, column]]
        return f"{word[:40]!r} in row {self.lines[row]}, column {self.names[column]!r}"

    def readings(self, columns: int | list[int]) -> tuple[Floats, Floats]:
        """Return the cells' values with a decimal point, and with a decimal comma."""
        codes = self.codes[:, columns]
        return self.vocabulary.point[codes], self.vocabulary.comma[codes]

    def rough_numbers(self, columns: Iterable[int]) -> Floats:
        """Return a row of numbers for each column, with no note or question about their form."""
        is_comma = (self.decimal or self._mark_elsewhere) == "comma"
        values = self.vocabulary.comma if is_comma else self.vocabulary.point
        return values[self.codes[:, list(columns)].T]

    def numbers(self, column: int) -> Floats:
        """Return a column's numbers. Other cells become NaN, and text among them is noted."""
        self.note_strays(column, self.kinds(column) > Kind.NUMBER, "number")
        point, comma = self.readings(column)
        if self.small_numbers:
            return np.where(np.isnan(point) | (np.abs(comma) < np.abs(point)), comma, point)
        mark = self.decimal or _evident_mark(point, comma) or self._mark_elsewhere
        if mark is None:
            # Points alone are decimal points, except where semicolons suggest a decimal comma.
            doubts = np.abs(point) > np.abs(comma)
            if self.implied_decimal is None:
                doubts |= np.abs(point) < np.abs(comma)
            if doubts.any():
                row = int(doubts.argmax())
                raise Doubt(
                    f"{self.path}: {self.cell(row, column)} could be {point[row]:g} or "
                    f"{comma[row]:g}; pass {argument('decimal', 'point')} or "
                    f"{argument('decimal', 'comma')}.",
                    decimal="point",
                )
        values, other = (comma, point) if mark == "comma" else (point, comma)
        if (clashes := np.isnan(values) & ~np.isnan(other)).any():
            raise InputError(
                f"{self.path}: {self.cell(int(clashes.argmax()), column)} is not written with a "
                f"decimal {mark}; write all numbers alike, or correct {argument('decimal')}."
            )
        return values

    def note_strays(self, column: int, strays: Mask, expected: str) -> None:
        if strays.any():
            cells, example = count(strays.sum(), "cell"), self.cell(int(strays.argmax()), column)
            text = f"{cells} with no {expected} read as missing, such as {example}"
            self.note("unreadable-cells", "warning", text)

    @cached_property
    def _mark_elsewhere(self) -> DecimalMark | None:
        return _evident_mark(*self.readings(self.of_kind(Kind.NUMBER)))

    def dates(self, column: int, first_year: int = FIRST_YEAR) -> pd.DatetimeIndex:
        """Return a column's dates, NaT where a cell holds none. `read_date` has the details."""
        orders = [self.date_order] if self.date_order else self._orders_that_fit(column)
        one, *others = (self._read_dates(column, order, first_year) for order in orders)
        if not others or one.equals(other := others[0]):
            return one
        for fit in map(self._orders_that_fit, self.of_kind(Kind.DATE)):
            if len(fit) == 1:
                return self._read_dates(column, fit[0], first_year)
        # A cell that fits one order alone is no matter of doubt: the other finds it unreadable.
        for row in np.flatnonzero((one != other) & one.notna() & other.notna()):
            raise Doubt(
                f"{self.path}: {self.cell(int(row), column)} could be {one[row]:%d %B %Y} or "
                f"{other[row]:%d %B %Y}, and no other date settles it; "
                f"pass {argument('date_order', orders[0])} or {argument('date_order', orders[1])}.",
                date_order=orders[0],
            )
        return one

    def _orders_that_fit(self, column: int) -> list[DateOrder]:
        day, month, year = get_args(DateOrder)
        readings = {each: self._read_dates(column, each, FIRST_YEAR) for each in (day, month, year)}
        known = {order: dates.notna().sum() for order, dates in readings.items()}
        # 24-01-15 also fits day-first, but then a series of them would jump about.
        if known[year] == max(known.values()) and is_sorted(readings[year]):
            others = [readings[order] for order in (day, month) if known[order] == known[year]]
            if not any(map(is_sorted, others)):
                return [year]
        return [order for order in (day, month) if known[order] == max(known[day], known[month])]

    def _read_dates(self, column: int, order: DateOrder, first_year: int) -> pd.DatetimeIndex:
        positions, distinct = pd.factorize(self.codes[:, column])
        words = self.vocabulary.words.take(distinct).tolist()
        dates = [read_date(word, order, first_year) for word in words]
        return pd.DatetimeIndex(np.array(dates, "datetime64[us]")[positions])


def is_sorted(dates: pd.DatetimeIndex) -> bool:
    known = dates.dropna()
    return known.is_monotonic_increasing or known.is_monotonic_decreasing


def _evident_mark(point: Floats, comma: Floats) -> DecimalMark | None:
    """Return the decimal mark under which more cells are numbers."""
    lead = int(np.isnan(comma).sum()) - int(np.isnan(point).sum())
    return None if not lead else "point" if lead > 0 else "comma"


def open_table(source: Source, settings: ReadOptions) -> RawTable:
    """Return the table that the settings name or number; by default, the first sizeable one."""
    path, choice = path_of(source), settings.table
    grids = read_grids(source, settings.encoding)
    found = [(grid, block) for grid in grids for block in find_blocks(grid) if len(block.rows)]
    if not found:
        raise InputError(f"{path} holds no table: it needs a header and rows of data.")
    titles = [block.title or f"table {i}" for i, (_, block) in enumerate(found, start=1)]
    if choice is None:
        sizes = np.array([0 if grid.hidden else len(block.rows) for grid, block in found])
        chosen = int(np.argmax(sizes >= _SIZEABLE * sizes.max()))
    elif str(choice) not in titles and str(choice) in map(str, range(1, len(found) + 1)):
        chosen = int(choice) - 1
    else:
        chosen = titles.index(match_name(str(choice), titles, f"table of {path.name}"))
    sheet, read = found[chosen]
    table = _cut_out(path, sheet, read)
    table.continued = sum(grid is sheet and block.names == read.names for grid, block in found) > 1
    table.date_order, table.decimal = settings.date_order, settings.decimal
    if choice is None and len(found) > 1:
        others = [f"{i + 1} ({title})" for i, title in enumerate(titles) if i != chosen]
        inform(
            "several-tables",
            f"{path.name} holds {len(found)} tables; read {titles[chosen]!r}. "
            f"{argument('table')} picks another: {some(others, 8)}.",
        )
    return table


def _cut_out(path: Path, grid: Grid, block: Block) -> RawTable:
    codes, names, lengths = grid.codes[block.rows], block.names, grid.lengths[block.rows]
    width = grid.lengths[block.header].max() if block.header else len(names)
    header = grid.codes[block.header[0]] if block.header else np.zeros(len(names), np.int32)
    used = grid.vocabulary.kinds[codes] != Kind.BLANK
    if grid.spaced and len(short := block.rows[lengths < width]):
        raise InputError(
            f"{path}: row {short[0] + 1} lacks a cell, and spaces do not show which; write NA in "
            "its place, or separate the columns by commas."
        )
    if (overlong := used[:, width:].any(axis=1)).any():
        if (lengths != width + 1).any() or names_dates(names[0]):
            row = block.rows[overlong.argmax()]
            raise InputError(
                f"{path}: row {row + 1} has {grid.lengths[row]} cells and the header has {width}; "
                "put quotes around any cell that holds a separator."
            )
        names, header = ["", *names[:-1]], np.roll(header, 1)  # R leaves out the first name
    columns = [j for j, name in enumerate(names) if name or used[:, j].any()]
    names = _numbered([names[j] or f"column {at}" for at, j in enumerate(columns, start=1)])
    header, skipped = header[columns], grid.codes[block.skipped][:, columns]
    codes = np.asfortranarray(codes[:, columns])
    lines = block.rows + 1
    table = RawTable(path, names, header, skipped, codes, lines, grid.vocabulary, grid.decimal)
    if len(skipped):
        rows, where = count(len(skipped), "row"), some(block.skipped + 1)
        table.note("skipped-rows", "info", f"skipped {rows} of notes or totals (row {where})")
    return table


def _numbered(names: list[str]) -> list[str]:
    """Tell repeated names apart.

    >>> _numbered(["A", "B", "A"])
    ['A', 'B', 'A (2)']
    """
    uses = pd.DataFrame({"name": names}).groupby("name").cumcount() + 1
    return [name if use == 1 else f"{name} ({use})" for name, use in zip(names, uses, strict=True)]
