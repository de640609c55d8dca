"""Users' code: named as `file.py:name` or `module:name`, or given as an object.

The client finds it and settles its identity. It then travels with the study.
"""

from msbench.engine.plugins.estimators import build_estimator, is_estimator
from msbench.engine.plugins.finding import find_plugin, read_file
from msbench.engine.plugins.loading import contained, load_plugin
from msbench.engine.plugins.settings import Settings

__all__ = [
    "Settings",
    "build_estimator",
    "contained",
    "find_plugin",
    "is_estimator",
    "load_plugin",
    "read_file",
]
