"""Every kind of run, and how to make a tiny one."""

import functools
import json
import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import tiny
from filelock import FileLock

import tercet
from contract import tasks

TRAINING_ROWS = 128
QUICK = tiny.QUICK | {"epochs": 4, "learning_rate": 1e-2}


@dataclass(frozen=True)
class Kind:
    task: tasks.Task  # the one that the uses ask for
    make: Callable  # takes the `Store`, the task and a folder, and writes the run there
    learnt: bool = True  # whether it must beat the baseline
    abstains: bool = False
    promises: bool = False  # whether its rule has thresholds for classes
    ensemble: bool = False
    width: int = 32  # of its vectors
    copy_of: str | None = None  # the kind whose answers it must repeat


class Store:
    """Makes each kind's run on first use. The workers of pytest-xdist share one folder."""

    def __init__(self, folder):
        self.folder = folder
        self.model = functools.cache(lambda kind: tercet.load(self.run(kind)))

    def run(self, kind):
        """The folder of that kind's run, which must stay as it is."""
        entry = KINDS[kind]
        return self._once(kind, lambda out: entry.make(self, entry.task, out))

    def encoder(self):
        return str(self._once("encoder", functools.partial(tiny.save_checkpoint, num_hidden_layers=1)))

    def table(self, task):
        """The task's training table."""
        name = f"{task.name}-{len(task.texts)}.csv"
        return str(self._once(name, lambda out: tiny.write_csv(out, task.rows(TRAINING_ROWS, seed=0))))

    def _once(self, name, make):
        path = self.folder / name
        made = self.folder / f"{name}.made"
        with FileLock(self.folder / f"{name}.lock"):
            if not made.exists():
                shutil.rmtree(path, ignore_errors=True)  # what a failed attempt left
                make(path)
                made.touch()
        return path


def trained(**keys):
    def make(store, task, out):
        tercet.train(store.table(task), **QUICK | {"model": store.encoder(), "out": out} | keys)

    return make


def several_tasks(store, task, out):
    every = {own.name: {"train": store.table(own)} for own in (tasks.CLASSES, task, tasks.PAIR_SCORE)}
    tercet.train(tercet.Recipe(tasks=every), model=store.encoder(), out=out, **QUICK)


def reranked_search(store, task, out):
    """Most questions have one answer that shares no word with them. The encoder stays as it is, so only the
    reranker's head can learn that, and the dev rows are sure to put it to use."""

    def table(name, count, seed):
        rows = task.rows(count, seed)
        for row in rows[count // 4 :]:
            row["answer"] = "ask us"
        return tiny.write_csv(out.with_suffix(f".{name}.csv"), rows)

    keys = QUICK | {"epochs": 2, "learning_rate": 1e-9, "head_learning_rate": 0.1, "negatives": 1}
    keys |= {"retrieval": True, "pair": "cross", "dev": table("dev", 32, seed=1)}
    model = tercet.train(table("train", 64, seed=0), model=store.encoder(), out=out, **keys)
    assert "reranker" in model.result.to_json()["tasks"][task.name]["ranks_by"]


def sentence_encoder(store, task, out):
    tiny.save_sentence_model(out, after=["Normalize"])


def published_head(**config):
    def make(store, task, out):
        tiny.save_checkpoint(out, auto="AutoModelForSequenceClassification", **config)

    return make


def continued(store, task, out):
    table = tiny.write_csv(out.with_suffix(".csv"), task.rows(48, seed=1))
    tercet.train(table, model=store.run("classes"), out=out, **QUICK | {"epochs": 1})


def by_time(store, task, out):
    """On dated rows, a third of which have a reply."""
    rows = [
        row | {"sent": f"2024-{1 + n // 28}-{1 + n % 28}"} for n, row in enumerate(task.rows(TRAINING_ROWS, seed=0))
    ]
    rows += [row | {"text": f"RE: {row['text']}"} for row in rows[::3]]
    table = tiny.write_csv(out.with_suffix(".csv"), rows)
    tercet.train(table, time="sent", model=store.encoder(), out=out, **QUICK)


def with_words(store, task, out):
    """The encoder hardly learns, so the dev rows are sure to put the words to use."""
    trained(words=True, probe=False, max_steps=1, pooling="cls")(store, task, out)
    assert tercet.load(out).task().blend["linear"]


def whole_rows(store, task, out):
    """Read in windows, from weighted votes, and in a tree with a coarser label."""
    rows = [
        row
        | {
            "label": json.dumps(Counter([row["label"]] * 4 + ["mid"])),
            "praise": row["label"] == "pos",
            "trust": 1 + n % 2,
        }
        for n, row in enumerate(task.rows(TRAINING_ROWS, seed=0))
    ]
    keys = {"label": ["label:votes", "praise"], "row_weight": "trust", "truncate": "none", "window": 10}
    model = tercet.train(tiny.write_csv(out.with_suffix(".csv"), rows), model=store.encoder(), out=out, **QUICK | keys)
    assert model.run.manifest.trees


def self_trained(store, task, out):
    texts = tiny.write_csv(out.with_suffix(".csv"), task.unlabelled(task.rows(32, seed=2)))
    trained(unlabelled=[texts], epochs=3)(store, task, out)


def from_class_names(store, task, out):
    texts = tiny.write_csv(out.with_suffix(".csv"), task.unlabelled(task.rows(32, seed=2)))
    classes = {name: " ".join(words) for name, words in tiny.WORDS.items()}
    tercet.train(texts, classes=classes, model=store.encoder(), out=out, **QUICK | {"epochs": 1})


def distilled(store, task, out):
    keys = QUICK | {"pooling": "cls", "learning_rate": 5e-3, "epochs": 5}
    tercet.distill(store.run("classes"), model=store.encoder(), out=out, **keys)


def static_student(source, **keys):
    def make(store, task, out):
        texts = tiny.write_csv(out.with_suffix(".csv"), task.unlabelled(task.rows(200, seed=2)))
        tercet.distill(store.run(source), [texts], out=out, epochs=20, **keys)

    return make


def calibrated(store, task, out):
    store.model("classes").save(out)
    table = tiny.write_csv(out.with_suffix(".csv"), task.rows_with_off_topic(200, seed=3))
    tercet.calibrate(out, table, accuracy=0.85)


def promised(source, **goal):
    def make(store, task, out):
        store.model(source).save(out)
        tercet.calibrate(out, tiny.write_csv(out.with_suffix(".csv"), task.rows(300, seed=3)), **goal)

    return make


def onnx_export(source, **traits):
    def make(store, task, out):
        tercet.export(store.run(source), "onnx", out)

    return {"make": make, "copy_of": source} | traits


# Only a run with `pooling="cls"` can be exported to transformers, so some have it.
KINDS = {
    "classes": Kind(tasks.CLASSES, trained()),
    "labels": Kind(tasks.LABELS, trained(pooling="cls", learning_rate=5e-3, epochs=8)),
    "refitted-score": Kind(tasks.SCORE, trained(refit=True, epochs=3)),
    "pair-classes": Kind(tasks.PAIR_CLASSES, trained()),
    "pair-score": Kind(tasks.PAIR_SCORE, trained(pooling="cls", learning_rate=3e-3)),
    "pair-cosine": Kind(tasks.PAIR_SCORE, trained(pair="cosine", epochs=8)),
    "several-tasks": Kind(tasks.PAIR_CLASSES, several_tasks),
    "search": Kind(tasks.SEARCH, trained(retrieval=True, epochs=1), learnt=False),
    "reranked-search": Kind(tasks.SEARCH, reranked_search, learnt=False),
    "published-encoder": Kind(tasks.SIMILARITY, sentence_encoder, learnt=False),
    "published-classifier": Kind(tasks.CLASSES, published_head(id2label=dict(enumerate(tiny.WORDS))), learnt=False),
    "published-cross-encoder": Kind(tasks.PAIR_SCORE, published_head(num_labels=1), learnt=False),
    "continued": Kind(tasks.CLASSES, continued),
    "by-time": Kind(tasks.CLASSES, by_time),
    "whole-rows": Kind(tasks.CLASSES, whole_rows),
    "fields": Kind(tasks.WITH_FIELDS, trained()),
    "self-trained": Kind(tasks.CLASSES, self_trained),
    "class-names": Kind(tasks.CLASSES, from_class_names, learnt=False),
    "distilled": Kind(tasks.CLASSES, distilled),
    "static": Kind(tasks.LABELS, static_student("labels", static=True), width=129),
    "cascade": Kind(tasks.CLASSES, static_student("classes", cascade=True, agreement=0.95), width=129),
    "calibrated": Kind(tasks.CLASSES, calibrated, abstains=True),
    "rare-class": Kind(tasks.RARE_CLASS, trained(pooling="cls", learning_rate=5e-3, epochs=6)),
    "promised-recall": Kind(tasks.CLASSES, promised("classes", min_recall=0.7, classes="neg"), promises=True),
    "promised-labels": Kind(tasks.LABELS, promised("labels", min_precision=0.6), promises=True),
    "ensemble": Kind(tasks.CLASSES, trained(seeds=2, epochs=2), ensemble=True),
    "words": Kind(tasks.LABELS, with_words),
    "features": Kind(tasks.WITH_FEATURES, trained(features=True, label="queue", epochs=1)),
    "onnx-calibrated": Kind(tasks.CLASSES, **onnx_export("calibrated", abstains=True)),
    "onnx-several-tasks": Kind(tasks.PAIR_CLASSES, **onnx_export("several-tasks")),
    "onnx-search": Kind(tasks.SEARCH, **onnx_export("reranked-search", learnt=False)),
}
