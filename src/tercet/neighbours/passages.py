"""A corpus's texts as passages that the encoder reads whole. A text that fits is its own only passage."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.data.tokens import Tokenise, Tokenization
from tercet.data.windows import Windows

# The least share of a passage that the next one repeats. With more, a longer sentence lies whole in one of them, and
# there are more passages to encode.
OVERLAP = 0.25
STEP = 256  # texts that are tokenised at a time. More take more memory, and keep other threads from the tokenizer

Cut = Callable[[pa.Array], Windows]  # texts to their passages, counted in characters


def uncut(texts: pa.Array) -> Windows:
    """Each text as one passage."""
    ends = np.asarray(pc.utf8_length(texts), np.int64)
    return Windows(np.arange(len(texts) + 1), np.zeros_like(ends), ends)


def cutter(tokenise: Tokenise, tokenization: Tokenization, side: int) -> Cut:
    """Make what cuts long texts into passages.

    A first passage is what truncation would leave, so a long query still has a cosine of one with its own copy.

    Args:
        tokenise: The encoder's tokenizer.
        tokenization: How the encoder's task reads a text.
        side: The place of the texts' prompt.

    Returns:
        A function from texts to their passages.
    """
    size = max(1, tokenization.max_length - tokenise.added_tokens(tokenization.prompt(side)))

    def cut(texts: pa.Array) -> Windows:
        # ASCII never has more tokens than characters, but for the one that some tokenizers start a text with.
        fits = np.asarray(pc.string_is_ascii(texts)) & (np.asarray(pc.binary_length(texts)) < size)
        doubtful = np.flatnonzero(~fits)
        parts = [uncut(texts.filter(fits))]
        for start in range(0, len(doubtful), STEP):
            some = texts.take(doubtful[start : start + STEP]).to_pylist()
            parts.append(tokenise.windows(some, size, int(OVERLAP * size), full=True))
        order = np.argsort(np.concatenate([np.flatnonzero(fits), doubtful]))
        return take_windows(joined_windows(parts), order)[0]

    return cut


def joined_windows(parts: list[Windows]) -> Windows:
    """The windows of several lists of texts, end to end."""
    counts = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
    starts = np.concatenate([part.starts for part in parts])
    ends = np.concatenate([part.ends for part in parts])
    return Windows(counts.cumsum(), starts, ends)


def take_windows(windows: Windows, texts: np.ndarray) -> tuple[Windows, np.ndarray]:
    """The windows of the texts at these places, and the place that each of those windows had."""
    counts = np.diff(windows.offsets)[texts]
    offsets = np.concatenate([[0], counts.cumsum()])
    places = np.arange(offsets[-1]) + (windows.offsets[texts] - offsets[:-1]).repeat(counts)
    return Windows(offsets, windows.starts[places], windows.ends[places]), places


def passages_of(texts: pa.Array, windows: Windows) -> pa.Array:
    """The words of each window."""
    if len(windows) == len(texts):
        return texts
    return pa.array(windows.passages(texts.to_pylist()), texts.type)
