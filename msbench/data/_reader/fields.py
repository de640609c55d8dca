"""What a column's name says that it holds. The names themselves are in `names.toml`."""

import re
import tomllib
import unicodedata
from enum import IntEnum
from functools import lru_cache
from pathlib import Path

NAMES = tomllib.loads(Path(__file__).with_name("names.toml").read_text("utf-8"))
WORDS = {kind: words.split() for kind, words in NAMES["words"].items()}
# No field has a name of more letters, or of more words unless a tooltip was copied with it.
_MOST_LETTERS, _MOST_WORDS = 60, 5


class Field(IntEnum):
    """What a column holds. Of those up to RAW, the lowest is the one to read."""

    ADJUSTED = 0
    TOTAL_RETURN = 1
    CLOSE = 2
    PRICE = 3
    RETURN = 4
    RAW = 5
    VOLUME = 6
    MULTIPLIER = 7
    DIVISOR = 8
    SPLIT = 9
    MARKET_VALUE = 10
    CHANGE = 11
    OTHER = 12


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.lower())))


def squash(name: str) -> str:
    """Return a name without case, accents, punctuation, numbering or a unit in brackets.

    >>> squash("5. Adj. Close* (USD)")
    'adjclose'
    """
    return _letters(
        re.sub(r"^\d\. |(?<=\S)\s*[(\[]\D*[)\]]$", "", unicodedata.normalize("NFKC", name))
    )


_PRECEDENCE = [Field[field.upper()] for field in NAMES["fields"]]
_VOCABULARY = {_letters(word): set[Field]() for word in WORDS["fillers"]} | {
    _letters(word): {Field[field.upper()]}
    for field, words in NAMES["fields"].items()
    for word in words.split()
}


@lru_cache(maxsize=2**16)
def _fields_in(letters: str) -> set[Field] | None:
    """Return the fields of the known words that make up `letters`, or None if none do."""
    for end in range(len(letters), 0, -1):
        if letters[:end] in _VOCABULARY and (rest := _fields_in(letters[end:])) is not None:
            return _VOCABULARY[letters[:end]] | rest
    return None if letters else set()


@lru_cache(maxsize=2**16)
def field_of(name: str) -> Field | None:
    """Return the field that a whole name stands for.

    >>> [field_of(name).name for name in ("Kurs (bereinigt)", "preco_maximo", "调整后收盘价")]
    ['ADJUSTED', 'OTHER', 'ADJUSTED']
    """
    if name.replace(" ", "") == "+/-%":
        return Field.CHANGE
    if len(words := name.split()) > _MOST_WORDS and name.endswith("."):
        name = " ".join(words[: 1 + (field_of(words[0]) == Field.ADJUSTED)])
    if is_vague(name):
        return Field.PRICE
    # `Close LOW` is a field and a ticker.
    has_ticker = not name.isupper() and {*re.split(r"[\W_]", name)} & {*WORDS["tickers"]}
    is_other = squash(name) in WORDS["styles"] or len(_letters(name)) > _MOST_LETTERS
    if is_other or (has_ticker and squash(name) not in _VOCABULARY):
        return None
    fields = _fields_in(_letters(name)) or _fields_in(squash(name))
    return min(fields, key=_PRECEDENCE.index) if fields else None


def mentions_adjustment(name: str) -> bool:
    """Tell whether a name that is no known field has a word for an adjusted price in it."""
    fields = [field_of(word) for word in re.split(r"[\W_]+", name)]
    return Field.ADJUSTED in fields and Field.RAW not in fields


def is_vague(name: str) -> bool:
    return squash(name) in WORDS["vague"]


def could_be_ticker(name: str) -> bool:
    return bool(re.fullmatch("[A-Z]{1,4}", name))


def split_field(name: str) -> tuple[Field, str, str] | None:
    """Return the field, the asset and the field's own words, of a name that holds both.

    >>> [split_field(name)[1] for name in ("Adj Close BRK.B", "LOW.Open", "Close LOW")]
    ['BRK.B', 'LOW', 'LOW']
    """
    name = re.sub(r"^\('(.*)', '(.*)'\)$", r"\1 \2", name)
    if (coded := re.fullmatch(r"(.*\S)\((\w+)\)", name)) and coded[2] in NAMES["codes"]:
        return Field[NAMES["codes"][coded[2]].upper()], coded[1], coded[2]
    if field_of(name) is not None or squash(name).endswith(tuple(WORDS["styles"])):
        return None
    found = []
    for gap in re.finditer(r"[ ._:/|-]+", name):
        left, right = name[: gap.start()], name[gap.end() :]
        for word, asset in ((left, right), (right, left)):
            if asset and not is_vague(word) and (field := field_of(word)) is not None:
                found.append((not could_be_ticker(word), len(word), field, asset, word))
    return max(found)[2:] if found else None


def names_volume(name: str) -> bool:
    return is_named(name, "volume") or (field_of(name) == Field.VOLUME and is_generic(name))


def names_dates(name: str) -> bool:
    return squash(name) in WORDS["dates"] or squash(name).endswith(("date", "time"))


def is_named(name: str, *patterns: str) -> bool:
    """Tell whether a name fits one of the table's patterns.

    >>> [is_named(name, "rate") for name in ("DGS10", "Bund yield", "High Yield", "FX rate")]
    [True, True, False, False]
    >>> [is_named(name, "rate") for name in ("DE10YT=RR", "Germany 10Y", "Treasury 7-10Y", "3M")]
    [True, True, False, False]
    """
    words = unicodedata.normalize("NFKC", name).replace("_", " ")
    return any(re.search(NAMES["patterns"][each], words) for each in patterns)


def role_of(name: str) -> str:
    """Return what a column of holdings is, by its name alone.

    >>> [role_of(name) for name in ("% Of Account", "Mkt Val (Market Value)", "Value (change)")]
    ['weight', 'value', 'other']
    """
    name = name.replace("%", "pct").replace("+/-", "change")
    for role, pattern in NAMES["holdings"]["columns"].items():
        if re.fullmatch(pattern, _letters(name) if role == "other" else squash(name), re.VERBOSE):
            return str(role)
    return ""


def says(cell: str, meaning: str) -> bool:
    """Tell whether a cell of holdings has one of the table's meanings, such as "cash"."""
    return bool(re.fullmatch(NAMES["holdings"]["cells"][meaning], cell, re.VERBOSE | re.IGNORECASE))


def is_generic(name: str) -> bool:
    """Tell whether a column's name says nothing about which asset it holds."""
    is_field = field_of(name) is not None and not could_be_ticker(name)
    return is_field or bool(re.fullmatch(r"column \d+", name))
