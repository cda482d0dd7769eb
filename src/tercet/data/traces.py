"""What a run keeps of its training texts, so that it can tell a near-copy of one without holding any text.

The shingles that `near_copies.py` compares overlap, and a dictionary would turn their hashes back into the text. A
trace has only a few pieces of six words. Like a fingerprint, it confirms a text that is known already. It never leaves
the run's folder. Runs save traces, so the way that they are computed must never change.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import reduce
from operator import add

import numpy as np

from tercet.data.identity import paired
from tercet.data.inputs import Inputs
from tercet.data.near_copies import COMMON_COUNTS, COMMON_SHARE, LEAST_SHARE
from tercet.data.shingles import Shingles, shingles

# The words of a piece. Fewer would survive more edits, and be easier to guess.
PIECE_WORDS = 6
# The most pieces of one text, which are spread evenly over it. More find shorter quotations of long texts.
MOST_PIECES = 16


@dataclass(frozen=True)
class Traces:
    """The traces of some rows. All but `wordings` have an entry for each piece."""

    wordings: np.ndarray  # a hash of each row's words, whatever their case, punctuation and reply marks
    pieces: np.ndarray  # the piece's hash
    piece_texts: np.ndarray  # the wording of the text that it is from
    piece_counts: np.ndarray  # how many pieces that text has
    piece_spans: np.ndarray  # how many of that text's runs of words it stands for

    @classmethod
    def of(cls, inputs: Inputs) -> "Traces":
        """Trace some rows, of which there must be at least one."""
        found = shingles(inputs.all_texts, PIECE_WORDS)
        wordings = np.unique(_row_wordings(found.wordings, len(inputs)))
        distinct = np.zeros(len(found.wordings), bool)
        distinct[np.unique(found.wordings, return_index=True)[1]] = True
        hashes = found.hashes[distinct[found.owners]]
        owners = found.owners[distinct[found.owners]]

        telling = ~_in_boilerplate(hashes, owners, int(distinct.sum()))
        texts, starts, runs = np.unique(owners[telling], return_index=True, return_counts=True)
        sizes = _runs(found)[texts] * runs / np.bincount(owners)[texts]  # of very long texts, the hashes are a sample

        counts = np.minimum(MOST_PIECES, np.ceil((runs - 1) / PIECE_WORDS).astype(np.int64) + 1)
        text, rank = _spread(counts)
        places = starts[text] + rank * (runs[text] - 1) // np.maximum(1, counts[text] - 1)
        spans = (sizes / counts).astype(np.float32)
        return cls(
            wordings, hashes[telling][places], found.wordings[texts][text], counts.astype(np.uint8)[text], spans[text]
        )

    @classmethod
    def kept_in(cls, arrays: Mapping[str, np.ndarray]) -> "Traces | None":
        """The traces among what a run keeps of a task's rows. Formats 1 and 2 have none."""
        return cls(*(arrays[field.name] for field in fields(cls))) if "wordings" in arrays else None

    def __add__(self, other: "Traces") -> "Traces":
        new = ~np.isin(other.piece_texts, self.piece_texts)
        pieces = (np.append(vars(self)[field.name], vars(other)[field.name][new]) for field in fields(self)[1:])
        return Traces(np.union1d(self.wordings, other.wordings), *pieces)

    def copied_by(self, inputs: Inputs) -> np.ndarray:
        """For each of these rows, whether it is a near-copy of a traced one. Both texts of a pair must be."""
        if not len(inputs):
            return np.zeros(0, bool)
        found = shingles(inputs.all_texts, PIECE_WORDS, whole=True)
        copies, originals = self._originals(found)
        as_originals = found.wordings.copy()
        as_originals[copies] = originals
        readings = (_row_wordings(wordings, len(inputs)) for wordings in (found.wordings, as_originals))
        has_words = found.counts.reshape(-1, len(inputs)).all(axis=0)
        return has_words & np.logical_or(*(np.isin(reading, self.wordings) for reading in readings))

    def _originals(self, found: Shingles) -> tuple[np.ndarray, np.ndarray]:
        """The texts that are near-copies, and the wording of the traced text that each has most of."""
        present = np.flatnonzero(np.isin(self.pieces, found.hashes))
        present = present[np.argsort(self.pieces[present])]
        first, last = (np.searchsorted(self.pieces[present], found.hashes, side) for side in ("left", "right"))
        run, rank = _spread(last - first)
        pairs = np.unique(found.owners[run].astype(np.int64) * len(self.pieces) + present[first[run] + rank])
        owners, pieces = np.divmod(pairs, max(1, len(self.pieces)))

        both = paired(owners.view(np.uint64), self.piece_texts[pieces])
        _, firsts, shared = np.unique(both, return_index=True, return_counts=True)
        owners = owners[firsts]
        pieces = pieces[firsts]
        counts = self.piece_counts[pieces]
        spans = self.piece_spans[pieces]
        shorter = np.minimum(counts * spans, _runs(found)[owners])
        near = np.flatnonzero((shared >= np.minimum(2, counts)) & (shared * spans >= LEAST_SHARE * shorter))
        near = near[np.argsort(-(shared / counts)[near], kind="stable")]
        copies, best = np.unique(owners[near], return_index=True)
        return copies, self.piece_texts[pieces[near[best]]]


def learnt_record(learnt: Sequence[Inputs], earlier: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Put together what a run keeps of the rows that a task has learnt.

    Args:
        learnt: The rows that it was trained on.
        earlier: What another run keeps of the task, if this one has that run's weights. Otherwise it is empty.

    Returns:
        The fingerprints of all that was `trained` on, the fields of their traces, and any that were `guessed` earlier.
    """
    prints = [inputs.fingerprints for inputs in learnt]
    record = {"trained": np.unique(np.concatenate([earlier.get("trained", prints[0]), *prints]))}
    traces = [Traces.of(inputs) for inputs in learnt if len(inputs)]
    if kept := Traces.kept_in(earlier):
        traces.append(kept)
    if traces:
        record |= vars(reduce(add, traces))
    if "guessed" in earlier:
        record["guessed"] = earlier["guessed"]
    return record


def _in_boilerplate(hashes: np.ndarray, owners: np.ndarray, texts: int) -> np.ndarray:
    """Which runs overlap wording that many of the texts have. New rows will have it too, so it tells nothing."""
    values, holders = np.unique(hashes, return_counts=True)
    common = np.isin(hashes, values[holders > np.clip(COMMON_SHARE * texts, *COMMON_COUNTS)])
    overlapping = common.copy()
    for gap in range(1, PIECE_WORDS):
        same_text = owners[gap:] == owners[:-gap]
        overlapping[gap:] |= common[:-gap] & same_text
        overlapping[:-gap] |= common[gap:] & same_text
    return overlapping


def _runs(found: Shingles) -> np.ndarray:
    """How many runs as long as a piece each text has."""
    return found.counts - (PIECE_WORDS - 1)


def _row_wordings(wordings: np.ndarray, rows: int) -> np.ndarray:
    """From those of the first texts and then of any second ones. A pair's order does not count."""
    columns = wordings.reshape(-1, rows)
    return paired(columns.min(axis=0), columns.max(axis=0))


def _spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Repeat each place so many times, and number its repeats from 0."""
    places = np.repeat(np.arange(len(counts)), counts)
    return places, np.arange(len(places)) - (np.cumsum(counts) - counts)[places]
