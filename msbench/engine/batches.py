"""A study's batches as Dask tasks, for the dispatcher and for a plan's graph alike."""

import math
import operator
import pickle
import pkgutil
import uuid
from collections.abc import Callable, Iterable
from typing import Any

import dask.threaded
from dask.base import DaskMethodsMixin
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from msbench._arrays import Integers
from msbench.engine.roster import FINGERPRINT, Refused
from msbench.engine.study import Study

_LARGEST_INLINE_STUDY = 200_000


class Batches:
    """Makes the tasks of one pass over a study. `token` names them, and their warm children.

    A study with large files is a task of its own, `shared`, so that it is sent only once.
    """

    def __init__(self, study: Study) -> None:
        self.token = f"{study.name}-{uuid.uuid4().hex}"
        self._study: bytes | TaskRef = pickle.dumps(study)
        self.shared: Task | None = None
        if len(self._study) > _LARGEST_INLINE_STUDY:
            self.shared = Task((f"files-of-{self.token}", 0), bytes, self._study)
            self._study = self.shared.ref()

    def task(self, number: int, runs: Integers, budget: float) -> Task:
        """The task does `runs` in order, and returns early once `budget` seconds are spent."""
        # Dask shuts down a worker that cannot unpickle a function, so the task looks it up by name.
        function = Task(None, pkgutil.resolve_name, "msbench.engine.isolation.worker:run_batch")
        arguments = (self.token, FINGERPRINT, self._study, runs, budget)
        return Task((self.token, number), operator.call, function, *arguments)


class StudyGraph(DaskMethodsMixin, HighLevelGraph):
    """A Dask graph of independent batches, and a collection with `compute` and `visualize`.

    `compute` returns each batch's report, and writes no cube.
    """

    __dask_scheduler__ = staticmethod(dask.threaded.get)
    __dask_optimize__ = None

    def __init__(self, study: Study, batches: Iterable[Integers]) -> None:
        maker = Batches(study)
        tasks = [maker.task(number, runs, math.inf) for number, runs in enumerate(batches)]
        self._token, self._keys = maker.token, [task.key for task in tasks]
        tasks += [maker.shared] if maker.shared else []
        super().__init__({maker.token: {task.key: task for task in tasks}}, {maker.token: set()})

    def __dask_graph__(self) -> HighLevelGraph:
        return HighLevelGraph(self.layers, self.dependencies)

    def __dask_keys__(self) -> list[Any]:
        return self._keys

    def __dask_layers__(self) -> tuple[str]:
        return (self._token,)

    def __dask_tokenize__(self) -> str:
        return self._token

    def __dask_postcompute__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _gathered, ()


def _gathered(reports: list[Any]) -> Any:
    for report in reports:
        if report["refused"]:
            raise Refused(f"worker {report['worker']} is refused: {report['refused']}.")
    return list(reports)
