"""Finds the tables in a grid, among titles, notes, totals and legal footers."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from msbench._arrays import Indices
from msbench.data._reader.cells import Kind
from msbench.data._reader.fields import says
from msbench.data._reader.grids import Grid

_UNIT = re.compile(r"[\[(].*[\])]|[-%$€£]|.*yyyy.*", re.IGNORECASE)
# Rows that suffice to show what columns usually hold, and the most that titles or footers take.
_SAMPLE, _PREAMBLE = 2000, 100
# A row of the table reaches this far across it, and fills this share of its cells.
_REACH, _FILLED = 0.6, 0.4
# A column of dates holds them in this share of its rows, besides a header of up to this many.
_NEARLY_ALL, _HEADER_ROWS = 0.9, 3


@dataclass(frozen=True)
class Block:
    """A table's place in its grid. `skipped` are the rows of notes and totals within or below."""

    title: str
    names: list[str]
    rows: Indices
    skipped: Indices
    header: list[int]


class _Rows:
    """How each row of a grid compares with what its columns mostly hold."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        kinds = grid.vocabulary.kinds[grid.codes]
        used = kinds != Kind.BLANK
        self.filled = used.sum(axis=1)
        self.reach = np.where(self.filled, kinds.shape[1] - used[:, ::-1].argmax(axis=1), 0)
        several = self.filled > 1
        self.width = int(np.median(self.reach[several])) if several.any() else 0

        sample = kinds[several][:: max(1, several.sum() // _SAMPLE)]
        counts = np.array([(sample == kind).sum(axis=0) for kind in Kind])
        usual = Kind.NUMBER + counts[Kind.NUMBER :].argmax(axis=0)
        valued = (usual != Kind.TEXT) & (counts[Kind.NUMBER :].sum(axis=0) > 0)
        fits = (kinds[:, valued] == usual[valued]).sum(axis=1)
        clashes = (kinds[:, valued] >= Kind.NUMBER).sum(axis=1) - fits
        self.all_text = not valued.any()
        self.values = fits > 0
        self.labels = clashes > fits
        # Tickers may be numbers, so a header also shows by the cell above the dates.
        first = int((counts[Kind.NUMBER :].sum(axis=0) > len(sample) / 2).argmax())
        nearly_all = _NEARLY_ALL * len(sample) - _HEADER_ROWS
        if valued[first] and counts[usual[first], first] >= nearly_all:
            self.labels |= ~np.isin(kinds[:, first], (Kind.NUMBER, Kind.DATE))
            self.values |= kinds[:, first] == usual[first]
        reaches = self.reach > max(1, _REACH * self.width)
        self.wide = reaches & (self.filled >= _FILLED * self.width)
        self.lone_text = (self.filled == 1) & (kinds.max(axis=1, initial=0) == Kind.TEXT)
        # pandas writes the name of the index on a row of its own, under a header of several rows.
        self.index_names = self.lone_text & (self.reach == 1) & self.labels

    def cells(self, row: int) -> list[str]:
        return self.grid.vocabulary.words.array.take(self.grid.codes[row]).tolist()

    def line(self, row: int) -> str:
        return " ".join(filter(None, self.cells(row)))


def find_blocks(grid: Grid) -> list[Block]:
    """Return the tables of a grid, from the top."""
    rows = _Rows(grid)
    present = np.flatnonzero(rows.filled)
    if grid.starts_with_header:
        return [Block("", rows.cells(0), present[1:], present[:0], [0])]
    if not rows.width:
        return []
    blocks = []
    title = grid.title
    while len(present):
        header, body = _split_header(rows, present)
        end, next_title = _end_of_table(rows, header, body, title_row=present[0])
        kept = _records(rows, header, body[:end])
        if header and header[0] > 0 and rows.lone_text[header[0] - 1] and not grid.title:
            title = rows.line(header[0] - 1)
        if len(kept):
            skipped = np.setdiff1d(body[:end], kept, assume_unique=True)
            blocks.append(Block(title, _names(rows, header), kept, skipped, header))
        present, title = body[end:], next_title
    return blocks


def _split_header(rows: _Rows, present: Indices) -> tuple[list[int], Indices]:
    """Return the header's rows, and the rows below them."""
    records = present[(rows.values & ~rows.labels)[present]]
    headers = present[(rows.wide & rows.labels)[present]]
    full = present[rows.reach[present] >= rows.width]
    if len(headers) and rows.wide[records[records < headers[0]]].sum() < 2:
        below = records[records > headers[0]]
        last = int(headers[headers < below[0]][-1] if len(below) else headers[0])
        following = rows.cells(last + 1) if last + 1 in present[:_PREAMBLE] else []
        if any(following) and all(map(_UNIT.fullmatch, filter(None, following))):
            last += 1
    else:
        # Nothing sets a header apart: all is text, or its names are numbers, or there is none.
        last = int(full[0] if len(full) else present[0])
        kinds = rows.grid.vocabulary.kinds[rows.grid.codes[last]]
        if Kind.DATE in kinds or Kind.TEXT not in kinds:
            return [], present[present >= last]
    header = [last]
    names = rows.cells(last)[: rows.reach[last]]
    index_row = last + 1 < len(rows.filled) and rows.index_names[last + 1]
    above = last - 1
    repeats = len(set(names)) < len(names)
    # Skip rows that only restate the fields in other words: the assets' names are above them.
    fields = list(filter(None, names))
    has_fields = len(set(fields)) < len(fields)
    while has_fields and above > 0 and _pattern(rows, above) == _pattern(rows, last):
        above -= 1
    if above in present[:_PREAMBLE] and rows.filled[above] > 1:
        lacks_a_name = not names[0] and rows.filled[above] > rows.filled[last]
        units = any(map(_UNIT.fullmatch, names))
        joined = list(filter(None, _names(rows, [above, last])))
        fits = rows.wide[above] or (repeats and len(set(joined)) == len(joined))
        if fits and (index_row or lacks_a_name or units or repeats):
            header.insert(0, above)
    if index_row and len(header) > 1:
        header.append(last + 1)
    return header, present[present > header[-1]]


def _pattern(rows: _Rows, row: int) -> list[int]:
    """Return which of a row's cells are equal, beyond the first."""
    return pd.factorize(rows.grid.codes[row, 1:])[0].tolist()


def _names(rows: _Rows, header: list[int]) -> list[str]:
    if not header:
        return [""] * rows.grid.codes.shape[1]
    levels = [rows.cells(row) for row in header]
    upper = levels[0][1 : rows.reach[header].max()]
    if len(levels) == 2 and all(upper) and len(set(upper)) == len(upper):
        levels.pop()  # the names need no second row, which holds units or the like
    if len(levels) > 1:
        top = levels[0]
        for column in range(2, rows.reach[header].max()):  # a merged cell spans those to its right
            top[column] = top[column] or top[column - 1]
    names = [" ".join(" ".join(parts).split()) for parts in zip(*levels, strict=True)]
    if len(levels) == 3:
        names[0] = levels[2][0]
    return names


def _end_of_table(rows: _Rows, header: list[int], body: Indices, title_row: int) -> tuple[int, str]:
    """Return how many of the body's rows come before another table, and that table's title."""
    if not header:
        return len(body), ""
    for position in np.flatnonzero((rows.wide & rows.labels)[body[:-1]]):
        row, following = body[position], body[position + 1]
        if not position or rows.labels[following] or not rows.values[following]:
            continue
        before = body[position - 1]
        titled = rows.lone_text[before] and rows.line(before) != rows.line(title_row)
        repeated = rows.cells(row) == rows.cells(header[-1])
        if titled and (rows.filled[before - 1] == 0 or not repeated):
            return int(position) - 1, rows.line(before)
        if rows.filled[row - 1] == 0 and not repeated and not rows.values[row]:
            return int(position), ""
    return len(body), ""


def _records(rows: _Rows, header: list[int], body: Indices) -> Indices:
    """Return the body without notes, totals and repeats of the header."""
    codes, words = rows.grid.codes, rows.grid.vocabulary.words
    keep = ~rows.lone_text[body]
    for row in header:
        keep &= (codes[body] != codes[row]).any(axis=1)
    first_cells = codes[body, (codes[body] != 0).argmax(axis=1)]
    text = np.flatnonzero(rows.grid.vocabulary.kinds[first_cells] == Kind.TEXT)
    remarks = words.take(first_cells[text]).str.match("#[ #]").to_numpy(bool)
    keep[text[remarks]] = False
    body = body[keep]
    while len(body) and not rows.all_text:
        last = body[-1]
        cells = [cell for cell in rows.cells(last) if cell]
        prose = not rows.values[last] and (rows.labels[last] or not rows.wide[last])
        apart = rows.filled[last - 1] <= 1 and not rows.wide[last] and rows.labels[last]
        # Total is also an oil company, so a row of totals must have fewer values than the others.
        bare = rows.labels[last] or rows.filled[last] < np.median(rows.filled[body[-_PREAMBLE:]])
        if not (prose or apart or (bare and says(cells[0], "total"))):
            break
        body = body[:-1]
    return body
