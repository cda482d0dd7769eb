"""A study's folder, format 1.

    study.json                    the variants, and the trials that make up each one's run for each seed
    summary.md, summary.json
    trials/KEY/result.json        or failure.txt
    trials/KEY/dev.safetensors    the dev predictions
    trials/KEY/run/               a run that can be loaded, if weights were asked for

A trial is one encoder trained with one seed. Its key is a hash of all that decides the result, so variants that agree
share it, and changed data or settings never find it.
"""

import shutil
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from tercet.errors import TercetError
from tercet.runs.atomic import holding, write_text
from tercet.runs.manifest import Member, Scores
from tercet.runs.output import refuse_folder, retire
from tercet.runs.run import MANIFEST, UNFINISHED, Run, is_run, save_arrays

FORMAT = 1
INDEX = "study.json"
MARKDOWN = "summary.md"
SUMMARY = "summary.json"
TRIALS = "trials"
RESULT = "result.json"
FAILURE = "failure.txt"
PREDICTIONS = "dev.safetensors"
WEIGHTS = "run"


class TrialTask(BaseModel):
    metric: str  # the main one
    labels: list[str] = []  # what the columns of the saved outputs stand for
    rows: int
    dev_hash: str  # of the dev rows' texts and labels, in order
    scores: Scores
    train_scores: Scores
    trivial: Scores  # of the majority class or the mean
    shifts: list[float]  # see metrics.intervals.Groups.shifts
    effective_rows: float | None = None  # what the dev rows' groups are worth in independent rows
    flip: float = 0.0  # see metrics.intervals.Groups.flip
    warnings: list[str] = []


class Trial(BaseModel):
    seed: int
    model: str
    device: str
    precision: str
    seconds: float
    versions: dict[str, str]
    tasks: dict[str, TrialTask]
    members: list[Member]  # one, or an ensemble's


class VariantEntry(BaseModel):
    description: str = ""
    against: str | None
    published: Scores = {}
    recipe: dict[str, Any]  # the keys that were set
    tasks: list[str]
    trials: dict[int, list[str]]  # by seed


class Index(BaseModel):
    format: int = FORMAT
    name: str
    description: str = ""
    seeds: list[int]
    baseline: str
    overrides: dict[str, Any] = {}
    variants: dict[str, VariantEntry]


def is_study(folder: str | Path) -> bool:
    return (Path(folder).expanduser() / INDEX).is_file()


class StudyFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    def refuse_if_taken(self) -> None:
        """Refuse a folder that holds a damaged study, or other files that a study would replace."""
        if is_study(self.path):
            self.index()
            return
        paths = [self.path / name for name in (MANIFEST, UNFINISHED, MARKDOWN, SUMMARY, TRIALS)]
        refuse_folder(self.path, "a study", False, filter(Path.exists, paths), False)

    def locked(self) -> AbstractContextManager[None]:
        return holding(self.path, "running the study")

    def index(self) -> Index:
        if not is_study(self.path):
            raise TercetError(f"{self.path} has no {INDEX}. Give the folder that `tercet compare` wrote.")
        try:
            index = Index.model_validate_json((self.path / INDEX).read_bytes())
        except ValidationError:
            raise TercetError(f"{self.path / INDEX} is damaged, or not Tercet's. Delete it, or move it.") from None
        if index.format > FORMAT:
            raise TercetError(f"The study {self.path} has format {index.format}, newer than {FORMAT}. Upgrade Tercet.")
        return index

    def begin(self, index: Index) -> None:
        """Record what is to be run. The last summary may be of other settings, so it goes."""
        write_text(self.path / INDEX, index.model_dump_json(indent=1))
        for name in (MARKDOWN, SUMMARY):
            retire(self.path / name)

    def place(self, key: str) -> Path:
        return self.path / TRIALS / key

    def trial(self, key: str) -> Trial | None:
        """None if it is not finished or cannot be read. Either way it is trained again."""
        try:
            return Trial.model_validate_json((self.place(key) / RESULT).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def failure(self, key: str) -> str | None:
        path = self.place(key) / FAILURE
        return path.read_text("utf-8") if path.is_file() else None

    def has_weights(self, key: str) -> bool:
        return is_run(self.place(key) / WEIGHTS)

    def forget(self, key: str) -> None:
        if self.place(key).exists():
            shutil.rmtree(self.place(key))

    def save(self, key: str, trial: Trial, run: Run, weights: bool) -> None:
        """The result comes last, so a trial that has one is complete."""
        place = self.place(key)
        parts = ("outputs", "targets", "lines")
        save_arrays(place / PREDICTIONS, {f"{t}.{part}": run.rows(t)[part] for t in trial.tasks for part in parts})
        if weights:
            run.save(place / WEIGHTS)
        write_text(place / RESULT, trial.model_dump_json())
        (place / FAILURE).unlink(missing_ok=True)

    def save_failure(self, key: str, message: str) -> None:
        write_text(self.place(key) / FAILURE, message)
