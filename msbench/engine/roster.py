"""Tracks the cluster's workers, and refuses those whose code differs from the client's."""

import hashlib
import logging
import pkgutil
import sys
import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import msbench
from msbench.errors import InputError

if TYPE_CHECKING:  # The processes that do runs start sooner without it.
    from distributed import Client

_REFRESH_SECONDS = 1.0
_REMINDER_SECONDS = 60.0
# Workers start at about the same time, so after a refusal a usable one may be about to join.
_GRACE_SECONDS = 5.0

logger = logging.getLogger(__name__)


def _source_digest() -> str:
    files = sorted(Path(msbench.__file__).parent.rglob("*.py"))
    source = "\0".join(file.read_text(encoding="utf-8") for file in files)
    return hashlib.sha256(source.encode()).hexdigest()[:16]


FINGERPRINT = {
    "msbench": msbench.__version__,
    "msbench source": _source_digest(),
    "python": f"{sys.version_info.major}.{sys.version_info.minor}",
    **{name: version(name) for name in ("numpy", "scipy", "numba", "scikit-learn", "pandas")},
}


class Refused(InputError):
    """This worker cannot do the study as the client defined it."""


def vet(client: Mapping[str, object], worker: Mapping[str, object]) -> None:
    """Refuse a worker unless it has each of the client's versions.

    The roster asks this of workers as they join. Each batch asks again, as Dask may give one to a
    worker that the roster has yet to see. Loading a plug-in asks it of the libraries.
    """
    if differences := [
        f"its {name} is {worker.get(name)}, the client's is {value}"
        for name, value in client.items()
        if worker.get(name) != value
    ]:
        raise Refused("; ".join(differences))


class Roster:
    def __init__(self, client: "Client") -> None:
        self._client = client
        self._seen: set[str] = set()
        self._refused: dict[str, str] = {}
        self._refreshed = self._reminded = -_REMINDER_SECONDS
        self._last_refusal = 0.0
        self._present: dict[str, int] = {}

    @property
    def fit(self) -> list[str]:
        return [address for address in self._present if address not in self._refused]

    @property
    def any_refused(self) -> bool:
        return not self._refused.keys().isdisjoint(self._present)

    @property
    def threads(self) -> int:
        return sum(self._present[address] for address in self.fit)

    def refuse(self, address: str, why: str) -> None:
        if address not in self._refused:
            self._refused[address] = why = why.rstrip(".")
            self._last_refusal = time.monotonic()
            logger.warning("Worker %s is refused: %s.", address, why)

    def refresh(self, *, force: bool = False) -> None:
        now = time.monotonic()
        if not force and now - self._refreshed < _REFRESH_SECONDS:
            return
        self._refreshed = now
        self._present = self._client.nthreads()
        if new := sorted(self._present.keys() - self._seen):
            self._vet(new)
        if self.any_refused and not self.fit and now - self._last_refusal > _GRACE_SECONDS:
            why = self._refused[next(iter(self._present))]
            raise InputError(
                f"every worker was refused: {why}. Install the same code on the workers as here, "
                "restart them, and run this again; finished runs are kept."
            )
        if not self._present and now - self._reminded > _REMINDER_SECONDS:
            self._reminded = now
            logger.warning("Waiting for workers to join %s ...", self._client.scheduler.address)

    def _vet(self, addresses: list[str]) -> None:
        name = f"{__name__}:FINGERPRINT"
        answers = self._client.run(pkgutil.resolve_name, name, workers=addresses, on_error="return")
        for address, answer in answers.items():
            if isinstance(answer, ImportError):
                self.refuse(address, f"it cannot import msbench ({answer})")
            elif not isinstance(answer, dict):
                continue  # It was unreachable just now; ask again if it is still there.
            else:
                try:
                    vet(FINGERPRINT, answer)
                except Refused as refusal:
                    self.refuse(address, str(refusal))
            self._seen.add(address)
