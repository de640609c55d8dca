"""Several chains, run side by side in rounds until they agree."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msbench._progress import progress
from msbench.regression.sampler import Chain

# Threads meet this often, so that progress shows and an interrupt takes effect.
_SWEEPS_AT_A_TIME = 20
# Chains that share a mode differ in score by about 1.
_STUCK_BEHIND = 5.0


@dataclass(frozen=True)
class Round:
    """The latest draws of every chain, end to end, and what it has taken to reach them."""

    draws: dict[str, NDArray[Any]]
    n_sweeps: int
    n_restarts: int


class _Record:
    """The draws that one chain keeps in one round."""

    def __init__(self, chain: Chain, n_sweeps: int, n_draws: int) -> None:
        self._chain = chain
        last = chain.n_sweeps + n_sweeps
        self._kept = set(np.linspace(chain.n_sweeps + 1, last, n_draws).round().tolist())
        self._moments = np.zeros((2, len(chain.path)))
        self.draws: list[dict[str, Any]] = []

    def sweep(self) -> None:
        self._chain.sweep()
        if self._chain.n_sweeps in self._kept:
            self.draws.append(self._chain.snapshot())
            self._moments += self._chain.row_scores, self._chain.row_scores**2

    def score(self) -> float:
        """Estimate the log density of new rows, as WAIC does; the likelihood favours overfits."""
        mean, square = self._moments / len(self.draws)
        return float((mean - (square - mean**2) / 2).sum())


def rounds(
    chains: Sequence[Chain], n_sweeps: int, max_sweeps: int, n_draws: int, n_jobs: int, show: bool
) -> Iterator[Round]:
    """Yield the second half of the first `n_sweeps`, then of twice as many, up to `max_sweeps`.

    Before each further round, a chain that predicts clearly worse than the best restarts from it.
    """
    warm_up, length = n_sweeps - n_sweeps // 2, n_sweeps // 2
    starting, total, n_restarts = chains, n_sweeps, 0
    while True:
        title = "Sampling" if total == n_sweeps else "Running on until the chains agree"
        work = len(starting) * warm_up + len(chains) * length
        with progress(title, work, show=show) as advance, ThreadPoolExecutor(n_jobs) as pool:
            _sweep(starting, warm_up, pool, advance)
            records = [_Record(chain, length, min(n_draws, length)) for chain in chains]
            _sweep(records, length, pool, advance)
        draws = [draw for record in records for draw in record.draws]
        stacked = {name: np.array([draw[name] for draw in draws]) for name in draws[0]}
        yield Round(stacked, total, n_restarts)
        if 2 * total > max_sweeps:
            return
        length, total = total, 2 * total
        scores = np.array([record.score() for record in records])
        starting = list(compress(chains, scores < scores.max() - _STUCK_BEHIND))
        for chain in starting:
            chain.restart_from(chains[int(scores.argmax())])
        n_restarts += len(starting)


def _sweep(
    chains: Sequence[Chain | _Record],
    times: int,
    pool: ThreadPoolExecutor,
    advance: Callable[[int], None],
) -> None:
    def run(chain: Chain | _Record, sweeps: int) -> int:
        for _ in range(sweeps):
            chain.sweep()
        return sweeps

    for done in range(0, times, _SWEEPS_AT_A_TIME):
        advance(sum(pool.map(run, chains, repeat(min(_SWEEPS_AT_A_TIME, times - done)))))
