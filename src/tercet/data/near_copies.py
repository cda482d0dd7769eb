"""Finding texts that are near-copies of each other: replies, forwards, quotations and filled-in templates.

Texts are compared by their shingles, which are runs of three words. Everything is a sort or a pass over an array, so
the time is near-linear.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tercet.data.rows import components
from tercet.data.shingles import shingles

# Near-copies share so many shingles, which is eight words in a row. Short requests often share fewer by chance.
LEAST_SHARED = 6
# They also share this much of the shorter text. Less joins texts that only use the same turns of phrase.
LEAST_SHARE = 0.6
# A text with fewer is still copied by one that has all of it, if two of its shingles are in no more texts than this.
RARE = 4
# How many of its likeliest originals each text is compared with. More find a few more copies, and take longer.
CANDIDATES = 2
# Wording is a table's boilerplate once more than this share of its texts have it, held between these two counts.
# New rows will have it too, so it is no leak. The counts must fit in a byte.
COMMON_SHARE = 0.1
COMMON_COUNTS = (10, 200)
# Short texts often resemble each other by chance. Past this share of a scored table, near-copies draw a warning.
FEW_NEAR_COPIES = 0.1


def near_copies(texts: pa.ChunkedArray) -> np.ndarray:
    """Number the texts so that near-copies share a number, also where only other texts link them.

    Args:
        texts: A column of texts.

    Returns:
        A number for each text, less than the number of texts.
    """
    if not len(texts):
        return np.empty(0, np.int64)
    found = shingles(texts)
    _, firsts, wording = np.unique(found.wordings, return_index=True, return_inverse=True)
    count = len(firsts)
    # Each wording is indexed once, and the shortest first, since a copy is longer than what it quotes.
    by_length = np.argsort(found.counts[firsts], kind="stable")
    place = np.full(len(texts), -1, np.int32)
    place[firsts[by_length]] = np.arange(count)
    common = int(np.clip(COMMON_SHARE * count, *COMMON_COUNTS))
    index = _Index.of(found.hashes, place[found.owners], count, common)

    copies, originals, whole = index.matches()
    cluster = np.arange(count)
    # Where texts are put together from stock phrases, each is like the next, and the chain is no one text's copies.
    # Within a chain too long for a group, only whole quotations count.
    for chosen in (whole, np.ones_like(whole)):
        joined = components(count, copies[chosen], originals[chosen])
        cluster = np.where(np.bincount(joined)[joined] > common, cluster, joined)
    return cluster[place[firsts]][wording]


@dataclass
class _Index:
    """The shingles that a few texts share. Each entry is a shingle's hash, with a text's number in its low bits."""

    entries: np.ndarray  # uint64, sorted
    texts: np.ndarray  # each entry's text
    holders: np.ndarray  # for each shingle, the number of its entries
    sizes: np.ndarray  # each text's number of shingles, less those that are boilerplate
    needed: np.ndarray  # how many of those a near-copy has

    @classmethod
    def of(cls, hashes: np.ndarray, owners: np.ndarray, count: int, common: int) -> "_Index":
        """Shingles whose owner is -1 are left out. The hashes are overwritten."""
        low_bits = np.uint64((1 << count.bit_length()) - 1)
        hashes &= ~low_bits
        hashes |= owners.view(np.uint32)
        entries = hashes[owners >= 0]
        entries.sort()
        entries = entries[_changes(entries)]
        texts = entries.astype(np.int32) & np.int32(low_bits)
        holders = np.diff(np.flatnonzero(_changes(entries | low_bits)), append=len(entries))
        each_holders = np.repeat(holders.clip(max=common + 1).astype(np.uint8), holders)

        sizes = np.bincount(texts[each_holders <= common], minlength=count)
        needed = np.maximum(LEAST_SHARED, LEAST_SHARE * sizes)
        distinctive = np.bincount(texts[each_holders <= RARE], minlength=count) > 1
        needed[distinctive] = np.minimum(needed, sizes)[distinctive]
        shared = (each_holders > 1) & (each_holders <= common)
        return cls(entries[shared], texts[shared], holders[(holders > 1) & (holders <= common)], sizes, needed)

    def matches(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The texts that are near-copies, what each is a copy of, and whether it has the whole of that."""
        texts, others = self._candidates()
        rank = np.arange(len(texts)) - np.searchsorted(texts, texts)
        shared = np.zeros(len(texts), np.int64)
        for turn in range(CANDIDATES):
            now = rank == turn
            shared[now] = self._shared(texts[now], others[now])
        matched = shared >= self.needed[others]
        return texts[matched], others[matched], (shared == self.sizes[others])[matched]

    def _candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a text and a shorter one, by text and then likeliest first.

        Each shingle votes for the shortest text that has it, and the rarer it is the more its vote counts.
        """
        count = len(self.needed)
        may_be_copied = np.bincount(self.texts, minlength=count) >= self.needed
        shortest = np.repeat(self.texts[np.cumsum(self.holders) - self.holders], self.holders)
        voting = may_be_copied[shortest] & (self.texts != shortest)
        votes = (self.texts[voting].astype(np.int64) * count + shortest[voting]) << 8
        votes |= np.repeat(self.holders.astype(np.uint8), self.holders)[voting]
        votes.sort()
        starts = np.flatnonzero(_changes(votes >> 8))
        weights = np.add.reduceat(1 / (votes.astype(np.uint8) - np.float32(1)), starts)
        seconded = np.diff(starts, append=len(votes)) > 1
        texts, others = np.divmod(votes[starts[seconded]] >> 8, count)
        order = np.lexsort([-weights[seconded], texts])
        return texts[order], others[order]

    def _shared(self, texts: np.ndarray, others: np.ndarray) -> np.ndarray:
        """How many shingles each of these distinct texts has in common with its other."""
        # The bits that turn a text's entry into the other text's entry for the same shingle.
        turn = np.zeros(len(self.needed), np.uint32)
        turn[texts] = texts ^ others
        asked = np.flatnonzero((turn > 0)[self.texts])
        owners = self.texts[asked]
        wanted = self.entries[asked] ^ turn[owners]
        has = self.entries[np.searchsorted(self.entries, wanted)] == wanted
        return np.bincount(owners[has], minlength=len(turn))[texts]


def _changes(values: np.ndarray) -> np.ndarray:
    """Where a value differs from the one before it."""
    changes = np.ones(len(values), bool)
    changes[1:] = values[1:] != values[:-1]
    return changes
