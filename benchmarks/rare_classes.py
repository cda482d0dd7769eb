"""Rare classes on real tables: the default decision, and promises of recall and precision.

    python benchmarks/rare_classes.py --data data --cache CACHE [--splits 50]

MiniLM is trained once on each table, and its outputs on unseen rows are kept in CACHE. Each split then chooses
thresholds on some of those rows, and is judged on the others. The tweets of `votes/offensive` are thinned to 6%
positives, anew in each split. The threshold in hindsight is the most precise one whose exact bound on the judged rows
reaches the promised recall. scikit-learn's tuner runs with its five folds and without, and the better mean is shown.
"""

import argparse
import gzip
import json
import warnings
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV

import tercet
from tercet.data.task_types import Multiclass, Multilabel
from tercet.evaluation.scored import score_table
from tercet.metrics.abstention import lower_bound
from tercet.metrics.calibration import tuned
from tercet.metrics.promises import ClassEvidence
from tercet.metrics.scores import metric

POSITIVE_SHARE = 0.06


def tweets(data):
    """2,000 rows to train on, of which 6% are positive; and the other negatives with 1,000 positives."""
    with gzip.open(data / "votes" / "offensive.jsonl.gz", "rt", encoding="utf-8") as file:
        rows = [{"text": row["text"], "label": row["majority"]} for row in map(json.loads, file)]
    random = np.random.default_rng(0)
    labels = np.array([row["label"] for row in rows])
    positives = random.permutation(np.flatnonzero(labels == 1))
    negatives = random.permutation(np.flatnonzero(labels == 0))
    parts = np.r_[positives[:120], negatives[:1880]], np.r_[positives[120:1120], negatives[1880:]]
    return [[rows[place] for place in random.permutation(part)] for part in parts]


def cached(path, tables, **keys):
    """A model's outputs and targets on the second table, and its temperature, after training on the first."""
    if not path.exists():
        train, unseen = tables()
        model = tercet.train(train, out=path.with_suffix(""), overwrite=True, **keys)
        (scored,) = score_table(model.predictor, [model.task()], unseen, {})
        np.savez(path, outputs=scored.outputs, targets=scored.rows.targets, temperature=model.task().type.temperature)
    saved = np.load(path)
    return saved["outputs"], saved["targets"], float(saved["temperature"])


def shuffled(random, targets):
    """The rows in a random order. Two classes are thinned."""
    if targets.ndim > 1:
        return random.permutation(len(targets))
    negatives = np.flatnonzero(targets == 0)
    count = round(len(negatives) * POSITIVE_SHARE / (1 - POSITIVE_SHARE))
    return random.permutation(np.r_[negatives, random.choice(np.flatnonzero(targets), count, replace=False)])


class Given(ClassifierMixin, BaseEstimator):
    """A classifier whose input is its own probability, so that scikit-learn tunes on the same scores."""

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, 0], X[:, 0]])


def f1(truth, given):
    return 2 * (truth * given).sum() / max(truth.sum() + given.sum(), 1)


def two_sided_f1(truth, given):
    return (f1(truth, given) + f1(1 - truth, 1 - given)) / 2


def by_scikit_learn(probs, truth, new, merit, cv):
    """Which of the new rows are given the label. One with too few rows for the folds is tuned without them."""
    if not truth.any():
        return new >= 0.5
    cv = cv if truth.sum() >= 5 else "prefit"
    tuner = TunedThresholdClassifierCV(
        Given().fit(probs, truth), scoring=make_scorer(merit), cv=cv, refit=cv != "prefit"
    )
    return tuner.fit(probs[:, None], truth).predict(new[:, None])


def default_decision(task_type, outputs, targets, dev_rows, splits):
    main = "macro_f1" if task_type.exclusive else "micro_f1"
    labels = [1] if task_type.exclusive else range(task_type.size)
    merit = two_sided_f1 if task_type.exclusive else f1
    probs = task_type.probabilities(outputs).astype(np.float64)
    truths = task_type.soft_targets(targets).astype(np.int64)
    found = []
    for seed in range(splits):
        dev, new = np.split(shuffled(np.random.default_rng(seed), targets), [dev_rows])
        chosen, decided = tuned(task_type, main, outputs[dev], targets[dev], np.arange(dev_rows))
        scores = [metric(own, "macro_f1", outputs[new], targets[new]) for own in (task_type, chosen)]
        for cv in (5, "prefit"):
            given = [by_scikit_learn(probs[dev, c], truths[dev, c], probs[new, c], merit, cv) for c in labels]
            scores.append(np.mean([merit(truths[new, c], own) for c, own in zip(labels, given, strict=True)]))
        on_dev = (outputs[dev], outputs[dev] if decided is None else decided)
        scores += [metric(chosen, main, own, targets[dev]) for own in on_dev]
        found.append([*scores, metric(chosen, main, outputs[new], targets[new])])
    plain, ours, folded, prefit, flattered, stated, true = np.mean(found, axis=0)
    error = np.std([row[1] - row[2 if folded > prefit else 3] for row in found], ddof=1) / splits**0.5
    print(
        f"  {dev_rows:>5} dev rows: macro F1 {ours:.3f}; scikit-learn {max(folded, prefit):.3f} (difference +-"
        f" {error:.3f}); at 0.5 {plain:.3f}. {main}: stated {stated:.3f}, unfolded {flattered:.3f}, new rows {true:.3f}"
    )


def in_hindsight(probs, truth, recall):
    """The best precision among the thresholds whose bound on these very rows reaches the recall."""
    hits = np.cumsum(truth[np.argsort(-probs)])
    allowed = lower_bound(hits, truth.sum()) >= recall
    return (hits / np.arange(1, len(hits) + 1))[allowed].max() if allowed.any() else np.nan


def promises(task_type, outputs, targets, recall, precision, splits):
    labels = [1] if task_type.exclusive else range(task_type.size)
    probs = task_type.probabilities(outputs)
    found = []
    for seed in range(splits):
        proving, new = np.array_split(shuffled(np.random.default_rng(seed), targets), 2)
        for label in labels:
            truth = task_type.has(targets, label)
            evidence = ClassEvidence(probs[proving, label], truth[proving], np.arange(len(proving)))
            if promise := evidence.promise(recall, precision):
                given = probs[new, label] >= promise.threshold
                hits = (given & truth[new]).sum()
                best = in_hindsight(probs[new, label], truth[new], recall) if recall else np.nan
                found.append([hits / truth[new].sum(), hits / max(given.sum(), 1), best])
    asked = f"recall {recall}" if recall else f"precision {precision}"
    if not found:
        print(f"  {asked}: never proven")
        return
    recalls, precisions, best = np.array(found).T
    kept = np.mean(recalls >= recall if recall else precisions >= precision)
    line = (
        f"  {asked}: proven for {len(found) / splits:.1f} of {len(labels)} labels, kept on the other half {kept:.1%};"
        f" recall {recalls.mean():.3f}, precision {precisions.mean():.3f}"
    )
    print(f"{line}, {100 * np.nanmean(best - precisions):.1f} points under hindsight" if recall else line)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--splits", type=int, default=50)
    arguments = parser.parse_args()
    arguments.cache.mkdir(exist_ok=True)
    warnings.simplefilter("ignore")
    emotions = [str(arguments.data / "goemotions" / name) for name in ("train.csv", "dev.csv")]
    tables = {
        "offensive": cached(arguments.cache / "offensive.npz", lambda: tweets(arguments.data)),
        "goemotions": cached(arguments.cache / "goemotions.npz", lambda: emotions, max_rows=5000),
    }
    for name, (outputs, targets, temperature) in tables.items():
        labels = list(map(str, range(outputs.shape[1])))
        task_type = (Multilabel if targets.ndim > 1 else Multiclass)(labels, temperature)
        print(f"{name}: {len(shuffled(np.random.default_rng(0), targets)):,} unseen rows", flush=True)
        for dev_rows in (200, 1000, 2500):
            default_decision(task_type, outputs, targets, dev_rows, arguments.splits)
        for recall, precision in ((0.8, None), (0.9, None), (None, 0.4), (None, 0.7)):
            promises(task_type, outputs, targets, recall, precision, 10 * arguments.splits)


if __name__ == "__main__":
    main()
