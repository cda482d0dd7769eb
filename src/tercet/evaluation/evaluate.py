"""`Model.evaluate`: a model's scores on a labelled table, alone or against another model's."""

from pathlib import Path
from typing import Any

from tercet.console import note, warn
from tercet.data.task_types import Retrieval
from tercet.errors import TercetError
from tercet.evaluation.against import compared, counterpart, described
from tercet.evaluation.labelled import leak_warning
from tercet.evaluation.published_rows import as_search
from tercet.evaluation.scored import Scored, score_table
from tercet.inference.model import Model, as_model
from tercet.runs.result import Result


def evaluate(
    model: Model, table: Any, task: str | None, against: Model | str | Path | None, options: dict[str, Any]
) -> Result:
    other = None if against is None else _other_model(model, against)
    found = scored_tasks(model, table, task, options)
    result = Result({})
    for scored in found:
        name = scored.task.name
        own = result.tasks[name] = scored.result()
        if other:
            alike = options | {"retrieval": isinstance(scored.type, Retrieval)}
            their_task = counterpart(name, other.tasks, only=len(found) == 1)
            (theirs,) = scored_tasks(other, table, their_task, alike, "The other model")
            own.against = compared(scored, theirs)
            own.remarks += described(name, own.against)
    return result


def _other_model(model: Model, against: Model | str | Path) -> Model:
    """One that is opened here computes as this model does, where it can."""
    other = as_model(against)
    if isinstance(against, Model) or other.run.manifest.is_export != model.run.manifest.is_export:
        return other
    return as_model(other, model.device, model.precision)


def scored_tasks(
    model: Model, table: Any, task: str | None, options: dict[str, Any], who: str = "The model", novelty: bool = False
) -> list[Scored]:
    """A labelled table's rows and answers, for the task named or else for every task whose columns it has."""
    tasks = model.chosen_tasks(task)
    if options.get("retrieval") or options.get("corpus") is not None:
        tasks = [as_search(chosen, model.run.manifest.encoder) for chosen in tasks]
    if options.get("retrieval"):
        tasks = [chosen for chosen in tasks if isinstance(chosen.type, Retrieval)]
        if not tasks:
            raise TercetError(f"{who} is neither a sentence encoder nor a search that was trained with --retrieval.")
    found = score_table(model.predictor, tasks, table, options, novelty)
    leaks = [leak_warning(model.run, scored.task, scored.rows, who) for scored in found]
    for warning in dict.fromkeys(filter(None, leaks)):
        warn(warning)
    if not model.run.has_rows and any(scored.task.train_rows for scored in found):
        note("An export has no record of its training rows. To look for them in this table, evaluate its run.")
    return found
