"""For each task type: its loss, and how far apart two outputs are. All go from [rows, outputs] to [rows]."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tercet.data.task_types import Multiclass, Multilabel, Regression
from tercet.errors import TercetError
from tercet.recipe.settings import TaskSettings
from tercet.schema.labels import UNJUDGED


class ClassLoss:
    """With `loss = "bce"` the head has one logit z, and cross-entropy on (0, z) is the same thing."""

    def __init__(self, task_type: Any, settings: TaskSettings, targets: np.ndarray, device: torch.device) -> None:
        weights: Any = settings.class_weights
        if isinstance(weights, dict):
            weights = [weights.get(label, 1.0) for label in task_type.labels]
        elif weights is not None:
            counts = task_type.counts(targets)
            rows = np.array([task_type.judged(targets, label).sum() for label in range(task_type.size)])
            weights = np.where(counts, self.balanced(counts.clip(min=1), rows), 1)
        self.weights = None if weights is None else torch.tensor(weights, dtype=torch.float32, device=device)
        kept = [settings.old_classes.get(label) is True for label in task_type.labels]
        self.kept = torch.tensor(kept, device=device) if any(kept) else None

    def sparing(self, outputs: Tensor) -> Tensor:
        """An earlier run's class that has no rows now could only ever be pushed down, so it gets no gradient."""
        return outputs if self.kept is None else torch.where(self.kept, outputs.detach(), outputs)

    def balanced(self, counts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return rows / (len(counts) * counts)

    def __call__(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(self.sparing(outputs), targets, self.weights, reduction="none")

    def divergence(self, a: Tensor, b: Tensor) -> Tensor:
        """Symmetric KL. Each direction holds its target fixed."""
        log_a = a.log_softmax(-1)
        log_b = b.log_softmax(-1)
        pairs = (log_a, log_b), (log_b, log_a)
        one, other = (F.kl_div(x, y.detach(), reduction="none", log_target=True).sum(-1) for x, y in pairs)
        return one + other


class LabelLoss(ClassLoss):
    def balanced(self, counts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The weight of a label's presence against its absence."""
        return (rows - counts) / counts

    def __call__(self, outputs: Tensor, targets: Tensor) -> Tensor:
        outputs = self.sparing(outputs)
        losses = F.binary_cross_entropy_with_logits(outputs, targets, pos_weight=self.weights, reduction="none")
        return (losses * (targets != UNJUDGED)).sum(-1)

    def divergence(self, a: Tensor, b: Tensor) -> Tensor:
        return super().divergence(F.pad(a[..., None], (1, 0)), F.pad(b[..., None], (1, 0))).sum(-1)


class ScoreLoss:
    def __init__(self, task_type: Any, settings: TaskSettings, targets: np.ndarray, device: torch.device) -> None:
        self.unit = task_type.std if settings.scale_scores else 1.0
        self.absolute = settings.loss == "l1"

    def __call__(self, outputs: Tensor, targets: Tensor) -> Tensor:
        error = (outputs[:, 0] - targets) / self.unit
        return error.abs() if self.absolute else error.square()

    def divergence(self, a: Tensor, b: Tensor) -> Tensor:
        return ((a - b)[:, 0] / self.unit).square()


Loss = ClassLoss | ScoreLoss
LOSSES: dict[str, type[Loss]] = {Multiclass.name: ClassLoss, Multilabel.name: LabelLoss, Regression.name: ScoreLoss}


def users_loss(function: Callable[..., Any]) -> Callable[[Tensor, Tensor], Tensor]:
    """A user's function, which sees logits [rows, classes], or scores [rows] in the same shape as their targets."""

    def checked(outputs: Tensor, targets: Tensor) -> Tensor:
        scores = targets.is_floating_point() and targets.ndim == 1
        losses = function(outputs[:, 0] if scores else outputs, targets)
        if not isinstance(losses, Tensor) or losses.shape != (len(targets),) or not losses.requires_grad:
            found = f"the shape {list(losses.shape)}" if isinstance(losses, Tensor) else type(losses).__name__
            raise TercetError(
                f"The loss function must give a tensor with one differentiable value a row, [{len(targets)}],"
                f' but gave {found}. With torch\'s losses, pass reduction="none".'
            )
        return losses.float()

    return checked
