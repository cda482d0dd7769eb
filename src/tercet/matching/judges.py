"""What says whether two texts are duplicates: their cosine, or a pair task."""

import numpy as np
import pyarrow as pa

from tercet.console import note
from tercet.data.inputs import Inputs
from tercet.inference.options import ANSWER_ALL
from tercet.matching.matcher import CHEAPER, Matcher
from tercet.neighbours import index
from tercet.neighbours.nearest import Found, joined, pairs_above
from tercet.progress import paced
from tercet.wording import counted

STEP = 2048  # pairs whose vectors are held at a time
MATCHES_A_TEXT = 20  # with more on average, listing them all costs more than searching in each round


class CosineJudge:
    """Texts match if their cosine reaches `min_score`.

    Args:
        matcher: Holds the limits of the search.
        vectors: A unit vector for each text.
        unread: Each text's number from `unread_parts`. Only texts that share one are ever candidates.
    """

    all_pairs = 200

    def __init__(self, matcher: Matcher, vectors: np.ndarray, unread: np.ndarray) -> None:
        self.matcher = matcher
        self.vectors = vectors
        self.unread = unread
        self.pairs_left = matcher.search.max_pairs
        self.matches = self._all_matches()

    def candidates(self, texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of near texts among these, within the limits of the search. A pair stands once."""
        search = self.matcher.search
        left, right, cosines = self.matches or self._nearest(texts)
        wanted = np.isin(left, texts) & np.isin(right, texts) & (self.unread[left] == self.unread[right])
        if search.min_cosine is not None:
            wanted &= cosines >= search.min_cosine
        kept = np.flatnonzero(wanted)
        if self.pairs_left is not None:
            kept = kept[np.argsort(-cosines[kept], kind="stable")[: self.pairs_left]]
            self.pairs_left -= len(kept)
        return left[kept], right[kept]

    def _all_matches(self) -> Found | None:
        """Every matching pair, if they are few enough to list. No round then needs a search of its own."""
        count = len(self.vectors)
        if self.matcher.scorer or count > index.EXACT_ROWS:
            return None
        assert self.matcher.search.min_score is not None
        return pairs_above(self.vectors, self.matcher.search.min_score, MATCHES_A_TEXT * count)

    def _nearest(self, texts: np.ndarray) -> Found:
        # Texts that differ only in what was not read have one vector, and would fill each other's lists.
        texts = texts[np.argsort(self.unread[texts], kind="stable")]
        found = []
        for alike in np.split(texts, np.flatnonzero(np.diff(self.unread[texts])) + 1):
            places, cosines = index.search(self.vectors[alike], None, self.matcher.search.top_k)
            found.append((alike.repeat(places.shape[1]), alike[places.ravel()], cosines.ravel()))
        one, other, cosines = joined(found)
        left, right = np.sort([one, other], axis=0)
        _, once = np.unique(left * len(self.vectors) + right, return_index=True)
        return left[once], right[once], cosines[once]

    def strengths(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Each pair's cosine, or minus infinity if it is no match."""
        cosines = np.empty(len(left), np.float32)
        for start in range(0, len(left), STEP):
            part = slice(start, start + STEP)
            cosines[part] = np.einsum("ij,ij->i", self.vectors[left[part]], self.vectors[right[part]])
        return np.where(self.matcher.reaches(cosines), cosines, -np.inf)


class PairJudge(CosineJudge):
    """The vectors find the candidates, and the pair task scores each pair of the `texts` once.

    Attributes:
        scored: The strength of every pair so far.
        cut: How many of them were too long to be read whole. Those are no match.
    """

    all_pairs = 12

    def __init__(self, matcher: Matcher, vectors: np.ndarray, unread: np.ndarray, texts: pa.Array) -> None:
        super().__init__(matcher, vectors, unread)
        assert matcher.scorer is not None
        self.scorer = matcher.scorer
        self.texts = texts
        self.scored: dict[int, float] = {}
        self.cut = 0

    def strengths(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """How well each pair matches, or minus infinity if it is no match."""
        keys = (left * len(self.texts) + right).tolist()
        new = np.array([key for key in keys if key not in self.scored], np.int64)
        if len(new) and not self.scored:
            note(
                f"Re-scoring {counted(len(new), 'candidate pair')}, and then some more for each duplicate, to join"
                f" and check the groups. The score is {self.scorer}."
            )
        strengths = paced(lambda places: self._score(new[places]), len(new), "Re-scoring", CHEAPER)
        self.scored.update(zip(new.tolist(), strengths.ravel().tolist(), strict=True))
        return np.array([self.scored[key] for key in keys], np.float64)

    def _score(self, keys: np.ndarray) -> np.ndarray:
        predictor = self.matcher.model.predictor
        task = self.scorer.task.name
        pairs = Inputs.of(*map(self.texts.take, np.divmod(keys, len(self.texts))))
        reading = predictor.read(pairs, predictor.request([task], ANSWER_ALL))
        outputs = reading.outputs[task]
        self.cut += int(reading.truncated.sum())
        matches = self.matcher.reaches(self.scorer.scores(outputs)) & ~reading.truncated
        return np.where(matches, self.scorer.strengths(outputs), -np.inf)[:, None]
