"""A saved model's file: NumPy arrays and a JSON header, with nothing that can run code."""

import json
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
FORMAT_VERSION = 3
_FORMATS = {"discover": "msbench-states", "risk": "msbench-risk"}
_MAX_BYTES = 1_000_000_000
_DAMAGE = (BadZipFile, zlib.error, EOFError, LookupError, RecursionError, TypeError, ValueError)

Arrays = Mapping[str, NDArray[Any]]


def model_path(given: PathName) -> Path:
    """Return the file that the user means, who may name its folder."""
    path = Path(given).expanduser()
    return path / MODEL_FILE if path.is_dir() else path


def save(
    path: Path, command: str, header: BaseModel, groups: Mapping[str, Arrays], **arrays: Any
) -> None:
    """Write `arrays` under their names, and those in `groups` as "group.name"."""
    written_by = f"msbench {msbench.__version__}"
    stamp = {"format": _FORMATS[command], "version": FORMAT_VERSION, "written_by": written_by}
    text = json.dumps(stamp | header.model_dump(mode="json"))
    arrays |= {f"{group}.{k}": v for group, part in groups.items() for k, v in part.items()}
    np.savez_compressed(path, allow_pickle=False, header=text, **arrays)


def group(arrays: Arrays, name: str) -> Arrays:
    prefix = f"{name}."
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


@contextmanager
def opened(path: Path, command: str) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Yield the header's fields and the arrays. A failure to make sense of them names the file."""
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
                raise InputError(f"it unpacks to more than the limit of {_MAX_BYTES // 10**9} GB.")
        with np.load(path, allow_pickle=False) as stored:
            arrays = dict(stored)
        header = json.loads(str(arrays["header"]))
        writer = {name: each for each, name in _FORMATS.items()}[header["format"]]
        if writer != command:
            raise InputError(f"it is a model of `msbench {writer}`, not of `msbench {command}`.")
        if (version := header["version"]) > FORMAT_VERSION:
            raise InputError(
                f"its format is version {version}, and this msbench reads up to "
                f"{FORMAT_VERSION}. Upgrade msbench."
            )
        yield header, arrays
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such file.") from None
    except _DAMAGE as error:
        raise InputError(
            f"{path} is not a model saved by `msbench {command}`, or it is damaged."
        ) from error
