"""The gate of a cascade: which rows its student passes on to the teacher. Choosing it takes no labels."""

import numpy as np
from pydantic import BaseModel

from tercet.data.task_types import TaskType

# The share of ordinary texts that may be passed on for their novelty, and as many again for their unfamiliar pieces.
STRANGE_SHARE = 0.01
# A text with more than this share of unfamiliar pieces is always passed on, as one in another script is.
MOST_UNFAMILIAR = 0.5
# The limits are rounded to so many decimals, so that none is the very value of a text.
DECIMALS = 2


class Gate(BaseModel):
    """The student answers a row that is within all three limits."""

    least_margin: float
    most_novelty: float | None  # None if the student has no statistics for novelty
    most_unfamiliar: float
    target: float  # the share of rows on which the cascade was asked to agree with its teacher
    rows: int = 0  # the texts that chose the limits, none of which the student had learnt
    passed_on: float = 0.0  # the share of those that the teacher reads
    agreement: float = 1.0  # the share of those that get the teacher's answer

    def passes_on(self, margins: np.ndarray, novelty: np.ndarray | None, unfamiliar: np.ndarray) -> np.ndarray:
        """Which rows the teacher reads, given the student's `margins`, its `novelty` and the `unfamiliar` shares."""
        passed = (margins < self.least_margin) | (unfamiliar > self.most_unfamiliar)
        if novelty is not None and self.most_novelty is not None:
            passed |= novelty > self.most_novelty
        return passed

    def record(self, passed: np.ndarray, agrees: np.ndarray) -> None:
        """Note how the held-out texts fared: which were `passed` on, and on which the student `agrees` anyway."""
        self.passed_on = float(passed.mean())
        self.agreement = float((agrees | passed).mean())


def margins(task_type: TaskType, outputs: np.ndarray) -> np.ndarray:
    """Measure how far each row is from getting another answer.

    Args:
        task_type: One with classes or labels, and without a rule's thresholds, which must not move the gate.
        outputs: The student's.

    Returns:
        In logits, the lead of the best class over the next; or how near the nearest label lies to its threshold.
    """
    shifted = outputs + task_type.shifts.astype(np.float32)
    if not task_type.exclusive:
        return np.abs(shifted).min(axis=1)
    second, first = np.partition(shifted, -2, axis=1)[:, -2:].T
    return first - second


def choose_gate(
    margins: np.ndarray, novelty: np.ndarray | None, unfamiliar: np.ndarray, agrees: np.ndarray, target: float
) -> Gate:
    """Find the gate that passes on the fewest rows, while the cascade is expected to meet its target on new ones.

    Args:
        margins: The student's, on texts that it never learnt.
        novelty: Its novelty of those texts, if it has any.
        unfamiliar: Their shares of unfamiliar pieces.
        agrees: Whether the student gives each the teacher's answer.
        target: The share of rows on which the cascade is to give the teacher's answer.

    Returns:
        The gate, with what it did on these texts.
    """
    gate = Gate(
        least_margin=0,
        most_novelty=None if novelty is None else _above(np.quantile(novelty, 1 - STRANGE_SHARE)),
        most_unfamiliar=min(_above(np.quantile(unfamiliar, 1 - STRANGE_SHARE)), MOST_UNFAMILIAR),
        target=target,
        rows=len(agrees),
    )
    # A new text ranks anywhere among these with equal chance, so it counts as one more disagreement.
    allowed = max(0, int((1 - target) * (len(agrees) + 1) + 1e-9) - 1)
    differing = margins[~agrees & ~gate.passes_on(margins, novelty, unfamiliar)]
    if len(differing) > allowed:
        gate.least_margin = _above(np.sort(differing)[::-1][allowed])
    gate.record(gate.passes_on(margins, novelty, unfamiliar), agrees)
    return gate


def fewest_rows(target: float) -> int:
    """How many texts it takes to expect the `target`, even if the student agrees with its teacher on them all."""
    return int(np.ceil(1 / (1 - target) - 1e-9)) - 1


def _above(value: float) -> float:
    """A round number just above the value. It lies between two steps, so that no share of a few pieces ties with it."""
    step = 10.0**-DECIMALS
    return round(float(np.floor(value / step + 0.5) + 0.7) * step, DECIMALS + 1)
