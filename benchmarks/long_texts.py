"""Ways of reading long texts, beside TF-IDF of the whole text.

    python benchmarks/long_texts.py --data data --seeds 3

Every contender learns the same rows, and has the same dev rows for its choices. None is refitted. They are scored on
rows of other services or sites. One training gives two results, without the words and with them. Results are
kept in `--out`, so the command resumes.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from tercet.data.load import load_tasks
from tercet.inference.model import Model
from tercet.inference.options import ANSWER_ALL
from tercet.metrics.calibration import calibrated
from tercet.metrics.scores import main_metric, score
from tercet.plan.resolve import resolve
from tercet.recipe.load import parse_assignments
from tercet.recipe.recipe import Recipe
from tercet.runs.manifest import ENCODER
from tercet.training.fit import fit

SETS = ["terms", "hyperpartisan"]
TEST_ROWS = 300


def tables(name, arguments, seed):
    """A set's rows to learn from and its rows to test on, and the keys that read them."""
    random = np.random.default_rng(seed)
    if name == "terms":
        table = pd.read_json(arguments.data / "long/terms.jsonl.gz", lines=True)
        tested = table.service.isin(random.permutation(table.service.unique())[::3])
        keys = {"text": "text", "label": "labels", "group": "service"}
    else:
        table = pd.read_csv(arguments.data / "long/hyperpartisan.csv.gz")
        tested = table.split == "test"
        keys = {"text": "title+text", "label": "hyperpartisan"}
    train = table[~tested].sample(frac=1, random_state=seed)[: arguments.rows]
    return train, table[tested].sample(frac=1, random_state=0)[:TEST_ROWS], keys


def scored(task, dev_outputs, outputs, test):
    """The scores on the test rows, under the temperature and the thresholds that the dev rows choose."""
    metric = main_metric(task.type, task.train.targets)
    task_type, _ = calibrated(task.type, metric, dev_outputs, task.dev.targets, task.dev.units())
    scores = score(task_type, outputs, test.targets)
    return {"score": scores["accuracy" if task_type.exclusive else "micro_f1"], "auc": scores["auc"]}


def tfidf(task, test):
    """scikit-learn's, on words and their pairs. The dev rows choose each label's penalty."""
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    train = vectorizer.fit_transform(task.train.inputs.text.to_pylist())
    parts = [vectorizer.transform(rows.inputs.text.to_pylist()) for rows in (task.dev, test)]
    targets, dev_targets = (task.type.soft_targets(rows.targets) for rows in (task.train, task.dev))
    outputs = [np.zeros((part.shape[0], task.type.size), np.float32) for part in parts]
    for label in range(int(task.type.exclusive), task.type.size):
        models = [LogisticRegression(C=c, solver="liblinear").fit(train, targets[:, label]) for c in (1, 10, 100, 1000)]
        best = min(models, key=lambda m: log_loss(dev_targets[:, label], m.predict_proba(parts[0]), labels=[0, 1]))
        for own, part in zip(outputs, parts, strict=True):
            own[:, label] = best.decision_function(part)
    return {"tfidf": scored(task, *outputs, test)}


def tercet(name, recipe, task, test, keep):
    began = time.process_time()
    run = fit(resolve(recipe, [task]), novelty=False)
    trained = time.process_time()
    predictor = Model(run, "cpu", "bf16").predictor
    request = predictor.request([task.name], ANSWER_ALL)
    parts = {
        own: member.read(test.inputs, request, None).outputs[task.name] for own, member in predictor.members.items()
    }
    seconds = {"train_seconds": trained - began, "test_seconds": time.process_time() - trained}

    saved = run.rows(task.name)
    on_dev = saved.get("encoder_outputs", saved["outputs"])
    np.savez(keep, dev=on_dev, test=parts[ENCODER])
    blended = sum(outputs * run.manifest.shares(own)[task.name] for own, outputs in parts.items())
    return {
        name: scored(task, on_dev, parts[ENCODER], test) | seconds,
        f"{name}, words": scored(task, saved["outputs"], blended, test) | seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument(
        "--who", nargs="+", default=["tfidf", "truncate=ends", "truncate=none"], help="Keys, by spaces."
    )
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("long-texts.jsonl"))
    arguments = parser.parse_args()

    arguments.out.touch()
    for seed in range(arguments.seeds):
        for name in arguments.sets:
            train, test, keys = tables(name, arguments, seed)
            for who in arguments.who:
                case = {"set": name, "rows": len(train), "seed": seed, "who": who}
                if any(case.items() <= json.loads(line).items() for line in arguments.out.read_text().splitlines()):
                    continue
                own = {} if who == "tfidf" else parse_assignments(who.split())
                recipe = Recipe(train=train, seed=seed, **keys | {"refit": False, "words": True} | own)
                (task,) = load_tasks(recipe)
                rows = load_tasks(Recipe(train=train, dev=test, **keys))[0].dev
                keep = arguments.out.with_suffix(f".{name}-{len(train)}-{seed}-{who}.npz")
                results = tfidf(task, rows) if who == "tfidf" else tercet(who, recipe, task, rows, keep)
                with arguments.out.open("a") as file:
                    file.writelines(json.dumps(case | {"who": key} | found) + "\n" for key, found in results.items())
    found = pd.read_json(arguments.out, lines=True)
    print(found.drop(columns="seed").groupby(["set", "who"]).mean().round(3).to_string())


if __name__ == "__main__":
    main()
