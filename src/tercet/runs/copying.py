"""Saving a finished run into another folder, by the rules that training follows."""

import shutil
from pathlib import Path

from tercet.runs.atomic import write_text
from tercet.runs.callbacks import LOG
from tercet.runs.card import model_card
from tercet.runs.run import MANIFEST, Run
from tercet.runs.workspace import CARD, Workspace


def save_copy(run: Run, folder: Path, overwrite: bool) -> None:
    """The run may be in memory, in a folder, or an ONNX export."""
    workspace = Workspace(folder)
    with workspace.locked():
        if workspace.complete():  # an earlier save was stopped while its files were being moved
            workspace.publish()
        workspace.refuse_if_taken(overwrite, resume=False, also=run.manifest.files)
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
