"""Distillation: a smaller model learns a run's outputs, on its training texts and on any unlabelled ones."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tercet.console import note, warn
from tercet.data.input_spec import InputSpec
from tercet.data.inputs import Inputs
from tercet.data.labelled import Remarks, read_tables
from tercet.data.load import load_tasks
from tercet.data.rows import Rows
from tercet.data.summary import describe
from tercet.data.task import Source, TaskData
from tercet.data.task_types import Retrieval
from tercet.data.unlabelled import first_seen
from tercet.distributed import launched
from tercet.errors import TercetError
from tercet.evaluation.students import Distilled, compare_student
from tercet.inference.model import Model, load
from tercet.opened import one_command, same_file
from tercet.plan.rehearsal import rehearsed, without_rows
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import ReadSettings, Role, TaskSettings
from tercet.runs.lineage import learnt_tables
from tercet.runs.manifest import Task
from tercet.runs.run import Run, only_task
from tercet.runs.sources import reread
from tercet.schema.class_names import by_name
from tercet.schema.columns import choose_columns, has_columns
from tercet.schema.labels import VOTES
from tercet.tables import Table, read_table
from tercet.wording import quoted
from tercet.workflows.train import save_new, train_recipe

# The label's share of a labelled row's target. The rest is the teacher's answer, so less follows the teacher more.
LABEL_SHARE = 0.3
# The teacher's run has settled the rows. A student may only take fewer.
FIXED = Recipe.keys_for(Role.SOURCE | Role.SPLIT) - {"data"}
# The keys that mean something to a student with no transformer.
STATIC_KEYS = {"out", "overwrite", "seed", "device", "epochs", "max_rows", "max_dev_rows", "description"}
# The share of rows on which a cascade gives its teacher's answer, by default. More pass more rows on.
AGREEMENT = 0.99
# A cascade that passes on more than this share is hardly faster than its teacher.
MOST_PASSED_ON = 0.5

# The teacher's outputs for some rows.
Read = Callable[[Inputs], np.ndarray]


@one_command()
def distill(
    run: Model | str | Path,
    unlabelled: Any = (),
    task: str | None = None,
    source: Any = None,
    *,
    static: bool = False,
    cascade: bool = False,
    agreement: float | None = None,
    **keys: Any,
) -> tuple[Model, dict[str, Distilled]]:
    """Train a smaller model to give a run's answers.

    Args:
        run: The teacher: a model, a run's folder, or a published classifier.
        unlabelled: A table of further texts, or a list of tables, which the teacher labels for the student.
        task: The task's name. By default, the student learns all the teacher's tasks.
        source: The teacher's tables, if they have moved or it keeps no record of them.
        static: Whether the student has no transformer, only a vector for each word piece and each common pair of them.
        cascade: Whether to make one run of such a student and its teacher, who reads the rows that it is unsure of.
        agreement: The share of rows on which a cascade is to give its teacher's answer. The default is 0.99.
        **keys: The student's recipe keys, such as `model`, `pair` and `out`.

    Returns:
        The student, and for each task its dev score and speed beside the teacher's.

    Raises:
        TercetError: If such a student cannot learn the task, or the teacher's rows cannot be found.
    """
    if fixed := sorted(FIXED & keys.keys()):
        raise TercetError(f"A student has its teacher's rows and split, so {fixed[0]!r} cannot be set. Leave it out.")
    _refuse_options(static, cascade, agreement, keys)
    teacher = load(run, keys.get("device"))
    chosen = teacher.chosen_tasks(task)
    folder = teacher.run.folder
    if searches := [t.name for t in chosen if isinstance(t.type, Retrieval)]:
        raise TercetError(f"{searches[0]!r} is a search, which cannot be distilled. Train a smaller --model for it.")
    if any(t.published and not t.type.labels for t in chosen):
        raise TercetError("A published model's score is not in the labels' unit. Fine-tune it, and distil that run.")
    if static or cascade:
        _refuse_teacher(teacher, chosen, cascade)
    if source is None and not teacher.run.has_rows:
        raise TercetError("The teacher keeps no record of its rows. Give its labelled table, with --source FILE.")
    chosen = [_with_columns_of(source, t) if t.published else t for t in chosen]
    entries = {
        t.name: {"train": source, "text": t.text, "features": t.features, "label": t.label} | _inherited(t, keys)
        for t in chosen
    }
    recipe = Recipe(**{"tasks": entries, "large": False} | keys | {"refit": keys.get("refit") or False})
    if recipe.refit:
        raise TercetError("A student cannot be refitted: it is compared with its teacher on the dev rows.")
    if recipe.out and folder and same_file(Path(recipe.out).expanduser(), folder):
        raise TercetError(f"The student cannot replace its teacher. Give another --out than {folder}.")

    several = unlabelled if isinstance(unlabelled, list | tuple | set | Iterator) else [unlabelled]
    expected = [name for t in chosen for name in t.text]
    tables = [read_table(table, expect=expected) for table in several if table is not None]
    texts = [_unlabelled_texts(table, chosen) for table in tables]
    settings = recipe.task_settings()

    def teach(task: Task, read: Read) -> TaskData:
        own = [(table, found.get(task.name)) for table, found in zip(tables, texts, strict=True)]
        return _taught(teacher, read, task, settings[task.name], list(settings).index(task.name), source, own)

    name = folder.resolve().name if folder else "run"
    if static or cascade:
        student, tasks = _static(teacher, chosen, teach, recipe, name, (agreement or AGREEMENT) if cascade else None)
    else:
        tasks = [teach(t, partial(teacher.predictor.outputs, t.name)) for t in chosen]
        student = train_recipe(recipe, f"{name}-distilled", tasks)
    if teacher.run.manifest.refit:
        warn(
            "The teacher was refitted on its dev rows, which may inflate the student's dev score."
            " For a fair comparison, evaluate both on new rows."
        )
    for task_name, gate in student.run.manifest.gates.items():
        if gate.passed_on > MOST_PASSED_ON:
            warn(
                f"{task_name}: the teacher reads {gate.passed_on:.0%} of the rows, so the cascade gains little. Lower"
                " --agreement, give more texts with --unlabelled, or see whether --static scores well enough."
            )
    return student, {task.name: compare_student(teacher, student, task) for task in tasks}


def _refuse_options(static: bool, cascade: bool, agreement: float | None, keys: dict[str, Any]) -> None:
    if agreement is not None and not cascade:
        raise TercetError("--agreement says how closely a cascade follows its teacher. Give it with --cascade.")
    if agreement is not None and not 0.5 <= agreement < 1:
        raise TercetError(f"--agreement is a share of the rows, from 0.5 to below 1, such as 0.98. It is {agreement}.")
    if not (static or cascade):
        return
    Recipe(**keys)  # which names a misspelt key
    if others := sorted(keys.keys() - STATIC_KEYS):
        raise TercetError(
            f"A static student has no transformer and no checkpoints, so {others[0]!r} cannot be set. Leave it out."
        )
    if launched().count > 1:
        raise TercetError("A static student is taught by one process. Run the command without torchrun.")


def _refuse_teacher(teacher: Model, tasks: list[Task], cascade: bool) -> None:
    """Refuse what a static student cannot learn, or a cascade cannot hold."""
    one_task = " Name another task with --task." if len(tasks) > 1 else ""
    for task in tasks:
        if task.is_pair:
            raise TercetError(
                f"{task.name!r} reads pairs, and a static student cannot compare two texts: it only adds up their"
                f" words. For speed, distil with --bi-encoder or a smaller --model.{one_task}"
            )
        if task.features:
            raise TercetError(
                f"{task.name!r} reads features, and a static student reads only words. For speed, distil with a"
                f" smaller --model.{one_task}"
            )
        if cascade and not task.type.labels:
            raise TercetError(
                f"{task.name!r} predicts a score, so nothing tells a cascade which answers are unsure."
                f" Use --static.{one_task}"
            )
    if cascade and teacher.run.manifest.students:
        raise TercetError("This run answers with a static student already. For a cascade, give the teacher's run.")
    if cascade and teacher.run.manifest.is_export:
        raise TercetError("An export cannot join a cascade. Give the run that it came from, and export the cascade.")


def _static(
    teacher: Model,
    chosen: list[Task],
    teach: Callable[[Task, Read], TaskData],
    recipe: Recipe,
    name: str,
    agreement: float | None,
) -> tuple[Model, list[TaskData]]:
    """A static student or, given an `agreement`, a cascade; and the rows of its tasks."""
    from tercet.training.static.runs import cascade_run, static_run
    from tercet.training.static.student import Taught

    lessons: list[Taught] = []

    def lesson(task: Task) -> Taught:
        vectors = []

        def read(inputs: Inputs) -> np.ndarray:
            outputs, own = teacher.predictor.outputs_and_vectors(task.name, inputs)
            vectors.append(own.astype(np.float16))
            return outputs

        data = teach(task, read)
        describe(data)
        return Taught(data, np.concatenate(vectors))

    def make() -> Run:
        began = time.perf_counter()
        lessons.extend(map(lesson, chosen))
        if agreement is None:
            return static_run(teacher.predictor, lessons, recipe, began)
        kept = only_task(teacher.run, chosen[0].name) if len(chosen) == 1 else teacher.run
        return cascade_run(teacher.predictor, kept, lessons, recipe, began, agreement)

    student = save_new(recipe, f"{name}-static" if agreement is None else f"{name}-cascade", make)
    return student, [lesson.task for lesson in lessons]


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
    read: Read,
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
        teachers_goal=task.goal.model_dump() if task.goal else None,
        descriptions=task.descriptions,
    )
    if teacher.run.has_rows and (lacking := without_rows(data)):  # a continued run keeps classes that its table lacks
        learnt = teacher.run.rows(task.name)["trained"]
        data = rehearsed(data, lacking, learnt_tables(teacher.run, task.name), learnt)
    labelled = data.train
    sources = list(data.sources)
    note(f"{task.name}: the teacher reads {len(labelled):,} labelled rows.")
    with teacher.predictor.counting_truncated():
        with teacher.predictor.pacing("Reading", len(labelled)):
            answers = task.type.teacher_answers(read(labelled.inputs))
        truth = task.type.completed(labelled.soft_targets(data.type), answers)
        soft = [answers + LABEL_SHARE * (truth - answers)]
        rows = labelled
        for table, spec in tables:
            if spec is None:
                continue
            inputs = spec.read(table)
            new = first_seen(inputs, np.concatenate([dev.fingerprints, rows.fingerprints]))
            note(f"{task.name}: the teacher reads {len(new):,} unlabelled rows of {table.name}.")
            with teacher.predictor.pacing("Reading", len(new)):
                outputs = read(inputs.take(new))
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
