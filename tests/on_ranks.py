"""What test_ranks.py runs both in one process and under `torchrun`, where each rank saves what it found."""

import os
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tiny
import torch
from harness import CLASSES, DROPOUT, SCORES, THREE, gradient, paused, recipe, stop_at, trained
from in_batch import MIXED, in_batch, short_of_memory

import tercet
from tercet.cli.main import app
from tercet.distributed import launched
from tercet.errors import Interrupted
from tercet.runs.workspace import Workspace

CASES = {
    "multitask": THREE,
    "pcgrad": THREE | {"pcgrad": True},
    "smart": THREE | {"smart": "noise", "bregman": 1.0},
    "adversarial": THREE | {"smart": "adversarial"},
    "frozen": THREE | {"freeze": True, "probe": True},
    "masked words": THREE | {"pretrain_epochs": 1},
}
RESUMED = THREE | DROPOUT | {"pcgrad": True, "smart": "noise", "stages": [{"epochs": 1}, {}], "resume": True}
STUDY = """
seeds = 2
base = {train = "pairs.csv", max_steps = 2, refit = false}
variants = {baseline = {}, first = {pooling = "first"}}
"""


def compute(model, run):
    """Figures that must not depend on the number of ranks."""
    found = {}
    # Each rank draws its own noise, so here it is a function of the token instead.
    with mock.patch("torch.randn_like", lambda x: torch.sin(5 * x.detach())):
        for name, keys in CASES.items():
            losses, slope = gradient(paused(model, keys), range(7), [3], range(16))  # one row leaves a rank idle
            found[name] = torch.cat([losses, slope]).numpy()
    with in_batch():
        for name, rows, where in (
            ("one row", [3], ""),
            ("early", range(9), "encode"),
            ("late", range(9), "backpropagate"),
        ):
            stage = paused(model, MIXED, pcgrad=name == "late")
            with short_of_memory(where) if where and launched().index == 1 else nullcontext():
                losses, slope = gradient(stage, rows, range(5))
            assert (stage.stepper.max_tokens < 2048) == (bool(where) and launched().count == 2)
            found[f"whole batch, {name}"] = torch.cat([losses, slope]).numpy()
    weights = trained(model, THREE, pcgrad=True, learning_rate=1e-3).weights(0)
    found["weights"] = np.concatenate([a.ravel() for name, a in weights.items() if "qkv.bias" not in name])
    loaded = tercet.load(run)
    loaded.predictor.members["encoder"].budget = 40  # several batches, so that both ranks have some
    for count in (7, 1):
        result = loaded.evaluate(SCORES["dev"][:count]).tasks["score"]
        found[f"{count} rows"] = np.array([result.rows, result.metrics["mae"]])
    return found


def main(model, run, folder):
    ranks, folder = launched(), Path(folder)
    np.savez(folder / f"rank-{ranks.index}.npz", **compute(model, run))

    changes = []
    sys.addaudithook(lambda event, details: _note_change(changes, folder, event, details))
    tercet.train(recipe(model, RESUMED, out=folder / "unbroken"))
    with stop_at(4 * ranks.index), suppress(Interrupted):  # the signal reaches rank 1 alone
        tercet.train(recipe(model, RESUMED, out=folder / "resumed"))
    assert tercet.train(recipe(model, RESUMED, out=folder / "resumed")).run.manifest.resumed_from_step == 4
    assert bool(changes) == ranks.first

    unseen = mock.patch.object(Workspace, "begun", Workspace.begun if ranks.first else lambda self: False)
    for name, message in (("unbroken", "already holds a run"), ("unshared", "Not every machine sees")):
        with unseen, pytest.raises(tercet.TercetError, match=message):
            tercet.train(recipe(model, CLASSES, out=folder / name))

    # The commands themselves, without the cost of starting the ranks again.
    for words in commands(model, run, folder / f"files-{ranks.index}", folder / "study"):
        assert not app(words, standalone_mode=False)


def commands(model, run, folder, study):
    folder.mkdir()
    table = tiny.write_csv(folder / "pairs.csv", tiny.pairs(), ["first", "second", "score"])
    (folder / "study.toml").write_text(STUDY)
    compare = ["compare", folder / "study.toml", "--model", model, "--out", study, "--device", "cpu", "--json"]
    return [list(map(str, words)) for words in (["predict", run, table], compare)]


def _note_change(changes, folder, event, details):
    writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
    if (writes or event in ("os.rename", "os.remove", "os.mkdir")) and str(folder) in str(details[0]):
        changes.append(details[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
