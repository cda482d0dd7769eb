"""What a word is, in every script. BM25, the reports and the choice of an encoder all split texts here.

So does the shallow member, whose stored terms would no longer match if a word came to mean something else.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

# The scripts that put no spaces between words. Each of their letters, with its marks, counts as a word.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# What belongs to the letter before it: accents and vowel signs, joiners, a soft hyphen, and half-width kana's voicing.
_ATTACHED = r"\p{M}\u200c\u200d\u00ad\uff9e\uff9f"
# What a writer may put in or leave out: invisible characters, the vowel points of Hebrew and Arabic, Arabic's
# stretching of a letter, and the dot that Turkish `İ` keeps in lower case.
_OPTIONAL = regex.compile(r"\p{Default_Ignorable_Code_Point}|(?=\p{Mn})[\u0591-\u06ff]|\u0640|(?<=i)\u0307")
# The same words where there is only ASCII, which `re` reads several times as fast.
_ASCII_WORD = re.compile(r"\w+")
_ASCII_WORD_OR_SIGN = re.compile(r"\w+|\S")


def word_pattern(unspaced: str) -> regex.Pattern[str]:
    """Compile the definition of a word: a run of letters and digits, with whatever is attached to them.

    Args:
        unspaced: The inside of a character class. Each of these letters is a word by itself.

    Returns:
        A pattern with no groups.
    """
    letter = r"[\p{L}\p{N}_]"
    spaced = f"[{letter}--[{unspaced}]]"
    return regex.compile(f"{spaced}[{spaced}{_ATTACHED}]*|{letter}[{_ATTACHED}]*", regex.VERSION1)


WORD = word_pattern(UNSPACED)
WORD_OR_SIGN = regex.compile(rf"{WORD.pattern}|(?=\S)\X", regex.VERSION1)


def folded(word: str) -> str:
    """The form that a word shares with its other cases, widths and Unicode spellings."""
    return _OPTIONAL.sub("", normalize("NFKC", normalize("NFKC", word).casefold()))


def words(text: str) -> list[str]:
    """A text's words, in order and folded."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return list(filter(None, map(folded, WORD.findall(text))))


def words_and_signs(text: str) -> list[str]:
    """A text's words, its punctuation marks and its emoji, in order and folded."""
    if text.isascii():
        return _ASCII_WORD_OR_SIGN.findall(text.lower())
    return list(filter(None, map(folded, WORD_OR_SIGN.findall(text))))


@dataclass
class Words:
    """The words of many texts, in order, as arrays.

    Attributes:
        vocabulary: The distinct words.
        codes: Each word's place in the vocabulary.
        owners: The text that each word is in.
    """

    vocabulary: list[str]
    codes: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, texts: pa.Array) -> "Words":
        """What `words` gives for each text. Whatever stands between two spaces is split once, however often it does."""
        whole = cls.between_spaces(texts)
        return whole.replaced([words(run) for run in whole.vocabulary])

    @classmethod
    def between_spaces(cls, texts: pa.Array) -> "Words":
        """Whatever stands between each text's spaces, as it is written."""
        runs = pc.ascii_split_whitespace(texts)
        coded = runs.flatten().dictionary_encode()
        return cls(coded.dictionary.to_pylist(), coded.indices.to_numpy(), runs.value_parent_indices().to_numpy())

    def replaced(self, parts: Sequence[Sequence[str]]) -> "Words":
        """The same texts, in which each word of the vocabulary gives way to its own list of any number of words."""
        numbers: dict[str, int] = {}
        codes = np.array([numbers.setdefault(part, len(numbers)) for own in parts for part in own], np.int32)
        sizes = np.array([len(own) for own in parts], np.int64)
        counts = sizes[self.codes]
        # The new words are runs of `codes`, and each run is moved from where it ends there to where it ends here.
        shifts = sizes.cumsum()[self.codes] - counts.cumsum()
        places = np.arange(counts.sum()) + shifts.repeat(counts)
        return Words(list(numbers), codes[places], self.owners.repeat(counts))
