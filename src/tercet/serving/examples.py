"""For `/docs`: a request to each route that the served model can answer."""

from typing import Any

from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.matching.pair_scorer import PairScorer
from tercet.runs.manifest import Task

QUERY = "Where is my card?"
TEXTS = ["Cards arrive in a week.", "Transfers are free."]
# What a reader who may not know the model's names has to fill in.
TASK = "TASK"
CLASS = "CLASS"
COLUMN = "COLUMN"


def examples(model: Model, default: str | None, named: bool, searches: bool = False) -> dict[str, dict[str, Any]]:
    """Write the bodies of the examples.

    Args:
        model: The model that is served.
        default: The task that answers requests that name none.
        named: Whether they may name the model's tasks and classes.
        searches: Whether the server has a corpus.

    Returns:
        A body for each path. A route that the model cannot answer has none.
    """
    tasks = sorted(model.tasks.values(), key=lambda task: task.name != default)

    def choosing(task: Task) -> dict[str, str]:
        if len(tasks) == 1 or task.name == default:
            return {}
        return {"task": task.name if named else TASK}

    first = tasks[0]
    inputs = [QUERY, TEXTS[0]] if first.is_pair else QUERY
    bodies: dict[str, dict[str, Any]] = {
        "/predict": {"inputs": inputs} | choosing(first),
        "/": {"inputs": inputs} | choosing(first),
        "/embed": {"inputs": TEXTS} | choosing(first),
        "/v1/embeddings": {"input": TEXTS} | choosing(first),
    }
    if first.features:
        del bodies["/"]
        record = dict.fromkeys(first.text, QUERY) | dict.fromkeys(first.input_spec.feature_columns)
        bodies["/predict"]["inputs"] = record if named else {COLUMN: QUERY}
    if ranker := next((task for task in tasks if task.is_pair and not task.features), None):
        bodies["/rerank"] = {"query": QUERY, "texts": TEXTS} | choosing(ranker)
        if not _knows_a_match(ranker):
            bodies["/rerank"]["same"] = ranker.type.labels[0] if named else CLASS
    if searches:
        bodies["/search"] = {"query": QUERY, "top_k": 3}
    return bodies


def _knows_a_match(task: Task) -> bool:
    try:
        PairScorer.of(task, None, "")
    except TercetError:
        return False
    return True
