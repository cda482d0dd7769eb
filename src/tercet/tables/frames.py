"""Tables that bring their own column names: frames, data sets, lists and Parquet."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import IO, Any

import numpy as np
import pyarrow as pa

from tercet.errors import TercetError
from tercet.tables import limits
from tercet.tables.reading import PART_ROWS, Part, Reading, batches
from tercet.tables.table import Values
from tercet.tables.values import typed_part

ORDINARY_ROW = 1000  # bytes


def memory_name(source: Any) -> str:
    library = type(source).__module__.partition(".")[0]
    return {"datasets": "the data set", "builtins": "the list", "pyarrow": "the table"}.get(library, "the data frame")


def memory_parts(source: Any, reading: Reading) -> Iterator[Part]:
    """The libraries are told apart by name, so that none has to be installed."""
    library = type(source).__module__.partition(".")[0]
    if library == "datasets":
        if isinstance(source, Mapping):
            raise TercetError(f"The data set has the splits {', '.join(source)}. Pass one, as in data['train'].")
        if not hasattr(source, "__len__"):
            return record_parts(((1, pair) for pair in enumerate(source, 1)), reading)
        source = source.with_format("arrow")[:].replace_schema_metadata(source.features.arrow_schema.metadata)
    elif library == "polars":
        source = source.collect() if hasattr(source, "collect") else source
        source = (source.to_frame() if hasattr(source, "to_frame") else source).to_arrow()
    elif hasattr(source, "iloc"):
        return _pandas_parts(source, reading)

    if isinstance(source, pa.Table | pa.RecordBatch):
        table = pa.table(source)
        return _arrow_parts(table.schema, table.to_batches(PART_ROWS), reading)
    if isinstance(source, Mapping):
        return column_parts(source, reading)
    if isinstance(source, Iterable) and not isinstance(source, bytes) and not hasattr(source, "read"):
        return record_parts(((1, pair) for pair in enumerate(source, 1)), reading)
    raise TercetError(f"A {type(source).__name__} is not a table. Pass a path, a data frame or a list of rows.")


def record_parts(records: Iterable[tuple[int, tuple[int, Any]]], reading: Reading) -> Iterator[Part]:
    """Rows that are dicts, sequences or single texts, each with its size and line."""
    keys: dict[Any, None] = {}
    named = None
    for batch in batches(records):
        lines, rows = zip(*batch, strict=True)
        named = isinstance(rows[0], Mapping) if named is None else named
        for line, row in batch:
            if (type(row) is dict or isinstance(row, Mapping)) != named:
                raise TercetError(f"{reading.name}, line {line}: some rows have keys and some do not. Make them alike.")
            if named and not row.keys() <= keys.keys():
                keys.update(dict.fromkeys(row))
                limits.check_columns(reading.name, len(keys))
        columns: list[Values]
        if named:
            limits.check_sparse(reading.name, len(rows), len(keys), sum(map(len, rows)))
            reading.headers = list(map(str, keys))
            columns = [[row.get(key) for row in rows] for key in keys]
        else:
            cells = [row if isinstance(row, list | tuple | np.ndarray) else [row] for row in rows]
            limits.check_columns(reading.name, max(map(len, cells)))
            columns = list(zip_longest(*cells))
        yield typed_part(columns, np.array(lines, np.int64), reading)


def column_parts(source: Mapping[Any, Any], reading: Reading) -> Iterator[Part]:
    """A dict of columns."""
    for name, column in source.items():
        if isinstance(column, str | bytes | Mapping) or not isinstance(column, Iterable):
            raise TercetError(f"In {reading.name}, {name!r} is not a list. Give a list of values for each column.")
    columns = [one.to_pylist() if hasattr(one, "to_pylist") else list(one) for one in source.values()]
    if len(set(map(len, columns))) > 1:
        lengths = ", ".join(f"{name!r} has {len(column):,}" for name, column in zip(source, columns, strict=True))
        raise TercetError(
            f"The columns of {reading.name} differ in length: {lengths}. Give each a value for every row."
        )
    reading.headers = list(map(str, source))
    yield from _sliced(columns, reading)


def _sliced(columns: Sequence[Values], reading: Reading) -> Iterator[Part]:
    rows = len(columns[0]) if columns else 0
    for start in range(0, rows, PART_ROWS):
        stop = min(start + PART_ROWS, rows)
        yield typed_part([column[start:stop] for column in columns], np.arange(start, stop) + 1, reading)


def _pandas_parts(frame: Any, reading: Reading) -> Iterator[Part]:
    frame = frame.to_frame() if frame.ndim == 1 else frame
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    reading.headers = list(map(str, frame.columns))
    columns = []
    for _, series in frame.items():
        # Arrow would refuse a column of mixed objects.
        mixed = series.dtype == object or str(series.dtype) == "category"
        column = series.tolist() if mixed else pa.array(series, from_pandas=True)
        columns.append(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)
    yield from _sliced(columns, reading)


def parquet_parts(file: IO[bytes], reading: Reading) -> Iterator[Part]:
    import pyarrow.parquet as pq

    reading.notes.append(f"Read {reading.name} as Parquet.")
    size = file.seek(0, 2)
    try:
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        unpacked = sum(parquet.metadata.row_group(group).total_byte_size for group in range(parquet.num_row_groups))
        limits.check_unpacked(reading.name, size, unpacked)
        yield from _arrow_parts(parquet.schema_arrow, _parquet_chunks(parquet, size, reading.name), reading)
    except (pa.ArrowException, OSError) as error:
        raise TercetError(
            f"{reading.name} is a damaged or incomplete Parquet file ({error}). Get a new copy."
        ) from None


def _parquet_chunks(parquet: Any, size: int, name: str) -> Iterator[pa.RecordBatch]:
    """A repeated value is stored once, so the true size shows only as rows are read. Read few at a time."""

    def pieces() -> Iterator[tuple[int, pa.RecordBatch]]:
        excess = 0
        for piece in parquet.iter_batches(256, use_threads=False):
            excess += piece.nbytes - ORDINARY_ROW * len(piece)
            limits.check_unpacked(name, size, excess)
            yield max(piece.nbytes, ORDINARY_ROW * len(piece)), piece

    return map(pa.concat_batches, batches(pieces()))


def _arrow_parts(schema: pa.Schema, chunks: Iterable[pa.RecordBatch], reading: Reading) -> Iterator[Part]:
    limits.check_columns(reading.name, len(schema))
    reading.headers = schema.names
    classes = _class_names(schema)
    done = 0
    for chunk in chunks:
        part = typed_part(chunk.columns, np.arange(done, done + len(chunk)) + 1, reading)
        for name, names in classes.items():
            place = schema.names.index(name)
            named = typed_part([[_named(value, names) for value in chunk[name].to_pylist()]], part.lines, reading)
            part.cells[place] = named.cells[0]
            part.types[place] = {str}
        done += len(chunk)
        yield part


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """The names of each Hugging Face `ClassLabel` column, which holds their numbers."""
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features") or {}
    inner = {name: one[0] if isinstance(one, list) else one.get("feature", one) for name, one in features.items()}
    return {
        name: one["names"] for name, one in inner.items() if one.get("_type") == "ClassLabel" and name in schema.names
    }


def _named(value: Any, names: list[str]) -> Any:
    if isinstance(value, list):
        return [_named(item, names) for item in value]
    return names[value] if value is not None and 0 <= value < len(names) else None  # -1 marks an unlabelled row
