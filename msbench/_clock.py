"""Marks which parts of a study's run are the method's own, and so count as its `seconds`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

# The engine sets this while it times runs.
meter: ContextVar[Callable[[], AbstractContextManager[None]]] = ContextVar(
    "meter", default=nullcontext
)


def charged() -> AbstractContextManager[None]:
    """Return a `with` block to put around each call of the method.

    A run that enters such blocks is charged only for the time inside them, nested ones once. A run
    that enters none is charged in full. Outside a study, the block does nothing.
    """
    return meter.get()()
