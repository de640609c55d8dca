"""A fitted model as a file: NumPy arrays and a JSON header, with nothing that can run code."""

import zlib
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal, Self
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
from pydantic import BaseModel

import msbench
from msbench import states
from msbench._text import count, some
from msbench.data.frequency import longest_step
from msbench.errors import InputError
from msbench.states.label_filter import LabelFilter, StateFilter
from msbench.workflows._output import PathName

FORMAT_VERSION = 1
_MAX_BYTES = 1_000_000_000
_FILTER_PREFIX = "filter."
_LEAST_COVERAGE = 0.8


class _Version(BaseModel):
    format: Literal["msbench-states"]
    version: int


class _Header(_Version):
    written_by: str
    method: str
    filter: Literal["market-hmm", "labels"]
    assets: list[str]
    periods_per_year: int
    usual_spells: list[float]
    fitted_to: date


@dataclass(frozen=True)
class SavedModel:
    """A filter, and the last uncleaned returns it was fitted on, which lead into later ones."""

    method: str
    state_filter: StateFilter
    lead_in: pd.DataFrame
    periods_per_year: int
    usual_spells: list[float]

    @property
    def fitted_to(self) -> pd.Timestamp:
        return self.lead_in.index[-1]

    def save(self, path: PathName) -> None:
        header = _Header(
            format="msbench-states",
            version=FORMAT_VERSION,
            written_by=f"msbench {msbench.__version__}",
            method=self.method,
            filter="labels" if isinstance(self.state_filter, LabelFilter) else "market-hmm",
            assets=list(self.lead_in.columns),
            periods_per_year=self.periods_per_year,
            usual_spells=self.usual_spells,
            fitted_to=self.fitted_to.date(),
        )
        arrays = {_FILTER_PREFIX + k: v for k, v in self.state_filter.to_arrays().items()}
        with Path(path).open("wb") as file:
            np.savez_compressed(
                file,
                allow_pickle=False,
                header=np.array(header.model_dump_json()),
                lead_in_dates=self.lead_in.index.to_numpy("datetime64[s]"),
                lead_in_returns=self.lead_in.to_numpy(),
                **arrays,
            )

    @classmethod
    def load(cls, path: PathName) -> Self:
        try:
            return cls._read(Path(path).expanduser())
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except FileNotFoundError:
            raise InputError(f"{path}: no such file.") from None
        except (BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} is not a model saved by `msbench discover`, or it is damaged."
            ) from error

    @classmethod
    def _read(cls, path: Path) -> Self:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
                raise InputError(f"it unpacks to more than the limit of {_MAX_BYTES // 10**9} GB.")
        with np.load(path, allow_pickle=False) as stored:
            arrays = dict(stored)
        text = str(arrays["header"])
        if (version := _Version.model_validate_json(text).version) > FORMAT_VERSION:
            raise InputError(
                f"its format is version {version}, and this msbench reads up to "
                f"{FORMAT_VERSION}. Upgrade msbench."
            )
        header = _Header.model_validate_json(text)
        kind = LabelFilter if header.filter == "labels" else states.MarketHMM
        state_filter = kind.from_arrays(
            {
                name.removeprefix(_FILTER_PREFIX): array
                for name, array in arrays.items()
                if name.startswith(_FILTER_PREFIX)
            }
        )
        dates = pd.DatetimeIndex(arrays["lead_in_dates"], name="date")
        lead_in = pd.DataFrame(arrays["lead_in_returns"], dates, header.assets)
        trial = state_filter.filter_proba(lead_in.fillna(0.0))
        if trial.shape[1] != len(header.usual_spells) or not np.isfinite(trial).all():
            raise ValueError("the arrays do not make a filter")
        return cls(
            header.method, state_filter, lead_in, header.periods_per_year, header.usual_spells
        )

    def lead_into(self, returns: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
        """Return `returns` for the model's assets, after the saved rows that come before them."""
        assets = self.lead_in.columns
        missing = assets.difference(returns.columns, sort=False)
        if len(missing) > (1 - _LEAST_COVERAGE) * len(assets):
            raise InputError(
                f"the prices lack {len(missing):,} of the model's {count(len(assets), 'asset')}: "
                f"{some(missing)}. Fit a new model, or give the assets their earlier names."
            )
        if len(missing):
            notes.append(f"Not in the file, so filled from the market's move: {some(missing)}.")
        if len(unused := returns.columns.difference(assets, sort=False)):
            notes.append(f"Not in the model, so left out: {some(unused)}.")
        earlier = self.lead_in[self.lead_in.index < returns.index[0]]
        if (returns.index[0] - self.fitted_to).days > longest_step(365 / self.periods_per_year):
            notes.append(
                f"No rows from {self.fitted_to.date()}, where the fit ended, to "
                f"{returns.index[0].date()}, so the first states lean on old returns."
            )
        return pd.concat([earlier, returns.reindex(columns=assets)])
