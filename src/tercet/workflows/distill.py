"""Distillation: a smaller encoder learns a run's outputs, on its training texts and on any unlabelled ones."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tercet.console import note, warn
from tercet.data.input_spec import InputSpec
from tercet.data.labelled import Remarks, read_tables
from tercet.data.load import load_tasks
from tercet.data.rows import Rows, row_places
from tercet.data.task import Source, TaskData
from tercet.data.task_types import Retrieval
from tercet.data.unlabelled import first_seen
from tercet.errors import TercetError
from tercet.inference.model import Model, load
from tercet.metrics.intervals import Difference, Groups
from tercet.metrics.scores import lower_is_better, metric, outputs_for
from tercet.opened import one_command, same_file
from tercet.plan.rehearsal import rehearsed, without_rows
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import ReadSettings, Role, TaskSettings
from tercet.runs.lineage import learnt_tables
from tercet.runs.manifest import Task
from tercet.runs.sources import reread
from tercet.schema.class_names import by_name
from tercet.schema.columns import choose_columns, has_columns
from tercet.schema.labels import VOTES
from tercet.tables import Table, read_table
from tercet.wording import quoted
from tercet.workflows.train import train_recipe

# The label's share of a labelled row's target. The rest is the teacher's answer, so less follows the teacher more.
LABEL_SHARE = 0.3
# The rows on which teacher and student are timed. More give a steadier figure, and take longer.
TIMED_ROWS = 256
# The share of the score that is kept is not reported if it may be off by more than this.
WIDEST_MARGIN = 0.25
# The teacher's run has settled the rows. A student may only take fewer.
FIXED = Recipe.keys_for(Role.SOURCE | Role.SPLIT) - {"data"}


@dataclass
class Distilled:
    """Teacher and student on one task's dev rows.

    Attributes:
        metric: The name of the metric that they are compared by.
        teacher: The teacher's score.
        student: The student's score.
        kept: The student's score as a share of the teacher's. It is None if there are too few rows to tell.
        kept_interval: The 95% interval of that share, over the dev rows.
        speedup: How many times as fast as the teacher the student is.
    """

    metric: str
    teacher: float
    student: float
    kept: float | None
    kept_interval: tuple[float, float] | None
    speedup: float


@one_command()
def distill(
    run: Model | str | Path, unlabelled: Sequence[Any] = (), task: str | None = None, source: Any = None, **keys: Any
) -> tuple[Model, dict[str, Distilled]]:
    """Train a smaller model to give a run's answers.

    Args:
        run: The teacher: a model, a run's folder, or a published classifier.
        unlabelled: Tables of further texts, which the teacher labels for the student.
        task: The task's name. By default, the student learns all the teacher's tasks.
        source: The teacher's tables, if they have moved or it keeps no record of them.
        **keys: The student's recipe keys, such as `model`, `pair` and `out`.

    Returns:
        The student, and for each task its dev score and speed beside the teacher's.
    """
    if fixed := sorted(FIXED & keys.keys()):
        raise TercetError(f"A student has its teacher's rows and split, so {fixed[0]!r} cannot be set. Leave it out.")
    teacher = load(run, keys.get("device"))
    chosen = teacher.chosen_tasks(task)
    folder = teacher.run.folder
    if searches := [t.name for t in chosen if isinstance(t.type, Retrieval)]:
        raise TercetError(f"{searches[0]!r} is a search, which cannot be distilled. Train a smaller --model for it.")
    if any(t.published and not t.type.labels for t in chosen):
        raise TercetError("A published model's score is not in the labels' unit. Fine-tune it, and distil that run.")
    if source is None and not teacher.run.has_rows:
        raise TercetError("The teacher keeps no record of its rows. Give its labelled table, with --source FILE.")
    chosen = [_with_columns_of(source, t) if t.published else t for t in chosen]
    entries = {t.name: {"train": source, "text": t.text, "label": t.label} | _inherited(t, keys) for t in chosen}
    recipe = Recipe(**{"tasks": entries, "large": False} | keys | {"refit": keys.get("refit") or False})
    if recipe.refit:
        raise TercetError("A student cannot be refitted: it is compared with its teacher on the dev rows.")
    if recipe.out and folder and same_file(Path(recipe.out).expanduser(), folder):
        raise TercetError(f"The student cannot replace its teacher. Give another --out than {folder}.")

    tables = [read_table(table, expect=[name for t in chosen for name in t.text]) for table in unlabelled]
    texts = [_unlabelled_texts(table, chosen) for table in tables]
    settings = recipe.task_settings()
    tasks = [
        _taught(
            teacher,
            t,
            settings[t.name],
            number,
            source,
            [(table, found.get(t.name)) for table, found in zip(tables, texts, strict=True)],
        )
        for number, t in enumerate(chosen)
    ]
    if teacher.run.manifest.refit:
        warn(
            "The teacher was refitted on its dev rows, which may flatter the student's dev score."
            " For a fair comparison, evaluate both on new rows."
        )
    student = train_recipe(recipe, f"{folder.resolve().name if folder else 'run'}-distilled", tasks)
    return student, {task.name: _compare(teacher, student, task) for task in tasks}


def _with_columns_of(source: Any, task: Task) -> Task:
    """A published model knows no columns, so they are found as `train` would find them."""
    table = read_tables(source, ReadSettings(), [], Remarks())[0]
    text, [(label, _)], notes = choose_columns(table, TaskSettings())
    for remark in notes:
        note(remark)
    return task.model_copy(update={"text": text, "label": label})


def _inherited(task: Task, keys: dict[str, Any]) -> dict[str, Any]:
    """How the teacher read its rows. Pooling and prompts follow the student's encoder, a scale its head."""
    own = {"pooling", "prompts", *keys}
    if "pair" in keys:
        own.add("cosine_scale")
    wanted = TaskSettings.keys_for(Role.SOURCE | Role.INHERITED) | {"metric"}
    return {key: value for key, value in task.settings.items() if key in wanted - own}


def _unlabelled_texts(table: Table, tasks: list[Task]) -> dict[str, InputSpec]:
    """The table's columns for each task that it is meant for."""
    named = [task for task in tasks if has_columns(table, task.text)]
    if not named and len({task.is_pair for task in tasks}) > 1:
        raise TercetError(f"Which task is {table.name} for? Name its columns as in training, or give --task.")
    found = {task.name: task.input_spec.find_in(table) for task in named or tasks}
    for remark in {remark for _, notes in found.values() for remark in notes}:
        note(remark)
    return {name: spec for name, (spec, _) in found.items()}


def _taught(
    teacher: Model,
    task: Task,
    settings: TaskSettings,
    number: int,
    source: Any,
    tables: list[tuple[Table, InputSpec | None]],
) -> TaskData:
    """A task whose training rows carry the teacher's answers."""
    labelled, dev, sources = _labelled(teacher, task, source)
    data = TaskData(
        task.name,
        settings,
        task.under(None).type,  # the teacher's rule promises nothing of the student
        labelled.sampled(settings.max_rows),
        dev,
        sources,
        task.split,
        number,
        teacher=_identity(teacher),
        descriptions=task.descriptions,
    )
    if teacher.run.has_rows and (lacking := without_rows(data)):  # a continued run keeps classes that its table lacks
        learnt = teacher.run.rows(task.name)["trained"]
        data = rehearsed(data, lacking, learnt_tables(teacher.run, task.name), learnt)
    labelled = data.train
    sources = list(data.sources)
    note(f"{task.name}: the teacher reads {len(labelled):,} labelled rows.")
    with teacher.predictor.counting_truncated():
        answers = task.type.teacher_answers(teacher.predictor.outputs(task.name, labelled.inputs))
        truth = task.type.completed(data.own_soft_targets(labelled), answers)
        soft = [answers + LABEL_SHARE * (truth - answers)]
        rows = labelled
        for table, spec in tables:
            if spec is None:
                continue
            inputs = spec.read(table)
            new = first_seen(inputs, np.concatenate([dev.fingerprints, rows.fingerprints]))
            note(f"{task.name}: the teacher reads {len(new):,} unlabelled rows of {table.name}.")
            outputs = teacher.predictor.outputs(task.name, inputs.take(new))
            rows += Rows.of(inputs.take(new), task.type.decode(outputs), table.lines[new], len(sources))
            soft.append(task.type.teacher_answers(outputs))
            sources.append(Source.of("unlabelled", table))
    dev = dev.sampled(settings.max_dev_rows)
    data = replace(data, train=rows, dev=dev, sources=sources, soft=np.concatenate(soft).astype(np.float32))
    if lacking := without_rows(data):
        warn(
            f"{task.name}: the student sees no text of {quoted(lacking, 6)}, and so may never give that answer."
            " Give such texts with --unlabelled."
        )
    return data


def _identity(teacher: Model) -> str:
    """The hashes of its weights, wherever they lie; or a published model's name."""
    files = teacher.run.manifest.files
    return " ".join(files[name] for name in sorted(files) if name.startswith("member-")) or os.fspath(teacher)


def _labelled(teacher: Model, task: Task, source: Any) -> tuple[Rows, Rows, list[Source]]:
    """The teacher's training and dev rows. An export has no record of them, so `source` is split as it would be."""
    if not task.published and not (task.train_rows and task.dev_rows):
        raise TercetError(
            f"A student is compared with its teacher on labelled rows, and {task.name!r} has too few."
            " Train it again with some labels: tercet suggest picks the rows."
        )
    if teacher.run.has_rows:
        train, dev = (reread(teacher.run, task.name, role, source) for role in ("train", "dev"))
        return train, dev, list(task.sources)
    known = teacher.run.manifest.recipe | task.settings
    splitting = ("seed", "data_seed", "dev_fraction", "group", "time")
    keys = {key: known[key] for key in splitting if known.get(key) is not None}
    label = f"{task.label}:{VOTES if task.type.voted else task.type.name}"
    (data,) = load_tasks(Recipe(train=source, text=task.text, label=label, **keys))
    places = by_name(data.type.labels, task.type.labels)  # a published model has its own order and spelling
    if not len(places) == len(data.type.labels) == len(task.type.labels):
        raise TercetError(
            f"The table of --source has other classes than {task.name!r}. Give the one it was trained on."
        )
    order = [places[label] for label in data.type.labels]
    train, dev = (rows.with_targets(data.type.renumbered(rows.targets, order)) for rows in (data.train, data.dev))
    return train, dev, data.sources


def _compare(teacher: Model, student: Model, task: TaskData) -> Distilled:
    name = teacher.tasks[task.name].metric
    before = _dev_score(teacher, task, name)
    after = _dev_score(student, task, name)
    speedup = _seconds(teacher, task) / _seconds(student, task)
    if teacher.run.manifest.refit and not teacher.run.has_rows:  # it has learnt these rows since it was scored
        return Distilled(name, teacher.tasks[task.name].scores[name], after.value, None, None, speedup)
    if lower_is_better(name):
        kept, interval = _share_kept(before, after)
    else:
        kept, interval = _share_kept(after, before)
    return Distilled(name, before.value, after.value, kept, interval, speedup)


class _Score(NamedTuple):
    value: float
    shifts: np.ndarray  # as `Groups.shifts` gives them
    rows: float  # what the groups are worth in independent rows
    flip: float  # as `Groups.flip` gives it


def _share_kept(top: _Score, bottom: _Score) -> tuple[float | None, tuple[float, float] | None]:
    """One score over the other with its 95% interval, unless that is too wide to say anything."""
    if bottom.value <= 0:
        return None, None
    share = top.value / bottom.value
    # Both answered the same rows, so their shifts pair. Even if they agree on all, 3 in as many may differ.
    difference = Difference(0.0, top.shifts - bottom.shifts * share, bottom.rows, bottom.flip)
    reach = max(difference.reach, 3 / bottom.rows * min(1, bottom.value)) / bottom.value
    if reach > WIDEST_MARGIN:
        return None, None
    return share, (share - reach, share + reach)


def _seconds(model: Model, task: TaskData) -> float:
    """The time that the model takes on some dev rows, once it is warm."""
    inputs = task.dev.inputs[:TIMED_ROWS]
    model.predictor.outputs(task.name, inputs)
    began = time.perf_counter()
    model.predictor.outputs(task.name, inputs)
    return time.perf_counter() - began


def _dev_score(model: Model, task: TaskData, name: str) -> _Score:
    """The metric on the student's dev rows, and its shifts. Saved outputs are from before any refit."""
    if model.run.has_rows:
        saved = model.run.rows(task.name)
        shared = np.isin(row_places(saved["sources"], saved["lines"]), task.dev.places)
        outputs = outputs_for(name, saved["outputs"], saved.get("decided"))[shared]
    else:
        outputs = model.predictor.outputs(task.name, task.dev.inputs)
    task_type = model.tasks[task.name].under(None).type
    groups = Groups.of(task_type, task.dev.targets, task.dev.units())
    value = metric(task_type, name, outputs, task.dev.targets)
    return _Score(value, groups.shifts(name, outputs), groups.effective, groups.flip(name))
