"""Opens stored cubes. Nothing here runs, or even imports, code that a cube names."""

from pathlib import Path

import xarray as xr

from msbench.cube.growth import restore
from msbench.cube.store import check_is_cube
from msbench.errors import InputError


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
