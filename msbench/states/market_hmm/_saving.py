"""The layout of a saved MarketHMM. Files in it must keep opening: add to it, never change it."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from msbench.errors import InputError
from msbench.risk.factor_garch import FactorGarch
from msbench.risk.volatility import GJR
from msbench.states._running import Position
from msbench.states.market_hmm._filter import Emission, Filter
from msbench.states.market_hmm._forecast import Forecaster

FORMAT = 2

Arrays = dict[str, NDArray[Any]]

# Each array's type and dimensions; "assets" are the "columns" that the model uses.
_FILTER = {
    "centre": (float, "assets"),
    "spread": (float, "assets"),
    "start": (float, "states"),
    "transition": (float, "states states"),
    "means": (float, "states assets"),
    "diagonal": (float, "states assets"),
    "axes": (float, "states axes assets"),
    "gains": (float, "states axes"),
    "log_dets": (float, "states"),
    "dims": (int, ""),
    "dof": (float, ""),
    "portfolios": (float, "portfolios assets"),
    "loadings": (float, "portfolios assets"),
    "garch": (float, "parameters series"),
    "variances": (float, "series"),
    "expected": (float, "states"),
    "still": (int, ""),
}
_FORECASTER = {
    "means": (float, "states columns"),
    "loadings": (float, "states columns factors"),
    "noise": (float, "states columns"),
    "market": (float, "columns"),
    "garch": (float, "parameters forecasts"),
    "odds": (float, ""),
    "variances": (float, "forecasts"),
    "recent": (float, "recent recent"),
    "lead": (float, ""),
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
}
_LAYOUTS: dict[str, Mapping[str, tuple[type, str]]] = {
    "": _FILTER | _FINDINGS,
    "return_": _FORECASTER,
    "stress_": _FILTER,
}


def pack(
    states: Filter, stress: Filter, forecaster: Forecaster, findings: Mapping[str, Any]
) -> Arrays:
    values = {
        "": _flat(states) | dict(findings),
        "return_": vars(forecaster),
        "stress_": _flat(stress),
    }
    return {"format": np.array(FORMAT)} | {
        prefix + name: np.array(values[prefix][name], dtype=kind)
        for prefix, layout in _LAYOUTS.items()
        for name, (kind, _) in layout.items()
    }


def unpack(saved: Mapping[str, ArrayLike]) -> tuple[Filter, Filter, Forecaster, Arrays]:
    """Check saved arrays whole, since the kernels trust their shapes."""
    version = np.asarray(saved.get("format", 1)).tolist()
    if version not in (1, FORMAT):
        raise InputError(
            f"this model was saved in format {version}, and this msbench reads up to format "
            f"{FORMAT}. Upgrade msbench, or fit the model again."
        )
    saved = _from_format_1(saved) if version == 1 else saved
    sizes = {"parameters": 4}
    arrays, moments = _checked(saved, "", sizes), _checked(saved, "return_", sizes)
    stress = _checked(saved, "stress_", {"parameters": 4, "assets": sizes["assets"]})

    assets, n_columns = arrays["assets"], sizes["columns"]
    _require(assets.size, "assets", "is empty")
    _require(0 <= assets.min() <= assets.max() < n_columns, "assets", "points past the columns")
    _require(sizes["names"] in (0, n_columns), "column_names", "does not name every column")
    _require(sizes["recent"] in (0, n_columns), "return_recent", "does not cover every column")
    _require(sizes["forecasts"] == n_columns + 1, "return_garch", "does not cover every column")
    _require_variances(moments, "return_")
    forecaster = _build(Forecaster, moments)
    return _filter(arrays, ""), _filter(stress, "stress_"), forecaster, arrays


def _flat(part: Filter) -> dict[str, Any]:
    emission = part.emission
    return vars(part) | vars(emission) | vars(emission.volatility) | part.position.to_arrays()


def _filter(arrays: Arrays, prefix: str) -> Filter:
    for name in ("start", "transition", "spread", "dims", "dof"):
        _require(arrays[name].size and arrays[name].min() > 0, prefix + name, "is not positive")
    for name in ("start", "transition"):
        _require(np.allclose(arrays[name].sum(axis=-1), 1), prefix + name, "does not sum to 1")
    n_series = sum(arrays["portfolios"].shape)
    _require(len(arrays["variances"]) == n_series, prefix + "garch", "does not fit the portfolios")
    _require_variances(arrays, prefix)
    emission = _build(Emission, arrays, volatility=_build(FactorGarch, arrays))
    position = Position.from_arrays(arrays, arrays["start"])
    return _build(Filter, arrays, emission=emission, position=position)


def _build(kind: Any, arrays: Arrays, **parts: Any) -> Any:
    names = {field.name for field in fields(kind)} - parts.keys()
    return kind(**{name: arrays[name][()] for name in names}, **parts)


def _checked(saved: Mapping[str, ArrayLike], prefix: str, sizes: dict[str, int]) -> Arrays:
    arrays: Arrays = {}
    for name, (kind, dimensions) in _LAYOUTS[prefix].items():
        key = prefix + name
        _require(key in saved, key, "is missing")
        array = np.asarray(saved[key])
        _require(np.can_cast(array.dtype, kind, "same_kind"), key, f"holds {array.dtype} values")
        fits = array.ndim == len(dimensions.split()) and all(
            sizes.setdefault(dimension, size) == size
            for dimension, size in zip(dimensions.split(), array.shape, strict=True)
        )
        _require(fits, key, f"has shape {array.shape}, which does not fit the other arrays")
        arrays[name] = array.astype(kind, order="C")
        _require(kind is not float or np.isfinite(array).all(), key, "is not finite")
    return arrays


def _from_format_1(saved: Mapping[str, ArrayLike]) -> dict[str, Any]:
    """Format 1 has no model of clustering, and knows no levels of stress but its states."""
    for name in ("assets", "start", "structure", "return_means"):
        _require(name in saved, name, "is missing")
    flat, structure = FactorGarch.flat(np.size(saved["assets"])), str(saved["structure"])
    n_columns = np.atleast_1d(saved["return_means"]).shape[-1]
    arrays = {
        **vars(flat),
        "variances": flat.garch[0],
        "expected": saved["start"],
        "still": 0,
        "discrete": structure not in ("none", "market volatility"),
        "levels": structure == "market volatility",
        "return_garch": np.zeros((4, n_columns + 1)),
        "return_odds": 0.0,
        "return_market": np.zeros(n_columns),
        "return_variances": np.zeros(n_columns + 1),
        "return_recent": np.empty((0, 0)),
        "return_lead": 0.0,
        **saved,
    }
    stress = {name: arrays[name] for name in _FILTER if name in arrays}
    if "volatility" not in structure:
        by_state = [name for name in stress if _FILTER[name][1].startswith("states")]
        stress |= {name: np.atleast_1d(stress[name])[:1] for name in by_state}
        stress |= {"start": [1.0], "expected": [1.0], "transition": [[1.0]]}
    return arrays | {f"stress_{name}": array for name, array in stress.items()}


def _require_variances(arrays: Arrays, prefix: str) -> None:
    _require(arrays["variances"].min(initial=0) >= 0, prefix + "variances", "is negative")
    garch = GJR(*arrays["garch"])
    _require(np.min(garch, initial=0) >= 0, prefix + "garch", "is negative")
    _require(garch.persistence.max(initial=0) < 1, prefix + "garch", "has no long-run level")


def _require(holds: Any, name: str, fault: str) -> None:
    if not holds:
        raise InputError(f"this is not a saved MarketHMM, or it is damaged: {name!r} {fault}.")
