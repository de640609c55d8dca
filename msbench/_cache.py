"""What is kept between runs to save time. All of it can be deleted."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path


def cache_root() -> Path:
    return Path(os.environ.get("MSBENCH_CACHE") or user_cache_path("msbench"))


def remembered(name: str, key: str, make: Callable[[], str]) -> str:
    """Return the text that `make` returns, calling it only when the one-line `key` has changed."""
    file = cache_root() / name
    with suppress(OSError):
        stored, _, text = file.read_text("utf-8").partition("\n")
        if stored == key:
            return text
    text = make()
    with suppress(OSError):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        whole = file.with_suffix(f".{os.getpid()}")
        whole.write_text(f"{key}\n{text}", "utf-8")
        whole.replace(file)
    return text
