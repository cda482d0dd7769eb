"""Who is told how training goes."""

import json
import time
from pathlib import Path
from typing import Any

from tercet.runs.manifest import Epoch, History, Scores

LOG = "log.jsonl"


class Callback:
    """Passes every event on to its parts. With none it is silent; a subclass overrides what it cares about."""

    def __init__(self, *parts: "Callback") -> None:
        self.parts = parts

    def note(self, message: str) -> None:
        self._tell("note", message)

    def warn(self, message: str) -> None:
        self._tell("warn", message)

    def begin(self, history: History, steps: int) -> None:
        self._tell("begin", history, steps)

    def step(self, history: History, losses: Scores | None) -> None:
        """`losses` comes only on the steps where it was read back from the device."""
        self._tell("step", history, losses)

    def epoch(self, history: History, epoch: Epoch) -> None:
        self._tell("epoch", history, epoch)

    def end(self, history: History) -> None:
        self._tell("end", history)

    def close(self) -> None:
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
                entry = json.loads(line) if line.endswith(b"}\n") else None
                if entry is None or (entry["number"], entry["step"]) > (history.number, history.steps or -1):
                    break
                size += len(line)
            log.truncate(size)

    def _write(self, event: str, history: History, **details: Any) -> None:
        entry = {"event": event, "time": round(time.time(), 3)}
        entry |= {"stage": history.name, "number": history.number, "step": history.steps}
        with self.path.open("a", encoding="utf-8") as log:
            log.write(json.dumps(entry | details) + "\n")
