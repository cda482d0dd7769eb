"""Accuracy against the share of rows answered, and where the run's rule stands on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.evaluation.scored import Scored
from tercet.metrics.abstention import tally
from tercet.metrics.intervals import wilson
from tercet.metrics.rule import Rule
from tercet.reports.charts import Axis, Plot, Series

THRESHOLDS = (0.0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass
class Answers:
    """Of every row, with those that are out of scope."""

    confidence: np.ndarray
    right: np.ndarray
    sureness: np.ndarray | None = None  # the rule's, if the saved model answered these rows

    @classmethod
    def of(cls, scored: Scored) -> "Answers | None":
        if not scored.task.type.labels:
            return None
        rule = scored.task.accuracy_rule
        confidence = scored.task.type.confidence(scored.predictions.outputs)
        return cls(confidence, scored.right, rule.sureness(confidence, scored.predictions.novelty) if rule else None)


@dataclass
class Cut:
    name: str
    rows: int
    share: float
    accuracy: float

    @property
    def interval(self) -> tuple[float, float]:
        return wilson(self.accuracy, self.rows)


def answering(answers: Answers, rule: Rule | None) -> dict[str, Any]:
    by_confidence = _curve("confidence", answers.confidence, answers.right, 0 if answers.sureness is None else "muted")
    series = [by_confidence]
    marks = []
    ruled = None
    if rule and answers.sureness is not None:
        by_rule = _curve("with novelty" if rule.weight else "confidence", answers.sureness, answers.right, 0)
        series = [by_confidence, by_rule] if rule.weight else [by_rule]
        by_confidence.spread = None
        ruled = next(iter(_cuts(answers.sureness, answers.right, {"The rule": rule.threshold})), None)
    elif rule:
        rows = round(rule.share_answered * rule.rows)
        ruled = Cut("The rule, on its own rows", rows, rule.share_answered, rule.accuracy)
    if rule and ruled:
        series.append(Series("target", [0, 100], [100 * rule.target] * 2, "guide", "muted"))
        series.append(_series("rule", [ruled], 1))
        marks = [(100 * ruled.share, "rule")]
    plot = Plot.of("% of rows answered, surest first", "% right", series)
    plot.x = Axis.over(plot.x.title, np.array([0, 100]))
    plot.marks = marks
    named = {f"≥ {threshold:g}" if threshold else "any": threshold for threshold in THRESHOLDS}
    return {"plot": plot, "cuts": _cuts(answers.confidence, answers.right, named), "rule": rule, "ruled": ruled}


def _cuts(sureness: np.ndarray, right: np.ndarray, thresholds: dict[str, float]) -> list[Cut]:
    """Each of the rising thresholds that keeps some rows, and fewer than the one before."""
    cuts: dict[int, Cut] = {}
    for name, rows, hits in zip(thresholds, *tally(sureness, right, np.array([*thresholds.values()])), strict=True):
        if rows:
            cuts.setdefault(rows, Cut(name, int(rows), rows / len(right), hits / rows))
    return list(cuts.values())


def _curve(name: str, sureness: np.ndarray, right: np.ndarray, colour: int | str) -> Series:
    thresholds = np.quantile(sureness, [0, 0.05, *np.arange(1, 10) / 10], method="lower")
    return _series(name, _cuts(sureness, right, {str(place): value for place, value in enumerate(thresholds)}), colour)


def _series(name: str, cuts: list[Cut], colour: int | str) -> Series:
    spread = [tuple(100 * end for end in cut.interval) for cut in cuts]
    return Series(name, [100 * c.share for c in cuts], [100 * c.accuracy for c in cuts], "marked", colour, spread)
