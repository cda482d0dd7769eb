"""`tercet.train`: a table or a recipe in, a run folder out."""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from tercet.console import warn
from tercet.data.load import load_tasks
from tercet.data.summary import describe
from tercet.data.task import TaskData
from tercet.errors import Interrupted, TercetError, require
from tercet.inference.model import Model
from tercet.inference.ranks import Ranks, launched
from tercet.recipe.load import load_recipe
from tercet.recipe.recipe import Recipe, as_json
from tercet.runs.callbacks import Callback, JsonLog
from tercet.runs.card import model_card
from tercet.runs.progress import Progress
from tercet.runs.run import UNFINISHED, is_run, open_run
from tercet.runs.workspace import Workspace, refuse_changes

# Keys that do not change what is learnt, or that name files whose content is compared instead.
INCIDENTAL = {"out", "overwrite", "resume", "checkpoint_minutes", "tensorboard", "device", "graphs", "description"}
INCIDENTAL |= {"data", "train", "dev"}


def train(source: Any = None, **keys: Any) -> Model:
    """Fine-tune an encoder, save the run, and give the model.

    `source` is a table (a file, a data frame, a list of dicts or a Hugging Face dataset), a recipe file, a bundled
    recipe's name or a Recipe. With none, the bundled example is trained. The keywords are the recipe's keys.
    """
    recipe = load_recipe(source, keys)
    named = isinstance(source, str | os.PathLike)
    name = Path(source).name.split(".")[0] if named else "example" if source is None else "run"
    return train_recipe(recipe, name or "run")


def train_recipe(recipe: Recipe, name: str, tasks: list[TaskData] | None = None) -> Model:
    """Train into the recipe's `out`, or else `runs/NAME`. The tasks are read from the recipe unless given."""
    ranks = launched()
    folder = ranks.gather(Path(recipe.out).expanduser() if recipe.out else _default_folder(name, recipe.resume))[0]
    workspace = Workspace(folder)
    if recipe.tensorboard:
        require("tensorboard", "tensorboard")
    with ExitStack() as stack:

        def claim() -> bool:
            """Take the folder, and say whether the run to resume is already finished."""
            stack.enter_context(workspace.locked())
            if cut_short := workspace.complete():
                workspace.publish()
            workspace.refuse_if_taken(recipe.overwrite, recipe.resume)
            untouched = is_run(folder) and not workspace.has_progress() and not recipe.overwrite
            return recipe.resume and (cut_short or untouched)

        finished = ranks.on_first(claim)
        stack.enter_context(_saying_how_to_resume(workspace))
        tasks = load_tasks(recipe) if tasks is None else tasks
        said: set[str] = set()
        for task in tasks:
            describe(task, said)
        if not finished:
            _train(recipe, tasks, workspace, ranks)

    run = open_run(folder)
    if finished:
        refuse_changes(folder, run.manifest.identity, _identity(recipe, tasks))
        run.manifest.resumed_from_step = sum(stage.steps for m in run.manifest.members for stage in m.history)
    model = Model(run, recipe.device)
    for warning in model.result.warnings():
        warn(warning)
    return model


def _train(recipe: Recipe, tasks: list[TaskData], workspace: Workspace, ranks: Ranks) -> None:
    from tercet.training.fit import Fit  # torch takes seconds to load, and bad input should not wait for it

    with closing(_callback(recipe, workspace, ranks)) as callback:
        fit = Fit(recipe, tasks, callback, workspace, ranks)
        identity, checkpoint = _identity(recipe, tasks), fit.context.checkpoint
        # A checkpoint holds only the weights that learn. The rest are read from the model again.
        start = {"model": checkpoint.name, "the model's content": checkpoint.digest()}
        ranks.on_first(lambda: workspace.begin(identity | start, recipe.resume))
        if not all(ranks.gather(workspace.begun())):
            raise TercetError(f"Not every machine sees {workspace.folder}. Give --out a folder that they all share.")
        run = fit.run()
    run.manifest.identity = identity
    ranks.on_first(lambda: workspace.stage(run, model_card(run)))
    ranks.on_first(workspace.publish)


@contextmanager
def _saying_how_to_resume(workspace: Workspace) -> Iterator[None]:
    """Ctrl-C between the loops, or a full disk, leaves the last checkpoint in place."""
    try:
        yield
    except KeyboardInterrupt as stop:
        if isinstance(stop, Interrupted) or not workspace.has_progress():
            raise
        raise Interrupted(signal.SIGINT, str(workspace.folder)) from None
    except OSError as error:
        if not workspace.has_progress():
            raise
        raise OSError(f"{error}. The last checkpoint is safe: put that right, and go on with --resume.") from error


def _default_folder(name: str, resume: bool) -> Path:
    """A new folder under `runs/` or, to resume, the last one that was made."""
    last = None
    for number in count(1):
        folder = Path("runs") / (name if number == 1 else f"{name}-{number}")
        if not folder.exists():
            break
        last = folder if (folder / UNFINISHED).is_dir() or is_run(folder) else last
    return last if resume and last else folder


def _callback(recipe: Recipe, workspace: Workspace, ranks: Ranks) -> Callback:
    if not ranks.first:
        return Callback()
    parts = [Progress(), JsonLog(workspace.scratch)]
    if recipe.tensorboard:
        from tercet.training.tensorboard import TensorBoardLog

        parts.append(TensorBoardLog(workspace.scratch))
    return Callback(*parts)


def _identity(recipe: Recipe, tasks: list[TaskData]) -> dict[str, Any]:
    """What must not change between a checkpoint and its resumption, as one flat table."""
    keys = as_json(recipe, everything=True)
    tables = {"": keys} | {f"tasks.{name}.": table for name, table in keys.pop("tasks").items()}
    identity = {p + key: value for p, table in tables.items() for key, value in table.items() if key not in INCIDENTAL}
    for task in tasks:
        for role in ("train", "dev", "extra"):
            identity[f"the {role} data of {task.name!r}"] = [s.sha256 for s in task.sources if s.role == role]
    return identity
