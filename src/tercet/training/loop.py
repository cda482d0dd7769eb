"""The one training loop."""

import time

from tercet.errors import TercetError
from tercet.runs.callbacks import Callback
from tercet.training.evaluator import Evaluator
from tercet.training.schedules import Schedule
from tercet.training.state import Saver, TrainState
from tercet.training.step import Stepper


class Diverged(TercetError):
    """The loss stopped being finite, and left no weights worth keeping."""


def train_loop(
    stepper: Stepper,
    schedule: Schedule,
    steps: int,
    stop: int,
    evaluator: Evaluator,
    state: TrainState,
    saver: Saver,
    callback: Callback,
) -> None:
    """Take the first `stop` of `steps` steps. The state then holds the weights of the epoch to keep."""
    weights = stepper.optimiser.weights
    saver.restore(stepper, state)
    history = state.history
    callback.begin(history, stop)

    with saver.catching_signals():
        for batches in schedule.steps(history.steps, stop):
            if history.diverged or state.out_of_patience(stepper.settings.patience):
                break
            began = time.perf_counter()
            max_tokens = stepper.max_tokens
            losses = stepper.take(batches, history.steps, steps)
            if stepper.max_tokens < max_tokens:
                callback.note(f"  Out of memory, so batches now run in parts of {stepper.max_tokens:,} tokens.")
            names = [name for index, _ in batches for name in stepper.objectives[index].names]
            state.add(losses, names, sum(len(rows) for _, rows in batches))

            epoch_ended = history.steps % schedule.steps_in_epoch == 0 or history.steps == stop
            read = state.read_losses() if epoch_ended or history.steps % state.every == 0 else None
            history.seconds += time.perf_counter() - began
            callback.step(history, read)

            if epoch_ended and not history.diverged:
                epoch = state.end_epoch(evaluator(), weights.master, last=history.steps == stop)
                if epoch:
                    callback.epoch(history, epoch)
            saver.after_step(stepper, state, epoch_ended and history.steps < stop)

    history.conflicts = stepper.combine.conflicts([objective.names[0] for objective in stepper.objectives])
    callback.end(history)
    if state.best_weights is None:
        saver.discard()
        raise Diverged(
            f"The loss was no longer a finite number by step {history.steps}, so nothing was saved."
            f" Lower learning_rate, which was {stepper.settings.learning_rate:g}."
            + ("" if stepper.optimiser.loss_scale is None else " If the encoder overflows fp16, set precision=fp32.")
        )
