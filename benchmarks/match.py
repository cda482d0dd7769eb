"""How many labelled duplicates `match` finds among each question's ten nearest, and its time and memory.

    python benchmarks/match.py RUN data/quora-dev.csv [--pairs 1500] [--encoder own]
    python benchmarks/match.py --scaling

Both columns of questions are pooled. A duplicate counts as found from one side if the other question, or one with the
very same text, is among that side's ten nearest. Re-scoring only orders the candidates, so it is left out.
`--scaling` searches random vectors.
"""

import argparse
import resource
import time
import tracemalloc
from collections import defaultdict

import numpy as np

import tercet
from tercet.data.tables import read_table
from tercet.inference.search import nearest, unit
from tercet.workflows.match import match

TEXT = ["sentence1", "sentence2"]


def recall(run: str, file: str, pairs: int | None, encoder: str | None) -> None:
    table = read_table(file)
    first, second, labels = (table.column(name).to_pylist()[:pairs] for name in [*TEXT, "is_duplicate"])
    model, began = tercet.load(run), time.process_time()
    found = match(model, dict(zip(TEXT, (first, second), strict=True)), text=TEXT, rescore=False, encoder=encoder)
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    neighbours = defaultdict(list)  # nearest first, as the pairs are
    columns = (found[f"{name}_{end}"].to_pylist() for end in (1, 2) for name in ("row", "column", "text"))
    for row, column, text, other_row, other_column, other_text in zip(*columns, strict=True):
        neighbours[row, column].append(other_text)
        neighbours[other_row, other_column].append(text)
    ranks = [
        (neighbours[row + 1, column][:10] + [wanted]).index(wanted)
        for row, label in enumerate(labels)
        if label.startswith("1")
        for column, wanted in zip(TEXT, (second[row], first[row]), strict=True)
    ]
    print(f"{len(neighbours):,} questions, {len(ranks) // 2:,} duplicate pairs, {len(found):,} candidate pairs")
    print(f"nearest: {np.mean(np.array(ranks) < 1):.1%}; among the ten nearest: {np.mean(np.array(ranks) < 10):.1%}")
    print(f"{seconds:.0f} s of CPU time; peak memory {peak:,.0f} MB")


def scaling() -> None:
    for rows in (10_000, 20_000, 40_000):
        vectors = unit(np.random.default_rng(0).standard_normal((rows, 384), np.float32))
        tracemalloc.start()
        began = time.process_time()
        nearest(vectors, None, 10)
        seconds, peak = time.process_time() - began, tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        print(f"{rows:,} vectors: {seconds:.1f} s of CPU time; {peak:.0f} MB beyond the vectors")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", nargs="?")
    parser.add_argument("file", nargs="?", default="data/quora-dev.csv")
    parser.add_argument("--pairs", type=int, help="Use only the first rows.")
    parser.add_argument("--encoder")
    parser.add_argument("--scaling", action="store_true")
    given = parser.parse_args()
    scaling() if given.scaling else recall(given.run, given.file, given.pairs, given.encoder)
