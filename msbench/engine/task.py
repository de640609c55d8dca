"""What a family of methods hands to the engine: how to generate, fit and score."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from msbench.cube.attributes import SeedsVary
from msbench.errors import InputError

Mode = Literal["hindsight", "live"]
AT_LEAST_ZERO = (0.0, math.inf)  # as the bounds of a metric


class NotInstalled(InputError):
    """An algorithm needs an optional package. A shipped scenario runs without that algorithm."""


class NotApplicable(Exception):
    """Raised by an algorithm that has no answer for this kind of data; the run is skipped."""


@dataclass(frozen=True)
class Sample:
    """One generated data set. Algorithms get `observed`; only metrics get `truth`.

    `dates` has the date of each row, where the data has a calendar. `known` is for a task that
    feeds its algorithms row by row: what else it may tell them of each row.
    """

    observed: Any
    truth: Any = None
    dates: NDArray[np.datetime64] | None = None
    known: Any = None


@dataclass(frozen=True)
class EvaluationScheme:
    """How one run is scored.

    In live mode, `warm_up` rows precede the first scored one, fits are `refit` apart, and a
    forecast covers the next `horizon` rows.
    """

    mode: Mode = "hindsight"
    warm_up: int = 500
    refit: int = 63
    horizon: int = 1

    @property
    def live(self) -> bool:
        return self.mode == "live"


@dataclass(frozen=True)
class Generator:
    """`make(rng, *, ...)` returns a Sample.

    Its keyword parameters, with their annotations and defaults, are what a scenario may set. One
    annotated `Path` or `Path | None` is a data file: the engine hashes it and sends it to workers.
    `check(params)` is given every parameter of a cell before any work starts, and raises
    InputError for a combination that cannot be generated. Raise `version` when results change.
    A parameter named `evaluation` is handed the run's EvaluationScheme.

    `seeds_vary` says how the data of two seeds differ, or is a function of the parameters that
    does. A parameter enters the random stream only where it differs from its default, so a new one
    changes no market. `keyed` lists those that always enter it, as they did in cube format 1.

    A file's parameter in `locate` may be a name, such as that of a public data set. The client
    asks its function for the file, and takes the value as a path if it gets None.
    """

    make: Callable[..., Sample]
    version: int
    check: Callable[[Mapping[str, Any]], object] | None = None
    seeds_vary: SeedsVary | Callable[[Mapping[str, Any]], SeedsVary] = "data"
    keyed: Collection[str] = ()
    locate: Mapping[str, Callable[[str], Path | None]] = field(default_factory=dict)


@dataclass(frozen=True)
class Algorithm:
    """`fit(observed, rng, **params)` returns a result for `Task.score`, leaving `observed` as is.

    A scenario may set the keyword parameters of `parameters` (an estimator class; by default,
    `fit` itself) apart from `random_state` and those in `fixed`. `fit` gets `fixed` and what the
    scenario set, and nothing else. With `sees_truth` it gets the whole Sample for `observed`.
    `requires` names optional modules, which are imported before the clock starts. Where the
    parameter named by `wraps` is the address of a plug-in, the run is that plug-in's, and
    `Task.call_plugin` gets this algorithm's parameters. `recorded(params)` returns the parameters
    as the cube records them, which is how a wrapper adds the version of the built-in that it runs.
    """

    fit: Callable[..., Any]
    version: int
    summary: str
    parameters: Callable[..., Any] | None = None
    fixed: Mapping[str, Any] = field(default_factory=dict)
    sees_truth: bool = False
    requires: tuple[str, ...] = ()
    wraps: str = ""
    recorded: Callable[[dict[str, Any]], dict[str, Any]] = dict

    def check_installed(self, name: str) -> None:
        for module in self.requires:
            if find_spec(package := module.partition(".")[0]) is None:
                raise NotInstalled(
                    f"{name} needs {package}; install msbench's `rivals` extra or, on a Python "
                    f"for which that leaves it out, {package} itself."
                )


@dataclass(frozen=True)
class Metric:
    """A score. `timing` marks one that depends on the clock, and so differs between runs.

    `bounds` are the least and the greatest value that it can take. With `compute`, a function like
    a user's metric, scenarios can ask for it with other parameters. A metric with daily values is
    their mean, or with `root_mean_square` the root of the mean of their squares.
    """

    long_name: str
    better: Literal["higher", "lower", "neither"]
    version: int = 1
    timing: bool = False
    bounds: tuple[float, float] = (-math.inf, math.inf)
    compute: Callable[..., float] | None = None
    root_mean_square: bool = False


def _truth_and_result(result: Any, sample: Sample) -> dict[str, Any]:
    return {"truth": sample.truth, "result": result}


@dataclass(frozen=True)
class Task:
    """A family. Its first metric is the headline one.

    `score(result, sample, seconds)` returns metrics by name; one left out is NaN. It raises for a
    malformed result. `call_plugin(plugin, observed, rng, params)` runs a user's function or
    estimator class. `as_sample(value, params)` wraps what a user's `generator(rng, **params)`
    returned. `label_path(result)` gives the integers stored when a scenario asks for labels,
    and `true_path(sample)` those stored beside them.

    A score named in `daily`, which gives its long name, is an array with a value for each row of
    the sample. Any other undeclared score is a number of the method's own, and becomes a metric.
    `metric_inputs(result, sample)` returns what users' metrics may ask for by name: `truth`,
    `result` and any of `inputs`. Its `rows` marks the rows of the sample that those cover, for a
    metric with daily values.

    The first of `modes` is the default. A live run is `evaluate(fit, sample, evaluation,
    sees_truth)`, where each call of `fit(observed)` runs the algorithm on the same random stream.
    Where a run does work of the task's own, put `msbench._clock.charged` around the method's calls.

    `axes` names the settings of EvaluationScheme that may be dimensions of the cube. A scenario
    lists their values under the plural, as in `horizons = [1, 5]`, and each run is handed one.
    `refit` is the default of that setting.
    """

    name: str
    generators: Mapping[str, Generator]
    algorithms: Mapping[str, Algorithm]
    metrics: Mapping[str, Metric]
    score: Callable[[Any, Sample, float], Mapping[str, Any]]
    call_plugin: Callable[[Any, Any, np.random.Generator, Mapping[str, Any]], Any]
    as_sample: Callable[[Any, Mapping[str, Any]], Sample]
    label_path: Callable[[Any], NDArray[np.integer]] | None = None
    true_path: Callable[[Sample], NDArray[np.integer] | None] | None = None
    daily: Mapping[str, str] = field(default_factory=dict)
    metric_inputs: Callable[[Any, Sample], Mapping[str, Any]] = _truth_and_result
    inputs: tuple[str, ...] = ()
    modes: tuple[Mode, ...] = ("hindsight",)
    axes: tuple[str, ...] = ()
    refit: int = EvaluationScheme.refit
    evaluate: Callable[[Callable[[Any], Any], Sample, EvaluationScheme, bool], Any] | None = None
