"""`tercet.train`: a table or a recipe in, a run folder out."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from tercet.console import warn
from tercet.data.load import load_tasks
from tercet.data.summary import describe
from tercet.data.task import TaskData
from tercet.distributed import Ranks, launched
from tercet.errors import Interrupted, TercetError, require
from tercet.inference.model import Model
from tercet.metrics.baselines import tfidf
from tercet.metrics.column_worth import judge_columns
from tercet.opened import one_command
from tercet.plan.start import with_earlier_features
from tercet.recipe.load import load_recipe
from tercet.recipe.recipe import TABLE_KEYS, Recipe, as_json
from tercet.recipe.settings import Role, texts_as_table
from tercet.runs.callbacks import Callback, JsonLog
from tercet.runs.card import model_card
from tercet.runs.progress import TrainingProgress
from tercet.runs.run import UNFINISHED, Run, is_run, open_run
from tercet.runs.workspace import Workspace, refuse_changes

# The most bytes of text for which the TF-IDF baseline is trained too. More delays larger runs.
TFIDF_BYTES = 1_500_000


@one_command()
def train(source: Any = None, **keys: Any) -> Model:
    """Fine-tune an encoder, and save the run.

    Args:
        source: A table (a file, a data frame, a list of dicts or a Hugging Face dataset), a recipe file, a bundled
            recipe's name or a `Recipe`. With `classes`, it may be a list of texts. With none, the bundled example is
            trained.
        **keys: The recipe's keys, such as `text`, `label`, `model`, `epochs` and `out`.

    Returns:
        The trained model. Its `result` holds the dev scores.

    Raises:
        TercetError: If the table cannot be read, or the settings make no sense together.
    """
    recipe = load_recipe(texts_as_table(source) if "classes" in keys else source, keys)
    name = "run"
    if source is None:
        name = "example"
    elif isinstance(source, str | os.PathLike):
        name = Path(source).name.split(".")[0]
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
        tasks = load_tasks(with_earlier_features(recipe)) if tasks is None else tasks
        said: set[str] = set()
        for task in tasks:
            judge_columns(task)
            describe(task, said)
        if not finished:
            _train(recipe, tasks, workspace, ranks)

    run = open_run(folder)
    if finished:
        asked = _request(recipe, tasks)
        before = run.manifest.identity
        # A key that the run does not know came with a later version, and matters only if it was set.
        now = {key: value for key, value in asked.items() if key in before or key in recipe.given()}
        refuse_changes(folder, {key: before.get(key) for key in now}, now)
        run.manifest.resumed_from_step = sum(stage.steps for m in run.manifest.members for stage in m.history)
    model = Model(run, recipe.device)
    for warning in model.result.warnings():
        warn(warning)
    return model


def save_new(recipe: Recipe, name: str, make: Callable[[], Run]) -> Model:
    """Claim the recipe's `out`, or else `runs/NAME`, and save there a run that `make` builds with no checkpoints."""
    workspace = Workspace(Path(recipe.out).expanduser() if recipe.out else _default_folder(name, resume=False))
    with workspace.locked():
        if workspace.complete():
            workspace.publish()
        workspace.refuse_if_taken(recipe.overwrite, resume=False)
        run = make()
        workspace.begin({}, resume=False)
        workspace.stage(run, model_card(run))
        workspace.publish()
    model = Model(open_run(workspace.folder), recipe.device)
    for warning in model.result.warnings():
        warn(warning)
    return model


def _train(recipe: Recipe, tasks: list[TaskData], workspace: Workspace, ranks: Ranks) -> None:
    from tercet.plan.resolve import resolve  # torch takes seconds to load, and bad input should not wait for it
    from tercet.training.fit import fit

    with closing(_callback(recipe, workspace, ranks)) as callback:
        plan = resolve(recipe, tasks, callback)
        ranks.on_first(lambda: workspace.begin(plan.identity(free=Role.HARDWARE), recipe.resume))
        if not all(ranks.gather(workspace.begun())):
            raise TercetError(f"Not every machine sees {workspace.folder}. Give --out a folder that they all share.")
        run = fit(plan, callback, workspace, ranks)
    for task in plan.tasks if ranks.first else []:
        if (
            task.name in run.manifest.tasks
            and _quick_to_count(task)
            and (scores := tfidf(task.type, task.train, task.dev, task.settings.metric))
        ):
            run.manifest.tasks[task.name].rivals["TF-IDF"] = scores
    run.manifest.identity = _request(recipe, tasks)
    ranks.on_first(lambda: workspace.stage(run, model_card(run)))
    ranks.on_first(workspace.publish)


def _quick_to_count(task: TaskData) -> bool:
    """Whether TF-IDF can be fitted to the same labels in a second or two."""
    size = task.train.inputs.nbytes + task.dev.inputs.nbytes
    return task.soft is None and size <= TFIDF_BYTES and size * task.type.size <= 100 * TFIDF_BYTES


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
    parts = [TrainingProgress(), JsonLog(workspace.scratch)]
    if recipe.tensorboard:
        from tercet.training.tensorboard import TensorBoardLog

        parts.append(TensorBoardLog(workspace.scratch))
    return Callback(*parts)


def _request(recipe: Recipe, tasks: list[TaskData]) -> dict[str, Any]:
    """What was asked for, as one flat table. A finished run is held to this, so a new default does not undo it."""
    # Files may move: their content is compared.
    keys = as_json(recipe, everything=True)
    free = Recipe.keys_for(Role.OUTPUT | Role.HARDWARE) | {"data", *TABLE_KEYS}
    tables = {"": keys} | {f"tasks.{name}.": table for name, table in keys.pop("tasks").items()}
    identity = {p + key: value for p, table in tables.items() for key, value in table.items() if key not in free}
    for task in tasks:
        identity[f"the teacher of {task.name!r}"] = task.teacher
        for role in (*TABLE_KEYS, "extra"):
            identity[f"the {role} data of {task.name!r}"] = [s.sha256 for s in task.sources if s.role == role]
    return identity
