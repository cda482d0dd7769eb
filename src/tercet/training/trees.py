"""A run's trees of labels: finding them, and scoring the dev rows as they will be answered."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from tercet.data.shared import SharedRows
from tercet.data.task import TaskData
from tercet.data.trees import Tree, find_trees
from tercet.metrics.scores import score
from tercet.runs.manifest import Task
from tercet.runs.run import Arrays
from tercet.training.context import Context
from tercet.wording import quoted


def with_trees(context: Context, tasks: list[TaskData], saved: dict[str, Arrays]) -> list[Tree]:
    """Find the tasks' trees, and hold their dev outputs and scores to them.

    Args:
        context: The run's, whose records have their temperatures and thresholds.
        tasks: Those that the run keeps.
        saved: What the run keeps of each task's rows. It is changed in place, as the records' scores are.

    Returns:
        The trees.
    """
    alike: dict[Hashable, list[TaskData]] = defaultdict(list)
    for task in tasks:
        record = context.records[task.name]
        if task.settings.tree and task.type.exclusive and task.sources:
            alike[task.sources[0].sha256, record.input_spec, record.tokenization].append(task)
    earlier = context.plan.start.run.manifest.trees if context.plan.start.run else []
    trees = [tree for group in alike.values() if len(group) > 1 for tree in find_trees(group, earlier)]
    for tree in trees:
        context.callback.note(
            f"{quoted(tree.tasks)} form a tree, so their answers are always one of its {len(tree.paths):,} paths."
            " To answer them apart, --set tree=false."
        )
        score_within(tree, context.records, tasks, saved)
    return trees


def score_within(tree: Tree, records: dict[str, Task], tasks: list[TaskData], saved: dict[str, Arrays]) -> None:
    """Hold the dev outputs of a tree's tasks to it, and score them again. `records` and `saved` change in place."""
    devs = {task.name: task.dev for task in tasks if task.name in tree.tasks}
    rows = SharedRows.of(list(devs.values()))
    types = {name: records[name].type for name in devs}
    # A row that lacks one task's label has no outputs for that task, which then favours no class.
    outputs = {name: rows.spread(place, saved[name]["outputs"]) for place, name in enumerate(devs)}
    reconciled, _ = tree.reconciled(types, outputs)
    for name, places in zip(devs, rows.places, strict=True):
        records[name].below_leaves = bool(tree.ends_above(name).any())
        own = saved[name]
        moved = (reconciled[name][places] != own["outputs"]).any(axis=1, keepdims=True)
        own["outputs"] = reconciled[name][places]
        if "decided" in own:
            own["decided"] = np.where(moved, own["outputs"], own["decided"])
        records[name].scores = score(types[name], own["outputs"], devs[name].targets, own.get("decided"))
