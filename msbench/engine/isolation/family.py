"""A child process together with the helpers that a plug-in starts from it."""

import os
import signal
import time
from contextlib import suppress
from functools import lru_cache

import psutil

_SECONDS_BETWEEN_SEARCHES = 0.2


@lru_cache(maxsize=1)
def _processes(period: float) -> set[int]:
    """List the machine's processes once in each period, for all of a worker's threads."""
    return set(psutil.pids())


def _period() -> float:
    return time.monotonic() // _SECONDS_BETWEEN_SEARCHES


class Family:
    """`leader` has just been started, in a session of its own."""

    def __init__(self, leader: int) -> None:
        self._leader = leader
        self._members = {leader: psutil.Process(leader)}
        self._examined = set(psutil.pids())
        self._searched = _period()

    def uses_more_than(self, limit: float) -> bool:
        if (period := _period()) > self._searched:
            self._searched = period
            self._search(_processes(period))
        # RSS is quick, but counts the pages that forks share once for each fork. PSS does not.
        return self._memory(exact=False) > limit and self._memory(exact=True) > limit

    def kill(self) -> None:
        self._search(set(psutil.pids()))
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._leader, signal.SIGKILL)
        for member in self._members.values():
            with suppress(psutil.Error):
                member.kill()

    def _search(self, present: set[int]) -> None:
        """Examine new processes only, as a shared machine may have thousands."""
        self._members = {pid: self._members[pid] for pid in self._members.keys() & present}
        for pid in sorted(present - self._examined):
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if os.getsid(pid) in self._members or process.ppid() in self._members:
                    self._members[pid] = process
        self._examined = present

    def _memory(self, *, exact: bool) -> int:
        total = 0
        for member in self._members.values():
            with suppress(psutil.Error):
                usage = member.memory_info()
                if exact:
                    with suppress(psutil.AccessDenied):  # macOS tells only a process itself.
                        usage = member.memory_full_info()
                total += getattr(usage, "pss", usage.rss)  # Only Linux shares out the pages.
        return total
