"""Each state's sums of squares and products, kept up to date from the days that moved."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.blas import ssyrk

from msbench._arrays import Floats, Integers, Mask, Singles
from msbench.states.icc._kernels import gather

# Sums are float32. Start afresh once subtraction has left less than this share of one.
_LEAST_SHARE = 0.02
# Subtracting one state's sums from another's takes as long as adding this many days.
_DAYS_PER_SUBTRACTION = 10


class Scatter:
    """The weighted scatter of some days: `products`, less the outer product of `shift`.

    Only the lower triangle of `products` is kept. `diagonal` is the scatter's own, `mass` the sum
    of the days' weights, and `n_days` the number of unweighted days that would tell as much.
    Sums are taken about `origin`, which is zero unless that would lose precision.
    """

    def __init__(self, by_day: Singles, weights: Floats) -> None:
        n_days, n_assets = by_day.shape
        self._by_day, self._weights = by_day, weights
        self.members: Mask = np.zeros(n_days, dtype=bool)
        self.origin: Singles = np.zeros(n_assets, dtype=np.float32)
        self.products = np.zeros((n_assets, n_assets), dtype=np.float32)
        self.total: Floats = np.zeros(n_assets)
        self._peak: Floats = np.zeros(n_assets)

    def days_to_sum(self, members: Mask) -> int:
        """Return what `move_to` would cost."""
        return int(min(np.count_nonzero(members != self.members), np.count_nonzero(members)))

    def move_to(self, members: Mask) -> None:
        """Update the sums to cover exactly these days."""
        if self.days_to_sum(members) < np.count_nonzero(members):
            self._add(members & ~self.members, 1)
            self._add(self.members & ~members, -1)
        else:
            self._sum_afresh(members)
        self._settle(members)

    def take_rest(self, members: Mask, whole: "Scatter", others: Sequence["Scatter"]) -> None:
        """Become the whole sample less the other states, all of which are summed about zero."""
        products, self.total = whole.products, whole.total
        for other in others:
            products = np.subtract(products, other.products, out=self.products)
            self.total = self.total - other.total
        self.origin, self._peak = whole.origin, whole.products.diagonal().astype(np.float64)
        self._settle(members)

    def _settle(self, members: Mask) -> None:
        self.members = members
        weights = self._weights * members
        self.mass = float(weights.sum())
        self.n_days = self.mass**2 / float(weights @ weights)
        if (self.products.diagonal() - self.total**2 / self.mass < _LEAST_SHARE * self._peak).any():
            self.origin = (weights / self.mass).astype(np.float32) @ self._by_day
            self._sum_afresh(members)
        self.mean = self.origin + self.total / self.mass
        self.shift = self.total / np.sqrt(self.mass)
        self.diagonal = np.maximum(self.products.diagonal() - self.shift**2, 0)

    def _sum_afresh(self, members: Mask) -> None:
        self.total, self._peak = np.zeros((2, self.origin.size))
        self._add(members, 1, kept=0)

    def _add(self, days: Mask, sign: int, kept: int = 1) -> None:
        if days.any():
            rows, total = gather(self._by_day, np.flatnonzero(days), self._weights, self.origin)
            ssyrk(sign, rows.T, beta=kept, c=self.products.T, overwrite_c=True)
            self.total = self.total + sign * total
            self._peak = np.maximum(self._peak, self.products.diagonal())


class Scatters:
    """The scatters of all states. The costliest to update is found as the whole less the others."""

    def __init__(self, by_day: Singles, weights: Floats, n_states: int) -> None:
        self.states = [Scatter(by_day, weights) for _ in range(n_states)]
        self._whole = Scatter(by_day, weights)

    def move_to(self, path: Integers) -> list[bool]:
        """Follow a path whose states are numbered from 0; return which of them changed."""
        states = self.states[: path.max() + 1]
        members = [path == k for k in range(len(states))]
        work = [state.days_to_sum(days) for state, days in zip(states, members, strict=True)]
        last = int(np.argmax(work))
        others = states[:last] + states[last + 1 :]
        for k in np.flatnonzero(work):
            if k != last:
                states[k].move_to(members[k])

        known = self._whole.members.any()
        if known and others and work[last] > _DAYS_PER_SUBTRACTION * len(others) and _plain(others):
            states[last].take_rest(members[last], self._whole, others)
        elif work[last]:
            states[last].move_to(members[last])
        if not known and _plain(states):
            for state in states:
                self._whole.members |= state.members
                self._whole.products += state.products
                self._whole.total += state.total
        return [days > 0 for days in work]


def _plain(scatters: Sequence[Scatter]) -> bool:
    return not any(scatter.origin.any() for scatter in scatters)
