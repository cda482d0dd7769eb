"""How a table of unlabelled texts differs from the dev rows, with its most novel texts and its new topics."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tercet.data.identity import first_copies
from tercet.data.input_spec import InputSpec
from tercet.data.inputs import sample
from tercet.data.labelled import Labelled
from tercet.data.readers import reader_for
from tercet.data.rows import Rows
from tercet.inference.novelty import usual_of
from tercet.inference.options import PredictOptions
from tercet.inference.predictor import Predictions, Predictor
from tercet.metrics.drift import MOVED, STEADY, TOO_FEW, Change, Changes, compare, novel_above
from tercet.reports.charts import Plot, Series
from tercet.reports.topics import telling_words, topics
from tercet.runs.manifest import Task
from tercet.runs.run import Arrays
from tercet.schema.columns import has_columns
from tercet.tables import Table
from tercet.wording import counted, listed, shortened

# The most rows that are measured. More take longer.
MEASURED_ROWS = 10_000
# The most novel rows that are grouped. The time grows with the square of it.
GROUPED_ROWS = 2000
# The most novel texts and classes that are listed, and the characters of a text. More make the page larger.
NOVEL_TEXTS = 200
CLASSES = 12
CHARACTERS = 300
# The texts of a group that are shown before it is unfolded.
EXAMPLES = 3
# Where no dev rows say what is usual, this share of the table is taken as novel.
NOVEL_WITHOUT_DEV = 0.2


@dataclass
class NovelText:
    """One row of the table, with the model's best guess."""

    line: int
    text: str
    novelty: float
    guess: list[str]
    abstained: bool


@dataclass
class Group:
    """Novel texts that are like each other. A page without texts has only their number and their class."""

    rows: int
    taken_for: str | None
    words: list[str] = field(default_factory=list)
    texts: list[NovelText] = field(default_factory=list)  # the most typical first

    @property
    def examples(self) -> list[str]:
        """Its most typical texts, each once."""
        return list(dict.fromkeys(row.text for row in self.texts))[:EXAMPLES]

    def to_json(self) -> dict[str, Any]:
        """The fields that have a value."""
        return {key: value for key, value in (asdict(self) | {"examples": self.examples}).items() if value}


@dataclass
class Drift:
    """One task's drift on one table.

    Attributes:
        task: The task.
        table: The table's name.
        rows: The number of its rows that were measured.
        total: The number of its rows that have text.
        compared_rows: How many of the measured rows were compared: one of each group, and none that was learnt.
        usual_rows: How many dev rows they were compared with.
        changes: The figures of both sides, with their verdicts.
        plots: The two distributions of each of `changes.medians`, by its name.
        share_answered: The share of the measured rows that the task's rule answers.
        novel_rows: How many of the measured rows are novel.
        novel_texts: The most novel of them.
        groups: The groups among them, or None if the model cannot tell what is novel.
        notes: What to bear in mind.
    """

    task: Task
    table: str
    rows: int
    total: int
    compared_rows: int = 0
    usual_rows: int = 0
    changes: Changes = field(default_factory=Changes)
    plots: dict[str, Plot] = field(default_factory=dict, repr=False)
    share_answered: float | None = None
    novel_rows: int = 0
    novel_texts: list[NovelText] = field(default_factory=list, repr=False)
    groups: list[Group] | None = field(default=None, repr=False)
    notes: list[str] = field(default_factory=list)

    @property
    def moved(self) -> list[str]:
        """What has moved, among "classes", "novelty", "confidence" and "score"."""
        return self.changes.judged(MOVED)

    @property
    def verdict(self) -> str:
        """One of "moved", "steady" and "too few rows to tell"."""
        return self.changes.verdict

    @property
    def share_novel(self) -> float | None:
        """The share of the compared rows that are novel, if dev rows say what is usual."""
        return self.changes.novel.now if self.changes.novel else None

    @property
    def classes(self) -> list[Change]:
        """The classes that have moved, and then the others by the size of their change."""
        ranked = sorted(self.changes.classes, key=lambda own: (own.verdict != MOVED, -abs(own.now - own.usual)))
        return ranked[:CLASSES]

    @property
    def has_texts(self) -> bool:
        """Whether it quotes the table."""
        return bool(self.novel_texts)

    @property
    def finding(self) -> str:
        """The verdict in a sentence or two, for the page and the terminal alike."""
        if self.verdict == MOVED:
            return f"Moved since training: {listed(self.moved)}."
        if self.verdict == STEADY:
            return "Nothing has clearly moved."
        if not self.usual_rows:
            return "Too few rows to tell: the model has no record of dev rows to compare with."
        if not self.compared_rows:
            return "Too few rows to tell: the model has learnt all of these."
        sizes = f"{counted(self.compared_rows, 'text')} and {counted(self.usual_rows, 'dev row')}"
        return f"Too few rows to tell: {sizes} could hide a large change in {listed(self.changes.judged(TOO_FEW))}."

    @property
    def summary(self) -> str:
        """What the terminal says."""
        sentences = [f"{self.task.name}: {self.finding}"]
        if novel := self.changes.novel:
            sentences.append(f"{novel.now:.1%} of the texts are novel; {novel.usual:.1%} is usual.")
        if self.groups:
            sentences.append(f"The largest group of novel texts has {counted(self.groups[0].rows, 'row')}.")
        return " ".join(sentences)

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        plain = ("rows", "compared_rows", "usual_rows", "verdict", "moved", "share_novel", "share_answered")
        classes = [
            {"label": own.name, "usual": own.usual, "now": own.now, "moved": own.verdict == MOVED}
            for own in self.classes
        ]
        return {key: getattr(self, key) for key in plain} | {
            "cannot_tell": self.changes.judged(TOO_FEW),
            "classes": classes,
            "medians": {median.name: {"usual": median.usual, "now": median.now} for median in self.changes.medians},
            "novel_texts": list(map(asdict, self.novel_texts)),
            "groups": None if self.groups is None else [group.to_json() for group in self.groups],
        }


def lacks_labels(table: Table, task: Task, given: list[str]) -> bool:
    """Whether a table has no labels for a trained task. `given` are the text columns that the user named."""
    return reader_for(task.type).lacks_labels(table, task.type, task.input_spec, task.label, given)


def drift_of(predictor: Predictor, task: Task, table: Table, spec: InputSpec, quote: bool) -> Drift:
    """Measure a task's drift.

    Args:
        predictor: The model's.
        task: One of its tasks.
        table: The new texts.
        spec: The columns of the table that the task reads.
        quote: Whether the result may hold the table's words and lines.

    Returns:
        What has moved, and which texts are novel.
    """
    group = task.settings.get("group")
    every = Labelled([table], [spec], group=group).unlabelled_rows()
    rows = every.take(np.sort(sample(len(every), MEASURED_ROWS)))
    drift = Drift(task, Path(table.name).name, len(rows), len(every))
    if group and not has_columns(table, [group]):
        drift.notes.append("The table lacks the column that grouped the training rows, so its rows count one by one.")
    with predictor.counting_truncated():
        predictions = predictor.predict([task.name], rows.inputs, PredictOptions(novelty=True), paced=True)[task.name]
    if task.abstention_rule:
        drift.share_answered = float(1 - predictions.abstains.mean())

    # The dev rows hold no learnt text, and the rows of a group would count as more evidence than they are.
    fresh = np.flatnonzero(~predictor.run.has_learnt_nearly(rows.inputs))
    compared = fresh[first_copies(rows.groups[fresh])]
    usual = usual_of(predictor.run, task)
    _compare(drift, usual, predictions.take(compared))
    if predictions.novelty is None:
        drift.notes.append("The model has no record of its training texts, so it cannot tell which texts are novel.")
    else:
        _add_novel_texts(drift, usual, predictor, rows, predictions, quote)
    return drift


def _compare(drift: Drift, usual: Arrays, predictions: Predictions) -> None:
    task_type = drift.task.type
    drift.compared_rows = len(predictions.outputs)
    drift.usual_rows = int(usual["usual_rows"][0]) if "usual_rows" in usual else len(usual.get("usual_novelty", []))
    if not drift.compared_rows:
        return
    now = task_type.usual_answers(predictions.outputs)
    if predictions.novelty is not None:
        now["usual_novelty"] = predictions.novelty
    drift.changes = compare(usual, now, task_type.labels)
    for median in drift.changes.medians:
        key = f"usual_{median.name}"
        drift.plots[median.name] = _plot(median.name, usual[key], now[key])


def _plot(name: str, usual: np.ndarray, now: np.ndarray) -> Plot:
    shares = np.linspace(0.01, 0.99, 50)
    series = [
        Series("dev rows", np.quantile(usual, shares), 100 * shares, "line", "muted"),
        Series("this table", np.quantile(now, shares), 100 * shares, "line"),
    ]
    return Plot.of(name, "% of texts below", series)


def _add_novel_texts(
    drift: Drift, usual: Arrays, predictor: Predictor, rows: Rows, predictions: Predictions, quote: bool
) -> None:
    task_type = drift.task.type
    novelty = predictions.novelty
    assert novelty is not None
    if "usual_novelty" in usual:
        limit = novel_above(usual["usual_novelty"])
    else:
        limit = float(np.quantile(novelty, 1 - NOVEL_WITHOUT_DEV))
        drift.notes.append("No dev rows say what novelty is usual, so the most novel fifth is taken as novel.")
    drift.novel_rows = int((novelty > limit).sum())
    novel = np.argsort(-novelty, kind="stable")[: min(drift.novel_rows, GROUPED_ROWS)]

    vectors = predictor.row_vectors(drift.task.name, rows.inputs.take(novel))
    usual_distance = 1 - np.square(usual["mean"]).sum()
    members = [novel[places] for places in topics(vectors, usual_distance)]
    guesses = task_type.rounded(task_type.decode(predictions.outputs))
    drift.groups = []
    for places in members:
        counts = task_type.counts(guesses[places])
        drift.groups.append(Group(len(places), task_type.labels[counts.argmax()] if counts.any() else None))
    if not quote:
        return

    texts = [" / ".join(row) for row in rows.inputs.rows()]
    guessed = task_type.label_texts(guesses)

    def quoted(place: int) -> NovelText:
        text = shortened(texts[place], CHARACTERS)
        abstained = bool(predictions.abstains[place])
        return NovelText(int(rows.lines[place]), text, float(novelty[place]), guessed[place], abstained)

    drift.novel_texts = list(map(quoted, novel[:NOVEL_TEXTS]))
    for group, places, words in zip(drift.groups, members, telling_words(texts, members), strict=True):
        group.words = words
        group.texts = list(map(quoted, places))
