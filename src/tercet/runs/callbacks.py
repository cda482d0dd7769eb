"""Callbacks, which are told how training goes."""

import json
import time
from pathlib import Path
from typing import Any

from tercet.runs.manifest import Epoch, History, Scores

LOG = "log.jsonl"


class Callback:
    """Receives the events of training. A subclass overrides those that it cares about.

    Args:
        *parts: Callbacks to which every event is passed on. With none, this one does nothing.
    """

    def __init__(self, *parts: "Callback") -> None:
        self.parts = parts

    def note(self, message: str) -> None:
        """Called with a remark for the user.

        Args:
            message: The remark.
        """
        self._tell("note", message)

    def warn(self, message: str) -> None:
        """Called when something may harm the result.

        Args:
            message: The warning.
        """
        self._tell("warn", message)

    def begin(self, history: History, steps: int) -> None:
        """Called when a stage begins or resumes.

        Args:
            history: The stage's record so far: its name, tasks, settings and steps.
            steps: The number of steps that are planned for the stage.
        """
        self._tell("begin", history, steps)

    def step(self, history: History, losses: Scores | None) -> None:
        """Called after each step.

        Args:
            history: The stage's record so far.
            losses: Each task's loss, or None on a step where the losses were not read back from the device.
        """
        self._tell("step", history, losses)

    def epoch(self, history: History, epoch: Epoch) -> None:
        """Called after each epoch.

        Args:
            history: The stage's record so far.
            epoch: The epoch's number, losses and scores.
        """
        self._tell("epoch", history, epoch)

    def end(self, history: History) -> None:
        """Called when a stage ends.

        Args:
            history: The stage's whole record.
        """
        self._tell("end", history)

    def close(self) -> None:
        """Release whatever the callback holds, such as a file or a progress bar."""
        self._tell("close")

    def _tell(self, event: str, *details: Any) -> None:
        for part in self.parts:
            getattr(part, event)(*details)


class JsonLog(Callback):
    """One JSON object a line. It holds numbers and task names, and none of the user's texts."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.path = folder / LOG

    def begin(self, history: History, steps: int) -> None:
        if self.path.exists():
            self._cut_back(history)
        self._write("begin", history, tasks=history.tasks, steps=steps, settings=history.settings)

    def step(self, history: History, losses: Scores | None) -> None:
        if losses and not history.diverged:
            self._write("loss", history, loss=losses)

    def epoch(self, history: History, epoch: Epoch) -> None:
        self._write("epoch", history, **epoch.model_dump())

    def end(self, history: History) -> None:
        self._write("end", history, **history.model_dump(include={"best_epoch", "diverged", "conflicts"}))

    def _cut_back(self, history: History) -> None:
        """Drop what a stopped run logged after its checkpoint, and a line that it left half written."""
        with self.path.open("rb+") as log:
            size = 0
            for line in log:
                if not line.endswith(b"}\n"):
                    break
                entry = json.loads(line)
                # A stage that starts from its beginning loses even the entries of step 0.
                if (entry["number"], entry["step"]) > (history.number, history.steps or -1):
                    break
                size += len(line)
            log.truncate(size)

    def _write(self, event: str, history: History, **details: Any) -> None:
        entry = {"event": event, "time": round(time.time(), 3)}
        entry |= {"stage": history.name, "number": history.number, "step": history.steps}
        with self.path.open("a", encoding="utf-8") as log:
            log.write(json.dumps(entry | details) + "\n")
