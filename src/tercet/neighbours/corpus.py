"""The texts that are searched, with all that is computed of them once for any number of queries."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np
import pyarrow as pa

from tercet.data.windows import Windows
from tercet.neighbours.nearest import unit
from tercet.neighbours.passages import Cut, joined_windows, passages_of, take_windows, uncut
from tercet.neighbours.shortlist import LEAST_CELLS, Shortlist
from tercet.neighbours.words import WordIndex

# A text's side of a search, which decides its prompt.
QUERY = 0
ANSWER = 1
Embed = Callable[[pa.Array, int], np.ndarray]  # texts, and their side, to new vectors
KEY_BYTES = 16


def unit_vectors(texts: pa.Array, embed: Embed, side: int) -> np.ndarray:
    """A vector of length one for each text. Equal texts are computed once."""
    coded = texts.dictionary_encode()
    vectors = unit(embed(coded.dictionary, side), in_place=True)
    return vectors if len(vectors) == len(texts) else vectors[coded.indices.to_numpy()]


def text_keys(texts: pa.Array) -> np.ndarray:
    """A hash of each text's very bytes. A fingerprint would not do, since case and spacing may change a vector."""
    digests = b"".join([blake2b(text.encode(), digest_size=KEY_BYTES).digest() for text in texts.to_pylist()])
    return np.frombuffer(digests, f"S{KEY_BYTES}")


@dataclass
class Encoded:
    """What one encoder made of some texts, without the texts.

    Attributes:
        keys: Each text's hash.
        windows: Where its passages lie.
        vectors: A unit vector for each passage.
    """

    keys: np.ndarray
    windows: Windows
    vectors: np.ndarray

    def places_of(self, keys: np.ndarray) -> np.ndarray:
        """Where each of these keys stands, or -1."""
        places = {key: place for place, key in enumerate(self.keys.tolist())}
        return np.array([places.get(key, -1) for key in keys.tolist()], np.int64)


class Corpus:
    """Texts as passages, with their vectors and their words. Each is computed when it is first needed.

    Args:
        texts: The texts.
        embed: Gives vectors.
        cut: Cuts long texts into passages. By default, the encoder truncates them.
    """

    def __init__(self, texts: pa.Array, embed: Embed, cut: Cut = uncut) -> None:
        self.texts = texts
        self.embed = embed
        self.cut = cut
        self.shortlist: Shortlist | None = None

    @cached_property
    def windows(self) -> Windows:
        return self.cut(self.texts)

    @property
    def is_cut(self) -> bool:
        """Whether any text has several passages."""
        return len(self.windows) > len(self.texts)

    @cached_property
    def owners(self) -> np.ndarray:
        """The text of each passage."""
        return self.windows.owners

    @cached_property
    def passages(self) -> pa.Array:
        return passages_of(self.texts, self.windows)

    @cached_property
    def vectors(self) -> np.ndarray:
        """A unit vector for each passage."""
        return unit_vectors(self.passages, self.embed, ANSWER)

    @cached_property
    def words(self) -> WordIndex:
        """Of the passages."""
        return WordIndex(self.passages)

    def prepare(self, words: bool) -> None:
        """Compute now what queries that come one at a time will need, and the index of `words` if they use it."""
        if self.vectors.size >= LEAST_CELLS:
            self.shortlist = Shortlist(self.vectors)
        self.passages, self.owners  # noqa: B018
        if words:
            self.words  # noqa: B018

    def encode(self, earlier: Encoded | None) -> tuple[Encoded, int]:
        """Compute the passages and their vectors now, except for the texts that have been encoded before.

        Args:
            earlier: What the same encoder made of any texts, in any order.

        Returns:
            What there is to keep of this corpus, and how many of its texts were new.
        """
        keys = text_keys(self.texts)
        if earlier is None:
            return Encoded(keys, self.windows, self.vectors), len(keys)
        if np.array_equal(keys, earlier.keys):
            self.windows = earlier.windows
            self.vectors = earlier.vectors
            return earlier, 0
        places = earlier.places_of(keys)
        is_new = places < 0
        added = Corpus(self.texts.filter(is_new), self.embed, self.cut)
        places[is_new] = len(earlier.keys) + np.arange(len(added.texts))
        self.windows, passages = take_windows(joined_windows([earlier.windows, added.windows]), places)
        self.vectors = earlier.vectors.take(passages, axis=0, mode="clip")
        if len(added.texts):
            self.vectors[passages >= len(earlier.vectors)] = added.vectors
        return Encoded(keys, self.windows, self.vectors), len(added.texts)
