"""Tables that bring their own column names: frames, data sets, lists and Parquet."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice, zip_longest
from operator import itemgetter
from typing import IO, Any

import numpy as np
import pyarrow as pa

from tercet.errors import TercetError
from tercet.tables import limits
from tercet.tables.layouts.qrels import is_joined_by_ids, rows_by_ids
from tercet.tables.reading import Part, Reading, rows_in_part
from tercet.tables.values import typed_part

ORDINARY_ROW = 1000  # bytes of a Parquet row that do not count towards the limit on unpacked size
PARQUET_ROWS = 256  # rows unpacked between two checks of that limit; more is faster, and can overshoot it further
ARROW_DTYPE = re.compile(r"(?i)u?int\d|float|double|bool|datetime64|str|.*\[pyarrow\]")  # those that Arrow reads well


def memory_parts(source: Any, reading: Reading) -> Iterator[Part]:
    """Read a table that is held in memory. The libraries are told apart by name, so that none has to be installed."""
    library = type(source).__module__.partition(".")[0]
    if library == "datasets" and isinstance(source, Mapping):
        raise TercetError(f"The data set has the splits {', '.join(source)}. Pass one, as in data['train'].")
    if library == "datasets" and source.features:
        return _arrow_parts(source.features.arrow_schema, source.with_format("arrow").iter(rows_in_part(0)), reading)
    if library == "polars":
        if hasattr(source, "collect"):  # a lazy frame
            source = source.collect()
        if hasattr(source, "to_frame"):  # a series
            source = source.to_frame()
        source = source.to_arrow()
    if hasattr(source, "iloc"):
        frame = source.to_frame() if source.ndim == 1 else source
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        # Arrow would refuse mixed objects and sparse columns, and would take a period for its number.
        columns = [pa.array(one) if ARROW_DTYPE.match(str(one.dtype)) else one for _, one in frame.items()]
        return _column_parts(list(frame.columns), columns, reading)
    if isinstance(source, pa.Table | pa.RecordBatch):
        return _arrow_parts(source.schema, pa.table(source).to_batches(rows_in_part(0)), reading)
    if is_joined_by_ids(source):
        return record_parts(enumerate(rows_by_ids(source, reading.name), 1), reading)
    if isinstance(source, Mapping):
        return _column_parts(list(source), list(source.values()), reading)
    if isinstance(source, Iterable) and not isinstance(source, bytes) and not hasattr(source, "read"):
        return record_parts(enumerate(source, 1), reading)
    raise TercetError(f"A {type(source).__name__} is not a table. Pass a path, a data frame or a list of rows.")


def record_parts(records: Iterator[tuple[int, Any]], reading: Reading) -> Iterator[Part]:
    """Read rows that are dicts, sequences or single texts. Each comes with the number of its line."""
    batch = list(islice(records, 1))
    named = bool(batch) and isinstance(batch[0][1], Mapping)
    size = rows_in_part(len(str(batch)))
    keys: dict[Any, None] = {}
    last_line = 0
    while batch := batch + list(islice(records, size - len(batch))):
        lines, rows = zip(*batch, strict=True)
        for line, row in batch:
            if (type(row) is dict or isinstance(row, Mapping)) != named:
                raise TercetError(f"{reading.name}, line {line}: some rows have keys and some do not. Make them alike.")
            if named and not row.keys() <= keys.keys():
                keys.update(dict.fromkeys(row))
        cells = rows if named else list(map(_as_cells, rows))
        limits.check_columns(reading.name, len(keys) or max(map(len, cells)), len(rows), sum(map(len, cells)))
        columns: Any
        if named:
            reading.headers = list(map(str, keys))
            columns = [[row.get(key) for row in rows] for key in keys]
        else:
            columns = list(zip_longest(*cells))
        # A row is known by its line, so rows that share one, as in minified JSON, are counted on from it.
        count = np.arange(len(rows))
        places = np.maximum.accumulate(np.maximum(np.array(lines) - count, last_line + 1)) + count
        yield typed_part(columns, places, reading)
        batch = []
        last_line = places[-1]


def spread_rows(rows: Iterator[tuple[int, Any]], reading: Reading) -> Iterator[tuple[int, Any]]:
    """Number rows of which several come from one record, and note where each record starts, to keep it together.

    Args:
        rows: Each row, after the line of its record.
        reading: Where the starts are noted.

    Returns:
        Each row, after a line of its own.
    """
    place = 0
    for line, own in groupby(rows, key=itemgetter(0)):
        reading.record_starts.append(max(line, place + 1))
        for _, row in own:
            place = max(line, place + 1)
            yield place, row


def _as_cells(row: Any) -> Any:
    """A single text is a row of one cell."""
    return row if isinstance(row, list | tuple | np.ndarray) else [row]


def _column_parts(names: Sequence[Any], columns: Sequence[Any], reading: Reading) -> Iterator[Part]:
    for name, column in zip(names, columns, strict=True):
        if isinstance(column, str | bytes | Mapping) or not isinstance(column, Iterable):
            raise TercetError(f"In {reading.name}, {name!r} is not a list. Give a list of values for each column.")
    columns = [one if isinstance(one, pa.Array | pa.ChunkedArray) else list(one) for one in columns]
    if len(set(map(len, columns))) > 1:
        sizes = ", ".join(f"{name!r} has {len(column):,}" for name, column in zip(names, columns, strict=True))
        raise TercetError(f"The columns of {reading.name} differ in length: {sizes}. Give each a value for every row.")
    reading.headers = list(map(str, names))
    size = rows_in_part(0)
    lines = np.arange(len(columns[0]) if columns else 0) + 1
    for start in range(0, len(lines), size):
        yield typed_part([column[start : start + size] for column in columns], lines[start : start + size], reading)


def parquet_parts(file: IO[bytes], reading: Reading) -> Iterator[Part]:
    import pyarrow.parquet as pq

    def chunks() -> Iterator[pa.RecordBatch]:
        """A repeated value is stored once, so the true size shows only as rows are read. Read few at a time."""
        excess = 0
        pieces = []
        for piece in parquet.iter_batches(PARQUET_ROWS, use_threads=False):
            excess += piece.nbytes - ORDINARY_ROW * len(piece)
            limits.check_unpacked(reading.name, size, excess)
            pieces.append(piece)
            if PARQUET_ROWS * len(pieces) >= rows_in_part(piece.nbytes // PARQUET_ROWS):
                yield pa.concat_batches(pieces)
                pieces = []
        if pieces:
            yield pa.concat_batches(pieces)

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
    reading.headers = schema.names
    classes = _class_names(schema)
    done = 0
    for chunk in chunks:
        lines = np.arange(done, done + len(chunk)) + 1
        done += len(chunk)
        part = typed_part(chunk.columns, lines, reading)
        for name in classes.keys() & set(schema.names):
            labels = [_named(value, classes[name]) for value in chunk[name].to_pylist()]
            place = schema.names.index(name)
            part.cells[place] = typed_part([labels], lines, reading).cells[0]
            part.types[place] = {str}
        yield part


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """The names of the classes of each Hugging Face `ClassLabel` column, which itself holds only their numbers."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features") or {}
    classes = {}
    for name, feature in features.items():
        item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if item.get("_type") == "ClassLabel":
            classes[name] = item["names"]
    return classes


def _named(value: Any, names: list[str]) -> Any:
    if isinstance(value, list):
        return [_named(item, names) for item in value]
    return names[value] if value is not None and 0 <= value < len(names) else None  # -1 marks an unlabelled row
