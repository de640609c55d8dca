"""Where a filter stands, so that it can carry on from later rows without the earlier ones."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from msbench._arrays import Floats, Mask
from msbench._numerics.screen import STALE_RUN, stale_rows
from msbench.errors import InputError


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

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"expected": self.expected, "still": np.array(self.still)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, ArrayLike], start: Floats) -> Self:
        """Read a position back. Format 1 has none, and begins at `start`."""
        expected = np.array(arrays.get("expected", start), dtype=np.float64)
        still = int(np.asarray(arrays.get("still", 0)))
        proper = expected.shape == start.shape and np.isclose(expected.sum(), 1)
        if not (proper and expected.min() > 0 and 0 <= still <= STALE_RUN):
            raise InputError("the filter is damaged: its running state does not fit it.")
        return cls(expected, still)
