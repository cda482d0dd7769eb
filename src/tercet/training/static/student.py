"""One task's static student: from texts that the teacher has read to its arrays, its novelty and its gate."""

from dataclasses import dataclass, replace

import numpy as np

from tercet.console import note, warn
from tercet.data.identity import first_copies
from tercet.data.inputs import Inputs, sample
from tercet.data.task import TaskData
from tercet.data.word_cache import Pieces, WordCache
from tercet.inference.novelty import statistics_of, usual_novelty
from tercet.inference.predictor import Predictor
from tercet.inference.static import BUCKETS, Student, chunks, pair_buckets, unfamiliar_share
from tercet.metrics.gate import Gate, choose_gate, fewest_rows, margins
from tercet.metrics.novelty import FEWEST, novelty, saved_statistics
from tercet.runs.manifest import History
from tercet.runs.run import Arrays
from tercet.training.static.lesson import Lesson, learn
from tercet.training.static.vocabulary import piece_knowledge

# The most pairs of pieces that get a vector, the commonest first. More make a larger run.
MOST_PAIRS = 100_000
# A cascade keeps this share of the unlabelled texts from its student, and at most so many, to choose the gate on.
HELD_SHARE = 1 / 8
MOST_HELD = 2000


@dataclass
class Taught:
    """A task whose training rows carry the teacher's answers, and the teacher's vectors for those rows."""

    task: TaskData
    vectors: np.ndarray

    def take(self, rows: np.ndarray) -> "Taught":
        assert self.task.soft is not None
        return Taught(
            replace(self.task, train=self.task.train.take(rows), soft=self.task.soft[rows]), self.vectors[rows]
        )

    def parted(self) -> tuple["Taught", "Taught"]:
        """What a cascade's student learns, and the unlabelled texts that are held back from it."""
        unlabelled = self.task.only_taught
        held = unlabelled[sample(len(unlabelled), min(int(HELD_SHARE * len(unlabelled)), MOST_HELD))]
        return self.take(np.setdiff1d(np.arange(len(self.vectors)), held)), self.take(held)


class Learner:
    """Teaches a student, and then reads texts with it.

    Attributes:
        task: What the student learnt.
        arrays: Its weights, as a run saves them.
        history: A record of the teaching.
        statistics: Those for its novelty. There are none if the rows were too few.
    """

    history: History

    def __init__(self, teacher: Predictor, taught: Taught, seed: int, epochs: int | None, temperature: float) -> None:
        """The student's logits are made to need the `temperature`, so that it can share one with its teacher."""
        self.task = taught.task
        self.record = teacher.tasks[self.task.name]
        self.words = WordCache(teacher.tokenise)
        tokenizer = teacher.tokenise.tokenizer
        pieces = self._pieces(self.task.train.inputs)
        distinct = first_copies(self.task.train.fingerprints)
        counts = _texts_having(pieces.ids, pieces, distinct, max(tokenizer.get_vocab().values()) + 1)
        # What fewer texts have would teach little, and would tell that those very texts were learnt.
        familiar = counts >= FEWEST
        familiar[[piece for piece, added in tokenizer.get_added_tokens_decoder().items() if added.special]] = False
        familiar[self.words.marks] = False
        pair_counts = _texts_having(pair_buckets(pieces), pieces, distinct, BUCKETS + 1)[:BUCKETS]
        common = np.flatnonzero(pair_counts >= FEWEST)
        pairs = np.sort(common[np.argsort(-pair_counts[common], kind="stable")[:MOST_PAIRS]]).astype(np.int32)

        note(f"{self.task.name}: the teacher reads its vocabulary.")
        lesson = Lesson(self.task, pieces, taught.vectors, piece_knowledge(teacher, self.task.name, counts), pairs)
        self.arrays, self.history = learn(lesson, seed, epochs)
        self.arrays |= {"pairs": pairs, "familiar": familiar.astype(np.uint8)}
        self.arrays["out.weight"] *= temperature
        self.arrays["out.bias"] *= temperature
        self.student = Student(self.arrays)
        self.statistics = self._novelty_statistics()

    def _pieces(self, inputs: Inputs) -> Pieces:
        return Pieces.joined([self.words(chunk, self.record.tokenization) for chunk in chunks(inputs)])

    def read(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """The student's outputs and vectors for one row or more."""
        outputs, vectors = self.student.read(self._pieces(inputs), with_vectors=True)
        assert vectors is not None
        return outputs, vectors

    def _novelty_statistics(self) -> Arrays:
        def embed(inputs: Inputs) -> np.ndarray:
            return self.read(inputs)[1]

        axes = np.pad(self.arrays["out.weight"], ((0, 0), (0, 1)))  # no output grows with the unfamiliar pieces
        statistics = statistics_of(self.record, self.task.train, embed, axes)
        return statistics | usual_novelty(statistics, self.task.dev, embed)

    def signs(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """What a gate goes by, for some rows: the student's margins, its novelty, and the unfamiliar shares."""
        outputs, vectors = self.read(inputs)
        strangeness = novelty(saved_statistics(self.statistics), vectors) if self.statistics else None
        return margins(self.task.type, outputs), strangeness, unfamiliar_share(vectors)

    def gate(self, inputs: Inputs, answers: np.ndarray, target: float) -> Gate:
        """Choose the gate.

        Args:
            inputs: Texts that the student never learnt.
            answers: The teacher's for them, in the form of targets.
            target: The share of rows on which the cascade is to give the teacher's answer.

        Returns:
            The gate.
        """
        if len(inputs) < fewest_rows(target):
            warn(
                f"{self.task.name}: {len(inputs):,} held-out texts are too few to vouch for an agreement of"
                f" {target:.4g}, which takes {fewest_rows(target):,}. Give more texts with --unlabelled."
            )
        return choose_gate(*self.signs(inputs), self.agrees(inputs, answers), target)

    def agrees(self, inputs: Inputs, answers: np.ndarray) -> np.ndarray:
        """For each of these texts, whether the student gives it that answer."""
        same = self.task.type.decode(self.read(inputs)[0]) == answers
        return same.reshape(len(inputs), -1).all(axis=1)


def _texts_having(values: np.ndarray, pieces: Pieces, texts: np.ndarray, size: int) -> np.ndarray:
    """For each number below `size`, how many of these texts have it among `values`, which has one entry a piece."""
    chosen = np.zeros(len(pieces.truncated), bool)
    chosen[texts] = True
    keys = np.arange(len(chosen)).repeat(pieces.lengths) * size + values
    keys = np.sort(keys[chosen.repeat(pieces.lengths)])
    return np.bincount(keys[np.diff(keys, prepend=-1) > 0] % size, minlength=size)
