"""A cube's root attributes (docs/reference/cube.md). Fields are stored in this order.

A selection may have lost its attributes on the way through xarray; it reads as the defaults.
"""

import json
from collections.abc import Mapping
from numbers import Number
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from msbench.errors import InputError

FORMAT = 3
# What differs between seeds: the whole data, drawn independently; which part of the same data is
# used, or in what order; or nothing at all.
SeedsVary = Literal["data", "sample", "nothing"]
_NESTED = ("scenario", "versions", "identity", "earlier_versions", "merged_from", "axes")


class _Record(BaseModel):
    # Attributes that a user added are kept.
    model_config = ConfigDict(frozen=True, extra="allow")

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class DataIdentity(_Record):
    """`files` has the hash of each file that is a value of an axis.

    `params` leaves out those at a default that does not enter the random stream.
    """

    generator: str = ""
    version: int | str = 0
    params: dict[str, Any] = {}
    files: dict[str, str] = {}
    seeds_vary: SeedsVary = "data"
    entry: str = ""
    swept: dict[str, Any] = {}


class AlgorithmIdentity(_Record):
    """`added` is what `--add` was given, for an algorithm that came that way."""

    method: str
    version: int | str
    params: dict[str, Any]
    entry: str
    sees_truth: bool = False
    swept: dict[str, Any] = {}
    added: str = ""


class Identity(_Record):
    """What produced the results. Those of another identity are never mixed in.

    A study has either `data` or `datasets`. `metrics` has the version of each, which for a user's
    is a text. `daily` names the arrays along `date`.
    """

    task: str = ""
    data: DataIdentity = DataIdentity()
    datasets: dict[str, DataIdentity] = {}
    algorithms: dict[str, AlgorithmIdentity] = {}
    metrics: dict[str, int | str] = {}
    daily: list[str] = []
    evaluation: dict[str, Any] = {"mode": "hindsight"}

    @property
    def all_data(self) -> dict[str, DataIdentity]:
        """The data sets by label; that of `data` is empty."""
        return self.datasets or {"": self.data}

    @property
    def algorithm_names(self) -> list[str]:
        """Every name along `algorithm` that is this cube's. Tuning gives a sweep its entry's."""
        return [*self.algorithms, *(each.entry for each in self.algorithms.values())]

    def with_data(self, all_data: dict[str, DataIdentity]) -> Self:
        if "" in all_data:
            return self.replace(data=all_data[""])
        return self.replace(datasets=all_data)


class LatestAlgorithm(_Record):
    method: str
    params: dict[str, Any]
    seeds: int


class LatestScenario(_Record):
    """The scenario last run into the cube, which may cover only a part of it."""

    task: str = ""
    seeds: int = 0
    first_seed: int = 0
    timeout: float | None = None
    store_labels: bool = False
    data: dict[str, Any] = {}
    datasets: dict[str, dict[str, Any]] = {}
    evaluation: dict[str, Any] = {}
    grid: dict[str, list[Any]] = {}
    algorithms: dict[str, LatestAlgorithm] = {}


class Attributes(_Record):
    """`axes` repeats the coordinates, for when one is damaged; it has seeds as [start, stop]."""

    msbench_format: int = FORMAT
    task: str = ""
    name: str = ""
    source: str = ""
    headline: str = ""
    scenario: LatestScenario = LatestScenario()
    versions: dict[str, str] = {}
    identity: Identity = Identity()
    earlier_versions: list[dict[str, str]] = []
    merged_from: list[dict[str, Any]] = []
    axes: dict[str, list[Any]] = {}

    @field_validator(*_NESTED, mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        """NetCDF holds these as JSON."""
        return json.loads(value) if isinstance(value, str | bytes) else value

    @classmethod
    def read(cls, attrs: Mapping[Any, Any]) -> Self:
        """Return the `attrs` of a dataset or a Zarr group, checked."""
        try:
            return cls.model_validate(dict(attrs))
        except ValidationError as error:
            first = error.errors()[0]
            name = ".".join(map(str, first["loc"]))
            raise InputError(f"the cube's attribute {name} is damaged: {first['msg']}.") from None

    def as_stored(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class _AsJson:
    """Becomes JSON text when a NetCDF writer converts it to an array, as NetCDF cannot nest."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(json.dumps(self).encode())


class _JsonDict(_AsJson, dict[str, Any]):
    pass


class _JsonList(_AsJson, list[Any]):
    pass


# An opened cube has dicts as attributes, and xarray's own `to_netcdf` must write it. That method
# refuses any attribute that is not a text, a list or a number, and has no hook for converting one.
# So this one class is registered as a number, which gets it past that check to `__array__`.
Number.register(_JsonDict)


def portable(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
    """Return equal attributes that `to_netcdf` can write."""
    tables = {k: _JsonDict(v) for k, v in attrs.items() if isinstance(v, dict)}
    lists = {k: _JsonList(attrs[k]) for k in _NESTED if isinstance(attrs.get(k), list)}
    return {**attrs, **tables, **lists}
