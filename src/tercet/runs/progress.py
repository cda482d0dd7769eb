"""Training as it goes, on standard error: a bar in a terminal, and a line now and then in a log."""

import time

from rich import progress

from tercet import console
from tercet.progress import LOG_SECONDS, clock
from tercet.runs.callbacks import Callback
from tercet.runs.manifest import Epoch, History, Scores

EPOCH_LINES = 5  # for a stage


class TrainingProgress(Callback):
    """A remark is made once, however many runs repeat it. With `brief`, only the pace and the warnings show.

    Unless verbose, a long stage shows some of its epochs, and a refit or another seed's stage shows none.
    """

    def __init__(self, brief: bool = False) -> None:
        super().__init__()
        self.bar: progress.Progress | None = None
        self.brief, self.said = brief, set[str]()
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
        settings = history.settings
        epochs = f"{'up to ' if settings['patience'] else ''}{settings['epochs']} epoch{'s' * (settings['epochs'] > 1)}"
        if history.name == "refit":
            epochs = "with the dev rows"
        stage = history.name, *history.tasks
        again = stage in self.stages and not console.verbose()
        self.stages.add(stage)
        self.detailed = console.verbose() or not (again or history.name == "refit")
        heading = (
            f"{history.name.capitalize()} {', '.join(history.tasks)}: {epochs}, {steps:,} steps,"
            f" batches of {settings['batch_size']}, rate {settings['learning_rate']:g}"
            + (f"; resuming from step {history.steps:,}" if history.steps else "")
        )
        if not (again and history.name == "refit"):
            self._line(heading)
        self.steps, self.first_step = steps, history.steps + 1
        if console.err.is_terminal or console.err.is_jupyter:
            columns = progress.BarColumn(), progress.TextColumn("{task.description}", markup=False)
            self.bar = progress.Progress(*columns, console=console.err, transient=True, refresh_per_second=2)
            self.task = self.bar.add_task("", total=steps, completed=history.steps)
            self.bar.start()

    def step(self, history: History, losses: Scores | None) -> None:
        now = time.monotonic()
        if history.steps <= self.first_step:  # which may have compiled kernels, and so foretells nothing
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
        every = 1 if console.verbose() else -(-history.settings["epochs"] // EPOCH_LINES)
        if not self.detailed or (epoch.epoch % every and epoch.epoch != 1 and history.steps < self.steps):
            return
        parts = []
        for task, loss in epoch.loss.items():
            dev = "".join(f", dev {name} {value:.3f}" for name, value in list(epoch.dev.get(task, {}).items())[:1])
            parts.append(f"{task + ' ' if len(history.tasks) > 1 else ''}loss {loss:.3f}{dev}")
        self._line(f"  epoch {epoch.epoch}: {'; '.join(parts)} ({history.rows / history.seconds:,.0f} rows/s)")

    def end(self, history: History) -> None:
        self.close()
        for one, other, clashes, steps in history.conflicts:
            self._line(f"  The gradients of {one} and {other} conflicted in {clashes:,} of {steps:,} steps.")
        if history.diverged and history.best_epoch:
            self.warn(f"Stopped at step {history.steps:,}: the loss was no longer finite. Lower learning_rate.")
        early = history.diverged or history.best_epoch < len(history.epochs)
        if (
            history.best_epoch and early and self.detailed and history.name != "refit"
        ):  # a refit that stops early is dropped
            why = "the best on the dev rows" if history.keep == "best" else "the last good one"
            self._line(f"  Keeping epoch {history.best_epoch}, {why}.")

    def close(self) -> None:
        if self.bar:
            self.bar.stop()
        self.bar = None
