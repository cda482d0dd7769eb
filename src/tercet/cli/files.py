"""The argument that names a table: one file, or several."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

HELP = "A table: CSV, TSV, Excel, ODS, JSON or Parquet. Several files, or a pattern, are one table."
Files = Annotated[list[str], Argument(metavar="FILE...", help=HELP)]


def table(files: list[str] | None) -> Any:
    """The source that the arguments stand for. Several become paths, since a list of strings may be one of texts."""
    return None if not files else files[0] if len(files) == 1 else list(map(Path, files))
