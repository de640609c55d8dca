"""Turns an algorithm's result into what the cube stores: the task's scores, and users' metrics."""

import copy
import inspect
import math
import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache, partial
from numbers import Real
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from msbench.cube.layout import RESERVED
from msbench.cube.status import Status
from msbench.engine.plugins import contained
from msbench.engine.study import OwnMetric, Study, map_leaves
from msbench.engine.task import AT_LEAST_ZERO, Metric, NotApplicable, Sample, Task
from msbench.errors import InputError

PEAK_MEMORY = "peak_memory"
MEMORY = Metric("Peak memory of the algorithm (MB)", "lower", timing=True, bounds=AT_LEAST_ZERO)
_LONGEST_MESSAGE = 400
_ROUNDING = 1e-6
_FIRST_MADE_UP_DAY = np.datetime64("2000-01-03")
_MOST_MADE_UP_DAYS = 60_000  # Dates in nanoseconds end in 2262.


class Details(NamedTuple):
    """What a run returns beyond its declared scores. Dates are counts of nanoseconds.

    `numbers` are the method's own. `daily` arrays have a value for each of `days`. `paths` holds
    `labels`, and `truth` and `date` where known.
    """

    numbers: dict[str, float]
    daily: dict[str, NDArray[np.float32]]
    days: Any
    paths: dict[str, NDArray[np.integer]]

    @property
    def size(self) -> int:
        return sum(map(len, [*self.daily.values(), *self.paths.values()]))


class Outcome(NamedTuple):
    """What became of one run. `scores` follow the study's `score_names`.

    A run that is ok has a `reason` when a user's metric failed on it. With `any_seed`, its
    data are fixed and it drew from no generator that can be watched. `fixed_data` says that a
    plug-in generator was seen to draw no random number.
    """

    status: int  # A Status, which would be slower to send.
    reason: str = ""
    scores: list[float] | None = None
    details: Details | None = None
    any_seed: bool = False
    fixed_data: bool = False


def one_line(message: str) -> str:
    line = " ".join(message[:_LONGEST_MESSAGE].split())
    return "".join(c if c.isprintable() else "?" for c in line)


def is_variable_name(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[^\W_][\w-]{0,99}", name) is not None


def as_number(value: Any) -> float | None:
    """Return a Python or NumPy scalar as a float, and anything else as None."""
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    return float(value) if isinstance(value, Real) else None


class Wiring(NamedTuple):
    """The inputs that a metric takes by position and by name, and those it cannot do without."""

    positional: list[str]
    named: list[str]
    required: list[str]


def wiring(
    function: Callable[..., Any], params: Collection[str], inputs: Collection[str]
) -> Wiring:
    """Work out how to call a metric, or refuse one that cannot be called."""
    signature = inspect.signature(function)
    offered = ["truth", "result", *inputs]
    leading = [p.name for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    # If either of the first two parameters is named for another input, as in `f(result, returns)`
    # or `f(labels, truth)`, passing by position would be wrong, so all are passed by name.
    by_name = any(n in offered and offered.index(n) != at for at, n in enumerate(leading[:2]))
    positional = [] if by_name else offered[:2]
    later = list(signature.parameters)[len(positional) :]
    named = [name for name in later if name in offered and name not in {*params, *positional}]
    try:
        signature.bind(*positional, **dict.fromkeys([*named, *params]))
    except TypeError as error:
        raise InputError(
            f"a metric is called as f(truth, result), or with any of {', '.join(offered)} by name, "
            f"and with its `params`; but {error}."
        ) from None
    required = [name for name in named if signature.parameters[name].default is signature.empty]
    return Wiring(positional, named, required)


class _NoTruth:
    """Passed as the truth of unlabelled data. A metric that uses it gives NaN; others work."""

    was_used = False

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        self.was_used = True
        raise NotApplicable("this data has no truth")

    __getattr__ = __getitem__ = __len__ = __iter__ = __array__ = __eq__ = __ne__ = _refuse
    __add__ = __sub__ = __rsub__ = __mul__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


def _nanoseconds(dates: Any) -> NDArray[np.int64]:
    return np.asarray(dates, dtype="datetime64[ns]").view(np.int64)


@lru_cache(maxsize=8)
def _made_up_days(count: int) -> NDArray[np.int64]:
    if count > _MOST_MADE_UP_DAYS:
        return _nanoseconds(_FIRST_MADE_UP_DAY + np.arange(count).astype("timedelta64[m]"))
    return _nanoseconds(np.busday_offset(_FIRST_MADE_UP_DAY, np.arange(count)))


class Scorer:
    """`plugins` has users' metrics by label, and `local` turns a parameter's file into a path."""

    def __init__(
        self,
        study: Study,
        task: Task,
        plugins: Mapping[str, Callable[..., Any]],
        local: Callable[[Any], Any],
    ) -> None:
        self._study, self._task, self._local = study, task, local
        self._names = study.score_names
        self._declared, self._daily = set(task.metrics), {*task.daily, *study.own_daily}
        swept = {name for each in study.variants for name in each.swept}
        swept |= {name for each in study.datasets for name in each.swept}
        self._taken = RESERVED | swept | {*study.axes, *self._names, *study.own_daily}
        self._memory = [m.label for m in study.own_metrics if m.code.name == PEAK_MEMORY]
        self._own = []
        for metric in study.own_metrics:
            if metric.label not in self._memory:
                function: Any = plugins.get(metric.label) or task.metrics[metric.code.name].compute
                self._own.append((metric, function, wiring(function, metric.params, task.inputs)))
        self.measures_memory, self.has_plugins = bool(self._memory), bool(plugins)

    def outcome(
        self, result: Any, sample: Sample, costs: Mapping[str, float], *, catch: bool = True
    ) -> Outcome:
        """With `catch`, a user's metric that fails gives NaN and a reason instead of raising.

        `costs` are what the engine measured: `seconds`, and any peak memory and digest of the data.
        """
        scores = {**self._task.score(result, sample, costs["seconds"])}
        more = {} if self._declared.issuperset(scores) else self._undeclared(scores)
        scores |= costs
        if PEAK_MEMORY in costs:
            scores |= dict.fromkeys(self._memory, costs[PEAK_MEMORY])
        failures = []
        inputs = self._task.metric_inputs(result, sample) if self._own else {}
        for metric, function, wires in self._own:
            try:
                value = self._measure(metric, function, wires, inputs)
                if np.ndim(value):
                    more[f"daily_{metric.label}"] = days = np.full(len(inputs["rows"]), np.nan)
                    days[inputs["rows"]] = value
                scores[metric.label] = np.nanmean(value) if np.ndim(value) else value
            except (Exception, SystemExit) as error:
                if not catch:
                    raise
                scores[metric.label] = math.nan
                failures.append(f"metric {metric.label}: {type(error).__name__}: {error}")
        details = self._details(more, result, sample) if more or self._study.store_labels else None
        values = [float(scores.get(name, math.nan)) for name in self._names]
        reason = one_line("; ".join(failures)) if failures else ""
        return Outcome(int(Status.OK), reason, values, details)

    def _undeclared(self, scores: Mapping[str, Any]) -> dict[str, Any]:
        more = {name: value for name, value in scores.items() if name not in self._declared}
        for name in more:
            if name in self._taken or not is_variable_name(name):
                raise InputError(f"the cube cannot call the method's number {name!r}; rename it.")
        return more

    def _measure(
        self, metric: OwnMetric, function: Any, wires: Wiring, inputs: Mapping[str, Any]
    ) -> Any:
        """Return a number, or for a daily metric an array. NaN is no score, for either."""
        if any(inputs.get(name) is None for name in wires.required):
            return math.nan
        no_truth = _NoTruth()
        # Each gets its own copy, in case it sorts or scales in place.
        positional = [
            no_truth if inputs[n] is None else copy.deepcopy(inputs[n]) for n in wires.positional
        ]
        named = {n: copy.deepcopy(inputs[n]) for n in wires.named if inputs.get(n) is not None}
        call = partial(function, *positional, **named, **map_leaves(self._local, metric.params))
        try:
            value = contained(metric.code, call) if metric.code.is_plugin else call()
        except Exception as error:
            if no_truth.was_used or isinstance(error, NotApplicable):
                return math.nan
            raise
        if no_truth.was_used:
            return math.nan
        found: Any = np.asarray(value, dtype=np.float64) if metric.daily else as_number(value)
        if found is None:
            raise TypeError(f"it returned {type(value).__name__}, not a number")
        if metric.daily and found.shape != (n_rows := inputs["rows"].sum(),):
            raise ValueError(f"it returned the shape {found.shape}, for {n_rows:,} scored rows")
        low, high = metric.declared.bounds
        for number in np.extract((found < low - _ROUNDING) | (found > high + _ROUNDING), found):
            raise ValueError(f"it returned {number:g}, outside its bounds [{low:g}, {high:g}]")
        return found

    def _details(self, more: dict[str, Any], result: Any, sample: Sample) -> Details:
        task = self._task
        daily = {n: np.asarray(v, dtype=np.float32) for n, v in more.items() if n in self._daily}
        numbers = {name: float(value) for name, value in more.items() if name not in daily}
        days = None if sample.dates is None else _nanoseconds(sample.dates)
        paths: dict[str, Any] = {}
        if self._study.store_labels and task.label_path:
            paths["labels"] = np.asarray(task.label_path(result), dtype=np.int32)
            known = {"truth": task.true_path and task.true_path(sample), "date": days}
            paths |= {name: path for name, path in known.items() if path is not None}
        for name, values in daily.items():
            days = _made_up_days(len(values)) if days is None else days
            if values.shape != days.shape or (np.diff(days) <= 0).any():
                raise InputError(f"{name} needs one value for each row, on rising dates.")
        return Details(numbers, daily, days if daily else None, paths)
