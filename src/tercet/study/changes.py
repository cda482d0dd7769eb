"""Applying a variant's changes to a recipe's keys. Nothing is changed in place: variants share their base."""

from typing import Any

from tercet.errors import TercetError, suggest
from tercet.recipe.load import override
from tercet.recipe.settings import Settings

Keys = dict[str, Any]
CHANGES = ("only", "drop")  # what a change may hold besides the recipe's keys


def nested(changes: Keys) -> Keys:
    """The changes with `tasks.NAME.KEY` and `extra.KEY` as tables, and `tasks = [NAMES]` as `only`."""
    result = {key: value for key, value in changes.items() if not key.startswith(("tasks.", "extra."))}
    tasks = result.pop("tasks", {})
    if isinstance(tasks, str | list | tuple):
        result["only"] = tasks
        tasks = {}
    if not isinstance(tasks, dict):
        raise TercetError("`tasks` must be a table of tasks, or a list of the names to keep.")
    tasks = {name: task.given() if isinstance(task, Settings) else task for name, task in tasks.items()}
    for key, value in changes.items():
        table, _, rest = key.partition(".")
        name, _, setting = rest.rpartition(".")
        if table == "tasks" and name:
            tasks[name] = (tasks.get(name) or {}) | {setting: value}
        elif table == "tasks" and rest:  # `tasks.NAME`, which sets the whole task
            tasks[setting] = value
        elif table == "extra" and rest:
            result["extra"] = result.get("extra", {}) | {rest: value}
    return result | {"tasks": tasks}


def apply(keys: Keys, changes: Keys) -> Keys:
    """Drop tasks; then set the plain keys, in every task and stage; then change or add single tasks."""
    plain = nested(changes)
    own = plain.pop("tasks")
    known = list(task_tables(keys))
    only = names(plain.pop("only", known))
    drop = names(plain.pop("drop", []))
    drop += [name for name, task in own.items() if task is False or task is None]
    own = {name: task for name, task in own.items() if task is not False and task is not None}
    for name in [*only, *drop]:
        if name not in known and name not in own:
            raise _unknown(name, known)
    edits = plain.pop("extra") if isinstance(plain.get("extra"), dict) else {}

    kept = {name: task for name, task in task_tables(keys).items() if name in only and name not in drop}
    result = override(keys | {"tasks": kept}, plain)
    for name, task in own.items():
        if not isinstance(task, dict):
            raise TercetError(f"tasks.{name} must be a table of keys, or false to drop the task.")
        if name not in kept and not task.keys() & {"train", "label"}:
            raise _unknown(name, list(kept))
        if "train" in keys and not known and "train" in task:
            raise TercetError(f"To add the task {name!r}, move the base's own task into a [tasks.NAME] table too.")
        result["tasks"] = result["tasks"] | {name: result["tasks"].get(name, {}) | task}
    if known and not result["tasks"]:
        raise TercetError("No task is left. Keep at least one.")
    result = _forget(result, set(known) - set(result["tasks"]))
    return _edit_extras(result, edits) if edits else result


def task_tables(keys: Keys) -> dict[str, Keys]:
    """A recipe's [tasks.NAME] tables, by name."""
    tasks = keys.get("tasks", {})
    if not isinstance(tasks, dict) or not all(isinstance(task, dict) for task in tasks.values()):
        raise TercetError("Write each task as a table: [tasks.NAME].")
    return tasks


def names(value: Any) -> list[str]:
    """One name, or several, as a list."""
    return [str(item) for item in value] if isinstance(value, list | tuple) else [str(value)]


def _unknown(name: str, known: list[str]) -> TercetError:
    hint = suggest(name, known) if known else "The recipe has no [tasks.NAME] tables, so set the key plainly."
    return TercetError(f"There is no task {name!r}. {hint} A new task needs a `train` or a `label`.")


def _forget(keys: Keys, gone: set[str]) -> Keys:
    """Take dropped tasks out of the groups and the stages."""
    if not gone:
        return keys
    if isinstance(keys.get("groups"), list):
        keys = keys | {"groups": [[name for name in names(group) if name not in gone] for group in keys["groups"]]}
    stages = []
    for stage in keys["stages"]:
        if not isinstance(stage, dict) or not stage.get("tasks"):
            stages.append(stage)
        elif left := [name for name in names(stage["tasks"]) if name not in gone]:
            stages.append(stage | {"tasks": left})
    return keys | {"stages": stages}


def _edit_extras(keys: Keys, edits: Keys) -> Keys:
    """Change the extra files that there are. A task that has none gains none."""

    def edited(table: Keys) -> Keys:
        files = [file.given() if isinstance(file, Settings) else file for file in table.get("extra", [])]
        return table | {"extra": [file | edits for file in files]} if files else table

    return edited(keys) | {"tasks": {name: edited(task) for name, task in keys["tasks"].items()}}
