"""What a command that trains says at its end."""

import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tercet.cli.options import print_json
from tercet.console import note, out, printable
from tercet.errors import Interrupted
from tercet.inference.model import Model
from tercet.inference.ranks import launched
from tercet.runs.progress import clock


@contextmanager
def resumable() -> Iterator[None]:
    """After Ctrl-C or SIGTERM, print the command that goes on."""
    received = []

    def terminate(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    except Interrupted as stop:
        note(f"Stopped, with a checkpoint saved. To go on:\n  {_command_again(stop.folder)}")
        sys.exit(128 + max([stop.signal_number, *received]))
    except KeyboardInterrupt:
        note("Stopped before there was a checkpoint to keep.")
        sys.exit(128 + max([signal.SIGINT, *received]))
    finally:
        signal.signal(signal.SIGTERM, before)


def _command_again(folder: str) -> str:
    words = [word for word in sys.argv[1:] if word != "--resume"]
    if not any(word.startswith("--out") for word in words):
        words += ["--out", folder]
    launcher = "torchrun [the same options] -m " if launched().count > 1 else ""
    return launcher + shlex.join(["tercet", *words, "--resume"])


def close_training(model: Model, as_json: bool, more: dict[str, Any] | None = None) -> None:
    manifest, folder = model.run.manifest, str(model.run.folder)
    if as_json:
        facts = {"run": folder, "resumed_from_step": manifest.resumed_from_step, "ranks": manifest.ranks}
        print_json(facts | model.result.to_json() | (more or {}))
        return
    model.result.show()
    out.print(printable(f"Saved {folder} after {clock(manifest.seconds)}. Next:"))
    out.print(printable(f"  tercet predict {shlex.quote(folder)} FILE\n  tercet report {shlex.quote(folder)}"))
