"""The most memory that a stretch of this process's work takes."""

import ctypes
import math
import re
from contextlib import suppress
from pathlib import Path


def _kilobytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


class PeakMemory:
    """Measures resident memory from its creation on. Only Linux can, so elsewhere it gives NaN."""

    def __init__(self) -> None:
        self._start = math.nan
        # Freed memory that the allocator has kept could be used again unseen.
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
            self._start = _kilobytes("VmRSS")

    def megabytes(self) -> float:
        if math.isnan(self._start):
            return math.nan
        return max(0.0, _kilobytes("VmHWM") - self._start) * 1024 / 1e6
