"""Hashes of texts' words, and of their runs of words, computed on Arrow's buffers. Runs save some of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from string import ascii_lowercase, digits

import numpy as np
import pyarrow as pa

# The bytes that are hashed at a time. So few stay in a core's cache.
BLOCK_BYTES = 1 << 18
# Past so many bytes in all, and so many a text, only a sample of the shingles is kept. It is the same in every text.
SAMPLED_BYTES = 50_000_000
SAMPLED_BYTES_A_TEXT = 200
# What mail programs put before a reply or a forward, in several languages, and the mark of a retweet.
REPLY_MARKS = (b"re", b"fw", b"fwd", b"aw", b"wg", b"sv", b"rv", b"tr", b"rt")

ODD = np.uint64(0x9E3779B97F4A7C15)
# For a word of so many bytes, up to eight, the bits of a uint64 that it fills.
FILLED = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)
MARKS = np.array([int.from_bytes(mark, "little") for mark in REPLY_MARKS], np.uint64)
# For `bytes.translate`: letters in lower case, and 0 for the spaces and punctuation of ASCII.
FOLDED = bytes(byte if byte > 127 or chr(byte) in ascii_lowercase + digits else 0 for byte in bytes(range(256)).lower())


@dataclass
class Shingles:
    """What some texts are compared by."""

    wordings: np.ndarray  # a hash of each text's words, whatever its case, punctuation and reply marks
    counts: np.ndarray  # each text's number of words
    hashes: np.ndarray  # of each run of words, in which any number is like any other
    owners: np.ndarray  # the text that each run is in


def shingles(texts: pa.ChunkedArray, width: int = 3, whole: bool = False) -> Shingles:
    """Hash the words of some texts.

    Args:
        texts: A column of large strings, with at least one row.
        width: The words of a shingle.
        whole: Whether to keep every shingle, however long the texts are.

    Returns:
        The hashes of each text and of its shingles.
    """
    share = 1 if whole else max(SAMPLED_BYTES, SAMPLED_BYTES_A_TEXT * len(texts)) / max(1, texts.nbytes)
    highest = np.uint64(min(2**64 - 1, int(share * 2**64)))
    parts = []
    done = 0
    for content, ends in _blocks(texts):
        parts.append(_of_block(content, ends, done, width, highest))
        done += len(ends) - 1
    return Shingles(*map(np.concatenate, zip(*parts, strict=True)))


def _blocks(texts: pa.ChunkedArray) -> Iterator[tuple[bytes, np.ndarray]]:
    """The bytes of a few whole texts at a time, and the offsets that part them."""
    for chunk in filter(len, texts.chunks):
        _, offsets, content = chunk.buffers()
        ends = np.frombuffer(offsets, np.int64)[chunk.offset : chunk.offset + len(chunk) + 1]
        cuts = np.searchsorted(ends, np.arange(ends[0], ends[-1], BLOCK_BYTES))
        for first, last in pairwise(np.unique([0, *cuts, len(chunk)])):
            own = content[ends[first] : ends[last]].to_pybytes() if content else b""
            yield own, ends[first : last + 1] - ends[first]


def _of_block(content: bytes, ends: np.ndarray, first: int, width: int, highest: np.uint64) -> tuple[np.ndarray, ...]:
    """The fields of `Shingles`, for texts that are numbered from `first`."""
    folded = content.translate(FOLDED) + bytes(8)
    starts, lengths = _words(folded, ends)
    # A word is known by its length and its first and last eight bytes.
    eights = np.ndarray(len(content) + 1, "<u8", folded, strides=(1,))
    words = eights[starts] & FILLED[np.minimum(lengths, 8)]
    is_number = (words & np.uint64(0xF0)) == ord("0")
    long = np.flatnonzero(lengths > 8)
    words[long] += _mixed(eights[starts[long] + lengths[long] - 8] + lengths[long].view(np.uint64))
    kept = np.ones(len(words), bool)
    short = np.flatnonzero(lengths <= max(map(len, REPLY_MARKS)))
    kept[short] = ~np.isin(words[short], MARKS)
    words = _mixed(words[kept])

    bounds = np.searchsorted(starts[kept], ends)
    counts = np.diff(bounds)
    owners = np.repeat(np.arange(first, first + len(counts), dtype=np.int32), counts)
    position = np.arange(len(words)) - np.repeat(bounds[:-1], counts)
    totals = np.append(np.uint64(0), np.cumsum(_mixed(words + position.view(np.uint64))))
    # A text with no words, such as `:)`, is like no other.
    wordings = np.where(counts > 0, np.diff(totals[bounds]), np.arange(first, first + len(counts), dtype=np.uint64))

    words[is_number[kept]] = ODD
    last = width - 1
    hashes = words[: max(0, len(words) - last)]
    for offset in range(1, width):
        hashes = hashes * ODD + words[offset : offset + len(hashes)]
    hashes = _mixed(hashes)
    within = (position[last:] >= last) & (hashes <= highest)
    return wordings, counts, hashes[within] * ODD, owners[last:][within]


def _words(folded: bytes, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each word starts, and its length in bytes."""
    codes = np.frombuffer(folded, np.uint8)
    inside = codes > 0
    parted = np.ones(len(codes), bool)  # from the byte before
    parted[1:] = inside[1:] != inside[:-1]
    parted[ends] = True
    if not folded.isascii():
        parted[_unspaced_starts(codes)] = True
    edges = np.flatnonzero(parted)
    is_word = np.flatnonzero(inside[edges])
    starts = edges[is_word]
    return starts, edges[is_word + 1] - starts


def _unspaced_starts(codes: np.ndarray) -> np.ndarray:
    """In scripts with no spaces, certain characters start a word, so that words have about their usual length."""
    starts = np.flatnonzero((codes & 0xF0) == 0xE0)  # of the characters that take three bytes
    lead, middle, last = (codes[starts + offset].astype(np.int32) for offset in range(3))
    point = (lead & 0x0F) << 12 | (middle & 0x3F) << 6 | last & 0x3F
    chinese_or_japanese = (point >= 0x3000) & (point < 0xA000)
    thai_to_myanmar = (point >= 0x0E00) & (point < 0x10A0)
    khmer = (point >= 0x1780) & (point < 0x1800)
    return starts[chinese_or_japanese & (point % 2 == 0) | (thai_to_myanmar | khmer) & (point % 4 == 0)]


def _mixed(values: np.ndarray) -> np.ndarray:
    """Each uint64 with its bits spread over the whole."""
    values = values * ODD
    values ^= values >> np.uint64(32)
    values *= ODD
    return values
