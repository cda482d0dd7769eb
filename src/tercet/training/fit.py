"""From a recipe and its tasks' rows to a run in memory."""

import platform
import time
from contextlib import nullcontext
from importlib.metadata import version

import numpy as np
import torch

from tercet import __version__
from tercet.data.identity import fingerprints
from tercet.data.task import TaskData
from tercet.data.task_types import Multilabel, Regression
from tercet.inference.ranks import ALONE, Ranks
from tercet.metrics.calibration import fit_temperature
from tercet.metrics.scores import score
from tercet.model.hardware import choose_device, choose_dtype
from tercet.plan.defaults import complete_head, wants_refit
from tercet.plan.encoder import choose_checkpoint
from tercet.plan.plan import MemberPlan, describe_task, plan_members
from tercet.plan.refusals import refuse_nonsense
from tercet.plan.start import starting_point
from tercet.recipe.recipe import Recipe, as_json
from tercet.runs.callbacks import Callback
from tercet.runs.manifest import EncoderRecord, Manifest, Task
from tercet.runs.run import Arrays, Run
from tercet.runs.workspace import Workspace
from tercet.training.context import Context, TokenCache
from tercet.training.heap import kept_heap
from tercet.training.member import Trained, average_weights, refit_member, train_member


class Fit:
    """A run that is planned and checked. Nothing is trained until `run` is called."""

    def __init__(
        self,
        recipe: Recipe,
        tasks: list[TaskData],
        callback: Callback | None = None,
        workspace: Workspace | None = None,
        ranks: Ranks = ALONE,
        cache: TokenCache | None = None,
    ) -> None:
        callback, device = callback or Callback(), choose_device(recipe.device)
        checkpoint = choose_checkpoint(recipe, tasks, callback, gpu=device.type == "cuda")
        start = starting_point(checkpoint, tasks)
        self.tasks = [complete_head(start.adapt(task), checkpoint, recipe.device, callback) for task in tasks]
        for before, after in zip(tasks, self.tasks, strict=True):
            for warning in after.warnings[len(before.warnings) :]:
                callback.warn(warning)
        self.members: list[MemberPlan] = plan_members(recipe, self.tasks, checkpoint, device.type == "cpu")
        refuse_nonsense(recipe, self.tasks, self.members, checkpoint)

        records = {task.name: describe_task(task, checkpoint, start.pooling(task)) for task in self.tasks}
        for record in records.values():
            if record.pooling == "cls" and not start.pooler:
                callback.note(f"{checkpoint.name} has no pooler, so `cls` is the first token's vector as it is.")
                record.pooling = "first"
        self.refit = wants_refit(recipe, self.tasks)
        if self.refit and recipe.refit is None:
            # So few dev rows cannot rank the epochs, and the last ones, at a low rate, matter. Both models take
            # them all, so that the first one's scores and calibration suit the second.
            for stage in (stage for member in self.members for stage in member.stages):
                stage.keep_last, stage.settings = True, stage.settings.model_copy(update={"patience": None})
        stages = sum(len(member.stages) for member in self.members) * (2 if self.refit else 1)
        dtype, cache = choose_dtype(recipe.precision, device), {} if cache is None else cache
        self.context = Context(
            recipe, checkpoint, start, records, device, dtype, ranks, callback, workspace, cache, stages
        )

    def run(self) -> Run:
        context, began = self.context, time.perf_counter()
        device, kept = context.device, [task for task in self.tasks if any(task.name in m.kept for m in self.members)]
        self._announce()
        # Training draws from torch's generators, and the caller's streams must come out as they went in.
        generators = torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type)
        with generators, torch.enable_grad(), kept_heap() if device.type == "cpu" else nullcontext():
            members = self._train(kept)
        rows = {task.name: self._conclude(task, members) for task in kept}
        manifest = self._manifest({name: context.records[name] for name in rows}, members)
        manifest.seconds = time.perf_counter() - began
        return Run(manifest, context.checkpoint.tokenizer_json, None, [member.weights for member in members], rows)

    def _train(self, kept: list[TaskData]) -> list[Trained]:
        context = self.context
        souped = context.recipe.ensemble == "weights" and context.recipe.seeds > 1
        first = [train_member(context, plan) for plan in self.members]
        scored = average_weights(context, first, kept) if souped else first
        if not self.refit:
            return scored
        for member in first:
            member.weights = {}
        again = [refit_member(context, plan, member) for plan, member in zip(self.members, first, strict=True)]
        again = average_weights(context, again, []) if souped else again
        return [Trained(new.record, new.weights, old.outputs) for new, old in zip(again, scored, strict=True)]

    def _announce(self) -> None:
        context, callback = self.context, self.context.callback
        precision = "bf16" if context.dtype == torch.bfloat16 else "fp32"
        ranks = f", over {context.ranks.count} ranks" if context.ranks.count > 1 else ""
        callback.note(f"Encoder: {context.checkpoint.name}, on {context.device} in {precision}{ranks}")
        if self.refit and context.recipe.refit is None:
            callback.note(
                "With so few rows, the model is then trained again on all of them. To skip that, --set refit=false."
            )
        for task in self.tasks:
            cut = [
                int(context.tokens(rows.texts, task.name).truncated.sum())
                for rows in (task.train, task.dev)
                if len(rows)
            ]
            if any(cut):
                counts = " and ".join(f"{n:,} {role}" for n, role in zip(cut, ("training", "dev"), strict=False) if n)
                callback.note(f"{task.name}: {counts} rows are cut at {context.records[task.name].max_length} tokens.")
            seen = context.start.seen(task.name)
            if len(seen) and (count := np.isin(fingerprints(task.dev.texts), seen).sum()):
                callback.warn(
                    f"The earlier run was trained on {count:,} dev rows of {task.name!r}: their score is too high."
                )

    def _conclude(self, task: TaskData, members: list[Trained]) -> Arrays:
        """Fill in a task's scores, and give the arrays that the run keeps of its rows."""
        record, dev = self.context.records[task.name], task.dev
        mine = [member for member in members if task.name in member.record.tasks]
        outputs = np.mean([member.outputs[task.name] for member in mine], axis=0)
        if not isinstance(record.kind, Regression):
            record.kind.temperature = fit_temperature(record.kind, outputs, dev.targets)
        if isinstance(record.kind, Multilabel):
            record.kind.fit_thresholds(outputs, dev.targets)
        record.scores = score(record.kind, outputs, dev.targets)
        last = [[stage for stage in member.record.history if stage.name == "train"][-1] for member in mine]
        on_train = [stage.epochs[stage.best_epoch - 1].train[task.name] for stage in last]
        record.train_scores = {name: float(np.mean([scores[name] for scores in on_train])) for name in on_train[0]}
        learnt = [task.train, dev] if self.refit else [task.train]
        trained = np.concatenate([self.context.start.seen(task.name), *(fingerprints(rows.texts) for rows in learnt)])
        return {
            "outputs": outputs,
            "targets": dev.targets,
            "lines": dev.lines,
            "sources": dev.sources,
            "trained": np.unique(trained),
        }

    def _manifest(self, tasks: dict[str, Task], members: list[Trained]) -> Manifest:
        context, checkpoint = self.context, self.context.checkpoint
        encoder = EncoderRecord(
            name=checkpoint.name,
            config=checkpoint.config,
            tokenizer_config=checkpoint.tokenizer_config,
            max_length=checkpoint.max_length,
            pooling=checkpoint.pooling,
            sentence_model=checkpoint.sentence_model,
            pooler=context.start.pooler,
            projected_attention=context.recipe.projected_attention,
        )
        versions = {"tercet": __version__, "python": platform.python_version(), "torch": str(torch.__version__)}
        return Manifest(
            versions=versions | {"tokenizers": version("tokenizers")},
            recipe=as_json(context.recipe, everything=True) | {"model": checkpoint.name},
            encoder=encoder,
            tasks=tasks,
            members=[member.record for member in members],
            refit=self.refit,
            device=torch.cuda.get_device_name(context.device) if context.device.type == "cuda" else context.device.type,
            precision="bf16" if context.dtype == torch.bfloat16 else "fp32",
            ranks=context.ranks.count,
            resumed_from_step=context.workspace.resumed_steps if context.workspace else 0,
        )
