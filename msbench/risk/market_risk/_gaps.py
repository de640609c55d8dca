"""Completes rows in which some prices are missing, stale or in doubt.

All three are one problem: the asset has no sure price today, and its next return covers several
rows. Until then it is taken to move as the other assets imply. What its next return adds to those
moves is its surprise, which is spread over the rows that it covers. A huge surprise puts its price
in doubt, and if the next price undoes it, the two returns count as one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from msbench._arrays import Floats, Mask
from msbench._jit import kernel
from msbench._numerics.cholesky import factorise, solve
from msbench._numerics.screen import STALE_RUN

SEASONED = 10  # surprises of an asset before their size is known
_DECAY = 0.5 ** (1 / 30)
_DOUBTFUL = 6.0  # a surprise, in mean sizes; about four and a half deviations
# The log odds, before any evidence, that a return covers the missing ones before it, and against it
# covering a lone zero. Those of pandas' `pct_change` cover neither; those of filled prices, both.
_COVERS = 2.0
_REPLAYED = 16
TIGHT, LOOSE = range(2)
CEILING, WEIGHTS, DIAGONAL = range(3)

Assets = NDArray[Any]  # a record of these fields for each asset
_FIELDS = [
    ("waits", float),  # rows since its last sure price
    ("owed", float),  # the sum of the returns that were assumed for those rows
    ("doubted", float),  # the return that is in doubt, or zero
    ("last_span", float),  # the rows that its last return covered, or zero before the first
    ("prior", float),  # the log odds that its next return covers its gap, before the evidence
    ("evidence", float),  # the log likelihood ratio that its returns cover its gaps
    ("size", float),  # the mean size of its surprises
    ("recent", float),  # the same over the last few rows
    ("weight", float),  # the sum of the weights in that mean
    ("n_bridged", float),  # its returns that covered a gap
    ("bridged", float, _REPLAYED),  # the latest surprises of those, newest first
]
ASSET = np.dtype((np.record, _FIELDS))


@kernel
def expect(axes: Floats, terms: Floats, row: Floats, usable: Mask) -> Floats:
    """Return the mean of each value in a row, given the others. Those not usable take their means.

    The inverse covariance is diag(terms[CEILING]) + axes.T @ diag(terms[WEIGHTS]) @ axes. It is
    zero for an asset that is too new to be in it.
    """
    n, filled = len(row), np.zeros(len(row))
    missing, n_missing = np.empty(n, np.intp), 0
    for i in range(n):
        if usable[i]:
            filled[i] = row[i]
        elif terms[DIAGONAL, i] > 0:
            missing[n_missing], n_missing = i, n_missing + 1
    pulls = _pulls(axes, terms, filled)
    if n_missing:
        part, weighted = np.empty((n_missing, len(axes))), np.empty((n_missing, len(axes)))
        means = np.empty(n_missing)
        for m in range(n_missing):
            means[m] = -pulls[missing[m]]
            for k in range(len(axes)):
                part[m, k] = axes[k, missing[m]]
                weighted[m, k] = terms[WEIGHTS, k] * part[m, k]
        block = part @ weighted.T
        for m in range(n_missing):
            block[m, m] = terms[DIAGONAL, missing[m]]
        root = factorise(block)
        solve(root, means)
        for m in range(len(root)):
            filled[missing[m]] = means[m]
        pulls = _pulls(axes, terms, filled)
    for i in range(n):
        filled[i] = filled[i] - pulls[i] / terms[DIAGONAL, i] if terms[DIAGONAL, i] > 0 else 0
    return filled


@kernel
def _pulls(axes: Floats, terms: Floats, row: Floats) -> Floats:
    """Multiply a row by the inverse covariance."""
    scores = axes @ row
    for k in range(len(scores)):
        scores[k] *= terms[WEIGHTS, k]
    pulls = scores @ axes
    for i in range(len(row)):
        pulls[i] += terms[CEILING, i] * row[i]
    return pulls


@kernel
def complete(
    assets: Assets, axes: Floats, terms: Floats, given: Floats, drift: Floats, scales: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return each asset's expected return, its surprise, and the rows that the surprise covers.

    `drift` is what the row before foretold. `scales` multiplies the usual size of each surprise.
    Where there is no price, the surprise and the span are zero. One that is in doubt is capped.
    """
    n = len(given)
    sure, usable, row = np.empty(n, np.bool_), np.empty(n, np.bool_), np.empty(n)
    for i in range(n):
        asset = assets[i]
        if not abs(given[i]) > 0:
            lone = given[i] == 0 and asset.last_span == 1 and asset.waits < STALE_RUN - 1
            asset.prior = -_COVERS if lone else _COVERS
        alone = not _covers(asset)
        sure[i] = abs(given[i]) > 0 or (alone and asset.prior < 0)
        usable[i], row[i] = sure[i] and (alone or asset.waits == 0), given[i] - drift[i]
    # One wrong price makes its neighbours look wrong too. So the one that is also the largest move
    # is set aside first. In a crash, all but a few are believed at once.
    for left in range(2 + n // 16, -1, -1):
        expected, worst, largest = expect(axes, terms[TIGHT], row, usable), -1, 0.0
        for i in range(n):
            expected[i] += drift[i]
            asset = assets[i]
            if sure[i] and asset.weight >= SEASONED and asset.doubted == 0:
                size = abs(_surprise(asset, given[i], expected[i])) / _usual(asset, scales[i])
                blame = size * given[i] ** 2 * terms[LOOSE, DIAGONAL, i]
                if size > _DOUBTFUL and blame > largest:
                    worst, largest = i, blame
        if worst < 0 or left == 0:
            break
        sure[worst] = usable[worst] = False
    surprises, spans = np.zeros(n), np.zeros(n)
    for i in range(n):
        asset, moved = assets[i], abs(given[i]) > 0
        if moved and sure[i]:
            surprises[i], spans[i] = _settle(asset, given[i], expected[i], scales[i])
        else:
            if moved or sure[i]:
                whole = _surprise(asset, given[i], expected[i])
                cap = _DOUBTFUL * _usual(asset, scales[i]) if moved else np.inf
                surprises[i], spans[i] = min(max(whole, -cap), cap), 1
                asset.doubted = given[i]
            asset.waits += 1
            asset.owed += expected[i]
        if spans[i]:
            asset.weight = _DECAY * asset.weight + 1
            asset.size += (abs(surprises[i]) / scales[i] - asset.size) / asset.weight
            asset.recent += (abs(surprises[i]) / scales[i] - asset.recent) / 5
    return expected, surprises, spans


@kernel
def _usual(asset: Any, scale: float) -> float:
    return scale * max(asset.size, asset.recent)


@kernel
def _covers(asset: Any) -> bool:
    return asset.prior + asset.evidence > 0 or asset.doubted != 0


@kernel
def _surprise(asset: Any, given: float, expected: float) -> float:
    """Return what a return adds to its expected value, for one row."""
    if _covers(asset):
        return (given - expected - asset.owed) / np.sqrt(asset.waits + 1)
    return given - expected


@kernel
def _settle(asset: Any, given: float, expected: float, scale: float) -> tuple[float, float]:
    """End an asset's wait. Return its surprise for one row, and the rows that it covers."""
    span, doubted = asset.waits + 1, asset.doubted
    # Only an asset that also has returns of one row can show which kind the others are.
    if span > 1 and asset.last_span == 1 and doubted == 0 and asset.weight >= SEASONED:
        alone, covering = abs(given - expected), abs(given - expected - asset.owed)
        odds = (alone - covering / np.sqrt(span)) / asset.size - np.log(span) / 2
        asset.evidence = _DECAY * asset.evidence + min(max(odds, -2 * _COVERS), 2 * _COVERS)
    surprise = _surprise(asset, given + doubted, expected)
    # A large return is undone by compounding, not by adding.
    compounded = _surprise(asset, given + doubted + given * doubted, expected)
    surprise = compounded if abs(compounded) < abs(surprise) else surprise
    covered = span if _covers(asset) else 1.0
    moved_back = abs(given - expected) > _DOUBTFUL / 2 * scale * asset.size
    undone = moved_back and abs(surprise) * np.sqrt(span) < abs(doubted - asset.owed) / 4
    if doubted != 0 and not undone:
        surprise, covered = given - expected, 1.0
    elif span > 1 and asset.last_span == 0:
        surprise, covered = 0.0, 0.0  # Nothing says how long a late first return lasted.
    elif span > 1:
        for k in range(_REPLAYED - 1, 0, -1):
            asset.bridged[k] = asset.bridged[k - 1]
        asset.bridged[0], asset.n_bridged = surprise, min(asset.n_bridged + 1, _REPLAYED)
    asset.waits = asset.owed = asset.doubted = 0
    asset.last_span = span
    return surprise, covered


@kernel
def stand_in(asset: Any, row_number: int) -> float:
    """Return a surprise for a row that has no price, or NaN once the price is overdue.

    It is one from an earlier gap. Assets that are priced together replay theirs together, and so
    keep their correlation.
    """
    if asset.waits > 2 * asset.last_span + STALE_RUN or asset.weight == 0:
        return np.nan
    return asset.bridged[row_number % max(int(asset.n_bridged), 1)]
