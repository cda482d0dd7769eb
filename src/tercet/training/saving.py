"""Checkpoints of the loop: when to take one, and what is in it."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from tercet.errors import Interrupted
from tercet.inference.ranks import Ranks
from tercet.runs.manifest import History
from tercet.runs.workspace import Workspace, refuse_changes
from tercet.training.state import TrainState
from tercet.training.step import Stepper

AFFORDABLE = 50  # train at least this many times as long as a checkpoint takes: it then costs at most 2%
BYTES_A_SECOND = 400e6  # until one has been timed
LEAST_SECONDS = 30


class Saver:
    def __init__(self, workspace: Workspace | None, unit: int, minutes: float | None, ranks: Ranks) -> None:
        self.workspace, self.unit, self.minutes, self.ranks = workspace, unit, minutes, ranks
        self.signal_number, self.saved_at, self.cost = 0, time.monotonic(), 0.0

    def restore(self, stepper: Stepper, state: TrainState) -> None:
        tensors = stepper.state()
        self.cost = sum(tensor.nbytes for tensor in tensors.values()) / BYTES_A_SECOND
        if self.workspace and (saved := self.workspace.load(f"checkpoint-{self.unit}")):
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
            state.restore(History(**notes["history"]), arrays)
            self.workspace.resumed_steps += state.history.steps
        self.ranks.wait()  # no checkpoint may be replaced before every rank has read it

    def discard(self) -> None:
        if self.workspace and self.ranks.first:
            self.workspace.discard(f"checkpoint-{self.unit}")

    def after_step(self, stepper: Stepper, state: TrainState, epoch_ended: bool) -> None:
        """Save if it is time or a signal has come. After a signal, stop."""
        if self.workspace is None:
            return
        stopping, waited = self.ranks.any(bool(self.signal_number)), time.monotonic() - self.saved_at
        affordable = AFFORDABLE * self.cost
        interval = max(LEAST_SECONDS, affordable) if self.minutes is None else 60 * self.minutes
        if self.ranks.first and (stopping or waited >= interval or (epoch_ended and waited >= affordable)):
            start = time.monotonic()
            arrays = {name: tensor.cpu().numpy() for name, tensor in stepper.state().items()} | state.state()
            notes = {"history": state.history.model_dump(), "max_tokens": stepper.max_tokens}
            self.workspace.save(f"checkpoint-{self.unit}", arrays, notes)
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
