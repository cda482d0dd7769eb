"""`match --clusters` against semhash on Quora's questions: precision, recall and time.

    pip install "semhash" "model2vec[distill]"        # into an environment of its own, beside Tercet
    python benchmarks/duplicates.py data/quora-train.csv --pairs 5000 --scores 0.7 0.75 0.8 0.85
    python benchmarks/duplicates.py data/quora-dev.csv --pairs 5000
    python benchmarks/duplicates.py data/quora-dev.csv --only semhash words

The distinct questions of both columns are grouped. A labelled pair counts as found if its questions share a group.
Pairs with no label are not scored. Each contender's threshold is the one with the best F1 in the first command.
Times are of the whole job with the model loaded, after one small job, and the best of `--repeats`.

semhash runs at its defaults. `--static` names its model2vec model, or an encoder to `--distil` one from.
"""

import argparse
import time
from functools import partial

import numpy as np

import tercet
from tercet.tables import read_table

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
THRESHOLDS = {"semhash": 0.8, "words": 0.75, "bf16": 0.75, "default": 0.75}


def with_semhash(model, texts: list[str], threshold: float) -> np.ndarray:
    from semhash import SemHash

    result = SemHash.from_records(texts, model=model).self_deduplicate(threshold)
    places = {text: place for place, text in enumerate(texts)}
    groups = np.arange(len(texts))
    for duplicate in result.filtered:
        groups[places[duplicate.record]] = places[duplicate.duplicate_of]
    return groups


def with_tercet(model, texts: list[str], threshold: float, **keys) -> np.ndarray:
    return tercet.match(model, texts, clusters=True, min_score=threshold, **keys)["cluster"].to_numpy()


def contender(name: str, static: str, distil: bool):
    """A function from texts and a threshold to each text's group."""
    if name == "semhash" and distil:
        from model2vec.distill import distill

        return partial(with_semhash, distill(static, pca_dims=256))
    if name == "semhash":
        from model2vec import StaticModel

        return partial(with_semhash, StaticModel.from_pretrained(static))
    if name == "words":
        return partial(with_tercet, tercet.load(ENCODER), encoder="words")
    return partial(with_tercet, tercet.load(ENCODER, precision="bf16" if name == "bf16" else "fp32"))


def main(given: argparse.Namespace) -> None:
    table = read_table(given.file)
    columns = (table.column(name).to_pylist()[: given.pairs] for name in ("sentence1", "sentence2", "is_duplicate"))
    rows = [row for row in zip(*columns, strict=True) if all(row)]
    texts = list(dict.fromkeys(text for row in rows for text in row[:2]))
    places = {text: place for place, text in enumerate(texts)}
    first, second = np.array([[places[text] for text in row[:2]] for row in rows]).T
    labels = np.array([row[2].startswith("1") for row in rows])
    print(f"{len(texts):,} questions, {len(rows):,} pairs, {labels.sum():,} duplicates")

    for name in given.only:
        grouped = contender(name, given.static, given.distil)
        grouped(texts[:100], 0.9)
        for threshold in given.scores or [THRESHOLDS[name]]:
            seconds = []
            for _ in range(given.repeats):
                began = time.perf_counter()
                groups = grouped(texts, threshold)
                seconds.append(time.perf_counter() - began)
            found = groups[first] == groups[second]
            precision = labels[found].mean()
            recall = found[labels].mean()
            f1 = 2 * precision * recall / (precision + recall)
            print(
                f"{name} at {threshold}: precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f};"
                f" {len(texts) - len(set(groups)):,} rows to delete; {min(seconds):.2f} s"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--pairs", type=int, help="Use only the first rows.")
    parser.add_argument("--only", nargs="+", choices=THRESHOLDS, default=list(THRESHOLDS))
    parser.add_argument("--scores", nargs="+", type=float, help="Try these thresholds.")
    parser.add_argument("--static", default="minishlab/potion-base-8M")
    parser.add_argument("--distil", action="store_true")
    parser.add_argument("--repeats", type=int, default=1)
    main(parser.parse_args())
