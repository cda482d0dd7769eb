"""`tercet match`: the most similar pairs within a table, or between two."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from tercet.console import note
from tercet.inference.model import Model, as_model
from tercet.inference.texts import writing
from tercet.recipe.settings import ReadSettings
from tercet.search.search import Search, find_pairs
from tercet.tables import writer_for
from tercet.wording import counted


def match(
    run: Model | str | Path,
    source: Any,
    other: Any = None,
    *,
    device: str | None = None,
    precision: str | None = None,
    **keys: Any,
) -> pa.Table:
    """Each text with its nearest neighbours, as pairs, best first. A source is a table or a list of texts.

    The keywords are the command's options, such as `top_k`, `rescore` and `encoding`.
    """
    read = ReadSettings(**{key: keys.pop(key) for key in ReadSettings.model_fields if key in keys})
    return find_pairs(as_model(run, device, precision), source, other, Search(**keys, read=read)).table()


def write_matches(model: Model, source: Any, other: Any, out: Path | None, search: Search) -> None:
    """Write the pairs to `out`, or else to standard output."""
    with writing(writer_for(out), out, source, other) as send:
        pairs = find_pairs(model, source, other, search)
        send(pairs.chunks())
    note(f"Wrote {counted(len(pairs), 'pair')}{f' to {out}' if out else ''}, best first.")
