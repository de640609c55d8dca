"""What became of a run."""

from enum import IntEnum


class Status(IntEnum):
    PENDING = 0
    OK = 1
    FAILED = 2
    TIMEOUT = 3
    CRASHED = 4
    SKIPPED = 5


FAILURES = (Status.FAILED, Status.TIMEOUT, Status.CRASHED)
