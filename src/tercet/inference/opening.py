"""Whatever stands where a command takes RUN: a run, its export, a model's folder or a hub name."""

import re
from importlib.util import find_spec
from pathlib import Path

from tercet.checkpoints.checkpoint import published
from tercet.checkpoints.classifier import head_class
from tercet.console import warn
from tercet.errors import TercetError
from tercet.runs.run import Run, is_run, open_run

HUB_NAME = re.compile(r"(?!runs/)\w[\w.-]*/\w[\w.-]*(@.+)?")


def is_published(run: str | Path) -> bool:
    """A mistyped path is never sent to the hub, where a stranger's model might answer to it."""
    path = Path(run).expanduser()
    if path.exists():
        return not is_run(path) and (path / "config.json").is_file()
    name = HUB_NAME.fullmatch(path.as_posix())
    return name is not None and (name[1] is not None or not Path(path.parts[0]).exists())


def open_any(run: str | Path) -> Run:
    if not is_published(run):
        if not Path(run).expanduser().exists():
            raise TercetError(
                f"{run} is not a run: there is no such folder. Give the folder that `tercet train` wrote or, for a"
                " model on the hub, ORG/NAME@main."
            )
        return open_run(run)
    if not find_spec("torch"):
        raise TercetError(f"{run} needs torch, which is not installed. Install it, or give an ONNX export.")
    checkpoint = published(Path(run).as_posix())
    checkpoint.refuse_unsupported("Use it through sentence-transformers.")
    if not checkpoint.classifier and not checkpoint.sentence_model:
        if name := head_class(checkpoint.config):
            raise TercetError(f"Tercet cannot run the head of {run} ({name}). Use it through transformers.")
        warn(f"{run} is neither a classifier nor a sentence encoder, so its vectors mean little until it is trained.")
    from tercet.inference.pretrained import pretrained_run

    return pretrained_run(checkpoint)
