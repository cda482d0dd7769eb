"""A run's encoders at work: texts to tokens, tokens to packed batches, and batches through either backend."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from tercet.data.batches import Batch, pack, within_budget
from tercet.data.inputs import Inputs
from tercet.data.tokens import Tokenise, Tokens
from tercet.data.windows import mean_of_windows, pooled_outputs
from tercet.distributed import ALONE, Ranks
from tercet.inference.members import Reading, Request, Runtime
from tercet.metrics.novelty import novelty, saved_statistics
from tercet.progress import Progress
from tercet.runs.run import Run

# NumPy arrays, or what `np.asarray` makes into them once the device has done its work.
Results = list[Any]
QUEUED = 64  # batches whose results may wait on the device


class Backend(Protocol):
    budget: int  # the tokens in a batch that suit it
    arithmetic: str

    def expect(self, text_bytes: int) -> None:
        """Hear how much text is about to come, since a large job may be worth preparing for."""

    def outputs(self, tasks: Sequence[str], batch: Batch, with_vectors: Sequence[str] = ()) -> Results:
        """For each task, float32 [rows, size]: the mean over the encoders that have it. The tasks read alike.

        After those come the vectors of each task in `with_vectors`, from the same pass.
        """

    def vectors(self, task: str, batch: Batch) -> Any:
        """Float32 [sequences, hidden], pooled as for the task, from the first encoder that has it."""


class Encoders:
    def __init__(self, run: Run, tokenise: Tokenise, runtime: Runtime) -> None:
        self.run = run
        self.tokenise = tokenise
        self.ranks = runtime.ranks
        self.backend = _backend(run, runtime)
        self.budget = self.backend.budget
        self.arithmetic = self.backend.arithmetic

    def read(self, inputs: Inputs, request: Request, progress: Progress | None) -> Reading:
        self.backend.expect(inputs.nbytes)
        # Filled in place: with thousands of classes, a second copy of the outputs would be most of the memory.
        return Reading.filled(len(inputs), self._readings(inputs, request, progress))

    def _readings(self, inputs: Inputs, request: Request, progress: Progress | None) -> Iterator[Reading]:
        for tokens, arrays in self._chunks(inputs, request, progress):
            logits = [bool(self.run.manifest.tasks[task].type.labels) for task in request.outputs]
            arrays = by_row(tokens, arrays, logits)
            outputs = dict(zip(request.outputs, arrays, strict=False))
            vectors = dict(zip(_with_vectors(request), arrays[len(outputs) :], strict=True))
            novelties = {task: self._novelty(task, vectors[task]) for task in request.novelty}
            wanted = {task: vectors[task] for task in request.vectors}
            yield Reading(tokens.row_lengths(), tokens.truncated, outputs, novelties, wanted)

    def _novelty(self, task: str, vectors: np.ndarray) -> np.ndarray:
        return novelty(saved_statistics(self.run.novelty_statistics[task]), vectors)

    def _chunks(
        self, inputs: Inputs, request: Request, progress: Progress | None
    ) -> Iterator[tuple[Tokens, list[np.ndarray]]]:
        """Each chunk's tokens and arrays. The device works on one chunk while the next is tokenised."""

        def compute(batch: Batch) -> Results:
            if request.outputs:
                return self.backend.outputs(request.outputs, batch, _with_vectors(request))
            return [self.backend.vectors(task, batch) for task in request.vectors]

        working: _QueuedBatches | None = None
        for tokens in self.tokenise.chunks(inputs, request.tokenization):
            done = (working.tokens, working.finish()) if working else None
            working = _QueuedBatches(tokens, compute, self.budget, self.ranks, progress)
            if done:
                yield done
        if working:
            yield working.tokens, working.finish()


def _backend(run: Run, runtime: Runtime) -> Backend:
    """Imported here, so that an export never loads torch."""
    if run.manifest.is_export:
        from tercet.inference.backends.onnx_backend import OnnxBackend

        return OnnxBackend.of(run, runtime.device, runtime.threads)
    from tercet.inference.backends.torch_backend import TorchBackend

    return TorchBackend.of(run, runtime.device, runtime.precision, runtime.threads)


def _with_vectors(request: Request) -> list[str]:
    return list(dict.fromkeys([*request.novelty, *request.vectors]))


def over_batches(
    tokens: Tokens,
    compute: Callable[[Batch], Results],
    budget: int,
    ranks: Ranks = ALONE,
    progress: Progress | None = None,
) -> list[np.ndarray]:
    """`compute`'s arrays for all the rows, or for all their windows, in their order."""
    return _QueuedBatches(tokens, compute, budget, ranks, progress).finish()


def by_row(tokens: Tokens, arrays: list[np.ndarray], logits: Sequence[bool] = ()) -> list[np.ndarray]:
    """Pool the arrays of any windows. `logits` says which of the first arrays are logits; the rest are averaged."""
    if not tokens.windowed:
        return arrays
    outputs = [pooled_outputs(array, tokens.row_offsets, own) for array, own in zip(arrays, logits, strict=False)]
    return outputs + [mean_of_windows(array, tokens.row_offsets) for array in arrays[len(outputs) :]]


class _QueuedBatches:
    """Rows that the device has been set to work on. Rows of like length go together, for attention's sake.

    Each window is a row here, so a batch stays within its budget however long a text is.
    """

    def __init__(
        self,
        tokens: Tokens,
        compute: Callable[[Batch], Results],
        budget: int,
        ranks: Ranks,
        progress: Progress | None = None,
    ) -> None:
        self.tokens = tokens
        self.ranks = ranks
        self.batches: list[tuple[np.ndarray, Results]] = []  # this rank's: the rows of each, and its results
        self.windows = tokens.by_window()
        lengths = self.windows.row_lengths()
        total = lengths.sum()
        parts = list(within_budget(np.argsort(-lengths, kind="stable"), lengths, budget))
        for rows in parts[ranks.index :: ranks.count]:
            self.batches.append((rows, list(compute(pack(self.windows, rows)))))
            if len(self.batches) % QUEUED == 0:
                self._fetch()
            if progress:  # by their share of the tokens, since the longest rows come first
                progress.advance(ranks.count * len(tokens) * lengths[rows].sum() / total)

    def _fetch(self) -> None:
        for _, arrays in self.batches[-QUEUED:]:
            arrays[:] = map(np.asarray, arrays)

    def finish(self) -> list[np.ndarray]:
        """Wait for the device and the other ranks, and give the arrays in the rows' order."""
        self._fetch()
        done = [batch for theirs in self.ranks.gather(self.batches) for batch in theirs]
        self.batches = []
        first_rows, first_arrays = done[0]
        results = [np.empty((len(self.windows), array.size // len(first_rows)), np.float32) for array in first_arrays]
        for rows, arrays in done:
            for result, array in zip(results, arrays, strict=True):
                result[rows] = array.reshape(len(rows), -1)
        return results
