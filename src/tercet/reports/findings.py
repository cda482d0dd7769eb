"""What a run's page is drawn from."""

from dataclasses import dataclass, field

import numpy as np

from tercet.runs.manifest import Scores, Task

Pieces = list[tuple[str, float]]  # a text in parts, each with how far it pushed towards the mistake, from -1 to 1


@dataclass
class Example:
    """One row that the model disagrees with."""

    file: str
    line: int
    given: list[str]
    answer: list[str]
    strength: float
    texts: list[Pieces] = field(default_factory=list)  # none in a page without texts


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
    outputs: np.ndarray
    targets: np.ndarray
    baseline: Scores
    fitted: bool = True  # these rows chose the best epoch and the temperature
    wrong: int = 0
    mistakes: list[Example] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    tfidf: Scores = field(default_factory=dict)
    tfidf_note: str = ""
    train_targets: np.ndarray | None = None
    measures: Measures | None = None
    explained: int = 0  # the first so many mistakes have weights on their words
    suspects: list[Example] = field(default_factory=list)
    suspect_counts: tuple[int, int] | None = None  # the suspects in all, and the rows checked

    @property
    def has_texts(self) -> bool:
        return any(example.texts for example in self.mistakes + self.suspects)
