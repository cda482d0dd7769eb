"""What every task type does, so that no other code need ask which one it has.

A *target* is a row's label as an array: a class's number, a 0/1 vector, or a score in the user's unit. An *output* is
what a model gives for a row: float32 [rows, size], which holds logits or the score in the user's unit.
"""

import copy
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from tercet.errors import TercetError
from tercet.recipe.heads import Output
from tercet.schema.cells import Cells
from tercet.schema.labels import Targets
from tercet.schema.votes import Voting
from tercet.tables.column import Column

NO_CLASSES = "This task predicts a score, so it has no probabilities."


class TaskType:
    """Subclasses are dataclasses, and a run stores their fields."""

    name: ClassVar[str]
    losses: ClassVar[tuple[str, ...]]  # those that fit it; the first is the default
    activation: ClassVar[str]  # from outputs to `scores`
    problem_type: ClassVar[str]  # transformers' name for it
    noun: ClassVar[str]  # what its answers are called, in the plural
    target_noun: ClassVar[str]  # what a cell of its label column must hold
    trivial: ClassVar[str]  # what the trivial baseline always answers
    # Within a band of rows, a correlation or a mean over classes measures the band's own spread more than the model.
    band_metric: ClassVar[str]
    severity_name: ClassVar[str]  # what the report calls `severity`
    alternative: ClassVar[str]  # the type that a user may have meant instead, where this one was inferred
    voting: ClassVar[Voting] = Voting.ONE_WINS  # what it makes of several votes on one text
    needs_rows: ClassVar[str] = ""  # why a class's name cannot stand in for its rows, if it cannot
    exclusive: ClassVar[bool] = False  # whether giving a row one label keeps it from the others

    labels: list[str]  # empty where the answer is a number
    temperature: float
    value_type: str  # of the labels, in a typed source: "str", "int", "float" or "bool"
    voted: bool = False  # whether its label column is read as votes, as `COL:votes` asks

    # What it is

    @property
    def size(self) -> int:
        """The number of outputs for each row."""
        raise NotImplementedError

    @property
    def answer(self) -> str:
        """What it gives for a row, in words."""
        raise NotImplementedError

    @property
    def summary(self) -> str:
        """The type and its classes or range, in words."""
        raise NotImplementedError

    @property
    def on_baseline(self) -> str:
        """What a model card says of the baseline."""
        return f"The baseline always answers the {self.trivial}."

    def usage(self, pairs: bool, keywords: str) -> str:
        """A model card's line of Python that uses `model`. `keywords` end the call."""
        example = '("A text.", "Another text.")' if pairs else '"A text."'
        return f"model.predict([{example}]{keywords})"

    @property
    def unit(self) -> float:
        """The size of a large difference between two `scores`."""
        return 1.0

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The range that answers are held to, if there is one."""
        return None

    @property
    def score_range(self) -> tuple[float, float] | None:
        """The range of the scores that it was trained on, if it has one."""
        return None

    @property
    def fits_cosine(self) -> bool:
        """Whether one number can tell its answers apart."""
        return True

    @property
    def has_thresholds(self) -> bool:
        """Whether its answers go by thresholds that the dev rows chose."""
        return False

    @property
    def offsets(self) -> np.ndarray:
        """What to add to the scaled outputs, for a library that always answers with the highest one."""
        return np.zeros(self.size, np.float32)

    @property
    def shifts(self) -> np.ndarray:
        """What its thresholds amount to, in the outputs' unit: with these added, outputs need no thresholds."""
        return self.offsets * self.temperature

    @property
    def typed_labels(self) -> list[Any]:
        """The labels as the training table had them, such as integers."""
        return []

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, **copy.deepcopy(vars(self))}

    def hub_config(self) -> dict[str, Any]:
        """What a caller needs in `config.json` to decode the outputs without Tercet."""
        return {}

    # Reading a label column

    @classmethod
    def from_cells(cls, cells: Cells, asked: bool, value_type: type | None, where: str) -> Self:
        """The type with a column's labels. Unless the user `asked` for it, marks for "no label" are left out."""
        raise NotImplementedError

    def encode(self, cells: Cells) -> Targets:
        """The target of each cell."""
        raise NotImplementedError

    def ambiguous_number(self, cells: Cells) -> str | None:
        """A cell that could be read as two different targets, if there is one."""
        return None

    def label_warnings(self, spec: str, cells: Cells) -> list[str]:
        """Warnings on labels that were merged, and on those that may stand for no label."""
        return []

    def refuse_unlearnable(self, targets: np.ndarray, where: str) -> None:
        """Raise an error if nothing could be learnt from these targets."""

    def fitted(self, targets: np.ndarray) -> Self:
        """The type as training starts with it on these targets, with nothing that dev rows chose."""
        return self

    def continuing(self, earlier: Self) -> Self:
        """The type with what it takes over from the same task of an earlier run."""
        return self

    def describe_targets(self, targets: np.ndarray) -> dict[str, Any]:
        """The figures that `check` gives of the targets, beyond each class's rows."""
        return {}

    # Splitting rows

    def strata(self, targets: np.ndarray, bands: int) -> np.ndarray:
        """A small number for each row, which is the same for rows of like targets. Scores fall in so many bands."""
        raise NotImplementedError

    def whole_groups(self, groups: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The rows' groups, joined wherever rows of several are scored as one."""
        return groups

    def must_train(self, targets: Targets) -> Iterator[np.ndarray]:
        """Numberings of the rows. Every number but -1 has to keep a row in training."""
        yield np.where(targets.labelled, 0, -1)

    def conflicts(self, spread: np.ndarray) -> np.ndarray:
        """Whether copies of one text disagree, given how far apart their targets lie."""
        return spread > 0

    # Training

    @property
    def takes_one_logit(self) -> bool:
        """Whether a head with the one logit z can stand for the two outputs (0, z)."""
        return False

    def loss_problem(self, loss: str) -> str | None:
        """Why it cannot be trained with the loss of that name, if it cannot."""
        if loss not in self.losses:
            return f"the loss {loss!r} does not fit {self.name}. Choose from: {', '.join(self.losses)}."
        return None

    def head_output(self, single_logit: bool, scaled: bool, sigmoid: bool) -> Output:
        """How a head's last layer becomes the outputs. The arguments are the task's settings."""
        return Output(single_logit=single_logit)

    def soft_targets(self, targets: np.ndarray) -> np.ndarray:
        """Targets in the form of a teacher's answers."""
        return targets.astype(np.float32)

    def judged(self, targets: np.ndarray, label: int) -> np.ndarray:
        """Which rows say whether they have the label with this number."""
        return np.ones(len(targets), bool)

    def completed(self, targets: np.ndarray, guesses: np.ndarray | float | None = None) -> np.ndarray:
        """Targets, plain or soft, with the `guesses` wherever nobody judged. By default those are the labels' means."""
        return targets

    def compared(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The answers and the targets as they are scored. What nobody judged is absent from both."""
        return self.decode(outputs), targets

    def teacher_answers(self, outputs: np.ndarray) -> np.ndarray:
        """A teacher's outputs as the soft targets that a student learns."""
        raise NotImplementedError

    def unbalanced(self, targets: np.ndarray) -> bool:
        """Whether some classes are so much rarer than others that accuracy would hide them."""
        return False

    def with_thresholds(self, outputs: np.ndarray, targets: np.ndarray, metric: str) -> Self:
        """The type with the decision thresholds that serve this metric, going by these dev rows, if it has any."""
        return self

    def with_promises(self, thresholds: dict[str, float]) -> Self:
        """The type that gives these labels by a rule's thresholds, and the others by its default decision."""
        return self

    def trivial_answer(self, train_targets: np.ndarray) -> np.ndarray | None:
        """The one row of outputs that does best if it is given for every text, if there is such a thing."""
        return None

    # Decoding outputs

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        """The outputs as users read them: probabilities, or the score."""
        raise NotImplementedError

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """The answers, in the form of targets."""
        raise NotImplementedError

    def present(self, decoded: np.ndarray) -> list[Any]:
        """The answers as Python users get them."""
        raise NotImplementedError

    def column(self, decoded: np.ndarray) -> Column:
        """The answers as a table's column."""
        raise NotImplementedError

    def further_columns(self, outputs: np.ndarray, top_k: int, with_confidence: bool) -> dict[str, Column]:
        """The columns that follow the answers in a table, by the ends of their names."""
        return {}

    def label_texts(self, targets: np.ndarray) -> list[list[str]]:
        """Each row's labels, or its score, as words for a page."""
        raise NotImplementedError

    def rounded(self, decoded: np.ndarray) -> np.ndarray:
        """The answers with no more digits than mean something."""
        return decoded

    def ranked(self, outputs: np.ndarray) -> np.ndarray:
        """For each row, the places of its outputs from the best to the worst. One class is led by the answer."""
        return np.argsort(-outputs, axis=1, kind="stable")

    def chosen(self, outputs: np.ndarray) -> np.ndarray | None:
        """Whether each label is in each row's answer, where thresholds decide and so the scores do not show it."""
        return None

    def severity(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """For each row, 0 if it is right, and otherwise how bad the mistake is."""
        raise NotImplementedError

    def match_strength(self, outputs: np.ndarray, column: int) -> np.ndarray:
        """A number that rises with one of `scores`' columns. Unlike probabilities, these do not tie near 1."""
        return outputs[:, column] / self.temperature

    def usual_answers(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        """What drift compares of the answers on some rows. It tells nothing of any one row's place or label."""
        return {}

    # Classes. A caller checks that there are `labels` before it uses what raises an error here.

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        raise TercetError(NO_CLASSES)

    def confidence(self, outputs: np.ndarray) -> np.ndarray:
        """How sure the model is of each row's answer, from 0 to 1."""
        raise TercetError(NO_CLASSES)

    def doubt(self, outputs: np.ndarray) -> np.ndarray:
        """Higher for a row that lies nearer to getting another answer."""
        raise TercetError(NO_CLASSES)

    def reaches_promised(self, outputs: np.ndarray) -> np.ndarray:
        """Which rows reach the threshold of a label that a rule makes a promise for."""
        raise TercetError(NO_CLASSES)

    def has(self, targets: np.ndarray, label: Any) -> np.ndarray:
        """Which rows have that label; or, given a label for each row, which have their own."""
        raise TercetError(NO_CLASSES)

    def hits(self, decoded: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """For each label, the number of rows that have it and were given it."""
        raise TercetError(NO_CLASSES)

    def confusions(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Rows counted by [the label that they have, the label that they were given in its place]."""
        raise TercetError(NO_CLASSES)

    def counts(self, targets: np.ndarray) -> np.ndarray:
        """The number of rows of each label."""
        return np.empty(0, np.int64)

    def with_labels(self, labels: list[str], value_type: str = "str") -> Self:
        """The type with these labels in place of its own. It keeps what it knows of as many first places."""
        raise TercetError(NO_CLASSES)

    def with_temperature(self, temperature: float) -> Self:
        return self

    def resized(self, targets: np.ndarray) -> np.ndarray:
        """Targets of the same task with more labels or fewer, for this type's own. The last labels come or go."""
        return targets

    def out_of_scope(self, targets: np.ndarray) -> np.ndarray:
        """Which rows have a label that is numbered after this type's own."""
        return np.zeros(len(targets), bool)

    def pooled_beyond(self, targets: np.ndarray) -> np.ndarray:
        """Targets in which all the labels after this type's own have become one."""
        return targets

    def renumbered(self, targets: np.ndarray, places: list[int]) -> np.ndarray:
        """Targets with each label moved to its place in another order."""
        return targets

    def same_targets(self, one: np.ndarray, other: np.ndarray) -> bool:
        """Whether two models read the same labels in a table, however each of them numbers its classes."""
        sums = [targets.reshape(len(targets), -1).sum(axis=1) for targets in (one, other)]
        return np.array_equal(*sums)


class Scalar(TaskType):
    """What the types share whose answer for a row is one number."""

    activation = "none"
    problem_type = "regression"
    noun = "scores"
    target_noun = "a number"
    severity_name = "error"
    labels: list[str] = []
    temperature = 1.0
    value_type = "str"

    @property
    def size(self) -> int:
        return 1

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.astype(np.float64).clip(*self.bounds) if self.bounds else outputs

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return self.scores(outputs[:, 0]).astype(outputs.dtype)

    def present(self, decoded: np.ndarray) -> list[Any]:
        return self.scores(decoded).tolist()

    def column(self, decoded: np.ndarray) -> Column:
        return Column.of_numbers(decoded)

    def label_texts(self, targets: np.ndarray) -> list[list[str]]:
        return [[np.format_float_positional(score, trim="-")] for score in targets.astype(np.float32)]
