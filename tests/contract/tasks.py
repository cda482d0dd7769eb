"""The tasks that the runs learn, with seeded rows for each."""

import random
from collections.abc import Callable
from dataclasses import dataclass

import searches
import tiny

OFF_TOPIC = "7 ? 42 ! zq 9"


@dataclass(frozen=True)
class Task:
    name: str  # as the run calls it
    answer: str  # "class", "labels", "score" or "ranking"
    texts: tuple[str, ...]  # the text columns
    label: str | None  # the label column; a search has none
    draw: Callable  # from a count and a seed, to rows with at least those columns
    same: str | None = None  # the class that means that a pair matches
    features: tuple[str, ...] = ()  # the feature columns
    joined: bool = False  # whether its text columns are the fields of one text

    @property
    def has_classes(self):
        return self.answer in ("class", "labels")

    @property
    def reads_pairs(self):
        return len(self.texts) == 2 and not self.joined

    @property
    def specs(self):
        """Its texts, as `--text` names them."""
        return ["+".join(self.texts)] if self.joined else list(self.texts)

    def text_of(self, row):
        """A row's first text, with all its fields."""
        return "\n".join(filter(None, map(row.get, self.specs[0].split("+"))))

    def rows(self, count, seed):
        """Labelled rows, with only this task's columns."""
        columns = [*self.texts, *self.features, self.label] if self.label else self.texts
        return [{column: row[column] for column in columns} for row in self.draw(count, seed)]

    def rows_with_off_topic(self, count, seed):
        """Labelled rows, and a fifth as many that a rule must learn to abstain on."""
        rows = self.rows(count, seed)
        if not self.has_classes:
            return rows
        for number in range(count // 5):
            rows.append(self.row_of(f"{OFF_TOPIC} {number}") | {self.label: "other"})
        return rows

    def row_of(self, text):
        """A row with this in each text column, and blank features."""
        return dict.fromkeys(self.texts, text) | dict.fromkeys(self.features, "")

    def unlabelled(self, rows):
        return [{column: row[column] for column in (*self.texts, *self.features)} for row in rows]

    def inputs(self, rows):
        """The rows as `predict` takes them: texts, pairs, or dicts."""
        if self.features:
            return self.unlabelled(rows)
        if self.reads_pairs:
            return [tuple(row[column] for column in self.texts) for row in rows]
        return list(map(self.text_of, rows))


def rated_reviews(count, seed):
    stars = {"neg": 1.0, "mid": 3.0, "pos": 5.0}
    return [row | {"stars": stars[row["label"]] + len(row["text"]) / 100} for row in tiny.reviews(count, seed)]


def flagged_reviews(count, seed):
    """A sixth are flagged: those that are negative and about food."""
    rows = tiny.reviews(count, seed)
    return [row | {"flag": "flagged" if (row["label"], row["topic"]) == ("neg", "food") else "ok"} for row in rows]


def ordered_reviews(count, seed):
    """A review of a dear order is urgent, whatever it says."""
    draw = random.Random(seed)
    rows = []
    for row in tiny.reviews(count, seed):
        cost = draw.choice([5, 8, 20, 90])
        rows.append(row | {"cost": f"${cost}", "queue": "urgent" if cost > 50 else row["label"]})
    return rows


def titled_reviews(count, seed):
    """Every fifth has no title."""
    draw = random.Random(seed)
    titles = [" ".join(draw.sample(tiny.FILLER, 3)) if number % 5 else "" for number in range(count)]
    return [row | {"title": title} for row, title in zip(tiny.reviews(count, seed), titles, strict=True)]


TEXT = ("text",)
PAIR = ("first", "second")
CLASSES = Task("label", "class", TEXT, "label", tiny.reviews)
RARE_CLASS = Task("flag", "class", TEXT, "flag", flagged_reviews)
WITH_FEATURES = Task("queue", "class", TEXT, "queue", ordered_reviews, features=("cost", "topic"))
WITH_FIELDS = Task("label", "class", ("title", "text"), "label", titled_reviews, joined=True)
LABELS = Task("tags", "labels", TEXT, "tags", tiny.reviews)
SCORE = Task("stars", "score", TEXT, "stars", rated_reviews)
PAIR_CLASSES = Task("both", "class", PAIR, "both", tiny.pairs, same="yes")
PAIR_SCORE = Task("score", "score", PAIR, "score", tiny.pairs)
SIMILARITY = Task("similarity", "score", PAIR, "score", tiny.pairs)
SEARCH = Task("retrieval", "ranking", ("question", "answer"), None, searches.pairs)
