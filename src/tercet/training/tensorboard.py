"""Losses and scores for TensorBoard: one folder for each stage of each member."""

from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from tercet.runs.callbacks import Callback
from tercet.runs.manifest import Epoch, History, Scores


class TensorBoardLog(Callback):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder / "tensorboard"
        self.writer: SummaryWriter | None = None

    def begin(self, history: History, steps: int) -> None:
        # After a resume, this hides what was logged beyond the checkpoint.
        self.writer = SummaryWriter(self.folder / f"{history.number}-{history.name}", purge_step=history.steps + 1)

    def step(self, history: History, losses: Scores | None) -> None:
        self._write("loss", losses or {}, history.steps)

    def epoch(self, history: History, epoch: Epoch) -> None:
        for rows, tasks in (("dev", epoch.dev), ("train", epoch.train)):
            for task, scores in tasks.items():
                self._write(f"{rows}/{task}", scores, history.steps)

    def end(self, history: History) -> None:
        self.close()

    def close(self) -> None:
        if self.writer:
            self.writer.close()

    def _write(self, group: str, values: Scores, step: int) -> None:
        assert self.writer
        for name, value in values.items():
            self.writer.add_scalar(f"{group}/{name}", value, step)
