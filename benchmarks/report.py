"""The report's figures: wrong labels found, calibration, and the cost of a page on many rows.

python benchmarks/report.py flips data/as-saved/imdb_labelled.txt
python benchmarks/report.py flips data/banking77/train.csv --classes transfer top_up
python benchmarks/report.py calibration runs/sst runs/banking77
python benchmarks/report.py large data/quora-train.csv --model MODEL
"""

import argparse
import csv
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import tercet
from tercet.data.load import load_tasks
from tercet.metrics.calibration import Reliability, cross_fitted, fit_temperature
from tercet.runs.run import is_run, open_run
from tercet.workflows.report import report


def read(table):
    """Every labelled row, as its texts and then its class."""
    (task,) = load_tasks(tercet.Recipe(train=table))
    rows = task.train + task.dev
    labels = [task.type.labels[target] for target in rows.targets]
    return [list(row) for row in zip(*(column.to_pylist() for column in rows.inputs.texts), labels, strict=True)]


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        lines = ([" ".join(cell.split()) for cell in row] for row in rows)  # one line a row, so row n is line n + 2
        csv.writer(file).writerows([[*["first", "second"][: len(rows[0]) - 1], "label"], *lines])
    return path


def flips(given, folder):
    """Flip 5% of a two-class table's labels, and count them among as many top suspects."""
    rows = read(given.paths[0])
    if given.classes:
        named = [(row, [word for word in given.classes if word in row[-1]]) for row in rows]
        rows = random.Random(0).sample([[*row[:-1], *words] for row, words in named if len(words) == 1], 1000)
    one, other = {row[-1] for row in rows}
    flipped = set(random.Random(given.seed).sample(range(len(rows)), len(rows) // 20))
    for place in flipped:
        rows[place][-1] = one if rows[place][-1] == other else other
    if not is_run(folder / "run"):
        tercet.train(write(folder / "flipped.csv", rows), model=given.model, seed=given.seed, out=folder / "run")
    began = time.perf_counter()
    with report(folder / "run", find_suspects=True).suspects.open(encoding="utf-8", newline="") as file:
        found = [int(row["line"]) - 2 in flipped for row in csv.DictReader(file)]
    hits = sum(found[: len(flipped)])
    print(f"{hits} of the top {len(flipped)} suspects were planted ({hits / len(flipped):.0%}).")
    print(f"All {len(found)} suspects hold {sum(found)} of them. It took {time.perf_counter() - began:.0f} s.")


def calibration(given, _):
    """The error on each run's dev rows, with the temperature fitted on other rows."""
    for run in map(open_run, given.paths):
        for name, task in run.manifest.tasks.items():
            task_type, outputs, targets = (
                replace(task.type, temperature=1.0),
                *map(run.rows(name).get, ["outputs", "targets"]),
            )
            probs = task_type.probabilities(outputs), cross_fitted(task_type, outputs, targets)
            before, after = (Reliability.of(task_type, one, targets).error for one in probs)
            print(
                f"{name}: {before:.3f} -> {after:.3f}, temperature {fit_temperature(task_type, outputs, targets):.2f}"
            )


def large(given, folder):
    """The whole command, start-up included, on a run with 100,000 dev rows. The run has their predictions."""
    if not is_run(folder / "run"):
        rows = read(given.paths[0])
        dev = write(folder / "dev.csv", (rows * (100_000 // len(rows) + 1))[-100_000:])
        train = write(folder / "train.csv", rows)
        tercet.train(train, dev=dev, model=given.model, max_rows=20_000, max_steps=50, out=folder / "run")
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "tercet", "report", folder / "run"], check=True)
    print(f"{time.perf_counter() - began:.1f} s, {(folder / 'run/report.html').stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (flips, calibration, large)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--classes", nargs=2, help="For flips: make two classes of the labels that hold these words.")
    parser.add_argument("--model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="Keep the run in this folder, or use the one that is there.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        kept = arguments.keep or Path(scratch)
        kept.mkdir(parents=True, exist_ok=True)
        measures[arguments.measure](arguments, kept)
