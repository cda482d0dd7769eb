"""Finding out how a task does on some rows: what its part of the report is drawn from."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from tercet.data.inputs import Inputs, sample
from tercet.data.rows import Rows
from tercet.data.task_types import Retrieval, TaskType
from tercet.evaluation.abstention import HeldOut
from tercet.evaluation.scored import Scored
from tercet.inference.model import Model
from tercet.inference.predictor import Predictor
from tercet.metrics import mistakes
from tercet.metrics.baselines import tfidf
from tercet.metrics.mistakes import lengths, overlaps
from tercet.reports.attribution import Pieces, explain, plain
from tercet.reports.passages import deciding_passages, worst_label
from tercet.reports.queries import Miss, worst_queries
from tercet.reports.suspects import Suspects
from tercet.runs.manifest import Scores, Task
from tercet.runs.result import TaskResult

# The most mistakes and suspect labels that are listed. More make the page larger.
MISTAKES = 400
SUSPECTS = 200
# The most rows that are measured. More take longer.
MEASURED_ROWS = 10_000
# The most rows and bytes that the TF-IDF baseline learns from. It is scored on half as much. More take longer.
TFIDF_ROWS = 12_000
TFIDF_BYTES = 1_000_000


@dataclass
class Example:
    """One row that the model disagrees with."""

    file: str
    line: int
    given: list[str]
    answer: list[str]
    strength: float
    texts: list[Pieces] = field(default_factory=list)  # none where the source is missing
    abstained: bool | None = None  # None where no rule decides that
    passage_for: str | None = None  # of several labels, the one whose passage is shown


@dataclass
class Measures:
    """The lengths and word overlaps of some of the scored rows."""

    rows: np.ndarray
    lengths: np.ndarray
    overlaps: np.ndarray | None


@dataclass
class Findings:
    """One task's scored rows, and whatever else could be found out. Without the sources, the last parts are empty."""

    task: Task
    table: str | None  # the name of the table scored; None for the dev rows
    scored: Scored
    result: TaskResult  # what the terminal says of these rows
    texts_known: bool = True  # false where the rows' table can no longer be read
    fitted: bool = True  # these rows chose the best epoch and the temperature
    follows_rule: bool = False  # `scored` says where the task's rule abstains
    undecided: np.ndarray | None = None  # the model's own outputs, where those of `scored` are cross-fitted
    held_out: HeldOut | None = None  # the rows that could prove a rule
    wrong: int = 0
    mistakes: list[Example] = field(default_factory=list)
    misses: list[Miss] = field(default_factory=list)  # a search's, in place of mistakes
    notes: list[str] = field(default_factory=list)

    tfidf: Scores = field(default_factory=dict)
    tfidf_note: str = ""
    train_targets: np.ndarray | None = None
    explained: int = 0  # the first so many mistakes have weights on their words
    passages: int = 0  # the first so many show the passage that decided, and not the text's start
    suspects: list[Example] = field(default_factory=list)
    suspect_counts: tuple[int, int] | None = None  # the suspects in all, and the rows checked

    @cached_property
    def _pooled(self) -> tuple[TaskType, np.ndarray, np.ndarray]:
        return self.scored.pooled()

    @property
    def type(self) -> TaskType:
        """The type in which the rows are scored, which also has the labels that the task lacks."""
        return self._pooled[0]

    @property
    def outputs(self) -> np.ndarray:
        """The outputs in `type`."""
        return self._pooled[1]

    @property
    def targets(self) -> np.ndarray:
        """The targets in `type`."""
        return self._pooled[2]

    @cached_property
    def measures(self) -> Measures | None:
        """The lengths and overlaps, if the texts are known."""
        if not self.texts_known:
            return None
        inputs = self.scored.rows.inputs
        chosen = np.sort(sample(len(inputs), MEASURED_ROWS))
        columns = [column.to_pylist() for column in inputs.take(chosen).texts]
        return Measures(chosen, lengths(columns), overlaps(*columns) if inputs.is_pair else None)

    @property
    def comparable(self) -> bool:
        """Whether an answer can be held against its label. A published model's score is in a unit of its own."""
        return bool(self.task.type.labels) or not self.task.published

    @property
    def has_texts(self) -> bool:
        return any(example.texts for example in self.mistakes + self.suspects) or any(m.query for m in self.misses)


def add_mistakes(found: Findings, texts: bool, model: Model) -> None:
    """The worst rows, and the words that drove the first. Without `texts`, only how many there are."""
    task = found.task
    scored = found.scored
    files = [found.table] if found.table else _files(task)
    if isinstance(task.type, Retrieval):
        found.wrong, misses = worst_queries(scored, files, found.texts_known)
        found.misses = misses if texts else []
        return
    badness = scored.type.severity(scored.outputs, scored.rows.targets)
    found.wrong = int(np.count_nonzero(badness))
    if not texts or not found.comparable:
        return
    abstains = scored.predictions.abstains
    chosen = mistakes.answered_first(scored.type, scored.outputs, scored.rows.targets, abstains, MISTAKES)
    worst = scored.rows.take(chosen)
    outputs = scored.outputs[chosen]
    found.mistakes = _examples(scored.type, worst, scored.type.decode(outputs), badness[chosen], files)
    if found.follows_rule:
        for example, row in zip(found.mistakes, chosen, strict=True):
            example.abstained = bool(abstains[row])
    if not found.texts_known or not len(chosen):
        return

    predictor = model.predictor
    members = sum(task.name in member.tasks for member in model.run.manifest.encoders.values())

    def tokens(row: list[str]) -> int:
        return members * len(predictor.tokenise(Inputs.of_rows([row]), task.tokenization).ids)

    directions = [
        mistakes.direction(scored.type, *row)[: task.type.size] for row in zip(outputs, worst.targets, strict=True)
    ]
    shown = worst.inputs.rows()
    if task.tokenization.windowed:
        shown, directions = _show_passages(found, predictor, worst.inputs, outputs, directions)
    explained = explain(shown, directions, partial(predictor.outputs, task.name), tokens, worst.inputs.features)
    for example, pieces in zip(found.mistakes, explained, strict=False):
        example.texts = pieces
    found.explained = len(explained)


def _show_passages(
    found: Findings, predictor: Predictor, inputs: Inputs, outputs: np.ndarray, directions: list[np.ndarray]
) -> tuple[list[list[str]], list[np.ndarray]]:
    """Put the deciding passages in place of the first mistakes' texts. Give those, and the mistakes that they show."""
    task_type = found.task.type
    towards = directions
    labels: list[int] = []
    if task_type.labels and not task_type.exclusive:
        labels = [worst_label(own, row[: task_type.size]) for own, row in zip(directions, outputs, strict=True)]
        towards = list(np.eye(task_type.size)[labels])
        directions = [own * only for own, only in zip(directions, towards, strict=True)]
    shown = [[own] for own in deciding_passages(predictor, found.task, inputs, towards)]
    for example, row in zip(found.mistakes, shown, strict=False):
        example.texts = plain(row)
    for example, label in zip(found.mistakes, labels[: len(shown)], strict=False):
        example.passage_for = task_type.labels[label]
    found.passages = len(shown)
    return shown, directions


def add_training(found: Findings, train: Rows) -> None:
    """The labels of training, and the TF-IDF baseline."""
    train = train.with_targets(found.type.resized(train.targets))
    scored = found.scored.rows.with_targets(found.targets)
    found.train_targets = train.targets
    seen = _capped(train, 1)
    unseen = _capped(scored, 0.5)
    found.tfidf = tfidf(found.type, seen, unseen, found.task.metric)
    if found.tfidf and (len(seen) < len(train) or len(unseen) < len(scored)):
        part = f"{len(seen):,} of the " if len(seen) < len(train) else "all "
        found.tfidf_note = (
            f"To be quick, TF-IDF learnt from {part}{len(train):,} training rows,"
            f" and was scored on {len(unseen):,} rows. `tercet check` gives it more."
        )


def add_suspects(found: Findings, suspects: Suspects, pool: Rows, texts: bool) -> None:
    rows = pool.take(suspects.index[:SUSPECTS])
    task = found.task
    if texts:
        found.suspects = _examples(task.type, rows, suspects.suggested[:SUSPECTS], suspects.strength, _files(task))
    found.suspect_counts = len(suspects.index), len(pool)


def _examples(
    task_type: TaskType, rows: Rows, answers: np.ndarray, strengths: np.ndarray, files: list[str]
) -> list[Example]:
    given = task_type.label_texts(rows.targets)
    said = task_type.label_texts(task_type.rounded(answers))
    shown = [[text for text in row if text] for row in rows.inputs.rows()]
    return [
        Example(files[rows.sources[n]], int(rows.lines[n]), given[n], said[n], float(strengths[n]), plain(shown[n]))
        for n in range(len(rows))
    ]


def _files(task: Task) -> list[str]:
    return [Path(source.path).name if source.path else f"{source.role} table" for source in task.sources]


def _capped(rows: Rows, share: float) -> Rows:
    return rows.sampled(max(1, int(share * min(TFIDF_ROWS, len(rows) * TFIDF_BYTES / rows.inputs.nbytes))))
