"""One epoch as a whole process: `tercet train` beside a script around Trainer at its best, from start to exit.

    python benchmarks/whole_process.py data/sts-train.csv
    python benchmarks/whole_process.py data/reviews/train.csv --text review --label department

Both learn the same rows in batches of 32, and save the model. Tercet also fits its probe, scores 300 more rows, fits
the TF-IDF baseline and gathers its statistics for novelty. The peer does none of that, and gets its rows grouped by
length already.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from training import GROUP, KEPT_HEAP, LENGTH, MODELS

from tercet.checkpoints.checkpoint import published
from tercet.data.load import load_tasks
from tercet.data.tokens import Tokenise, Tokenization
from tercet.model.hardware import choose_device, has_bf16
from tercet.recipe.recipe import Recipe

BATCH = 32
DEV_ROWS = 300


def write(path, rows, text):
    columns = [column.to_pylist() for column in rows.inputs.texts]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([[*text, "label"], *zip(*columns, rows.targets.tolist(), strict=True)])
    return str(path)


def grouped(rows, model):
    """The rows in the order of Trainer's length grouping."""
    lengths = Tokenise(published(model).tokenizer())(rows.inputs, Tokenization(LENGTH)).row_lengths()
    return rows.take(np.lexsort([-lengths, np.arange(len(rows)) // (GROUP * BATCH)]))


def commands(settings, folder):
    (task,) = load_tasks(Recipe(train=settings.table, text=settings.text, label=settings.label))
    model = MODELS.get(settings.model, settings.model)
    rows = task.train.take(np.random.default_rng(0).permutation(len(task.train)))
    train = rows.take(np.arange(settings.rows))
    dev = rows.take(settings.rows + np.arange(DEV_ROWS))
    text = ["first", "second"] if task.is_pair else ["first"]

    ours = ["-m", "tercet", "train", write(folder / "train.csv", train, text), "--model", model]
    ours += ["--dev", write(folder / "dev.csv", dev, text), "--label", f"label:{task.type.name}"]
    ours += ["--out", str(folder / "run"), "--overwrite"]
    for key in ("epochs=1", f"batch_size={BATCH}", f"max_length={LENGTH}", "pair=cross"):
        ours += ["--set", key]

    table = {
        "file": write(folder / "grouped.csv", grouped(train, model), text),
        "text": text,
        "outputs": task.type.size,
    }
    job = {"tool": "trainer", "model": model, "tasks": [table], "batch": BATCH, "method": "plain", "length": LENGTH}
    job |= {"epochs": 1, "out": str(folder / "peer")}
    job |= {"options": {"grouped": True, "bf16": has_bf16(choose_device("auto"))}}
    return ours, [str(Path(__file__).with_name("contenders.py")), json.dumps(job)]


def seconds(words, env=None):
    began = time.perf_counter()
    subprocess.run([sys.executable, *words], check=True, capture_output=True, stdin=subprocess.DEVNULL, env=env)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table")
    parser.add_argument("--text", action="append", default=[])
    parser.add_argument("--label", action="append", default=[])
    parser.add_argument("--model", default="minilm")
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--rounds", type=int, default=2)
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = commands(settings, Path(scratch))
        seconds([*ours, "--set", "max_steps=1", "--set", "max_rows=50"])  # the first training compiles the kernels
        rounds = [(seconds(ours), seconds(theirs, os.environ | KEPT_HEAP)) for _ in range(settings.rounds)]
    for tercet, peer in rounds:
        print(f"Tercet {tercet:.1f} s, Trainer {peer:.1f} s: {peer / tercet:.2f}x")
    print(f"Median: {median(peer / tercet for tercet, peer in rounds):.2f}x")


if __name__ == "__main__":
    main()
