"""Any source as a table, whole or in chunks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.errors import TercetError
from tercet.recipe.recipe import named_files
from tercet.recipe.settings import ReadSettings
from tercet.tables import limits
from tercet.tables.files import file_parts, folder_parts, plain_file
from tercet.tables.frames import memory_parts, record_parts
from tercet.tables.layouts.qrels import beir_texts, joined, qrels_file, whole_text
from tercet.tables.layouts.sheets import ends_in_totals
from tercet.tables.reading import Part, Reading
from tercet.tables.table import TEXT, Table, is_blank, unique_names
from tercet.tables.values import python_values
from tercet.wording import from_here, listed

IN_MEMORY = {"datasets": "the data set", "builtins": "the list", "pyarrow": "the table"}


def read_table(source: Any, options: ReadSettings | None = None, *, expect: Sequence[str] = ()) -> Table:
    """The whole table, without its empty rows. `expect` names columns that help to find the header."""
    with _opened(source) as (name, path, read):
        survey = _Survey(Reading(name, options or ReadSettings(), expect), path)
        parts = (Part(part.cells, part.lines) for part in map(survey.add, read(survey.reading)))
        table = survey.table([part.without(part.rows_where(is_blank)) for part in parts])
    if not (path and ends_in_totals(table.cells)):
        return table
    warnings = [*table.warnings, f"{name}, line {table.lines[-1]}: left out as a row of totals."]
    return replace(table, cells=[one[:-1] for one in table.cells], lines=table.lines[:-1], warnings=warnings)


def stream_table(source: Any, options: ReadSettings | None = None, *, expect: Sequence[str] = ()) -> Iterator[Table]:
    """The table in one or more chunks with the same columns, notes and warnings. `-` is standard input.

    A first pass finds the columns, and any fault, before a row is handed out. A record with only empty values is a row.
    """
    with _opened(source) as (name, path, read):
        survey = _Survey(Reading(name, options or ReadSettings(), expect), path)
        parts = map(survey.add, read(survey.reading))
        first = next(parts, None)
        further_parts = sum(1 for _ in parts)  # this completes the first pass
        if further_parts:
            yield from (survey.table([part]) for part in read(Reading(name, survey.reading.options, expect)))
        else:
            yield survey.table([first] if first else [])


@contextmanager
def _opened(source: Any) -> Iterator[tuple[str, Path | None, Callable[[Reading], Iterator[Part]]]]:
    """A source's name, its path, and a function that reads it from the start. A list of strings holds texts."""
    paths = named_files(source)
    if not paths:
        library = type(source).__module__.partition(".")[0]
        if isinstance(source, Iterator):  # it may have to be read twice
            source = list(source)
        yield IN_MEMORY.get(library, "the data frame"), None, partial(memory_parts, source)
        return
    if len(paths) > 1:
        yield listed(paths, 3), None, partial(_joined_parts, paths)
        return
    given = str(paths[0])
    path = Path(given).expanduser()
    if qrels := qrels_file(path):
        yield given, path, partial(_beir_parts, qrels)
        return
    if path.is_dir():
        yield given, path, partial(folder_parts, path)
        return
    with plain_file(given) as file:
        suffix = Path(given.lower().removesuffix(".gz")).suffix
        read = partial(file_parts, file, suffix)
        if given == "-":
            yield "standard input", None, read
        else:
            yield from_here(Path(given)), path, read


def _beir_parts(qrels: Path, reading: Reading) -> Iterator[Part]:
    """A row for each judgement, on its own line, with its query and its document in place of their ids."""
    survey = _Survey(Reading(str(qrels), ReadSettings(), ["query-id", "corpus-id", "score"]), qrels)
    with plain_file(str(qrels)) as file:
        judged = survey.table([survey.add(part) for part in file_parts(file, ".tsv", survey.reading)])
    if len(judged.columns) not in (3, 4):  # TREC's own files have an unused second column
        raise TercetError(f"{qrels} needs three columns: a query's id, a document's id, and a grade.")
    query_ids, document_ids, grades = (
        pc.utf8_trim_whitespace(judged.cells[place]).to_pylist() for place in (0, -2, -1)
    )
    queries_file, corpus_file = beir_texts(qrels)
    queries, _ = _texts_by_id(queries_file, set(query_ids))
    corpus, corpus_size = _texts_by_id(corpus_file, set(document_ids))

    reading.notes.append(f"Read {reading.name} as BEIR's judgements, joined to their queries and documents by id.")
    if corpus_size > len(corpus):
        reading.notes.append(
            f"They name {len(corpus):,} of the {corpus_size:,} documents. To score a search among all of them, give"
            f" evaluate --corpus {from_here(corpus_file)}"
        )
    rows = joined(zip(query_ids, document_ids, grades, strict=True), queries, corpus, reading.name)
    return record_parts(zip(judged.lines.tolist(), rows, strict=True), reading)


def _texts_by_id(path: Path, wanted: set[str]) -> tuple[dict[str, str], int]:
    """The texts of one of BEIR's files that have these ids, and how many it has in all. The rest are not held."""
    texts = {}
    count = 0
    for chunk in stream_table(path):
        count += len(chunk)
        fields = {name: chunk.column(name) for name in ("title", "text") if name == "text" or name in chunk.columns}
        ids = chunk.column("id" if "id" in chunk.columns and "_id" not in chunk.columns else "_id").to_pylist()
        for place, key in enumerate(ids):
            if key in wanted:
                texts[key] = whole_text({name: column[place].as_py() for name, column in fields.items()})
    return texts, count


def _joined_parts(paths: list[Any], reading: Reading) -> Iterator[Part]:
    """Several files end to end. Columns are matched by name, and each row keeps its line in its own file."""
    names: dict[str, str] = {}
    for path in paths:
        with _opened(path) as (name, _, read):
            own = Reading(name, reading.options, reading.expect, oddities=reading.oddities)
            for part in read(own):
                width = len(part.cells)
                padded_headers = (own.headers or []) + [""] * width
                columns = unique_names(padded_headers[:width])
                names |= {column.casefold(): column for column in columns if column.casefold() not in names}
                reading.headers = list(names.values()) if own.headers or reading.headers else None
                found = {column.casefold(): place for place, column in enumerate(columns)}
                if part.values:  # the files' Arrow types may differ
                    part.values = list(map(python_values, part.values))
                yield _arranged(part, [found.get(key, len(columns)) for key in names])
        reading.notes += own.notes


def _arranged(part: Part, places: Sequence[int]) -> Part:
    """The part with the columns at these places, in this order. A column that the part lacks is empty."""
    rows = len(part.lines)
    width = len(part.cells)
    cells = [part.cells[place] if place < width else pa.repeat(pa.scalar("", TEXT), rows) for place in places]
    values = part.values and [part.values[place] if place < width else [None] * rows for place in places]
    types = part.types or [{str}] * width
    return Part(cells, part.lines, values, [types[place] if place < width else set() for place in places])


class _Survey:
    """What all the parts of a table have in common."""

    def __init__(self, reading: Reading, path: Path | None) -> None:
        self.reading = reading
        self.path = path
        self.types: list[set[type]] = []
        self.rows = 0
        self.cells = 0

    def add(self, part: Part) -> Part:
        columns = zip_longest(self.types, part.types, part.cells, fillvalue=())
        self.types = [{*earlier, *new} for earlier, new, _ in columns]
        self.rows += len(part.lines)
        self.cells += len(part.lines) * len(part.cells)
        limits.check_columns(self.reading.name, len(self.types), self.rows, self.cells)
        for column in part.cells:
            sizes = np.asarray(pc.binary_length(column))
            if sizes.max(initial=0) > limits.CELL_BYTES:
                raise limits.too_long(self.reading.name, part.lines[sizes.argmax()])
        return part

    def table(self, parts: list[Part]) -> Table:
        reading = self.reading
        width = max(len(self.types), len(reading.headers or ()))
        if not width:
            raise TercetError(f"There is nothing in {reading.name}: it is empty. Give a table with at least one row.")
        headers = None if reading.headers is None else reading.headers + [""] * (width - len(reading.headers))
        columns = unique_names(headers or [""] * width)
        parts = [_arranged(part, range(width)) for part in parts]
        cells = [pa.chunked_array([part.cells[place] for part in parts], TEXT) for place in range(width)]
        lines = np.concatenate([np.zeros(0, np.int64), *(part.lines for part in parts)])
        return Table(
            name=reading.name,
            path=self.path,
            columns=columns,
            headers=headers,
            cells=cells,
            lines=lines,
            types=self._plain_types(columns),
            notes=list(reading.notes),
            warnings=reading.warnings(),
            values=parts[0].values if parts else None,
            options=reading.options,
            total_rows=self.rows,
            record_starts=reading.record_starts,
        )

    def _plain_types(self, columns: list[str]) -> dict[str, type]:
        """The type of each column that holds only numbers, or only booleans."""
        plain: dict[str, type] = {}
        for name, types in zip(columns, self.types, strict=False):
            if types == {int, float}:
                plain[name] = float
            elif len(types) == 1 and str not in types:
                plain[name] = next(iter(types))
        return plain
