"""One vector for each row of a table, written a chunk at a time."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from tercet.console import note, warn
from tercet.errors import TercetError
from tercet.inference.model import Model, as_model
from tercet.inference.texts import open_texts, writing
from tercet.neighbours.nearest import unit
from tercet.opened import one_command
from tercet.recipe.recipe import named_files
from tercet.runs.output import has_column
from tercet.schema.columns import text_columns
from tercet.tables import Table, writer_for
from tercet.tables.column import Column, with_columns
from tercet.tables.table import TEXT, is_blank, unique_names
from tercet.wording import counted, quoted

Embedded = Iterable[tuple[Table, np.ndarray]]


@one_command()
def embed_table(
    run: Model | str | Path,
    source: Any,
    out: Path | None = None,
    *,
    text: Sequence[str] = (),
    task: str | None = None,
    normalize: bool = False,
    prompt_name: str | None = None,
    overwrite: bool = False,
    device: str | None = None,
    precision: str | None = None,
    **reading: Any,
) -> tuple[Path, int]:
    """Write a `.npy` array, or the table with an `embedding` column as Parquet. A row with no text gets zeros.

    Gives the file, and the number of its rows.
    """
    if out is None:
        out = Path(f"{Path(source).stem}.npy" if source != "-" and named_files(source) == [source] else "vectors.npy")
        if out.exists() and not overwrite:
            raise TercetError(f"{out} exists. Give another --out, or --overwrite.")
    write = {".npy": _write_array, ".parquet": _write_table}.get(out.suffix.lower())
    if write is None:
        raise TercetError(f"Vectors are written as .npy or .parquet. End {out} in one of those.")
    model = as_model(run, device, precision)
    chosen = model.vector_task(task)
    prompt = model.prompt(prompt_name, task)
    if prompt_name is None and len(set(model.prompts(task).values())) > 1:
        used = f"the prompt {prompt!r}" if prompt else "no prompt"
        note(f"Texts get {used}. For a search, give --prompt-name: {' or '.join(model.prompts(task))}.")
    first, chunks, specs = open_texts(model, task, source, text, reading)
    if len(specs) > 1:
        raise TercetError(
            f"A row gets one vector, so choose from {quoted(specs)} of {first.name} with one --text. A+B joins columns."
        )
    blanks = []

    def embedded(chunk: Table) -> tuple[Table, np.ndarray]:
        (column,) = text_columns(chunk, specs)
        blanks.append(blank := is_blank(column))
        found = model.predictor.vectors(chosen.name, column.filter(~blank), prompt)
        vectors = np.zeros((len(chunk), found.shape[1]), "<f4")
        vectors[~blank] = unit(found) if normalize else found
        return chunk, vectors

    output = writing(write, out, overwrite=overwrite, resembles=has_column("embedding"))
    with model.predictor.counting_truncated(), model.predictor.pacing("Embedding", first.total_rows), output as send:
        send(map(embedded, chunks))
    count = sum(map(len, blanks))
    note(f"Wrote {counted(count, 'vector')} of {specs[0]!r} to {out}.")
    if empty := sum(int(blank.sum()) for blank in blanks):
        warn(f"No text, and so a vector of zeros, in {counted(empty, 'row')}.")
    return out, count


def _write_array(file: IO[bytes], chunks: Embedded) -> None:
    """NumPy pads its header so that the number of rows can grow in place, which lets the rows stream."""
    rows = 0
    for _, vectors in chunks:
        rows += len(vectors)
        file.seek(0)
        header = {"descr": vectors.dtype.str, "fortran_order": False, "shape": (rows, vectors.shape[1])}
        np.lib.format.write_array_header_1_0(file, header)
        file.seek(0, 2)
        file.write(vectors.tobytes())


def _write_table(file: IO[bytes], chunks: Embedded) -> None:
    writer_for(Path("vectors.parquet"))(file, (_with_vectors(*pair) for pair in chunks))


def _with_vectors(chunk: Table, vectors: np.ndarray) -> Table:
    (name,) = unique_names(["embedding"], chunk.columns)
    values = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return with_columns(chunk, {name: Column(pa.nulls(len(chunk), TEXT), values)})  # Parquet reads only the values
