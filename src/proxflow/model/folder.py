"""A model on disk: `model.json` beside `arrays.npz`."""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from proxflow import __version__
from proxflow.data.chunks import Arrays
from proxflow.data.records import pack, unpack
from proxflow.errors import ProxflowError
from proxflow.model import format_1
from proxflow.model.description import Description
from proxflow.model.intervals import Errors
from proxflow.model.linear import Linear
from proxflow.model.reasons import Legend
from proxflow.ownership import ANY_CONTENT, Written

FORMAT_VERSION = 2
HEADER = "model.json"
ARRAYS = "arrays.npz"


@dataclass(frozen=True)
class Notes:
    """What a model may know beyond its predictions."""

    legend: Legend | None = None
    errors: Errors | None = None

    def is_sound(self, linear: Linear) -> bool:
        has_legend = self.legend is None or self.legend.is_sound(len(linear.features))
        return has_legend and (self.errors is None or self.errors.is_sound())


def write_folder(folder: Path, description: Description, linear: Linear, notes: Notes) -> None:
    _check_replaceable(folder)
    arrays = io.BytesIO()
    named: dict[str, Any] = {**pack(linear), **pack(notes)}
    np.savez(arrays, **named)
    header = {
        "format_version": FORMAT_VERSION,
        "written_by": f"proxflow {__version__}",
        "arrays_sha256": hashlib.sha256(arrays.getbuffer()).hexdigest(),
        **asdict(description),
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ARRAYS).write_bytes(arrays.getbuffer())
    (folder / HEADER).write_text(json.dumps(header, indent=2) + "\n", encoding="utf-8")


def _check_replaceable(folder: Path) -> None:
    """A model's header is its record: it names its writer, and the checksum of the arrays."""
    known: dict[str, list[str]] = {}
    with suppress(OSError, ValueError):
        match json.loads((folder / HEADER).read_bytes()):
            case {"written_by": str(by), "arrays_sha256": str(sha)} if by.startswith("proxflow "):
                known = {HEADER: [ANY_CONTENT], ARRAYS: [sha]}
    for name in (HEADER, ARRAYS):
        Written(folder, known).check_replaceable(name, "save the model in another folder")


def read_folder(folder: Path) -> tuple[Description, Linear, Notes]:
    """`folder` is a model's own, or the results folder that holds it."""
    folder = folder / "model" if (folder / "model" / HEADER).is_file() else folder
    if not (folder / HEADER).is_file():
        raise ProxflowError(
            f"{folder} is not a saved model: it has no {HEADER}.\n"
            "Give the folder results/<name>/model that a run wrote."
        )
    with _reading(folder / HEADER):
        header = json.loads((folder / HEADER).read_bytes())
        _check_version(folder, version := int(header["format_version"]))
        description, digest = (
            TypeAdapter(Description).validate_python(header),
            header["arrays_sha256"],
        )
    with _reading(folder / ARRAYS):
        arrays, schema = _read_arrays(folder / ARRAYS, digest), description.schema
        linear = format_1.migrate(arrays, schema) if version == 1 else unpack(Linear, arrays)
        notes = unpack(Notes, arrays)
        if not (linear.is_sound(schema) and notes.is_sound(linear)):
            raise _damaged(folder / ARRAYS)
    if not description.is_sound(outputs=len(linear.intercept)):
        raise _damaged(folder / HEADER)
    return description, linear, notes


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except ProxflowError:
        raise
    except OSError as error:
        raise ProxflowError(f"Cannot read {file}: {error.strerror or error}.") from None
    except Exception as error:  # json, zipfile and NumPy each have many ways to refuse bad bytes.
        raise _damaged(file) from error


def _check_version(folder: Path, version: int) -> None:
    if version not in (1, FORMAT_VERSION):
        raise ProxflowError(
            f"The model in {folder} has format version {version}, and proxflow {__version__} "
            f"reads versions up to {FORMAT_VERSION}.\nUpgrade proxflow, or train the model again."
        )


def _read_arrays(file: Path, digest: object) -> Arrays:
    content = file.read_bytes()
    if hashlib.sha256(content).hexdigest() != digest:
        raise _damaged(file)
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return dict(arrays)


def _damaged(file: Path) -> ProxflowError:
    return ProxflowError(
        f"{file} is damaged, or belongs to another model.\n"
        "Copy the model's whole folder again, or delete it and run its config again."
    )
