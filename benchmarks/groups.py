"""What finding groups does to real tables: how far their splits move, whether the dev score holds, and its cost.

python benchmarks/groups.py DATA splits|coverage|trained|scale
"""

import argparse
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import tercet
from tercet.data import labelled
from tercet.data.load import load_tasks
from tercet.metrics.intervals import score_interval

TABLES = ["banking77/train.csv", "clinc/train.csv", "quora-train.csv", "nli/train.csv", "goemotions/train.csv"]


def ungrouped():
    """Only exact copies stay together."""
    return patch.object(labelled, "near_copy_rows", lambda columns: np.arange(len(columns[0])))


def splits(data):
    for name in TABLES:
        recipe = tercet.Recipe(train=str(data / name))
        (task,) = load_tasks(recipe)
        with ungrouped():
            (plain,) = load_tasks(recipe)
        units = (task.train + task.dev).units()
        sizes = np.bincount(units)
        same = np.isin(plain.dev.lines, task.dev.lines).mean()
        print(
            f"{name}: {(sizes[units] > 1).mean():.1%} of the rows are in groups, the largest of {sizes.max()};"
            f" {len(task.dev):,} dev rows for {len(plain.dev):,}, {same:.1%} the same"
        )


def near_copied(data):
    """From a seed, 600 SST sentences of which a third are near-copies of the others, and 3,000 new ones."""
    table = pd.read_csv(data / "ids-sst-train.csv", sep="\t").rename(columns={"sentence": "text", "sentiment": "label"})

    def copy(text, random):
        words = text.split()
        words[random.integers(len(words))] = "so"
        forms = [
            f"RE: {text}",
            f"{text}\nSent from my phone",
            f"[Ticket {random.integers(99_999)}] {text}",
            f"I agree. On Monday you wrote:\n> {text}",
            " ".join(words),
        ]
        return forms[random.integers(len(forms))]

    def draw(seed):
        random = np.random.default_rng(seed)
        rows = table[["text", "label"]].sample(3400, random_state=seed)
        copies = rows[:200].assign(text=[copy(text, random) for text in rows.text[:200]])
        return pd.concat([rows[:400], copies]), rows[400:]

    return draw


def coverage(data, seeds=200):
    draw = near_copied(data)
    for name, grouping in (("exact copies only", ungrouped), ("groups", nullcontext)):
        found = []
        for seed in range(seeds):
            table, new = draw(seed)
            with grouping():
                (task,) = load_tasks(tercet.Recipe(train=table, text="text", label="label:classification", seed=seed))
            model = make_pipeline(TfidfVectorizer(), LinearSVC())
            model.fit(task.train.inputs.text.to_pylist(), task.train.targets)
            outputs = model.decision_function(task.dev.inputs.text.to_pylist())
            low, high = score_interval(task.type, "accuracy", outputs, task.dev.targets, task.dev.units())
            truth = model.score(new.text, new.label)
            found.append([(outputs.argmax(1) == task.dev.targets).mean(), truth, low <= truth <= high])
        print("{}: dev {:.3f}, new rows {:.3f}, covered {:.1%}".format(name, *np.mean(found, axis=0)))


def trained(data):
    table, new = near_copied(data)(0)
    for name, grouping in (("exact copies only", ungrouped), ("groups", nullcontext)):
        with grouping(), tempfile.TemporaryDirectory() as folder:
            keys = {"label": "label:classification", "metric": "accuracy", "refit": False}
            model = tercet.train(table, out=Path(folder) / "run", **keys)
            dev = model.result.tasks["label"]
            truth = model.evaluate(new[:1500]).metrics["accuracy"]
        low, high = dev.interval
        print(f"{name}: dev {dev.metrics['accuracy']:.3f} ({low:.2f} to {high:.2f}), new rows {truth:.3f}")


def scale(data, rows=1_000_000):
    """Each text is the start of one Quora question and the end of another, and a tenth are replies."""
    random = np.random.default_rng(0)
    pairs = pd.read_csv(data / "quora-train.csv", sep="\t").dropna()
    questions = [text.split() for text in [*pairs.sentence1, *pairs.sentence2]]
    starts = [" ".join(words[:7]) for words in questions]
    ends = [" ".join(words[-7:]) for words in questions]
    texts = [f"{starts[a]} {ends[b]}" for a, b in random.integers(len(questions), size=(rows * 9 // 10, 2)).tolist()]
    texts += [f"See below. > {text}" for text in texts[: rows - len(texts)]]
    spent = []

    def timed(function):
        def call(*arguments):
            began = time.process_time()
            result = function(*arguments)
            spent.append(time.process_time() - began)
            return result

        return call

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        pd.DataFrame({"text": texts, "label": random.choice(list("abcde"), rows)}).to_csv(path, index=False)
        finding = {name: timed(getattr(labelled, name)) for name in ("near_copy_rows", "merged", "joining")}
        with patch.multiple(labelled, **finding):
            found = timed(tercet.check)(path)["tasks"]["label"]
    *parts, whole = spent
    print(f"{found['groups']:,} groups in {sum(parts):.1f} of check's {whole:.1f} CPU seconds", np.round(parts, 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("what", choices=["splits", "coverage", "trained", "scale"])
    arguments = parser.parse_args()
    globals()[arguments.what](arguments.data)
