"""The real returns that `planted` and `stateless` markets are made from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from msbench._arrays import Floats
from msbench._parameters import Count
from msbench.errors import InputError
from msbench.tasks._files import DataFile, clean_returns, sample_assets

Names = Path | Annotated[list[Path], Field(min_length=1)]
Dims = Count | Annotated[list[Count], Field(min_length=2, max_length=2)]


def host_returns(
    rng: np.random.Generator,
    name: Names | None,
    path: Path | None,
    dims: Dims,
    days: int,
    reading: Mapping[str, Any],
) -> Floats:
    """Return all the log returns, at least `days` rows, of some assets from one source.

    One of several names is drawn. A pair of `dims` is a range, capped at the source's assets.
    """
    if (name is None) == (path is None):
        raise InputError("give either `name`, for public data, or `path`, for a file of prices.")
    for option, value in reading.items() if name else ():
        if value is not None and option not in ("start", "end"):
            raise InputError(f"{option} applies to a file of prices, not to public data.")
    files: list[Any] = name if isinstance(name, list) else [name or path]
    source = DataFile.of(files[rng.integers(len(files))], reading)
    returns = clean_returns(source)
    returns = returns[returns.any(axis=1)]  # A holiday would belong to no state.
    if len(returns) < days:
        raise InputError(
            f"this needs {days:,} days, but {source.path.stem} has {len(returns):,}; lower `days`."
        )
    if isinstance(dims, list):
        fewest, most = sorted(dims)
        dims = int(rng.integers(fewest, max(min(most, returns.shape[1]), fewest) + 1))
    return rng.permutation(sample_assets(source, returns, dims, rng).to_numpy(), axis=1)


def window(history: Floats, days: int, rng: np.random.Generator) -> Floats:
    """Return a run of `days` rows, in which every asset moves."""
    rows = np.ascontiguousarray(history[rng.integers(len(history) - days + 1) :][:days])
    if not rows.std(axis=0).all():
        raise InputError(f"an asset stands still for {days:,} days; raise `days`, or leave it out.")
    return rows
