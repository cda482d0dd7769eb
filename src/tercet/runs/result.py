"""Scores beside their baselines: as an object, as JSON and as a table."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np
from rich import box
from rich.table import Table

from tercet.console import out, printable, verbose
from tercet.data.task_types import Retrieval
from tercet.data.task_types.multiclass import UNBALANCED
from tercet.metrics.baselines import bm25
from tercet.metrics.intervals import LEAST_GROUPS, score_interval
from tercet.metrics.scores import lower_is_better, outputs_for, per_class, score
from tercet.runs.manifest import Scores, Task
from tercet.wording import counted

# The most rows times outputs that get an interval. More is slow, because it scores them a hundred times over.
INTERVAL_CELLS = 5_000_000
# From this AUC on, a model that fails has learnt something, and it is the decision that needs mending.
RANKS_WELL = 0.7
# A class with fewer dev rows than this had few to learn from, too.
FEW_ROWS = 20


@dataclass
class TaskResult:
    """The scores of one task on some labelled rows.

    Attributes:
        rows: The number of rows that were scored.
        metric: The name of the main metric.
        metrics: Each metric's value, by its name.
        baseline: The scores of always answering the commonest class or the mean. For a search, those of BM25.
        constant: Whether every row got the same answer.
        interval: The two ends of the main metric's 95% interval over groups of rows. It is empty if the rows are too
            few for one that can be trusted, or too many to need one.
        per_class: Each class's rows, precision, recall and F1.
        train: The scores on a sample of the training rows.
        caveats: Sentences on what to bear in mind when reading the scores.
        ranks_by: What a search adds up to rank its answers. It is empty for other tasks.
        corpus_size: The number of texts that a search ranked for each query.
        rivals: The scores of further baselines, such as the `untuned` model or a search's `vectors` alone.
        unknown_labels: The number of rows of each label that the model lacks.
        rule: The share of the rows that the model's rule answers, and its accuracy on those.
        against: The difference from another model.
        remarks: `unknown_labels`, `rule` and `against` in words.
    """

    rows: int
    metric: str
    metrics: Scores
    baseline: Scores
    constant: bool
    interval: list[float] = field(default_factory=list)
    per_class: dict[str, Scores] = field(default_factory=dict, repr=False)
    train: Scores = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)
    ranks_by: str = ""
    corpus_size: int | None = None
    rivals: dict[str, Scores] = field(default_factory=dict)
    unknown_labels: dict[str, int] = field(default_factory=dict)
    rule: dict[str, Any] = field(default_factory=dict)
    against: dict[str, Any] = field(default_factory=dict, repr=False)
    remarks: list[str] = field(default_factory=list, repr=False)

    @classmethod
    def of(
        cls,
        task: Task,
        outputs: np.ndarray,
        targets: np.ndarray,
        baseline: Scores,
        groups: np.ndarray | None = None,
        decided: np.ndarray | None = None,
    ) -> "TaskResult":
        """Score a task's outputs. `groups` has a key for each row's group; by default each row is its own.

        `decided` is as for `scores.score`.
        """
        search = task.type if isinstance(task.type, Retrieval) else None
        ranking: dict[str, Any] = {"ranks_by": search.ranks_by, "corpus_size": task.corpus_size} if search else {}
        if not len(targets):  # an export has no rows, but it has their scores
            return cls(task.dev_rows, task.metric, task.scores, baseline, False, **ranking)
        cheap = len(targets) > 1 and outputs.size <= INTERVAL_CELLS
        measured = outputs_for(task.metric, outputs, decided)
        interval = list(score_interval(task.type, task.metric, measured, targets, groups) or ()) if cheap else []
        metrics = score(task.type, outputs, targets, decided)
        if search:
            return cls(len(targets), task.metric, metrics, bm25(outputs, targets), False, interval, **ranking)
        answers = task.type.decode(outputs)
        constant = len(targets) > 1 and bool((answers == answers[0]).all())
        if task.published:  # its score is not in the labels' unit, so an error would mean nothing
            metrics = _without_errors(metrics)
            baseline = _without_errors(baseline)
        classes = per_class(task.type, outputs if decided is None else decided, targets)
        return cls(len(targets), task.metric, metrics, baseline, constant, interval, classes)

    @classmethod
    def on_dev(cls, task: Task, rows: dict[str, np.ndarray]) -> "TaskResult":
        """Score the task's default decision on the dev rows, from what `Run.rows` gives of them."""
        saved = rows.get("groups"), rows.get("decided")
        return cls.of(task.under(None), rows["outputs"], rows["targets"], task.baseline, *saved)

    @property
    def lacks_interval(self) -> bool:
        """Whether the rows are too few for an interval."""
        scored_here = bool(self.per_class) or self.rows < LEAST_GROUPS
        cells = self.rows * max(1, len(self.per_class))
        return scored_here and not self.interval and 0 < cells <= INTERVAL_CELLS

    def present(self) -> list[str]:
        """The classes that the rows have."""
        return [label for label, scores in self.per_class.items() if scores["rows"]]

    def rare_class(self) -> str | None:
        """The class with the fewest rows, if they are too few to learn or score it, and few beside the others'."""
        rows = {label: self.per_class[label]["rows"] for label in self.present()}
        rarest = min(rows, key=rows.__getitem__, default=None)
        if rarest is None or rows[rarest] >= min(FEW_ROWS, max(rows.values()) / UNBALANCED):
            return None
        return rarest

    def worse_than_untuned(self) -> bool:
        before = self.rivals.get("untuned", {}).get(self.metric)
        after = self.metrics.get(self.metric)
        if before is None or after is None:
            return False
        return _is_better(self.metric, before, after)

    def beats_baseline(self) -> bool:
        # A correlation ignores scale, so for scores it is the error that must beat the mean's.
        names = [name for name in (self.metric, "mae") if name in self.metrics and name in self.baseline]
        return all(_is_better(name, self.metrics[name], self.baseline[name]) for name in names)


def _is_better(metric: str, value: float, other: float) -> bool:
    return value < other if lower_is_better(metric) else value > other


def _without_errors(scores: Scores) -> Scores:
    return {name: value for name, value in scores.items() if not lower_is_better(name)}


@dataclass
class Result:
    """The scores of a model.

    Attributes:
        tasks: Each task's scores, by its name.
        refit: Whether the scores are those of the model before it was refitted on these rows.
    """

    tasks: dict[str, TaskResult]
    refit: bool = False

    @property
    def overall(self) -> float | None:
        """The plain mean of the tasks' main metrics, unless one of them is an error."""
        if any(lower_is_better(task.metric) or task.metric not in task.metrics for task in self.tasks.values()):
            return None
        return float(np.mean([task.metrics[task.metric] for task in self.tasks.values()]))

    @property
    def metrics(self) -> Scores:
        """The metrics of the only task or, with several, each as `task/metric`."""
        prefix = "{}/" if len(self.tasks) > 1 else ""
        return {prefix.format(name) + key: v for name, task in self.tasks.items() for key, v in task.metrics.items()}

    def to_json(self) -> dict[str, Any]:
        """Give the scores as plain data.

        Returns:
            The dict that `tercet evaluate --json` prints.
        """
        tasks = {
            name: {k: v for k, v in vars(task).items() if v not in ({}, [], "", None) and k != "remarks"}
            for name, task in self.tasks.items()
        }
        return {"tasks": tasks, "overall": self.overall} | ({"refit": True} if self.refit else {})

    def _repr_html_(self) -> str:
        return result_html(self)

    def warnings(self) -> list[str]:
        found = []
        for name, task in self.tasks.items():
            remedy = "Check the labels, add rows or epochs, or lower learning_rate."
            if rare := task.rare_class():
                remedy = f"Label more rows of {rare!r}, which is rare."
            trivial = "the mean" if "mae" in task.metrics else "the majority class"
            if task.ranks_by:
                if task.metrics[task.metric] < task.baseline[task.metric]:
                    found.append(f"{name!r} finds fewer answers than BM25 alone. Check the columns, or add rows.")
                if task.worse_than_untuned():
                    found.append(f"{name!r} does worse than the untuned encoder. Lower learning_rate, or add rows.")
            elif len(task.per_class) > 1 and len(present := task.present()) == 1 and "accuracy" in task.metrics:
                found.append(
                    f"Every row that {name!r} was scored on is {present[0]!r}, so its scores say nothing of the other"
                    " classes. Add rows of those: a class of one or two is too small to hold any out."
                )
            elif (
                task.per_class
                and task.metrics.get("auc", 0) >= RANKS_WELL
                and (task.constant or not task.beats_baseline())
            ):
                found.append(
                    f"{name!r} ranks its rows well (AUC {task.metrics['auc']:.2f}), but its answers do no better than"
                    f" always giving {trivial}. Set a threshold: tercet calibrate RUN FILE --min-recall 0.8"
                    " --class NAME. More rows of the rare classes will help most."
                )
            elif task.constant:
                found.append(f"{name!r} gives every row the same prediction: no better than {trivial}. {remedy}")
            elif not task.beats_baseline():
                found.append(f"{name!r} does no better than the baseline of always answering {trivial}. {remedy}")
            elif task.worse_than_untuned():
                found.append(f"{name!r} scores lower than before training. Use that model as it is, or add rows.")
        return found

    def caveats(self) -> list[str]:
        return [line for task in self.tasks.values() for line in task.caveats + task.remarks]

    def grid(self) -> tuple[list[str], list[tuple[list[str], bool]]]:
        """The headings, and each row's cells with whether it holds a main score."""
        trained = any(task.train for task in self.tasks.values())
        rows = []
        baselines = list(dict.fromkeys(name for task in self.tasks.values() for name in task.rivals))
        searches = all(task.ranks_by for task in self.tasks.values())
        # A search's training score is that of the vectors alone, so it cannot be compared with its dev score.
        shows_train = trained and not searches
        for name, task in self.tasks.items():
            for place, metric in enumerate(sorted(task.metrics, key=lambda metric: metric != task.metric)):
                columns = [task.metrics, task.baseline, *(task.rivals.get(baseline, {}) for baseline in baselines)]
                if shows_train:
                    columns.append(task.train)
                values = [f"{scores[metric]:.3f}" if metric in scores else "" for scores in columns]
                start = ["", ""] if place else [name, f"{task.rows:,}"]
                interval = " to ".join(f"{end:.2f}" for end in task.interval if metric == task.metric)
                rows.append(([*start, metric, values[0], interval, *values[1:]], not place))
        if len(self.tasks) > 1 and self.overall is not None:
            rows.append((["overall", "", "plain mean", f"{self.overall:.3f}"], True))
        headings = ["task", "rows", "metric", "dev" if trained else "score", "95% interval"]
        headings.append("BM25" if searches else "baseline")
        headings += baselines
        if shows_train:
            headings.append("train")
        return headings, rows

    def table(self) -> Table:
        headings, rows = self.grid()
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=len(headings) > 7)  # to fit 80 columns
        for heading in headings:
            table.add_column(heading, justify="left" if heading in ("task", "metric") else "right")
        for cells, main in rows:
            table.add_row(*map(printable, cells), style="bold" if main else None)
        return table

    def show(self) -> None:
        """Print the table of scores, with any warnings, on standard output."""
        if any(task.rows for task in self.tasks.values()):
            out.print(self.table())
        for name, task in self.tasks.items():
            if task.ranks_by:
                line = f"{name!r} ranks by {task.ranks_by}."
                if task.corpus_size:
                    line += f" Each query was looked up among {counted(task.corpus_size, 'text')}."
                if task.rivals:
                    line += " The dev rows chose those weights, so their score is slightly optimistic."
                out.print(printable(line))
            if task.lacks_interval:
                what = "rows of some classes" if task.per_class else "rows"
                out.print(printable(f"{name!r} has too few {what} for a 95% interval of {task.metric}."))
        for caveat in self.caveats():
            out.print(printable(caveat))
        if self.refit:
            out.print(
                "These are the scores before refitting. The saved model was then trained on the dev rows too,"
                " so only a new table can score it."
            )

    def show_classes(self, most: int = 12) -> None:
        """Each class's scores, or the weakest where there are many."""
        for name, task in self.tasks.items():
            classes = [(label, scores) for label, scores in task.per_class.items() if scores["rows"]]
            heading = f"{name}: class"
            if len(classes) > most and not verbose():
                heading = f"{name}: weakest {most} of {len(classes)}"
                classes = sorted(classes, key=lambda pair: pair[1]["f1"])[:most]
            table = Table(printable(heading), box=box.SIMPLE_HEAD, pad_edge=False)
            for column in ("rows", "precision", "recall", "f1"):
                table.add_column(column, justify="right")
            for label, scores in classes:
                values = [f"{scores[key]:.3f}" for key in ("precision", "recall", "f1")]
                table.add_row(printable(label), f"{scores['rows']:,.0f}", *values)
            if classes:
                out.print(table)


def result_html(result: Result) -> str:
    """A plain table, which takes the notebook's own style."""
    headings, rows = result.grid()
    body = "".join(_row(cells, bold=main) for cells, main in rows)
    remarks = result.warnings() + result.caveats()
    if result.refit:
        remarks.append("These are the scores before refitting on the dev rows.")
    table = f"<table><thead>{_row(headings, 'th')}</thead><tbody>{body}</tbody></table>"
    # The classes stop notebooks from reading `$` as maths.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{"".join(f"<p>{escape(r)}</p>" for r in remarks)}</div>'


def _row(cells: list[str], tag: str = "td", bold: bool = False) -> str:
    style = ' style="font-weight:bold"' if bold else ""
    return f"<tr{style}>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
