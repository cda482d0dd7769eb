"""Start a head from a linear model of the untrained vectors, so that its first gradients do not wreck the encoder."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tercet.data.kinds import Score
from tercet.model.heads import Head
from tercet.training.losses import Loss

PENALTIES = [10 ** (power / 2) for power in range(-3, 4)]  # in units of a row's mean squared length
ITERATIONS = 100


def fit_probe(head: Head, loss: Loss, vectors: Tensor, targets: np.ndarray) -> None:
    """Ridge regression gives the direction. Its scale and offsets are then fitted to the task's loss, on answers that
    each row had no part in, so that the head starts out no surer than it should be."""
    with torch.no_grad():
        features = head.eval().features(vectors).cpu()
    wanted = torch.from_numpy(targets)
    goals = wanted.reshape(len(wanted), -1) if wanted.is_floating_point() else F.one_hot(wanted, head.task.kind.size)
    direction, unseen = ridge(features, goals[:, -head.out.out_features :])
    spread = unseen.std().nan_to_num().clamp(min=1e-12)
    unseen, wanted = (unseen / spread).to(vectors.device), wanted.to(vectors.device)
    scale, offsets = _fit_line(head, loss, unseen, wanted)
    weight = scale.cpu() * direction.T / spread
    head.out.weight.data.copy_(weight)
    head.out.bias.data.copy_(offsets.cpu() - weight @ features.mean(0))


def ridge(features: Tensor, goals: Tensor) -> tuple[Tensor, Tensor]:
    """The weights under the penalty with the least leave-one-out error, and each row's left-out answer, centred."""
    x, y = (values.double() - values.double().mean(0) for values in (features, goals))
    left, singular, right = torch.linalg.svd(x, full_matrices=False)
    projected, unit, others = left.T @ y, x.square().sum(1).mean().clamp(min=1e-12), max(len(x) - 1, 1)

    def left_out(penalty: float) -> Tensor:
        kept = singular**2 / (singular**2 + penalty * unit)
        leverage = left.square() @ kept + 1 / len(x)
        return y - (y - left @ (kept[:, None] * projected)) / (1 - leverage).clamp(min=1e-9)[:, None]

    penalty = min(PENALTIES, key=lambda penalty: float((left_out(penalty) - y).square().sum()))
    weights = right.T @ ((singular / (singular**2 + penalty * unit))[:, None] * projected)
    # Leaving a row out also moves the mean away from its goal, which is no fault of the weights.
    return weights.float(), (left_out(penalty) + y / others).float()


def _fit_line(head: Head, loss: Loss, answers: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """One positive scale, and an offset for each output. Steps follow the slopes' signs, and halve on a turn."""
    line = answers.new_zeros(1 + answers.shape[1], requires_grad=True)
    kind = head.task.kind
    unit = abs(kind.mean) + kind.std if isinstance(kind, Score) and not head.task.scale_scores else 1.0
    steps, before = torch.full_like(line, 0.25 * unit), torch.zeros_like(line)
    for _ in range(ITERATIONS):
        # The slight pull to zero keeps a class with no rows, or rows that all come out right, from running away.
        total = loss(head.finish(line[0] * answers + line[1:]), wanted).sum() + 0.05 * (line / unit).square().sum()
        signs = torch.autograd.grad(total, line)[0].sign()
        steps, before = steps * torch.where(signs * before < 0, 0.5, 1.1), signs
        line.data -= steps.clamp_(max=unit) * signs
        line.data[0].clamp_(min=0.1 * unit)  # at zero, the encoder would get no gradient
    return line.data[0], line.data[1:]
