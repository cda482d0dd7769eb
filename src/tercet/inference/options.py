"""The choices that a caller has in prediction. Every interface builds this one object, and so offers them all."""

from collections.abc import Sequence
from dataclasses import dataclass

from tercet.errors import TercetError
from tercet.runs.manifest import Task


@dataclass(frozen=True)
class PredictOptions:
    top_k: int | None = None  # also give so many of the likeliest labels
    min_confidence: float | None = None  # abstain on the rows that are less sure
    answer_all: bool = False  # answer even where the rule that `calibrate` stored abstains
    novelty: bool = False  # also give each row's novelty

    def check(self, tasks: Sequence[Task]) -> None:
        """Refuse values that are out of range, or that none of these tasks can use."""
        if self.top_k is not None and self.top_k < 1:
            raise TercetError(f"top_k must be at least 1, not {self.top_k}.")
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise TercetError(f"min_confidence is a probability, so it must be from 0 to 1, not {self.min_confidence}.")
        needs_classes = self.top_k or self.min_confidence is not None
        if needs_classes and not any(task.type.labels for task in tasks):
            raise TercetError("A score has no classes and no confidence. Leave out --top-k and --min-confidence.")

    def follows_rule(self, task: Task) -> bool:
        """Whether the task's rule may leave rows unanswered. Its classes' thresholds hold in any case."""
        return task.abstention_rule is not None and not self.answer_all

    def follows_tree(self, task: Task) -> bool:
        """Whether the task leaves the rows unanswered whose branch of a tree ends above it."""
        return task.below_leaves and not self.answer_all

    def may_abstain(self, task: Task) -> bool:
        """Whether some of the task's rows may get no answer."""
        is_unsure = self.follows_rule(task) or self.min_confidence is not None
        return bool(task.type.labels) and (is_unsure or self.follows_tree(task))

    def needs_novelty(self, task: Task) -> bool:
        rule_uses_it = task.rule is not None and task.rule.weight != 0
        return self.novelty or (self.follows_rule(task) and rule_uses_it)


AS_STORED = PredictOptions()
ANSWER_ALL = PredictOptions(answer_all=True)
