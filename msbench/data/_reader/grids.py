"""Rows of text, or a frame, as a grid of cells within the limits on size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from msbench._arrays import Integers
from msbench._options import DecimalMark
from msbench.data._reader.cells import Vocabulary
from msbench.errors import InputError

# Far above any book's history, these limits keep a wrong or hostile file from filling the memory.
MAX_BYTES = 300_000_000
MAX_CELLS = 30_000_000
MAX_COLUMNS = 50_000
# Rows are taken in small batches, so that a large file never exists as Python strings.
_BATCH_ROWS = 500


@dataclass(frozen=True)
class Grid:
    """A text file or a sheet: rows of positions in a vocabulary.

    `lengths` counts each row's cells before padding. `decimal` is the mark that the format
    implies for a number such as 1.234. A `spaced` grid cannot show which of its cells are blank.
    """

    codes: NDArray[np.int32]
    lengths: Integers
    vocabulary: Vocabulary
    decimal: DecimalMark | None = "point"
    title: str = ""
    hidden: bool = False
    starts_with_header: bool = False
    spaced: bool = False


def check_size(what: object, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(
            f"{what} holds more than the limit of {limit:,} {unit}; "
            "keep only the dates and columns that you need."
        )


def check_shape(path: Path, rows: int, columns: int) -> None:
    check_size(path, columns, MAX_COLUMNS, "columns")
    check_size(path, rows * columns, MAX_CELLS, "cells")


def grid_of_rows(path: Path, rows: Iterable[Sequence[str]]) -> Grid:
    remaining = iter(rows)
    batches = [pa.array([], pa.list_(pa.string()))]
    while batch := list(islice(remaining, _BATCH_ROWS)):
        batches.append(pa.array(batch, pa.list_(pa.string())))
    lengths = np.concatenate([batch.value_lengths().to_numpy() for batch in batches])
    width = int(lengths.max(initial=1))
    check_shape(path, len(lengths), width)
    flat, vocabulary = _encode([batch.flatten() for batch in batches])
    codes = np.zeros((len(lengths), width), np.int32)
    codes[np.arange(width) < lengths[:, None]] = flat
    return Grid(codes, lengths, vocabulary)


def grid_of_frame(path: Path, frame: pd.DataFrame) -> Grid:
    """Spell each column's distinct values once, so that repeats cost no text."""
    check_shape(path, *frame.shape)
    names = [" ".join(map(str, n)).strip() if isinstance(n, tuple) else str(n) for n in frame]
    frame = frame.set_axis(names, axis=1)
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.copy().reset_index(allow_duplicates=True)  # pandas warns of many blocks
    codes = np.empty((len(frame) + 1, frame.shape[1]), np.int32, order="F")
    chunks, offset, size = [], 0, 0
    for j, (name, column) in enumerate(frame.items()):
        if column.dtype == object:  # lists cannot be hashed
            column = column.astype("string")
        positions, distinct = pd.factorize(column)
        is_float = pd.api.types.is_float_dtype(distinct)
        words = pa.array(distinct if is_float else distinct.astype("string")).cast(pa.string())
        chunks += [pa.array([str(name), ""]), *pa.chunked_array(words).chunks]
        codes[0, j], codes[1:, j] = offset, positions + (offset + 2)  # missing is -1
        offset += len(words) + 2
        if distinct.dtype.kind == "O":
            size += np.append(distinct.astype("string").str.len(), 0)[positions].sum()
            check_size(path, size, MAX_BYTES, "bytes")
    merged, vocabulary = _encode(chunks)
    lengths = np.full(len(codes), frame.shape[1])
    return Grid(merged[codes], lengths, vocabulary, starts_with_header=True)


def _encode(chunks: list[pa.Array]) -> tuple[NDArray[np.int32], Vocabulary]:
    encoded = pa.concat_arrays([pa.array([""]), *chunks]).dictionary_encode()
    words = pd.Series(pd.arrays.ArrowStringArray(encoded.dictionary))
    return encoded.indices.to_numpy()[1:], Vocabulary(words)
