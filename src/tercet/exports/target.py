"""The folder that an export goes into: it appears whole or not at all, and replaces nothing but an earlier export."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tercet.errors import TercetError
from tercet.opened import refuse_if_read
from tercet.runs.atomic import replacing, write_text
from tercet.runs.output import refuse_folder

RECORD = "export.json"


def refuse_if_taken(folder: Path, overwrite: bool) -> None:
    """Refuse a folder that holds anything but an earlier export, or holds one that is not to be overwritten."""
    own = []
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((folder / RECORD).read_text("utf-8"))
        if {"int8", "tasks"} <= set(record):
            own = [RECORD, *record["files"]]
    refuse_if_read(folder / name for name in own)
    foreign = (folder / name for name in _files(folder) if name not in own)
    refuse_folder(folder, "an export", bool(own), foreign, overwrite)


@contextmanager
def staged(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Give a scratch folder beside the target, and rename it into place if the block succeeds."""
    folder = folder.resolve()
    if folder == Path.cwd():  # a shell would be left in the folder that was renamed away
        raise TercetError("An export cannot take the place of the current folder. Give --out a folder inside it.")
    with replacing(folder) as scratch:
        scratch.mkdir()
        yield scratch
        refuse_if_taken(folder, overwrite)  # again, since minutes may have passed


def write_record(folder: Path, record: dict[str, Any]) -> None:
    """Write the export's record, with the list of its files, by which a later export knows what it may replace."""
    write_text(folder / RECORD, json.dumps(record | {"files": list(_files(folder))}, indent=1))


def _files(folder: Path) -> Iterator[str]:
    """Less the caches that Python leaves beside an MLflow model's code, once that has run."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())
    return (path.as_posix() for path in paths if path.parent.name != "__pycache__")
