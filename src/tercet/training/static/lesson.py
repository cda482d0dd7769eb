"""Fitting a static student to its teacher's answers and vectors."""

import math
import time
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tercet.data.task import TaskData
from tercet.data.word_cache import Pieces
from tercet.inference.static import NORM_EPSILON, feature_rows, pair_rows
from tercet.model.process import CPU
from tercet.progress import Progress
from tercet.runs.manifest import History
from tercet.runs.run import Arrays
from tercet.training.losses import LOSSES

# The width of the table, for few outputs and for many. A wider student tells more classes apart, and is slower.
NARROW = 128
WIDE = 256
MANY_OUTPUTS = 50
BATCH_ROWS = 128
# The default passes over the rows, unless they would take fewer or more steps than these.
EPOCHS = 8
STEPS = (300, 20_000)
WARMUP = 0.05
RATE = 0.015  # of AdamW, for the layers
TABLE_RATE = 0.1  # of Adagrad, for what each row of the table learns for itself
DROPOUT = 0.1
# The weight of matching the teacher's vector, which says far more of a text than the answer does.
VECTOR_WEIGHT = 5.0


@dataclass
class Lesson:
    """All that a student learns from.

    Attributes:
        task: Its training rows carry the teacher's answers.
        pieces: The training texts.
        vectors: The teacher's for those texts.
        knowledge: What the teacher knows of each piece of the vocabulary.
        pairs: The buckets of the pairs of pieces that get a vector.
    """

    task: TaskData
    pieces: Pieces
    vectors: np.ndarray
    knowledge: np.ndarray
    pairs: np.ndarray


class _Network(torch.nn.Module):
    """A piece's vector is a projection of the teacher's knowledge, which all pieces share, plus a part of its own."""

    def __init__(self, lesson: Lesson, generator: torch.Generator) -> None:
        super().__init__()
        outputs = lesson.task.type.size
        width = WIDE if outputs > MANY_OUTPUTS else NARROW
        self.generator = generator
        self.knowledge = torch.from_numpy(lesson.knowledge)
        self.own = torch.zeros(len(lesson.knowledge) + len(lesson.pairs) + 1, width)
        self.projection = self._matrix(width, lesson.knowledge.shape[1])
        self.weight = self._matrix(outputs, width)
        self.bias = torch.nn.Parameter(torch.zeros(outputs))
        self.to_teacher = self._matrix(lesson.vectors.shape[1], width)

    def _matrix(self, rows: int, columns: int) -> torch.nn.Parameter:
        return torch.nn.Parameter((2 * torch.rand(rows, columns, generator=self.generator) - 1) / math.sqrt(columns))

    def forward(self, ids: Tensor, starts: Tensor, own_sums: Tensor) -> tuple[Tensor, Tensor]:
        """The unscaled outputs of some texts, and their guess at the teacher's vectors."""
        sums = F.linear(F.embedding_bag(ids, self.knowledge, starts, mode="sum"), self.projection) + own_sums
        hidden = F.rms_norm(sums, sums.shape[1:], eps=NORM_EPSILON).relu()
        hidden = hidden * (torch.rand(hidden.shape, generator=self.generator) >= DROPOUT) / (1 - DROPOUT)
        return F.linear(hidden, self.weight, self.bias), F.linear(hidden, self.to_teacher)

    def table(self) -> Tensor:
        table = self.own.clone()
        table[: len(self.knowledge)] += F.linear(self.knowledge, self.projection)
        return table


def learn(lesson: Lesson, seed: int, epochs: int | None = None) -> tuple[Arrays, History]:
    """Teach a student.

    Args:
        lesson: What it learns from.
        seed: Seeds its first weights, the order of the rows, and dropout.
        epochs: The passes over the rows. By default they depend on how many there are.

    Returns:
        Its `table`, `out.weight` and `out.bias`, and a record of the work.
    """
    began = time.perf_counter()
    task = lesson.task
    assert task.soft is not None
    rows = len(task.soft)
    steps_an_epoch = math.ceil(rows / BATCH_ROWS)
    fewest, most = (math.ceil(limit / steps_an_epoch) for limit in STEPS)
    epochs = epochs or min(max(EPOCHS, fewest), most)
    steps = epochs * steps_an_epoch

    network = _Network(lesson, torch.Generator().manual_seed(seed))
    optimiser = torch.optim.AdamW(network.parameters(), RATE, fused=True)
    squares = torch.zeros(len(network.own), 1)
    loss_of = LOSSES[task.type.name](task.type, task.settings, task.train.targets, CPU)
    output = task.type.head_output(single_logit=False, scaled=True, sigmoid=False)
    features = feature_rows(lesson.pieces, pair_rows(lesson.pairs, len(lesson.knowledge))).reshape(-1, 2)
    mean_vector = lesson.vectors.mean(axis=0, dtype=np.float32)
    spread = float((lesson.vectors[:: 1 + rows // 10_000] - mean_vector).std()) or 1.0
    weights = task.train.weights / task.train.weights.mean()

    random = np.random.default_rng(seed)
    batches = (batch for _ in range(epochs) for batch in np.array_split(random.permutation(rows), steps_an_epoch))
    progress = Progress(f"Teaching the student of {task.name}", steps)
    for step, batch in enumerate(batches):
        places, starts = _places(lesson.pieces.offsets, batch)
        # Only the batch's rows of the table get a gradient, so a step costs the same whatever the vocabulary.
        used, local = map(torch.from_numpy, np.unique(features[places].ravel(), return_inverse=True))
        own = network.own[used].requires_grad_()
        with torch.enable_grad():
            own_sums = F.embedding_bag(local, own, 2 * starts, mode="sum")
            raw, vectors = network(torch.from_numpy(features[places, 0]).long(), starts, own_sums)
            losses = loss_of(raw * output.scale + output.offset, torch.from_numpy(task.soft[batch]))
            mismatch = F.mse_loss(vectors, torch.from_numpy((lesson.vectors[batch] - mean_vector) / spread))
            optimiser.zero_grad()
            ((losses * torch.from_numpy(weights[batch])).mean() + VECTOR_WEIGHT * mismatch).backward()

        pace = min((step + 1) / (WARMUP * steps), (1 - step / steps) / (1 - WARMUP))
        optimiser.param_groups[0]["lr"] = RATE * pace
        optimiser.step()
        _adagrad(network.own, squares, used, own, TABLE_RATE * pace)
        network.own[-1] = 0  # the row of every pair that has none
        progress.advance(1)

    with torch.no_grad():
        arrays = {
            "table": network.table().half().numpy(),
            "out.weight": (network.weight * output.scale).numpy(),
            "out.bias": (network.bias * output.scale + output.offset).numpy(),
        }
    history = History(name="distill", tasks=[task.name], settings={"epochs": epochs}, keep="last", best_epoch=epochs)
    work = {"steps": steps, "rows": epochs * rows, "seconds": time.perf_counter() - began}
    return arrays, history.model_copy(update=work)


def _places(offsets: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, Tensor]:
    """The places of these texts' pieces among all the pieces, and where among those each text starts."""
    lengths = offsets[batch + 1] - offsets[batch]
    starts = lengths.cumsum() - lengths
    return np.arange(lengths.sum()) + (offsets[batch] - starts).repeat(lengths), torch.from_numpy(starts)


def _adagrad(table: Tensor, squares: Tensor, used: Tensor, own: Tensor, rate: float) -> None:
    """Update the `used` rows of the table by the gradient of `own`, their copy. A row keeps one sum of squares."""
    assert own.grad is not None
    squares[used] += own.grad.square().mean(dim=1, keepdim=True)
    table.index_add_(0, used, own.grad / (squares[used].sqrt() + 1e-8), alpha=-rate)
