"""Users' code: named as `file.py:name` or `module:name`, or given as an object.

The client finds and hashes it. It is then sent with the study, and loaded where it runs.
"""

from msbench.engine.plugins.estimators import build_estimator, is_estimator
from msbench.engine.plugins.finding import find_plugin
from msbench.engine.plugins.importer import contained
from msbench.engine.plugins.loading import load_plugin

__all__ = ["build_estimator", "contained", "find_plugin", "is_estimator", "load_plugin"]
