"""Scores with few labels or none, beside SetFit and small-text on the same encoder and rows.

    python benchmarks/few_labels.py --data data names:banking77 pool:banking77 plain:banking77 --seeds 0 1 2

Each job is METHOD:SET. All see the same seeded 4,000 training texts, and are scored on rows that none of them is given.
A job prints one JSON line, with the CPU seconds of its training. The peers need transformers 4, so give them their own
environment: they do not import Tercet.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
GUESSER = "sentence-transformers/all-mpnet-base-v2"
POOL, ROUND, ROUNDS = 4000, 150, 3
SENTIMENTS = ["very negative", "negative", "neutral", "positive", "very positive"]
# The training file, the file to score on, and the labelled rows: a file, or so many at random.
SETS = {
    "banking77": ("banking77/train.csv", "banking77/dev.csv", "banking77/5-shot.csv"),
    "clinc": ("clinc/train.csv", "clinc/test.csv", "clinc/5-shot.csv"),
    "goemotions": ("goemotions/train.csv", "goemotions/dev.csv", 500),
    "sst": ("ids-sst-train.csv", "ids-sst-dev.csv", 100),
}


@dataclass
class Data:
    few: pd.DataFrame
    pool: pd.DataFrame  # its labels are for playing the person who labels
    test: pd.DataFrame
    seed: int

    @property
    def classes(self):
        return sorted(set(self.test.label))


def read(path):
    if "sst" in path.name:
        rows = pd.read_csv(path, sep="\t")
        return pd.DataFrame({"text": rows.sentence, "label": [SENTIMENTS[n] for n in rows.sentiment]})
    return pd.read_csv(path).set_axis(["text", "label"], axis=1).query("label != 'oos'")


def load(folder, name, seed):
    """A name that ends in `-skewed` keeps at most 8/k of its kth class. A third of its pool is from another set."""
    train, test, few = SETS[name.removesuffix("-skewed")]
    train, test = read(folder / train).sample(frac=1, random_state=seed), read(folder / test)
    few = train[-few:] if isinstance(few, int) else read(folder / few)

    def plain(rows):
        return rows.text.str.lower().str.split().str.join("")

    pool = train[~plain(train).isin([*plain(few), *plain(test)]) & ~plain(train).duplicated()]
    if name.endswith("-skewed"):
        shares = {label: min(1, 8 / rank) for rank, label in enumerate(pool.label.unique(), 1)}
        pool, test = (r[np.random.default_rng(seed).random(len(r)) < r.label.map(shares)] for r in (pool, test))
        strays = read(folder / SETS["goemotions"][0]).sample(POOL // 3, random_state=seed)
        pool = pd.concat([strays, pool])
    return Data(few, pool[:POOL], test, seed)


def train(data, rows, **keys):
    import tercet

    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name), "run")
    return tercet.train(rows, text="text", model=MODEL, seed=data.seed, out=folder, **keys)


def names(data, **keys):
    return train(data, data.pool[["text"]], classes=data.classes, **keys).predict


def plain(data):
    return train(data, data.few).predict


def pool(data, **keys):
    return train(data, data.few, unlabelled=data.pool[["text"]], **keys).predict


def random(data, count):
    return train(data, data.pool[:count], label="label", classes=data.classes).predict


def suggest(data, with_pool):
    """Rounds of `suggest` and training, the first with no model. Only the last training may use the pool."""
    import tercet

    texts, truth, sheets, model = data.pool[["text"]], data.pool.set_index("text").label, [], MODEL
    for number in range(1, ROUNDS + 1):
        sheet = tercet.suggest(texts, ROUND, model, seed=data.seed).to_pandas()
        sheets.append(sheet.assign(label=truth[sheet.text].to_numpy()))
        last = {"unlabelled": texts} if with_pool and number == ROUNDS else {}
        model = train(data, pd.concat(sheets)[["text", "label", "label_picked"]], classes=data.classes, **last)
    return model.predict


def bf16():
    """SetFit does not offer it on a CPU, where it is faster. A cached cast would miss the weights' updates."""
    import torch

    return torch.autocast("cpu", torch.bfloat16, cache_enabled=False)


def setfit(data):
    """The paper's settings: 20 iterations, one epoch. The default, every pair, would take nine times as long."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(MODEL)
    keys = {"output_dir": SCRATCH.name, "save_strategy": "no", "report_to": "none", "seed": data.seed}
    settings = TrainingArguments(batch_size=16, num_epochs=1, num_iterations=20, **keys)
    with bf16():
        Trainer(model=model, args=settings, train_dataset=Dataset.from_dict(data.few.to_dict("list"))).train()
    return model.predict


def small_text(data):
    """The same rounds as `suggest`, as in its transformers example: random rows first, and then by breaking ties."""
    import small_text as st
    from transformers import AutoTokenizer

    np.random.seed(data.seed)  # noqa: NPY002  it takes no generator
    tokenizer, classes = AutoTokenizer.from_pretrained(MODEL), np.array(data.classes)

    def dataset(texts, labels):
        return st.TransformersDataset.from_arrays(texts, labels, tokenizer, np.arange(len(classes)), max_length=60)

    labels = np.searchsorted(classes, data.pool.label.to_numpy(str))
    factory = st.TransformerBasedClassificationFactory(
        st.TransformerModelArguments(MODEL), len(classes), kwargs={"device": "cpu", "mini_batch_size": 32}
    )
    learner = st.PoolBasedActiveLearner(factory, st.BreakingTies(), dataset(list(data.pool.text), labels))
    learner.initialize_data(np.arange(ROUND), labels[:ROUND])
    for _ in range(ROUNDS - 1):
        learner.update(labels[learner.query(ROUND)])
    return lambda texts: classes[learner.classifier.predict(dataset(texts, np.zeros(len(texts), int)))]


METHODS = {
    "names": names,
    "plain": plain,
    "pool": pool,
    "names-guesser": partial(names, guesser=GUESSER),
    "pool-guesser": partial(pool, guesser=GUESSER),
    "suggest": partial(suggest, with_pool=False),
    "suggest-pool": partial(suggest, with_pool=True),
    "random-450": partial(random, count=450),
    "random-900": partial(random, count=900),
    "setfit": setfit,
    "small-text": small_text,
}
SCRATCH = tempfile.TemporaryDirectory()


def micro_f1(answers, labels):
    """For one class a row, that is the accuracy."""
    pairs = [({a} if isinstance(a, str) else set(a), set(b.split("|"))) for a, b in zip(answers, labels, strict=True)]
    return 2 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)


def scale(folder, rows):
    """The whole process of `suggest`, with a trained run, against that of `embed`, on so many distinct questions."""
    questions = pd.read_csv(folder / "quora-train.csv", sep="\t")[["sentence1", "sentence2"]].stack().unique()
    table, data = Path(SCRATCH.name, "texts.csv"), load(folder, "banking77", 0)
    pd.DataFrame({"text": questions[:rows]}).to_csv(table, index=False)
    run = train(data, data.few, max_steps=1).run.folder
    commands = {
        "suggest": ["suggest", table, "--model", run, "--count", "200", "--out", table.with_name("todo.xlsx")],
        "embed": ["embed", run, table, "--out", table.with_name("vectors.npy")],
    }
    for name, words in commands.items():
        _, status, used = os.wait4(subprocess.Popen([sys.executable, "-m", "tercet", *words]).pid, 0)
        assert not status
        found = {"job": name, "rows": rows, "cpu_seconds": round(used.ru_utime + used.ru_stime)}
        print(json.dumps(found | {"megabytes": used.ru_maxrss // 1024}), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", help=f"METHOD:SET, of {', '.join(METHODS)} and {', '.join(SETS)}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--scale", type=int, metavar="ROWS", help="time suggest on so many rows")
    options = parser.parse_args()
    if options.scale:
        scale(options.data, options.scale)
    for seed in options.seeds:
        for job in options.jobs:
            method, name = job.split(":")
            data, began = load(options.data, name, seed), time.process_time()
            predict = METHODS[method](data)
            seconds = time.process_time() - began
            score = micro_f1(predict(list(data.test.text)), data.test.label)
            print(
                json.dumps({"job": job, "seed": seed, "score": round(score, 4), "cpu_seconds": round(seconds)}),
                flush=True,
            )


if __name__ == "__main__":
    main()
