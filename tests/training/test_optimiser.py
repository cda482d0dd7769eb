"""Updates and rates, against the rule written out and against a plain torch loop."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import CLASSES, SCORES, Reference, paused, trained

from tercet.model.kernels.linear import InPlaceLinear
from tercet.model.published import published_names
from tercet.recipe.settings import FitSettings
from tercet.training.optimiser import Optimiser, rate_factor
from tercet.training.weights import ParameterGroup, Weights, group_parameters


@pytest.mark.parametrize("name", ["adam", "adamw"])
@pytest.mark.parametrize("clip", [0, 3.0])
def test_the_update_follows_the_rule(name, clip, monkeypatch):
    monkeypatch.setattr("tercet.training.optimiser.CPU_PIECE", 64)
    random, layer = np.random.default_rng(0), InPlaceLinear(13, 11)
    values = [random.normal(size=parameter.shape) for parameter in layer.parameters()]
    for parameter, value in zip(layer.parameters(), values, strict=True):
        parameter.data = torch.tensor(value, dtype=torch.float32)
    parts = {
        layer.weight: ParameterGroup(False, 0.1, True, True),
        layer.bias: ParameterGroup(False, 0.03, False, False),
    }
    settings = FitSettings(optimizer=name, clip=clip, weight_decay=0.2)
    optimiser = Optimiser(Weights(layer, parts, torch.bfloat16), settings)

    means, squares = [0, 0], [0, 0]
    for step, (factor, size) in enumerate([(0.5, 1), (1, 0.01), (0.7, 10), (0.2, 0.1)], 1):
        slopes = [size * random.normal(size=value.shape) for value in values]
        for parameter, slope in zip(layer.parameters(), slopes, strict=True):
            parameter.grad.copy_(torch.tensor(slope))
        optimiser.set_rate(factor)
        optimiser.step()

        norm = np.sqrt(sum((slope**2).sum() for slope in slopes))
        for i, (parameter, group) in enumerate(parts.items()):
            slope, rate = slopes[i] * (min(1, clip / norm) if clip else 1), factor * group.rate
            decay = 0.2 * group.decays * values[i]
            slope = slope + decay if name == "adam" else slope
            means[i], squares[i] = 0.9 * means[i] + 0.1 * slope, 0.999 * squares[i] + 0.001 * slope**2
            change = means[i] / (1 - 0.9**step) / (np.sqrt(squares[i] / (1 - 0.999**step)) + 1e-8)
            values[i] = values[i] - rate * (change + (decay if name == "adamw" else 0))
            np.testing.assert_allclose(parameter.detach(), values[i], atol=1e-5)
        assert torch.equal(layer.rounded, layer.weight.bfloat16())


@pytest.mark.parametrize(
    ("warmup", "decay", "wanted"),
    [
        (0.4, "linear", [1 / 3, 2 / 3, 1, 2 / 3, 1 / 3]),
        (0.4, "none", [1 / 3, 2 / 3, 1, 1, 1]),
        (0, "linear", [1, 0.8, 0.6, 0.4, 0.2]),
    ],
)
def test_the_rate_rises_and_falls(warmup, decay, wanted):
    settings = FitSettings(warmup=warmup, decay=decay)
    assert [rate_factor(step, 5, settings) for step in range(5)] == pytest.approx(wanted)


def test_each_lower_layer_learns_more_slowly(checkpoint):
    stage = paused(checkpoint, CLASSES, layer_decay=0.5, learning_rate=0.4, head_learning_rate=3, pooling="cls")
    network, found = stage.network, group_parameters(stage.network, stage.stepper.settings)
    parts = [network.encoder.words, network.encoder.norm, *network.encoder.layers, network.pooler, network.heads]
    rates = [{found[parameter].rate for parameter in part.parameters()} for part in parts]
    assert rates == [{0.1}, {0.1}, {0.2}, {0.4}, {0.4}, {3}]


@pytest.mark.parametrize("task", [CLASSES, SCORES])
def test_whole_steps_match_transformers_with_torchs_adamw(task, checkpoint):
    keys = {"epochs": 1, "batch_size": 10, "learning_rate": 1e-3, "head_learning_rate": 1e-2, "weight_decay": 0.5}
    keys |= {"warmup": 0.4, "decay": "linear", "clip": 1.0, "scale_scores": False}
    stage = paused(checkpoint, task, keys)
    assert len(stage.network.encoder.words.weight) < stage.network.config.vocabulary / 2
    plain = Reference(checkpoint, stage)
    groups = [
        {"params": [p], "lr": 1e-2 if "bert" not in n else 1e-3, "weight_decay": 0.5 * (p.ndim > 1 and "emb" not in n)}
        for n, p in plain.named_parameters()
    ]
    optimiser = torch.optim.AdamW(groups)
    rates = torch.optim.lr_scheduler.LambdaLR(optimiser, [1 / 3, 2 / 3, 1, 2 / 3, 1 / 3, 0].__getitem__)
    losses = []
    for ((_, rows),) in stage.schedule.epoch(0):
        outputs, targets = plain(rows), plain.targets(rows)
        losses.append(F.cross_entropy(outputs, targets) if task is CLASSES else F.mse_loss(outputs[:, 0], targets))
        optimiser.zero_grad()
        losses[-1].backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 1.0)
        optimiser.step()
        rates.step()

    run = trained(checkpoint, task, keys)
    logged = [loss for _, point in run.manifest.members[0].history[0].losses for loss in point.values()]
    assert logged == pytest.approx([loss.item() for loss in losses], rel=1e-4)
    ours, theirs = run.weights(0), plain.bert.state_dict()
    for name, parts in published_names(stage.network).items():
        if not name.endswith("qkv.bias"):  # a key's bias has only rounding for a gradient, which Adam blows up
            np.testing.assert_allclose(ours[name], torch.cat([theirs[p] for p in parts]), atol=3e-5, err_msg=name)
    np.testing.assert_allclose(ours["heads.0.out.weight"], plain.out.weight.detach(), atol=3e-5)
