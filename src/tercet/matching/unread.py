"""What an encoder does not read of a text: all that follows a cut, and words that its tokens cannot spell."""

from collections import Counter, defaultdict
from itertools import pairwise
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.data.inputs import Inputs
from tercet.data.tokens import Tokenise, Tokenization

WHOLLY_READ = 0
ADDED_TOKENS = 8  # more than any tokenizer puts around a text


def unread_parts(texts: pa.Array, tokenise: Tokenise, tokenization: Tokenization) -> np.ndarray:
    """A number for each text, which two texts share only if what the encoder misses is the same in both.

    Args:
        texts: Distinct texts.
        tokenise: The encoder's tokenizer.
        tokenization: How the encoder's task reads a text.

    Returns:
        `WHOLLY_READ` where it misses nothing. A text that is cut has a number of its own.
    """
    words = pc.utf8_split_whitespace(texts)
    coded = words.flatten().dictionary_encode()
    codes = coded.indices.to_numpy()
    missed = ~_is_spelt(coded.dictionary, tokenise, tokenization.max_length)[codes]
    owners = words.value_parent_indices().to_numpy()[missed]
    missed_words = defaultdict(list)
    for text, word in zip(owners.tolist(), coded.dictionary.take(codes[missed]).to_pylist(), strict=True):
        missed_words[text].append(_plain(word))

    parts = np.full(len(texts), WHOLLY_READ)
    numbers: dict[tuple[str, ...], int] = {(): WHOLLY_READ}
    for text, own in missed_words.items():
        parts[text] = numbers.setdefault(tuple(own), len(numbers))
    cut = _cut(texts, tokenise, tokenization)
    parts[cut] = len(numbers) + np.arange(len(cut))
    return parts


def _cut(texts: pa.Array, tokenise: Tokenise, tokenization: Tokenization) -> np.ndarray:
    """The places of the texts that lose tokens. ASCII never has more tokens than characters, so most need no look."""
    room = tokenization.max_length - len(tokenization.prompt(0).encode()) - ADDED_TOKENS
    short = pc.and_(pc.string_is_ascii(texts), pc.less_equal(pc.binary_length(texts), room))
    places = np.flatnonzero(~np.asarray(short))
    chunks = tokenise.chunks(Inputs.of(texts.take(places)), tokenization)
    return places[[cut for chunk in chunks for cut in chunk.truncated]]


def _is_spelt(words: pa.Array, tokenise: Tokenise, max_length: int) -> np.ndarray:
    """Whether each word's tokens hold all its characters.

    Looking for the unknown token would not do: many tokenizers drop accents, and with them the vowels of Hindi.
    """
    decoded = []
    for chunk in tokenise.chunks(Inputs.of(words), Tokenization(max_length)):
        ids = chunk.ids.tolist()
        sequences = [ids[start:end] for start, end in pairwise(chunk.offsets.tolist())]
        decoded += tokenise.tokenizer.decode_batch(sequences, skip_special_tokens=True)
    spellings = zip(map(_plain, words.to_pylist()), map(_plain, decoded), strict=True)
    return np.array([word == read or Counter(word) <= Counter(read) for word, read in spellings], bool)


def _plain(word: str) -> str:
    """Without case, spaces or variant forms of letters, and with each accent as a character of its own."""
    return normalize("NFKD", word).casefold().replace(" ", "")
