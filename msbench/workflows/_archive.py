"""A saved model's file: NumPy arrays and a JSON header, with nothing that can run code."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

import msbench
from msbench.errors import InputError
from msbench.workflows._output import PathName

MODEL_FILE = "model.npz"
FORMAT_VERSION = 2
_FORMATS = {"discover": "msbench-states", "risk": "msbench-risk"}
_MAX_BYTES = 1_000_000_000

Arrays = Mapping[str, NDArray[Any]]


class Header(BaseModel):
    format: str
    version: int
    written_by: str = ""


def stamp(command: str) -> dict[str, Any]:
    """Return the fields of `Header` for a file that `command` writes now."""
    written_by = f"msbench {msbench.__version__}"
    return {"format": _FORMATS[command], "version": FORMAT_VERSION, "written_by": written_by}


def model_path(given: PathName) -> Path:
    """Return the file that the user means, who may name its folder."""
    path = Path(given).expanduser()
    return path / MODEL_FILE if path.is_dir() else path


def save(path: PathName, header: Header, groups: Mapping[str, Arrays], **arrays: Any) -> None:
    arrays |= {f"{group}.{k}": v for group, part in groups.items() for k, v in part.items()}
    with Path(path).open("wb") as file:
        text = np.array(header.model_dump_json())
        np.savez_compressed(file, allow_pickle=False, header=text, **arrays)


def group(arrays: Arrays, name: str) -> Arrays:
    prefix = f"{name}."
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


@contextmanager
def opened(path: PathName, command: str) -> Iterator[tuple[str, Arrays]]:
    """Yield the header's text and the arrays. A failure to make sense of them names the file."""
    try:
        with ZipFile(Path(path).expanduser()) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
                raise InputError(f"it unpacks to more than the limit of {_MAX_BYTES // 10**9} GB.")
        with np.load(Path(path).expanduser(), allow_pickle=False) as stored:
            arrays = dict(stored)
        header = Header.model_validate_json(text := str(arrays["header"]))
        writer = {name: each for each, name in _FORMATS.items()}[header.format]
        if writer != command:
            raise InputError(f"it is a model of `msbench {writer}`, not of `msbench {command}`.")
        if header.version > FORMAT_VERSION:
            raise InputError(
                f"its format is version {header.version}, and this msbench reads up to "
                f"{FORMAT_VERSION}. Upgrade msbench."
            )
        yield text, arrays
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such file.") from None
    except (BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a model saved by `msbench {command}`, or it is damaged."
        ) from error
