"""The one path from texts to token arrays, clean-up included, for training and prediction alike."""

import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from tokenizers import Tokenizer

CHUNK_ROWS = 4096
# Far more characters than any token has. Trimming there spares tokenising a huge text only to drop most of it.
CHARACTERS_PER_TOKEN = 64

Column = Sequence[str] | Any  # a list of strings, or an Arrow array of them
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
    truncate: str = "start"  # what is kept of a long text: its "start", its "end" or, of a single text, both "ends"

    def prompt(self, place: int) -> str:
        return self.prompts[min(place, len(self.prompts) - 1)] if self.prompts else ""


def default_prompts(prompt: str, cross: bool) -> list[str]:
    """A model's default prompt begins each sequence, so the second text of a cross-encoded pair has none."""
    return [prompt, *[""] * cross] if prompt else []


@dataclass
class Tokens:
    """Sequences laid end to end. A row is one sequence, or two for a pair that is encoded apart."""

    ids: np.ndarray
    types: np.ndarray
    offsets: np.ndarray
    per_row: int
    truncated: np.ndarray  # for each row, whether it lost tokens

    def __len__(self) -> int:
        return len(self.truncated)

    def row_lengths(self) -> np.ndarray:
        return np.diff(self.offsets[:: self.per_row])


class Tokenise:
    """A checkpoint's tokenizer, safe to share between tasks and threads."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self._lock = threading.Lock()  # the length limit is state inside the tokenizer

    def __call__(self, texts: Sequence[Column], tokenization: Tokenization) -> Tokens:
        """Tokenise one column of texts, or two for pairs. Large inputs go to memory-mapped scratch files."""
        if len(texts[0]) <= CHUNK_ROWS:
            return self._chunk(texts, tokenization)
        with ExitStack() as stack:
            ids, types = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
            lengths, cut = [np.zeros(1, np.int64)], []
            for chunk in self.chunks(texts, tokenization):
                ids.write(chunk.ids.data)
                types.write(chunk.types.data)
                lengths.append(np.diff(chunk.offsets))
                cut.append(chunk.truncated)
            ids.flush()
            types.flush()
            mapped = np.memmap(ids, np.int32, "r"), np.memmap(types, np.uint8, "r")
            return Tokens(*mapped, np.concatenate(lengths).cumsum(), chunk.per_row, np.concatenate(cut))

    def chunks(self, texts: Sequence[Column], tokenization: Tokenization) -> Iterator[Tokens]:
        for start in range(0, len(texts[0]), CHUNK_ROWS):
            yield self._chunk([column[start : start + CHUNK_ROWS] for column in texts], tokenization)

    def _chunk(self, texts: Sequence[Column], tokenization: Tokenization) -> Tokens:
        most = tokenization.max_length * CHARACTERS_PER_TOKEN
        whole = [column.to_pylist() if hasattr(column, "to_pylist") else column for column in texts]
        trimmed = np.any([[len(text) > most for text in column] for column in whole], axis=0)
        ends = tokenization.truncate == "ends"
        columns = [
            clean([_trimmed(text, most, tokenization.truncate) for text in column], tokenization.cleanup)
            for column in whole
        ]
        if any(tokenization.prompts):
            columns = [[tokenization.prompt(place) + text for text in column] for place, column in enumerate(columns)]
        per_row = 1 if tokenization.cross else len(columns)
        rows = zip(*columns, strict=True)
        inputs = list(rows) if len(columns) > per_row else list(chain.from_iterable(rows))
        with self._lock:
            if ends:
                self.tokenizer.no_truncation()
            else:
                lost = "left" if tokenization.truncate == "end" else "right"
                self.tokenizer.enable_truncation(tokenization.max_length, strategy="longest_first", direction=lost)
            encodings = self.tokenizer.encode_batch_fast(inputs)

        offsets = np.cumsum([0, *map(len, encodings)], dtype=np.int64)
        ids = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32, offsets[-1])
        types = np.zeros(len(ids), np.uint8)
        if tokenization.token_types and len(columns) > per_row:
            types = np.fromiter(chain.from_iterable(encoding.type_ids for encoding in encodings), np.uint8, len(ids))
        cut = np.array([len(e) >= tokenization.max_length and bool(e.overflowing) for e in encodings], bool)
        if ends:
            lengths, limit = np.diff(offsets), tokenization.max_length
            place = np.arange(len(ids)) - offsets[:-1].repeat(lengths)
            kept = (place < limit // 2) | (lengths.repeat(lengths) - place <= limit - limit // 2)
            ids, types, cut = ids[kept], types[kept], lengths > limit
            offsets = np.cumsum([0, *lengths.clip(max=limit)], dtype=np.int64)
        return Tokens(ids, types, offsets, per_row, cut.reshape(-1, per_row).any(axis=1) | trimmed)


def _trimmed(text: str, most: int, kept: str) -> str:
    if kept == "ends" and len(text) > most:
        return f"{text[: most // 2]} {text[-most // 2 :]}"
    return text[-most:] if kept == "end" else text[:most]


def clean(texts: list[str], method: str) -> list[str]:
    for pattern, replacement in RULES[method]:
        replace = re.compile(pattern).sub
        texts = [replace(replacement, text) for text in texts]
    return texts
