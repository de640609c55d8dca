"""Times an algorithm alone: compiling and importing stop the clock, and the timeout with it."""

import builtins
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

from msbench._clock import meter

# A compiler or an import that hangs must still be stopped in the end.
_LONGEST_PAUSE = 900.0


class Stopwatch(event.Listener):
    """`announce` is told how many seconds remain whenever that changes; None means no limit."""

    def __init__(self, announce: Callable[[float | None], None]) -> None:
        self._announce = announce
        self._limit: float | None = None
        self._since = self._elapsed = 0.0
        self._charged: float | None = None
        self._pauses = 0

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Watch this process's compiler and imports.

        Python has no event for the end of an import, and a finder on `sys.meta_path` would have to
        stand in for every module's loader. A wrapper of `__import__` sees both ends simply.
        """
        plain_import = builtins.__import__

        def untimed_import(name: str, *args: Any, **kwargs: Any) -> Any:
            if name in sys.modules:
                return plain_import(name, *args, **kwargs)
            self.on_start(None)
            try:
                return plain_import(name, *args, **kwargs)
            finally:
                self.on_end(None)

        builtins.__import__ = untimed_import
        token = meter.set(self._charge)
        try:
            with event.install_listener("numba:compiler_lock", self):
                yield
        finally:
            builtins.__import__ = plain_import
            meter.reset(token)

    def time(self, call: Callable[[], Any], limit: float | None) -> tuple[Any, float]:
        """Return the result, and the seconds charged. The limit applies to the whole call."""
        self._limit, self._elapsed, self._charged = limit, 0.0, None
        self._resume()
        try:
            result = call()
            return result, self._reading() if self._charged is None else self._charged
        finally:
            self._limit = None
            if limit is not None:
                self._announce(None)

    def _reading(self) -> float:
        return self._elapsed + time.perf_counter() - self._since

    @contextmanager
    def _charge(self) -> Iterator[None]:
        before = (self._charged or 0.0) - self._reading()
        try:
            yield
        finally:
            self._charged = before + self._reading()

    def on_start(self, _: event.Event | None) -> None:
        self._pauses += 1
        if self._pauses == 1:
            self._elapsed = self._reading()
            if self._limit is not None:
                self._announce(self._limit - self._elapsed + _LONGEST_PAUSE)

    def on_end(self, _: event.Event | None) -> None:
        self._pauses -= 1
        if self._pauses == 0:
            self._resume()

    def _resume(self) -> None:
        if self._limit is not None:
            self._announce(self._limit - self._elapsed)
        self._since = time.perf_counter()
