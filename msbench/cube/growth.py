"""Changes a cube's shape safely: build the new one beside it, then swap the two.

Axes stay sorted, so growth can move any cell. A kill leaves the old cube, the new one, or, between
the two renames, both under hidden names, which the next command puts right.
"""

import json
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from msbench._locks import locked
from msbench.cube.attributes import Attributes
from msbench.cube.layout import DESCRIPTIVE, PATHS, another_cube
from msbench.cube.status import BOOKKEEPING
from msbench.errors import InputError


def _beside(cube: Path, role: str) -> Path:
    cube = cube.resolve()
    return cube.with_name(f".{cube.name}.{role}")


@contextmanager
def sole_writer(cube: Path) -> Iterator[None]:
    """Hold the cube's lock, and finish any swap that was cut short."""
    busy = f"another msbench is writing to {cube}; wait for it, or {another_cube()}."
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(_beside(cube, "lock"), timeout=1, busy=busy))
        except PermissionError:
            raise InputError(f"{cube} is in a read-only folder; {another_cube()}.") from None
        _finish_swap(cube)
        yield


def restore(cube: Path) -> None:
    """Bring back a cube whose writer was killed in mid-swap."""
    if not cube.exists() and _beside(cube, "old").exists():
        with sole_writer(cube):
            pass


def _finish_swap(cube: Path) -> None:
    cube, old, new, trash = cube.resolve(), *(_beside(cube, r) for r in ("old", "new", "trash"))
    if old.exists():
        if new.exists():
            new.rename(cube)
        _keep_users_files(old, cube)
        old.rename(trash)
    for leftover in (new, trash):
        shutil.rmtree(leftover, ignore_errors=True)


def _keep_users_files(old: Path, cube: Path) -> None:
    """Move the user's own files to the new cube. Only metadata is read, in case of damage."""
    if not (old / "zarr.json").exists():
        return
    metadata = json.loads((old / "zarr.json").read_bytes())
    attributes = Attributes.read(metadata["attributes"])
    identity = attributes.identity
    records: list[Any] = [*identity.algorithms.values(), *identity.datasets.values()]
    ours = {
        *("zarr.json", "seed", "dataset", "algorithm", "date", "seconds", PATHS),
        *(*BOOKKEEPING, *DESCRIPTIVE, *attributes.scenario.grid, *identity.metrics),
        *(*identity.daily, *(name for record in records for name in record.swept)),
    }
    for entry in [entry for entry in old.iterdir() if entry.name not in ours]:
        # A variable that the user added has the old shape, and would stop the cube from opening.
        node = entry / "zarr.json"
        is_variable = node.exists() and json.loads(node.read_bytes())["node_type"] == "array"
        target = cube / "before-growth" / uuid.uuid4().hex[:8] if is_variable else cube
        target.mkdir(parents=True, exist_ok=True)
        entry.rename(target / entry.name)


def swap_in(path: Path, build: Callable[[Path], None]) -> None:
    """Replace the cube, if there is one, with what `build(folder)` makes. Needs `sole_writer`."""
    cube, new = path.resolve(), _beside(path, "new")
    try:
        build(new)
    except BaseException:
        shutil.rmtree(new, ignore_errors=True)
        raise
    if cube.exists():
        cube.rename(_beside(cube, "old"))
    new.rename(cube)
    _finish_swap(cube)
