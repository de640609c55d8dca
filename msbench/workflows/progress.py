"""How far a study has come, read without xarray so that it is quick to ask often."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from msbench._text import aligned
from msbench.cube.attributes import Attributes
from msbench.cube.reader import Reader, read_whole
from msbench.cube.status import FAILURES, Status


@dataclass(frozen=True)
class Progress:
    """`counts` has each algorithm's runs by status."""

    name: str
    counts: dict[str, list[int]]
    has_failures: bool

    @classmethod
    def of(cls, cube: str | Path) -> Self:
        return read_whole(cube, cls._read)

    @classmethod
    def _read(cls, reader: Reader) -> Self:
        root: Any = reader.root
        labels = root["algorithm"][...].ravel().tolist()
        status, dims = root["status"][...], root["status"].metadata.dimension_names
        runs = np.moveaxis(status, dims.index("algorithm"), 0) if "algorithm" in dims else [status]
        counts = {
            label: [int((own == code).sum()) for code in Status]
            for label, own in zip(labels, runs, strict=True)
        }
        failed = any(own[code] for own in counts.values() for code in FAILURES)
        # A run that is ok has a reason when a user's metric failed on it.
        unscored = "reason" in root and root["reason"][...][status == Status.OK].any()
        return cls(Attributes.read(root.attrs).name, counts, bool(failed or unscored))

    def __str__(self) -> str:
        totals = np.sum(list(self.counts.values()), axis=0)
        asked = totals.sum() - totals[Status.SKIPPED]
        done = asked - totals[Status.PENDING]
        share = done * 100 // asked if asked else 100
        header = ["algorithm", *(f" {code.name.lower()}" for code in Status)]
        rows = [[label, *map(str, own)] for label, own in self.counts.items()]
        table = aligned([header, *rows], left=1)
        return f"{self.name}: {done:,} of {asked:,} runs done ({share}%)\n\n{table}"
