"""Does the market jump between two states, or drift along the line through them?

A coordinate u runs from one state, at 0, to the other, at 1, and on beyond both. In both accounts u
is a drift plus a second part. With states, that part has two values. Without them it is a ladder of
smaller steps, with the same mean, variance and memory. So the accounts differ only in how abruptly
the market moves. Each one's likelihood is summed over all of its paths.
"""

from math import comb, exp, log, sqrt
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from msbench._arrays import Floats
from msbench._jit import kernel

GRID = np.linspace(-1, 2, 25)  # the values of u at which densities are computed
_DRIFT_STEPS = 12
# The ladder has enough steps for about 60 moves in all, or it would be a few states itself.
_LADDER_MOVES, _FEWEST_STEPS, _MOST_STEPS = 60, 5, 20
# The first strides of the search, in the coordinates of `Account.at`.
_STRIDES = np.array([1.2, 0.6, 0.5, 0.6, 0.15, 0.08])


class Chain(NamedTuple):
    """A Markov chain whose states are `values` of u."""

    values: Floats
    start: Floats
    transition: Floats

    @classmethod
    def urn(cls, n: int, up: float, down: float) -> Self:
        """Count how many of `n` independent switches are on, as in Ehrenfest's urn.

        The count is centred and scaled, so its mean, variance and memory are those of one switch.
        """
        share, on = up / (up + down), np.arange(n + 1)
        rows = [np.convolve(_binomial(k, 1 - down), _binomial(n - k, up)) for k in range(n + 1)]
        return cls(share + (on - n * share) / sqrt(n), _binomial(n, share), np.array(rows))


def _binomial(n: int, chance: float) -> Floats:
    return np.array([comb(n, k) * chance**k * (1 - chance) ** (n - k) for k in range(n + 1)])


# The drift is an urn too, in which at most one switch changes in a day.
_URN = Chain.urn(_DRIFT_STEPS, 0.5, 0.5)
_FALLS = np.diag(np.arange(1, _DRIFT_STEPS + 1) / _DRIFT_STEPS, -1)
_MOVES = _FALLS + np.flip(_FALLS) - np.eye(_DRIFT_STEPS + 1)


class Account(NamedTuple):
    """Two states at `low` and `low + step`, whose daily chances to switch are `up` and `down`."""

    drift: Chain
    up: float
    down: float
    step: float
    low: float

    @classmethod
    def at(cls, point: Floats) -> Self:
        """Return the account at a point whose coordinates may have any value."""
        pace, spread, odds, rate, step, middle = point
        moves = np.eye(len(_MOVES)) + expit(pace) * _MOVES
        drift = Chain(exp(spread) * (2 * _URN.values - 1), _URN.start, moves)
        up, down = expit(rate) * expit([odds, -odds])
        return cls(drift, up, down, step, middle - step / 2)

    def log_likelihood(self, table: Floats, n_steps: int) -> float:
        """Return the log likelihood if the way between the states is cut into `n_steps`."""
        ladder, drift = Chain.urn(n_steps, self.up, self.down), self.drift
        values = self.low + self.step * ladder.values[:, None] + drift.values
        places = np.interp(values, GRID, np.arange(len(GRID)) * (1 - 1e-9))
        start = np.outer(ladder.start, drift.start)
        return two_chains(table, places, ladder.transition, drift.transition, start)

    def chain(self) -> Chain:
        """Return the chain of states and drift together. Its first half is the lower state."""
        states, drift = Chain.urn(1, self.up, self.down), self.drift
        values = np.add.outer(self.low + self.step * states.values, drift.values).ravel()
        transition = np.kron(states.transition, drift.transition) + 1e-30
        start = np.outer(states.start, drift.start).ravel()
        return Chain(values.clip(GRID[0], GRID[-1]), start, transition)


class Verdict(NamedTuple):
    """The likeliest account with two states, and its lead in nats over the ladder."""

    account: Account
    log_likelihood: float
    lead: float
    switches: float


def verdict(table: Floats, level: float, up: float, down: float, retune_above: float) -> Verdict:
    """Compare the accounts, starting from these chances to switch.

    `table` has each day's density at each value of `GRID` over its largest, and `level` is the sum
    of the largest ones' logs. If the states lead by more than `retune_above`, the ladder gets
    parameters of its own, which it needs where neither account fits well.
    """
    start = np.array([-1.5, -1.9, np.log(up / down), logit(min(up + down, 0.95)), 1.0, 0.5])
    point, best = _ascend(table, 1, start, _STRIDES)
    account = Account.at(point)
    switches = 2 * len(table) * account.up * account.down / (account.up + account.down)
    n_steps = round(np.clip(_LADDER_MOVES / (switches + 1e-9), _FEWEST_STEPS, _MOST_STEPS))
    ladder = account.log_likelihood(table, n_steps)
    if best > ladder + retune_above:
        ladder = max(ladder, _ascend(table, _FEWEST_STEPS, point, _STRIDES / 2)[1])
        # The states keep their shares of the days, or they could turn into other, rarer states.
        best = _ascend(table, 1, point, _STRIDES / 2 * [1, 1, 0, 1, 1, 1])[1]
    return Verdict(account, best + level, best - ladder, switches)


def _ascend(table: Floats, n_steps: int, point: Floats, strides: Floats) -> tuple[Floats, float]:
    """Raise the likelihood along one coordinate at a time, and then again in shorter strides."""
    best = Account.at(point).log_likelihood(table, n_steps)
    for stride in (*np.diag(strides), *np.diag(strides / 2)):
        for move in (stride, -stride):
            before = best
            while (trial := Account.at(point + move).log_likelihood(table, n_steps)) > best + 0.1:
                point, best = point + move, trial
            if best > before:
                break
    return point, best


@kernel(reorder=True)
def two_chains(table: Floats, rows: Floats, first: Floats, second: Floats, start: Floats) -> float:
    """Return the log likelihood of two independent hidden chains.

    The `second` moves only between neighbouring states. Where they are in states k and j, a day's
    density is that day's row of `table`, interpolated at the position `rows[k, j]`.
    """
    n_first, n_second = rows.shape
    size = n_first * n_second
    below = rows.ravel().astype(np.uint64)
    beyond = rows.ravel() - below
    # The pairs of states lie end to end, with a zero on either side.
    stay, rise, fall = np.empty(size), np.zeros(size), np.zeros(size)
    for i in range(size):
        j = i % n_second
        stay[i] = second[j, j]
        rise[i] = second[j - 1, j] if j else 0.0
        fall[i] = second[j + 1, j] if j + 1 < n_second else 0.0
    expected, seen, moved = start.ravel().copy(), np.zeros(size + 2), np.empty(size)
    product, log_likelihood = 1.0, 0.0
    for t in range(len(table)):
        total = 0.0
        for i in range(size):
            low, high = table[t, below[i]], table[t, below[i] + np.uint64(1)]
            seen[i + 1] = (expected[i] + 1e-30) * (low + beyond[i] * (high - low))
            total += seen[i + 1]
        for i in range(size):
            moved[i] = rise[i] * seen[i] + stay[i] * seen[i + 1] + fall[i] * seen[i + 2]
            expected[i] = 0.0
        for k in range(n_first):
            for m in range(n_first):
                chance = first[k, m] / total
                source, target = np.uint64(k * n_second), np.uint64(m * n_second)
                for j in range(np.uint64(n_second)):
                    expected[target + j] += chance * moved[source + j]
        product *= total
        if product < 1e-150:
            product, log_likelihood = 1.0, log_likelihood + log(product)
    return log_likelihood + log(product)
