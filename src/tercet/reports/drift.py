"""How a table of unlabelled texts differs from what was usual at training, and the new topics in it."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tercet.data.input_spec import InputSpec
from tercet.data.inputs import Inputs, sample
from tercet.data.labelled import Labelled
from tercet.data.readers import reader_for
from tercet.inference.options import PredictOptions
from tercet.inference.predictor import Predictor
from tercet.neighbours.nearest import unit
from tercet.neighbours.words import WORD
from tercet.reports.charts import Plot, Series
from tercet.runs.manifest import Task
from tercet.tables import Table
from tercet.wording import listed, shortened

# A text is novel if its novelty is above this quantile of the dev rows. More counts fewer texts as novel.
USUAL = 0.95
# A change must be beyond chance, and large enough to matter: on enough rows, everything is beyond chance.
# The p-value below which a change is beyond chance. Less reports fewer changes.
CHANCE = 0.01
# The least gap between two distributions that matters. More reports fewer changes.
LEAST_SHIFT = 0.1
# The least factor by which a share must change. More reports fewer changes.
LEAST_RATIO = 1.5
# The most rows that are measured. More take longer.
MEASURED_ROWS = 10_000
# The most novel rows that are clustered. The time grows with the square of it.
GROUPED_ROWS = 2000
# The most groups, examples and words of a group, and classes that are shown. More make the page longer.
GROUPS = 10
EXAMPLES = 3
WORDS = 5
CLASSES = 12
# The fewest texts that make a group. Less shows more small groups.
LEAST_GROUP = 5
# A refit makes the model surer than the dev rows say, so only a fall counts.
WORRYING = {"confidence": [-1], "novelty": [1]}  # the directions that count
# A group's texts lie apart by at most this share of the table's usual distance. More makes larger, looser groups.
TIGHT = 0.5


@dataclass
class Shift:
    """A number for each text, at training and now."""

    name: str
    usual: np.ndarray
    now: np.ndarray

    def __post_init__(self) -> None:
        from scipy.special import smirnov  # importing scipy.stats would take longer than a small report

        # The Kolmogorov-Smirnov test: the widest gap between the shares of the two that lie below a value.
        sides = (self.usual, self.now)
        values = np.concatenate([self.usual, self.now])
        usual, now = (np.searchsorted(np.sort(side), values, "right") / len(side) for side in sides)
        gaps = [(sign * (usual - now)).max() for sign in WORRYING.get(self.name, [-1, 1])]
        chance = len(gaps) * smirnov(max(1, round(len(self.usual) * len(self.now) / len(values))), max(gaps))
        self.moved = bool(chance < CHANCE and max(gaps) >= LEAST_SHIFT)
        self.medians = float(np.median(self.usual)), float(np.median(self.now))

    @property
    def plot(self) -> Plot:
        shares = np.linspace(0.01, 0.99, 50)
        parts = ("dev rows", self.usual, "muted"), ("this table", self.now, 0)
        series = [Series(name, np.quantile(values, shares), 100 * shares, "line", c) for name, values, c in parts]
        return Plot.of(self.name, "% of texts below", series)


@dataclass
class Drift:
    task: Task
    table: str
    rows: int  # that were measured
    total: int
    shifts: list[Shift] = field(default_factory=list)
    classes: list[dict[str, Any]] = field(default_factory=list)  # the largest changes first
    share_novel: float | None = None
    share_answered: float | None = None
    groups: list[dict[str, Any]] | None = None  # None where they were not sought
    notes: list[str] = field(default_factory=list)

    @property
    def moved(self) -> list[str]:
        classes = ["classes"] if any(entry["moved"] for entry in self.classes) else []
        return classes + [shift.name for shift in self.shifts if shift.moved]

    @property
    def has_texts(self) -> bool:
        return any("examples" in group for group in self.groups or [])

    @property
    def summary(self) -> str:
        moved = f"moved since training: {listed(self.moved)}" if self.moved else "nothing has clearly moved"
        if not self.shifts and not self.classes:
            moved = "nothing to compare with"
        novel = "" if self.share_novel is None else f" {self.share_novel:.1%} of the texts are novel; 5% is usual."
        return f"{self.task.name}: {moved}.{novel}"

    def to_json(self) -> dict[str, Any]:
        medians = {shift.name: {"usual": shift.medians[0], "now": shift.medians[1]} for shift in self.shifts}
        plain = ("rows", "moved", "share_novel", "share_answered", "classes", "groups")
        return {key: getattr(self, key) for key in plain} | {"medians": medians}


def lacks_labels(table: Table, task: Task, given: list[str]) -> bool:
    """Whether the table can be measured only for drift. A published model knows of nothing to drift from."""
    if task.published:
        return False
    return reader_for(task.type).lacks_labels(table, task.type, task.input_spec, task.label, given)


def drift_of(predictor: Predictor, task: Task, table: Table, spec: InputSpec, quote: bool) -> Drift:
    """Without `quote`, it holds none of the table's words."""
    inputs = Labelled([table], [spec]).inputs
    chosen = sample(len(inputs), MEASURED_ROWS)
    drift = Drift(task, Path(table.name).name, len(chosen), len(inputs))
    with predictor.counting_truncated():
        _measure(predictor, drift, inputs.take(chosen), quote)
    return drift


def _measure(predictor: Predictor, drift: Drift, inputs: Inputs, quote: bool) -> None:
    task = drift.task
    usual = predictor.run.novelty_statistics.get(task.name, {})
    predictions = predictor.predict([task.name], inputs, PredictOptions(novelty=True), paced=True)[task.name]
    answers = task.type.decode(predictions.outputs)
    now = {"usual_novelty": predictions.novelty} | task.type.usual_answers(answers, predictions.outputs)
    for name in ("novelty", "confidence", "score"):
        values = now.get(f"usual_{name}")
        before = usual.get(f"usual_{name}", np.empty(0))
        if values is not None and len(before):
            drift.shifts.append(Shift(name, before, values))
    if "usual_shares" in usual:
        drift.classes = _classes(task, usual["usual_shares"], task.type.counts(answers), drift.rows)
    if task.rule:
        drift.share_answered = float(1 - predictions.abstains.mean())
    if predictions.novelty is None:
        drift.notes.append("The model has no record of its training texts, so there is nothing to compare these with.")
        return
    if "usual_novelty" in usual:
        novel = predictions.novelty > np.quantile(usual["usual_novelty"], USUAL)
        drift.share_novel = float(novel.mean())
        # A few percent of new topics leave the bulk where it was.
        risen = _moved(novel.sum(), drift.rows, np.array([1 - USUAL]), len(usual["usual_novelty"]))[0]
        drift.shifts[0].moved |= bool(risen and drift.share_novel > 1 - USUAL)
    else:
        novel = predictions.novelty > np.quantile(predictions.novelty, 0.8)
        drift.notes.append("No rows were held out to say what novelty is usual, so the most novel fifth is grouped.")
    drift.groups = _groups(predictor, task, inputs, predictions.outputs, np.flatnonzero(novel)[:GROUPED_ROWS], quote)


def _moved(counts: np.ndarray, rows: int, shares: np.ndarray, earlier_rows: int) -> np.ndarray:
    """For each share, whether the count here departs from it."""
    from scipy.special import bdtr

    now = counts / rows
    # Of all the rows counted, here and earlier, chance would put this share here.
    both = (counts + np.round(shares * earlier_rows)).astype(int)
    here = rows / (rows + earlier_rows)
    chance = 2 * np.minimum(bdtr(counts, both, here), bdtr(both - counts, both, 1 - here))
    return (chance < CHANCE / len(shares)) & (np.maximum(now, shares) >= LEAST_RATIO * np.minimum(now, shares))


def _classes(task: Task, shares: np.ndarray, counts: np.ndarray, rows: int) -> list[dict[str, Any]]:
    now = counts / rows
    moved = _moved(counts, rows, shares, task.train_rows)
    return [
        {"label": task.type.labels[c], "usual": float(shares[c]), "now": float(now[c]), "moved": bool(moved[c])}
        for c in np.lexsort((-np.abs(now - shares), ~moved))[:CLASSES]
    ]


def _groups(
    predictor: Predictor, task: Task, inputs: Inputs, outputs: np.ndarray, novel: np.ndarray, quote: bool
) -> list[dict[str, Any]]:
    """Novel texts that are near each other, the largest group first."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(novel) < LEAST_GROUP:
        return []
    vectors = unit(predictor.row_vectors(task.name, inputs.take(novel)))
    distances = squareform((1 - vectors @ vectors.T).clip(0), checks=False)
    usual = 1 - np.square(predictor.run.novelty_statistics[task.name]["mean"]).sum()  # between two texts of training
    numbers = fcluster(linkage(distances, "average"), TIGHT * usual, "distance")
    lines = [" / ".join(row) for row in inputs.rows()]
    words = [set(re.findall(WORD, line.lower())) for line in lines] if quote else []
    everywhere = Counter(word for own in words for word in own)
    groups = []
    for number, size in Counter(numbers.tolist()).most_common(GROUPS):
        if size < LEAST_GROUP:
            break
        own = vectors[numbers == number]
        rows = novel[numbers == number][np.argsort(-own @ own.mean(axis=0), kind="stable")]
        group: dict[str, Any] = {"rows": size}
        counts = task.type.counts(task.type.decode(outputs[rows]))
        if counts.any():
            group["taken_for"] = task.type.labels[counts.argmax()]
        if quote:
            here = Counter(word for row in rows for word in sorted(words[row]))
            # Common here, and rare elsewhere.
            telling = sorted(here, key=lambda word: -(here[word] ** 2) / everywhere[word])
            examples = list(dict.fromkeys(shortened(lines[row], 300) for row in rows))
            group |= {"words": list(map(shortened, telling[:WORDS])), "examples": examples[:EXAMPLES]}
        groups.append(group)
    return groups
