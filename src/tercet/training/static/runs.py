"""The run of a static student: alone, or as a cascade with its teacher."""

import platform
import time
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np

from tercet import __version__
from tercet.data.inputs import Inputs
from tercet.data.rows import row_places
from tercet.data.task import TaskData
from tercet.data.traces import learnt_record
from tercet.inference.predictor import Predictor
from tercet.metrics.baselines import trivial
from tercet.metrics.calibration import calibrated
from tercet.metrics.gate import Gate
from tercet.metrics.scores import score
from tercet.recipe.recipe import Recipe, as_json
from tercet.runs.manifest import STATIC, Manifest, Member, Task
from tercet.runs.run import Arrays, Run
from tercet.training.static.student import Learner, Taught
from tercet.training.trees import score_within

# How a task reads its texts. A student has its teacher's, whatever the teacher's settings left open.
READING = {"max_length", "truncate", "window", "cleanup", "prompts", "pooling", "pair", "token_types"}


@dataclass
class _Part:
    """What one task adds to the run."""

    task: Task
    member: Member
    learner: Learner
    rows: Arrays


@dataclass
class _Gated:
    """A cascade's student for one task, and the held-out texts that chose its gate."""

    learner: Learner
    gate: Gate
    held: Inputs
    answers: np.ndarray  # the teacher's, for those texts
    teachers_dev: tuple[np.ndarray, np.ndarray | None]  # as `_teachers_dev_outputs` gives them


def static_run(teacher: Predictor, lessons: list[Taught], recipe: Recipe, began: float) -> Run:
    """Teach a student for each task.

    Args:
        teacher: The teacher.
        lessons: What it has taught of each task.
        recipe: The student's keys.
        began: When the teacher began to read, by `time.perf_counter`.

    Returns:
        A run in memory, with no encoder.
    """
    parts = [_alone(teacher, lesson, recipe) for lesson in lessons]
    manifest = _manifest(teacher.run, parts, recipe, began)
    return _run(manifest, teacher.run, [], parts, lessons)


def cascade_run(
    teacher: Predictor, kept: Run, lessons: list[Taught], recipe: Recipe, began: float, agreement: float
) -> Run:
    """Teach a student for each task, and put it before the teacher.

    Args:
        teacher: The teacher.
        kept: Its run, with only the tasks that are taught.
        lessons: What it has taught of each task.
        recipe: The student's keys.
        began: When the teacher began to read, by `time.perf_counter`.
        agreement: The share of rows on which the cascade is to give the teacher's answer.

    Returns:
        A run in memory, which has the teacher's members and then the students.
    """
    gated = {lesson.task.name: _gated(teacher, lesson, recipe, agreement) for lesson in lessons}
    parts = [
        _before_teacher(teacher, own, [gated[task] for task in kept.manifest.answered_with(name)], recipe)
        for name, own in gated.items()
    ]
    manifest = _manifest(kept, parts, recipe, began)
    manifest.members[:0] = kept.manifest.members
    manifest.refit = kept.manifest.refit
    return _run(manifest, kept, [kept.weights(place) for place in range(len(kept.manifest.members))], parts, lessons)


def _alone(teacher: Predictor, lesson: Taught, recipe: Recipe) -> _Part:
    data = lesson.task
    learner = Learner(teacher, lesson, recipe.seed, recipe.epochs, temperature=1.0)
    outputs, _ = learner.read(data.dev.inputs)
    task = _task(teacher.tasks[data.name], data)
    task.blend = {}
    task.type, decided = calibrated(data.type, task.metric, outputs, data.dev.targets, data.dev.units())
    task.scores = score(task.type, outputs, data.dev.targets, decided)
    member = Member(type=STATIC, tasks=[data.name], seed=recipe.seed, history=[learner.history])
    return _Part(task, member, learner, _rows(data, outputs, decided, teachers={}))


def _gated(teacher: Predictor, lesson: Taught, recipe: Recipe, agreement: float) -> _Gated:
    learnt, held = lesson.parted()
    data = learnt.task
    learner = Learner(teacher, learnt, recipe.seed, recipe.epochs, data.type.temperature)
    teachers_dev = _teachers_dev_outputs(teacher, data)
    inputs = held.task.train.inputs + data.dev.inputs
    answers = np.concatenate([held.task.train.targets, data.type.decode(teachers_dev[0])])
    return _Gated(learner, learner.gate(inputs, answers, agreement), inputs, answers, teachers_dev)


def _passed_on(levels: list[_Gated], inputs: Inputs) -> np.ndarray:
    """The rows that any level of a tree passes on. A task outside a tree is its only level."""
    return np.any([level.gate.passes_on(*level.learner.signs(inputs)) for level in levels], axis=0)


def _before_teacher(teacher: Predictor, gated: _Gated, levels: list[_Gated], recipe: Recipe) -> _Part:
    """The cascade decides by the teacher's temperature and thresholds, so a row that is passed on gets its answer."""
    learner = gated.learner
    gate = gated.gate
    gate.record(_passed_on(levels, gated.held), learner.agrees(gated.held, gated.answers))
    data = learner.task
    dev = data.dev
    theirs, their_decided = gated.teachers_dev
    own, _ = learner.read(dev.inputs)
    outputs = np.where(_passed_on(levels, dev.inputs)[:, None], theirs, own)
    decided = None if their_decided is None else outputs + (their_decided - theirs)
    task = _task(teacher.tasks[data.name], data)
    task.learnt_dev_rows = min(teacher.tasks[data.name].learnt_dev_rows, len(dev))
    task.scores = score(task.type, outputs, dev.targets, decided)
    task.rivals = {"teacher": score(task.type, theirs, dev.targets, their_decided)}
    task.rivals["student"] = score(task.type, own, dev.targets)
    rows = _rows(data, outputs, decided, teacher.run.rows(data.name))
    member = Member(type=STATIC, tasks=[data.name], seed=recipe.seed, history=[learner.history], gate=gate)
    return _Part(task, member, learner, rows)


def _teachers_dev_outputs(teacher: Predictor, data: TaskData) -> tuple[np.ndarray, np.ndarray | None]:
    """Its outputs, and those that score its decisions fairly. Saved ones are from before any refit."""
    if not teacher.run.has_rows:
        return teacher.outputs(data.name, data.dev.inputs), None
    saved = teacher.run.rows(data.name)
    shared = np.isin(row_places(saved["sources"], saved["lines"]), data.dev.places)
    return saved["outputs"][shared], saved["decided"][shared] if "decided" in saved else None


def _task(teachers: Task, data: TaskData) -> Task:
    """The student's task reads as the teacher's does, and has its own rows. It has no scores yet."""
    metric = data.settings.metric or teachers.metric
    settings = as_json(data.settings, everything=True) | teachers.model_dump(include=READING) | {"metric": metric}
    own = {
        "type": data.type,
        "text": data.input_spec.texts,
        "label": data.settings.label[0],
        "metric": metric,
        "published": False,
        "inherited": teachers.goal,
        "settings": settings,
        "sources": data.sources,
        "lineage": [],
        "split": data.split,
        "train_rows": len(data.train),
        "dev_rows": len(data.dev),
        "unused_rows": 0,
        "learnt_dev_rows": int(np.isin(data.dev.fingerprints, data.train.fingerprints).sum()),
        "unlabelled_rows": 0,
        "unlabelled_hurt": False,
        "train_scores": {},
        "rivals": {},
        "baseline": trivial(data.type, data.new_rows.targets, data.dev.targets),
    }
    return teachers.under(None).model_copy(update=own)


def _rows(data: TaskData, outputs: np.ndarray, decided: np.ndarray | None, teachers: Arrays) -> Arrays:
    """What the run keeps of a task's rows. A run that holds its teacher has learnt the `teachers` too."""
    dev = data.dev
    rows = {"outputs": outputs, "targets": dev.targets, "lines": dev.lines, "sources": dev.sources}
    rows |= {"groups": dev.units(), "held_out": dev.fingerprints} | learnt_record([data.train.inputs], teachers)
    rows["taught"] = data.train.fingerprints[data.only_taught]
    return rows if decided is None else rows | {"decided": decided}


def _manifest(teacher: Run, parts: list[_Part], recipe: Recipe, began: float) -> Manifest:
    """The record of the encoder stays, since the student has its tokenizer and its licence."""
    versions = {"tercet": __version__, "python": platform.python_version()}
    return Manifest(
        versions=versions | {name: version(name) for name in ("torch", "tokenizers")},
        recipe=as_json(recipe, everything=True),
        encoder=teacher.manifest.encoder,
        tasks={part.task.name: part.task for part in parts},
        members=[part.member for part in parts],
        seconds=time.perf_counter() - began,
    )


def _run(
    manifest: Manifest, teacher: Run, first_weights: list[Arrays], parts: list[_Part], lessons: list[Taught]
) -> Run:
    weights = [*first_weights, *(part.learner.arrays for part in parts)]
    rows = {part.task.name: part.rows for part in parts}
    manifest.trees = [tree for tree in teacher.manifest.trees if rows.keys() >= set(tree.tasks)]
    for tree in manifest.trees:
        score_within(tree, manifest.tasks, [lesson.task for lesson in lessons], rows)
    statistics = {part.task.name: part.learner.statistics for part in parts if part.learner.statistics}
    return Run(manifest, teacher.tokenizer_json, None, weights, rows, statistics)
