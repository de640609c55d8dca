"""A task with no finance in it: guess the centre of a few numbers. It imports at once."""

import sys
import time
from pathlib import Path
from typing import Literal

import numpy as np

from msbench._clock import charged
from msbench._parameters import Count, Finite, NonNegative, Positive
from msbench.engine.plugins import build_estimator, is_estimator
from msbench.engine.task import Algorithm, Generator, Metric, NotApplicable, Sample, Task
from msbench.errors import InputError


def numbers(
    rng,
    *,
    size: Count = 5,
    spread: Positive = 1.0,
    shape: Literal["normal", "uniform"] = "normal",
    path: Path | None = None,
    first_day: str | None = None,
):
    centre = float(path.read_text()) if path else rng.normal()
    dates = first_day and np.datetime64(first_day) + np.arange(size)
    return Sample(centre + spread * getattr(rng, shape)(size=size), centre, dates)


def check(params):
    if params["size"] == 1 and params["shape"] == "uniform":
        raise InputError("one uniform number is too few.")


def mean(observed, rng, *, jitter: Finite = 0.1, pause: NonNegative = 0.0):
    if pause:
        time.sleep(pause)
    return observed + jitter * rng.normal()


def only_large(observed, rng):
    if len(observed) < 5:
        raise NotApplicable("too few numbers")
    return observed


def evaluate(fit, sample, evaluation, sees_truth):
    errors = np.full(len(sample.observed), np.nan)
    for row in range(evaluation.warm_up, len(errors) - evaluation.horizon + 1):
        past = Sample(sample.observed[:row], sample.truth)
        with charged():
            guess = fit(past if sees_truth else past.observed).mean()
        errors[row] = abs(guess - sample.observed[row + evaluation.horizon - 1])
    return {"error": np.nanmean(errors), "daily_error": errors}


def score(result, sample, seconds):
    if isinstance(result, dict):
        return result
    if np.shape(result) != sample.observed.shape:
        raise ValueError(f"wrong shape {np.shape(result)}")
    return {"error": abs(result.mean() - sample.truth), "first": result[0]}


def call_plugin(plugin, observed, rng, params):
    if is_estimator(plugin):
        return build_estimator(plugin, rng, params).fit(observed)
    return plugin(observed, rng, **params)


TASK = Task(
    name="toy",
    generators={"numbers": Generator(numbers, 1, check, keyed=("size", "spread", "shape", "path"))},
    algorithms={
        "mean": Algorithm(mean, 1, "The mean, with noise"),
        "only-large": Algorithm(only_large, 1, "Skips small samples"),
        "oracle": Algorithm(lambda s, rng: s.observed * 0 + s.truth, 1, "", sees_truth=True),
    },
    metrics={"error": Metric("Error", "lower"), "first": Metric("First value", "neither")},
    score=score,
    call_plugin=call_plugin,
    as_sample=lambda value, params: Sample(np.asarray(value), 0.0),
    label_path=lambda result: np.argsort(
        result["daily_error"] if isinstance(result, dict) else result
    ),
    true_path=lambda sample: np.argsort(sample.observed),
    daily={"daily_error": "Error of each day's guess"},
    modes=("hindsight", "live"),
    axes=("mode", "horizon"),
    evaluate=evaluate,
)
ADDRESS = "tests.engine.toy:TASK"

if __name__ == "__main__":
    from msbench.cli import main
    from msbench.tasks import TASKS

    TASKS["toy"] = ADDRESS
    main(sys.argv[1:])
