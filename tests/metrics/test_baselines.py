import random

import numpy as np
import pytest

from tercet.data.load import load_tasks
from tercet.data.task_types import Multiclass, Multilabel, Regression
from tercet.metrics.baselines import tfidf, trivial
from tercet.recipe.recipe import Recipe

WORDS = ["late", "parcel", "card", "refund", "screen", "login", "order", "broken", "price", "help", "slow", "box"]


def test_trivial_answers_come_from_the_training_rows():
    assert trivial(Multiclass(["a", "b"]), np.array([1, 1, 0]), np.array([0, 0, 0, 1]))["accuracy"] == 0.25
    scores = trivial(Regression(), np.array([1, 3], np.float32), np.array([0, 5], np.float32))
    assert (scores["mae"], scores["pearson"]) == (2.5, 0)
    train = np.array([[1, 1, 0], [1, 1, 0], [1, 0, 0]], np.float32)
    assert trivial(Multilabel(list("abc")), train, np.array([[1, 0, 1]], np.float32))["micro_f1"] == 0.5


def single(r):
    words = r.sample(WORDS, 6)
    return {"a": " ".join(words), "y": "late" in words}


def unspaced(r):
    text = "".join(r.sample("的一是不了人我在有他这中", 6))
    return {"a": text, "y": "不" in text}


def tagged(r):
    words = r.sample(WORDS, 6)
    return {"a": " ".join(words), "y": [word for word in words if word in WORDS[:3]]}


def pair(r):
    a, b = r.sample(WORDS, 6), r.sample(WORDS, 6)
    return {"a": " ".join(a), "b": " ".join(b), "y": len(set(a) & set(b)) / 4}


def noise(r):
    return single(r) | {"y": r.random() < 0.5}


@pytest.mark.parametrize(
    ("row", "name", "low", "high"),
    [
        (single, "mcc", 0.9, 1),
        (unspaced, "mcc", 0.7, 1),
        (tagged, "micro_f1", 0.9, 1),
        (pair, "pearson", 0.8, 1),
        (noise, "mcc", -0.3, 0.3),
    ],
)
def test_tfidf_learns_what_the_words_tell_and_no_more(row, name, low, high):
    r = random.Random(0)
    (task,) = load_tasks(Recipe(train=[row(r) for _ in range(400)], label="y"))
    before = task.type.to_json()
    assert low <= tfidf(task.type, task.train, task.dev)[name] <= high
    assert task.type.to_json() == before
