"""`tercet match`: the most similar pairs within a table, or between two."""

from pathlib import Path
from typing import Any

from tercet.console import without_repeats
from tercet.inference.model import Model, as_model
from tercet.inference.texts import STANDARD_OUTPUT, note_written, writing
from tercet.matching.clusters import ClusterSearch
from tercet.matching.matcher import Matcher, PairSearch, Search
from tercet.opened import one_command
from tercet.recipe.recipe import checked
from tercet.runs.output import has_column
from tercet.tables import writer_for


@without_repeats()
@one_command()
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
    path = None if out is None else Path(out).expanduser()
    write = writer_for(None if path == STANDARD_OUTPUT else path)
    matcher = Matcher(as_model(run, device, precision), search, path)
    job = ClusterSearch(matcher, source, other) if search.clusters else PairSearch(matcher, source, other)
    if path is None:
        return job.find().table()
    with writing(write, path, overwrite=overwrite, resembles=has_column("cosine", "cluster")) as send:
        found = job.find()
        send(found.chunks())
    note_written(len(found), "row" if search.clusters else "pair", path)
    return None
