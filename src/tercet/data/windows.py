"""Cutting long texts into overlapping windows, which are measured in tokens and can be shown as passages."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tokenizers import Encoding


@dataclass(frozen=True)
class Windows:
    """Spans of some texts, in their order. Every text has at least one, and a text that fits has exactly one."""

    offsets: np.ndarray  # text i owns windows offsets[i] to offsets[i + 1]
    starts: np.ndarray  # of each window, counted from its text's start
    ends: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def owners(self) -> np.ndarray:
        """The text of each window."""
        return np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))

    def passages(self, texts: Sequence[str]) -> list[str]:
        """The words of each window, where the spans count the characters of these texts."""
        spans = zip(self.owners.tolist(), self.starts.tolist(), self.ends.tolist(), strict=True)
        return [texts[owner][start:end] for owner, start, end in spans]


def token_windows(lengths: np.ndarray, size: int, overlap: int) -> Windows:
    """Cover each text with the fewest windows, of equal length, so that none is a scrap left over at the end.

    Args:
        lengths: The tokens in each text.
        size: The most tokens in a window.
        overlap: The tokens that neighbouring windows share. It must be less than `size`.

    Returns:
        The windows, counted in tokens.
    """
    lengths = np.asarray(lengths, np.int64)
    counts = np.maximum(1, -(-(lengths - overlap) // (size - overlap)))
    offsets = np.concatenate([[0], counts.cumsum()])
    places = np.arange(offsets[-1]) - offsets[:-1].repeat(counts)
    # The windows share out all but the last `overlap` tokens, and each reads that many beyond its share.
    shared_out = (lengths - overlap).repeat(counts)
    starts = shared_out * places // counts.repeat(counts)
    ends = shared_out * (places + 1) // counts.repeat(counts) + overlap
    return Windows(offsets, starts, ends)


def _stretched(windows: Windows, lengths: np.ndarray, size: int) -> Windows:
    """As many windows, each as long as it may be, and evenly spaced. They overlap at least as much as before."""
    owners = windows.owners
    places = np.arange(len(windows)) - windows.offsets[owners]
    steps = np.maximum(1, np.diff(windows.offsets) - 1)
    starts = (lengths - size).clip(min=0)[owners] * places // steps[owners]
    return Windows(windows.offsets, starts, np.minimum(starts + size, lengths[owners]))


def character_windows(
    texts: Sequence[str], encodings: Sequence[Encoding], size: int, overlap: int, full: bool = False
) -> Windows:
    """The spans of characters that `token_windows` covers. A word that a window's edge parts is left to its neighbour.

    Args:
        texts: The texts.
        encodings: Their tokens, whole, with offsets and without special tokens.
        size: The most tokens in a window.
        overlap: The tokens that neighbouring windows share.
        full: Make each window as long as it may be, so that the first is what truncation would leave of the text.

    Returns:
        The windows, counted in characters. A text's first starts at 0, and its last ends where the text does.
    """
    lengths = np.array([len(encoding) for encoding in encodings], np.int64)
    windows = token_windows(lengths, size, overlap)
    if full:
        windows = _stretched(windows, lengths, size)
    starts = np.zeros(len(windows), np.int64)
    ends = np.array([len(text) for text in texts], np.int64)[windows.owners]
    for text in np.flatnonzero(np.diff(windows.offsets) > 1).tolist():
        characters = encodings[text].offsets
        words = encodings[text].word_ids
        # Each edge may move by half the overlap, so that no token falls between two windows.
        for later in range(windows.offsets[text] + 1, windows.offsets[text + 1]):
            first = _word_start(words, windows.starts[later], 1, overlap // 2)
            beyond = _word_start(words, windows.ends[later - 1], -1, overlap // 2)
            starts[later] = characters[first][0]
            ends[later - 1] = characters[beyond - 1][1]
    return Windows(windows.offsets, starts, ends)


def _word_start(words: list[int | None], token: int, direction: int, reach: int) -> int:
    """The nearest token in that direction that starts a word. If there is none within reach, it is the token itself."""
    nearby = (token + direction * distance for distance in range(reach + 1))
    return next((place for place in nearby if words[place] != words[place - 1]), token)


def mean_of_windows(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """[windows, width] to [texts, width], where text i owns windows offsets[i] to offsets[i + 1]."""
    return np.add.reduceat(values, offsets[:-1]) / np.diff(offsets)[:, None].astype(values.dtype)


def pooled_outputs(outputs: np.ndarray, offsets: np.ndarray, logits: bool) -> np.ndarray:
    """Join the outputs of each text's windows. `training/windows.py` does the same with gradients.

    Args:
        outputs: [windows, size].
        offsets: Text i owns windows offsets[i] to offsets[i + 1].
        logits: Whether the outputs are logits. Their odds are then averaged, so one sure window outweighs many that
            say nothing. Scores are averaged as they are.

    Returns:
        [texts, size]. A text of one window has that window's outputs.
    """
    if not logits:
        return mean_of_windows(outputs, offsets)
    highest = np.maximum.reduceat(outputs, offsets[:-1])
    odds = np.exp(outputs - highest.repeat(np.diff(offsets), axis=0))
    return highest + np.log(mean_of_windows(odds, offsets))
