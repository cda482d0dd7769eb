"""The folder that an export goes into: it appears whole or not at all, and replaces nothing but an earlier export."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tercet.errors import TercetError
from tercet.runs.atomic import write_text

RECORD = "export.json"


def refuse_if_taken(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise TercetError(f"{folder} is a file. Give --out a folder.")
    own = []
    with suppress(OSError, ValueError, KeyError, TypeError):
        own = [RECORD, *json.loads((folder / RECORD).read_text("utf-8"))["files"]]
    if other := next((name for name in _files(folder) if name not in own), None):
        raise TercetError(f"{folder} holds {other}, which is no part of an export. Give --out a new or empty folder.")
    if own and not overwrite:
        raise TercetError(f"{folder} already holds an export. Give another --out, or --overwrite to replace it.")


@contextmanager
def staged(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Give a scratch folder beside the target, and rename it into place if the block succeeds."""
    folder = folder.resolve()
    if folder == Path.cwd():  # a shell would be left in the folder that was renamed away
        raise TercetError("An export cannot take the place of the current folder. Give --out a folder inside it.")
    scratch, old = (folder.with_name(f".{folder.name}.{secrets.token_hex(4)}.{end}") for end in ("partial", "old"))
    created = [parent for parent in folder.parents if not parent.exists()]
    scratch.mkdir(parents=True)
    try:
        yield scratch
        refuse_if_taken(folder, overwrite)  # again, since minutes may have passed
        if folder.exists():
            folder.rename(old)
        scratch.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        for leftover in (scratch, old):
            shutil.rmtree(leftover, ignore_errors=True)
        for parent in created:
            with suppress(OSError):
                parent.rmdir()


def write_record(folder: Path, record: dict[str, Any]) -> None:
    write_text(folder / RECORD, json.dumps(record | {"files": list(_files(folder))}, indent=1))


def _files(folder: Path) -> Iterator[str]:
    return (path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())
