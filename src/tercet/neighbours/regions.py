"""An approximate search for many queries at once, each of which reads only the regions of the corpus nearest to it.

This is an inverted file (IVF). All the queries that read a region are compared with it in one matrix product, which
costs a small part of what it would to follow a graph's links one vector at a time.
"""

import math

import numpy as np

from tercet.data.inputs import sample
from tercet.neighbours.nearest import Found, joined, largest
from tercet.progress import Progress

REGIONS_A_ROOT = 3  # times the root of the texts. With more, fewer texts are read, but choosing regions takes longer
TEXTS_A_CENTRE = 40  # the sample from which k-means finds the centres; more find better ones, more slowly
ITERATIONS = 6  # of k-means
CACHE_CELLS = 1 << 17  # products computed at a time. So few stay in a core's cache
GROUP = 8  # centres that share one maximum, as in `nearest`
ROUND = 16  # the most regions that a query reads between two sortings of what it has found. More take more memory
SORTED_TOGETHER = 4096  # queries whose finds are sorted at a time


class Regions:
    """A corpus divided by k-means.

    Args:
        corpus: Unit vectors.
    """

    def __init__(self, corpus: np.ndarray) -> None:
        self.corpus = corpus
        # An encoder's vectors may all point nearly one way, and are best told apart around their mean.
        self.origin = corpus.mean(axis=0, dtype=np.float64).astype(np.float32)
        self._find_centres(math.ceil(REGIONS_A_ROOT * math.sqrt(len(corpus))))
        self.of_texts = self.nearest(corpus, 1)[:, 0]
        self.members = _grouped(self.of_texts, len(self))

    def __len__(self) -> int:
        return len(self.centres)

    def _find_centres(self, count: int) -> None:
        from scipy import sparse

        some = self.corpus[sample(len(self.corpus), TEXTS_A_CENTRE * count)]
        self.centres = some[sample(len(some), count)] - self.origin
        for _ in range(ITERATIONS):
            regions = self.nearest(some, 1)[:, 0]
            membership = sparse.csr_array((np.ones(len(some), np.float32), (regions, np.arange(len(some)))))
            sizes = np.bincount(regions).astype(np.float32)
            self.centres = (membership @ (some - self.origin))[sizes > 0] / sizes[sizes > 0, None]

    def nearest(self, vectors: np.ndarray, count: int) -> np.ndarray:
        """Each vector's nearest regions, the nearest first: [vectors, count]."""
        # Half of the squared distance, less what is the same for every centre, comes from one product.
        centres = np.column_stack([self.centres, -0.5 * np.square(self.centres).sum(axis=1)])
        fillers = np.zeros((-len(centres) % GROUP, centres.shape[1]), np.float32)
        fillers[:, -1] = -1e9
        centres = np.concatenate([centres, fillers])
        found = np.empty((len(vectors), count), np.min_scalar_type(len(self)))
        step = max(128, CACHE_CELLS // len(self))
        for start in range(0, len(vectors), step):
            part = vectors[start : start + step] - self.origin
            nearness = np.column_stack([part, np.ones(len(part), np.float32)]) @ centres.T
            if count == 1:
                found[start : start + step, 0] = nearness.argmax(axis=1)
            else:
                found[start : start + step], _ = largest(nearness, count, GROUP)
        return found

    def probes_for(self, queries: np.ndarray, texts: np.ndarray, own: np.ndarray | None = None) -> np.ndarray:
        """Count the regions that must be read for some queries to find some texts.

        Args:
            queries: Unit vectors.
            texts: The places of the texts that each should find: [queries, count].
            own: The queries' own places, in a search within the corpus. Either text of a pair may then find the other.

        Returns:
            A number for each of `texts`.
        """
        asking = np.arange(len(queries)).repeat(texts.shape[1])
        ranks = self._ranks(queries)[asking, self.of_texts[texts.ravel()]]
        if own is not None:
            for part in np.array_split(np.arange(len(asking)), texts.shape[1]):
                theirs = self._ranks(self.corpus[texts.ravel()[part]])
                ranks[part] = np.minimum(ranks[part], theirs[np.arange(len(part)), self.of_texts[own[asking[part]]]])
        return ranks + 1

    def _ranks(self, vectors: np.ndarray) -> np.ndarray:
        """Where each region stands for each vector, from 0 for the nearest."""
        return np.argsort(self.nearest(vectors, len(self)), axis=1, kind="stable")

    def search(self, queries: np.ndarray | None, count: int, probes: int) -> tuple[np.ndarray, np.ndarray]:
        """Find each query's nearest texts, as `nearest` does, but only in some regions.

        Args:
            queries: Unit vectors; or None, for each text's nearest among the others.
            count: The texts wanted for each.
            probes: The regions that each reads.

        Returns:
            The texts' places and cosines, best first: [queries, count]. Where there are too few, places are -1.
        """
        search = _Search(self, queries, count, min(probes, len(self)))
        progress = Progress("Searching", search.probed.shape[1])
        # The nearest regions go first, so that few texts of the others beat what is already found.
        done = 0
        while done < progress.total:
            stop = min(4 * done + 1, done + ROUND, progress.total)
            search.read(slice(done, stop))
            progress.advance(stop - done)
            done = stop
        return search.places, search.cosines


class _Search:
    """The best texts that each query has found so far."""

    def __init__(self, regions: Regions, queries: np.ndarray | None, count: int, probes: int) -> None:
        self.regions = regions
        self.within = queries is None
        self.queries = regions.corpus if queries is None else queries
        self.count = count
        self.probed = regions.nearest(self.queries, probes)
        self.places = np.full((len(self.queries), count), -1)
        self.cosines = np.full((len(self.queries), count), -np.inf, np.float32)

    def read(self, columns: slice) -> None:
        """Have each query read these of its regions."""
        probed = self.probed[:, columns]
        bars = self.cosines[:, -1].copy()  # what a text must beat
        found = []
        for members, entries in zip(self.regions.members, _grouped(probed.ravel(), len(self.regions)), strict=True):
            if not len(members) or not len(entries):
                continue
            vectors = self.regions.corpus.take(members, axis=0)
            step = max(128, CACHE_CELLS // len(members))
            for start in range(0, len(entries), step):
                asking = entries[start : start + step] // probed.shape[1]
                cosines = self.queries.take(asking, axis=0) @ vectors.T
                if self.within and columns.start == 0:
                    cosines[asking[:, None] == members] = -np.inf
                found.append(_above(cosines, asking, members, bars, self.count))
                # A cosine serves both its texts, which spares over half of the regions.
                if self.within and columns.start > 0:
                    found.append(self._unseen(_above(cosines.T, members, asking, bars, self.count)))
        if found:
            self._keep_best(joined(found))

    def _unseen(self, found: Found) -> Found:
        """Without the texts that their queries meet in their own regions, and would so have twice."""
        owners, places, cosines = found
        new = (self.probed.take(owners, axis=0) != self.regions.of_texts[places, None]).all(axis=1)
        return owners[new], places[new], cosines[new]

    def _keep_best(self, found: Found) -> None:
        batches = _grouped(found[0] // SORTED_TOGETHER, math.ceil(len(self.queries) / SORTED_TOGETHER))
        for number, batch in enumerate(batches):
            rows = slice(number * SORTED_TOGETHER, (number + 1) * SORTED_TOGETHER)
            known = self.places[rows]
            old = np.arange(len(known)).repeat(self.count), known.ravel(), self.cosines[rows].ravel()
            new = found[0][batch] - rows.start, found[1][batch], found[2][batch]
            owners, places, cosines = joined([old, new])
            # One sort orders both, since a cosine lies between -1 and 1. A gap goes after them all.
            order = np.argsort(4.0 * owners - cosines.clip(min=-2))
            sizes = np.bincount(owners)
            kept = order[(sizes.cumsum() - sizes)[:, None] + np.arange(self.count)]
            self.places[rows] = np.where(np.isfinite(cosines[kept]), places[kept], -1)
            self.cosines[rows] = cosines[kept]


def _above(cosines: np.ndarray, owners: np.ndarray, places: np.ndarray, bars: np.ndarray, count: int) -> Found:
    """Of a block of cosines, [owners, places], those above their owners' bars, or at least each one's best `count`."""
    above = cosines > bars[owners, None]
    if np.count_nonzero(above) > count * len(owners):
        rows = np.arange(len(owners)).repeat(count)
        columns = np.argpartition(cosines, -count, axis=1)[:, -count:].ravel()
    elif above.flags.c_contiguous:
        rows, columns = np.divmod(np.flatnonzero(above), len(places))
    else:  # it is read in the order in which it lies
        columns, rows = np.divmod(np.flatnonzero(above.T), len(owners))
    return owners[rows].astype(np.int32), places[columns].astype(np.int32), cosines[rows, columns]


def _grouped(numbers: np.ndarray, count: int) -> list[np.ndarray]:
    """For each number below `count`, the places at which it stands."""
    order = np.argsort(numbers.astype(np.min_scalar_type(count)), kind="stable")  # a radix sort, up to 16 bits
    return np.split(order, np.bincount(numbers, minlength=count).cumsum()[:-1])
