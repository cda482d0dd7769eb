"""Chunks of a table to a file or a stream, in the format that the file's name asks for."""

import gzip
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from tercet.console import note
from tercet.errors import TercetError
from tercet.tables.guards import guarded
from tercet.tables.table import TEXT, Table
from tercet.tables.values import as_json, rows_of
from tercet.tables.write_sheet import DropDown, write_ods, write_xlsx
from tercet.wording import counted

Writer = Callable[[IO[bytes], Iterable[Table]], None]


def writer_for(
    path: Path | None,
    guard_formulas: bool = True,
    drop_down: DropDown | None = None,
    title: str = "Predictions",
    guard_hint: str = "",
) -> Writer:
    """The function that writes chunks in a format. The caller opens the file.

    Args:
        path: Its ending picks the format. With none, that is CSV.
        guard_formulas: Whether, in CSV and TSV, a `'` goes before each cell that a spreadsheet would run.
        drop_down: What a workbook offers in one column.
        title: The name of a workbook's sheet.
        guard_hint: Follows the line that counts those cells.
    """
    name = path.name.lower() if path else ".csv"
    commas = partial(_write_separated, delimiter=",", guard=guard_formulas, hint=guard_hint)
    tabs = partial(_write_separated, delimiter="\t", guard=guard_formulas, hint=guard_hint)
    text: dict[str, Writer] = {".csv": commas, ".tsv": tabs, ".txt": tabs}
    text |= {".json": _write_json, ".jsonl": _write_json_lines, ".ndjson": _write_json_lines}
    packed = {f"{suffix}.gz": partial(_write_gzip, write=write) for suffix, write in text.items()}
    books = {".xlsx": write_xlsx, ".ods": write_ods}
    sheets = {suffix: partial(write, title=title, drop_down=drop_down) for suffix, write in books.items()}
    for suffix, write in (text | packed | sheets | {".parquet": _write_parquet}).items():
        if name.endswith(suffix):
            return write
    raise TercetError(f"Cannot tell a format from {path}. End it in .csv, .tsv, .json(l), .parquet, .xlsx or .ods.")


def _write_gzip(file: IO[bytes], chunks: Iterable[Table], write: Writer) -> None:
    packed: Any = gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)
    with packed:
        write(packed, chunks)


def _write_separated(file: IO[bytes], chunks: Iterable[Table], delimiter: str, guard: bool, hint: str) -> None:
    guards = 0
    for columns in _header_and_cells(chunks):
        if guard:
            columns, count = guarded(columns)
            guards += count
        file.write(_lines(columns, delimiter))
        file.flush()
    if guards:
        note(f"Put ' before {counted(guards, 'cell')} that a spreadsheet would run as a formula. {hint}".rstrip())


def _header_and_cells(chunks: Iterable[Table]) -> Iterator[list[Any]]:
    for number, chunk in enumerate(chunks):
        if number == 0:
            yield [pa.array([name], TEXT) for name in chunk.header_row()]
        yield chunk.cells


def _lines(columns: list[Any], delimiter: str) -> bytes:
    # Tercet's reader, like others, would take these for the marks of another dialect if they stood bare.
    special = f"[{delimiter}\"\r\n]|^'|^\ufeff"
    if len(columns) == 1:  # a bare empty cell would make an empty line
        special += "|^$"
    cells = []
    for column in columns:
        quoted = _joined('"', pc.replace_substring(column, '"', '""'), '"', "")
        cells.append(pc.if_else(pc.match_substring_regex(column, special), quoted, column))
    return "\n".join([*_joined(*cells, delimiter).to_pylist(), ""]).encode()


def _joined(*parts: Any) -> Any:
    """The last part is the separator."""
    return pc.binary_join_element_wise(*(pa.scalar(part, TEXT) if isinstance(part, str) else part for part in parts))


def _records(chunks: Iterable[Table]) -> Iterator[bytes]:
    for chunk in chunks:
        names = _field_names(chunk)
        for row in rows_of(chunk):
            values = (None if isinstance(value, float) and not math.isfinite(value) else value for value in row)
            yield as_json(dict(zip(names, values, strict=True))).encode("utf-8", "backslashreplace")


def _field_names(chunk: Table) -> list[str]:
    """The header as typed, except where a name is missing or repeated."""
    typed = chunk.header_row()
    return typed if len(set(typed) - {""}) == len(typed) else chunk.columns


def _write_json_lines(file: IO[bytes], chunks: Iterable[Table]) -> None:
    file.writelines(record + b"\n" for record in _records(chunks))


def _write_json(file: IO[bytes], chunks: Iterable[Table]) -> None:
    file.write(b"[")
    file.writelines((b",\n" if number else b"\n") + record for number, record in enumerate(_records(chunks)))
    file.write(b"\n]\n")


def _write_parquet(file: IO[bytes], chunks: Iterable[Table]) -> None:
    import pyarrow.parquet as pq

    chunks = iter(chunks)
    first = next(chunks)
    schema = _arrow_table(first).schema
    if first.path and first.path.is_file():
        with suppress(pa.ArrowInvalid):  # from Parquet, pandas' index and the names of a ClassLabel carry over
            notes = pq.read_schema(first.path).metadata or {}
            schema = schema.with_metadata({key: notes[key] for key in notes.keys() & {b"pandas", b"huggingface"}})
    with pq.ParquetWriter(file, schema) as writer:
        for chunk in chain([first], chunks):
            writer.write_table(_arrow_table(chunk))


def _arrow_table(chunk: Table) -> pa.Table:
    """Columns whose types are the same in every chunk: Arrow's own, plain numbers, or else text."""
    arrow = {int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    columns = []
    for place, (name, cells) in enumerate(zip(chunk.columns, chunk.cells, strict=True)):
        if chunk.values and isinstance(chunk.values[place], pa.Array):
            columns.append(chunk.values[place])
        elif name in chunk.types:
            try:
                columns.append(pc.if_else(pc.equal(cells, ""), None, cells).cast(arrow[chunk.types[name]]))
            except pa.ArrowInvalid:
                raise TercetError(f"{name!r} holds a number too large for Parquet. Write .jsonl or .csv.") from None
        else:
            columns.append(cells.cast(pa.string()))
    return pa.table(columns, _field_names(chunk))
