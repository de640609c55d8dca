"""Known states in real returns: planted by altering some days, or dated by a change of policy."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from msbench._arrays import Floats, Integers
from msbench._parameters import Count, Positive
from msbench._text import match_name
from msbench.data.market_model import MarkovChain, TrueModel
from msbench.data.markets.clustered_model import gamma_spells
from msbench.engine.task import Sample
from msbench.errors import InputError
from msbench.risk.market_risk import MarketRisk
from msbench.tasks._public import read_snapshot
from msbench.tasks.states.hosts import Dims, Names, host_returns, window
from msbench.tasks.states.market import StatesInput, TrueStates

Change = Literal["flip", "permute", "rotate", "means", "volatility", "eras"]
FirstAndLast = Annotated[list[date], Field(min_length=2, max_length=2)]
_MEAN_SPELL, _SPELL_SHAPE = 100, 3
_DOF = 6  # of the ceiling's Student-t densities
_BACKCAST_DAYS = 250


class _Host(NamedTuple):
    """A state's real returns, and the row of them that each day takes if it is in that state."""

    returns: Floats
    rows: Integers


def planted(
    rng: np.random.Generator,
    *,
    name: Names | None = None,
    path: Path | None = None,
    change: Change = "flip",
    size: Positive | None = None,
    dims: Dims = 10,
    days: Annotated[Count, Field(ge=_MEAN_SPELL)] = 2000,
    **reading: Any,
) -> Sample:
    """Real days in their real order, of which the second state's undergo a `change` of `size`."""
    history = host_returns(rng, name, path, dims, days + 1, reading)
    states = gamma_spells(2, _MEAN_SPELL, _SPELL_SHAPE, days, rng)
    if change == "eras":
        hosts = _eras(history, states, size or 1.0)
    else:
        hosts = (_Host(window(history, days, rng), np.arange(days)),) * 2
    first, second = (host.returns[host.rows] for host in hosts)
    mixing, shift = _alteration(change, size, second.std(axis=0), rng)
    returns = np.where(states[:, None], second @ mixing + shift, first)
    model = PlantedModel(MarkovChain.sticky(2, 1 - 1 / _MEAN_SPELL), hosts, mixing, shift)
    return Sample(StatesInput(np.ascontiguousarray(returns), 2), TrueStates(states, model))


def _eras(history: Floats, states: Integers, size: float) -> tuple[_Host, _Host]:
    """Give state 0 the earliest days and state 1 later ones. Each resumes where it left off."""
    if size > 1:
        raise InputError(f"size is a share of the widest gap between eras, up to 1, not {size:g}.")
    late = states.cumsum() - states
    early = np.arange(len(states)) - late
    start = early[-1] + 1 + round(size * (len(history) - len(states) - 1))
    return _Host(history[: early[-1] + 1], early), _Host(history[start:][: late[-1] + 1], late)


def _alteration(
    change: Change, size: float | None, deviations: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the matrix that multiplies a day of the second state, and the vector added to it.

    The assets come in a random order, so the first few are a random choice.
    """
    dims = len(deviations)
    mixing, shift = np.eye(dims), np.zeros(dims)
    if change == "flip":  # Flipping every asset would change no correlation.
        mixing[: _assets(size or max(dims // 3, 1), 1, dims - 1)] *= -1
    elif change == "permute":
        moved = _assets(size or dims, 2, dims)
        mixing[:moved] = np.roll(mixing[:moved], 1, axis=0)
    elif change == "rotate":
        if dims < 2:
            raise InputError("a rotation needs at least 2 assets.")
        angle, paired = np.radians(size or 30.0), dims - dims % 2
        turn = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        mixing[:paired, :paired] = np.kron(np.eye(dims // 2), turn)
        mixing *= deviations / deviations[:, None]
    elif change == "means":
        shift = (size or 0.25) * deviations * rng.choice([-1, 1], dims)
    elif change == "volatility":
        mixing *= size or 2.0
    return mixing, shift


def _assets(size: float, fewest: int, most: int) -> int:
    if size not in range(fewest, most + 1):
        raise InputError(f"this change takes {fewest} to {most} of these assets, not {size:g}.")
    return int(size)


@dataclass(frozen=True)
class PlantedModel(TrueModel):
    """Undoes each state's change, and judges the day by a forecast from the unaltered past."""

    hosts: tuple[_Host, _Host]
    mixing: Floats
    shift: Floats

    def log_density(self, returns: Floats) -> Floats:
        undone = returns, (returns - self.shift) @ np.linalg.inv(self.mixing)
        columns = [_log_density(*each) for each in zip(undone, self.hosts, strict=True)]
        return np.column_stack(columns) - [0, np.linalg.slogdet(self.mixing)[1]]


def _log_density(returns: Floats, host: _Host) -> Floats:
    # The first days have no past, so the forecaster first reads the early days backwards.
    blocks = MarketRisk().fit(host.returns[_BACKCAST_DAYS::-1]).forecasts(host.returns)
    covariances = np.concatenate(list(blocks))[host.rows[: len(returns)], 0]
    distances = np.vecdot(returns, np.linalg.solve(covariances, returns[..., None])[..., 0])
    misfit = (_DOF + returns.shape[1]) * np.log1p(distances / (_DOF - 2))
    return -(misfit + np.linalg.slogdet(covariances)[1]) / 2


def dated(
    rng: np.random.Generator,
    *,
    name: Path,
    assets: Annotated[list[str], Field(min_length=1)],
    period: FirstAndLast,
    spell: FirstAndLast,
) -> Sample:
    """Public returns of a `period`, unaltered, with the second state during the `spell`."""
    table = read_snapshot(name)
    table = table[[match_name(asset, list(table), "asset") for asset in assets]]
    # Nothing is cleaned: a pegged currency would be dropped as a stale price.
    returns = np.log1p(table.loc[slice(*map(pd.Timestamp, period))].dropna())
    states = returns.index.to_series().between(*map(pd.Timestamp, spell)).to_numpy(np.int64)
    if len(set(states)) < 2:
        raise InputError("the spell should cover some of the days with returns, but not all.")
    return Sample(StatesInput(np.ascontiguousarray(returns), 2), TrueStates(states))
