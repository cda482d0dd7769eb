"""What each method costs, as a multiple of a plain step on the same rows.

    python benchmarks/methods.py --data data

The variants take their steps in turn, in one process, so noise falls on all of them alike.
"""

import argparse
import threading
import time
from statistics import median

from tercet.data.load import load_tasks
from tercet.plan.resolve import resolve
from tercet.recipe.recipe import Recipe
from tercet.runs.callbacks import Callback
from tercet.training.fit import fit

STS = {"train": "sts-train.csv", "pair": "cross"}
THREE = {
    "tasks": {
        "sst": {"train": "ids-sst-train.csv"},
        "quora": {"train": "quora-dev.csv"},
        "sts": {"train": "sts-train.csv"},
    },
    "pair": "cross",
    "schedule": "cycle",
}
ONE_TASK = {
    "plain": {},
    "adam": {"optimizer": "adam"},
    "cls pooling": {"pooling": "cls"},
    "joined": {"pair": "joined"},
    "difference": {"pair": "difference"},
    "cosine": {"pair": "cosine"},
    "projected cosine": {"pair": "projected-cosine"},
    "layer decay": {"layer_decay": 0.9},
    "accumulate 2 x 8": {"batch_size": 8, "accumulate": 2},
    "Python loss": {"loss": lambda outputs, targets: (outputs - targets).abs()},
    "frozen, first epoch": {"freeze": True},
    "masked words": {"pretrain_epochs": 1},
    "SMART noise": {"smart": "noise"},
    "SMART adversarial": {"smart": "adversarial"},
    "SMART adversarial + Bregman": {"smart": "adversarial", "bregman": 1.0},
}
THREE_TASKS = {"plain, three tasks": {}, "PCGrad": {"pcgrad": True}, "projected attention": {"projected_attention": 96}}


class Turn(Callback):
    """Holds its run after each step, until it is told to take the next."""

    def __init__(self, recipe):
        super().__init__()
        self.go, self.done, self.seconds = threading.Semaphore(0), threading.Semaphore(0), []
        threading.Thread(target=fit, args=(resolve(recipe, load_tasks(recipe)), self), daemon=True).start()
        self.done.acquire()

    def step(self, history, losses):
        self.done.release()
        self.go.acquire()

    def take(self):
        began = time.perf_counter()
        self.go.release()
        self.done.acquire()
        self.seconds.append(time.perf_counter() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True)
    parser.add_argument("--steps", type=int, default=15)
    settings = parser.parse_args()
    shared = {
        "data": settings.data,
        "batch_size": 16,
        "max_rows": 2000,
        "max_dev_rows": 8,
        "probe": False,
    }
    for base, variants in ((STS, ONE_TASK), (THREE, THREE_TASKS)):
        turns = {name: Turn(Recipe(**shared | base | keys)) for name, keys in variants.items()}
        # oneDNN builds a kernel for each new shape. An untimed run goes first, so that the plain one does not pay.
        lead = Turn(Recipe(**shared | base))
        for _ in range(settings.steps):
            for turn in [lead, *turns.values()]:
                turn.take()
        plain = next(iter(turns.values())).seconds
        for name, turn in turns.items():
            ratio = median(own / other for own, other in zip(turn.seconds, plain, strict=True))
            print(f"{name:30}{1000 * median(turn.seconds):6.0f} ms {ratio:6.2f}x", flush=True)


if __name__ == "__main__":
    main()
