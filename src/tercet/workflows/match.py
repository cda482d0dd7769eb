"""`tercet match`: the most similar pairs within a table, or between two."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tercet.console import without_repeats
from tercet.inference.model import Model, as_model
from tercet.inference.texts import STANDARD_OUTPUT, note_written, writing
from tercet.matching.clusters import find_clusters
from tercet.matching.matcher import Search, find_pairs
from tercet.recipe.recipe import checked
from tercet.runs.output import has_column
from tercet.tables import writer_for


@without_repeats()
def match(
    run: Model | str | Path,
    source: Any,
    other: Any = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    device: str | None = None,
    precision: str | None = None,
    **keys: Any,
) -> Any:
    """Each text with its nearest neighbours, as pairs, best first. A source is a table or a list of texts.

    The keywords are the command's options, such as `top_k`, `rescore` and `encoding`. The pairs come as an Arrow table
    or, with `out`, are written there a part at a time. With `clusters`, the table itself comes, its duplicates grouped.
    """
    search = checked(Search, keys)
    model = as_model(run, device, precision)
    find: Callable[..., Any]
    find, noun = (find_clusters, "row") if search.clusters else (find_pairs, "pair")
    if out is None:
        return find(model, source, other, search).table()
    out = Path(out).expanduser()
    write = writer_for(None if out == STANDARD_OUTPUT else out)
    with writing(write, out, overwrite=overwrite, inputs=[source, other], resembles=has_column("cosine")) as send:
        found = find(model, source, other, search)
        send(found.chunks())
    note_written(len(found), noun, out)
    return None
