"""From a plan to a run in memory: each member through its stages, then the refit, calibration and scores."""

import platform
import time
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from itertools import product
from typing import Any

import numpy as np
import torch

from tercet import __version__
from tercet.data.task import TaskData
from tercet.data.traces import learnt_record
from tercet.data.windows import pooled_outputs
from tercet.distributed import ALONE, Ranks
from tercet.metrics.calibration import calibrated
from tercet.metrics.scores import score
from tercet.model.process import own_generators
from tercet.plan.plan import MemberPlan, Plan
from tercet.recipe.recipe import as_json
from tercet.runs.callbacks import Callback
from tercet.runs.manifest import SHALLOW, History, Manifest, Member
from tercet.runs.run import Arrays, Run
from tercet.runs.workspace import Workspace
from tercet.training.alignment import aligned
from tercet.training.blend import Blend, blend_shallow
from tercet.training.context import Context, TokenCache
from tercet.training.heap import kept_heap
from tercet.training.loop import Diverged
from tercet.training.methods.self_training import self_train
from tercet.training.mixing import choose_mix, drawn_back
from tercet.training.novelty import novelty_statistics
from tercet.training.passes import seed_torch
from tercet.training.stage import train_stage
from tercet.training.trees import with_trees
from tercet.training.warm_start import load_start


@dataclass
class Trained:
    record: Member
    weights: Arrays
    outputs: Arrays  # of each task, on its dev rows


def fit(
    plan: Plan,
    callback: Callback | None = None,
    workspace: Workspace | None = None,
    ranks: Ranks = ALONE,
    cache: TokenCache | None = None,
    novelty: bool = True,
) -> Run:
    """Execute a plan. Checkpoints go to the workspace, and runs that are given one cache share their tokenising.

    A run that will only be scored can do without `novelty`.
    """
    began = time.perf_counter()
    context = Context(plan, callback or Callback(), workspace, ranks, {} if cache is None else cache)
    device, kept = context.device, [task for task in plan.tasks if any(task.name in m.kept for m in plan.members)]
    _announce(context)
    with own_generators(device), torch.enable_grad(), kept_heap() if device.type == "cpu" else nullcontext():
        scored, members = _train(context, kept)
        blends = {task.name: blend for task in kept if (blend := _blend(context, task, members))}
        rows = {task.name: _conclude(context, task, members, blends.get(task.name)) for task in kept}
        trees = with_trees(context, kept, rows)
        for task, (old, new) in product(kept, zip(scored, members, strict=True)):
            if new is not old and task.name in old.record.tasks:
                new.weights = aligned(context, task, old.record.tasks, old.weights, new.weights)
        statistics = {}
        for task in kept if novelty else []:
            old, new = next(pair for pair in zip(scored, members, strict=True) if task.name in pair[0].record.tasks)
            if found := novelty_statistics(context, task, old.record.tasks, old.weights, new.weights):
                statistics[task.name] = found
    for name, blend in blends.items():
        record = Member(type=SHALLOW, tasks=[name], seed=plan.settings.seed)
        members = [*members, *(Trained(record, model.arrays(), {}) for model in blend.models)]
    versions = {"tercet": __version__, "python": platform.python_version(), "torch": str(torch.__version__)}
    manifest = Manifest(
        versions=versions | {"tokenizers": version("tokenizers")},
        recipe=_recipe_record(plan),
        settings=as_json(plan.settings, everything=True),
        encoder=plan.encoder,
        tasks={name: context.records[name] for name in rows},
        members=[member.record for member in members],
        trees=trees,
        refit=bool(context.plan.settings.refit),  # not if it diverged
        seconds=time.perf_counter() - began,
        device=torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        precision=context.precision,
        ranks=context.ranks.count,
        resumed_from_step=context.workspace.resumed_steps if context.workspace else 0,
    )
    weights = [member.weights for member in members]
    return Run(manifest, plan.start.checkpoint.tokenizer_json, None, weights, rows, statistics)


def _recipe_record(plan: Plan) -> dict[str, Any]:
    """The recipe with the model that was used, and with no length that the model cannot read."""
    recipe = as_json(plan.recipe, everything=True) | {"model": plan.settings.model}
    for keys in [recipe, *recipe["tasks"].values()]:
        if keys.get("max_length"):
            keys["max_length"] = min(keys["max_length"], plan.encoder.max_length)
    return recipe


def _announce(context: Context) -> None:
    plan, note = context.plan, context.callback.note
    ranks = f", over {context.ranks.count} ranks" if context.ranks.count > 1 else ""
    note(f"Encoder: {plan.settings.model}, on {context.device} in {context.precision}{ranks}")
    if plan.settings.refit and not plan.recipe.refit:
        note(
            "The table is small, so after scoring, the model is refitted with the dev rows too."
            " To skip that, --set refit=false."
        )
    for task in plan.tasks:
        parts = {role: rows for role, rows in (("training", task.train), ("dev", task.dev)) if len(rows)}
        counts = {role: context.tokens(rows.inputs, task.name).truncated.sum() for role, rows in parts.items()}
        if said := " and ".join(f"{count:,} {role}" for role, count in counts.items() if count):
            note(f"{task.name}: {said} rows are cut at {task.settings.max_length} tokens.")
        if count := np.isin(task.dev.fingerprints, plan.start.learnt(task.name)).sum():
            context.callback.warn(
                f"The earlier run was trained on {count:,} dev rows of {task.name!r}: their score is too high."
            )


def _train(context: Context, kept: list[TaskData]) -> tuple[list[Trained], list[Trained]]:
    """The members that were scored on the dev rows, and those to save."""
    plan = context.plan
    first = [_train_member(context, member) for member in plan.members]
    scored = _ensemble(context, first, kept)
    for member, task in product(scored, kept):
        if task.settings.retrieval and task.name in member.record.tasks:
            member.outputs[task.name] = choose_mix(context, task, member.record.tasks, member.weights)
    scored = [_drawn_back(context, member) for member in scored]
    for task in kept:
        _score_windows_together(context, task, [member for member in scored if task.name in member.record.tasks])
    if not plan.settings.refit:
        return scored, scored
    try:
        again = [_refit_member(context, member, done) for member, done in zip(plan.members, first, strict=True)]
    except Diverged:
        context.callback.warn("The refit diverged, so the model from before it is saved. Lower learning_rate.")
        context.plan = plan.without_refit()
        return scored, scored
    refitted = [_drawn_back(context, member) for member in _ensemble(context, again, [])]
    return scored, [replace(new, outputs=old.outputs) for new, old in zip(refitted, scored, strict=True)]


def _score_windows_together(context: Context, task: TaskData, members: list[Trained]) -> None:
    """In prediction an ensemble is averaged before its windows are pooled, so its dev outputs must be so too."""
    if len(members) < 2 or not len(task.dev) or not context.records[task.name].tokenization.windowed:
        return
    tokens = context.tokens(task.dev.inputs, task.name)
    networks = (context.loaded(member.record.tasks, member.weights) for member in members)
    by_window = np.mean([context.outputs(network, [task.name], tokens.by_window())[0] for network in networks], axis=0)
    for member in members:
        member.outputs[task.name] = pooled_outputs(by_window, tokens.row_offsets, logits=bool(task.type.labels))


def _drawn_back(context: Context, member: Trained) -> Trained:
    return replace(member, weights=drawn_back(context, member.record.tasks, member.weights))


def _refit_member(context: Context, member: MemberPlan, first: Trained) -> Trained:
    if context.plan.settings.refit == "continue":
        again = _train_member(context, member.continued(), first.weights)
        # So short a stage leans towards its few rows. Halfway, the model has what both stages taught it.
        again.weights = _mean([first.weights, again.weights])
    else:
        again = _train_member(context, member.refitted([0 if s.undone else s.best_epoch for s in first.record.history]))
    if any(stage.diverged for stage in again.record.history):  # the first model's scores would not describe it
        raise Diverged
    again.record.history[:0] = first.record.history
    return again


def _train_member(context: Context, member: MemberPlan, weights: Arrays | None = None) -> Trained:
    """From the plan's start, or on from these weights."""
    settings, workspace = context.plan.settings, context.workspace
    stages = sum(len(own.stages) for own in context.plan.members) * (2 if settings.refit else 1)
    # Weights can be averaged only if they set out from the same point.
    seed_torch([settings.seed if settings.ensemble == "weights" else member.seed], context.device)
    network = context.network([task.name for task in member.tasks])
    fresh: set[str] = set()
    if weights:  # copied, since training writes into them and their model may yet be the one to save
        network.adopt_arrays({name: array.copy() for name, array in weights.items()}, "the scored model")
    else:
        for part in [*network.heads, *network.adapters]:
            part.initialise()  # type: ignore[operator]
        fresh = set(network.tasks) - load_start(network, context.plan.start)
    record, outputs = Member(tasks=member.kept, seed=member.seed), {}
    for place, stage in enumerate(member.stages):
        name = f"stage-{context.stages_begun}"
        if workspace and (saved := workspace.load(name)):
            arrays, notes = saved
            history, outputs = History(**notes), _part(arrays, "outputs.")
            network.adopt_arrays(_part(arrays, "weights."), f"the checkpoint in {workspace.folder}")
            workspace.resumed_steps += history.steps
        else:
            train = partial(self_train, before=outputs) if stage.guesses else train_stage
            state = train(context, network.to(context.device), stage, [member.seed, place], fresh)
            history, outputs = state.history, state.best_outputs
            if workspace and context.ranks.first and context.stages_begun + 1 < stages:
                arrays = {f"weights.{key}": array for key, array in network.arrays().items()}
                workspace.save(name, arrays | {f"outputs.{key}": a for key, a in outputs.items()}, history.model_dump())
                workspace.discard(f"checkpoint-{context.stages_begun}")
        context.stages_begun += 1
        record.history.append(history)
        fresh -= {task.name for task in stage.tasks if stage.name != "pretrain"}
    del network.heads[len(member.kept) :], network.adapters[len(member.kept) :]
    return Trained(record, network.arrays(), outputs)


def _part(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _mean(models: list[Arrays]) -> Arrays:
    return {name: np.mean([own[name] for own in models], axis=0).astype(a.dtype) for name, a in models[0].items()}


def _ensemble(context: Context, members: list[Trained], dev: list[TaskData]) -> list[Trained]:
    """Where weights are averaged: one member for each set of tasks, with its outputs on the `dev` tasks.
    Averaging outputs needs nothing here, since the predictor does it."""
    merged, count = [], context.plan.settings.seeds
    if context.plan.settings.ensemble != "weights" or count == 1:
        return members
    for seeds in (members[start : start + count] for start in range(0, len(members), count)):
        first, weights = seeds[0].record, _mean([seed.weights for seed in seeds])
        network = context.loaded(first.tasks, weights)
        outputs = {
            task.name: context.outputs(network, [task.name], context.tokens(task.dev.inputs, task.name))[0]
            for task in dev
            if task.name in first.tasks and len(task.dev)
        }
        history = [stage for seed in seeds for stage in seed.record.history]
        merged.append(Trained(Member(tasks=first.tasks, seed=first.seed, history=history), weights, outputs))
    return merged


def _dev_outputs(task: TaskData, encoders: list[Trained]) -> np.ndarray:
    return np.mean([member.outputs[task.name] for member in encoders if task.name in member.record.tasks], axis=0)


def _blend(context: Context, task: TaskData, encoders: list[Trained]) -> Blend | None:
    """The task's blend with shallow models, if it asks for them and the dev rows show a gain."""
    if not (task.settings.words or task.settings.features) or not len(task.dev):
        return None
    plan = context.plan
    blend = blend_shallow(task, _dev_outputs(task, encoders), bool(plan.settings.refit), plan.start)
    if blend is None:
        what = "features" if task.settings.features else "words"
        context.callback.note(f"{task.name}: a model of the {what} adds nothing on the dev rows, so it is left out.")
    return blend


def _conclude(context: Context, task: TaskData, members: list[Trained], blend: Blend | None) -> Arrays:
    """Fill in a task's scores, and give the arrays that the run keeps of its rows."""
    record, dev = context.records[task.name], task.dev
    mine = [member for member in members if task.name in member.record.tasks]
    outputs = np.empty((0, record.type.size), np.float32)
    decided = None
    rows = {"lines": dev.lines, "sources": dev.sources, "groups": dev.units()}
    if len(dev):
        outputs = _dev_outputs(task, members)
        if blend:
            record.blend = blend.weights
            record.contributions = blend.contributions
            alone, decided = calibrated(record.type, record.metric, outputs, dev.targets, dev.units(), dev.votes)
            record.rivals["encoder"] = score(alone, outputs, dev.targets, decided)
            rows["encoder_outputs"] = outputs
            outputs = blend.outputs
        record.type, decided = calibrated(record.type, record.metric, outputs, dev.targets, dev.units(), dev.votes)
        record.scores = score(record.type, outputs, dev.targets, decided)
        scored = [[s for s in m.record.history if s.name in ("train", "self-train") and not s.undone] for m in mine]
        on_train = [last.epochs[last.best_epoch - 1].train[task.name] for *_, last in scored]
        record.train_scores = {name: float(np.mean([scores[name] for scores in on_train])) for name in on_train[0]}
        record.unlabelled_hurt = bool(task.unlabelled) and all(stages[-1].name == "train" for stages in scored)
        plain = [
            s.epochs[s.best_epoch - 1].dev[task.name] for s in scored[0] if s.name == "train" and task.name in s.tasks
        ]
        if task.unlabelled and plain and not record.unlabelled_hurt and context.plan.settings.seeds == 1:
            record.rivals["plain"] = plain[-1]
    learnt = [task.train, dev] if context.plan.settings.refit else [task.train]
    rows |= learnt_record([own.inputs for own in learnt], context.plan.start.rows(task.name))
    if decided is not None:
        rows["decided"] = decided
    if task.teacher:
        rows["taught"] = task.train.fingerprints[task.only_taught]
    if task.unlabelled:
        rows["guessed"] = np.union1d(rows.get("guessed", dev.fingerprints[:0]), task.unlabelled.fingerprints)
    return {"outputs": outputs, "targets": dev.targets, "held_out": dev.fingerprints} | rows
