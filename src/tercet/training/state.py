"""What the loop has seen so far (losses, scores and the epoch to keep), and the checkpoints that save it."""

import math
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import torch
from torch import Tensor

from tercet.distributed import Ranks
from tercet.errors import Interrupted
from tercet.runs.manifest import Epoch, History, Scores
from tercet.runs.workspace import Workspace, refuse_changes
from tercet.training.evaluator import EvalResult
from tercet.training.step import Stepper

# The points on the loss curve of a short run. More make it finer and noisier.
CURVE_POINTS = 200
# Training goes on this many times as long as a checkpoint takes, which then costs at most 2%. More saves less often.
AFFORDABLE = 50
# The speed of writing that is assumed until a checkpoint has been timed.
BYTES_A_SECOND = 400e6
# The shortest default time between checkpoints. More loses more work in a crash.
LEAST_SECONDS = 30


class TrainState:
    def __init__(self, history: History, names: list[str], steps: int, device: torch.device) -> None:
        self.history = history
        self.names = names
        self.every = min(100, -(-steps // CURVE_POINTS))
        if device.type == "cuda":  # each reading leaves the GPU idle for a good part of a step
            self.every = max(self.every, min(20, steps // 10))
        # Sums stay on the device between readings, so that a step never waits for it.
        self.recent = torch.zeros(len(names), device=device)
        self.tally = np.zeros((3, len(names)))  # batches since the last reading; the epoch's batches; its loss
        self.best_score = -math.inf
        self.best_weights: Tensor | None = None
        self.best_outputs: dict[str, np.ndarray] = {}

    def add(self, losses: Tensor, names: list[str], rows: int) -> None:
        self.history.steps += 1
        self.history.rows += rows
        self.recent += losses
        self.tally[0] += [name in names for name in self.names]

    def read_losses(self) -> Scores:
        sums = self.recent.cpu().numpy().astype(float)
        counts = self.tally[0].copy()
        self.recent.zero_()
        self.tally += [-counts, counts, sums]
        means = self._means(sums, counts)
        self.history.diverged |= not all(map(math.isfinite, means.values()))
        if not self.history.diverged:
            self.history.losses.append((self.history.steps, means))
        return means

    def end_epoch(self, result: EvalResult, weights: Tensor, last: bool) -> Epoch | None:
        """Record an epoch, and keep its weights if they are the ones to end with. None if they are no longer finite."""
        history = self.history
        if not all(np.isfinite(outputs).all() for outputs in result.outputs.values()) or not weights.sum().isfinite():
            history.diverged = True
            return None
        epoch = Epoch(
            epoch=len(history.epochs) + 1,
            step=history.steps,
            seconds=history.seconds,
            loss=self._means(self.tally[2], self.tally[1]),
            dev=result.dev,
            train=result.train,
        )
        history.epochs.append(epoch)
        self.tally[:] = 0
        score = result.score or 0.0
        if result.score is None:  # with no dev rows, nothing can rank the epochs
            history.keep = "last"
        # Where the last epoch is wanted, each is kept in turn, since the next may diverge.
        # On a tie the later epoch wins: it has the lower loss, and a small dev set ties often.
        if history.keep == "last" or score >= self.best_score:
            history.best_epoch = epoch.epoch
            self.best_outputs = result.outputs
            self.best_score = score
            self.best_weights = None  # so that there are never two copies
            self.best_weights = weights if last else _set_aside(weights)
        return epoch

    def out_of_patience(self, patience: int | None) -> bool:
        history = self.history
        return bool(patience and history.best_epoch and len(history.epochs) - history.best_epoch >= patience)

    def _means(self, sums: np.ndarray, counts: np.ndarray) -> Scores:
        return {
            name: float(total / count) for name, total, count in zip(self.names, sums, counts, strict=True) if count
        }

    def state_dict(self) -> dict[str, np.ndarray]:
        arrays = {"recent": self.recent.cpu().numpy(), "tally": self.tally, "score": np.array(self.best_score)}
        if self.best_weights is not None:
            arrays["best"] = self.best_weights.cpu().numpy()
        return arrays | {f"outputs.{task}": outputs for task, outputs in self.best_outputs.items()}

    def load_state_dict(self, history: History, arrays: dict[str, np.ndarray]) -> None:
        self.history = history
        self.tally = arrays["tally"]
        self.best_score = arrays["score"].item()
        self.recent.copy_(torch.from_numpy(arrays["recent"]))
        self.best_weights = torch.from_numpy(arrays["best"]) if "best" in arrays else None
        self.best_outputs = {k.removeprefix("outputs."): a for k, a in arrays.items() if k.startswith("outputs.")}


def _set_aside(weights: Tensor) -> Tensor:
    """A copy that takes none of the device's memory: on the host, or for a CPU in a file that has no name."""
    if weights.is_cpu:
        with suppress(OSError), tempfile.TemporaryFile() as file:  # a full disk must not end the training
            file.write(weights.numpy().data)
            file.flush()
            return torch.from_numpy(np.memmap(file, np.float32, "c"))
    return weights.to("cpu", copy=True)


class Saver:
    def __init__(self, workspace: Workspace | None, stage: int, minutes: float | None, ranks: Ranks) -> None:
        self.workspace = workspace
        self.name = f"checkpoint-{stage}"
        self.minutes = minutes
        self.ranks = ranks
        self.signal_number = 0
        self.saved_at = time.monotonic()
        self.cost = 0.0

    def restore(self, stepper: Stepper, state: TrainState) -> None:
        tensors = stepper.state_dict()
        self.cost = sum(tensor.nbytes for tensor in tensors.values()) / BYTES_A_SECOND
        if self.workspace and (saved := self.workspace.load(self.name)):
            arrays, notes = saved
            # The recipe is unchanged, but what was worked out from it may differ with the device or the version.
            refuse_changes(
                self.workspace.folder,
                notes["history"]["settings"] | {"max_tokens": None},
                state.history.settings | {"max_tokens": None},
            )
            for name, tensor in tensors.items():
                tensor.copy_(torch.from_numpy(arrays[name]).view_as(tensor))
            stepper.optimiser.weights.load(tensors["weights"])
            stepper.max_tokens = notes["max_tokens"]
            state.load_state_dict(History(**notes["history"]), arrays)
            self.workspace.resumed_steps += state.history.steps
        self.ranks.wait()  # no checkpoint may be replaced before every rank has read it

    def discard(self) -> None:
        if self.workspace and self.ranks.first:
            self.workspace.discard(self.name)

    def after_step(self, stepper: Stepper, state: TrainState, epoch_ended: bool) -> None:
        """Save if it is time or a signal has come. After a signal, stop."""
        if self.workspace is None:
            return
        stopping = self.ranks.any(bool(self.signal_number))
        waited = time.monotonic() - self.saved_at
        affordable = AFFORDABLE * self.cost
        interval = max(LEAST_SECONDS, affordable) if self.minutes is None else 60 * self.minutes
        if self.ranks.first and (stopping or waited >= interval or (epoch_ended and waited >= affordable)):
            start = time.monotonic()
            arrays = {name: tensor.cpu().numpy() for name, tensor in stepper.state_dict().items()} | state.state_dict()
            notes = {"history": state.history.model_dump(), "max_tokens": stepper.max_tokens}
            self.workspace.save(self.name, arrays, notes)
            self.saved_at = time.monotonic()
            self.cost = self.saved_at - start
        if stopping:
            self.ranks.wait()  # torchrun ends every rank once one has left, so wait for the save
            raise Interrupted(self.signal_number or signal.SIGTERM, str(self.workspace.folder))

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Put off Ctrl-C and SIGTERM to the end of the step. A second Ctrl-C does not wait."""
        if self.workspace is None or threading.current_thread() is not threading.main_thread():
            yield
            return

        def remember(number: int, frame: object) -> None:
            if number == self.signal_number == signal.SIGINT:
                raise KeyboardInterrupt
            self.signal_number = number

        before = {number: signal.signal(number, remember) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if self.signal_number:  # it came after the last step had looked
            signal.raise_signal(self.signal_number)
