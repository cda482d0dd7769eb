"""From matching pairs to groups of duplicates, in which every text matches every other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.console import note
from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.matching.matcher import Matcher, Search
from tercet.matching.pairs import Side
from tercet.tables import Table
from tercet.tables.column import Column, with_columns
from tercet.tables.table import TEXT, unique_names
from tercet.wording import counted, quoted

AllMatch = Callable[[list[int], list[int]], bool]  # whether each text of one group matches each of another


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


def find_clusters(model: Model, source: Any, other: Any, search: Search) -> Clusters:
    if other is not None:
        raise TercetError("--clusters groups the rows of one table. Give one, or leave the option out.")
    if search.min_score is None:
        raise TercetError("--clusters needs --min-score. To choose it, read the pairs that match lists without them.")
    matcher = Matcher(model, search)
    first, chunks, specs = matcher.open(source, search.text)
    if len(specs) > 1:
        raise TercetError(f"--clusters reads one text, and {first.name} has {quoted(specs)}. Give --text once.")
    parts = list(chunks)
    side = Side.of(first, iter(parts), specs, [])
    coded = side.texts.dictionary_encode()  # copies share a group, whatever the model makes of them
    texts = coded.dictionary
    codes = coded.indices.to_numpy()
    rows = side.about["row"].to_numpy() - 1
    pairs = matcher.within(Side(texts, {}, []))
    groups = cluster(len(texts), pairs.left, pairs.right, partial(matcher.all_match, texts))
    firsts = np.arange(sum(map(len, parts)))  # a row with no text stays alone
    firsts[rows] = rows[np.unique(codes, return_index=True)[1]][groups[codes]]
    sizes = np.bincount(firsts)
    repeated = (sizes > 1).sum()
    kept = np.count_nonzero(sizes)
    note(f"{counted(repeated, 'group')} of duplicates. Keep {kept:,} of {len(firsts):,} rows.")
    return Clusters(parts, firsts)


def cluster(count: int, left: np.ndarray, right: np.ndarray, all_match: AllMatch) -> np.ndarray:
    """For each of `count` texts, the first text of its group. `left` and `right` are matching pairs, best first.

    A pair joins its two groups only if all their texts match (complete linkage). Following pairs alone would chain a
    text, step by step, to one that is nothing like it.
    """
    firsts = list(range(count))
    members = dict[int, list[int]]()
    refused = set()
    for one, other in zip(left.tolist(), right.tolist(), strict=True):
        a, b = sorted([firsts[one], firsts[other]])
        if a == b or (a, b) in refused:  # groups only grow, so a refusal stands
            continue
        if (a in members or b in members) and not all_match(members.get(a, [a]), members.get(b, [b])):
            refused.add((a, b))
            continue
        joining = members.pop(b, [b])
        members.setdefault(a, [a]).extend(joining)
        for text in joining:
            firsts[text] = a
    return np.array(firsts, np.int64)
