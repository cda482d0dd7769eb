"""Scores with no options on small sets, beside the usual alternatives on the same encoder.

    python benchmarks/quality.py --data data --sizes 200 1000 --seeds 3

Every contender gets the same seeded rows and nothing else; Tercet makes its own split of them. They are scored on up
to 1,000 rows of each set's dev file. Results are kept in `--out`, so the command resumes. SetFit needs
transformers 4, so run `--who setfit` from an environment of its own.
"""

import argparse
import functools
import itertools
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from few_labels import bf16

from tercet.data.load import load_tasks
from tercet.data.task_types import Regression
from tercet.inference.model import Model
from tercet.metrics.baselines import tfidf
from tercet.metrics.scores import score
from tercet.plan.resolve import resolve
from tercet.recipe.load import parse_assignments
from tercet.recipe.recipe import Recipe
from tercet.training.fit import fit

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DEV_ROWS = 1000
TUNED = {
    "sst": {"train": "ids-sst-train.csv", "dev": "ids-sst-dev.csv"},
    "banking77": {"train": "banking77/train.csv", "dev": "banking77/dev.csv"},
    "mrpc": {"train": "mrpc/train.tsv", "dev": "mrpc/dev.tsv"},
    "sts": {"train": "sts-train.csv", "dev": "sts-dev.csv"},
    "nli": {"train": "nli/train.csv", "dev": "nli/dev.csv"},
    "quora": {"train": "quora-train.csv", "dev": "quora-dev.csv"},
}
# Never looked at while the defaults were chosen.
ASIDE = {
    "titles": {"train": "reviews/train.csv", "dev": "reviews/dev.csv", "text": "title", "label": "stars"},
    "requirements": {"train": "as-saved/promise_nfr.csv", "dev_fraction": 0.6},
    "imdb": {"train": "as-saved/imdb_labelled.txt", "dev_fraction": 0.7},
    "clinc": {"train": "clinc/train.csv", "dev": "clinc/dev.csv"},
    "departments": {"train": "reviews/train.csv", "dev": "reviews/dev.csv", "text": "review", "label": "department"},
    "suggestions": {"train": "as-saved/SubtaskB_Trial_Test_Labeled.csv", "dev_fraction": 0.7},
}


@functools.cache
def whole(name, data):
    return load_tasks(Recipe(**(TUNED | ASIDE)[name], data=data, max_dev_rows=DEV_ROWS))[0]


def cut(name, data, size, seed):
    """A set's task with `size` training rows, or None if it has too few."""
    task = whole(name, data)
    if len(task.train) < size:
        return None
    return replace(task, train=task.train.take(np.random.default_rng(seed).permutation(len(task.train))[:size]))


def lists(rows):
    return [column.to_pylist() for column in rows.inputs.texts]


def scored(task, answers):
    """Accuracy, or Pearson's correlation."""
    if isinstance(task.type, Regression):
        return score(task.type, np.asarray(answers).reshape(-1, 1), task.dev.targets)["pearson"]
    return float(np.mean(np.asarray(answers) == task.dev.targets))


def tercet(task, model, seed, keys):
    table = dict(zip(["first", "second"], lists(task.train), strict=False))
    names = None if isinstance(task.type, Regression) else task.type.labels
    recipe = Recipe(
        train=table | {"label": [names[target] if names else target for target in task.train.targets.tolist()]},
        text=list(table),
        label=f"label:{task.type.name}",
        **{"model": model, "seed": seed} | keys,
    )
    trained = Model(fit(resolve(recipe, load_tasks(recipe)), novelty=False))
    answers = trained.predict(list(zip(*lists(task.dev), strict=True)))
    return scored(task, [names.index(str(answer)) for answer in answers] if names else answers)


def tf_idf(task, model, seed, keys):
    """The better of logistic regression on words, and the linear model that `tercet check` reports."""
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import TfidfVectorizer

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(itertools.chain(*lists(task.train)))

    def features(rows):
        a, *b = map(words.transform, lists(rows))
        return hstack([abs(a - b[0]), a.multiply(b[0]), a.multiply(b[0]).sum(1)]).tocsr() if b else a

    return max(
        linear(task, features),
        tfidf(task.type, task.train, task.dev)["pearson" if isinstance(task.type, Regression) else "accuracy"],
    )


def frozen(task, model, seed, keys):
    """A linear model on sentence embeddings; for a pair, on their difference, product and cosine."""

    def features(rows):
        a, *b = (embedded(model, tuple(column)) for column in lists(rows))
        return np.hstack([abs(a - b[0]), a * b[0], 4 * (a * b[0]).sum(1, keepdims=True)]) if b else a

    return linear(task, features)


@functools.cache
def embedded(model, texts):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(model).encode(list(texts), normalize_embeddings=True)


def linear(task, features):
    """The peer may pick its penalty on the very rows that it is scored on, which can only flatter it."""
    from sklearn.linear_model import LogisticRegression, Ridge

    seen, unseen = features(task.train), features(task.dev)
    regression = isinstance(task.type, Regression)
    models = [Ridge(1 / c) if regression else LogisticRegression(C=c, max_iter=300) for c in (1, 10, 100)]
    return max(scored(task, model.fit(seen, task.train.targets).predict(unseen)) for model in models)


def trainer(task, model, seed, keys):
    """Trainer's default rate, batch size and epochs. Only its arithmetic is changed, to bf16 where that is faster."""
    import transformers as hf

    from tercet.model.hardware import choose_device, has_bf16

    hf.set_seed(seed)
    tokenizer, device = hf.AutoTokenizer.from_pretrained(model), choose_device("auto")

    def encoded(rows):
        columns = dict(tokenizer(*lists(rows), truncation=True)) | {"labels": rows.targets.tolist()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    with tempfile.TemporaryDirectory() as folder:
        quiet = {"save_strategy": "no", "report_to": [], "disable_tqdm": True}
        settings = hf.TrainingArguments(folder, seed=seed, bf16=has_bf16(device), use_cpu=device.type == "cpu", **quiet)
        network = hf.AutoModelForSequenceClassification.from_pretrained(model, num_labels=task.type.size)
        peer = hf.Trainer(network, settings, train_dataset=encoded(task.train), processing_class=tokenizer)
        peer.remove_callback(hf.PrinterCallback)
        peer.train()
        return scored(task, task.type.decode(peer.predict(encoded(task.dev)).predictions))


def setfit(task, model, seed, keys):
    """Single texts only. Its documented `num_iterations=20` stands in for a default that pairs every two rows."""
    import setfit
    from datasets import Dataset

    if task.is_pair:
        return None
    with tempfile.TemporaryDirectory() as folder:
        peer = setfit.SetFitModel.from_pretrained(model)
        settings = setfit.TrainingArguments(folder, num_iterations=20, seed=seed, save_strategy="no", report_to="none")
        rows = Dataset.from_dict({"text": lists(task.train)[0], "label": task.train.targets.tolist()})
        with bf16():
            setfit.Trainer(peer, settings, rows).train()
        return scored(task, peer.predict(lists(task.dev)[0], as_numpy=True))


CONTENDERS = {"tercet": tercet, "tf-idf": tf_idf, "frozen": frozen, "trainer": trainer, "setfit": setfit}
PEERS = ["tf-idf", "frozen", "trainer"]


def tabulate(results):
    print("| set | rows | seeds | " + " | ".join(CONTENDERS) + " | lead over the best peer |")
    print("|---" * (len(CONTENDERS) + 4) + "|")
    leads = {"tuned on": [], "set aside": []}
    for name, size in sorted({(r["set"], r["size"]) for r in results}, key=lambda k: (k[0] in ASIDE, k)):
        cell = {(r["who"], r["seed"]): r["score"] for r in results if (r["set"], r["size"]) == (name, size)}
        # Only seeds that Tercet and all three peers ran, so that every mean is over the same rows.
        seeds = sorted({seed for _, seed in cell if all((who, seed) in cell for who in ["tercet", *PEERS])})
        if not seeds:
            continue
        means = {
            w: np.mean([cell[w, s] for s in seeds])
            for w in CONTENDERS
            if all(cell.get((w, s)) is not None for s in seeds)
        }
        lead = 100 * (means["tercet"] - max(means[who] for who in PEERS))
        leads["set aside" if name in ASIDE else "tuned on"].append(lead)
        scores = " | ".join(f"{means[who]:.3f}" if who in means else "" for who in CONTENDERS)
        print(f"| {name} | {size:,} | {len(seeds)} | {scores} | {lead:+.1f} |")
    for group, values in leads.items():
        if values:
            print(f"Sets {group}: mean lead {np.mean(values):+.1f} points, least {min(values):+.1f}")


def tabulate_change(results, others):
    """Tercet's scores less its scores in another file, on the same sets, rows and seeds."""
    before = {(r["set"], r["size"], r["seed"]): r["score"] for r in others if r["who"] == "tercet"}
    changes = {}
    for result in results:
        if result["who"] == "tercet" and (key := (result["set"], result["size"], result["seed"])) in before:
            changes.setdefault(key[:2], []).append(100 * (result["score"] - before[key]))
    print("| set | rows | change in points | by seed |\n|---|---|---|---|")
    for (name, size), points in changes.items():
        print(f"| {name} | {size:,} | {np.mean(points):+.2f} | {', '.join(f'{each:+.1f}' for each in points)} |")
    every = [each for points in changes.values() for each in points]
    print(f"Mean {np.mean(every):+.2f}, with a standard error of {np.std(every, ddof=1) / len(every) ** 0.5:.2f}")


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True)
    parser.add_argument("--sets", nargs="*", default=[*TUNED, *ASIDE])
    parser.add_argument("--sizes", nargs="*", type=int, default=[200, 1000, 5000])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--who", nargs="*", default=["tercet", *PEERS], choices=CONTENDERS)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--set", action="append", default=[], help="a recipe key for Tercet; use another --out")
    parser.add_argument("--out", type=Path, default=Path("quality.jsonl"))
    parser.add_argument("--against", type=Path, help="another --out, from which to give Tercet's change")
    settings = parser.parse_args()

    for size, seed, name, who in itertools.product(settings.sizes, range(settings.seeds), settings.sets, settings.who):
        key = {"set": name, "size": size, "seed": seed, "who": who}
        if any(key.items() <= result.items() for result in read(settings.out)) or not (
            task := cut(name, settings.data, size, seed)
        ):
            continue
        began = time.process_time()
        value = CONTENDERS[who](task, settings.model, seed, parse_assignments(settings.set))
        with settings.out.open("a") as file:
            print(json.dumps(key | {"score": value, "cpu seconds": round(time.process_time() - began, 1)}), file=file)
    if settings.against:
        tabulate_change(read(settings.out), read(settings.against))
    else:
        tabulate(read(settings.out))


if __name__ == "__main__":
    main()
