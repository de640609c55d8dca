"""A filter's running state, with which it can read later rows without the earlier ones."""

from typing import NamedTuple, Self

import numpy as np

from msbench._arrays import Floats, Mask
from msbench._numerics.screen import STALE_RUN, stale_rows
from msbench._numerics.shapes import Arrays, require

# The arrays that every saved filter has: its Markov chain, and its position.
CHAIN = {
    "start": (float, "states"),
    "transition": (float, "states states"),
    "expected": (float, "states"),
    "still": (int, ""),
}


class Position(NamedTuple):
    """The next row's state probabilities, and how many rows with no move come just before it."""

    expected: Floats
    still: int = 0

    def stale(self, returns: Floats) -> Mask:
        """Mark the stale ones among the next rows, each from the rows up to it."""
        if self.still:
            returns = np.vstack([np.zeros((self.still, returns.shape[1])), returns])
        return stale_rows(returns, hindsight=False)[self.still :]

    def after(self, returns: Floats, filtered: Floats, transition: Floats) -> Self:
        """Return the position once `returns` have given these `filtered` probabilities."""
        moved = np.flip(returns[-STALE_RUN:].any(axis=1))
        still = int(moved.argmax()) if moved.any() else self.still + len(moved)
        # Summed in the forward pass's order, so that two passes equal one bit for bit.
        expected = sum(filtered[-1, :, None] * transition, np.zeros(len(transition)))
        return type(self)(expected, min(still, STALE_RUN))


def read_position(arrays: Arrays, prefix: str = "") -> Position:
    """Check the values of the arrays in `CHAIN`, and return the position among them."""
    for name in ("start", "transition", "expected"):
        require(arrays[name].size and arrays[name].min() > 0, prefix + name, "is not positive")
        require(np.allclose(arrays[name].sum(axis=-1), 1), prefix + name, "does not sum to 1")
    require(0 <= arrays["still"] <= STALE_RUN, prefix + "still", "is out of range")
    return Position(arrays["expected"], int(arrays["still"]))
