"""An export's `README.md`: the run's card, with the Hub's metadata, and with how to use the export and its check."""

import re
from pathlib import Path
from typing import Any

import yaml

from tercet.exports.agreement import Export, check_rows
from tercet.runs.atomic import write_text
from tercet.runs.card import markdown_table, markdown_text, model_card
from tercet.runs.manifest import Manifest
from tercet.runs.run import Run
from tercet.runs.sharing import shareable
from tercet.runs.workspace import CARD

LIBRARIES = ("transformers", "sentence-transformers")  # the formats that load without Tercet


def write_card(run: Run, export: Export, folder: Path) -> None:
    """Write the card of `export`, which was made from `run`, into the folder."""
    header = yaml.safe_dump(_metadata(shareable(run.manifest), export), sort_keys=False)
    rows = [row for row in check_rows(export) if "second" not in row[0]]  # speeds tell only of the machine
    usage = [
        f"This folder was exported with `--to {export.to}{' --int8' if export.int8 else ''}`.",
        *map(_with_code, export.notes),
        "## Agreement with the run",
        markdown_table(["", *map(markdown_text, export.tasks)], rows),
        "The figures below are those of the run.",
    ]
    write_text(folder / CARD, f"---\n{header}---\n\n{model_card(run, usage)}")


def _metadata(manifest: Manifest, export: Export) -> dict[str, Any]:
    tasks = list(manifest.tasks.values())
    if all(task.head.cosine for task in tasks):
        pipeline = "sentence-similarity"
    elif export.to == "sentence-transformers" and tasks[0].is_pair:
        pipeline = "text-ranking"  # the Hub's name for what a CrossEncoder does
    else:
        pipeline = "text-classification"
    tags = ["tercet", export.to]
    if export.to == "mlflow":
        tags.append("onnx")
    if export.int8:
        tags.append("int8")
    found = {"library_name": export.to if export.to in LIBRARIES else "tercet", "pipeline_tag": pipeline, "tags": tags}
    if manifest.encoder.commit:  # any other encoder was a folder, which the Hub does not know
        found["base_model"] = manifest.encoder.name.partition("@")[0]
        found["base_model_relation"] = "quantized" if tasks[0].published else "finetune"
    if not tasks[0].published:
        found["metrics"] = list(dict.fromkeys(task.metric for task in tasks))
    return found


def _with_code(note: str) -> str:
    """A note as Markdown. Plain names between backticks stay code, and all else is text."""
    return re.sub(r"(?<= )\\`([a-z]\w*)\\`", r"`\1`", markdown_text(note))
