"""A run cut down to one of its tasks."""

import re

from tercet.runs.run import Arrays, Run


def only_task(run: Run, name: str) -> Run:
    manifest = run.manifest
    if len(manifest.tasks) == 1:
        return run
    having = {index: member for index, member in enumerate(manifest.members) if name in member.tasks}
    weights = [_own(run.weights(index), member.tasks.index(name)) for index, member in having.items()]
    members = [member.model_copy(update={"tasks": [name]}) for member in having.values()]
    manifest = manifest.model_copy(update={"tasks": {name: manifest.tasks[name]}, "members": members})
    return Run(manifest, run.tokenizer_json, run.folder, weights, {name: run.rows(name)})


def _own(weights: Arrays, place: int) -> Arrays:
    kept = {}
    for name, array in weights.items():
        found = re.fullmatch(r"(heads|adapters)\.(\d+)\.(.*)", name)
        if not found or int(found[2]) == place:
            kept[f"{found[1]}.0.{found[3]}" if found else name] = array
    return kept
