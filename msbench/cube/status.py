"""What became of a run, and the variables that record it."""

from enum import IntEnum


class Status(IntEnum):
    PENDING = 0
    OK = 1
    FAILED = 2
    TIMEOUT = 3
    CRASHED = 4
    SKIPPED = 5


FAILURES = (Status.FAILED, Status.TIMEOUT, Status.CRASHED)
# Each variable of codes, and the attribute that holds their texts.
LOOKUPS = {"reason": "messages", "processor": "models"}
DIGEST = "data_digest"
BOOKKEEPING = ("status", *LOOKUPS, "checksum", DIGEST)
