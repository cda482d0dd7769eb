"""The best texts for each query: exactly or, in a large corpus, by an approximate index whose recall is measured."""

import numpy as np

from tercet.console import note, silently
from tercet.data.inputs import sample
from tercet.neighbours.nearest import nearest, top
from tercet.neighbours.regions import Regions
from tercet.neighbours.words import WordScores
from tercet.progress import Progress

EXACT_ROWS = 200_000  # the largest corpus that is always searched exactly; more is slower, and misses nothing
EXACT_QUERIES = 5_000  # so few queries cost less to compare with every text than an index costs to build
RECALL = 0.95  # the share of the exact results that the index must find; more needs deeper, slower searches
RECALL_QUERIES = 500  # queries on which recall is measured; more measure it better, and each is searched exactly
# With words, the regions that a query reads, and the candidates that it takes. The first to reach RECALL is used.
DEPTHS = [round(16 * 2 ** (third / 3)) for third in range(16)]
STEP_CELLS = 8_000_000  # candidates, or numbers of their vectors, that are held at a time; more take more memory


def search(
    queries: np.ndarray, corpus: np.ndarray | None, count: int, words: WordScores | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """What `nearest` gives, in time that grows almost linearly. `words` need a corpus."""
    rows = len(queries if corpus is None else corpus)
    if rows > EXACT_ROWS and len(queries) <= EXACT_QUERIES:
        note("So few queries are quicker without an index: the search is exact, and its recall 100%.")
    if rows <= EXACT_ROWS or len(queries) <= EXACT_QUERIES:
        return nearest(queries, corpus, count, words)

    regions = Regions(queries if corpus is None else corpus)
    count = min(count, rows - 1)
    chosen = sample(len(queries), RECALL_QUERIES)
    wanted, exact_scores = _exact(queries, corpus, chosen, count, words)
    least = exact_scores[:, -1:] - 1e-5  # by score, so that one of two texts that tie is as good as the other
    if words:
        for depth in DEPTHS:
            _, scores = _with_words(regions, queries, chosen, words, count, depth)
            if (scores >= least).mean() >= RECALL:
                break
        places, scores = _with_words(regions, queries, np.arange(len(queries)), words, count, depth)
    else:
        needed = regions.probes_for(queries[chosen], wanted, chosen if corpus is None else None)
        probes = int(np.quantile(needed, RECALL, method="higher"))
        places, scores = regions.search(None if corpus is None else queries, count, probes)
    short = np.flatnonzero(np.isinf(scores[:, -1]))  # their regions had too few texts
    places[short], scores[short] = _exact(queries, corpus, short, count, words)
    recall = (scores[chosen] >= least).mean()
    note(f"The index is approximate. Its recall of the exact top {count} is {recall:.1%}, on {len(chosen)} queries.")
    return places, scores


def _exact(
    queries: np.ndarray, corpus: np.ndarray | None, rows: np.ndarray, count: int, words: WordScores | None
) -> tuple[np.ndarray, np.ndarray]:
    """What `nearest` gives for some of the queries."""
    if corpus is not None:
        return nearest(queries[rows], corpus, count, words and words.of_queries(rows))
    places, scores = nearest(queries[rows], queries, count + 1)
    others = np.argsort(places == rows[:, None], axis=1, kind="stable")[:, :count]
    return np.take_along_axis(places, others, axis=1), np.take_along_axis(scores, others, axis=1)


def _with_words(
    regions: Regions, queries: np.ndarray, rows: np.ndarray, words: WordScores, count: int, depth: int
) -> tuple[np.ndarray, np.ndarray]:
    """The best texts for some of the queries, of those that the regions or the queries' rare words nominate."""
    wanted = max(depth, count)
    places = np.empty((len(rows), count), np.int64)
    scores = np.empty((len(rows), count), np.float32)
    step = max(1, STEP_CELLS // (2 * wanted * queries.shape[1]))
    for batch in Progress("Searching", len(rows)).steps(STEP_CELLS // wanted):
        with silently():
            near, _ = regions.search(queries[rows[batch]], wanted, depth)
        for start in range(0, len(batch), step):
            part = batch[start : start + step]
            candidates = np.column_stack([near[start : start + step], words.by_rare_terms(rows[part], wanted)])
            candidates.sort(axis=1)
            idle = np.diff(candidates, prepend=-1) == 0  # a repeat, or a gap (-1)
            candidates = candidates.clip(min=0)
            mixed = np.matmul(regions.corpus[candidates], queries[rows[part], :, None])[:, :, 0]
            mixed += words.at(rows[part], candidates)
            mixed[idle] = -np.inf
            best = top(mixed, count)
            places[part] = np.take_along_axis(candidates, best, axis=1)
            scores[part] = np.take_along_axis(mixed, best, axis=1)
    return places, scores
