"""How well novelty finds out-of-scope rows, whether `calibrate` keeps its promise, and what the rule costs.

    python benchmarks/abstaining.py RUN data/clinc/test.csv [--accuracy 0.95] [--splits 200]
    python benchmarks/abstaining.py RUN data/clinc/test.csv --cost

Rows with a label that the run lacks are out of scope. Each split calibrates on half of the rows, and is judged on the
other half. That half is a sample too, so a rule whose true accuracy meets the target can miss it there by chance. The
exact check draws as many rows with replacement, so that the whole table is the population, and judges on that.
A split in which no rule is found answers nothing and promises nothing. MAPIE (`pip install mapie`) controls the same
precision, on confidence alone. Its split sequence learns its order on a fifth of the rows, which is slow, so it
gets a tenth of the splits.
"""

import argparse
import time
import warnings

import numpy as np
from sklearn.metrics import roc_auc_score

import tercet
from tercet.data.inputs import Inputs
from tercet.evaluation.scored import score_table
from tercet.inference.novelty import require_novelty
from tercet.inference.options import PredictOptions
from tercet.inference.predictor import Predictions
from tercet.metrics.abstention import RISK, Evidence
from tercet.metrics.novelty import novelty as novelty_of
from tercet.metrics.novelty import saved_statistics


def ours(confidence, novelty, right, rows, target):
    rule = Evidence(confidence[rows], None if novelty is None else novelty[rows], right[rows]).rule(target)
    return ~rule.abstains(confidence, novelty) if rule else np.zeros(len(right), bool)


def mapie(confidence, method, right, rows, target):
    from mapie.risk_control import BinaryClassificationController

    control = BinaryClassificationController(
        lambda x: np.column_stack([1 - x, x]), "precision", target, 1 - RISK, fwer_method=method
    )
    with warnings.catch_warnings(action="ignore"):
        if method == "split_fixed_sequence":
            first, rows = np.split(rows, [len(rows) // 5])
            control.learn_fixed_sequence_order(confidence[first], right[first].astype(int))
        threshold = control.calibrate(confidence[rows], right[rows].astype(int)).best_predict_param
    return confidence >= (np.inf if threshold is None else threshold)


def promise(confidence, novelty, right, target, splits):
    methods = {"Tercet": (ours, novelty), "Tercet, confidence alone": (ours, None)}
    methods |= {f"MAPIE, {name}": (mapie, name) for name in ("bonferroni_holm", "split_fixed_sequence")}
    print(f"{'At ' + format(target, '.0%'):30} answered  no rule  kept, other half  kept, exactly")
    for name, (method, option) in methods.items():
        random, found = np.random.default_rng(0), []
        for _ in range(splits // 10 if name.endswith("sequence") else splits):
            half, other = np.array_split(random.permutation(len(right)), 2)
            answers = method(confidence, option, right, half, target)[other]
            everywhere = method(confidence, option, right, random.integers(len(right), size=len(half)), target)
            kept = [hits.sum() >= target * len(hits) for hits in (right[other][answers], right[everywhere])]
            found.append([answers.mean(), not answers.any(), *kept])
        print(f"{name:30}" + "{:9.1%}{:9.1%}{:18.1%}{:15.1%}".format(*np.mean(found, axis=0)))


def cost(model, texts, rounds=8):
    """Whole calls with and without, which is noisy; and the added arithmetic alone, against a call without it."""
    task, predictor = model.task(), model.predictor
    statistics = saved_statistics(model.run.novelty_statistics[task.name])
    for name, calls in {"250 rows a call": [texts[:250]], "One row a call": [[text] for text in texts[:40]]}.items():
        calls = list(map(Inputs.of, calls))
        parts = [predictor.outputs_and_vectors(task.name, call) for call in calls]
        seconds = np.zeros((2 * rounds, 3))
        for number, ruled in np.ndindex(2 * rounds, 2):
            ruled ^= number % 2  # each goes first in turn
            for call, (outputs, vectors) in zip(calls, parts, strict=True):
                began = time.perf_counter()
                predictor.predict([task.name], call, PredictOptions(novelty=bool(ruled), answer_all=not ruled))
                seconds[number, ruled] += time.perf_counter() - began
                if ruled:
                    began = time.perf_counter()
                    Predictions.of(task, outputs, novelty_of(statistics, vectors))
                    seconds[number, 2] += time.perf_counter() - began
        low, middle, high = np.quantile(seconds[:, 1] / seconds[:, 0] - 1, [0.25, 0.5, 0.75])
        alone = np.median(seconds[:, 2] / seconds[:, 0])
        print(f"{name}: {middle:+.1%} (quartiles {low:+.1%} and {high:+.1%}); the arithmetic alone {alone:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("file")
    parser.add_argument("--accuracy", type=float, nargs="+", default=[0.95])
    parser.add_argument("--splits", type=int, default=200)
    parser.add_argument("--cost", action="store_true", help="time prediction with novelty and the rule, and without")
    given = parser.parse_args()
    model = tercet.load(given.run)
    task = model.task()
    require_novelty(model.predictor, [task.name])
    (scored,) = score_table(model.predictor, [task], given.file, {}, novelty=True)
    if given.cost:
        return cost(model, scored.rows.sampled(1000).inputs.text.to_pylist())
    scored = scored.take(np.flatnonzero(~model.run.has_learnt(scored.rows.fingerprints)))
    confidence, novelty, outside = (
        task.type.confidence(scored.predictions.outputs),
        scored.predictions.novelty,
        scored.out_of_scope,
    )
    print(f"{len(outside):,} rows, {outside.sum():,} out of scope; {scored.right[~outside].mean():.1%} right in scope")
    for name, values in {"novelty": novelty, "confidence": -confidence}.items() if outside.any() else []:
        print(f"AUROC of {name}: {roc_auc_score(outside, values):.4f}")
    for target in given.accuracy if given.splits else []:
        promise(confidence, novelty, scored.right, target, given.splits)
    return None


if __name__ == "__main__":
    main()
