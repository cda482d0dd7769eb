"""A recipe: the settings of a run, with its tasks and stages."""

import glob
import os
import reprlib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from tercet.errors import TercetError, suggest
from tercet.recipe.settings import ExtraFile, FitSettings, Names, Output, RunSettings, Settings, TaskSettings

S = TypeVar("S", bound=BaseModel)

TABLE_KEYS = ("train", "dev", "unlabelled", "classes")  # each names files, or holds a table in memory


class TaskRecipe(TaskSettings, FitSettings):
    """One `[tasks.NAME]` table."""

    model_config = ConfigDict(frozen=False)


class Stage(FitSettings):
    """One `[[stages]]` table: some of the tasks, trained before the next stage begins."""

    model_config = ConfigDict(frozen=False)

    tasks: Names = []


class Recipe(RunSettings, TaskSettings, FitSettings):
    """The settings of a run. The command line, TOML files and Python keywords all build one.

    Args:
        **keys: The keys of a recipe file, such as `train`, `label` or `epochs`. `tasks` maps each task's name to its
            own keys, and `stages` lists the stages of training. A task takes any key that it lacks from the top.

    Raises:
        TercetError: If a key is unknown, or its value is not valid.
    """

    model_config = ConfigDict(frozen=False)  # a user may edit a recipe; what a plan holds is frozen

    description: Output[str] = ""
    tasks: dict[str, TaskRecipe] = {}
    stages: list[Stage] = []

    def __init__(self, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise TercetError(explain(error)) from None

    @model_validator(mode="before")
    @classmethod
    def _paths_as_text(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in keys.items()}

    def task_settings(self) -> dict[str | None, TaskSettings]:
        """Work out each task's settings, with the recipe's own keys filled in and its paths resolved.

        Returns:
            The settings, by the task's name. If the recipe names no tasks, the one key is None.

        Raises:
            TercetError: If a task names no table to learn from.
        """
        shared = self.given(TaskSettings)
        tables: dict[str | None, dict[str, Any]] = {name: task.given(TaskSettings) for name, task in self.tasks.items()}
        settings = {name: TaskSettings(**shared | keys) for name, keys in (tables or {None: {}}).items()}
        for name, task in settings.items():
            if task.train is None:
                where = f"Task {name!r}" if name else "The recipe"
                raise TercetError(f'{where} names no table to learn from. Add: train = "FILE"')
            extra = [file.model_copy(update={"train": self._located(file.train)}) for file in task.extra]
            paths = {
                "train": self._located(task.train),
                "dev": self._located(task.dev),
                "extra": extra,
                "unlabelled": self._located(task.unlabelled),
                "classes": task.classes if isinstance(task.classes, list) else self._located(task.classes),
            }
            settings[name] = task.model_copy(update=paths)
        return settings

    def _located(self, source: Any) -> Any:
        """The source with its paths starting in the folder `data`, and its patterns expanded."""
        if isinstance(source, str | os.PathLike):
            paths = files_of(Path(self.data or "").expanduser() / Path(source).expanduser())
            return str(paths[0]) if len(paths) == 1 else list(map(str, paths))
        if not is_file_list(source):
            return source
        return [str(path) for one in source for path in files_of(self._located(one))]


def files_of(source: Any) -> list[Any]:
    """The tables that a source stands for: itself, those of a list of files, or those that match a pattern."""
    if is_file_list(source):
        return [path for one in source for path in files_of(one)]
    if isinstance(source, str | os.PathLike) and not (path := Path(source).expanduser()).exists():
        # Only * and ? are wild: brackets are common in folders' names.
        return sorted(glob.glob(str(path).replace("[", "[[]"), recursive=True)) or [source]  # noqa: PTH207
    return [source]


def named_files(source: Any) -> list[Any]:
    """The files of a path or of a list of `Path`s. Any other source has none: a list of strings holds texts."""
    several = isinstance(source, list) and source and isinstance(source[0], Path)
    return files_of(source) if several or isinstance(source, str | os.PathLike) else []


def is_file_list(source: Any) -> bool:
    """Whether a source is several files, rather than rows held in a list."""
    return isinstance(source, list) and bool(source) and all(isinstance(item, str | os.PathLike) for item in source)


def source_key(source: Any) -> Any:
    """What tells one table from another: its paths or, for rows held in memory, the object's identity."""
    return source if isinstance(source, str | None) or is_file_list(source) else id(source)


def as_json(value: Any, everything: bool = False, key: str = "") -> Any:
    """Settings as plain data. A table held in memory stands as its type's name, never as its texts."""
    if key in TABLE_KEYS and value is not None:
        if is_file_list(value):
            return [str(path) for path in value]
        return str(value) if isinstance(value, str | os.PathLike) else f"<{type(value).__name__}>"
    if isinstance(value, Settings):
        keys = dict(value) if everything else value.given()
        return {name: as_json(item, key=name) for name, item in keys.items()}
    if isinstance(value, dict):
        return {name: as_json(item) for name, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    return f"python:{getattr(value, '__name__', 'function')}" if callable(value) else value


def checked(schema: type[S], keys: dict[str, Any], *others: str) -> S:
    """Validate a user's keywords as settings. `others` are the caller's own keywords, to suggest for a misspelt one."""
    try:
        return schema(**keys)
    except ValidationError as error:
        raise TercetError(explain(error, (*others, *schema.model_fields))) from None


def explain(error: ValidationError, keys: tuple[str, ...] = ()) -> str:
    """Pydantic's first complaint as one sentence that names the key."""
    problem = error.errors()[0]
    place = _place(problem["loc"])
    name = ".".join(place)
    if problem["type"] == "extra_forbidden":
        if place[-1] in Recipe.model_fields and len(place) > 1:
            return f"The key {place[-1]!r} cannot be set in {'.'.join(place[:-1])}. Move it to the top of the recipe."
        known = ExtraFile.model_fields if "extra" in place[:-1] else keys or Recipe.model_fields
        return f"Unknown key {name!r}. {suggest(place[-1], known)}"
    if problem["type"] == "missing":
        return f"The key {name!r} is missing."
    # A key that takes several types has a complaint from each. The deepest is about the type that was meant.
    alike = [other for other in error.errors() if _place(other["loc"])[: len(place)] == place]
    problem = max(alike, key=lambda other: len(_place(other["loc"])))
    place = _place(problem["loc"])
    first, *others = [other["msg"] for other in alike if _place(other["loc"]) == place]
    wanted = ", or ".join([first, *(message.removeprefix("Input should be ") for message in others)])
    return f"Bad value {reprlib.repr(problem['input'])} for {'.'.join(place)!r}. {wanted}."


def _place(location: tuple[int | str, ...]) -> list[str]:
    """The keys that lead to a value, without the names that pydantic adds for the members of a union."""
    return [part for part in map(str, location) if not _names_a_type(part)]


def _names_a_type(part: str) -> bool:
    return "[" in part or "constrained" in part or part in ("callable", "str", "int", "float")
