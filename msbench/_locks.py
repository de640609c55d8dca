"""Keeps a second writer out of a cube or an output folder, on any file system.

`flock` alone will not do: some centres refuse it on compute nodes, while their login nodes grant it
for the same folder. So every writer holds a marker file, and `flock` as well where it can. A marker
never expires, as its holder may only be suspended. It is taken over when its holder is known to be
dead: by its process number on the same machine, and from any machine if its `flock` has been freed.
"""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLock, Timeout

from msbench.errors import InputError

# 524 is the kernel's own ENOTSUPP, which Python does not name.
_REFUSALS = {errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, 524}


@contextmanager
def locked(path: Path, *, timeout: float, busy: str) -> Iterator[None]:
    """Hold the lock at `path`, or after `timeout` seconds raise an InputError that says `busy`."""
    marker = SoftFileLock(f"{path}.holder", timeout=timeout)
    holder_has_flock = Path(f"{path}.flock")
    with ExitStack() as stack:
        try:
            has_flock = _take_flock(path, timeout, stack)
        except Timeout:
            raise InputError(busy) from None
        if has_flock and holder_has_flock.exists():
            holder_has_flock.unlink()
            marker.break_lock()
        try:
            stack.enter_context(marker)
        except Timeout:
            raise InputError(
                f"{busy} If none is running on any machine, delete {marker.lock_file}."
            ) from None
        stack.callback(holder_has_flock.unlink, missing_ok=True)
        if has_flock:
            holder_has_flock.touch()
        else:  # A dead holder's file would let others break this marker.
            holder_has_flock.unlink(missing_ok=True)
        yield


def _take_flock(path: Path, timeout: float, stack: ExitStack) -> bool:
    """Return whether the file system granted it."""
    try:
        stack.enter_context(FileLock(path, timeout=timeout, fallback_to_soft=False))
    except OSError as error:
        if error.errno not in _REFUSALS:
            raise
        return False
    return True
