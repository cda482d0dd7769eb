"""How many labelled duplicates `match` finds among each question's ten nearest, and its time and memory.

    python benchmarks/match.py RUN data/quora-dev.csv [--pairs 1500] [--encoder own] [--precision bf16]
    python benchmarks/match.py --scaling

Both columns of questions are pooled. A duplicate is in the output if either question is among the other's ten nearest.
The stricter figure asks that of each question in turn. Re-scoring only orders the candidates, so it is left out.
`--scaling` searches random vectors.
"""

import argparse
import resource
import time
import tracemalloc
from collections import defaultdict

import numpy as np

import tercet
from tercet.neighbours.nearest import nearest, unit
from tercet.tables import read_table
from tercet.workflows.match import match

TEXT = ["sentence1", "sentence2"]


def recall(run: str, file: str, pairs: int | None, encoder: str | None, precision: str) -> None:
    table = read_table(file)
    first, second, labels = (table.column(name).to_pylist()[:pairs] for name in [*TEXT, "is_duplicate"])
    model, began = tercet.load(run, precision=precision), time.process_time()
    found = match(model, dict(zip(TEXT, (first, second), strict=True)), text=TEXT, rescore=False, encoder=encoder)
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    neighbours = defaultdict(dict)  # each question's others, nearest first, as the pairs are
    for one, other in zip(found["text_1"].to_pylist(), found["text_2"].to_pylist(), strict=True):
        if one != other:
            neighbours[one][other] = neighbours[other][one] = None
    duplicates = [(a, b) for a, b, label in zip(first, second, labels, strict=True) if label.startswith("1")]
    listed = np.mean([b in neighbours[a] for a, b in duplicates])
    own = np.mean([b in list(neighbours[a])[:10] for pair in duplicates for a, b in (pair, pair[::-1])])
    print(f"{len(neighbours):,} distinct questions, {len(duplicates):,} duplicates, {len(found):,} candidate pairs")
    print(f"in the output: {listed:.1%}; among one question's own ten: {own:.1%}")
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
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--scaling", action="store_true")
    given = parser.parse_args()
    scaling() if given.scaling else recall(given.run, given.file, given.pairs, given.encoder, given.precision)
