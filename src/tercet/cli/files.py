"""The argument that names a table: one file, or several."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from tercet.errors import TercetError

HELP = "A table: CSV, TSV, Excel, ODS, JSON or Parquet. Several files, or a pattern, are one table."
Files = Annotated[list[str], Argument(metavar="FILE...", help=HELP)]


def table(files: list[str] | None) -> Any:
    """The source that the arguments stand for. Several become paths, since a list of strings may be one of texts."""
    from tercet.runs.run import is_run

    for name in files or []:
        if is_run(Path(name)):
            raise TercetError(f"{name} is a run, not a table. Give it as RUN, before the table, or else as --model.")
    if not files:
        return None
    if len(files) == 1:
        return files[0]
    return list(map(Path, files))
