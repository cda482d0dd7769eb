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
    """Pair each text with its nearest neighbours, within one table or between two.

    Args:
        run: A model, a run's folder, or a published model.
        source: A table, or a list of texts.
        other: A second table or list, in which the neighbours are sought. By default, they are sought in `source`.
        out: A file to write the pairs to, a part at a time.
        overwrite: Whether `out` may replace a file that does not look like an earlier result.
        device: Where to compute, as for `tercet.load`.
        precision: The arithmetic, as for `tercet.load`.
        **keys: The command's other options, such as `top_k`, `rescore`, `clusters` and `encoding`.

    Returns:
        The pairs as an Arrow table, best first. With `clusters`, it is the table itself, with its duplicates grouped.
        With `out`, nothing is returned.
    """
    search = checked(Search, keys)
    model = as_model(run, device, precision)
    find: Callable[..., Any] = find_clusters if search.clusters else find_pairs
    noun = "row" if search.clusters else "pair"
    if out is None:
        return find(model, source, other, search).table()
    out = Path(out).expanduser()
    write = writer_for(None if out == STANDARD_OUTPUT else out)
    with writing(write, out, overwrite=overwrite, inputs=[source, other], resembles=has_column("cosine")) as send:
        found = find(model, source, other, search)
        send(found.chunks())
    note_written(len(found), noun, out)
    return None
