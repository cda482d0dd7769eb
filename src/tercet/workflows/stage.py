"""One stage of one member: the parts that the recipe asks for, put together and handed to the loop."""

import numpy as np
import torch
from torch import nn

from tercet.data.shared import sharing
from tercet.model.attention import has_flash
from tercet.model.encoder import Encoder
from tercet.model.network import Network
from tercet.recipe.settings import FitSettings
from tercet.runs.manifest import History
from tercet.training.bregman import Bregman
from tercet.training.combine import Sum
from tercet.training.feed import Feed
from tercet.training.journal import Journal
from tercet.training.loop import train_loop
from tercet.training.masked_words import MaskedWordFeed, WordHead
from tercet.training.optimiser import Optimiser
from tercet.training.passes import Passes
from tercet.training.pcgrad import PCGrad
from tercet.training.rates import roles
from tercet.training.replay import Graphs, ReplayedPasses
from tercet.training.saving import Saver
from tercet.training.schedules import Schedule
from tercet.training.step import Follower, Stepper, seed_torch
from tercet.training.weights import Weights
from tercet.workflows.context import Context
from tercet.workflows.feeds import make_feed, start_heads
from tercet.workflows.judge import Judge
from tercet.workflows.plan import StagePlan


def train_stage(context: Context, network: Network, plan: StagePlan, seed: list[int], fresh: set[str]) -> Journal:
    """Train the network in place. `fresh` names the tasks whose heads have learnt nothing yet."""
    settings, ranks = plan.settings, context.ranks
    assert settings.batch_size and settings.epochs
    seed_torch(seed, context.device)
    _choose_trainable(network, plan)
    network.encoder.set_dropout(settings.dropout, settings.attention_dropout)

    trained: nn.Module = network
    if plan.name == "pretrain":
        feeds, trained = _pretraining(context, network, plan)
        judge = Judge(context, network, [], frozen=False)
    else:
        groups = sharing(plan.tasks, apart=settings.pcgrad or bool(network.adapters))
        largest = max(len(task.train) for task in plan.tasks)
        feeds = [make_feed(context, network, tasks, largest, settings) for tasks in groups]
        for feed in feeds:
            start_heads(context, feed, fresh)
        judge = Judge(context, network, groups, settings.freeze)
        _narrow_words(network, feeds, settings)

    followers: list[Follower] = []
    if anchored := [feed for feed in feeds if feed.settings.bregman]:
        followers.append(bregman := Bregman(network))
        for feed in anchored:
            feed.regularisers.append(bregman)
    weights = Weights(trained, roles(trained, settings), context.dtype)
    combine = PCGrad(weights, ranks, len(feeds)) if settings.pcgrad else Sum(weights, ranks)
    passes = _passes(context, network, settings.batch_size)
    stepper = Stepper(feeds, Optimiser(weights, settings), combine, passes, followers, settings, seed, ranks)

    rows = settings.batch_size * settings.accumulate
    schedule = Schedule(settings.schedule, [len(feed) for feed in feeds], rows, settings.epochs, seed)
    steps = min(settings.epochs * schedule.steps_in_epoch, settings.max_steps or 1 << 62)
    stop = min(steps, (plan.stop_after or settings.epochs) * schedule.steps_in_epoch)
    history = History(name=plan.name, number=context.stages_begun, tasks=stepper.names, settings=settings.model_dump())
    journal = Journal(history, stepper.names, steps, context.device, plan.keep_last)
    saver = Saver(context.workspace, history.number, context.recipe.checkpoint_minutes, ranks)

    network.train()
    train_loop(stepper, schedule, steps, stop, judge, journal, saver, context.watcher)
    weights.release(trained)
    if isinstance(network.encoder, Encoder):
        network.encoder.words.widen()
    return journal


def _choose_trainable(network: Network, plan: StagePlan) -> None:
    network.requires_grad_(False)
    network.encoder.requires_grad_(not plan.settings.freeze)
    for task in plan.tasks if plan.name != "pretrain" else []:
        network.head(task.name).requires_grad_()
        if network.adapters:
            network.adapters[list(network.tasks).index(task.name)].requires_grad_()
        if network.pooler and network.tasks[task.name].pooling == "cls":
            network.pooler.requires_grad_(not plan.settings.freeze)


def _narrow_words(network: Network, feeds: list[Feed], settings: FitSettings) -> None:
    """A token that no training row holds would get no gradient, so it needs no update and no optimiser state."""
    if isinstance(network.encoder, Encoder) and not settings.freeze:
        used = np.zeros(network.encoder.shape.vocabulary, bool)
        for ids in (feed.tokens.ids for feed in feeds):
            for start in range(0, len(ids), 1 << 22):
                used[ids[start : start + (1 << 22)]] = True
        network.encoder.words.narrow(torch.from_numpy(np.flatnonzero(used)))


def _pretraining(context: Context, network: Network, plan: StagePlan) -> tuple[list[Feed], nn.Module]:
    assert network.shape
    head = WordHead(network.shape).to(context.device)
    if not head.load_published(context.start.tensors()):
        context.watcher.note(f"{context.checkpoint.name} has no head for masked words, so a new one is trained.")
    feeds: list[Feed] = [
        MaskedWordFeed(
            network, context.tokens(task.train.texts, task.name), head, context.tokenise.tokenizer, task.name
        )
        for task, *_ in sharing(plan.tasks)
    ]
    return feeds, nn.ModuleDict({"encoder": network.encoder, "heads": head})


def _passes(context: Context, network: Network, rows: int) -> Passes:
    # Only the flash kernel works from offsets on the device, and it takes no bias.
    flash = network.shape and not network.shape.relative_buckets and has_flash(context.device, context.dtype)
    if flash and context.recipe.graphs:
        return ReplayedPasses(context.device, context.dtype, rows, Graphs(context.device))
    return Passes(context.device, context.dtype)
