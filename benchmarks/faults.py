"""Training under faults, and what the protection costs.

    python benchmarks/faults.py kills [--count 40]     SIGKILL at random moments; each run must end as an unbroken one
    python benchmarks/faults.py ranks                  two CPU ranks against one process, and SIGTERM to torchrun
    python benchmarks/faults.py checkpoints TABLE      the time that a checkpoint of the default encoder takes

The first two use the tests' tiny encoder, so that a kill often lands in a write.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
os.environ.setdefault("OMP_NUM_THREADS", "1")  # OpenMP's threads do not survive a fork

import numpy as np
import on_ranks
import tiny
from harness import DROPOUT, SCORES, THREE, recipe
from processes import assert_equals_unbroken, kill_after, seconds_to_train, torchrun

import tercet
from tercet.console import err
from tercet.runs.run import is_run, open_run
from tercet.runs.workspace import Workspace
from tercet.training.state import AFFORDABLE, LEAST_SECONDS, Saver


def kills(folder: Path, count: int) -> None:
    tiny.save_checkpoint(model := folder / "model")
    keys = THREE | DROPOUT | {"groups": [["sentiment"], ["paraphrase", "similarity"]], "pcgrad": True}
    keys |= {"stages": [{"epochs": 1}, {}], "checkpoint_minutes": 0, "resume": True}
    unbroken = tercet.train(recipe(model, keys, out=folder / "unbroken")).run
    seconds, draw, found, runs = seconds_to_train(recipe(model, keys, out=folder / "timed")), random.Random(0), [], 0
    while len(found) < count:
        runs += 1
        made = recipe(model, keys, out=(out := folder / str(runs)))
        while kill_after(draw.uniform(0, seconds / 2), made):
            found.append(_state(out))
        assert_equals_unbroken(out, unbroken)
    print(f"{len(found)} kills over {runs} runs, and each run ended bit for bit as an unbroken one.")
    for state, times in Counter(found).most_common():
        print(f"  {times} {state}")


def _state(folder: Path) -> str:
    """What a kill left. Whatever is there must load."""
    workspace = Workspace(folder)
    if is_run(folder):
        tercet.load(folder)
        return "after the run was in place"
    saved = [workspace.load(path.stem) for path in workspace.scratch.glob("*.safetensors")]
    if any(folder.rglob("*.partial")):
        return "in the middle of a write"
    return "between writes" if saved or workspace.complete() else "before the first checkpoint"


def ranks(folder: Path) -> None:
    tiny.save_checkpoint(model := folder / "model")
    run = tercet.train(recipe(model, SCORES, out=folder / "scores")).run.folder
    _finish(torchrun(on_ranks.__file__, model, run, folder))
    two = np.load(folder / "rank-0.npz")
    print("The largest difference between two ranks and one process, and the largest value:")
    for name, one in on_ranks.compute(model, run).items():
        print(f"  {name}: {np.abs(two[name] - one).max():.1e} of {np.abs(one).max():.1f}")

    table, out = tiny.write_csv(folder / "rows.csv", tiny.reviews(600), ["text", "label"]), folder / "stopped"
    words = ["-m", "tercet", "train", table, "--model", model, "--out", out, "--set", "epochs=3", "--json"]
    process, log = torchrun(*words), Workspace(out).scratch / "log.jsonl"
    while process.poll() is None and not (log.is_file() and '"loss"' in log.read_text()):
        time.sleep(0.02)
    process.terminate()
    assert "--resume" in process.communicate()[1]
    step = json.loads(_finish(torchrun(*words, "--resume")))["resumed_from_step"]
    _finish(torchrun(*words, "--out", folder / "unbroken-too"))
    assert_equals_unbroken(out, open_run(folder / "unbroken-too"))
    print(f"SIGTERM to torchrun saved step {step}, and the resumed run ended bit for bit as an unbroken one.")


def _finish(process) -> str:
    out, errors = process.communicate()
    assert process.returncode == 0, errors
    return out


def checkpoints(folder: Path, table: str) -> None:
    real, costs, sizes = Saver.after_step, [], []

    def after_step(saver, *given):
        real(saver, *given)
        costs.append(saver.cost)
        sizes.append(sum(path.stat().st_size for path in folder.rglob("checkpoint-*")))

    with mock.patch.object(Saver, "after_step", after_step):
        tercet.train(table, out=folder, max_steps=6, max_dev_rows=16, checkpoint_minutes=0, refit=False, seeds=1)
    cost = costs[-1]  # only the last one holds the best epoch's weights too
    interval = max(LEAST_SECONDS, AFFORDABLE * cost)
    for size, seconds in zip(sizes, costs, strict=True):
        print(f"{size / 1e6:.0f} MB in {seconds:.2f} s")
    print(f"At that cost, one is taken every {interval:.0f} s: {cost / (interval + cost):.1%} of the time.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("kills").add_argument("--count", type=int, default=40)
    commands.add_parser("ranks")
    commands.add_parser("checkpoints").add_argument("table")
    arguments, err.quiet = vars(parser.parse_args()), True
    with tempfile.TemporaryDirectory() as folder:
        {"kills": kills, "ranks": ranks, "checkpoints": checkpoints}[arguments.pop("command")](
            Path(folder), **arguments
        )


if __name__ == "__main__":
    main()
