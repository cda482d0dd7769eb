"""Start a head from a linear model of the untrained vectors, so that its first gradients do not wreck the encoder."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tercet.data.task_types import Multiclass
from tercet.model.heads import Head
from tercet.training.windows import joined

RowLosses = Callable[[Tensor, Tensor], Tensor]  # from the rows' outputs and targets to their losses

PENALTIES = [10 ** (power / 2) for power in range(-3, 4)]  # in units of a row's mean squared length
# The steps that fit the scales and offsets. More fit them more closely, and take longer.
ITERATIONS = 100
# With more rows a class than this, the head's weights are scaled down. More scales them down less.
FEW_ROWS = 3
# The penalty on the weights of a probe of windows, whose vectors have a mean length of one. More makes it less sure.
WINDOW_PENALTY = 0.12
WINDOW_ITERATIONS = 50


def fit_probe(head: Head, loss: RowLosses, vectors: Tensor, targets: np.ndarray, names: Tensor | None) -> None:
    """Set the head's last layer to a linear model of the vectors.

    Ridge regression, the classes' centres and the vectors of their names each estimate a direction for each output.
    Their scales and the offsets are then fitted to the task's loss, on leave-one-out answers. So the head starts out
    no more confident than it should be, and uninformative names get no weight.

    In a head with `missing` classes, only the outputs of those classes change.
    """
    with torch.no_grad():
        features = head.eval().features(vectors)
        free = torch.ones_like(head.out.bias)  # [outputs]
        if head.missing and len(free) > 1:
            free.zero_()[head.missing] = 1
        if not head.missing:
            head.out.weight.zero_()
            head.out.bias.zero_()
        before = head.out(features)
        features = features.cpu()
    wanted = torch.from_numpy(targets)
    centre = features.mean(0)
    outputs = head.out.out_features
    known = torch.from_numpy(head.task.type.completed(targets))
    goals = known.reshape(len(known), -1) if known.is_floating_point() else F.one_hot(known, head.task.type.size)
    estimates = [ridge(features, goals[:, -outputs:])]
    centred = features - centre
    if outputs > 2:  # Among many classes, ridge regression underrates the small ones.
        estimates.append(centres(centred, goals.float()))
    if names is not None:
        names = F.normalize(names)
        toward = F.normalize(names - names.mean(0))[-outputs:].T
        estimates.append((toward, centred @ toward))
    directions, unseen = (torch.stack(parts, -1) for parts in zip(*estimates, strict=True))
    spreads = unseen.std((0, 1)).nan_to_num().clamp(min=1e-12)
    device = vectors.device
    scales, offsets = _fit_line(head, loss, (unseen / spreads).to(device), wanted.to(device), before, free)
    weight = (directions @ (scales.cpu() / spreads)).T
    head.out.weight.data += free[:, None] * weight.to(device)
    head.out.bias.data += free * (offsets - (weight @ centre).to(device))


def fit_to_windows(head: Head, loss: RowLosses, vectors: Tensor, offsets: np.ndarray, targets: np.ndarray) -> None:
    """Set the head's last layer by logistic regression through the pooling of each row's windows.

    A probe of the rows' mean vectors could not find the one window that decides a label.

    Args:
        head: A head of classes or labels.
        loss: From the rows' outputs and targets to their losses.
        vectors: [windows, hidden].
        offsets: Row i owns windows offsets[i] to offsets[i + 1].
        targets: The rows' targets.
    """
    device = vectors.device
    counts = torch.from_numpy(np.diff(offsets)).to(device)
    owners = torch.repeat_interleave(counts)
    wanted = torch.from_numpy(targets).to(device)
    centre = vectors.mean(0)
    length = (vectors - centre).norm(dim=1).mean().clamp(min=1e-12)
    features = (vectors - centre) / length
    weight = torch.zeros_like(head.out.weight, requires_grad=True)
    bias = torch.zeros_like(head.out.bias, requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=WINDOW_ITERATIONS, line_search_fn="strong_wolfe")

    def total() -> Tensor:
        optimiser.zero_grad()
        logits = head.finish(F.linear(features, weight, bias))
        outputs = joined(logits, owners, 1 / counts[owners], len(counts), logits=True)
        # The slight pull on the bias keeps that of a class with no rows from running away.
        value = loss(outputs, wanted).sum() + WINDOW_PENALTY / 2 * weight.square().sum() + 0.01 * bias.square().sum()
        value.backward()
        return value

    optimiser.step(total)
    head.out.weight.data.copy_(weight / length)
    head.out.bias.data.copy_(bias - weight @ centre / length)


def soften(head: Head, rows: int) -> None:
    """Keep a probed head's answers, but make it less sure the more rows a class has. At full strength it already fits
    the training rows, which leaves the encoder little to learn from.
    A pair's features are of unit vectors, and need their large weights."""
    if isinstance(head.task.type, Multiclass) and not head.task.is_pair and not head.missing:
        for parameter in head.out.parameters():
            parameter.data *= min(1, FEW_ROWS * head.task.type.size / rows) ** 0.5


def ridge(features: Tensor, goals: Tensor) -> tuple[Tensor, Tensor]:
    """The weights under the penalty with the least leave-one-out error, and each row's left-out answer, centred."""
    x, y = (values.double() - values.double().mean(0) for values in (features, goals))
    left, singular, right = torch.linalg.svd(x, full_matrices=False)
    projected = left.T @ y
    unit = x.square().sum(1).mean().clamp(min=1e-12)
    others = max(len(x) - 1, 1)

    def left_out(penalty: float) -> Tensor:
        kept = singular**2 / (singular**2 + penalty * unit)
        leverage = left.square() @ kept + 1 / len(x)
        return y - (y - left @ (kept[:, None] * projected)) / (1 - leverage).clamp(min=1e-9)[:, None]

    penalty = min(PENALTIES, key=lambda penalty: float((left_out(penalty) - y).square().sum()))
    weights = right.T @ ((singular / (singular**2 + penalty * unit))[:, None] * projected)
    # Leaving a row out also moves the mean away from its goal, which is no fault of the weights.
    return weights.float(), (left_out(penalty) + y / others).float()


def centres(features: Tensor, goals: Tensor) -> tuple[Tensor, Tensor]:
    """The direction of each class's rows, and how far each row lies along it once it is left out."""
    sums = goals.T @ features
    own = features.square().sum(1, keepdim=True)
    along = features @ sums.T
    squares = sums.square().sum(1) - 2 * goals * along + goals.square() * own
    # Without its only row, a class has nothing left but rounding errors.
    return F.normalize(sums).T, (along - goals * own) / squares.maximum(0.01 * own + 1e-12).sqrt()


def _fit_line(
    head: Head, loss: RowLosses, answers: Tensor, wanted: Tensor, start: Tensor, free: Tensor
) -> tuple[Tensor, Tensor]:
    """A scale for each estimate and an offset for each output, to add to the `free` outputs of `start`.
    Steps follow the slopes' signs, and halve on a turn."""
    _, outputs, estimates = answers.shape
    line = answers.new_zeros(estimates + outputs, requires_grad=True)
    scales = line.data[:estimates]
    offsets = line.data[estimates:]
    unit = 1.0
    if not head.task.scale_scores:  # the line itself must then reach as far as the scores lie
        scaling = head.task.type.head_output(single_logit=False, scaled=True, sigmoid=False)
        unit = abs(scaling.offset) + scaling.scale
    steps = torch.full_like(line, 0.25 * unit)
    before = torch.zeros_like(line)
    for _ in range(ITERATIONS):
        raw = start + free * (answers @ line[:estimates] + line[estimates:])
        # The slight pull to zero keeps a class with no rows, or rows that all come out right, from running away.
        total = loss(head.finish(raw), wanted).sum() + 0.05 * (line / unit).square().sum()
        signs = torch.autograd.grad(total, line)[0].sign()
        steps = steps * torch.where(signs * before < 0, 0.5, 1.1)
        before = signs
        line.data -= steps.clamp_(max=unit) * signs
        scales.clamp_(min=0)[0].clamp_(min=0.1 * unit)  # with all at zero, the encoder would get no gradient
    return scales, offsets
