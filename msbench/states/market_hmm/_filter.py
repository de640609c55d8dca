"""A fitted hidden Markov model: all that is needed to give new days their states."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from msbench._arrays import Floats, Indices
from msbench._numerics.chains import forward, smooth
from msbench._numerics.student_t import squared_distances
from msbench.risk.factor_garch import FactorGarch
from msbench.states._running import Position
from msbench.states.market_hmm._constants import JUMP, SPARE_STAY, SPARE_VARIANCE
from msbench.states.market_hmm._kernels import clip_rows, densities

_LARGEST = 1e6  # deviations; squares of more could overflow


def standardise(returns: Floats, centre: Floats, spread: Floats) -> Floats:
    """Rescale the assets, and clip any that jumps far beyond the rest of its day."""
    days = np.subtract(returns, centre, order="C")
    days /= spread
    clip_rows(days, JUMP, _LARGEST)
    return days


@dataclass(frozen=True)
class Emission:
    """Each state's Student-t density in `dims` dimensions, the same form for every family.

    It applies to standardised returns, once `volatility` has rescaled them to long-run volatility.
    State k's precision is diag(diagonal[k]) + axes[k].T @ diag(gains[k]) @ axes[k].
    `floor` is added to each relative density, which limits what one day can say.
    """

    means: Floats
    diagonal: Floats
    axes: Floats
    gains: Floats
    log_dets: Floats
    dims: int
    dof: float
    volatility: FactorGarch
    floor: float = 0.0

    def density(self, steadied: Floats) -> Floats:
        """Return each day's density in each state, divided by that day's largest."""
        squared = squared_distances(steadied, self.means, self.diagonal, self.axes, self.gains)
        relative = densities(squared.T, self.log_dets, self.dims, self.dof).relative
        return np.add(relative.T, self.floor, order="C")

    def take(self, states: Indices) -> Self:
        by_state = ("means", "diagonal", "axes", "gains", "log_dets")
        return replace(self, **{name: getattr(self, name)[states] for name in by_state})


@dataclass(frozen=True)
class Filter:
    """A chain and its densities. `position` and `variances` are all it keeps of the rows read.

    `members` is 1 where a hidden state (row) belongs to a state (column). A state within which
    volatility drifts has a hidden state for each level of the drift.
    """

    centre: Floats
    spread: Floats
    start: Floats
    transition: Floats
    emission: Emission
    members: Floats
    position: Position
    variances: Floats

    @classmethod
    def of(
        cls,
        centre: Floats,
        spread: Floats,
        start: Floats,
        transition: Floats,
        emission: Emission,
        members: Floats,
    ) -> Self:
        """Return a filter that has read nothing."""
        variances = emission.volatility.garch[0]
        return cls(centre, spread, start, transition, emission, members, Position(start), variances)

    @property
    def between_states(self) -> Floats:
        """The probability of going from one state to another, on an average day."""
        within = self.members.T * self.start / (self.start @ self.members)[:, None]
        return within @ self.transition @ self.members

    def filtered(self, returns: Floats) -> Floats:
        return self.read(returns)[0]

    def smoothed(self, returns: Floats) -> Floats:
        hidden = smooth(self._density(returns)[0], self.transition, self.position.expected)
        return hidden @ self.members

    def read(self, returns: Floats) -> tuple[Floats, Self]:
        """Return the filtered probabilities, and the filter that carries on after them."""
        density, variances = self._density(returns)
        hidden = forward(density, self.transition, self.position.expected)[0]
        position = self.position.after(returns, hidden, self.transition)
        filtered = np.vecmat(hidden, self.members)
        return filtered, replace(self, position=position, variances=variances)

    def restarted(self) -> Self:
        variances = self.emission.volatility.garch[0]
        return replace(self, position=Position(self.start), variances=variances)

    def reordered(self, order: Indices) -> Self:
        return replace(self, members=self.members.take(order, axis=1))

    def with_spare_state(self, chance: float) -> Self:
        """Add a state twice as volatile as the last, which any day enters with this `chance`."""
        n_hidden, last = len(self.start), np.flatnonzero(self.members[:, -1])[-1]
        transition = np.full((n_hidden + 1, n_hidden + 1), chance)
        transition[:-1, :-1] = (1 - chance) * self.transition
        transition[-1] = np.append((1 - SPARE_STAY) * self.start, SPARE_STAY)
        emission = self.emission.take(np.append(np.arange(n_hidden), last))
        widening = np.append(np.ones(n_hidden), SPARE_VARIANCE)
        emission = replace(
            emission,
            diagonal=emission.diagonal / widening[:, None],
            gains=emission.gains / widening[:, None],
            log_dets=emission.log_dets + emission.dims * np.log(widening),
        )
        start, members = np.append((1 - chance) * self.start, chance), block_diag(self.members, 1)
        return self.of(self.centre, self.spread, start, transition, emission, members)

    def _density(self, returns: Floats) -> tuple[Floats, Floats]:
        days, stale = standardise(returns, self.centre, self.spread), self.position.stale(returns)
        steadied, variances = self.emission.volatility.steadied(days, self.variances, stale)
        density = self.emission.density(steadied)
        density[stale] = 1
        return density, variances
