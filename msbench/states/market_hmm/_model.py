"""A fitted hidden Markov model: all that is needed to give new days their states."""

from dataclasses import dataclass, replace

import numpy as np

from msbench._arrays import Floats, Indices
from msbench._numerics.chains import forward, smooth
from msbench.states._running import Position
from msbench.states.market_hmm._emission import Emission

_SPARE_STAY = 0.9
SPARE_VARIANCE = 4.0


@dataclass(frozen=True)
class Model:
    start: Floats
    transition: Floats
    emission: Emission

    def filtered(self, returns: Floats, position: Position) -> Floats:
        return forward(self._density(returns, position), self.transition, position.expected)[0]

    def smoothed(self, returns: Floats, position: Position) -> Floats:
        return smooth(self._density(returns, position), self.transition, position.expected)

    def _density(self, returns: Floats, position: Position) -> Floats:
        density = self.emission.density(returns)
        density[position.stale(returns)] = 1
        return density

    def reordered(self, order: Indices) -> "Model":
        transition = np.ascontiguousarray(self.transition[np.ix_(order, order)])
        return Model(self.start[order], transition, self.emission.take(order))

    def with_spare_state(self, chance: float) -> "Model":
        """Add a state twice as volatile as the last, which any day enters with this `chance`."""
        n_states = len(self.start)
        transition = np.full((n_states + 1, n_states + 1), chance)
        transition[:-1, :-1] = (1 - chance) * self.transition
        transition[-1] = np.append((1 - _SPARE_STAY) * self.start, _SPARE_STAY)
        emission = self.emission.take(np.append(np.arange(n_states), n_states - 1))
        widening = np.append(np.ones(n_states), SPARE_VARIANCE)
        emission = replace(
            emission,
            diagonal=emission.diagonal / widening[:, None],
            gains=emission.gains / widening[:, None],
            log_dets=emission.log_dets + emission.dims * np.log(widening),
        )
        return Model(np.append((1 - chance) * self.start, chance), transition, emission)
