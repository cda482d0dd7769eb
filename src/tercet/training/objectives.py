"""An objective: the training rows of the tasks that share a pass of the encoder, and their loss."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tercet.data.batches import Batch, pack
from tercet.data.tokens import Tokens
from tercet.model.network import Network
from tercet.model.packed import Packed
from tercet.recipe.settings import TaskSettings
from tercet.runs.run import Arrays
from tercet.training.losses import Loss, users_loss
from tercet.training.methods.pseudo_rehearsal import PseudoRows
from tercet.training.schedules import Order
from tercet.training.windows import WindowSampler, joined

Tensors = dict[str, Tensor]
# (objective, batch, embedded tokens, each task's outputs) to each task's extra loss for each row
Regulariser = Callable[["Objective", Packed, Tensor, list[Tensor]], list[Tensor]]


@dataclass
class TaskLoss:
    """One task's part in an objective."""

    name: str
    loss: Loss
    weight: float
    targets: np.ndarray  # for every row of the objective
    row_weights: np.ndarray  # zero where a row has a label only for the objective's other tasks
    pseudo_rows: PseudoRows | None = None  # for its classes that have no rows

    @cached_property
    def labelled(self) -> np.ndarray:
        return self.row_weights > 0


class Objective:
    """A loss for each row, so a batch's gradient is the sum of its parts'. `BatchObjective` is the other kind."""

    def __init__(self, network: Network, tokens: Tokens, task_losses: list[TaskLoss], settings: TaskSettings) -> None:
        self.network, self.task_losses, self.settings = network, task_losses, settings
        self.tokens = tokens.by_window()  # each window is a row of these, which `drawn` chooses among
        self.sampler = WindowSampler.of(tokens, settings.max_windows) if tokens.windowed else None
        self.names = [task_loss.name for task_loss in task_losses]
        self.lengths = self.sampler.lengths if self.sampler else tokens.row_lengths()
        self.most_sequences = int(np.diff(self.tokens.row_offsets).max())  # in any row
        self.regularisers: list[Regulariser] = []
        self.custom_loss = users_loss(settings.loss) if callable(settings.loss) else None
        self.replayable = not (self.custom_loss or self.sampler)  # whether its passes may be recorded as CUDA graphs
        self.order: Order | None = None  # of its rows in an epoch, if that is not wholly random
        self.loss_scale: Tensor | None = None  # the optimiser's

    def __len__(self) -> int:
        return len(self.lengths)

    def inputs(self, rows: np.ndarray, whole: np.ndarray, step: int) -> tuple[Batch | None, Arrays]:
        """What a pass over some rows needs. They are part of a `whole` batch, which may be split in any way."""
        places, arrays = self.drawn(rows, whole, step)
        return pack(self.tokens, places), arrays

    def drawn(self, rows: np.ndarray, whole: np.ndarray, step: int) -> tuple[np.ndarray, Arrays]:
        """The places among `tokens` that the step reads of these rows, and the arrays for their loss."""
        places, arrays = self.sampler.draw(rows, step) if self.sampler else (rows, {})
        return places, arrays | self.row_arrays(rows, whole)

    def row_arrays(self, rows: np.ndarray, whole: np.ndarray) -> Arrays:
        """For each task, the rows' targets, and each row's share of the whole batch's loss: [rows]."""
        arrays = {}
        for index, task_loss in enumerate(self.task_losses):
            count = max(1, task_loss.labelled[whole].sum()) if self.settings.reduction == "mean" else 1
            arrays[f"targets{index}"] = task_loss.targets[rows]
            arrays[f"shares{index}"] = (task_loss.row_weights[rows] / count).astype(np.float32)
        return arrays

    def outputs(self, batch: Packed, embedded: Tensor | None = None, network: Network | None = None) -> list[Tensor]:
        network = network or self.network
        vectors = network.pooled(batch, self.names[0], embedded)
        return [network.head(name)(vectors) for name in self.names]

    def row_losses(self, batch: Packed | None, tensors: Tensors) -> list[Tensor]:
        assert batch is not None
        embedded = self.network.encoder.embed(batch)
        outputs = self.outputs(batch, embedded)
        losses = self.target_losses(outputs, tensors)
        for regulariser in self.regularisers:
            terms = [self._by_row(term[:, None], tensors)[:, 0] for term in regulariser(self, batch, embedded, outputs)]
            losses = [loss + term for loss, term in zip(losses, terms, strict=True)]
        return losses

    def target_losses(self, outputs: list[Tensor], tensors: Tensors) -> list[Tensor]:
        losses = []
        for index, task in enumerate(self.task_losses):
            pooled = self._by_row(outputs[index], tensors, logits=bool(self.network.tasks[task.name].type.labels))
            losses.append(self.loss_of(task, pooled, tensors[f"targets{index}"]))
        return losses

    def _by_row(self, values: Tensor, tensors: Tensors, logits: bool = False) -> Tensor:
        """[windows, width] to [rows, width], where rows are in windows."""
        if not self.sampler:
            return values
        return joined(values, tensors["window_owners"], tensors["window_weights"], len(tensors["shares0"]), logits)

    def loss_of(self, task: TaskLoss, outputs: Tensor, targets: Tensor) -> Tensor:
        return (self.custom_loss or task.loss)(outputs, targets)

    def divergences(self, a: list[Tensor], b: list[Tensor]) -> list[Tensor]:
        return [task_loss.loss.divergence(x, y) for task_loss, x, y in zip(self.task_losses, a, b, strict=True)]

    def learn(self, batch: Packed | None, tensors: Tensors) -> Tensor:
        """Add these rows' gradient to the weights'. Gives their part of each task's loss, before its weight."""
        losses = [row.dot(tensors[f"shares{i}"]) for i, row in enumerate(self.row_losses(batch, tensors))]
        weighted = [loss * task.weight for loss, task in zip(losses, self.task_losses, strict=True)]
        self.backward(torch.stack(weighted).sum())
        return torch.stack(losses).detach()

    def backward(self, loss: Tensor) -> None:
        """Every gradient starts here, since the optimiser takes it to carry the loss scale."""
        (loss if self.loss_scale is None else loss * self.loss_scale).backward()


class FrozenObjective(Objective):
    """Trains the heads alone, on vectors that the frozen encoder gave beforehand."""

    vectors: Callable[[np.ndarray], np.ndarray]  # places among `tokens` to [places, sequences in each x hidden]

    def inputs(self, rows: np.ndarray, whole: np.ndarray, step: int) -> tuple[None, Arrays]:
        drawn, arrays = self.drawn(rows, whole, step)
        arrays["vectors"] = self.vectors(drawn)
        for index, task_loss in enumerate(self.task_losses):
            if more := task_loss.pseudo_rows:  # one beside each row, the same however the batch is split
                places = (rows + step * len(whole)) % len(more.targets)
                arrays[f"pseudo_vectors{index}"] = more.vectors[places]
                arrays[f"pseudo_targets{index}"] = more.targets[places]
        return None, arrays

    def row_losses(self, batch: Packed | None, tensors: Tensors) -> list[Tensor]:
        vectors = torch.reshape(tensors["vectors"], (-1, self.network.encoder.hidden))
        heads = [self.network.head(name) for name in self.names]
        losses = self.target_losses([head(vectors) for head in heads], tensors)
        for index, (task_loss, head) in enumerate(zip(self.task_losses, heads, strict=True)):
            if task_loss.pseudo_rows:
                outputs = head(tensors[f"pseudo_vectors{index}"])
                losses[index] = losses[index] + self.loss_of(task_loss, outputs, tensors[f"pseudo_targets{index}"])
        return losses
