"""A retrieval task's worst queries, with what was found in place of their answers."""

from dataclasses import dataclass

import numpy as np

from tercet.data.task_types import Retrieval
from tercet.evaluation.scored import Scored
from tercet.neighbours.ranker import Collection
from tercet.wording import shortened

# The most queries that are shown, and the most characters of each text. More make the page larger.
QUERIES = 200
CHARACTERS = 1000


@dataclass
class Miss:
    file: str
    line: int
    rank: int | None  # of the query's best answer
    query: str = ""  # the texts are empty if their table is missing
    answer: str = ""
    instead: str = ""


def worst_queries(scored: Scored, files: list[str], texts_known: bool) -> tuple[int, list[Miss]]:
    """How many queries did not get an answer first, and the worst of them. Each is shown with its best answer."""
    rows = scored.rows
    outputs = scored.outputs
    badness = Retrieval().severity(outputs, rows.targets)
    order = np.argsort(badness, kind="stable")
    best = order[np.unique(rows.targets[order], return_index=True)[1]]
    wrong = best[np.argsort(-badness[best], kind="stable")][: np.count_nonzero(badness[best])]
    corpus = scored.corpus
    if corpus is None and texts_known:
        corpus = Collection.of(rows).corpus
    misses = []
    for row in wrong[:QUERIES].tolist():
        rank, first = map(int, outputs[row, :2])
        cells = [] if corpus is None else [*(column[row] for column in rows.inputs.texts), *corpus[first : first + 1]]
        shown = [shortened(cell.as_py(), CHARACTERS) for cell in cells]
        misses.append(
            Miss(files[rows.sources[row]], int(rows.lines[row]), rank if rank <= Retrieval.DEPTH else None, *shown)
        )
    return len(wrong), misses
