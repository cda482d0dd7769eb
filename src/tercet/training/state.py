"""What the loop has seen so far: losses, scores and the best epoch."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tercet.runs.manifest import Epoch, History, Scores

POINTS = 200  # on the loss curve


@dataclass
class EvalResult:
    """How the model does at the end of an epoch."""

    merit: float | None  # higher is better; None if there are no dev rows
    dev: dict[str, Scores]
    train: dict[str, Scores]
    outputs: dict[str, np.ndarray]  # on the dev rows


Evaluator = Callable[[], EvalResult]


class TrainState:
    def __init__(self, history: History, names: list[str], steps: int, device: torch.device, keep_last: bool) -> None:
        self.keep_last = keep_last
        self.history, self.names, self.every = history, names, min(100, -(-steps // POINTS))
        # Sums stay on the device between readings, so that a step never waits for it.
        self.recent = torch.zeros(len(names), device=device)
        self.tally = np.zeros((3, len(names)))  # batches since the last reading; the epoch's batches; its loss
        self.best_merit = np.array(-math.inf)
        self.best_weights: Tensor | None = None
        self.best_outputs: dict[str, np.ndarray] = {}

    def add(self, losses: Tensor, names: list[str], rows: int) -> None:
        self.history.steps += 1
        self.history.rows += rows
        self.recent += losses
        self.tally[0] += [name in names for name in self.names]

    def read_losses(self) -> Scores:
        sums, counts = self.recent.cpu().numpy().astype(float), self.tally[0].copy()
        self.recent.zero_()
        self.tally += [-counts, counts, sums]
        means = self._means(sums, counts)
        self.history.diverged |= not all(map(math.isfinite, means.values()))
        if not self.history.diverged:
            self.history.losses.append((self.history.steps, means))
        return means

    def end_epoch(self, verdict: EvalResult, weights: Tensor, last: bool) -> Epoch | None:
        """Record an epoch, and keep its weights if they are the best. None if the model is no longer finite."""
        history = self.history
        if not all(np.isfinite(outputs).all() for outputs in verdict.outputs.values()) or not weights.sum().isfinite():
            history.diverged = True
            return None
        epoch = Epoch(
            epoch=len(history.epochs) + 1,
            step=history.steps,
            seconds=history.seconds,
            loss=self._means(self.tally[2], self.tally[1]),
            dev=verdict.dev,
            train=verdict.train,
        )
        history.epochs.append(epoch)
        self.tally[:] = 0
        # On a tie the later epoch wins: it has the lower loss, and a small dev set ties often.
        if last if self.keep_last or verdict.merit is None else verdict.merit >= self.best_merit:
            history.best_epoch, self.best_outputs = epoch.epoch, verdict.outputs
            self.best_merit[()] = verdict.merit or 0
            self.best_weights = (
                weights.to("cpu", copy=True) if self.best_weights is None else self.best_weights.copy_(weights)
            )
        return epoch

    def out_of_patience(self, patience: int | None) -> bool:
        history = self.history
        return bool(patience and history.best_epoch and len(history.epochs) - history.best_epoch >= patience)

    def _means(self, sums: np.ndarray, counts: np.ndarray) -> Scores:
        return {
            name: float(total / count) for name, total, count in zip(self.names, sums, counts, strict=True) if count
        }

    def state(self) -> dict[str, np.ndarray]:
        arrays = {"recent": self.recent.cpu().numpy(), "tally": self.tally, "merit": self.best_merit}
        if self.best_weights is not None:
            arrays["best"] = self.best_weights.numpy()
        return arrays | {f"outputs.{task}": outputs for task, outputs in self.best_outputs.items()}

    def restore(self, history: History, arrays: dict[str, np.ndarray]) -> None:
        self.history, self.tally, self.best_merit[()] = history, arrays["tally"], arrays["merit"].item()
        self.recent.copy_(torch.from_numpy(arrays["recent"]))
        self.best_weights = torch.from_numpy(arrays["best"]) if "best" in arrays else None
        self.best_outputs = {k.removeprefix("outputs."): a for k, a in arrays.items() if k.startswith("outputs.")}
