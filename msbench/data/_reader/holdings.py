"""The names that brokers, funds and spreadsheets give to the columns and lines of holdings."""

import re

from msbench.data._reader.blocks import TOTAL
from msbench.data._reader.fields import squash

# Each pattern matches a whole name as `squash` leaves it, with "%" spelt "pct". The first role that
# matches is the column's.
_COLUMNS = {
    "other": ".*(bench|active|chang|weighted|term|period|duration|maturity|horizon).*",
    "asset": "asset|symbol|ticker",
    "detail": "datadiscriminator|levelofdetail",
    "weight": ".*(weight|allocation|gewicht).*|wg?t|w|poids|peso|ponderation|anteil|权重|fraction"
    "|(pct|percent(age)?)(of)?(total)?(account|acct|portfolio|funds?|nav|netliq|(net)?assets"
    "|holdings|marketvalue|total)?|(portfolio|holding|position)(pct|percent(age)?)",
    "value": "(market|mkt|current|total|position|net)?val(ue)?(usd|eur|gbp|base|inbase)?|[cm]v|nmv"
    "|(markt|kurs)?wert|valeur|valor|市值",
    "side": "(position)?(side|direction|type)|position|longshort|longorshort|ls",
    "date": "(asof|report|holdings?|position|valuation|rebalance)?date|asof|datum|fecha|day|month",
    "account": "(client)?account(number|name|id|type)?",
    "currency": "currency(primary)?|ccy",
}
# Any text on a line may say that it is cash, but not in a column with a role: to Fidelity, the type
# "Cash" is a kind of account. A currency means cash only as the line's own name.
CASH = re.compile(
    r"(?i)(.*\b)?(cash([_ ][a-z]{3})?$|cash (&|and|coll|bal|eq|man|res)|money (market|mkt|fund)"
    r"|pending activity|trsy oblig|fdic|sweep|net other assets)|(spaxx|fdrxx|fcash|core)\*"
)
CURRENCY = re.compile(r"(?i)usd|eur|gbp|chf|jpy|cad|aud|u\.?s\.? dollars?|euro|pound sterling")
SUM = re.compile(rf"{TOTAL.pattern}|(account|positions|portfolio) total|total (in \w+|value)")
LONG, SHORT, ORDERS = ("long", "l", ""), ("short", "s"), ("sell", "sold")


def role_of(name: str) -> str:
    """Return what a column of holdings is, by its name alone.

    >>> [role_of(name) for name in ("% Of Account", "Mkt Val (Market Value)", "Gain/Loss %")]
    ['weight', 'value', '']
    """
    word = squash(name.replace("%", "pct"))
    return next((role for role, names in _COLUMNS.items() if re.fullmatch(names, word)), "")
