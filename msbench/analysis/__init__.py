"""Statistics over cubes. Importing this package registers the `ds.msbench` accessor."""

from msbench.analysis.accessor import CubeAccessor
from msbench.analysis.changes import Comparison, compare
from msbench.analysis.tables import format_table, write_table
from msbench.cube.opening import open

__all__ = ["Comparison", "CubeAccessor", "compare", "format_table", "open", "write_table"]
