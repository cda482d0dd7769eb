"""A run: in memory, and as a folder of JSON and safetensors."""

import json
import re
import tempfile
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from tercet.data.groups import only_named
from tercet.data.inputs import Inputs
from tercet.data.traces import Traces
from tercet.errors import TercetError
from tercet.opened import record_read
from tercet.runs.atomic import replacing, sha256, write_text
from tercet.runs.manifest import FORMAT, Manifest
from tercet.runs.migrations import upgrade_manifest, upgrade_rows, upgrade_weights

MANIFEST = "run.json"
TOKENIZER = "tokenizer.json"
ROWS = "rows.safetensors"
UNFINISHED = "unfinished"
NOVELTY = "novelty.safetensors"
Arrays = dict[str, np.ndarray]


@dataclass
class Run:
    manifest: Manifest
    tokenizer_json: str
    folder: Path | None = None
    _weights: list[Arrays] = field(default_factory=list, repr=False)  # empty once they are in the folder
    _rows: dict[str, Arrays] = field(default_factory=dict, repr=False)
    _novelty_statistics: dict[str, Arrays] = field(default_factory=dict, repr=False)
    _contents: dict[str, bytes] = field(default_factory=dict, repr=False)  # of the files, once it has left its folder

    def self_contained(self) -> "Run":
        """Copy the run so that it needs no folder, as a pickle must.

        Returns:
            A run in memory, which holds the content of each file.
        """
        if self.folder is None:
            return replace(self)  # without any scratch folder
        contents = {name: self.file(name).read_bytes() for name in self.manifest.files}
        return replace(self, folder=None, _contents=contents)

    @cached_property
    def _unpacked(self) -> tempfile.TemporaryDirectory[str]:
        """Holds those contents as files for as long as the run lives, since ONNX Runtime reads from paths."""
        scratch = tempfile.TemporaryDirectory(prefix="tercet-")
        self._write_contents(Path(scratch.name))
        return scratch

    def _write_contents(self, folder: Path) -> None:
        for name, content in self._contents.items():
            with replacing(folder / Path(name).name) as scratch:
                scratch.write_bytes(content)

    def weights(self, member: int) -> Arrays:
        if self._weights:
            return self._weights[member]
        return upgrade_weights(load_file(self.file(member_file(member))), self.manifest)

    @property
    def has_rows(self) -> bool:
        """An export, which is made to be shared, has none. Nor has a published model."""
        return bool(self._rows) or ROWS in self.manifest.files

    def rows(self, task: str) -> Arrays:
        """What the run keeps of a task's rows.

        That is the dev rows' `outputs`, `targets`, `lines`, `sources` and, from format 3, `groups`, and the
        fingerprints of the rows that it `trained` on, with the fields of their `Traces`. If the dev rows chose
        thresholds, it is `decided`, and not `outputs`, that gives fair scores of the default decision.
        """
        if not self.has_rows:
            task_type = self.manifest.tasks[task].type
            none = np.empty(0, np.int64)
            outputs = np.empty((0, task_type.size), np.float32)
            rows = {"outputs": outputs, "targets": task_type.decode(outputs), "trained": none.astype(np.uint64)}
            return rows | {"lines": none, "sources": none}
        if not self._rows:
            self._rows.update(upgrade_rows(self._by_task(ROWS), self.manifest))
        return self._rows[task]

    @property
    def novelty_statistics(self) -> dict[str, Arrays]:
        """For each task that has them: the statistics that give novelty, and what was `usual_*` at training."""
        if not self._novelty_statistics and NOVELTY in self.manifest.files:
            self._novelty_statistics.update((name, arrays) for name, arrays in self._by_task(NOVELTY).items() if arrays)
        return self._novelty_statistics

    def _by_task(self, name: str) -> dict[str, Arrays]:
        saved = load_file(self.file(name))
        return {
            task: {key.partition(".")[2]: array for key, array in saved.items() if key.startswith(f"{index}.")}
            for index, task in enumerate(self.manifest.tasks)
        }

    def save_by_task(self, path: Path, arrays: dict[str, Arrays]) -> None:
        tasks = enumerate(self.manifest.tasks)
        save_arrays(path, {f"{index}.{key}": a for index, task in tasks for key, a in arrays.get(task, {}).items()})

    def has_learnt(self, fingerprints: np.ndarray) -> np.ndarray:
        """For each row, whether any task was trained on it."""
        return np.isin(fingerprints, np.concatenate([self.rows(task)["trained"] for task in self.manifest.tasks]))

    def has_learnt_nearly(self, inputs: Inputs, task: str | None = None) -> np.ndarray:
        """For each row, whether the task, or else any task, was trained on it or on a near-copy of it."""
        learnt = np.zeros(len(inputs), bool)
        for rows in map(self.rows, [task] if task else self.manifest.tasks):
            learnt |= np.isin(inputs.fingerprints, rows["trained"])
            if traces := Traces.kept_in(rows):
                learnt |= traces.copied_by(inputs) & ~only_named(inputs)
        return learnt

    def record_files(self) -> None:
        """Count all the run's files as read by the present command, since most are only opened on first use."""
        if self.folder:
            for name in [MANIFEST, *self.manifest.files]:
                record_read(self.folder / name)

    def file(self, name: str) -> Path:
        """One of the folder's files, once it is known to be what was saved."""
        path = (self.folder or Path(self._unpacked.name)) / name
        if not path.is_file() or sha256(path) != self.manifest.files.get(name):
            problem = "is not the file that was saved" if path.is_file() else "is missing"
            raise TercetError(f"The run {self.folder} is damaged: {name} {problem}. Restore it, or train again.")
        return path

    def save(self, folder: Path) -> None:
        """Write the run into a folder. The manifest comes last, so a folder that has one is complete."""
        if self._contents:
            self._write_contents(folder)
            write_text(folder / MANIFEST, self.manifest.model_dump_json(indent=1))
            return
        by_task = {
            ROWS: {task: self.rows(task) for task in self.manifest.tasks if self.has_rows},
            NOVELTY: self.novelty_statistics,
        }
        by_task = {name: arrays for name, arrays in by_task.items() if arrays}
        members = range(len(self.manifest.members))
        write_text(folder / TOKENIZER, self.tokenizer_json)
        for name, arrays in by_task.items():
            self.save_by_task(folder / name, arrays)
        for member in members:
            save_arrays(folder / member_file(member), self.weights(member))
        files = {name: sha256(folder / name) for name in [TOKENIZER, *by_task, *map(member_file, members)]}
        write_text(folder / MANIFEST, self.manifest.model_copy(update={"files": files}).model_dump_json(indent=1))


def member_file(member: int) -> str:
    return f"member-{member}.safetensors"


def save_arrays(path: Path, arrays: Arrays, metadata: dict[str, str] | None = None) -> None:
    with replacing(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, scratch, metadata)
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from None
        scratch.chmod(mode)  # safetensors makes its files private, which would stop another user serving the run


def is_run(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def own_files(folder: Path) -> list[str] | None:
    """The files that a run's manifest lists. None if there is no manifest, or it is another tool's run.json."""
    try:
        saved = json.loads((folder / MANIFEST).read_text("utf-8"))
        names = [name for name in saved["files"] if re.fullmatch(r"\w[\w.-]*", name)]  # none outside the folder
        return names if "tercet" in saved["versions"] else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def open_run(folder: str | Path) -> Run:
    folder = Path(folder).expanduser()
    if not is_run(folder):
        if (folder / UNFINISHED).is_dir():
            raise TercetError(f"The run {folder} is not finished. Repeat its train command with --resume.")
        problem = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        if folder.is_file():
            raise TercetError(
                f"{folder} is a file, not a run. Give the folder that `tercet train` wrote, before any table."
            )
        raise TercetError(f"{folder} is not a run: {problem}. Give the folder that `tercet train` wrote.")
    try:
        saved = json.loads((folder / MANIFEST).read_text("utf-8"))
        newer = saved["format"] > FORMAT
        manifest = None if newer else Manifest.model_validate(upgrade_manifest(saved))
        if manifest and {task for member in manifest.members for task in member.tasks} != manifest.tasks.keys():
            raise ValueError("its members and its tasks disagree")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        problem = ".".join(map(str, error.errors()[0]["loc"])) if isinstance(error, ValidationError) else str(error)
        raise TercetError(f"The run {folder} is damaged: cannot read {MANIFEST} ({problem}). Restore it.") from None
    if manifest is None:
        raise TercetError(
            f"The run {folder} has format {saved['format']}, newer than this Tercet reads ({FORMAT}). Upgrade Tercet."
        )
    run = Run(manifest, "", folder)
    run.record_files()
    run.tokenizer_json = run.file(TOKENIZER).read_text("utf-8")
    return run


def only_task(run: Run, name: str) -> Run:
    """The run cut down to one of its tasks."""
    manifest = run.manifest
    if len(manifest.tasks) == 1:
        return run
    having = {index: member for index, member in enumerate(manifest.members) if name in member.tasks}
    weights = [_own(run.weights(index), member.tasks.index(name)) for index, member in having.items()]
    members = [member.model_copy(update={"tasks": [name]}) for member in having.values()]
    files = {file: digest for file, digest in manifest.files.items() if file != NOVELTY}  # it goes by tasks' places
    own = {"tasks": {name: manifest.tasks[name]}, "members": members, "trees": [], "files": files}
    manifest = manifest.model_copy(update=own)
    novelty_statistics = {task: arrays for task, arrays in run.novelty_statistics.items() if task == name}
    return Run(manifest, run.tokenizer_json, run.folder, weights, {name: run.rows(name)}, novelty_statistics)


def _own(weights: Arrays, place: int) -> Arrays:
    kept = {}
    for name, array in weights.items():
        found = re.fullmatch(r"(heads|adapters)\.(\d+)\.(.*)", name)
        if not found or int(found[2]) == place:
            kept[f"{found[1]}.0.{found[3]}" if found else name] = array
    return kept
