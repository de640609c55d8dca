"""Carries out a study: lock the cube, plan, connect, grow, dispatch."""

import errno
import logging
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from distributed import Client

from msbench._progress import progress
from msbench.cube.growth import sole_writer
from msbench.engine.dispatch import Dispatcher
from msbench.engine.plan import Plan
from msbench.engine.recheck import Recheck
from msbench.engine.study import Study
from msbench.engine.writer import Writer, prepare
from msbench.errors import argument

logger = logging.getLogger(__name__)


def execute(
    study: Study,
    out: Path,
    cluster: AbstractContextManager[Client],
    *,
    retry: bool = False,
    rerun: Sequence[str] = (),
) -> float:
    """Do the study's missing runs, and return the seconds that workers spent on them.

    `cluster` is entered only if there are any.
    """
    writer = None

    def how_to_resume() -> str:
        discarded = rerun and writer is not None and writer.started
        again = f" without {argument('rerun')}" if discarded else ""
        return f"Finished runs are kept, and the same command continues{again}."

    try:
        with sole_writer(out):
            plan = Plan(study, out, retry=retry, rerun=rerun)
            logger.info("%s", plan)
            if not plan.n_todo:
                prepare(plan)
                return 0.0
            with _deferred_signals() as stopping, cluster as client:
                if plan.stored and (recheck := Recheck(plan, plan.stored)).runs:
                    logger.info("Redoing one stored run of each plug-in, to see that it holds.")
                    checker = Dispatcher(recheck.study, client, recheck, lambda _: None)
                    checker.run(recheck.rounds(), stopping)
                if stopping():
                    return 0.0
                writer = Writer(plan)
                with progress("Runs", plan.n_todo) as advance:
                    dispatcher = Dispatcher(study, client, writer, advance)
                    dispatcher.run(plan.rounds(), stopping)
                writer.finish()
            busy = min(1.0, dispatcher.busy_seconds / (dispatcher.offered_seconds or 1.0))
            logger.info(f"Wrote {plan.n_todo:,} runs to {out}; workers were {busy:.0%} busy.")
            return dispatcher.busy_seconds
    except (KeyboardInterrupt, SystemExit):
        logger.warning("Stopped. %s", how_to_resume())
        raise
    except ConnectionError as error:
        raise ConnectionError(f"{error}. {how_to_resume()}") from error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            f"cannot write {out}: the disk is full ({error.strerror}). Free some space. "
            + how_to_resume()
        ) from error


@contextmanager
def _deferred_signals() -> Iterator[Callable[[], bool]]:
    """Let Ctrl-C, SIGTERM and a hang-up wait until results are written and jobs are cancelled.

    A second signal acts at once, unless it is a hang-up: a dropped session sends several.
    """
    received: list[int] = []

    def stop(number: int) -> None:
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    def defer(number: int, _: object) -> None:
        if received and number != signal.SIGHUP:
            stop(number)
        received.append(number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup, the study goes on.
        numbers.append(signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    previous = {number: signal.signal(number, defer) for number in numbers}
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        stop(received[0])
