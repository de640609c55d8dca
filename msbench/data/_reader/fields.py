"""What vendors call the columns of a price file."""

import re
import unicodedata
from enum import IntEnum


class Field(IntEnum):
    """What a column holds. Of those up to RAW, the lowest is the one to read."""

    ADJUSTED = 0
    TOTAL_RETURN = 1
    CLOSE = 2
    PRICE = 3
    RETURN = 4
    RAW = 5  # a price that is known not to be adjusted
    VOLUME = 6
    OTHER = 7


_SPELLINGS = {
    Field.ADJUSTED: "adjclose adjustedclose closeadj closeadjusted adjusted adjprice adjustedprice "
    "adjustedclosingprice adjcloseprice totalreturnindex totreturnindexgrossdvds "
    "totreturnind",
    Field.TOTAL_RETURN: "ret dlyret mthret totalreturn",
    Field.CLOSE: "close closelast closeprice closingprice closing last lastprice pxlast settle "
    "settlement luk lukkekurs slutkurs sluttkurs laatste slot slotkoers schluss schlusskurs "
    "zuletzt dernier cloture ultimo cierre chiusura fechamento zamkniecie 收盘 收盘价 終値",
    Field.PRICE: "price prices priceindex px nav value level kurs koers prix precio prezzo",
    Field.RETURN: "return returns dailyreturn monthlyreturn logreturn logreturns logret retx",
    Field.RAW: "prc dlyprc mthprc prccd prccm",
    Field.VOLUME: "volume vol volumen pxvolume totalvolume sharestraded dlyvol omsætning umsatz "
    "wolumen 成交量 出来高",
    Field.OTHER: "open high low openprice highprice lowprice pxopen pxhigh pxlow adjopen adjhigh "
    "adjlow adjvolume unadjustedvolume change changepercent chg pctchange dividend dividends "
    "dividendamount divcash exdividend stocksplits splitratio splitfactor splitcoefficient "
    "capitalgains openint openinterest vwap bid ask turnover trades marketcap marketvalue "
    "shrout prevclose volumeusd quotevolume abning høj lav hoog laag eroffnung erster hoch tief "
    "ouverture ouv plushaut plusbas apertura abertura maximo minimo massimo maxima minima var "
    "otwarcie najwyzszy najnizszy 开盘 最高 最低 始値 高値 安値",
}
_FIELDS = {word: field for field, words in _SPELLINGS.items() for word in words.split()}
# What a price is multiplied (1) or divided (-1) by to adjust it.
FACTOR_POWERS = {
    **dict.fromkeys(("ajexdi", "ajexm", "cfacpr", "dlycumfacpr"), -1),
    **dict.fromkeys(("trfd", "trfm", "adjfactor"), 1),
}
_FIELDS |= dict.fromkeys(FACTOR_POWERS, Field.OTHER)
# Datastream's codes, as in BP.(RI); alone they could be tickers.
_CODES = {"RI": Field.ADJUSTED, "P": Field.PRICE, "PI": Field.PRICE, "VO": Field.VOLUME}
_DATES = "date dates datum dato data fecha day month year time timestamp period caldt yyyymm"
# In order of preference: a name or a ticker may change hands, a permanent number does not.
ASSET_NAMES = (
    "permno", "ticker", "symbol", "tic", "asset", "instrument", "security", "ric", "isin", "cusip",
    "sedol", "gvkey", "stock", "code", "id", "name", "series", "variable",
)  # fmt: skip
_RATE = re.compile(
    r"(?i:(?<!high.)(?<!dividend.)\byields?\b|\bspreads?\b|\b(yld|ytm|sofr|sonia|euribor|libor)"
    r"|(interest|policy|bank|swap|funds|bill|repo|mortgage|free) rate|zins(en|satz)?\b|利率|利回り"
    r"|^(taux|rendite) \d|^([a-z.]{1,12} ?){0,2}\d\d?[- ]?(y|yr|years?|mo|months?)"
    r"(t=\w+| (treasury|bund|gilt|index))?$)"
    # Codes of FRED, Yahoo and Bloomberg
    r"|^((DGS|GS|DTB|DFII|MORTGAGE)\d\d?(MO|WK|US)?|TB\dMS|T\d+Y(\d+[YM]|IE|FF)|DFF|EFFR|FEDFUNDS"
    r"|D(AAA|BAA|PRIME)|BAML[CH]\dA\w+|IR\w+[MQ]156N|\^?(IRX|FVX|TNX|TYX)|G[A-Z]{3}\d\d? Index)$"
)


def squash(name: str) -> str:
    """Return a name without case, accents, punctuation, numbering or a unit in brackets.

    >>> squash("5. Adj. Close* (USD)")
    'adjclose'
    """
    bare = re.sub(r"^\d\. |(?<=\S)\s*[(\[]\D*[)\]]$", "", name)
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", bare.lower())))


def field_of(name: str) -> Field | None:
    if name.replace(" ", "") == "+/-%":
        return Field.OTHER
    if len(words := name.split()) > 5 and name.endswith("."):  # a tooltip, copied with its heading
        return _FIELDS.get(squash("".join(words[:2])), _FIELDS.get(squash(words[0])))
    return _FIELDS.get(squash(name))


def is_vague(name: str) -> bool:
    """Tell whether a field's name could be an asset's, as Value is also a style of portfolio."""
    return squash(name) in ("value", "level")


def could_be_ticker(name: str) -> bool:
    """Tell whether a name is written like a ticker. LOW, OPEN, NAV and VOL are all traded."""
    return len(name) <= 4 and name.isupper() and name.isalpha()


def split_field(name: str) -> tuple[Field, str] | None:
    """Return the field and the asset of a name that holds both.

    >>> [split_field(name)[1] for name in ("Adj Close BRK.B", "LOW.Open", "Close LOW")]
    ['BRK.B', 'LOW', 'LOW']
    """
    name = re.sub(r"^\('(.*)', '(.*)'\)$", r"\1 \2", name)
    if (coded := re.fullmatch(r"(.*\S)\((\w+)\)", name)) and coded[2] in _CODES:
        return _CODES[coded[2]], coded[1]
    found = []
    for gap in re.finditer(r"[ ._:/|-]+", name):
        left, right = name[: gap.start()], name[gap.end() :]
        for word, asset in ((left, right), (right, left)):
            if asset and not is_vague(word) and (field := field_of(word)) is not None:
                found.append((not could_be_ticker(word), len(word), field, asset))
    return max(found)[2:] if found and field_of(name) is None else None


def names_dates(name: str) -> bool:
    return squash(name) in _DATES.split() or squash(name).endswith(("date", "time"))


def names_rate(name: str) -> bool:
    """Tell whether a name is that of a yield, a spread or an interest rate.

    >>> [names_rate(name) for name in ("DGS10", "10 Yr", "Bund yield", "High Yield", "FX rate")]
    [True, True, True, False, False]
    >>> [names_rate(name) for name in ("DE10YT=RR", "Germany 10Y", "Treasury 7-10Y", "3M")]
    [True, True, False, False]
    """
    return bool(_RATE.search(name.replace("_", " ")))


def is_generic(name: str) -> bool:
    """Tell whether a column's name says nothing about which asset it holds."""
    is_field = field_of(name) is not None and not could_be_ticker(name)
    return is_field or bool(re.fullmatch(r"column \d+", name))
