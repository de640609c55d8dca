"""The layout of a saved MarketHMM. Files in it must keep opening: add to it, never change it."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from msbench._numerics.shapes import Arrays, Shapes, read_arrays, require
from msbench.errors import InputError
from msbench.notes import Note
from msbench.risk.factor_garch import FactorGarch
from msbench.risk.volatility import GJR
from msbench.states._running import CHAIN, read_position
from msbench.states.market_hmm._filter import Emission, Filter
from msbench.states.market_hmm._forecast import StateMoments

FORMAT = 3

# The "assets" are those of the input's "columns" that the model uses.
_FILTER = CHAIN | {
    "members": (float, "states shown"),
    "centre": (float, "assets"),
    "spread": (float, "assets"),
    "means": (float, "states assets"),
    "diagonal": (float, "states assets"),
    "axes": (float, "states axes assets"),
    "gains": (float, "states axes"),
    "log_dets": (float, "states"),
    "dims": (int, ""),
    "dof": (float, ""),
    "floor": (float, ""),
    "portfolios": (float, "portfolios assets"),
    "loadings": (float, "portfolios assets"),
    "garch": (float, "4 series"),
    "variances": (float, "series"),
}
_MOMENTS = {
    "means": (float, "shown columns"),
    "loadings": (float, "shown columns factors"),
    "noise": (float, "shown columns"),
    "odds": (float, ""),
    "variances": (float, "forecasts"),
    "recent": (float, "recent recent"),
}
_FINDINGS = {
    "assets": (int, "assets"),
    "column_names": (str, "names"),
    "labels": (int, "days"),
    "evidence": (float, "counts"),
    "structure": (str, ""),
    "discrete": (bool, ""),
    "levels": (bool, ""),
    "converged": (bool, ""),
    "notes": (str, "notes"),
    "note_codes": (str, "notes"),
    "note_severities": (str, "notes"),
}


def pack(
    states: Filter, stress: Filter, moments: StateMoments, notes: list[Note], found: dict[str, Any]
) -> Arrays:
    found = found | {"notes": notes, "note_codes": [note.code for note in notes]}
    found["note_severities"] = [note.severity for note in notes]
    groups: list[tuple[str, Shapes, dict[str, Any]]] = [
        ("", _FILTER | _FINDINGS, _flat(states) | found),
        ("return_", _MOMENTS, moments._asdict() | {"variances": [*moments.variances, 0]}),
        ("stress_", _FILTER, _flat(stress)),
    ]
    return {"format": np.array(FORMAT)} | {
        prefix + name: np.array(values[name], dtype=kind)
        for prefix, shapes, values in groups
        for name, (kind, _) in shapes.items()
    }


def unpack(
    saved: Mapping[str, ArrayLike],
) -> tuple[Filter, Filter, StateMoments, list[Note], Arrays]:
    """Return the filters of states and of stress, the moments, the notes and the findings."""
    version = np.asarray(saved.get("format", 1)).tolist()
    if version not in range(1, FORMAT + 1):
        raise InputError(
            f"this model was saved in format {version}, and this msbench reads up to format "
            f"{FORMAT}. Upgrade msbench, or fit the model again."
        )
    n_notes = np.size(saved.get("notes", ()))
    uncoded = {"note_codes": np.full(n_notes, "saved"), "note_severities": np.full(n_notes, "info")}
    saved = {**uncoded, **(_from_format_1(saved) if version == 1 else saved)}
    for prefix in ("", "stress_") if version < 3 else ():
        saved[f"{prefix}members"] = np.eye(np.size(saved.get(f"{prefix}start", ())))
        saved[f"{prefix}floor"] = 0.0
    sizes: dict[str, int] = {}
    arrays = read_arrays(saved, _FILTER | _FINDINGS, sizes)
    moments: Any = read_arrays(saved, _MOMENTS, sizes, "return_")
    stress = read_arrays(saved, _FILTER, {"assets": sizes["assets"]}, "stress_")

    assets, n_columns = arrays["assets"], sizes["columns"]
    require(assets.size, "assets", "is empty")
    require(0 <= assets.min() <= assets.max() < n_columns, "assets", "points past the columns")
    require(sizes["names"] in (0, n_columns), "column_names", "does not name every column")
    require(sizes["forecasts"] == n_columns + 1, "return_variances", "does not cover every column")
    require(sizes["recent"] in (0, n_columns), "return_recent", "does not cover every column")
    require(moments["variances"].min() >= 0, "return_variances", "is negative")
    moments = StateMoments(**moments | {"variances": moments["variances"][:-1]})
    texts = (arrays[name].tolist() for name in ("note_codes", "note_severities", "notes"))
    return _filter(arrays, ""), _filter(stress, "stress_"), moments, [*map(Note, *texts)], arrays


def _flat(part: Filter) -> dict[str, Any]:
    emission = part.emission
    return vars(part) | vars(emission) | vars(emission.volatility) | part.position._asdict()


def _filter(arrays: Arrays, prefix: str) -> Filter:
    for name in ("spread", "dims", "dof"):
        require(arrays[name].min() > 0, prefix + name, "is not positive")
    for name in ("variances", "garch", "floor"):
        require(arrays[name].min(initial=0) >= 0, prefix + name, "is negative")
    require((arrays["members"].sum(axis=1) == 1).all(), prefix + "members", "does not sum to 1")
    garch, n_series = GJR(*arrays["garch"]), sum(arrays["portfolios"].shape)
    require(len(garch.level) == n_series, prefix + "garch", "does not fit the portfolios")
    require(garch.persistence.max() < 1, prefix + "garch", "has no long-run level")
    emission = _build(Emission, arrays, volatility=_build(FactorGarch, arrays))
    return _build(Filter, arrays, emission=emission, position=read_position(arrays, prefix))


def _build(kind: Any, arrays: Arrays, **parts: Any) -> Any:
    names = {field.name for field in fields(kind)} - parts.keys()
    return kind(**{name: arrays[name][()] for name in names}, **parts)


def _from_format_1(saved: Mapping[str, ArrayLike]) -> dict[str, Any]:
    """Format 1 has no GARCH model, and its levels of stress are its states, if of volatility."""
    for name in ("assets", "start", "structure", "return_means"):
        require(name in saved, name, "is missing")
    flat, structure = FactorGarch.flat(np.size(saved["assets"])), str(saved["structure"])
    arrays = {
        **vars(flat),
        "variances": flat.garch[0],
        "expected": saved["start"],
        "still": 0,
        "discrete": structure not in ("none", "market volatility"),
        "levels": structure == "market volatility",
        "return_odds": 0.0,
        "return_variances": np.zeros(np.atleast_1d(saved["return_means"]).shape[-1] + 1),
        "return_recent": np.empty((0, 0)),
        **saved,
    }
    stress = {name: arrays[name] for name in _FILTER if name in arrays}
    if "volatility" not in structure:
        by_state = [name for name in stress if _FILTER[name][1].startswith("states")]
        stress |= {name: np.atleast_1d(stress[name])[:1] for name in by_state}
        stress |= {"start": [1.0], "expected": [1.0], "transition": [[1.0]]}
    return arrays | {f"stress_{name}": array for name, array in stress.items()}
