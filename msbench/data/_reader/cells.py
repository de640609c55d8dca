"""What one cell of a table says: nothing, a number, a date or text."""

import re
import unicodedata
from calendar import monthrange
from datetime import date
from enum import IntEnum
from functools import lru_cache
from math import isnan, nan

import numpy as np
import pandas as pd

from msbench._options import DateOrder
from msbench.data._reader.fields import NAMES


class Kind(IntEnum):
    BLANK = 0
    MISSING = 1
    NUMBER = 2
    DATE = 3
    TEXT = 4


_MISSING = "|".join(NAMES["missing"]["words"].split())
_PLAIN = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE]([+-]?[0-9]{1,2}|-[0-9]{3}))?"
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩]|USD|EUR|GBP|CHF|JPY|CAD|AUD|[DSN][KEO]K|kr\.?)"
_DRESSED = re.compile(
    rf"(?P<before>[-+(]?\s*{_CURRENCY}?\s*[-+(]?)\s*"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'\u2019\s]*[0-9])?)(?P<exponent>[eE][+-]?[0-9]{1,2})?"
    rf"\s*(?P<scale>[%KMB]?)\s*{_CURRENCY}?(?P<after>[-)]?)%?"
)
_SCALES = {"": 1.0, "%": 1.0, "K": 1e3, "M": 1e6, "B": 1e9}
# Groups of two are India's: 12,34,567.
_GROUPED = r"([0-9]*|[1-9][0-9]{{0,2}}([{0}'\u2019\s][0-9]{{2,3}})*[{0}'\u2019\s][0-9]{{3}})"
_WITH_POINT = re.compile(_GROUPED.format(",") + r"(\.[0-9]+)?")
_WITH_COMMA = re.compile(_GROUPED.format(".") + r"(,[0-9]+)?")

_MONTHS = {
    name: month
    for month, names in enumerate(NAMES["dates"]["months"], start=1)
    for name in (names[:3], *names.split())
}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+|\s*\(\D+\)$| del?(?= )")
_CLOCK = re.compile(
    r"(t|,?\s+)\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?\s*([a-z]{1,4})?\s*([+-]\d\d:?(\d\d)?)?$"
)
_DATE_PARTS = re.compile(
    r"([0-9]{1,4}|[^\W\d]{3,9})(?:st|nd|rd|th)?[-/.,\s年년]*"
    r"(?:(?<![0-9])|(?![0-9]))([0-9]{1,4}|[^\W\d]{3,9})(?:st|nd|rd|th)?"
    r"(?:[-/.,\s月월]*(?:(?<![0-9])|(?![0-9]))([0-9]{1,4})[日일.]?)?"
)
# No number or date is spelled with more characters.
_LONGEST_VALUE = 50
# Thailand counts years from 543 BC, which puts ours in this range.
_BUDDHIST_ERA, _BUDDHIST_YEARS = 543, range(2501, 2700)
# Years of two digits count from this one, as in POSIX, unless the column says otherwise.
FIRST_YEAR = 1969
_PERIOD = re.compile(r"([0-9]{4})[-\s]?(?:q([1-4])|m(0?[1-9]|1[0-2]))")


class Vocabulary:
    """The distinct cells of a file, each read once. Tables hold positions in it; 0 is blank.

    `point` and `comma` are each cell's value under that decimal mark, NaN where it has none.
    """

    def __init__(self, cells: pd.Series) -> None:
        words = cells.str.strip(" \t\r\n\0")
        foreign = words.str.contains(r"[^\x00-\x7f]")
        words[foreign] = [_tidy(word) for word in words[foreign]]
        # Spreadsheets mark a cell as text with ="..." or a leading apostrophe.
        marked = words[words.str.startswith(('="', "'"))]
        words.update(marked.str.replace(r"""^="(.*)"$|^'([-=+@\d].*)""", r"\1\2", regex=True))
        self.words = words
        plain = words.str.fullmatch(_PLAIN).to_numpy(bool)
        self.kinds = np.where(plain, Kind.NUMBER, Kind.TEXT).astype(np.int8)
        self.point = words.where(plain).astype("float64[pyarrow]").to_numpy(float, True, nan)
        self.comma = np.where(words.str.contains(".", regex=False), nan, self.point)
        grouped = words.str.fullmatch(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}").to_numpy(bool)
        self.comma[grouped] = np.round(self.point[grouped] * 1000)
        self.percent = words.str.contains("%", regex=False).to_numpy(bool)

        rest = words[~plain]
        self.kinds[rest.index[rest.str.fullmatch(_MISSING, case=False)]] = Kind.MISSING
        self.kinds[rest.index[rest == ""]] = Kind.BLANK
        could_be_value = rest.str.contains("[0-9]") & (rest.str.len() < _LONGEST_VALUE)
        for position, word in rest[could_be_value].items():
            self.point[position], self.comma[position] = values = read_number(word)
            if not all(map(isnan, values)):
                self.kinds[position] = Kind.NUMBER
            elif date_parts(word):
                self.kinds[position] = Kind.DATE

    def codes_of(self, words: list[str]) -> pd.Index:
        """Return the position of each word. Of cells that tidying made equal, the first counts."""
        distinct = self.words.drop_duplicates()
        return distinct.index[pd.Index(distinct).get_indexer(words)]


def _tidy(word: str) -> str:
    """Undo what is invisible: how accents are stored, special spaces, and wide digits."""
    spaced = re.sub("[\xa0\u2009\u202f\u3000]", " ", re.sub("[\u200b\ufeff]", "", word)).strip()
    narrow = unicodedata.normalize("NFKC", spaced)
    is_value = _DRESSED.fullmatch(narrow) or date_parts(narrow)
    return narrow if is_value else unicodedata.normalize("NFC", spaced)


def read_number(word: str) -> tuple[float, float]:
    """Return a number's value with a decimal point, and with a decimal comma.

    >>> read_number("($1,234.50)"), read_number("1,234"), read_number("7,5M")
    ((-1234.5, nan), (1234.0, 1.234), (nan, 7500000.0))
    """
    match = _DRESSED.fullmatch(word.replace("\u2212", "-").replace("\u2013", "-"))
    if not match or ("(" in match["before"]) != (match["after"] == ")"):
        return nan, nan
    digits, scale = match["digits"], _SCALES[match["scale"]]
    if scale > 1 and digits.isdigit():  # 3M is a company or a tenor
        return nan, nan
    if "-" in match["before"] or match["after"]:
        scale = -scale

    def value(pattern: re.Pattern[str], mark: str) -> float:
        if not pattern.fullmatch(digits):
            return nan
        bare = re.sub(f"[^0-9{mark}]", "", digits).replace(mark, ".")
        return float(bare + (match["exponent"] or "")) * scale

    return value(_WITH_POINT, "."), value(_WITH_COMMA, ",")


@lru_cache(maxsize=2**16)
def date_parts(word: str) -> tuple[str, ...]:
    """Return the two or three parts of something written like a date, without its time of day."""
    bare = _CLOCK.sub("", _WEEKDAY.sub("", word.lower()))
    if period := _PERIOD.fullmatch(bare):
        return period[1], period[3] or str(3 * int(period[2]))
    if re.fullmatch("[0-9]{8}", bare):
        return bare[:4], bare[4:6], bare[6:]
    match = _DATE_PARTS.fullmatch(bare)
    parts = tuple(part for part in match.groups() if part) if match else ()
    names = [part for part in parts if not part.isdigit()]
    if len(names) > 1 or any(name not in _MONTHS for name in names):
        return ()
    if len(parts) == 2 and not names and sorted(map(len, parts)) not in ([1, 4], [2, 4]):
        return ()
    return parts


def read_date(word: str, order: DateOrder, first_year: int = FIRST_YEAR) -> date | None:
    """Return a date, or None. `order` settles only what the spelling leaves open.

    A month or a quarter stands for its last day. Years of two digits count from `first_year`.

    >>> [str(read_date(word, "day-first")) for word in ("1/2/03", "Feb 1, 2003", "2003-02")]
    ['2003-02-01', '2003-02-01', '2003-02-28']
    """
    parts = date_parts(word)
    if not parts:
        return None
    day = None
    if len(parts) == 2:
        year, month = parts if len(parts[0]) == 4 and parts[0].isdigit() else parts[::-1]
    elif not parts[0].isdigit():
        month, day, year = parts
    elif len(parts[0]) == 4 or (order == "year-first" and len(parts[2]) < 4):
        year, month, day = parts
    elif order == "day-first" or not parts[1].isdigit():
        day, month, year = parts
    else:
        month, day, year = parts
    try:
        full_year = int(year) if len(year) > 2 else first_year + (int(year) - first_year) % 100
        full_year -= _BUDDHIST_ERA if full_year in _BUDDHIST_YEARS else 0
        number = _MONTHS.get(month) or int(month)
        found = date(full_year, number, int(day) if day else monthrange(full_year, number)[1])
    except ValueError:
        return None
    return found if len(year) in (2, 4) and full_year >= 1000 else None
