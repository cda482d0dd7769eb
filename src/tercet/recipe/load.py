"""Building a recipe from a table, a file or a bundled name, with overrides."""

import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tercet.errors import TercetError
from tercet.opened import record_read
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import Settings

BUNDLED = Path(__file__).parent / "bundled"
# One entry of a key that is a table of classes. A class's name may hold dots.
_CLASS_ENTRY = re.compile(r"(?:tasks\.(?P<task>.+?)\.)?(?P<key>old_classes|class_weights)\.(?P<label>.+)")


def bundled(kind: str) -> dict[str, Path]:
    """The bundled `recipes` or `studies`, by name."""
    return {path.stem: path for path in sorted((BUNDLED / kind).glob("*.toml"))}


def read_toml(path: Path) -> dict[str, Any]:
    record_read(path)
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise TercetError(f"Cannot read {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise TercetError(f"{path} is not valid UTF-8 TOML: {error}.") from None


def load_recipe(source: Any = None, overrides: dict[str, Any] | None = None) -> Recipe:
    """The recipe for a table, a recipe file, a bundled recipe's name or a Recipe. With none, the example's."""
    overrides = overrides or {}
    return Recipe(**override({} if source is None and "train" in overrides else recipe_keys(source), overrides))


def recipe_keys(source: Any) -> dict[str, Any]:
    if source is None:
        return recipe_keys(BUNDLED / "example" / "example.toml")
    if isinstance(source, Recipe):
        return _as_keys(source)
    if not isinstance(source, str | os.PathLike):
        return {"train": source}
    path = Path(source)
    if path.suffix.lower() == ".toml":
        keys = read_toml(path)
        return keys | {"data": str(path.parent / Path(str(keys.get("data", ""))).expanduser())}
    if not path.is_file() and str(source) in bundled("recipes"):
        return read_toml(bundled("recipes")[str(source)])
    if not path.exists() and str(source) in bundled("studies"):
        raise TercetError(f"{source} is a study, not a recipe. Run: tercet compare {source}")
    return {"train": str(path)}


def _as_keys(settings: Settings) -> dict[str, Any]:
    keys = settings.given()
    if isinstance(settings, Recipe):
        keys["tasks"] = {name: _as_keys(task) for name, task in settings.tasks.items()}
        keys["stages"] = [_as_keys(stage) for stage in settings.stages]
    return keys


def override(keys: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """A plain key replaces the recipe's value in every task and stage; `tasks.NAME.KEY` reaches one task.

    `old_classes.NAME` sets one class, and leaves the others as they are. None takes a plain key back to its default.
    """
    tasks = overrides.get("tasks", keys.get("tasks", {}))
    stages = overrides.get("stages", keys.get("stages", []))
    result = keys | {key: value for key, value in overrides.items() if "." not in key}
    result = _without(result, [key for key in Recipe.model_fields if overrides.get(key, ...) is None])
    if isinstance(tasks, dict) and "tasks" not in overrides:
        result["tasks"] = {name: _without(task, overrides) for name, task in tasks.items()}
    if isinstance(stages, list) and "stages" not in overrides:
        result["stages"] = [_without(stage, overrides.keys() - {"tasks"}) for stage in stages]
    for key, value in overrides.items():
        if "." not in key or _CLASS_ENTRY.fullmatch(key):
            continue
        table, _, rest = key.partition(".")
        name, _, setting = rest.rpartition(".")
        if table != "tasks" or not isinstance(tasks, dict) or not isinstance(tasks.get(name), dict):
            raise TercetError(f"Cannot set {key!r}. Write KEY, or tasks.NAME.KEY for one of the recipe's tasks.")
        result["tasks"] = result["tasks"] | {name: result["tasks"][name] | {setting: value}}
    for key, value in overrides.items():
        if entry := _CLASS_ENTRY.fullmatch(key):
            result = _with_entry(result, entry["task"], entry["key"], {entry["label"].strip('"'): value})
    return result


def _with_entry(keys: dict[str, Any], task: str | None, key: str, entry: dict[str, Any]) -> dict[str, Any]:
    """The keys with an entry added to one task's table or else to the recipe's, and to those that tasks have."""
    tasks = keys.get("tasks", {})
    if not isinstance(tasks, dict):  # the recipe's own check says what is wrong
        return keys
    if task is not None and not isinstance(tasks.get(task), dict):
        raise TercetError(f"Cannot set {key} for {task!r}, which is none of the recipe's tasks.")
    tasks = dict(tasks)
    for name, own in tasks.items():
        if name == task or (task is None and isinstance(own, dict) and key in own):
            tasks[name] = own | {key: _merged(own.get(key, keys.get(key)), entry)}
    shared = {key: _merged(keys.get(key), entry)} if task is None else {}
    return keys | shared | {"tasks": tasks}


def _merged(earlier: Any, later: Any) -> Any:
    """Two tables add up. Any other value replaces the one before it."""
    return earlier | later if isinstance(earlier, dict) and isinstance(later, dict) else later


def _without(table: Any, keys: Iterable[str]) -> Any:
    return {key: value for key, value in table.items() if key not in keys} if isinstance(table, dict) else table


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` strings as overrides. A value is TOML if it can be, and else plain text; an empty one is None."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise TercetError(f"--set takes KEY=VALUE, not {assignment!r}.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text or None
        overrides[key.strip()] = _merged(overrides.get(key.strip()), value)
    return overrides
