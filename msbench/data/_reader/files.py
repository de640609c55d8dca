"""A file as grids of cells, whatever its format."""

import csv
import gzip
import io
import json
import re
import struct
import subprocess
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from statistics import mode
from typing import TypeAlias

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa

from msbench.data._reader import grids
from msbench.data._reader.grids import Grid, check_shape, check_size, grid_of_frame, grid_of_rows
from msbench.errors import InputError, argument

Source: TypeAlias = str | PathLike[str] | pd.DataFrame | pd.Series

_DELIMITERS = "\t;|,"
# The usual code pages of each script. Korean is EUC-KR, since its superset cp949 fits Japanese too.
_PAGES = "cp1252 cp1250 cp1251 cp1253 cp1255 cp1256 cp874 gb18030 cp932 euc_kr cp950 euc_jp koi8_r"
# The library looks for a language only in 32 letters or more, so a header is repeated this often.
_REPEATS = 8
# Bytes of text that are enough to tell its code page, or its delimiter.
_SAMPLE = 1_000_000
# Lines that show the delimiter, and the share of a text that is NUL only in binary files.
_HEAD, _BINARY = 500, 0.02
# A cell has swallowed rows if this share of its lines have the table's number of cells.
_SWALLOWED = 0.6
# Real data does not compress a hundredfold, so these limits only stop decompression bombs.
_FREE_BYTES, _COMPRESSION = 5_000_000, 100
# The memory of the sheet reader's process: what Python needs, and what each unpacked byte does.
_BASE_MEMORY, _MEMORY_PER_BYTE = 300_000_000, 30
# A cell of Parquet is taken to unpack to as many bytes as a short text. Text with no dictionary is
# measured in batches of so few rows that one of them cannot fill the memory.
_BYTES_PER_CELL, _BATCH_ROWS = 5, 256
# What the libraries raise on a damaged file.
_DAMAGE = (csv.Error, pa.ArrowException, struct.error, zipfile.BadZipFile, zlib.error)
_UNPACKED = "bytes, unpacked, for a file of its size"
_RECORD = re.compile(r'\s*"?\d')
_WORD = re.compile(r'"[^"]*"|\S+')


def path_of(source: Source) -> Path:
    """Return a source's path, or what messages call a frame."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return Path(type(source).__name__)
    if not isinstance(source, str | PathLike):
        raise InputError(f"give a path, a DataFrame or a Series, not {type(source).__name__}.")
    return Path(source).expanduser()


def read_grids(source: Source, encoding: str | None) -> list[Grid]:
    """Return a grid for each sheet of a workbook, or the one grid of any other source."""
    path = path_of(source)
    if isinstance(source, pd.Series):
        source = source.to_frame("value" if source.name is None else source.name)
    if isinstance(source, pd.DataFrame):
        return [] if source.empty else [grid_of_frame(path, source)]
    if not path.exists() or path.is_dir():
        raise InputError(f"{path} is a folder." if path.is_dir() else f"{path}: no such file.")
    check_size(path, path.stat().st_size, grids.MAX_BYTES, "bytes")
    try:
        data, unpacked, limit = _unpack(path)
        if data.startswith(b"PAR1"):
            return [grid_of_frame(path, _read_parquet(path, data, limit))]
        if re.match(rb"<stata_dta>|[n-s][\x01\x02]\x01", data):
            return [grid_of_frame(path, _read_stata(data))]
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _workbook_grids(path, data, unpacked)
        return [_text_grid(path, _decode(path, data, encoding))]
    except InputError:
        raise
    except (*_DAMAGE, EOFError, OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a table: {error}.") from error


def _unpack(path: Path) -> tuple[bytes, int, int]:
    """Return a file's content, its size when all is unpacked, and the limit on that."""
    with path.open("rb") as file:
        data = file.read(grids.MAX_BYTES + 1)
    limit = min(grids.MAX_BYTES, _FREE_BYTES + _COMPRESSION * len(data))
    if data.startswith(b"\x1f\x8b"):
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    check_size(path, size := len(data), limit, _UNPACKED)
    if data.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        size = sum(each.file_size for each in archive.infolist())
        check_size(path, size, limit, _UNPACKED)
        if path.suffix.lower() == ".zip":
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
            if len(names) != 1:
                raise InputError(f"{path} holds {len(names)} files; unpack it and name them.")
            data = archive.read(names[0])
    return data, size, limit


def _decode(path: Path, data: bytes, encoding: str | None) -> str:
    with suppress(LookupError, UnicodeError):
        return data.decode(encoding or json.detect_encoding(data)).removeprefix("\ufeff")
    # Numbers would drown the few words that show the code page, and a lone £ or € shows nothing.
    lines = b"".join(line for line in io.BytesIO(data) if not line.isascii())
    sample = b" ".join(dict.fromkeys(re.findall(rb"[@-~\x80-\xff]{2,}", lines[:_SAMPLE])))
    matches = charset_normalizer.from_bytes((sample + b" ") * _REPEATS, cp_isolation=_PAGES.split())
    best = [] if encoding else [each for each in matches if not matches[0] < each]
    names = [name for each in best for name in each.could_be_from_charset]
    if len(best) == 1 or "cp1252" in names:
        return data.decode("cp1252" if "cp1252" in names else names[0])
    raise InputError(
        f"{path} is not a table in {encoding or 'UTF-8'}; name its encoding with "
        f"{argument('encoding')}, such as {' or '.join(names or ['cp1252', 'gbk', 'cp932'])}."
    )


def _text_grid(path: Path, text: str) -> Grid:
    if not text.strip():
        raise InputError(f"{path} is empty.")
    is_markup = re.match(r"\s*<", text) and re.search("</|<[!?]", text)
    if is_markup or text.count("\0") > _BINARY * len(text) or re.match(r'\s*[\[{]\s*[\[{"]', text):
        raise InputError(f"{path} is not a table; save it as CSV (UTF-8), Parquet or Excel.")
    head = text[:_SAMPLE].splitlines()[:_HEAD]
    delimiter = _delimiter(path, head)
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
    if delimiter == " ":
        return replace(grid_of_rows(path, _spaced_rows(path, lines, head)), spaced=True)
    check_size(path, text.count(delimiter) + text.count("\n"), grids.MAX_CELLS, "cells")
    grid = grid_of_rows(path, csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    _refuse_swallowed_rows(path, grid, delimiter)
    return replace(grid, decimal=None) if delimiter == ";" else grid


def _delimiter(path: Path, head: list[str]) -> str:
    """Return the first of the marks that most lines hold; titles and footers would mislead."""
    shapes: Counter[str] = Counter()
    for line in (re.sub(r'"[^"]*"', "x", line).strip(" ") for line in head):
        marks = "".join(mark for mark in _DELIMITERS if mark in line)
        shapes[marks or " " * bool(re.search(r" [-+.]?\d[\d.]*( |$)", line))] += 1
    del shapes[""]
    if not shapes:
        raise InputError(f"{path} has one column; separate columns by commas, semicolons or tabs.")
    return shapes.most_common(1)[0][0][0]


def _spaced_rows(path: Path, lines: Iterator[str], head: list[str]) -> Iterator[list[str]]:
    """Split at any space, or at wider gaps in lines such as titles, whose cells hold spaces."""
    records = [line for line in head if _RECORD.match(line)] or filter(str.strip, head)
    width = mode(len(_WORD.findall(line)) for line in records)
    for row, line in enumerate(lines):
        cells = _WORD.findall(line)
        check_shape(path, row, max(width, len(cells)))
        is_text = not _RECORD.match(line)
        if is_text and len(cells) not in (width - 1, width):
            cells = re.split(r"\s\s+", line.strip())
        if is_text and len(cells) == width - 1:
            cells.insert(0, "")  # nothing stands above the dates
        yield [cell.strip('"') for cell in cells]


def _refuse_swallowed_rows(path: Path, grid: Grid, delimiter: str) -> None:
    """A stray quotation mark turns all the rows up to the next one into a single cell."""
    words = grid.vocabulary.words
    for code, word in words[words.str.contains("\n", regex=False)].items():
        cells = np.array([line.count(delimiter) + 1 for line in word.splitlines()[1:]])
        if np.mean(cells == np.median(grid.lengths)) > _SWALLOWED and re.search(r"\n.*\d", word):
            row = int((grid.codes == code).any(axis=1).argmax()) + 1
            raise InputError(f"{path}: a quotation mark in row {row} is not closed in that row.")


def _workbook_grids(path: Path, data: bytes, unpacked: int) -> list[Grid]:
    memory = _BASE_MEMORY + _MEMORY_PER_BYTE * unpacked
    # -P keeps the script's folder off the path, where our modules could hide Python's.
    command = [sys.executable, "-P", str(Path(__file__).with_name("sheets.py")), str(memory)]
    done = subprocess.run(command, input=data, capture_output=True, check=False)
    complaint = done.stderr.decode(errors="replace").strip()
    if re.search("memory allocation|MemoryError", complaint) or b"Cell limit" in done.stdout[:12]:
        raise InputError(
            f"{path} cannot be read within the limit of {memory // 10**6:,} MB for a workbook of "
            "its size. A stray cell far from the table does that: find it with Ctrl+End and "
            "delete it, or save the table as CSV."
        )
    if done.returncode:
        cause = complaint.rpartition("\n")[2] or f"exit status {done.returncode}"
        raise ValueError(f"the reader of workbooks failed ({cause}); save the table as CSV")
    check_size(path, len(done.stdout), grids.MAX_BYTES, "bytes")
    if isinstance(sheets := json.loads(done.stdout), str):
        raise ValueError(sheets)
    return [
        replace(grid_of_rows(path, csv.reader(io.StringIO(text, newline=""))), **about)
        for about, text in sheets
    ]


def _read_stata(data: bytes) -> pd.DataFrame:
    """Return labelled values as their labels, or as numbers in a column whose labels repeat."""
    with suppress(ValueError):
        return pd.read_stata(io.BytesIO(data))
    frame = pd.read_stata(io.BytesIO(data), convert_categoricals=False)
    for name in frame.select_dtypes("number"):
        with suppress(ValueError):
            frame[name] = pd.read_stata(io.BytesIO(data), columns=[name])[name]
    return frame


def _read_parquet(path: Path, data: bytes, limit: int) -> pd.DataFrame:
    """Check what the metadata say of the size, and leave repeated text in its dictionary."""
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(data))
    about, size, text = file.metadata, 0, []
    check_shape(path, about.num_rows, about.num_columns)
    check_size(path, _BYTES_PER_CELL * about.num_rows * about.num_columns, limit, _UNPACKED)
    for j, column in enumerate(about.schema):
        if column.max_repetition_level:
            continue
        chunks = [about.row_group(i).column(j) for i in range(about.num_row_groups)]
        size += sum(chunk.total_uncompressed_size for chunk in chunks)
        size += max(column.length, 0) * about.num_rows
        check_size(path, size, limit, _UNPACKED)
        if any("DELTA_BYTE_ARRAY" in chunk.encodings for chunk in chunks):  # has no dictionary
            for batch in file.iter_batches(_BATCH_ROWS, columns=[column.path]):
                check_size(path, size := size + batch.nbytes, limit, _UNPACKED)
        elif column.physical_type == "BYTE_ARRAY":
            text.append(column.path)
    flat = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
    file = ParquetFile(pa.BufferReader(data), read_dictionary=text)
    return file.read(flat).to_pandas(date_as_object=False)
