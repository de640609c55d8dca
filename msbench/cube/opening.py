"""Opens stored cubes. Nothing here runs, or even imports, code that a cube names."""

import json
from pathlib import Path

import xarray as xr

from msbench.cube.attributes import FORMAT
from msbench.cube.growth import restore
from msbench.errors import InputError


def check_is_cube(path: Path) -> None:
    if not path.exists():
        raise InputError(f"there is no cube at {path}; `msbench run` makes one.")
    try:
        found = json.loads((path / "zarr.json").read_bytes())["attributes"]["msbench_format"]
        newer = found > FORMAT
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not an msbench cube.") from None
    if newer:
        raise InputError(
            f"{path} has cube format {found}, newer than this msbench reads ({FORMAT}); "
            "upgrade msbench."
        )


def open(path: str | Path) -> xr.Dataset:
    """Open a cube lazily."""
    path = Path(path).expanduser()
    restore(path)
    check_is_cube(path)
    try:
        cube = xr.open_zarr(path.absolute())
        # Selecting by a lazy coordinate fails, and so does `idxmax` over NumPy's own strings.
        coordinates = cube.coords.to_dataset().load(scheduler="synchronous").variables
        return cube.assign_coords(
            {
                name: (values.dims, values.to_numpy().astype(object))
                if values.dtype.kind == "T"
                else values
                for name, values in coordinates.items()
            }
        )
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is a damaged cube: {error}") from error
