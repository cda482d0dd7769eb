"""One stage of one member: the parts that the recipe asks for, put together and handed to the loop."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from tercet.checkpoints.pooling import POOLINGS
from tercet.data.batches import subset
from tercet.data.shared import SharedRows, sharing
from tercet.data.task import TaskData
from tercet.data.tokens import Tokens
from tercet.model import kernels
from tercet.model.kernels.attention import has_flash
from tercet.model.kernels.cuda.fusing import cuda_kernels
from tercet.model.network import Network
from tercet.model.published import read_published
from tercet.model.replay import Graphs, Replays
from tercet.plan.plan import StagePlan
from tercet.progress import Progress
from tercet.recipe.settings import FitSettings, TaskSettings
from tercet.runs.manifest import History
from tercet.training.context import Context
from tercet.training.evaluator import Evaluator
from tercet.training.head_start import favour_relevant_windows, start_heads
from tercet.training.loop import train_loop
from tercet.training.losses import LOSSES
from tercet.training.lower_layers import UpperLayersObjective, fits_in_memory
from tercet.training.methods.contrastive import Contrastive
from tercet.training.methods.masked_words import MaskedWordObjective, WordHead
from tercet.training.methods.pcgrad import PCGrad
from tercet.training.methods.smart import Bregman, smart
from tercet.training.objectives import FrozenObjective, Objective, TaskLoss
from tercet.training.optimiser import Optimiser
from tercet.training.passes import Passes, ReplayedPasses, seed_torch
from tercet.training.schedules import Schedule
from tercet.training.state import Saver, TrainState
from tercet.training.step import MovingAverage, Stepper, Sum
from tercet.training.weights import Weights, group_parameters


def train_stage(context: Context, network: Network, plan: StagePlan, seed: list[int], fresh: set[str]) -> TrainState:
    """Train the network in place. `fresh` names the tasks whose heads have learnt nothing yet."""
    settings, ranks = plan.settings, context.ranks
    assert settings.batch_size and settings.epochs
    seed_torch(seed, context.device)
    _choose_trainable(network, plan)
    network.encoder.set_dropout(settings.dropout, settings.attention_dropout)

    trained: nn.Module = network
    fused = {} if settings.freeze else _fused_kernels(context, network)
    kernels.for_prediction(network, fused=context.cpu_kernels)  # for the passes that come before the first step
    if plan.name == "pretrain":
        objectives, trained = _pretraining(context, network, plan)
        evaluator = Evaluator(context, network, [], frozen=False)
        kernels.for_training(network, None, fused)
    else:
        groups = sharing(plan.tasks, apart=settings.pcgrad or bool(network.adapters))
        largest = max(len(task.train) for task in plan.tasks)
        objectives = [make_objective(context, network, tasks, largest, settings) for tasks in groups]
        for objective in objectives:
            start_heads(context, objective, fresh)
            favour_relevant_windows(context, objective)
        evaluator = Evaluator(context, network, groups, settings.freeze)
        words_learn = not (settings.freeze or settings.frozen_layers)
        kernels.for_training(network, [each.tokens.ids for each in objectives] if words_learn else None, fused)

    averages: list[MovingAverage] = []
    if anchored := [objective for objective in objectives if objective.settings.bregman]:
        averages.append(bregman := Bregman(network))
        for objective in anchored:
            objective.regularisers.append(bregman)
    weights = Weights(trained, group_parameters(trained, settings), torch.float32 if context.int8 else context.dtype)
    combine = PCGrad(weights, ranks, len(objectives)) if settings.pcgrad else Sum(weights, ranks)
    passes = _passes(context, network, weights, settings.batch_size, bool(fused) and weights.master.is_cuda)
    alone = ranks.count == 1 and not settings.pcgrad
    optimiser = _fused_optimiser(weights, settings, alone) if fused else Optimiser(weights, settings)
    stepper = Stepper(objectives, optimiser, combine, passes, averages, settings, seed, ranks)

    rows = settings.batch_size * settings.accumulate
    sizes = [len(objective) for objective in objectives]
    orders = [objective.order for objective in objectives]
    schedule = Schedule(settings.schedule, sizes, rows, settings.epochs, seed, orders)
    steps = min(settings.epochs * schedule.steps_in_epoch, settings.max_steps or 1 << 62)
    stop = min(steps, (plan.stop_after or settings.epochs) * schedule.steps_in_epoch)
    history = History(
        name=plan.name, number=context.stages_begun, tasks=stepper.names, settings=settings.model_dump(), keep=plan.keep
    )
    state = TrainState(history, stepper.names, steps, context.device)
    saver = Saver(context.workspace, history.number, context.plan.settings.checkpoint_minutes, ranks)

    network.train()
    train_loop(stepper, schedule, steps, stop, evaluator, state, saver, context.callback)
    del stepper, optimiser  # their memory goes before the kept weights are read back
    assert state.best_weights is not None
    weights.load(state.best_weights)
    kernels.remove(network)
    return state


def _fused_kernels(context: Context, network: Network) -> kernels.Kernels:
    if context.device.type == "cpu":
        return context.cpu_kernels
    return cuda_kernels(network.config, context.device, context.dtype, learning=True)


def _fused_optimiser(weights: Weights, settings: FitSettings, alone: bool) -> Optimiser:
    if weights.master.is_cuda:
        from tercet.training.optimiser_cuda import CudaOptimiser

        return CudaOptimiser(weights, settings)
    from tercet.training.optimiser_cpu import CpuOptimiser

    return CpuOptimiser(weights, settings, alone)


def _choose_trainable(network: Network, plan: StagePlan) -> None:
    network.requires_grad_(False)
    frozen = plan.settings.frozen_layers
    learning: Any = network.encoder
    for part in [*learning.layers[frozen:], learning.final_norm] if frozen else [learning]:
        part.requires_grad_(not plan.settings.freeze)
    for task in plan.tasks if plan.name != "pretrain" else []:
        network.head(task.name).requires_grad_()
        if network.adapters:
            network.adapters[list(network.tasks).index(task.name)].requires_grad_()
        if network.pooler and POOLINGS[network.tasks[task.name].pooling][1]:
            network.pooler.requires_grad_(not plan.settings.freeze)


def _pretraining(context: Context, network: Network, plan: StagePlan) -> tuple[list[Objective], nn.Module]:
    assert network.config
    head = WordHead(network.config).to(context.device)
    if not head.load_published(read_published(context.plan.start.checkpoint.weight_files())):
        context.callback.note(f"{context.plan.encoder.name} has no head for masked words, so a new one is trained.")
    objectives: list[Objective] = [
        MaskedWordObjective(
            network,
            context.tokens(task.all_inputs, task.name).by_window(),
            head,
            context.tokenise.tokenizer,
            task.name,
        )
        for task, *_ in sharing(plan.tasks)
    ]
    return objectives, nn.ModuleDict({"encoder": network.encoder, "heads": head})


def _passes(context: Context, network: Network, weights: Weights, rows: int, fused: bool) -> Passes:
    # A replay needs attention that reads the offsets on the device. Flash attention does, but takes no bias.
    flash = network.config and not network.config.relative_buckets and has_flash(context.device, context.dtype)
    if (fused or flash) and context.plan.settings.graphs:
        return ReplayedPasses(Replays(context.device, context.dtype, fused, Graphs(context.device)), weights, rows)
    return Passes(context.device, context.dtype, fused)


def make_objective(
    context: Context, network: Network, tasks: list[TaskData], largest: int, stage: FitSettings
) -> Objective:
    """The objective of tasks that share their texts. `largest` is the size of the stage's largest task."""
    rows, settings = SharedRows.of([task.train for task in tasks]), tasks[0].settings

    def weight(task: TaskData) -> float:
        return largest / len(task.train) if settings.weight == "balanced" else settings.weight

    for task in tasks:
        # Two rounds of dropout keep a value with the product of their probabilities.
        network.head(task.name).dropout = 1 - (1 - settings.head_dropout) ** (2 if settings.head_dropout_twice else 1)
    if settings.retrieval:
        return Contrastive(context, network, tasks[0], weight(tasks[0]))
    task_losses = [
        TaskLoss(
            task.name,
            LOSSES[task.type.name](task.type, task.settings, task.train.targets, context.device),
            weight(task),
            rows.spread(number, task.learnt_targets),
            rows.spread(number, task.train.weights),
        )
        for number, task in enumerate(tasks)
    ]
    tokens = context.tokens(rows.inputs, tasks[0].name)
    if stage.freeze:
        frozen = FrozenObjective(network, tokens, task_losses, settings)
        frozen.vectors = _frozen_vectors(context, frozen, stage)
        return frozen
    if _lower_layers_repeat(context, network, tokens, settings, stage):
        upper = UpperLayersObjective(network, tokens, task_losses, settings)
        upper.run_lower_layers(stage.frozen_layers or 0, context.dtype)
        return upper
    objective = Objective(network, tokens, task_losses, settings)
    if settings.smart != "off" and settings.smart_weight:
        objective.regularisers.append(smart)
    return objective


def _lower_layers_repeat(
    context: Context, network: Network, tokens: Tokens, task: TaskSettings, stage: FitSettings
) -> bool:
    """Whether frozen layers would do the same work in several epochs, and it is worth keeping what they give."""
    if context.device.type != "cpu" or not stage.frozen_layers or stage.epochs == 1 or stage.max_steps:
        return False
    if tokens.windowed and len(tokens.offsets) > len(tokens) * task.max_windows * (stage.epochs or 1):
        return False  # most windows are never drawn
    reaches_into_them = bool(network.adapters) or task.smart != "off" or bool(task.bregman)
    return not reaches_into_them and fits_in_memory(len(tokens.ids), network.encoder.hidden, context.dtype)


def _frozen_vectors(context: Context, objective: Objective, stage: FitSettings) -> Callable[[np.ndarray], np.ndarray]:
    """The whole table encoded once or, where the steps will not get through it, each batch as it comes."""
    network, task = objective.network, objective.names[0]
    if stage.max_steps and stage.batch_size and stage.max_steps * stage.batch_size * stage.accumulate < len(objective):
        return lambda rows: context.vectors(network, task, subset(objective.tokens, rows), alone=True)
    progress = Progress("Encoding", len(objective.tokens))  # nearly all of a frozen run's time goes here
    return context.vectors(network, task, objective.tokens, progress=progress).__getitem__
