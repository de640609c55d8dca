"""The files, folders and frames that a user names, as dated values."""

import re
from collections import Counter
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from msbench._options import ReadOptions
from msbench.data._reader.columns import Purpose
from msbench.data._reader.dates import side_by_side
from msbench.data._reader.fields import WORDS
from msbench.data._reader.files import Source, path_of
from msbench.data._reader.layouts import DatedValues, to_panel
from msbench.data._reader.table import open_table
from msbench.errors import InputError

_SUFFIXES = WORDS["suffixes"]
# Two downloads of one asset correlate at least so well, which takes a few shared dates to show.
_SAME_ASSET, _FEWEST_SHARED = 0.99, 4


def read_panels(
    given: tuple[Any, ...], settings: ReadOptions, purpose: Purpose
) -> list[DatedValues]:
    """Return the values of each table."""
    sources = _expand(given)
    panels: list[DatedValues] = []
    by_name: dict[str, list[tuple[str, DatedValues]]] = {}
    for source, label in zip(sources, _labels(sources), strict=True):
        whole = open_table(source, settings)
        whole.small_numbers = purpose == "cash"
        for table in [whole] if settings.date_column else side_by_side(whole):
            panels.append(to_panel(table, label, settings, purpose))
            if purpose == "series" or panels[-1].values.shape[1] == 1:
                for name in panels[-1].values:
                    by_name.setdefault(name, []).append((label, panels[-1]))
    for name, namesakes in by_name.items():
        if _are_different_assets([panel.values[name] for _, panel in namesakes]):
            labels = _distinctive([label for label, _ in namesakes])
            for label, (_, panel) in zip(labels, namesakes, strict=True):
                own = label if name == panel.values.columns[0] else f"{label} {name}"
                panel.rename(columns={name: own})
    return panels


def _are_different_assets(pieces: list[pd.Series]) -> bool:
    """Tell whether series of one name move differently on the dates that they share."""
    for first, second in pairwise(pieces):
        moves = pd.concat([first, second], axis=1, join="inner").dropna().diff()
        if len(moves) >= _FEWEST_SHARED and moves.corr().iloc[0, 1] < _SAME_ASSET:
            return True
    return False


def _distinctive(labels: list[str]) -> list[str]:
    """Return names without the words that all begin or end with.

    >>> _distinctive(["Quote-AAA-EQ", "Quote-AB-C-EQ"])
    ['AAA', 'AB-C']
    """
    words = [re.split(r"([-_ ])", label) for label in labels]
    start, end = (
        len(list(takewhile(lambda same: len(set(same)) == 1, zip(*ordered, strict=False))))
        for ordered in (words, map(reversed, words))
    )
    short = ["".join(each[start : len(each) - end]) for each in words]
    return short if all(short) else labels


def _expand(given: tuple[Any, ...]) -> list[Source]:
    sources: dict[object, Source] = {}
    for group in given:
        for each in group if isinstance(group, list | tuple) else [group]:
            if isinstance(each, pd.DataFrame | pd.Series):
                sources[id(each)] = each
                continue
            path = path_of(each)
            inside = sorted(path.glob("[!.~]*")) if path.is_dir() else []
            files = [file for file in inside if file.suffix.lower() in _SUFFIXES] or [path]
            sources.update(zip(files, files, strict=True))
    if not sources:
        raise InputError("name at least one file to read.")
    return list(sources.values())


def _labels(sources: list[Source]) -> list[str]:
    """Return a name for each source's asset, in case the source gives none."""
    stems = [_stem(path_of(source)) for source in sources]
    uses, labels = Counter(stems), []
    for number, (source, stem) in enumerate(zip(sources, stems, strict=True), start=1):
        longer = f"{source.parent.name}/{stem}" if isinstance(source, Path) else f"{stem} {number}"
        labels.append(stem if uses[stem] == 1 else longer)
    return labels


def _stem(path: Path) -> str:
    while path.suffix.lower() in _SUFFIXES:
        path = path.with_suffix("")
    return path.name
