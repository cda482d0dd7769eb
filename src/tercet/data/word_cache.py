"""Tokenising a column a word at a time, straight from Arrow's buffers.

A tokenizer takes microseconds for each word, and most words have come before. So each distinct word is tokenised once.
A word keeps the spaces before it, which is where tokenizers part a text too, so the ids are the tokenizer's own.
"""

import sys
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from tercet.data.inputs import Inputs
from tercet.data.tokens import CHARACTERS_PER_TOKEN, Tokenise, Tokenization, prepared
from tercet.tables.table import TEXT

SPACE = ord(" ")
# The cache is emptied when it holds so many words. More take more memory, at about 130 bytes each.
MOST_WORDS = 400_000
# A word of more bytes than this, such as a clause in a script without spaces, is unlikely to come again.
LONGEST_WORD = 48


@dataclass
class Pieces:
    """The word pieces of some texts, laid end to end, with the tokenizer's marks around each text."""

    ids: np.ndarray
    offsets: np.ndarray  # text i is pieces offsets[i] to offsets[i + 1]
    truncated: np.ndarray  # for each text, whether it lost pieces
    marks: int  # how many of each text's pieces are those marks

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @classmethod
    def joined(cls, parts: list["Pieces"]) -> "Pieces":
        """One part or more, end to end."""
        offsets = np.concatenate([[0], *(part.lengths for part in parts)]).cumsum()
        truncated = np.concatenate([part.truncated for part in parts])
        return cls(np.concatenate([part.ids for part in parts]), offsets, truncated, parts[0].marks)


class WordCache:
    """Gives single texts the ids that `Tokenise` gives them, many times as fast. Threads may share it."""

    def __init__(self, tokenise: Tokenise) -> None:
        self.tokenise = tokenise
        self._ids: dict[bytes, bytes] = {}  # each word's, as int32
        marked = tokenise.tokenizer.encode("a")
        own = np.flatnonzero(np.array(marked.special_tokens_mask) == 0)
        self._before = np.array(marked.ids[: own[0]], np.int32)
        self._after = np.array(marked.ids[own[-1] + 1 :], np.int32)
        self.marks = np.concatenate([self._before, self._after])

    def __call__(self, inputs: Inputs, tokenization: Tokenization) -> Pieces:
        """Tokenise some rows.

        Args:
            inputs: One row or more, each of one text.
            tokenization: How the texts are cleaned up and cut.

        Returns:
            Their pieces.
        """
        pieces = self._pieces(inputs, tokenization)
        if tokenization.fields == 1 or not pieces.truncated.any():
            return pieces
        shared = self._pieces(self.tokenise.with_fair_shares(inputs, pieces.truncated, tokenization), tokenization)
        return replace(shared, truncated=pieces.truncated)

    def _pieces(self, inputs: Inputs, tokenization: Tokenization) -> Pieces:
        texts, trimmed = _texts(inputs, tokenization)
        words, first_words = _words(texts)
        encoded = words.dictionary_encode()
        entries = [*self._looked_up(encoded.dictionary.to_pylist()), self._before.tobytes(), self._after.tobytes()]

        # The marks before and after each text are two more words.
        starts = first_words + 2 * np.arange(len(first_words))
        sequence = np.empty(starts[-1], np.intp)
        is_word = np.ones(starts[-1], bool)
        for places, entry in (starts[:-1], len(entries) - 2), (starts[1:] - 1, len(entries) - 1):
            sequence[places] = entry
            is_word[places] = False
        sequence[is_word] = encoded.indices.to_numpy()

        ids, ends = _expanded(entries, sequence)
        offsets = np.concatenate([[0], ends[starts[1:] - 1]])
        return self._cut(Pieces(ids, offsets, trimmed, len(self.marks)), tokenization)

    def _looked_up(self, words: list[bytes]) -> list[bytes]:
        found = list(map(self._ids.get, words))
        missing = [place for place, ids in enumerate(found) if ids is None]
        if not missing:
            return found  # type: ignore[return-value]
        if len(self._ids) + len(missing) > MOST_WORDS:
            self._ids = {}
        split = self.tokenise.unmarked([words[place].decode() for place in missing])
        flat = np.fromiter(chain.from_iterable(split), np.int32).tobytes()
        end = 0
        for place, ids in zip(missing, split, strict=True):
            start = end
            end += 4 * len(ids)
            found[place] = flat[start:end]
            if len(words[place]) <= LONGEST_WORD:
                self._ids[words[place]] = flat[start:end]
        return found  # type: ignore[return-value]

    def _cut(self, pieces: Pieces, tokenization: Tokenization) -> Pieces:
        """The pieces that are left once each text is within the length limit."""
        limit = tokenization.max_length
        lengths = pieces.lengths
        if tokenization.windowed or lengths.max() <= limit:  # a sum of pieces needs no windows
            return pieces
        from_start = {"start": limit - len(self._after), "end": len(self._before), "ends": limit // 2}
        head = from_start[tokenization.truncate]
        positions = np.arange(len(pieces.ids)) - pieces.offsets[:-1].repeat(lengths)
        kept = (positions < head) | (lengths.repeat(lengths) - positions <= limit - head)
        offsets = np.concatenate([[0], lengths.clip(max=limit).cumsum()])
        return Pieces(pieces.ids[kept], offsets, pieces.truncated | (lengths > limit), pieces.marks)


def _texts(inputs: Inputs, tokenization: Tokenization) -> tuple[pa.Array, np.ndarray]:
    """The texts as the tokenizer gets them, and which of them were trimmed. Most need no pass through Python."""
    column = inputs.text
    texts = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    most = sys.maxsize if tokenization.windowed else tokenization.max_length * CHARACTERS_PER_TOKEN
    if tokenization.cleanup == "none" and not tokenization.prompt(0) and np.diff(_bounds(texts)).max() <= most:
        return texts, np.zeros(len(texts), bool)
    whole = texts.to_pylist()
    return pa.array(prepared(whole, 0, most, tokenization), TEXT), np.array([len(text) > most for text in whole])


def _bounds(texts: pa.Array) -> np.ndarray:
    """Where in the array's buffer each text starts, and where the last ends."""
    return np.frombuffer(texts.buffers()[1], np.int64)[texts.offset : texts.offset + len(texts) + 1]


def _words(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """All the words, as a view of the texts' bytes; and the place of each text's first word, and then their count."""
    bounds = _bounds(texts)
    content = (texts.buffers()[2] or pa.py_buffer(b""))[bounds[0] : bounds[-1]]
    bounds = bounds - bounds[0]
    data = np.frombuffer(content, np.uint8)
    begins = np.zeros(len(data) + 1, bool)
    begins[1:-1] = (data[1:] == SPACE) & (data[:-1] > SPACE)
    begins[bounds] = True
    offsets = np.flatnonzero(begins).astype(np.int64, copy=False)
    words = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), content])
    return words, np.searchsorted(offsets, bounds)


def _expanded(entries: list[bytes], sequence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids of a sequence of the entries, end to end, and where each entry of the sequence ends among them."""
    # Arrow copies runs of bytes in one pass, where NumPy would need an index for every id.
    taken = pa.array(entries, pa.large_binary()).take(sequence)
    ends = _bounds(taken)[1:] // 4
    return np.frombuffer(taken.buffers()[2], np.int32, ends[-1]), ends
