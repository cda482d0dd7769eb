"""Training as it goes, on standard error: a bar in a terminal, and a line now and then in a log."""

import math
import time

from rich import progress

from tercet import console
from tercet.progress import LOG_SECONDS, clock
from tercet.runs.callbacks import Callback
from tercet.runs.manifest import Epoch, History, Scores

EPOCH_LINES = 5  # about how many of a stage's epochs get a line, unless the output is verbose


class TrainingProgress(Callback):
    """Shows training as it goes. A note is shown once, however many runs repeat it.

    With `brief`, only the progress and the warnings show.
    Unless verbose, a long stage shows some of its epochs, and a refit or another seed's stage shows none.
    """

    def __init__(self, brief: bool = False) -> None:
        super().__init__()
        self.bar: progress.Progress | None = None
        self.brief = brief
        self.said = set[str]()
        self.stages: set[tuple[str, ...]] = set()
        self.logged = time.monotonic()

    def note(self, message: str) -> None:
        if message not in self.said:
            self._line(message)
        self.said.add(message)

    def warn(self, message: str) -> None:
        if message not in self.said:
            console.warn(message)
        self.said.add(message)

    def _line(self, message: str) -> None:
        if not self.brief:
            console.note(message)
            self.logged = time.monotonic()

    def begin(self, history: History, steps: int) -> None:
        is_refit = history.name == "refit"
        stage = (history.name, *history.tasks)
        repeated = stage in self.stages and not console.verbose()
        self.stages.add(stage)
        self.detailed = console.verbose() or not (repeated or is_refit)
        if not (repeated and is_refit):
            self._line(_heading(history, steps))
        self.steps = steps
        self.first_step = history.steps + 1
        if console.err.is_terminal or console.err.is_jupyter:
            columns = progress.BarColumn(), progress.TextColumn("{task.description}", markup=False)
            self.bar = progress.Progress(*columns, console=console.err, transient=True, refresh_per_second=2)
            self.task = self.bar.add_task("", total=steps, completed=history.steps)
            self.bar.start()

    def step(self, history: History, losses: Scores | None) -> None:
        now = time.monotonic()
        if history.steps <= self.first_step:  # the first step may compile kernels, so it is not timed
            self.began = now
            return
        left = (now - self.began) * (self.steps - history.steps) / (history.steps - self.first_step)
        speed = f"{history.rows / history.seconds:,.0f} rows/s"
        pace = f"step {history.steps:,} of {self.steps:,}, {speed}, {clock(left)} left"
        if self.bar:
            self.bar.update(self.task, completed=history.steps, description=pace)
        elif now - self.logged > LOG_SECONDS:
            self.logged = now
            console.note(f"  {pace}")

    def epoch(self, history: History, epoch: Epoch) -> None:
        every = 1 if console.verbose() else math.ceil(history.settings["epochs"] / EPOCH_LINES)
        is_last = history.steps >= self.steps
        is_due = epoch.epoch == 1 or epoch.epoch % every == 0 or is_last
        if not (self.detailed and is_due):
            return
        parts = []
        for task, loss in epoch.loss.items():
            part = f"loss {loss:.3f}"
            if len(history.tasks) > 1:
                part = f"{task} {part}"
            if scores := epoch.dev.get(task):
                metric, score = next(iter(scores.items()))  # the main one
                part += f", dev {metric} {score:.3f}"
            parts.append(part)
        self._line(f"  epoch {epoch.epoch}: {'; '.join(parts)} ({history.rows / history.seconds:,.0f} rows/s)")

    def end(self, history: History) -> None:
        self.close()
        for one, other, clashes, steps in history.conflicts:
            self._line(f"  The gradients of {one} and {other} conflicted in {clashes:,} of {steps:,} steps.")
        if history.diverged and history.best_epoch:
            self.warn(f"Stopped at step {history.steps:,}: the loss was no longer finite. Lower learning_rate.")
        if history.name == "refit" or not self.detailed:  # a refit that stops early is dropped, and keeps no epoch
            return
        keeps_earlier = history.diverged or history.best_epoch < len(history.epochs)
        if history.best_epoch and keeps_earlier:
            why = "the best on the dev rows" if history.keep == "best" else "the last good one"
            self._line(f"  Keeping epoch {history.best_epoch}, {why}.")

    def close(self) -> None:
        if self.bar:
            self.bar.stop()
        self.bar = None


def _heading(history: History, steps: int) -> str:
    settings = history.settings
    length = f"{settings['epochs']} {'epochs' if settings['epochs'] > 1 else 'epoch'}"
    if history.name == "refit":
        length = "with the dev rows"
    elif settings["patience"]:
        length = f"up to {length}"
    heading = (
        f"{history.name.capitalize()} {', '.join(history.tasks)}: {length}, {steps:,} steps,"
        f" batches of {settings['batch_size']}, rate {settings['learning_rate']:g}"
    )
    if history.steps:
        heading += f"; resuming from step {history.steps:,}"
    return heading
