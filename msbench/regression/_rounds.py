"""Several chains, run side by side in rounds until they agree."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress
from threading import Event, Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msbench._arrays import Integers
from msbench._progress import progress
from msbench.regression._sweep_kernels import Draws
from msbench.regression.sampler import Chain

# Chains come back to Python this often, so that progress shows and an interrupt takes effect.
_SWEEPS_AT_A_TIME = 25
# A chain restarts if its `_score` trails the best by this much. Within one mode, it varies by 1.
_STUCK_BEHIND = 5.0


@dataclass(frozen=True)
class Round:
    """The latest draws of every chain, end to end, and what it has taken to reach them."""

    draws: dict[str, NDArray[Any]]
    n_sweeps: int
    n_restarts: int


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
        slots = np.full(length, -1)
        kept = np.linspace(0, length - 1, min(n_draws, length)).round().astype(int)
        slots[kept] = np.arange(len(kept))
        plans = [np.append(np.full(warm_up * (chain in starting), -1), slots) for chain in chains]
        with progress(title, sum(map(len, plans)), show=show) as advance:
            records = _run(chains, plans, n_jobs, advance)
        stacked = {
            name: np.concatenate([getattr(record, name) for record in records])
            for name in Draws._fields
            if name != "row_moments"
        }
        yield Round(stacked, total, n_restarts)
        if 2 * total > max_sweeps:
            return
        length, total = total, 2 * total
        scores = np.array([_score(record) for record in records])
        starting = list(compress(chains, scores < scores.max() - _STUCK_BEHIND))
        for chain in starting:
            chain.restart_from(chains[int(scores.argmax())])
        n_restarts += len(starting)


def _score(draws: Draws) -> float:
    """Estimate the log density of new rows, as WAIC does; the likelihood favours overfits."""
    mean, square = draws.row_moments / len(draws.path)
    return float((mean - (square - mean**2) / 2).sum())


def _run(
    chains: Sequence[Chain], plans: list[Integers], n_jobs: int, advance: Callable[[int], None]
) -> list[Draws]:
    """Take each chain through its plan, which is the slots of `Chain.record`."""
    stopped, reporting = Event(), Lock()

    def run(chain: Chain, plan: Integers) -> Draws:
        draws = chain.blank_draws(plan.max() + 1)
        for slots in np.split(plan, range(_SWEEPS_AT_A_TIME, len(plan), _SWEEPS_AT_A_TIME)):
            if stopped.is_set():
                break
            chain.record(slots, draws)
            with reporting:
                advance(len(slots))
        return draws

    with ThreadPoolExecutor(n_jobs) as pool:
        try:
            return list(pool.map(run, chains, plans))
        finally:
            stopped.set()
