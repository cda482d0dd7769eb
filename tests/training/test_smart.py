"""SMART and its Bregman term, against their procedures carried out on `transformers`."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import CLASSES, LABELS, SCORES, Reference, gradient, paused

from tercet.training.methods import smart

ROWS = range(8)


def kl(moved, target):
    return (target.detach().softmax(-1) * (target.detach().log_softmax(-1) - moved.log_softmax(-1))).sum(-1)


def apart(task, a, b):
    if task is SCORES:
        return (a - b)[:, 0] ** 2
    if task is LABELS:
        return sum(apart(CLASSES, *(torch.stack([0 * z[:, i], z[:, i]], 1) for z in (a, b))) for i in range(a.shape[1]))
    return kl(a, b) + kl(b, a)


def own_loss(task, outputs, targets):
    if task is LABELS:
        return F.binary_cross_entropy_with_logits(outputs, targets, reduction="sum") / len(targets)
    return F.mse_loss(outputs[:, 0], targets) if task is SCORES else F.cross_entropy(outputs, targets)


@pytest.fixture
def watched(checkpoint, monkeypatch):
    """One step's loss, its reference, and its random draw and its perturbation as padded batches."""

    def step(task, form, **keys):
        stage = paused(checkpoint, task, keys, smart=form, smart_weight=5, scale_scores=False, loss=None)
        stage.network.heads[0].out.weight.data *= 20  # outputs of a trained head's size
        plain, seen, real_draw, real_form = (
            Reference(checkpoint, stage),
            [],
            torch.randn_like,
            smart.PERTURBATIONS[form],
        )
        monkeypatch.setattr(torch, "randn_like", lambda x: seen.append(real_draw(x)) or seen[-1])
        monkeypatch.setitem(smart.PERTURBATIONS, form, lambda *given: seen.append(real_form(*given)) or seen[-1])
        loss, real = gradient(stage, ROWS)[0].item(), plain.real(ROWS)
        return loss, plain, *(torch.zeros(*real.shape, 32).masked_scatter(real[..., None], x) for x in seen)

    return step


@pytest.mark.parametrize("form", ["noise", "adversarial"])
@pytest.mark.parametrize("task", [CLASSES, LABELS, SCORES])
def test_the_loss_gains_the_divergence_under_the_perturbation(task, form, watched):
    loss, plain, _, change = watched(task, form)
    outputs = plain(ROWS)
    extra = 5 * apart(task, plain(ROWS, change=change), outputs).mean()
    wanted = own_loss(task, outputs, plain.targets(ROWS)) + extra
    wanted.backward()
    assert extra > 1e-3 * wanted
    assert loss == pytest.approx(wanted.item(), rel=1e-4)
    plain.assert_same_gradient(2e-4)


@pytest.mark.parametrize("task", [CLASSES, SCORES])
def test_noise_is_what_smart_pytorch_arrives_at(task, watched):
    _, plain, draw, change = watched(task, "noise")
    start = (1e-5 * draw).requires_grad_()
    (slope,) = torch.autograd.grad(apart(task, plain(ROWS, change=start), plain(ROWS).detach()).mean(), start)
    stepped = start.detach() + 1e-3 * slope
    torch.testing.assert_close(change, stepped / (stepped.abs().amax(-1, keepdim=True) + 1e-6), atol=1e-3, rtol=0)
    assert change.abs().amax(-1)[plain.real(ROWS)].min() > 0.85


def test_the_adversary_steps_up_the_divergence_within_its_radius(watched):
    _, plain, draw, change = watched(CLASSES, "adversarial", smart_radius=0.1)
    outputs, start, real = plain(ROWS).detach(), (0.01 * draw).requires_grad_(), plain.real(ROWS)
    (slope,) = torch.autograd.grad(apart(CLASSES, plain(ROWS, change=start), outputs).sum(), start)
    wanted = (start + 0.1 * slope / slope.abs().amax(-1, keepdim=True)).clamp(-0.1, 0.1)
    torch.testing.assert_close(change[real], wanted[real], atol=1e-3, rtol=0)
    found, chance = (apart(CLASSES, plain(ROWS, change=c), outputs).mean() for c in (change, change * draw.sign()))
    assert found > 5 * chance


def test_bregman_holds_the_model_near_its_moving_average(checkpoint):
    stage = paused(checkpoint, CLASSES, bregman=7.0)
    plain, (bregman,) = Reference(checkpoint, stage), stage.stepper.averages
    earlier = plain(ROWS).detach()
    with torch.no_grad():
        for head in (plain.out, stage.network.heads[0].out):
            head.weight *= 10
    outputs = plain(ROWS)
    wanted = F.cross_entropy(outputs, plain.targets(ROWS)) + 7 * apart(CLASSES, outputs, earlier).mean()
    wanted.backward()
    assert gradient(stage, ROWS)[0].item() == pytest.approx(wanted.item(), rel=1e-5)
    plain.assert_same_gradient()

    ours, teacher = stage.network.heads[0].out.weight.detach(), bregman.teacher.heads[0].out.weight
    for step, momentum in ((10, 0.99), (11, 0.999)):
        wanted = momentum * teacher + (1 - momentum) * ours
        bregman.update(step, 100)
        np.testing.assert_allclose(teacher, wanted, rtol=1e-5)
