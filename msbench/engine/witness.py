"""What a run shows about its data and its random stream, so that neither is taken on trust."""

import math
import random
from dataclasses import is_dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from msbench.notes import warn


@lru_cache(maxsize=8)
def _weights(count: int) -> NDArray[np.float64]:
    return np.cos(np.arange(count))


def data_digest(data: Any) -> float:
    """Return a number that changes with any value in the data, or with their order.

    It is a weighted sum and not a hash, so that another processor's rounding barely moves it.
    """
    if not isinstance(data, np.ndarray):
        data = vars(data) if is_dataclass(data) else data
        if isinstance(data, dict | pd.DataFrame):
            data = tuple(part for _, part in data.items())
        if isinstance(data, tuple):
            parts = [(at, part) for at, part in enumerate(data, 1) if part is not None]
            return sum(math.sqrt(at) * data_digest(part) for at, part in parts)
    try:
        values = np.asarray(data, dtype=np.float64).ravel()
    except (TypeError, ValueError):  # Text counts by which entries are equal.
        values = pd.factorize(np.asarray(data, dtype=object).astype(str).ravel())[0] + 1.0
    if not math.isfinite(squares := values.dot(values)):
        values = np.nan_to_num(values, nan=0.3, posinf=0.5, neginf=0.7)
        squares = values.dot(values)
    size = math.sqrt(squares) or 1.0
    return float(values.dot(_weights(values.size))) / size + math.log(size)


def warn_unrepeatable(what: str, evidence: str) -> None:
    advice = "Draw all random numbers from `rng` or `random_state`."
    warn("not-repeatable", f"{what} is not repeatable: {evidence}. {advice}")


def _global_states() -> Any:
    legacy: Any = np.random.get_state()  # noqa: NPY002
    return legacy[1].tobytes(), legacy[2:], random.getstate()


class Draws:
    """Notices any use of the streams that it hands out, or of the global generators."""

    def __init__(self) -> None:
        self._used, self._globals = False, _global_states()

    def any(self) -> bool:
        self._used = self._used or self._globals != _global_states()
        return self._used

    def watched(self, rng: np.random.Generator) -> np.random.Generator:
        """Return the same stream, and take the global generators as they now are for unused."""
        self._globals, draws = _global_states(), self

        # Comparing the stream's state would miss draws from a copy, as in another process.
        class Watched(np.random.Generator):
            def __getattribute__(self, name: str) -> Any:
                found = super().__getattribute__(name)
                draws._used |= name != "__class__"
                return found

        return Watched(rng.bit_generator)
