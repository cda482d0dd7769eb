"""Runs of earlier formats, brought up to date as they are read. Their folders are never changed."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from tercet.checkpoints.architecture import architecture, published_modules
from tercet.recipe.settings import TaskSettings
from tercet.runs.manifest import Manifest

Json = dict[str, Any]
_LAYER_PART = re.compile(r"^(encoder\.layers\.\d+\.)(mix|feed_norm|up|down)\b")
_RENAMED = {"mix": "out_proj", "feed_norm": "mlp_norm", "up": "mlp.up", "down": "mlp.down"}
_UNUSED_FIGURES = {"retrieval": ("mean", "std", "low", "high", "bounded")}


def upgrade_manifest(saved: Json) -> Json:
    if saved["format"] == 1:
        saved = _from_format_1(saved)
    if saved["format"] == 2:
        saved = _from_format_2(saved)
    return saved


def upgrade_rows(rows: dict[str, dict[str, np.ndarray]], manifest: Manifest) -> dict[str, dict[str, np.ndarray]]:
    """Each task's saved rows as they are kept today. Up to format 2, a search's answers had no grade."""
    for name, task in manifest.tasks.items():
        outputs = rows[name].get("outputs")
        if task.type.name == "retrieval" and outputs is not None and outputs.shape[1] == 4:
            rows[name]["outputs"] = np.pad(outputs, ((0, 0), (0, 1)), constant_values=1)
    return rows


def upgrade_weights(weights: dict[str, np.ndarray], manifest: Manifest) -> dict[str, np.ndarray]:
    """The tensors under today's names. It goes by the names, since a newer manifest may lie beside older weights."""
    config = architecture(manifest.encoder.config)
    weights = {_LAYER_PART.sub(lambda m: m[1] + _RENAMED[m[2]], name): array for name, array in weights.items()}
    if config is None:
        return weights
    # Format 1 ran ALBERT and ELECTRA through `transformers`, and saved them under its names.
    for ours, parts in published_modules(config).items():
        for tensor in ("weight", "bias"):
            theirs = [f"encoder.model.{part}.{tensor}" for part in parts]
            if all(name in weights for name in theirs):
                weights[f"{ours}.{tensor}"] = np.concatenate([weights.pop(name) for name in theirs])
    return weights


def _from_format_1(saved: Json) -> Json:
    """Format 1 kept the recipe as written, and left its readers to work out what had held for each task."""
    recipe = saved["recipe"]
    for task in saved["tasks"].values():
        known = _task_keys(recipe, task) | task | {"label": [task["label"]]}
        task["settings"] = {key: value for key, value in known.items() if key in TaskSettings.model_fields}
    default_refit = saved.get("refit") and recipe.get("refit") is None
    for stage in (stage for member in saved["members"] for stage in member.get("history", [])):
        stage["keep"] = "last" if default_refit or stage["name"] != "train" else "best"
    return saved | {"format": 2}


def _from_format_2(saved: Json) -> Json:
    """In format 2 a search was a regression, and stored the figures of one. It never used them."""
    for task in saved["tasks"].values():
        for key in _UNUSED_FIGURES.get(task["kind"]["name"], ()):
            task["kind"].pop(key, None)
    encoder = saved["encoder"]
    # A model with no commit came from a folder, known only as it was typed. Format 1 recorded no commits.
    if "commit" in encoder and encoder["commit"] is None and saved.get("backend") != "onnx":
        encoder["origin_folder"] = encoder.get("origin") or encoder["name"]
    return saved | {"format": 3}


def _task_keys(recipe: Json, task: Json) -> Json:
    """An entry with several labels made a task of each, named for the label."""
    entries = recipe.get("tasks", {})
    files = {Path(source["path"]).name for source in task.get("sources", []) if source["path"]}
    several = [entry for entry in entries.values() if len((recipe | entry)["label"]) > 1]
    several.sort(key=lambda entry: not any(name in str((recipe | entry)["train"]) for name in files))
    return recipe | entries.get(task["name"], several[0] if several else {})
