"""Static students at work. A text is the sum of its word pieces' vectors and their pairs', which one layer reads."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tercet.data.inputs import Inputs
from tercet.data.tokens import Tokenise
from tercet.data.word_cache import Pieces, WordCache
from tercet.inference.members import Reading, Request, Runtime
from tercet.metrics.novelty import novelty, saved_statistics
from tercet.progress import Progress
from tercet.runs.run import Arrays, Run

# A pair of neighbouring pieces falls in the bucket (first * PAIR_FACTOR + second) % BUCKETS. Runs depend on these.
BUCKETS = 1 << 20
PAIR_FACTOR = 648_055  # odd, and near BUCKETS over the golden ratio, which spreads the common pieces apart
NORM_EPSILON = 1e-6
# The bytes of text that are tokenised at a time. More repeat more of their words, and take more memory.
CHUNK_BYTES = 1_000_000
# The rows that are summed and read at a time, so that their arrays stay within a core's cache.
BLOCK_ROWS = 1024
# So many rows of the table are summed without SciPy, which takes far longer to import than they take to add.
FEW_FEATURES = 2000


class Student:
    """One task's student, from its saved arrays.

    Attributes:
        table: A vector for each piece of the vocabulary, then for each pair that has one, and last a row of zeros.
        pair_rows: For each bucket, its row of the table.
        familiar: For each piece of the vocabulary, whether several training texts had it. A special token is not.
        weight: [width, outputs].
        bias: [outputs].
    """

    def __init__(self, arrays: Arrays) -> None:
        self.table = arrays["table"].astype(np.float32)
        self.familiar = arrays["familiar"].astype(np.int32)
        self.pair_rows = pair_rows(arrays["pairs"], len(self.familiar))
        self.weight = np.ascontiguousarray(arrays["out.weight"].T)
        self.bias = arrays["out.bias"]

    def read(self, pieces: Pieces, with_vectors: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """Compute some texts' outputs.

        Args:
            pieces: The texts.
            with_vectors: Whether their vectors are wanted too.

        Returns:
            The outputs, and the vectors or None. A vector is the layer's input and then one more entry, which grows
            with the text's share of unfamiliar pieces. Novelty could not otherwise tell that the sum left them out.
        """
        rows = len(pieces.truncated)
        width = self.table.shape[1]
        outputs = np.empty((rows, len(self.bias)), np.float32)
        vectors = np.empty((rows, width + 1), np.float32) if with_vectors else None
        features = feature_rows(pieces, self.pair_rows)
        for start in range(0, rows, BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            hidden = _sums(self.table, features, 2 * pieces.offsets[start : start + BLOCK_ROWS + 1])
            hidden /= np.sqrt(np.einsum("ij,ij->i", hidden, hidden) / width + NORM_EPSILON)[:, None]
            np.maximum(hidden, 0, out=hidden)
            np.add(hidden @ self.weight, self.bias, out=outputs[block])
            if vectors is not None:
                vectors[block, :width] = hidden
        if vectors is not None:
            vectors[:, width] = self.unfamiliar_share(pieces) * np.sqrt(width)
        return outputs, vectors

    def unfamiliar_share(self, pieces: Pieces) -> np.ndarray:
        """For each text, the share of its own pieces that are not familiar. It is 1 for a text that has none."""
        counted = np.concatenate([[0], self.familiar.take(pieces.ids).cumsum()])
        own = (pieces.lengths - pieces.marks).clip(min=1)
        return 1 - np.diff(counted[pieces.offsets]) / own


def unfamiliar_share(vectors: np.ndarray) -> np.ndarray:
    """Read each text's share of unfamiliar pieces off the `vectors` that a student gave."""
    return vectors[:, -1] / np.sqrt(vectors.shape[1] - 1, dtype=np.float32)


def pair_buckets(pieces: Pieces) -> np.ndarray:
    """The bucket of each piece with the next. The last piece of a text has no next, and gets `BUCKETS`."""
    ids = pieces.ids.view(np.uint32)  # whose overflow leaves the remainder as it is
    buckets = ids * np.uint32(PAIR_FACTOR)
    buckets[:-1] += ids[1:]
    buckets &= np.uint32(BUCKETS - 1)
    buckets[pieces.offsets[1:][pieces.lengths > 0] - 1] = BUCKETS
    return buckets


def pair_rows(pairs: np.ndarray, vocabulary: int) -> np.ndarray:
    """For each bucket, its row of a student's table. Those that are not among its `pairs` have the row of zeros."""
    rows = np.full(BUCKETS + 1, vocabulary + len(pairs), np.int32)
    rows[pairs] = vocabulary + np.arange(len(pairs))
    return rows


def feature_rows(pieces: Pieces, pair_rows: np.ndarray) -> np.ndarray:
    """The rows of the table that the texts sum: by turns, that of a piece and that of its pair with the next."""
    features = np.empty((len(pieces.ids), 2), np.int32)
    features[:, 0] = pieces.ids
    features[:, 1] = pair_rows.take(pair_buckets(pieces))
    return features.ravel()


def _sums(table: np.ndarray, features: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For each text, the sum of the table's rows that `features` names between its offsets."""
    own = features[offsets[0] : offsets[-1]]
    offsets = (offsets - offsets[0]).astype(np.int32)
    if len(own) <= FEW_FEATURES:
        vectors = table.take(own, axis=0)
        return np.array([vectors[start:end].sum(axis=0) for start, end in pairwise(offsets.tolist())])
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(own), np.float32), own, offsets), (len(offsets) - 1, len(table))) @ table


def chunks(inputs: Inputs) -> Iterator[Inputs]:
    """The rows, about `CHUNK_BYTES` of them at a time."""
    step = max(1, len(inputs) * CHUNK_BYTES // max(1, inputs.nbytes))
    if step >= len(inputs):
        yield inputs
        return
    for start in range(0, len(inputs), step):
        yield inputs[start : start + step]


class StaticMembers:
    """A run's static students. Each serves one task, on the CPU."""

    budget = 1_000_000
    arithmetic = "fp32"

    def __init__(self, run: Run, tokenise: Tokenise, runtime: Runtime) -> None:
        self.run = run
        self.words = WordCache(tokenise)
        students = run.manifest.students.items()
        self.students = {member.tasks[0]: Student(run.weights(place)) for place, member in students}

    def read(self, inputs: Inputs, request: Request, progress: Progress | None) -> Reading:
        return Reading.filled(len(inputs), self.readings(inputs, request, progress))

    def readings(self, inputs: Inputs, request: Request, progress: Progress | None) -> Iterator[Reading]:
        """What `read` gives, a chunk of the rows at a time."""
        for chunk in chunks(inputs):
            pieces = self.words(chunk, request.tokenization)
            reading = Reading(pieces.lengths, pieces.truncated)
            for task in dict.fromkeys([*request.outputs, *request.vectors]):
                with_vectors = task in request.novelty or task in request.vectors
                outputs, vectors = self.students[task].read(pieces, with_vectors)
                if task in request.outputs:
                    reading.outputs[task] = outputs
                if vectors is not None and task in request.novelty:
                    reading.novelty[task] = novelty(saved_statistics(self.run.novelty_statistics[task]), vectors)
                if vectors is not None and task in request.vectors:
                    reading.vectors[task] = vectors
            if progress:
                progress.advance(len(chunk))
            yield reading
