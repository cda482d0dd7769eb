"""Training one member through its stages."""

from dataclasses import dataclass, replace

import numpy as np

from tercet.data.task import TaskData
from tercet.model.network import Network
from tercet.plan.plan import MemberPlan
from tercet.runs.manifest import History, Member
from tercet.runs.run import Arrays
from tercet.training.context import Context
from tercet.training.stage import train_stage
from tercet.training.step import seed_torch


@dataclass
class Trained:
    record: Member
    weights: Arrays
    outputs: Arrays  # of each task, on its dev rows


def train_member(context: Context, plan: MemberPlan) -> Trained:
    recipe, workspace = context.recipe, context.workspace
    # Weights can be averaged only if they set out from the same point.
    seed_torch([recipe.seed if recipe.ensemble == "weights" else plan.seed], context.device)
    records = [context.records[task.name] for task in plan.tasks]
    network = Network(context.checkpoint.config, records, context.start.pooler, recipe.projected_attention)
    for part in [*network.heads, *network.adapters]:
        part.initialise()  # type: ignore[operator]
    fresh = set(network.tasks) - context.start.load(network)

    record, outputs = Member(tasks=plan.kept, seed=plan.seed), {}
    for place, stage in enumerate(plan.stages):
        name = f"stage-{context.stages_begun}"
        if workspace and (saved := workspace.load(name)):
            arrays, notes = saved
            history, outputs = History(**notes), _part(arrays, "outputs.")
            network.adopt_arrays(_part(arrays, "weights."), f"the checkpoint in {workspace.folder}")
            workspace.resumed_steps += history.steps
        else:
            state = train_stage(context, network.to(context.device), stage, [plan.seed, place], fresh)
            history, outputs = state.history, state.best_outputs
            if workspace and context.ranks.first and context.stages_begun + 1 < context.stages:
                arrays = {f"weights.{key}": array for key, array in network.arrays().items()}
                workspace.save(name, arrays | {f"outputs.{key}": a for key, a in outputs.items()}, history.model_dump())
                workspace.discard(f"checkpoint-{context.stages_begun}")
        context.stages_begun += 1
        record.history.append(history)
        fresh -= {task.name for task in stage.tasks if stage.name != "pretrain"}

    del network.heads[len(plan.kept) :], network.adapters[len(plan.kept) :]
    return Trained(record, network.arrays(), outputs)


def refit_member(context: Context, plan: MemberPlan, first: Trained) -> Trained:
    """Train again from the start with the dev rows added, for as many epochs as did best without them."""
    stages = []
    for stage, history in zip(plan.stages, first.record.history, strict=True):
        tasks = [_with_dev_rows(task) for task in stage.tasks]
        name = "refit" if stage.name == "train" else stage.name
        stages.append(replace(stage, name=name, tasks=tasks, stop_after=history.best_epoch))
    again = train_member(context, replace(plan, stages=stages))
    again.record.history[:0] = first.record.history
    return replace(again, outputs=first.outputs)


def _with_dev_rows(task: TaskData) -> TaskData:
    soft, targets = task.soft, task.dev.targets
    if soft is not None:  # the dev rows have no teacher, so their own labels stand in
        certain = np.eye(task.kind.size, dtype=soft.dtype)[targets] if soft.ndim > targets.ndim else targets
        soft = np.concatenate([soft, certain])
    return replace(task, train=task.train + task.dev, dev=task.dev.take(np.arange(0)), soft=soft)


def _part(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def average_weights(context: Context, members: list[Trained], dev: list[TaskData]) -> list[Trained]:
    """One member for each set of tasks, with the mean of its seeds' weights, and its outputs on the `dev` tasks."""
    merged, count = [], context.recipe.seeds
    for seeds in (members[start : start + count] for start in range(0, len(members), count)):
        first = seeds[0].record
        weights = {name: _mean([seed.weights[name] for seed in seeds]) for name in seeds[0].weights}
        records = [context.records[name] for name in first.tasks]
        network = Network(context.checkpoint.config, records, context.start.pooler, context.recipe.projected_attention)
        network.adopt_arrays(weights, "the average")
        network.to(context.device)
        outputs = {
            task.name: context.outputs(network, [task.name], context.tokens(task.dev.texts, task.name))[0]
            for task in dev
            if task.name in first.tasks
        }
        history = [stage for seed in seeds for stage in seed.record.history]
        merged.append(Trained(Member(tasks=first.tasks, seed=first.seed, history=history), weights, outputs))
    return merged


def _mean(arrays: list[np.ndarray]) -> np.ndarray:
    return np.mean(arrays, axis=0).astype(arrays[0].dtype)
