"""When to answer: what the run's rule does on the rows, what each target would cost, and accuracy by share answered."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tercet.evaluation.rules import USUAL_TARGETS, Cost, costs
from tercet.metrics.abstention import tally
from tercet.reports.charts import Axis, Plot, Series
from tercet.reports.findings import Findings
from tercet.wording import listed


@dataclass
class Ruled:
    """What a rule does on some rows."""

    answered: int
    wrong: int  # of the answers
    left: int

    @property
    def share_answered(self) -> float:
        """Of all the rows."""
        return self.answered / (self.answered + self.left)

    @property
    def accuracy(self) -> float:
        """Of the answers, of which there must be some."""
        return (self.answered - self.wrong) / self.answered


def answering(found: Findings) -> dict[str, Any]:
    """The figures and the chart of the page's parts on answering, for a task that has classes or labels."""
    ruled = None
    if found.follows_rule:
        answered = ~found.scored.predictions.abstains
        ruled = Ruled(int(answered.sum()), int((answered & ~found.scored.right).sum()), int((~answered).sum()))
    return {"ruled": ruled, "proven_on": _proven_on(found), "costs": _costs(found), "plot": _plot(found, ruled)}


def _proven_on(found: Findings) -> str:
    """The name of the rule's own table. A page that is to be shared does not know it."""
    rule = found.task.rule
    if rule and rule.on_dev:
        return "the dev set"
    return listed(Path(file).name for file in rule.files) if rule else ""


def _costs(found: Findings) -> list[Cost]:
    if not found.held_out:
        return []
    targets = set(USUAL_TARGETS)
    if (rule := found.task.accuracy_rule) and rule.target:
        targets.add(rule.target)
    return costs(found.held_out, sorted(targets))


def _plot(found: Findings, ruled: Ruled | None) -> Plot:
    predictions = found.scored.predictions
    right = found.scored.right
    confidence = found.task.type.confidence(predictions.outputs)
    rule = found.task.accuracy_rule if ruled else None
    series = [_curve("by confidence", confidence, right, "muted" if rule and rule.weight else 0)]
    if rule and rule.weight:
        series.append(_curve("with novelty", rule.sureness(confidence, predictions.novelty), right, 0))
    if rule and rule.target:
        series.append(Series("target", [0, 100], [100 * rule.target] * 2, "guide", "muted"))
    if ruled and ruled.answered:
        series.append(Series("rule", [100 * ruled.share_answered], [100 * ruled.accuracy], "marked", 1))
    plot = Plot.of("% of rows answered, surest first", "% of answers right", series)
    plot.x = Axis.over(plot.x.title, np.array([0, 100]))
    return plot


def _curve(name: str, sureness: np.ndarray, right: np.ndarray, colour: int | str) -> Series:
    thresholds = np.unique(np.quantile(sureness, [0, 0.05, *np.arange(1, 10) / 10], method="lower"))
    answered, hits = tally(sureness, right, thresholds)
    return Series(name, 100 * answered / len(right), 100 * hits / answered, "marked", colour)
