"""The one training loop."""

import time

from tercet.errors import TercetError
from tercet.runs.watcher import Watcher
from tercet.training.journal import Journal, Judge
from tercet.training.saving import Saver
from tercet.training.schedules import Schedule
from tercet.training.step import Stepper


def train_loop(
    stepper: Stepper,
    schedule: Schedule,
    steps: int,
    stop: int,
    judge: Judge,
    journal: Journal,
    saver: Saver,
    watcher: Watcher,
) -> None:
    """Take the first `stop` of `steps` steps, and leave the best epoch's weights in place."""
    weights = stepper.optimiser.weights
    saver.restore(stepper, journal)
    history = journal.history
    watcher.begin(history, stop)

    with saver.catching_signals():
        for batches in schedule.steps(history.steps, stop):
            if history.diverged or journal.out_of_patience(stepper.settings.patience):
                break
            began, max_tokens = time.perf_counter(), stepper.max_tokens
            losses = stepper.take(batches, history.steps, steps)
            if stepper.max_tokens < max_tokens:
                watcher.note(f"  Out of memory, so batches now run in parts of {stepper.max_tokens:,} tokens.")
            names = [name for feed, _ in batches for name in stepper.feeds[feed].names]
            journal.add(losses, names, sum(len(rows) for _, rows in batches))

            epoch_ended = history.steps % schedule.steps_in_epoch == 0 or history.steps == stop
            read = journal.read_losses() if epoch_ended or history.steps % journal.every == 0 else None
            history.seconds += time.perf_counter() - began
            watcher.step(history, read)

            if epoch_ended and not history.diverged:
                epoch = journal.end_epoch(judge(), weights.master, last=history.steps == stop)
                if epoch:
                    watcher.epoch(history, epoch)
            saver.after_step(stepper, journal, epoch_ended and history.steps < stop)

    history.conflicts = stepper.combine.conflicts([feed.names[0] for feed in stepper.feeds])
    watcher.end(history)
    if journal.best_weights is None:
        saver.discard()
        raise TercetError(
            f"The loss was no longer a finite number by step {history.steps}, so nothing was saved."
            f" Lower learning_rate, which was {stepper.settings.learning_rate:g}."
        )
    weights.load(journal.best_weights)
