"""Where words go: results to standard output, everything else to standard error."""

import os
import re

from rich.console import Console

# Markup is off, because labels, column names and paths are the user's text.
_quiet = os.environ.get("RANK", "0") != "0"
out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=_quiet)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=_quiet, stderr=True)


def printable(text: object) -> str:
    """Text that cannot steer a terminal: control characters are shown as escapes."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], str(text))


def note(message: str) -> None:
    err.print(printable(message))


def warn(message: str) -> None:
    err.print(f"Warning: {printable(message)}", style="yellow")
