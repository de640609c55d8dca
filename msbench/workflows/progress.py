"""How far a study has come, read without xarray so that it is quick to ask often."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from msbench._tables import text_table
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
        cube: Any = reader.root
        if not _is_laid_out(cube):
            from msbench.analysis.runs import laid_out
            from msbench.cube.opening import dataset

            cube = laid_out(dataset(reader))
        labels, status = (np.asarray(cube[name]) for name in ("algorithm", "status"))
        counts = {
            str(label): [int((status[..., at] == code).sum()) for code in Status]
            for at, label in enumerate(labels)
        }
        failed = any(own[code] for own in counts.values() for code in FAILURES)
        # A run that is ok has a reason when a user's metric failed on it.
        unscored = "reason" in cube and (np.asarray(cube["reason"])[status == Status.OK] > 0).any()
        return cls(Attributes.read(cube.attrs).name, counts, bool(failed or unscored))

    def __str__(self) -> str:
        totals = np.sum(list(self.counts.values()), axis=0)
        asked = totals.sum() - totals[Status.SKIPPED]
        done = asked - totals[Status.PENDING]
        share = done * 100 // asked if asked else 100
        names = [code.name.lower() for code in Status]
        counts = pd.DataFrame.from_dict(self.counts, orient="index", columns=names)
        table = text_table(counts.rename_axis("algorithm"))
        return f"{self.name}: {done:,} of {asked:,} runs done ({share}%)\n\n{table}"


def _is_laid_out(root: Any) -> bool:
    """Tell a cube as a study writes it from a selection that xarray saved in another shape."""
    if not all(name in root for name in ("algorithm", "status", "reason")):
        return False
    dims, others = (root[name].metadata.dimension_names for name in ("status", "reason"))
    if not dims or dims != others or dims[-1] != "algorithm" or not root["status"].size:
        return False
    return len(set(root["algorithm"][...])) == root["algorithm"].size
