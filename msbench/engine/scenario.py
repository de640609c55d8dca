"""Scenario and cluster files as written: their keys and types. `resolve` checks the meaning."""

import os
import tomllib
from collections.abc import Mapping
from datetime import date, time
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator
from pydantic_core import ErrorDetails

from msbench._parameters import Count, Positive, Whole
from msbench.cube.attributes import SeedsVary
from msbench.engine.plugins.estimators import is_method
from msbench.engine.study import int_if_whole, map_leaves
from msbench.engine.task import Mode
from msbench.errors import InputError, unknown

MAX_BYTES = 10_000_000
_Seeds = Annotated[Count, BeforeValidator(int_if_whole)]


class _StrictTable(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    required: ClassVar[str]

    @classmethod
    def parse(cls, tables: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(_with_methods(dict(tables)))
        except ValidationError as error:
            # A misspelt key also shows up as a missing one; the spelling is the useful message.
            first = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
            raise InputError(cls._explain(first)) from None

    @classmethod
    def _explain(cls, detail: ErrorDetails) -> str:
        *parents, key = map(str, detail["loc"])
        name = ".".join([*parents, key]).replace("seeds.count", "seeds")
        if detail["type"] == "extra_forbidden":
            if not parents:
                return str(unknown("key", key, [f.alias or k for k, f in cls.model_fields.items()]))
            annotation: Any = cls.model_fields[parents[0]].annotation
            fields = (get_args(annotation) or [annotation])[-1].model_fields
            hint = f" Its own parameters go in `params = {{ {key} = ... }}`." * ("params" in fields)
            return f"{'.'.join(parents)}: {unknown('key', key, fields)}{hint}"
        if detail["type"] == "missing":
            return f"`{'.'.join([*parents, key])}` is missing; {cls.required}."
        wanted = {"dict_type": "be a table", "model_type": "be a table", "list_type": "be a [list]"}
        should = wanted.get(detail["type"], detail["msg"].removeprefix("Input should "))
        return f"{name} = {detail['input']!r}: it should {should}."


class AlgorithmTable(_StrictTable):
    method: Any = None
    params: dict[str, Any] = {}
    sweep: dict[str, list[Any]] = {}
    seeds: _Seeds | None = None
    tuned: dict[str, dict[str, dict[str, Any]]] = {}


class DatasetTable(_StrictTable):
    generator: Any = None
    params: dict[str, Any] = {}
    sweep: dict[str, list[Any]] = {}
    seeds_vary: SeedsVary | None = None


class MetricTable(_StrictTable):
    method: Any = None
    params: dict[str, Any] = {}
    better: Literal["higher", "lower", "neither"] | None = None
    bounds: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    long_name: str | None = None
    daily: bool = False


class EvaluationTable(_StrictTable):
    mode: Mode | None = None
    warm_up: _Seeds | None = None
    refit: _Seeds | None = None
    modes: list[Mode] | None = None
    horizons: list[_Seeds] | None = None


class SeedsTable(_StrictTable):
    start: Annotated[Whole, Field(lt=2**53), BeforeValidator(int_if_whole)] = 0
    count: _Seeds


class Scenario(_StrictTable):
    required = "a scenario needs `seeds` at the top, [data] or [datasets.NAME], and [algorithms]"

    task: str = "states"
    seeds: SeedsTable
    timeout: Positive | None = None
    store_labels: bool = False
    data: dict[str, Any] | None = None
    datasets: dict[str, DatasetTable] = {}
    grid: dict[str, list[Any]] = {}
    algorithms: dict[str, AlgorithmTable]
    metrics: dict[str, MetricTable] = {}
    evaluation: EvaluationTable = EvaluationTable()

    @field_validator("seeds", mode="before")
    @classmethod
    def _from_count(cls, seeds: Any) -> Any:
        return seeds if isinstance(seeds, dict) else {"count": seeds}


class ClusterFile(_StrictTable):
    required = 'a cluster file needs a line such as class = "dask_jobqueue:SLURMCluster"'

    address: str = Field(alias="class")
    options: dict[str, Any] = {}
    adapt: dict[str, Any] | None = None
    workers: Whole | None = None


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB; is it really a TOML file?")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8, as TOML requires.") from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes (single ones around "
            "a Windows path), decimals need a point, and each key or table may appear only once."
        ) from None


def _with_methods(value: Any, key: str = "") -> Any:
    """Like `_as_in_toml` on each leaf, but a method or generator may be any object."""
    if isinstance(value, dict) and key not in ("params", "sweep", "grid"):
        return {name: _with_methods(item, name) for name, item in value.items()}
    is_code = key in ("method", "generator") and is_method(value)
    if callable(value) and not is_code and key not in ("method", "generator"):
        raise InputError(f'`{key}` is code, which goes in a table: {{"{key}": {{"method": ...}}}}.')
    return value if is_code else map_leaves(_as_in_toml, value)


def _as_in_toml(value: Any) -> Any:
    """Convert a value of a dict scenario to one that the cube can store and later compare."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, range):
        return list(value)
    if not isinstance(value, str | int | float | date | time | None):
        raise InputError(
            f"a scenario holds numbers, text, lists and tables, not a {type(value).__name__}. Give "
            "data as a file's path, and bind other objects to the method with functools.partial."
        )
    return value
