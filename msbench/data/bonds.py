"""A simulated market of corporate bonds, with the untidiness of a real table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from msbench._arrays import Floats

_TODAY = pd.Timestamp("2026-01-01")
_SECTORS = np.array(["Banks", "Energy", "Health", "Industry", "Retail", "Technology", "Utilities"])
_RATINGS = np.array(["AAA", "AA", "A", "BBB", "BB", "B"])
_RATING_SHARES = [0.03, 0.12, 0.3, 0.35, 0.13, 0.07]
_RATING_SPREADS = np.array([0.3, 0.5, 0.8, 1.3, 2.3, 3.6])
_BONDS_PER_ISSUER = 8


@dataclass(frozen=True)
class Bonds:
    """Simulated bonds.

    Attributes
    ----------
    table : DataFrame, bonds by features
        Numbers and categories, with some blanks.
    yields, fair_yields : ndarray of shape (rows,)
        The quoted yields in percent, and the yields before noise.
    """

    table: pd.DataFrame
    yields: Floats
    fair_yields: Floats


def simulate_bonds(
    rng: np.random.Generator,
    rows: int = 2000,
    irrelevant: int = 4,
    missing: float = 0.05,
    noise: float = 0.15,
) -> Bonds:
    """Draw bonds whose yield is a rate curve plus a spread by rating, sector, issuer and terms.

    Parameters
    ----------
    rng : numpy.random.Generator
        The source of all randomness.
    rows : int
        The number of bonds.
    irrelevant : int
        The number of columns that say nothing of the yield, numbers and categories in turn.
    missing : float
        The share of blank cells.
    noise : float
        The root mean square of the noise in the quotes, in percent. Small issues and wide spreads
        get more.

    Returns
    -------
    Bonds
        The features and the yields.
    """
    n_issuers = max(2, rows // _BONDS_PER_ISSUER)
    activity = rng.lognormal(0, 0.8, n_issuers)
    issuer = rng.choice(n_issuers, rows, p=activity / activity.sum())
    sector = rng.integers(len(_SECTORS), size=n_issuers)[issuer]
    rating = rng.choice(len(_RATINGS), n_issuers, p=_RATING_SHARES)[issuer]
    years = np.exp(rng.uniform(0, np.log(30), rows))
    size = rng.lognormal(0, 0.7, rows)
    is_callable = rng.random(rows) < 0.3

    credit = rng.normal(0, 0.15, len(_SECTORS))[sector] + rng.normal(0, 0.2, n_issuers)[issuer]
    # Strong credits pay more for longer terms; weak ones pay most for the next few years.
    slope = np.where(rating < 4, 0.2, -0.1)
    spread = _RATING_SPREADS[rating] * np.exp(credit) * (years / 7) ** slope
    rate = 4.8 - 1.3 * np.exp(-years / 8)
    fair = rate + spread * (1 + 0.15 * is_callable) - 0.08 * np.log(size)
    unevenness = np.sqrt(spread) / size
    quoted = fair + noise * unevenness / np.sqrt(np.mean(unevenness**2)) * rng.normal(size=rows)

    coupon = np.maximum(np.round(8 * (fair + rng.normal(-0.5, 1.2, rows))) / 8, 0.125)
    mean_rate = (rate + coupon) / 200  # leaves out the spread, which duration would give away
    columns = {
        "issuer": [f"Issuer {number}" for number in issuer],
        "sector": _SECTORS[sector],
        "rating": _RATINGS[rating],
        "maturity": _TODAY + pd.to_timedelta(np.round(365.25 * years), unit="D"),
        "coupon": coupon,
        "duration": np.round((1 - (1 + mean_rate) ** -years) / mean_rate, 2),
        "size": np.round(750 * size),
        "callable": np.where(is_callable, "yes", "no"),
    }
    # Streams of their own, so that the bonds stay the same when these two settings change.
    padding, blanks = rng.spawn(2)
    for j in range(irrelevant):
        values = padding.choice(list("ABCDEF"), rows) if j % 2 else padding.normal(size=rows)
        columns[f"other {j + 1}"] = values
    table = pd.DataFrame(columns)
    draws = blanks.random(table.shape[::-1]).T
    return Bonds(table.mask(draws < missing), quoted, fair)
