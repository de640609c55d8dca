"""What is kept between runs to save time. All of it can be deleted."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_root() -> Path:
    return Path(os.environ.get("MSBENCH_CACHE") or user_cache_path("msbench"))
