"""Members taken in turn: the student reads every row, and the teacher reads those that the gate passes on."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tercet.data.inputs import Inputs
from tercet.inference.members import Reading, Request
from tercet.inference.static import StaticMembers, unfamiliar_share
from tercet.metrics.gate import margins
from tercet.progress import Progress

Read = Callable[[Inputs, Request, Progress | None], Reading]


def in_turn(
    students: StaticMembers, teacher: Read, inputs: Inputs, request: Request, progress: Progress | None
) -> Reading:
    """Read some rows as a cascade does.

    Args:
        students: The run's, each of which has a gate.
        teacher: Reads rows with the run's other members.
        inputs: One row or more.
        request: What is wanted of them.
        progress: Hears how many rows are done.

    Returns:
        The teacher's outputs for the rows that were passed on, and the student's for the rest. Vectors and novelty are
        always the student's, so that they can be compared between rows.
    """
    if not request.outputs:
        return students.read(inputs, request, progress)
    passed: dict[str, list[np.ndarray]] = {task: [] for task in request.outputs}
    whole = Reading.filled(len(inputs), _first_readings(students, inputs, request, passed))
    unsure = {task: np.concatenate(parts) for task, parts in passed.items()}
    # A tree's answer weighs its levels together, so they must all come from one model.
    together = students.run.manifest.answered_with
    by_task = {task: np.any([unsure[t] for t in together(task) if t in unsure], axis=0) for task in unsure}
    rows = np.flatnonzero(np.logical_or.reduce(list(by_task.values())))
    if not len(rows):
        if progress:
            progress.advance(len(inputs))
        return whole
    # The teacher's rows take nearly all the time, so each stands for its part of all the rows.
    scaled = progress and progress.scaled(len(inputs) / len(rows))
    second = teacher(inputs.take(rows), Request(request.tokenization, request.outputs), scaled)
    for task, own in by_task.items():
        whole.outputs[task][own] = second.outputs[task][own[rows]]
    return whole


def _first_readings(
    students: StaticMembers, inputs: Inputs, request: Request, passed: dict[str, list[np.ndarray]]
) -> Iterator[Reading]:
    """The student's readings, a chunk at a time. Which of a chunk's rows are passed on is added to `passed`."""
    run = students.run
    with_novelty = tuple(task for task in request.outputs if task in run.novelty_statistics)
    for reading in students.readings(inputs, replace(request, novelty=with_novelty, vectors=request.outputs), None):
        for task in request.outputs:
            margin = margins(run.manifest.tasks[task].under(None).type, reading.outputs[task])
            unfamiliar = unfamiliar_share(reading.vectors[task])
            passed[task].append(run.manifest.gates[task].passes_on(margin, reading.novelty.get(task), unfamiliar))
        reading.novelty = {task: reading.novelty[task] for task in request.novelty}
        reading.vectors = {task: reading.vectors[task] for task in request.vectors}
        yield reading
