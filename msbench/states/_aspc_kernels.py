"""Giada-Marsili merging.

`cross[a, b]` is the sum of correlations between the days of clusters a and b. A cluster is known
by its first day, and the diagonal is -inf so that none pairs with itself. Writing a column is slow,
so a merge updates rows only: a single day's row is valid only for other single days, and a group's
row is valid for all clusters. Both orders merge all the way to one cluster. A row of `merges` gets
the pair, the gain, and the new cluster's size and sum of correlations.
"""

from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats, Integers, Singles
from msbench._jit import kernel

# Correlations are capped this far below 1, about float32's error, to keep likelihoods finite.
CLOSEST = 1e-6
# `_closest_single` packs a correlation into the high bits of an integer and the day into the low
# `_DAY_BITS`. Adding `_NOT_SINGLE` puts a merged day below all others.
_DAY_BITS, _NOT_SINGLE = 24, -(2**60)


class Clusters(NamedTuple):
    """The clusters so far. `groups[: n_groups[0]]` lists those of several days."""

    sizes: Floats
    sums: Floats
    likelihoods: Floats
    born: Integers  # merges made when it last changed; the number of days once it is absorbed
    tags: Integers  # minus the day while it is single, and then `_NOT_SINGLE`
    groups: Integers
    n_groups: Integers


@kernel(reorder=True)
def unit_rows(returns: Floats) -> Singles:
    """Return the days centred and scaled, so that their products are correlations; flat days, 0."""
    n_days, n_assets = returns.shape
    rows = np.empty(returns.shape, dtype=np.float32)
    for t in range(n_days):
        first = returns[t, 0]
        total = squares = 0.0
        for i in range(n_assets):
            total += returns[t, i] - first
        mean = first + total / n_assets
        for i in range(n_assets):
            squares += (returns[t, i] - mean) ** 2
        scale = 1 / np.sqrt(squares) if squares > 0 else 0.0
        for i in range(n_assets):
            rows[t, i] = (returns[t, i] - mean) * scale
    return rows


@kernel(inline=True)
def _likelihood(size: float, total: float) -> float:
    if total <= size:
        return 0.0
    correlation = min((total - size) / (size * size - size), 1 - CLOSEST)
    return -0.5 * (np.log(1 + (size - 1) * correlation) + (size - 1) * np.log(1 - correlation))


@kernel(inline=True)
def _falls_short(size: float, total: float, needed: float) -> bool:
    """Whether a bound on the likelihood, which takes no log and no division, is below `needed`.

    For y of 1 or more, log y lies between 2 (y - 1) / (y + 1) and (y - 1 / y) / 2.
    """
    own = max(total, size)
    rest = size * size - own
    bound = (own - size) * ((size * size - size + rest) * (own + size) - 4 * size * rest)
    return rest > 0 and bound < (needed - 1e-9) * 4 * size * rest * (own + size)


@kernel
def _closest_single(row: Singles, tags: Integers) -> int:
    """Return the first single day of highest correlation, or -1.

    The floats are mapped to integers of the same order, since only an integer maximum vectorises.
    """
    bits = row.view(np.int32)
    best = _NOT_SINGLE
    for day in range(len(tags)):
        in_order = bits[day] ^ ((bits[day] >> 31) & (2**31 - 1))
        best = max(best, (np.int64(in_order) << _DAY_BITS) + tags[day])
    day = -best & (2**_DAY_BITS - 1)
    return day if best > _NOT_SINGLE // 2 and row[day] > -np.inf else -1


@kernel
def _best_partner(cross: Singles, clusters: Clusters, a: int, since: int) -> tuple[int, float]:
    """Return a's best partner and the gain, among clusters that changed at `since` or later."""
    sizes, sums, likelihoods, born, tags, groups, n_groups = clusters
    # Among single days the gain rises with the correlation, so only the closest needs a log.
    partner, best = _closest_single(cross[a], tags) if since == 0 else -1, -np.inf
    if partner >= 0:
        best = _likelihood(sizes[a] + 1, sums[a] + 1 + 2 * np.float64(cross[a, partner]))
        if best == 0:
            partner = 0
            while tags[partner] == _NOT_SINGLE or partner == a:
                partner += 1
    for position in range(n_groups[0]):
        b = groups[position]
        if born[b] >= since and b != a:
            shared = cross[a, b] if sizes[a] > 1 else cross[b, a]
            total = sums[a] + sums[b] + 2 * np.float64(shared)
            if _falls_short(sizes[a] + sizes[b], total, best + likelihoods[b]):
                continue
            gain = _likelihood(sizes[a] + sizes[b], total) - likelihoods[b]
            if gain > best or (gain == best and b < partner):
                partner, best = b, gain
    return partner, best - likelihoods[a]


@kernel
def _merge(cross: Singles, clusters: Clusters, a: int, b: int, merges: Floats, step: int) -> None:
    """Absorb cluster b into a, where a < b, and record it."""
    sizes, sums, likelihoods, born, tags, groups, n_groups = clusters
    before = likelihoods[a] + likelihoods[b]
    sums[a] += sums[b] + 2 * np.float64(cross[a, b] if sizes[a] > 1 else cross[b, a])
    sizes[a] += sizes[b]
    likelihoods[a] = _likelihood(sizes[a], sums[a])
    born[a], born[b] = step + 1, len(cross)
    tags[a] = tags[b] = _NOT_SINGLE
    merges[step, 0], merges[step, 1], merges[step, 2] = a, b, likelihoods[a] - before
    merges[step, 3], merges[step, 4] = sizes[a], sums[a]

    kept, absorbed = cross[a], cross[b]
    for day in range(kept.size):
        kept[day] += absorbed[day]
    n_others = 0
    for position in range(n_groups[0]):
        other = groups[position]
        if other != a and other != b:
            kept[other] = cross[other, a] = cross[other, a] + cross[other, b]
            groups[n_others] = other
            n_others += 1
    groups[n_others], n_groups[0] = a, n_others + 1


@kernel
def merge_best_first(cross: Singles, clusters: Clusters, merges: Floats) -> None:
    """Always merge the best pair; of equal pairs, the one with the lowest numbers.

    Each cluster remembers its best partner as of its last search. A pair is covered by the later
    search of the two, and a remembered gain is refreshed only when it leads and is out of date.
    """
    n_days = len(cross)
    born = clusters.born
    partners = np.empty(n_days, dtype=np.int64)
    gains = np.empty(n_days)
    searched = np.zeros(n_days, dtype=np.int64)
    step = 0
    for a in range(n_days):
        partners[a], gains[a] = _best_partner(cross, clusters, a, step)
    while step < n_days - 1:
        a, best = 0, gains[0]
        for c in range(1, n_days):
            if gains[c] < best:
                continue
            if gains[c] > best or _pair(c, partners[c]) < _pair(a, partners[a]):
                a, best = c, gains[c]
        if born[partners[a]] <= searched[a]:
            a, b = _pair(a, partners[a])
            _merge(cross, clusters, a, b, merges, step)
            step += 1
            gains[b] = -np.inf
        partners[a], gains[a] = _best_partner(cross, clusters, a, np.int64(0))
        searched[a] = step


@kernel(inline=True)
def _pair(a: int, b: int) -> tuple[int, int]:
    return min(a, b), max(a, b)


@kernel
def merge_at_random(
    cross: Singles, clusters: Clusters, merges: Floats, rng: np.random.Generator
) -> None:
    """Merge a random cluster with its best partner: one that gains, for as long as any does."""
    n_days = len(cross)
    alive = np.arange(n_days)
    # A cluster that gained from nobody need only look at those that have changed since.
    since = np.zeros(n_days, dtype=np.int64)
    gaining = True
    for step in range(n_days - 1):
        n_alive = n_untried = n_days - step
        while True:
            gaining = gaining and n_untried > 0
            position = int(rng.random() * (n_untried if gaining else n_alive))
            a = alive[position]
            b, gain = _best_partner(cross, clusters, a, since[a] if gaining else 0)
            if gain > 0 or not gaining:
                break
            since[a] = step + 1
            n_untried -= 1
            alive[position], alive[n_untried] = alive[n_untried], a
        a, b = min(a, b), max(a, b)
        _merge(cross, clusters, a, b, merges, step)
        since[a] = 0
        position = 0
        while alive[position] != b:
            position += 1
        alive[position] = alive[n_alive - 1]


@kernel
def link(merges: Floats, n_merges: int) -> tuple[Floats, Integers]:
    """Return SciPy's linkage matrix, and each day's node in it after the first `n_merges`."""
    n_days = len(merges) + 1
    linkage = np.empty((n_days - 1, 4))
    nodes = np.arange(n_days)
    tops = np.arange(2 * n_days - 1)
    for step in range(n_days - 1):
        a, b = int(merges[step, 0]), int(merges[step, 1])
        linkage[step, 0], linkage[step, 1] = min(nodes[a], nodes[b]), max(nodes[a], nodes[b])
        linkage[step, 2], linkage[step, 3] = step + 1, merges[step, 3]
        nodes[a] = n_days + step
    for step in range(n_merges - 1, -1, -1):
        tops[int(linkage[step, 0])] = tops[int(linkage[step, 1])] = tops[n_days + step]
    return linkage, tops[:n_days]
