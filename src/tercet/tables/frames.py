"""Tables that bring their own column names: frames, data sets, lists and Parquet."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from typing import IO, Any

import numpy as np
import pyarrow as pa

from tercet.errors import TercetError
from tercet.tables import limits
from tercet.tables.reading import Part, Reading, rows_in_part
from tercet.tables.values import typed_part

ORDINARY_ROW = 1000  # bytes
ARROW_DTYPE = re.compile(r"(?i)u?int\d|float|double|bool|datetime64|str|.*\[pyarrow\]")


def memory_parts(source: Any, reading: Reading) -> Iterator[Part]:
    """The libraries are told apart by name, so that none has to be installed."""
    library = type(source).__module__.partition(".")[0]
    if library == "datasets" and isinstance(source, Mapping):
        raise TercetError(f"The data set has the splits {', '.join(source)}. Pass one, as in data['train'].")
    if library == "datasets" and source.features:
        return _arrow_parts(source.features.arrow_schema, source.with_format("arrow").iter(rows_in_part(0)), reading)
    if library == "polars":
        source = source.collect() if hasattr(source, "collect") else source
        source = (source.to_frame() if hasattr(source, "to_frame") else source).to_arrow()
    if hasattr(source, "iloc"):
        frame = source.to_frame() if source.ndim == 1 else source
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        # Arrow would refuse mixed objects and sparse columns, and would take a period for its number.
        columns = [pa.array(one) if ARROW_DTYPE.match(str(one.dtype)) else one for _, one in frame.items()]
        return _column_parts(list(frame.columns), columns, reading)
    if isinstance(source, pa.Table | pa.RecordBatch):
        return _arrow_parts(source.schema, pa.table(source).to_batches(rows_in_part(0)), reading)
    if isinstance(source, Mapping):
        return _column_parts(list(source), list(source.values()), reading)
    if isinstance(source, Iterable) and not isinstance(source, bytes) and not hasattr(source, "read"):
        return record_parts(enumerate(source, 1), reading)
    raise TercetError(f"A {type(source).__name__} is not a table. Pass a path, a data frame or a list of rows.")


def record_parts(records: Iterator[tuple[int, Any]], reading: Reading) -> Iterator[Part]:
    """Rows that are dicts, sequences or single texts, each with its line."""
    keys: dict[Any, None] = {}
    batch, named, last = list(islice(records, 1)), None, 0
    size = rows_in_part(len(str(batch)))
    while batch := batch + list(islice(records, size - len(batch))):
        lines, rows = zip(*batch, strict=True)
        named = isinstance(rows[0], Mapping) if named is None else named
        for line, row in batch:
            if (type(row) is dict or isinstance(row, Mapping)) != named:
                raise TercetError(f"{reading.name}, line {line}: some rows have keys and some do not. Make them alike.")
            if named and not row.keys() <= keys.keys():
                keys.update(dict.fromkeys(row))
        cells = rows if named else [row if isinstance(row, list | tuple | np.ndarray) else [row] for row in rows]
        limits.check_columns(reading.name, len(keys) or max(map(len, cells)), len(rows), sum(map(len, cells)))
        reading.headers = list(map(str, keys)) if named else reading.headers
        columns: Any = [[row.get(key) for row in rows] for key in keys] if named else list(zip_longest(*cells))
        # A row is known by its line, so rows that share one, as in minified JSON, are counted on from it.
        count = np.arange(len(rows))
        places = np.maximum.accumulate(np.maximum(np.array(lines) - count, last + 1)) + count
        yield typed_part(columns, places, reading)
        batch, last = [], places[-1]


def _column_parts(names: Sequence[Any], columns: Sequence[Any], reading: Reading) -> Iterator[Part]:
    for name, column in zip(names, columns, strict=True):
        if isinstance(column, str | bytes | Mapping) or not isinstance(column, Iterable):
            raise TercetError(f"In {reading.name}, {name!r} is not a list. Give a list of values for each column.")
    columns = [one if isinstance(one, pa.Array | pa.ChunkedArray) else list(one) for one in columns]
    if len(set(map(len, columns))) > 1:
        sizes = ", ".join(f"{name!r} has {len(column):,}" for name, column in zip(names, columns, strict=True))
        raise TercetError(f"The columns of {reading.name} differ in length: {sizes}. Give each a value for every row.")
    reading.headers, size = list(map(str, names)), rows_in_part(0)
    lines = np.arange(len(columns[0]) if columns else 0) + 1
    for start in range(0, len(lines), size):
        yield typed_part([column[start : start + size] for column in columns], lines[start : start + size], reading)


def parquet_parts(file: IO[bytes], reading: Reading) -> Iterator[Part]:
    import pyarrow.parquet as pq

    def chunks() -> Iterator[pa.RecordBatch]:
        """A repeated value is stored once, so the true size shows only as rows are read. Read few at a time."""
        excess, pieces = 0, []
        for piece in parquet.iter_batches(256, use_threads=False):
            limits.check_unpacked(reading.name, size, excess := excess + piece.nbytes - ORDINARY_ROW * len(piece))
            pieces.append(piece)
            if 256 * len(pieces) >= rows_in_part(piece.nbytes // 256):
                yield pa.concat_batches(pieces)
                pieces = []
        yield from [pa.concat_batches(pieces)] if pieces else []

    reading.notes.append(f"Read {reading.name} as Parquet.")
    size = file.seek(0, 2)
    try:
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        limits.check_unpacked(reading.name, size, sum(group.total_byte_size for group in groups))
        yield from _arrow_parts(parquet.schema_arrow, chunks(), reading)
    except (pa.ArrowException, OSError) as error:
        raise TercetError(f"{reading.name} is a damaged or incomplete Parquet file ({error}). Replace it.") from None


def _arrow_parts(schema: pa.Schema, chunks: Iterable[Any], reading: Reading) -> Iterator[Part]:
    reading.headers, done = schema.names, 0
    # A Hugging Face `ClassLabel` column holds numbers, and the schema holds their names.
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features") or {}
    inner = {name: one[0] if isinstance(one, list) else one.get("feature", one) for name, one in features.items()}
    classes = {name: one["names"] for name, one in inner.items() if one.get("_type") == "ClassLabel"}
    for chunk in chunks:
        part = typed_part(chunk.columns, np.arange(done, done := done + len(chunk)) + 1, reading)
        for name in classes.keys() & set(schema.names):
            named = typed_part([[_named(one, classes[name]) for one in chunk[name].to_pylist()]], part.lines, reading)
            part.cells[schema.names.index(name)], part.types[schema.names.index(name)] = named.cells[0], {str}
        yield part


def _named(value: Any, names: list[str]) -> Any:
    if isinstance(value, list):
        return [_named(item, names) for item in value]
    return names[value] if value is not None and 0 <= value < len(names) else None  # -1 marks an unlabelled row
