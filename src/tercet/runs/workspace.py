"""A run folder while it is being trained: its lock, its checkpoints, and the move that makes it a run."""

import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from tercet.errors import TercetError
from tercet.opened import claiming
from tercet.runs.atomic import holding, keep_access, remove, write_text
from tercet.runs.callbacks import LOG
from tercet.runs.output import refuse_folder, remember, retire
from tercet.runs.run import MANIFEST, ROWS, TOKENIZER, UNFINISHED, Arrays, Run, is_run, own_files, save_arrays

CARD = "README.md"
IDENTITY = "identity.json"  # the data and settings of an unfinished run
REPLACED = "replaced"  # the folder that holds an earlier run's manifest while that run is removed
# What training writes, and what later commands add to a run, beside the files that its manifest lists.
WRITTEN = (MANIFEST, TOKENIZER, ROWS, LOG, CARD, "tensorboard", "member-*.safetensors")
ADDED = ("report.html", "drift.html", "suspects.safetensors", "export.json")
EDITABLE = (CARD, "suspects.csv")


class Workspace:
    """Everything is written under `unfinished/` and moved up at the end, so an earlier run survives any failure."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scratch = folder / UNFINISHED
        self.resumed_steps = 0

    def has_progress(self) -> bool:
        return any(self.scratch.glob("*.safetensors")) or self.complete()

    def complete(self) -> bool:
        """Whether the run was all written, and only the move remains."""
        return self.begun() and is_run(self.scratch / "run")

    def refuse_if_taken(self, overwrite: bool, resume: bool, also: Iterable[str] = ()) -> None:
        """Refuse the folder if training would lose anything in it. `also` names further files that will be written."""
        folder = self.folder
        ours = self.begun()
        listed = own_files(folder)  # None unless the folder holds a run
        foreign = self._found(also if listed is not None else [*WRITTEN, *also])
        if not ours and any(IDENTITY not in path.name for path in self.scratch.glob("*")):
            foreign.append(self.scratch)
        foreign = [path for path in foreign if path.name not in (listed or ())]
        refuse_folder(folder, "a run", listed is not None, foreign, overwrite or resume)
        if ours and self.has_progress() and not (overwrite or resume):
            raise TercetError(f"{folder} holds an unfinished run. Go on with --resume, or start over with --overwrite.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder. If training fails before there is anything to resume, leave no trace of it."""
        refuse_folder(self.folder, "a run", False, [], False)
        # The model's own files are not claimed, since a run may be continued in place.
        with claiming(self._found([LOG, *ADDED])), holding(self.folder, "training"):
            try:
                yield
            finally:
                self._tidy()

    def _tidy(self) -> None:
        if self.begun() and not self.has_progress():
            self._remove_scratch()
        with suppress(OSError):
            self.scratch.rmdir()

    def begin(self, identity: dict[str, Any], resume: bool) -> None:
        """Start afresh or, when resuming, check that the data and settings are those of the checkpoint."""
        if resume and self.has_progress():
            refuse_changes(self.folder, self._identity(), identity)
            for partial in [*self.scratch.glob(".*"), *self.scratch.glob("run/*")]:
                partial.unlink()
        else:
            self._remove_scratch()
            write_text(self.scratch / IDENTITY, json.dumps(identity))

    def begun(self) -> bool:
        return (self.scratch / IDENTITY).is_file()

    def _identity(self) -> dict[str, Any]:
        try:
            return json.loads((self.scratch / IDENTITY).read_text("utf-8"))
        except ValueError:
            raise TercetError(f"{self.scratch / IDENTITY} is damaged. Start over with --overwrite.") from None

    def save(self, name: str, arrays: Arrays, notes: dict[str, Any]) -> None:
        """Write a checkpoint, with a checksum by which `load` detects damage."""
        text = json.dumps(notes)
        save_arrays(self.scratch / f"{name}.safetensors", arrays, {"notes": text, "crc": _checksum(arrays, text)})

    def load(self, name: str) -> tuple[Arrays, dict[str, Any]] | None:
        """A checkpoint's arrays and notes, or None if there is none of that name."""
        path = self.scratch / f"{name}.safetensors"
        if not path.is_file():
            return None
        try:
            with safe_open(path, "np") as file:
                arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
                saved = file.metadata() or {}
        except SafetensorError:
            arrays = {}
            saved = {}
        if saved.get("crc") != _checksum(arrays, saved.get("notes", "")):
            raise TercetError(f"The checkpoint {path} is damaged. Delete it and resume.")
        return arrays, json.loads(saved["notes"])

    def discard(self, name: str) -> None:
        (self.scratch / f"{name}.safetensors").unlink(missing_ok=True)

    def stage(self, run: Run, card: str) -> None:
        """Write the finished run under `unfinished/`, ready for `publish`."""
        write_text(self.scratch / "run" / CARD, card)
        run.save(self.scratch / "run")

    def publish(self) -> None:
        """Move the staged run into place, its manifest last. If this is cut short, doing it again completes it."""
        staged = self.scratch / "run"
        for checkpoint in self.scratch.glob("*.safetensors"):
            checkpoint.unlink()
        logs = [path for path in (self.scratch / LOG, self.scratch / "tensorboard") if path.exists()]
        written = [*logs, *staged.iterdir()]
        for path in written:
            keep_access(self.folder / path.name, path)
        # An earlier run's manifest goes first, and marks its other files as still to be removed.
        replaced = self.scratch / REPLACED
        if is_run(self.folder):
            replaced.mkdir(exist_ok=True)
            (self.folder / MANIFEST).replace(replaced / MANIFEST)
        if is_run(replaced):
            for name in EDITABLE:
                retire(self.folder / name)
            for path in [*self._found([*WRITTEN, *ADDED, *(own_files(replaced) or ())]), replaced]:
                remove(path)
        if (staged / CARD).is_file():
            remember(staged / CARD)
        for path in sorted(written, key=lambda path: path.name == MANIFEST):
            path.replace(self.folder / path.name)
        self._remove_scratch()

    def _found(self, patterns: Iterable[str]) -> list[Path]:
        return [path for pattern in patterns for path in self.folder.glob(pattern)]

    def _remove_scratch(self) -> None:
        # The identity goes last: it is what marks the folder as Tercet's.
        for path in sorted(self.scratch.glob("*"), key=lambda path: path.name == IDENTITY):
            remove(path)
        with suppress(FileNotFoundError):
            self.scratch.rmdir()


def _checksum(arrays: Arrays, notes: str) -> str:
    crc = zlib.crc32(notes.encode())
    for name in sorted(arrays):
        crc = zlib.crc32(np.ascontiguousarray(arrays[name]).data, zlib.crc32(name.encode(), crc))
    return str(crc)


def refuse_changes(folder: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    """Refuse to resume if the data or the settings differ from those that the run began with."""
    now = json.loads(json.dumps(now))  # as `before` was stored, with lists for tuples
    changes = []
    for key in before | now:
        if before.get(key) == now.get(key):
            continue
        if key.startswith("the "):  # such as "the train data of", whose digest would tell the user nothing
            changes.append(f"{key} has changed")
        else:
            changes.append(f"{key} was {before.get(key)!r} and is now {now.get(key)!r}")
    if changes:
        raise TercetError(f"Cannot resume {folder}: {'; '.join(changes[:3])}. Undo that, or give another --out.")
