"""The one predictor: inputs to outputs or vectors, from whatever members a run has. It never imports torch."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from threadpoolctl import ThreadpoolController
from tokenizers import Tokenizer

from tercet.console import warn
from tercet.data.inputs import Inputs, Texts
from tercet.data.tokens import Tokenise
from tercet.errors import TercetError
from tercet.inference.cascade import in_turn
from tercet.inference.encoders import Encoders
from tercet.inference.members import Members, Reading, Request, Runtime
from tercet.inference.options import ANSWER_ALL, AS_STORED, PredictOptions
from tercet.inference.shallow import ShallowMembers
from tercet.inference.static import StaticMembers
from tercet.launch import thread_count
from tercet.neighbours.nearest import unit
from tercet.progress import Progress
from tercet.runs.manifest import ENCODER, SHALLOW, STATIC, Task
from tercet.runs.run import Run

# For each `Member.type`, what loads a run's members of that type.
MEMBER_TYPES: dict[str, Callable[[Run, Tokenise, Runtime], Members]] = {
    ENCODER: Encoders,
    SHALLOW: ShallowMembers,
    STATIC: StaticMembers,
}


@dataclass
class Predictions:
    """A task's outputs, and the rows on which it abstains."""

    outputs: np.ndarray
    novelty: np.ndarray | None  # where it was asked for, or the rule needs it
    abstains: np.ndarray

    @classmethod
    def of(
        cls, task: Task, outputs: np.ndarray, novelty: np.ndarray | None = None, options: PredictOptions = AS_STORED
    ) -> "Predictions":
        abstains = np.zeros(len(outputs), bool)
        if options.may_abstain(task):
            confidence = task.type.confidence(outputs)
            abstains = confidence < (options.min_confidence or 0)
            if task.rule and options.follows_rule(task):
                abstains |= task.rule.abstains(confidence, novelty) & ~task.type.reaches_promised(outputs)
        return cls(outputs, novelty, abstains)

    @classmethod
    def of_reading(cls, task: Task, reading: Reading, options: PredictOptions) -> "Predictions":
        """As `of`, with no answer either where any would contradict the tree's upper levels."""
        predictions = cls.of(task, reading.outputs[task.name], reading.novelty.get(task.name), options)
        if options.follows_tree(task) and task.name in reading.ended:
            predictions.abstains |= reading.ended[task.name]
        return predictions

    def take(self, index: np.ndarray | slice) -> "Predictions":
        novelty = None if self.novelty is None else self.novelty[index]
        return Predictions(self.outputs[index], novelty, self.abstains[index])


class Predictor:
    def __init__(self, run: Run, runtime: Runtime) -> None:
        self.run = run
        self.tasks = run.manifest.tasks
        self.threads = runtime.threads
        self.capped = runtime.threads is not None and runtime.threads < thread_count()
        self.tokenise = Tokenise(Tokenizer.from_str(run.tokenizer_json), parallel=not self.capped)
        self.members: dict[str, Members] = {}
        for member_type in dict.fromkeys(member.type for member in run.manifest.members):
            if member_type not in MEMBER_TYPES:
                raise TercetError(f"The run has a member of the type {member_type!r}, which is new. Upgrade Tercet.")
            self.members[member_type] = MEMBER_TYPES[member_type](run, self.tokenise, runtime)
        # The inputs read so far, and those of them that were cut, by length limit.
        self._read: Counter[int] = Counter()
        self._truncated: Counter[int] = Counter()
        self._progress: Progress | None = None

    @cached_property
    def _blas(self) -> ThreadpoolController:
        """The libraries that multiply NumPy's matrices."""
        return ThreadpoolController().select(user_api="blas")

    @property
    def budget(self) -> int:
        """The tokens in a batch that suit its slowest members."""
        return min(members.budget for members in self.members.values())

    @property
    def arithmetic(self) -> str:
        return next(iter(self.members.values())).arithmetic

    @contextmanager
    def pacing(self, doing: str, rows: int) -> Iterator[None]:
        """If it takes long to read so many rows in the block, say how long."""
        self._progress = Progress(doing, rows)
        try:
            yield
        finally:
            self._progress = None

    @contextmanager
    def counting_truncated(self) -> Iterator[None]:
        """Say how many of the texts or pairs read in the block were cut."""
        read = self._read.copy()
        truncated = self._truncated.copy()
        yield
        for limit, cut in (self._truncated - truncated).items():
            warn(f"{cut:,} of {self._read[limit] - read[limit]:,} inputs were cut at {limit} tokens.")

    def predict(
        self, tasks: Sequence[str], inputs: Inputs, options: PredictOptions = AS_STORED, paced: bool = False
    ) -> dict[str, Predictions]:
        """Tasks' answers for the same rows. Those that read alike share a pass. If `paced`, a long job says so."""
        results = {}
        # Not a set, whose order differs between processes: every rank must take the passes in one order.
        for tokenization in dict.fromkeys(self.tasks[task].tokenization for task in tasks):
            alike = [task for task in tasks if self.tasks[task].tokenization == tokenization]
            reading = self.read(
                inputs, self.request(alike, options), Progress("Predicting", len(inputs)) if paced else None
            )
            for task in alike:
                results[task] = Predictions.of_reading(self.tasks[task], reading, options)
        return results

    def request(self, tasks: Sequence[str], options: PredictOptions) -> Request:
        """What predicting these tasks takes. Novelty comes from those of them that have statistics for it."""
        for task in tasks:
            self.tasks[task].require_cosine()
        wanted = [task for task in tasks if options.needs_novelty(self.tasks[task])]
        novelty = [task for task in wanted if task in self.run.novelty_statistics]
        return Request(self.tasks[tasks[0]].tokenization, tuple(tasks), tuple(novelty))

    def outputs(self, task: str, inputs: Inputs) -> np.ndarray:
        """Logits, or the score: float32 [rows, size]."""
        return self.predict([task], inputs, ANSWER_ALL)[task].outputs

    def row_vectors(self, task: str, inputs: Inputs) -> np.ndarray:
        """What novelty is measured on: [rows, hidden], or [rows, 2 * hidden] for pairs that are encoded apart."""
        return self.read(inputs, Request(self.tasks[task].tokenization, vectors=(task,))).vectors[task]

    def outputs_and_vectors(self, task: str, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """`outputs` and `row_vectors`, from one pass."""
        reading = self.read(inputs, Request(self.tasks[task].tokenization, outputs=(task,), vectors=(task,)))
        return reading.outputs[task], reading.vectors[task]

    def vectors(self, task: str, texts: Texts, prompt: str | None = None) -> np.ndarray:
        """One vector for each text, pooled as for the task. The prompt is by default that of the task's first text."""
        tokenization = self.tasks[task].tokenization
        if prompt is not None:
            tokenization = replace(tokenization, prompts=(prompt,))
        vectors = self.read(Inputs.of(texts), Request(tokenization, vectors=(task,))).vectors[task]
        return unit(vectors) if self.tasks[task].normalize else vectors

    def read(self, inputs: Inputs, request: Request, progress: Progress | None = None) -> Reading:
        """Ask the members for the tasks that they have. Their outputs are blended or, in a cascade, taken in turn."""
        for task in request.outputs:
            self.tasks[task].require_features(inputs)
        if not len(inputs):  # members need a row to show how wide their arrays are
            features = None if inputs.features is None else np.zeros((1, inputs.features.shape[1]))
            placeholder = Inputs.of(*(["."] for _ in inputs.texts)).with_features(features)
            return self._from_members(placeholder, request, None).take(slice(0))
        with self._blas.limit(limits=self.threads) if self.capped else nullcontext():
            reading = self._within_trees(inputs, request, progress or self._progress)
        self._read[request.tokenization.max_length] += len(inputs)
        self._truncated[request.tokenization.max_length] += int(reading.truncated.sum())
        return reading

    def _within_trees(self, inputs: Inputs, request: Request, progress: Progress | None) -> Reading:
        """A task in a tree is answered with the tree's other tasks, so that asking for each in turn agrees too."""
        trees = [tree for tree in self.run.manifest.trees if not set(tree.tasks).isdisjoint(request.outputs)]
        if not trees:
            return self._from_members(inputs, request, progress)
        needed = dict.fromkeys([*request.outputs, *(task for tree in trees for task in tree.tasks)])
        reading = self._from_members(inputs, replace(request, outputs=tuple(needed)), progress)
        for tree in trees:
            outputs, paths = tree.reconciled({task: self.tasks[task].type for task in tree.tasks}, reading.outputs)
            reading.outputs |= outputs
            reading.ended |= {task: tree.ends_above(task)[paths] for task in tree.tasks}
        return replace(reading, outputs={task: reading.outputs[task] for task in request.outputs})

    def _from_members(self, inputs: Inputs, request: Request, progress: Progress | None) -> Reading:
        students = self.members.get(STATIC)
        if not isinstance(students, StaticMembers):
            return self._blended(inputs, request, progress)
        if self.run.manifest.gates:
            return in_turn(students, self._blended, inputs, request, progress)
        return students.read(inputs, request, progress)

    def _blended(self, inputs: Inputs, request: Request, progress: Progress | None) -> Reading:
        whole = Reading(np.zeros(len(inputs), np.int64), np.zeros(len(inputs), bool))
        for member_type, members in self.members.items():
            shares = self.run.manifest.shares(member_type)
            own = _narrowed(request, shares)
            if not own.outputs and not own.vectors:
                continue
            reading = members.read(inputs, own, progress)
            progress = None  # the first members are the ones that take the time
            whole.tokens = np.maximum(whole.tokens, reading.tokens)
            whole.truncated |= reading.truncated
            whole.novelty = reading.novelty | whole.novelty
            whole.vectors = reading.vectors | whole.vectors
            for task, outputs in reading.outputs.items():
                outputs *= shares[task]
                whole.outputs[task] = whole.outputs[task] + outputs if task in whole.outputs else outputs
        return whole


def _narrowed(request: Request, tasks: dict[str, float]) -> Request:
    """The part of a request that is for these tasks."""
    wanted = (request.outputs, request.novelty, request.vectors)
    return Request(request.tokenization, *(tuple(task for task in names if task in tasks) for names in wanted))
