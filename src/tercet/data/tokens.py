"""The one path from texts to token arrays, clean-up included, for training and prediction alike."""

import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

from tercet.data.fields import BREAK, within_shares
from tercet.data.inputs import Inputs
from tercet.data.windows import Windows, character_windows, token_windows

CHUNK_ROWS = 4096
CHUNK_BYTES = 2_000_000  # of texts that are read whole, since the tokenizer holds some hundred bytes for each token
# The share of a window that the next one reads again. More parts fewer sentences, and takes longer.
OVERLAP = 1 / 8
# Far more characters than any token has. Trimming there spares tokenising a huge text only to drop most of it.
CHARACTERS_PER_TOKEN = 64

# Applied in order. Plain patterns with no look-around, so that an export can save them for other regex engines.
TREEBANK = [
    (r"-(?:LRB|lrb)- ?", "("),
    (r" ?-(?:RRB|rrb)-", ")"),
    (r"-(?:LSB|lsb)- ?", "["),
    (r" ?-(?:RSB|rsb)-", "]"),
    (r"-(?:LCB|lcb)- ?", "{"),
    (r" ?-(?:RCB|rcb)-", "}"),
    (r"``|''|[“”„]", '"'),
    (r"[`‘’]", "'"),
    (r"(?i) (n't|'s|'re|'ve|'ll|'d|'m)\b", r"\1"),
    (r"\\([/*])", r"\1"),
]
RULES: dict[str, list[tuple[str, str]]] = {"none": [], "treebank": TREEBANK}


@dataclass(frozen=True)
class Tokenization:
    """How a task's texts become sequences of tokens."""

    max_length: int
    cleanup: str = "none"
    cross: bool = True  # a pair is one sequence, rather than two
    token_types: bool = True
    prompts: tuple[str, ...] = ()  # put before each text of a row; the last one serves any further texts
    # What is kept of a long text: its "start" or its "end". A single text may also keep both "ends", or lose "none",
    # and is then read in windows of `max_length`.
    truncate: str = "start"
    fields: int = 1  # of a single text, which share `max_length` fairly. Each but the last is one line

    @property
    def windowed(self) -> bool:
        return self.truncate == "none"

    def prompt(self, place: int) -> str:
        return self.prompts[min(place, len(self.prompts) - 1)] if self.prompts else ""


def default_prompts(prompt: str, cross: bool) -> list[str]:
    """A model's default prompt begins each sequence, so the second text of a cross-encoded pair has none."""
    if not prompt:
        return []
    return [prompt, ""] if cross else [prompt]


@dataclass
class Tokens:
    """Sequences laid end to end. A row owns one or more of them, as a pair that is encoded apart owns two."""

    ids: np.ndarray
    types: np.ndarray
    offsets: np.ndarray  # sequence i is tokens offsets[i] to offsets[i + 1]
    row_offsets: np.ndarray  # row i is sequences row_offsets[i] to row_offsets[i + 1]
    truncated: np.ndarray  # for each row, whether it lost tokens
    windowed: bool = False  # a row's sequences are windows of one text, whose outputs are yet to be pooled

    def __len__(self) -> int:
        return len(self.truncated)

    def row_lengths(self) -> np.ndarray:
        """The tokens in each row."""
        return np.diff(self.offsets[self.row_offsets])

    def by_window(self) -> "Tokens":
        """The same tokens with each window as a row of its own. Rows that are not in windows stay as they are."""
        if not self.windowed:
            return self
        count = len(self.offsets) - 1
        return replace(self, row_offsets=np.arange(count + 1), truncated=np.zeros(count, bool), windowed=False)


class Tokenise:
    """A checkpoint's tokenizer, safe to share between tasks and threads."""

    def __init__(self, tokenizer: Tokenizer, parallel: bool = True) -> None:
        self.tokenizer = tokenizer
        self.parallel = parallel  # whether it may use the library's pool, which has a thread for every core
        self._lock = threading.Lock()  # the length limit is state inside the tokenizer

    def __call__(self, inputs: Inputs, tokenization: Tokenization) -> Tokens:
        """The tokens of all the rows. Those of many rows go to memory-mapped scratch files."""
        if len(inputs) <= _chunk_rows(inputs, tokenization):
            return self._chunk(inputs, tokenization)
        with tempfile.TemporaryFile() as ids, tempfile.TemporaryFile() as types:
            lengths = [np.zeros(1, np.int64)]
            sequences = [np.zeros(1, np.int64)]
            truncated = []
            for chunk in self.chunks(inputs, tokenization):
                ids.write(chunk.ids.data)
                types.write(chunk.types.data)
                lengths.append(np.diff(chunk.offsets))
                sequences.append(np.diff(chunk.row_offsets))
                truncated.append(chunk.truncated)
            ids.flush()
            types.flush()
            return Tokens(
                np.memmap(ids, np.int32, "r"),
                np.memmap(types, np.uint8, "r"),
                np.concatenate(lengths).cumsum(),
                np.concatenate(sequences).cumsum(),
                np.concatenate(truncated),
                tokenization.windowed,
            )

    def chunks(self, inputs: Inputs, tokenization: Tokenization) -> Iterator[Tokens]:
        step = _chunk_rows(inputs, tokenization)
        for start in range(0, len(inputs), step):
            yield self._chunk(inputs[start : start + step], tokenization)

    def added_tokens(self, prompt: str) -> int:
        """How many tokens a single text gains from this prompt and from the special tokens."""
        with self._lock:
            self.tokenizer.no_truncation()
            return len(self.tokenizer.encode(prompt))

    def windows(self, texts: Sequence[str], size: int, overlap: int, full: bool = False) -> Windows:
        """Cut texts into overlapping windows.

        Args:
            texts: The texts, however long.
            size: The most tokens in a window, not counting a prompt or the special tokens.
            overlap: The tokens that neighbouring windows share. It must be less than `size`.
            full: Make each window as long as it may be, so that the first is what truncation would leave of the text.

        Returns:
            The windows, counted in characters. Their `passages` are the pieces of text.
        """
        with self._lock:
            self.tokenizer.no_truncation()
            encodings = self._batched(self.tokenizer.encode_batch, list(texts), add_special_tokens=False)
        return character_windows(texts, encodings, size, overlap, full)

    def unmarked(self, words: list[str]) -> list[list[int]]:
        """The ids of each of some words, whole, and without the marks that go around a text."""
        with self._lock:
            self.tokenizer.no_truncation()
            encodings = self._batched(self.tokenizer.encode_batch_fast, words, add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def with_fair_shares(self, inputs: Inputs, too_long: np.ndarray, tokenization: Tokenization) -> Inputs:
        """Single texts, of which those that are `too_long` have each field cut to its share of the length limit."""
        texts = inputs.text.to_pylist()
        most_characters = tokenization.max_length * CHARACTERS_PER_TOKEN
        with self._lock:
            self.tokenizer.no_truncation()
            added = len(self.tokenizer.encode(tokenization.prompt(0)))
            for row in np.flatnonzero(too_long):
                fields = texts[row].split(BREAK, tokenization.fields - 1)
                if len(fields) > 1:
                    fields = [_trimmed(field, most_characters, tokenization.truncate) for field in fields]
                    encodings = [self.tokenizer.encode(field, add_special_tokens=False) for field in fields]
                    room = max(0, tokenization.max_length - added - (len(fields) - 1))  # a line break may be a token
                    texts[row] = within_shares(fields, encodings, room, tokenization.truncate)
        return Inputs.of(texts)

    def _chunk(self, inputs: Inputs, tokenization: Tokenization) -> Tokens:
        if tokenization.windowed:
            return self._in_windows(inputs, tokenization)
        tokens = self._cut(inputs, tokenization)
        if tokenization.fields == 1 or inputs.is_pair or not tokens.truncated.any():
            return tokens
        shared = self._cut(self.with_fair_shares(inputs, tokens.truncated, tokenization), tokenization)
        return replace(shared, truncated=tokens.truncated)

    def _cut(self, inputs: Inputs, tokenization: Tokenization) -> Tokens:
        limit = tokenization.max_length
        most_characters = limit * CHARACTERS_PER_TOKEN
        whole = [column.to_pylist() for column in inputs.texts]
        trimmed = np.any([[len(text) > most_characters for text in column] for column in whole], axis=0)
        columns = [prepared(column, place, most_characters, tokenization) for place, column in enumerate(whole)]

        rows = zip(*columns, strict=True)
        cross_encoded = inputs.is_pair and tokenization.cross
        sequences = list(rows) if cross_encoded else list(chain.from_iterable(rows))
        sequences_a_row = 1 if cross_encoded else len(columns)
        encodings = self._encode(sequences, tokenization)

        offsets = np.cumsum([0, *map(len, encodings)], dtype=np.int64)
        ids = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32, offsets[-1])
        types = np.zeros(len(ids), np.uint8)
        if cross_encoded and tokenization.token_types:
            types = np.fromiter(chain.from_iterable(encoding.type_ids for encoding in encodings), np.uint8, len(ids))
        cut = np.array([len(encoding) >= limit and bool(encoding.overflowing) for encoding in encodings], bool)
        if tokenization.truncate == "ends":
            lengths = np.diff(offsets)
            kept = _at_ends(offsets, limit)
            ids = ids[kept]
            types = types[kept]
            cut = lengths > limit
            offsets = np.cumsum([0, *lengths.clip(max=limit)], dtype=np.int64)

        row_offsets = np.arange(len(inputs) + 1) * sequences_a_row
        truncated = cut.reshape(-1, sequences_a_row).any(axis=1) | trimmed
        return Tokens(ids, types, offsets, row_offsets, truncated)

    def _in_windows(self, inputs: Inputs, tokenization: Tokenization) -> Tokens:
        """Each window has the special tokens and the prompt around it, as a short text has."""
        prompt = tokenization.prompt(0)
        texts = [prompt + text for text in clean(inputs.text.to_pylist(), tokenization.cleanup)]
        bare, prompted, *encodings = self._encode([".", prompt.rstrip(), *texts], tokenization)
        after = bare.special_tokens_mask[::-1].index(0)
        before = min(len(prompted) - after, tokenization.max_length // 2)
        size = tokenization.max_length - before - after

        whole = [encoding.ids for encoding in encodings]
        windows = token_windows(np.array([len(ids) - before - after for ids in whole]), size, int(size * OVERLAP))
        sequences = []
        for owner, start, end in zip(
            windows.owners.tolist(), windows.starts.tolist(), windows.ends.tolist(), strict=True
        ):
            ids = whole[owner]
            sequences.append(ids[:before] + ids[before + start : before + end] + ids[len(ids) - after :])
        offsets = np.cumsum([0, *map(len, sequences)], dtype=np.int64)
        flat = np.fromiter(chain.from_iterable(sequences), np.int32, offsets[-1])
        return Tokens(flat, np.zeros(len(flat), np.uint8), offsets, windows.offsets, np.zeros(len(texts), bool), True)

    def _encode(self, sequences: list[Any], tokenization: Tokenization) -> list[Encoding]:
        with self._lock:
            if tokenization.truncate in ("ends", "none"):  # the tokenizer can drop only one end
                self.tokenizer.no_truncation()
            else:
                lost = "left" if tokenization.truncate == "end" else "right"
                self.tokenizer.enable_truncation(tokenization.max_length, strategy="longest_first", direction=lost)
            return self._batched(self.tokenizer.encode_batch_fast, sequences)

    def _batched(self, encode: Callable[..., list[Encoding]], sequences: list[Any], **keys: Any) -> list[Encoding]:
        """The library keeps a batch of one on the caller's thread."""
        if self.parallel:
            return encode(sequences, **keys)
        return [encode([sequence], **keys)[0] for sequence in sequences]


def _chunk_rows(inputs: Inputs, tokenization: Tokenization) -> int:
    if not tokenization.windowed:
        return CHUNK_ROWS
    return min(CHUNK_ROWS, max(1, len(inputs) * CHUNK_BYTES // max(1, inputs.nbytes)))


def prepared(texts: list[str], place: int, most_characters: int, tokenization: Tokenization) -> list[str]:
    """One column as the tokenizer gets it: trimmed, cleaned up, and after its prompt."""
    texts = clean([_trimmed(text, most_characters, tokenization.truncate) for text in texts], tokenization.cleanup)
    prompt = tokenization.prompt(place)
    return [prompt + text for text in texts] if prompt else texts


def _at_ends(offsets: np.ndarray, limit: int) -> np.ndarray:
    """Which tokens are within half the limit of their sequence's start or its end."""
    lengths = np.diff(offsets)
    from_start = np.arange(offsets[-1]) - offsets[:-1].repeat(lengths)
    from_end = lengths.repeat(lengths) - from_start
    return (from_start < limit // 2) | (from_end <= limit - limit // 2)


def _trimmed(text: str, most: int, kept: str) -> str:
    if kept == "ends" and len(text) > most:
        return f"{text[: most // 2]} {text[-most // 2 :]}"
    return text[-most:] if kept == "end" else text[:most]


def clean(texts: list[str], method: str) -> list[str]:
    for pattern, replacement in RULES[method]:
        replace = re.compile(pattern).sub
        texts = [replace(replacement, text) for text in texts]
    return texts
