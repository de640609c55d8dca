"""The density of a day in each state: one form that every kind of state reduces to."""

from dataclasses import dataclass, replace

import numpy as np

from msbench._arrays import Floats, Indices
from msbench._jit import kernel
from msbench._numerics.student_t import squared_distances
from msbench.states.market_hmm._chain_kernels import densities

_JUMP = 5.0
_LARGEST = 1e6


def limit_jumps(standardised: Floats) -> None:
    """Clip, in place, single assets that jump far beyond the rest of their day."""
    clip_rows(standardised, _JUMP, _LARGEST)


@dataclass(frozen=True)
class Emission:
    """Student-t densities of `dims` dimensions, over returns less `centre`, divided by `spread`.

    State k's precision is diag(diagonal[k]) + axes[k].T @ diag(gains[k]) @ axes[k].
    """

    centre: Floats
    spread: Floats
    means: Floats
    diagonal: Floats
    axes: Floats
    gains: Floats
    log_dets: Floats
    dims: int
    dof: float

    def density(self, returns: Floats) -> Floats:
        """Return each day's density in each state, over its largest. No later day enters."""
        days = np.ascontiguousarray((returns - self.centre) / self.spread)
        limit_jumps(days)
        squared = squared_distances(days, self.means, self.diagonal, self.axes, self.gains)
        return densities(squared, self.log_dets, self.dims, self.dof)[0]

    def take(self, states: Indices) -> "Emission":
        by_state = ("means", "diagonal", "axes", "gains", "log_dets")
        return replace(self, **{name: getattr(self, name)[states] for name in by_state})


@kernel(reorder=True)
def clip_rows(days: Floats, multiple: float, largest: float) -> None:
    """Limit each value to `multiple` times its day's mean size (at least 1), and to `largest`."""
    for t in range(len(days)):
        day, total = days[t], 0.0
        for i in range(len(day)):
            total += abs(day[i])
        limit = min(multiple * max(total / len(day), 1.0), largest)
        for i in range(len(day)):
            day[i] = min(max(day[i], -limit), limit)
