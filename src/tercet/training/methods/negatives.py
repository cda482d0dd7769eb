"""Which texts may stand as a query's negatives, and mining the hard ones."""

import numpy as np
import pyarrow as pa

from tercet.data.identity import paired
from tercet.data.rows import Rows
from tercet.data.task import TaskData
from tercet.model.network import Network
from tercet.neighbours.ranker import Collection
from tercet.training.context import Context

# The texts that are looked at for each query, beyond those wanted. More take longer.
DEPTH = 50
# BM25's weight in mining, since a reranker will also meet what BM25 finds. More favours texts with shared words.
WORDS = 0.5
# A text that scores almost as well as the answer is too often another answer (Moreira et al., 2024).
MARGIN = 0.05


class Known:
    """The pairs that match, anywhere in the table. Copies of a text, whatever their case and spacing, are that text."""

    def __init__(self, rows: Rows) -> None:
        self.queries = rows.targets.view(np.uint64)
        self.pairs = np.unique(rows.fingerprints)

    def matches(self, rows: np.ndarray, texts: np.ndarray) -> np.ndarray:
        """Whether the texts, by fingerprint, are these rows' queries or are paired with them in either order."""
        queries = self.queries[rows]
        pairs = paired(np.minimum(queries, texts), np.maximum(queries, texts))
        found = self.pairs[np.searchsorted(self.pairs, pairs).clip(max=len(self.pairs) - 1)]
        return (found == pairs) | (queries == texts)


def mine(context: Context, network: Network, task: TaskData, known: Known) -> list[pa.ChunkedArray]:
    """Columns of other rows' answers: the best that the encoder, as it stands, ranks clearly under the row's own.

    Where there are too few, random texts are added. The loss leaves out any of those that match.
    """
    count = task.settings.negatives
    if not count:
        return []
    context.callback.note(f"{task.name}: mining {count} hard negatives for each row.")
    collection = Collection.of(task.train)
    rows = np.arange(len(task.train))
    ranker = collection.ranker(context.embedder(network, task.name, context.dtype))
    hits = ranker.found(WORDS, DEPTH + count)
    asked = collection.asked
    own = collection.answer_places()
    right = ranker.cosines(asked, own) + WORDS * ranker.words.at(asked, own[:, None])[:, 0]
    places = hits.places[asked]
    clearly_lower = hits.scores[asked] < right[:, None] - MARGIN
    usable = clearly_lower & ~known.matches(rows[:, None], collection.texts[places])
    spare = np.random.default_rng(0).integers(len(collection.corpus), size=(len(rows), count))
    places = np.column_stack([places, spare])
    usable = np.column_stack([usable, np.ones_like(spare, bool)])
    chosen = np.take_along_axis(places, np.argsort(~usable, axis=1, kind="stable")[:, :count], axis=1)
    return [pa.chunked_array([collection.corpus.take(column)]) for column in chosen.T]
