"""Saving a finished run into another folder, by the rules that training follows."""

import shutil
from pathlib import Path

from tercet.errors import TercetError
from tercet.runs.atomic import write_text
from tercet.runs.callbacks import LOG
from tercet.runs.card import model_card
from tercet.runs.run import MANIFEST, Run, is_run, open_run
from tercet.runs.workspace import CARD, Workspace


def save_copy(run: Run, folder: Path, overwrite: bool) -> None:
    """The run may be in memory, in a folder, or an ONNX export."""
    if is_run(folder) and not overwrite:
        raise TercetError(f"{folder} already holds a run. Give another folder, or overwrite=True to replace it.")
    replaced = open_run(folder).manifest.files if is_run(folder) else {}
    for name in run.manifest.files:
        if (folder / name).exists() and name not in replaced:
            raise TercetError(f"Saving would replace {folder / name}, which is no part of a run. Give another folder.")

    workspace = Workspace(folder)
    with workspace.locked():
        workspace.refuse_if_taken(overwrite, resume=False)
        workspace.begin({}, resume=False)
        staged = workspace.scratch / "run"
        write_text(staged / CARD, model_card(run))
        if run.folder is None:
            run.save(staged)
        else:
            logs = [run.folder / LOG] if (run.folder / LOG).is_file() else []
            for path in [*map(run.file, run.manifest.files), *logs]:
                shutil.copyfile(path, staged / path.name)
            write_text(staged / MANIFEST, run.manifest.model_dump_json(indent=1))
        workspace.publish()
