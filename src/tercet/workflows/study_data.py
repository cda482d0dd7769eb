"""A study's rows: loaded and hashed once, however many variants learn from them."""

import hashlib
import json
from dataclasses import replace
from typing import Any

from tercet.data.kinds import Score
from tercet.data.load import load_tasks
from tercet.data.task import Rows, TaskData
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe, is_file_list
from tercet.recipe.settings import Settings

# Keys known to leave a task's rows as they are. Any other key gets its own loading, which is safe.
LEARNING = {
    *("max_length", "cleanup", "metric", "pooling", "pair", "cosine_scale", "token_types", "head_dropout"),
    *("head_dropout_twice", "probe", "loss", "reduction", "scale_scores", "weight", "class_weights", "smart"),
    *("smart_weight", "smart_radius", "bregman"),
}


class StudyData:
    def __init__(self) -> None:
        self.loaded: dict[str, list[TaskData]] = {}
        self.hashes: dict[int, tuple[Rows, str]] = {}  # holding the rows keeps their id from being used again

    def tasks(self, recipe: Recipe) -> list[TaskData]:
        """What `load_tasks` would give."""
        settings = recipe.task_settings()
        tables: dict[str, list[Any]] = {}  # tasks on one table share a split, so they are loaded together
        for name, own in settings.items():
            tables.setdefault(repr(_source(own.train)), []).append(name)
        tasks = []
        for names in tables.values():
            key = repr([recipe.data_seed, *((name, _row_keys(settings[name])) for name in names)])
            if key not in self.loaded:
                own_tasks = {name: task for name, task in recipe.tasks.items() if name in names}
                self.loaded[key] = load_tasks(recipe.model_copy(update={"tasks": own_tasks}))
            for task in self.loaded[key]:
                name = names[task.table]
                learning = {key: value for key, value in settings[name].given().items() if key in LEARNING}
                columns = {key: value for key, value in task.settings.given().items() if key not in LEARNING}
                own = type(task.settings)(**columns | learning)
                tasks.append(replace(task, settings=own, table=list(settings).index(name)))
        if len({task.name for task in tasks}) < len(tasks):
            raise TercetError("Two tasks would have the same name. Give each label once, or name the tasks apart.")
        return sorted(tasks, key=lambda task: task.table)

    def hash(self, task: TaskData, rows: Rows) -> str:
        """Of the texts and targets in order, and of what the targets stand for."""
        if id(rows) not in self.hashes:
            digest = hashlib.sha256(rows.targets.tobytes())
            digest.update(json.dumps([] if isinstance(task.kind, Score) else task.kind.labels).encode())
            for column in rows.texts:
                for start in range(0, len(column), 1 << 16):
                    digest.update(json.dumps(column[start : start + (1 << 16)].to_pylist()).encode())
            self.hashes[id(rows)] = rows, digest.hexdigest()
        return self.hashes[id(rows)][1]


def _source(source: Any) -> Any:
    return source if isinstance(source, str | None) or is_file_list(source) else id(source)


def _row_keys(settings: Settings) -> dict[str, Any]:
    keys = {key: value for key, value in settings if key not in LEARNING}
    keys |= {key: _source(keys[key]) for key in ("train", "dev") if key in keys}
    return keys | {"extra": [_row_keys(extra) for extra in keys.get("extra", [])]}
