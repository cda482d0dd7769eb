"""Each loss and its gradient, against the formula on `transformers`' outputs."""

import numpy as np
import pytest
import torch
from harness import CLASSES, LABELS, PAIR_CLASSES, SCORES, THREE, Reference, gradient, paused, trained

from tercet import TercetError

ROWS = range(10)


def entropy(z, y):
    return z.exp().sum(1).log() - z[range(len(y)), y]


def binary(z, y, present=1):
    return -(present * y * z.sigmoid().log() + (1 - y) * (1 - z.sigmoid()).log())


def error(z, y, every):
    return z[:, 0] - (y - every.mean()) / every.std(correction=0)


# The last argument is every training row's target. Classes are in the order mid, neg, pos.
CASES = {
    "cross-entropy": (CLASSES, {}, lambda z, y, _: entropy(z, y).mean()),
    "summed": (CLASSES, {"reduction": "sum"}, lambda z, y, _: entropy(z, y).sum()),
    "named weights": (
        CLASSES,
        {"class_weights": {"neg": 3}},
        lambda z, y, _: (entropy(z, y) * torch.tensor([1, 3, 1])[y]).mean(),
    ),
    "balanced weights": (
        CLASSES,
        {"class_weights": "balanced"},
        lambda z, y, every: (entropy(z, y) * len(every) / 3 / every.bincount()[y]).mean(),
    ),
    "bce": (PAIR_CLASSES, {"loss": "bce"}, lambda z, y, _: binary(z[:, 0], y).mean()),
    "several labels": (LABELS, {}, lambda z, y, _: binary(z, y).sum(1).mean()),
    "balanced labels": (
        LABELS,
        {"class_weights": "balanced"},
        lambda z, y, every: binary(z, y, (1 - every).sum(0) / every.sum(0)).sum(1).mean(),
    ),
    "mse": (SCORES, {"loss": "mse"}, lambda z, y, every: (error(z, y, every) ** 2).mean()),
    "l1": (SCORES, {"loss": "l1"}, lambda z, y, every: error(z, y, every).abs().mean()),
    "raw scores": (SCORES, {"loss": "mse", "scale_scores": False}, lambda z, y, _: ((z[:, 0] - y) ** 2).mean()),
    "python": (CLASSES, {"loss": lambda z, y: entropy(z, y) ** 2}, lambda z, y, _: (entropy(z, y) ** 2).mean()),
    "python scores in float64": (
        SCORES,
        {"loss": lambda z, y: (z - y).double().cosh(), "scale_scores": False},
        lambda z, y, _: (z[:, 0] - y).cosh().mean(),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_loss_and_its_gradient(case, checkpoint):
    task, keys, formula = CASES[case]
    stage = paused(checkpoint, task, keys)
    plain = Reference(checkpoint, stage)
    wanted = formula(plain(ROWS), plain.targets(ROWS), plain.targets(range(len(stage.objective))))
    wanted.backward()
    assert gradient(stage, ROWS)[0].item() == pytest.approx(wanted.item(), rel=1e-5)
    plain.assert_same_gradient()


def test_a_step_sums_the_weighted_losses(checkpoint):
    even = paused(checkpoint, THREE)
    alone = [gradient(even, *[[]] * objective, ROWS) for objective in range(3)]
    weights = {"sentiment": 0.25, "paraphrase": "balanced", "similarity": 2}
    tasks = {name: task | {"weight": weights[name]} for name, task in THREE["tasks"].items()}
    losses, found = gradient(paused(checkpoint, tasks=tasks), ROWS, ROWS, ROWS)
    torch.testing.assert_close(found, 0.25 * alone[0][1] + 48 / 32 * alone[1][1] + 2 * alone[2][1])
    torch.testing.assert_close(losses, sum(loss for loss, _ in alone))


def test_a_blank_label_teaches_nothing_to_its_task(checkpoint):
    rows = [row | {"topic": ""} if number % 3 else row for number, row in enumerate(CLASSES["train"])]
    stage = paused(checkpoint, CLASSES, train=rows, label=["label", "topic"])
    assert len(stage.stepper.objectives) == 1
    plain = Reference(checkpoint, stage)
    vectors = plain.vectors(*plain.texts(ROWS))
    topics = torch.tensor([int(row["topic"] == "food") for row in rows[:10:3]])
    head = stage.network.heads[1].out
    second = entropy(vectors[::3] @ head.weight.detach().T + head.bias.detach(), topics).mean()
    wanted = torch.stack([entropy(plain.out(vectors), plain.targets(ROWS)).mean(), second])
    wanted.sum().backward()
    torch.testing.assert_close(gradient(stage, ROWS)[0], wanted)
    plain.assert_same_gradient()
    assert gradient(stage, [1, 2])[0][1] == 0


@pytest.mark.parametrize("loss", [torch.nn.functional.cross_entropy, lambda z, y: 1.0, lambda z, y: z.argmax(1) != y])
def test_a_python_loss_must_give_a_differentiable_value_for_each_row(loss, checkpoint):
    with pytest.raises(TercetError, match="one differentiable value a row"):
        trained(checkpoint, CLASSES, loss=loss)


def test_a_python_loss_is_recorded_by_name(checkpoint):
    run, usual = trained(checkpoint, CLASSES, loss=entropy, epochs=1), trained(checkpoint, CLASSES, epochs=1)
    assert run.manifest.recipe["loss"] == "python:entropy"
    np.testing.assert_allclose(run.rows("label")["outputs"], usual.rows("label")["outputs"], atol=1e-4)
