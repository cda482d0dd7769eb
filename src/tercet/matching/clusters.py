"""A table with its duplicates grouped. `keep=false` is advice to delete, so it needs evidence about the whole text."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from tercet.console import note, warn
from tercet.errors import TercetError
from tercet.matching.grouping import group
from tercet.matching.judges import CosineJudge, PairJudge
from tercet.matching.matcher import Matcher
from tercet.matching.pairs import Side
from tercet.matching.unread import WHOLLY_READ, unread_parts
from tercet.tables import Table
from tercet.tables.column import Column, with_columns
from tercet.tables.table import TEXT, unique_names
from tercet.tables.write_sheet import check_fits
from tercet.wording import counted, quoted


@dataclass
class Clusters:
    """A table, and for each of its rows the first row of its group: the one to keep."""

    parts: list[Table]
    firsts: np.ndarray

    def __len__(self) -> int:
        return len(self.firsts)

    def chunks(self) -> Iterator[Table]:
        keep = self.firsts == np.arange(len(self))
        start = 0
        numbers = keep.cumsum()[self.firsts]
        for part in self.parts:
            names = unique_names(["cluster", "keep"], part.columns)
            values = [pa.array(column[start : start + len(part)]) for column in (numbers, keep)]
            start += len(part)
            yield with_columns(part, {name: Column(v.cast(TEXT), v) for name, v in zip(names, values, strict=True)})

    def table(self) -> pa.Table:
        return pa.concat_tables(pa.table(part.values, part.columns) for part in self.chunks())


class ClusterSearch:
    """Reads the table `source`, and refuses what cannot be done before anything is computed."""

    def __init__(self, matcher: Matcher, source: Any, other: Any) -> None:
        if other is not None:
            raise TercetError("--clusters groups the rows of one table. Give one, or leave the option out.")
        if matcher.search.min_score is None:
            raise TercetError("--clusters needs --min-score. To choose it, read the pairs that match lists without it.")
        first, chunks, specs = matcher.open(source, matcher.search.text)
        if len(specs) > 1:
            raise TercetError(f"--clusters reads one text, and {first.name} has {quoted(specs)}. Give --text once.")
        check_fits(matcher.out, first.total_rows, len(first.columns) + 2)
        self.matcher = matcher
        self.parts = list(chunks)
        self.side = Side.of(first, iter(self.parts), specs, [])
        matcher.refuse_too_many(len(self.side.texts), len(self.side.texts))

    def find(self) -> Clusters:
        """Group the rows. Copies share a group, whatever the model makes of them."""
        originals, codes = _without_copies(self.side.texts)
        groups = _group_texts(self.matcher, self.side.texts.take(originals))
        rows = self.side.about["row"].to_numpy() - 1
        firsts = np.arange(sum(map(len, self.parts)))  # a row with no text stays alone
        firsts[rows] = rows[originals][groups[codes]]
        sizes = np.bincount(firsts)
        repeated = (sizes > 1).sum()
        kept = np.count_nonzero(sizes)
        note(f"{counted(repeated, 'group')} of duplicates. Keep {kept:,} of {len(firsts):,} rows.")
        return Clusters(self.parts, firsts)


def _without_copies(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The places of the texts that differ in more than case and spacing, and for every text which of them it is."""
    plain = (" ".join(normalize("NFC", text).lower().split()) for text in texts.to_pylist())
    codes = pa.array(plain, TEXT).dictionary_encode().indices.to_numpy()
    return np.unique(codes, return_index=True)[1], codes


def _group_texts(matcher: Matcher, texts: pa.Array) -> np.ndarray:
    """For each of the distinct texts, the first of its group."""
    finder, task = matcher.finder([texts])
    # What counts is how much the model that has the last word reads.
    reader, read_as = (matcher.model, matcher.scorer.task) if matcher.scorer else (finder, task)
    unread = unread_parts(texts, reader.predictor.tokenise, read_as.tokenization)
    if partly := int(np.count_nonzero(unread != WHOLLY_READ)):
        warn(
            f"The model reads only part of {counted(partly, 'text')}, through unknown characters or a cut at"
            f" {read_as.max_length} tokens. Such texts are duplicates only where what it misses is the same."
        )
    firsts = np.arange(len(texts))
    comparable = np.flatnonzero(np.bincount(unread)[unread] > 1)
    if not len(comparable):
        return firsts
    texts = texts.take(comparable)
    unread = unread[comparable]
    vectors = matcher.vectors(finder, task, texts)
    judge = PairJudge(matcher, vectors, unread, texts) if matcher.scorer else CosineJudge(matcher, vectors, unread)
    firsts[comparable] = comparable[group(len(texts), judge)]
    if isinstance(judge, PairJudge):
        note(f"Re-scored {counted(len(judge.scored), 'pair')} in all.")
        if judge.cut:
            warn(f"Too long to read whole, and so not counted as duplicates: {counted(judge.cut, 'pair')}.")
    return firsts
