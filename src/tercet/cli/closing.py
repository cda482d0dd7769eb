"""What a command that trains says at its end."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tercet.cli.options import print_json
from tercet.errors import Interrupted
from tercet.reporting.console import note, out, printable
from tercet.reporting.progress import clock
from tercet.workflows.model import Model


@contextmanager
def resumable() -> Iterator[None]:
    """After Ctrl-C or SIGTERM, print the command that goes on."""
    try:
        yield
    except Interrupted as stop:
        words = [word for word in sys.argv[1:] if word != "--resume"]
        if not any(word.startswith("--out") for word in words):
            words += ["--out", stop.folder]
        note(f"Stopped, and saved a checkpoint. To go on:\n  {shlex.join(['tercet', *words, '--resume'])}")
        sys.exit(128 + stop.signal_number)


def close_training(model: Model, as_json: bool, more: dict[str, Any] | None = None) -> None:
    manifest, folder = model.run.manifest, str(model.run.folder)
    if as_json:
        facts = {"run": folder, "resumed_from_step": manifest.resumed_from_step, "ranks": manifest.ranks}
        print_json(facts | model.result.to_json() | (more or {}))
        return
    model.result.show()
    out.print(printable(f"Saved {folder} after {clock(manifest.seconds)}. Next:"))
    out.print(printable(f"  tercet predict {shlex.quote(folder)} FILE\n  tercet report {shlex.quote(folder)}"))
