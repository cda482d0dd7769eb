"""Finding a query's answer among many texts.

A row is a query with a text that answers it, and its target says which query that is: the query's fingerprint, as
int64. To `predict`, the task gives a score for a pair: the cosine, or the reranker's.

What is scored is a ranking, whose outputs are [rows, 5]: the answer's rank, the place in the corpus of the text that
came first, the answer's cosine, its rank under BM25 alone, and its grade. The metrics read only the first and the last.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tercet.data.rows import linked
from tercet.data.task_types.base import Scalar


@dataclass
class Retrieval(Scalar):
    name = "retrieval"
    losses = ("cross-entropy",)
    trivial = "BM25"
    band_metric = "mrr@10"
    DEPTH: ClassVar[int] = 10  # the ranks that are scored, and the fewest that the reranker reads

    has_judgements: bool = False  # whether the task's label is a column of them
    # The weights of BM25 and of the reranker beside the cosine, as the dev rows chose them.
    words: float = 0.0
    reranker: float = 0.0
    tuned: float = 1.0  # the share of training's change to the encoder that was kept

    @property
    def answer(self) -> str:
        return "a ranking of texts for a query"

    @property
    def summary(self) -> str:
        return "a search, learnt from matching pairs"

    @property
    def ranks_by(self) -> str:
        """What its ranking adds up, in words."""
        encoder = {0: "untuned encoder's ", 0.5: "half-tuned encoder's "}.get(self.tuned, "")
        terms = [f"the {encoder}cosine"]
        if self.words:
            terms.append(f"{self.words:g} x BM25")
        if self.reranker:
            terms.append(f"{self.reranker:g} x the reranker")
        return " + ".join(terms)

    @property
    def on_baseline(self) -> str:
        return f"It ranks by {self.ranks_by}, as the dev rows chose. The baseline is BM25."

    def usage(self, pairs: bool, keywords: str) -> str:
        return f'tercet.match(model, ["A query?"], ["A text.", "Another text."]{keywords})'

    def strata(self, targets: np.ndarray, bands: int) -> np.ndarray:
        return np.zeros(len(targets), np.int64)

    def whole_groups(self, groups: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return linked(groups, targets)  # a query is scored by all of its answers

    def severity(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """0 if the answer came first. Among answers of one rank, the least like their queries are the worst."""
        ranks = outputs[:, 0]
        cosines = outputs[:, 2]
        return (ranks > 1) * (ranks - cosines / 2)
