"""Where training starts: a pretrained checkpoint or an earlier run, and what each task takes over from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tercet.checkpoints.architecture import architecture
from tercet.checkpoints.checkpoint import Checkpoint, published
from tercet.checkpoints.language import ENGLISH, MULTILINGUAL, SHREDDED_TEXTS, foreign_share, shredded_share
from tercet.data.features import still_read
from tercet.data.task import TaskData
from tercet.errors import TercetError
from tercet.metrics.rule import Goal
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import Role, TaskSettings
from tercet.runs.callbacks import Callback
from tercet.runs.lineage import learnt_tables, relabelled
from tercet.runs.manifest import LearntTable, Task
from tercet.runs.run import UNFINISHED, Arrays, Run, is_run, open_run
from tercet.schema.cells import label_key

MANY_LANGUAGES = 100_000  # a vocabulary this large splits words in every language, and is meant to
SAMPLE = 300


@dataclass(frozen=True)
class Start:
    checkpoint: Checkpoint
    run: Run | None = None
    earlier: dict[str, Task] = field(default_factory=dict)  # for each task that goes on, the task that it was

    def adapt(self, task: TaskData, callback: Callback) -> TaskData:
        """The task with its length limit, and with an earlier task's way of reading unless that was set."""
        settings = task.settings
        old = self.earlier.get(task.name)
        if old:
            inherited = {key: old.settings[key] for key in TaskSettings.keys_for(Role.INHERITED) & old.settings.keys()}
            settings = settings.model_copy(update=inherited | settings.given())
        most = self.checkpoint.max_length
        limit = min(settings.max_length or self.checkpoint.default_length or most, most)
        if settings.max_length and settings.max_length > most:
            callback.warn(
                f"{task.name}: {self.checkpoint.name} reads at most {most:,} tokens,"
                f" so max_length is {most:,} and not {settings.max_length:,}."
            )
        task = replace(task, settings=settings.model_copy(update={"max_length": limit}))
        task = self._with_unseen_dev(task, callback)
        return replace(task, type=task.type.continuing(old.type)) if old else task

    def rows(self, task: str) -> Arrays:
        """What the earlier run keeps of the task's rows. It is empty if the task starts afresh."""
        return self.run.rows(self.earlier[task].name) if self.run and task in self.earlier else {}

    def learnt(self, task: str) -> np.ndarray:
        """Fingerprints of the labelled rows that the task's first weights were trained on."""
        return self.rows(task).get("trained", np.empty(0, np.uint64))

    def lineage(self, task: TaskData) -> list[LearntTable]:
        """The tables that the task's first weights learnt, the latest first, with their labels as it names them."""
        if not self.run or task.name not in self.earlier:
            return []
        tables = learnt_tables(self.run, self.earlier[task.name].name)
        return relabelled(tables, task.type.labels, task.settings.old_classes)

    def goal(self, task: TaskData) -> Goal | None:
        """What the teacher's rule, or the earlier task's, promised. New weights inherit the target, not its proof."""
        if task.teachers_goal:
            return Goal.model_validate(task.teachers_goal)
        old = self.earlier.get(task.name)
        return old.goal if old else None

    def _with_unseen_dev(self, task: TaskData, callback: Callback) -> TaskData:
        """Held-out rows that the run has already learnt would flatter the score, so they go back to training."""
        if not self.run or not task.split or task.teacher:  # a student is compared with its teacher on all of them
            return task
        units = task.dev.units()
        seen = np.isin(units, units[self.run.has_learnt_nearly(task.dev.inputs)])
        if not seen.any() or len(np.unique(task.dev.targets[~seen], axis=0)) < 2:
            return task
        moved = task.dev.filter(seen)
        dev = task.dev.filter(~seen)
        callback.warn(
            f"The earlier run has learnt {len(moved):,} of the held-out rows, or near-copies of them,"
            f" so {len(dev):,} are left to score on."
        )
        return replace(task, train=task.train + moved, dev=dev)


def with_earlier_features(recipe: Recipe) -> Recipe:
    """The recipe with the features of the run that it goes on from, unless it has its own. Rows are read with them."""
    if recipe.features is not None or not recipe.model or not is_run(Path(recipe.model).expanduser()):
        return recipe
    known = {name: task.features for name, task in open_run(recipe.model).manifest.tasks.items()}
    tasks = {
        name: own.model_copy(update={"features": known[name]}) if own.features is None and known.get(name) else own
        for name, own in recipe.tasks.items()
    }
    if recipe.tasks:
        return recipe.model_copy(update={"tasks": tasks})
    first, *others = known.values()
    shared = first and not recipe.retrieval and all(other == first for other in others)
    return recipe.model_copy(update={"features": first}) if shared else recipe


def starting_point(model: str | None, tasks: Sequence[TaskData], callback: Callback, large: bool = False) -> Start:
    """The model named, or else the default of that size for the texts' language."""
    name = model or ENGLISH[large]
    folder = Path(name).expanduser()
    start = _earlier_run(folder, tasks) if is_run(folder) or (folder / UNFINISHED).is_dir() else _published(name, model)
    if start.run:
        _say_what_is_left_behind(start.run, start, tasks, callback)
    tokenizer = start.checkpoint.tokenizer()
    if tokenizer.get_vocab_size() < MANY_LANGUAGES:
        unread_share = foreign_share if name in ENGLISH.values() else shredded_share
        share, task = max((unread_share(tokenizer, _sample(task)), task.name) for task in tasks)
        if share > SHREDDED_TEXTS and model is None:
            callback.note(f"{share:.0%} of the texts of {task!r} do not look English, so the encoder is multilingual.")
            return _published(MULTILINGUAL, model)
        if share > SHREDDED_TEXTS:
            callback.warn(
                f"The vocabulary of {name} lacks most of the words in {share:.0%} of the texts of {task!r}."
                f" If they are in another language, try --model {MULTILINGUAL}"
            )
    if not (start.checkpoint.sentence_model or start.earlier) and not all(len(task.labelled) for task in tasks):
        callback.warn(f"{name} is not a sentence encoder, so it will match texts to names badly. Leave out --model.")
    if architecture(start.checkpoint.config) is None:
        callback.note(
            f"{name} has no fast path in Tercet. It runs through transformers, on padded batches, which is slower."
        )
    return start


def _say_what_is_left_behind(run: Run, start: Start, tasks: Sequence[TaskData], callback: Callback) -> None:
    name = start.checkpoint.name
    for task in tasks:
        if task.name not in start.earlier:
            callback.note(
                f"{task.name}: {name} has no matching task, so its encoder is kept and a new head is trained."
            )
        elif not still_read(start.earlier[task.name].features, task.settings.features):
            callback.warn(
                f"{task.name}: the features are not those of {name}, so what it learnt from them is left behind."
                " To keep that, name no features."
            )
    encoders = run.manifest.encoders.values()
    members = max(sum(task in member.tasks for member in encoders) for task in run.manifest.tasks)
    if members > 1:
        callback.warn(
            f"{name} is an ensemble of {members} members, and training goes on from the first alone."
            f" For an ensemble again, --set seeds={members}; to start from all that it knows, distill it first."
        )


def _published(name: str, asked: str | None) -> Start:
    """A model that the user names keeps its publisher's length limit. One that Tercet chooses reads all that it can."""
    checkpoint = published(name)
    return Start(checkpoint if asked else replace(checkpoint, default_length=None))


def _sample(task: TaskData) -> list[str]:
    own = task.all_inputs
    rows = np.unique(np.linspace(0, len(own) - 1, SAMPLE).astype(np.int64))
    return [column[row].as_py() for column in own.texts for row in rows]  # `take` would copy the whole column


def _earlier_run(folder: Path, tasks: Sequence[TaskData]) -> Start:
    run = open_run(folder)
    if run.manifest.is_export:
        raise TercetError(f"{folder} is an export. To train further, give --model the run that it was made from.")
    if run.manifest.students:
        raise TercetError(
            f"{folder} answers with a static student, which only a teacher can train."
            " Give --model the teacher's run, and distil the result again."
        )
    known = run.manifest.tasks
    encoder = run.manifest.encoder.model_dump(include=set(Checkpoint.__annotations__))
    own: dict[str, Any] = {
        "name": str(folder),
        "tokenizer_json": run.tokenizer_json,
        "weight_files": list,
        "run": folder,
        "run_weights": run.manifest.weight_hashes,
    }
    pairs = [(task, known[task.name]) for task in tasks if task.name in known]
    if len(tasks) == len(known) == 1:
        pairs = list(zip(tasks, known.values(), strict=True))
    return Start(Checkpoint(**encoder | own), run, {new.name: old for new, old in pairs if _continues(new, old)})


def _continues(new: TaskData, old: Task) -> bool:
    if old.published and not old.type.labels:  # its score is not in the labels' unit
        return False
    alike = new.type.name == old.type.name and new.is_pair == old.is_pair
    shared = {*map(label_key, [*new.type.labels, *new.settings.old_classes])} & {*map(label_key, old.type.labels)}
    return alike and (not new.type.labels or bool(shared))
