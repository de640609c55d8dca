"""A file as grids of cells, whatever its format."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineWorkbook

from msbench._arrays import Integers
from msbench._options import DecimalMark
from msbench.data._reader.cells import Vocabulary
from msbench.errors import InputError

MAX_BYTES = 300_000_000
MAX_CELLS = 30_000_000
MAX_COLUMNS = 50_000

_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]
_DELIMITERS = "\t;|,"


@dataclass(frozen=True)
class Grid:
    """A text file or a sheet: rows of positions in a vocabulary.

    `lengths` counts each row's cells before padding. `decimal` is the mark that the format
    implies for a number such as 1.234.
    """

    codes: NDArray[np.int32]
    lengths: Integers
    vocabulary: Vocabulary
    decimal: DecimalMark | None = "point"
    title: str = ""
    starts_with_header: bool = False


def check_size(what: object, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(
            f"{what} holds more than the limit of {limit:,} {unit}; "
            "keep only the dates and columns that you need."
        )


def _check_shape(path: Path, rows: int, columns: int) -> None:
    check_size(path, columns, MAX_COLUMNS, "columns")
    check_size(path, rows * columns, MAX_CELLS, "cells")


def read_grids(path: Path) -> list[Grid]:
    """Return a grid for each sheet of a workbook, or the one grid of any other file."""
    if not path.exists() or path.is_dir():
        raise InputError(f"{path} is a folder." if path.is_dir() else f"{path}: no such file.")
    check_size(path, path.stat().st_size, MAX_BYTES, "bytes")
    try:
        data = _unpack(path)
        if data.startswith(b"PAR1"):
            return [_parquet_grid(path, data)]
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _workbook_grids(path, data)
        return [_text_grid(path, data)]
    except (
        CalamineError,
        csv.Error,
        EOFError,
        OSError,
        pa.ArrowException,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(f"{path} cannot be read as CSV, Parquet or Excel: {error}.") from error


def _unpack(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if data.startswith(b"\x1f\x8b"):
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    elif data.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        check_size(path, sum(each.file_size for each in archive.infolist()), MAX_BYTES, "bytes")
        if path.suffix.lower() == ".zip":
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
            if len(names) != 1:
                raise InputError(f"{path} holds {len(names)} files; unpack it and name them.")
            data = archive.read(names[0])
    check_size(path, len(data), MAX_BYTES, "bytes")
    return data


def _text_grid(path: Path, data: bytes) -> Grid:
    # Any encoding that decodes will do, however odd the text; valid UTF-8 is never an accident.
    fits = from_bytes(data, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    text = str(min(fits, key=lambda fit: fit.encoding != "utf_8", default=""))
    if not data.strip():
        raise InputError(f"{path} is empty.")
    if (
        not text
        or text.count("\0") > len(text) / 50
        or re.match(r"\s*(<[!?a-zA-Z][^>]*>\s*<|[\[{]\s*[\[{\"])", text)
    ):
        raise InputError(f"{path} is not a table; save it as CSV (UTF-8), Parquet or Excel.")
    delimiter = _delimiter(path, text)
    check_size(path, text.count(delimiter) + text.count("\n"), MAX_CELLS, "cells")
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8-sig", newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    grid = _grid(path, reader, decimal=None if delimiter == ";" else "point")
    _refuse_swallowed_rows(path, grid, delimiter)
    return grid


def _refuse_swallowed_rows(path: Path, grid: Grid, delimiter: str) -> None:
    """A stray quotation mark turns all the rows up to the next one into a single cell."""
    words = grid.vocabulary.words
    for code, word in words[words.str.contains("\n", regex=False)].items():
        cells = np.array([line.count(delimiter) + 1 for line in word.splitlines()[1:]])
        if np.mean(cells == np.median(grid.lengths)) > 0.6 and re.search(r"\n.*\d", word):
            row = int((grid.codes == code).any(axis=1).argmax()) + 1
            raise InputError(f"{path}: a quotation mark in row {row} is not closed in that row.")


def _delimiter(path: Path, text: str) -> str:
    """Return the first of the marks that most lines hold; titles and footers would mislead."""
    lines = [re.sub(r'"[^"]*"', "", line) for line in text[:1_000_000].splitlines()[:500]]
    shapes = Counter("".join(mark for mark in _DELIMITERS if mark in line) for line in lines)
    del shapes[""]
    if not shapes:
        raise InputError(f"{path} has one column; separate columns by commas, semicolons or tabs.")
    return shapes.most_common(1)[0][0][0]


def _workbook_grids(path: Path, data: bytes) -> list[Grid]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    grids = []
    for name in book.sheet_names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        last_row, last_column = sheet.end or (0, 0)
        _check_shape(path, last_row + 1, last_column + 1)
        rows = sheet.to_python(skip_empty_area=False)
        cells = ([_spell(value) for value in row] for row in rows)
        grids.append(_grid(path, cells, title=name))
    return grids


def _spell(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _parquet_grid(path: Path, data: bytes) -> Grid:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(data))
    _check_shape(path, file.metadata.num_rows, file.metadata.num_columns)
    frame = file.read().to_pandas()
    if isinstance(frame.columns, pd.MultiIndex):
        frame.columns = [" ".join(map(str, name)).strip() for name in frame.columns]
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    chunks = []
    for name, column in frame.items():
        if pd.api.types.is_float_dtype(column):
            cells = pa.array(column).cast(pa.string())
        else:
            cells = pa.array(column.astype("string")).cast(pa.string())
        chunks += [pa.array([str(name)]), cells.fill_null("")]
    codes, vocabulary = _encode(chunks)
    codes = codes.reshape(frame.shape[1], len(frame) + 1).T
    return Grid(codes, np.full(len(codes), frame.shape[1]), vocabulary, starts_with_header=True)


def _grid(
    path: Path,
    rows: Iterable[Sequence[str]],
    decimal: DecimalMark | None = "point",
    title: str = "",
) -> Grid:
    # Small batches, so that a large file never exists as Python strings.
    remaining = iter(rows)
    batches = [pa.array([], pa.list_(pa.string()))]
    while batch := list(islice(remaining, 500)):
        batches.append(pa.array(batch, pa.list_(pa.string())))
    lengths = np.concatenate([batch.value_lengths().to_numpy() for batch in batches])
    width = int(lengths.max(initial=1))
    _check_shape(path, len(lengths), width)
    flat, vocabulary = _encode([batch.flatten() for batch in batches])
    codes = np.zeros((len(lengths), width), np.int32)
    codes[np.arange(width) < lengths[:, None]] = flat
    return Grid(codes, lengths, vocabulary, decimal, title)


def _encode(chunks: list[pa.Array]) -> tuple[NDArray[np.int32], Vocabulary]:
    encoded = pa.concat_arrays([pa.array([""]), *chunks]).dictionary_encode()
    words = pd.Series(pd.arrays.ArrowStringArray(encoded.dictionary))
    return encoded.indices.to_numpy()[1:], Vocabulary(words)
