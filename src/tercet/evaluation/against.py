"""Two models on the same rows: whether one is better, which classes suffered, and which rows flipped."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from tercet.data.task_types import Multiclass
from tercet.errors import TercetError
from tercet.evaluation.scored import Scored
from tercet.inference.options import ANSWER_ALL
from tercet.inference.predictor import Predictions
from tercet.metrics.class_falls import class_cells, class_falls
from tercet.metrics.intervals import BETTER, UNSURE, WORSE, Difference
from tercet.metrics.scores import lower_is_better, metric, per_class, right_rows
from tercet.schema.cells import label_key
from tercet.wording import counted, quoted, shortened

LISTED, SHOWN = 1000, 5  # flipped rows in the JSON, and rows or classes on the screen
LOST = "lost"


def counterpart(task: str, others: Collection[str], only: bool) -> str:
    """The other model's task of that name or, where each side has `only` one in play, that one."""
    if task not in others and not (only and len(others) == 1):
        raise TercetError(
            f"The model of --against has no task {task!r}. Give --task with one that both have; its own are"
            f" {', '.join(others)}."
        )
    return task if task in others else next(iter(others))


def compared(mine: Scored, theirs: Scored) -> dict[str, Any]:
    """`difference` is this model's main metric less the other's. `passes` is false if that is worse, or if a class is.

    Both answer every row: under its rule, a model would lose nothing by lacking a class.
    """
    _refuse_unlike(mine, theirs)
    ruled = bool(mine.task.rule or theirs.task.rule)
    mine, theirs = (
        replace(s, predictions=Predictions.of(s.task, s.predictions.outputs, options=ANSWER_ALL))
        for s in (mine, theirs)
    )
    name = mine.task.metric
    own, other = ((side.type, side.outputs, side.rows.targets) for side in (mine, theirs))
    groups = mine.rows.units()
    difference = Difference.of(name, own, other, groups)
    low = difference.value - difference.reach
    high = difference.value + difference.reach
    verdict = UNSURE if low <= 0 <= high else BETTER if (high < 0) == lower_is_better(name) else WORSE
    found = {
        "metric": name,
        "score": metric(theirs.type, name, theirs.outputs, theirs.rows.targets),
        "difference": difference.value,
        "interval": [low, high],
        "verdict": verdict,
        "passes": verdict != WORSE,
    }
    found |= {"answer_all": True} if ruled else {}
    if not mine.type.labels:
        return found
    worse = _worse_classes(mine, theirs, groups)
    found["passes"] = verdict != WORSE and all(entry["verdict"] == UNSURE for entry in worse)
    return found | {"worse_classes": worse} | _flips(mine, theirs)


def _refuse_unlike(mine: Scored, theirs: Scored) -> None:
    if mine.type.name != theirs.type.name:
        raise TercetError(
            f"{mine.task.name!r} gives {mine.task.type.answer}, and the model of --against {theirs.task.type.answer}."
            " Compare models of one kind."
        )
    a, b = mine.rows, theirs.rows
    same = np.array_equal(a.places, b.places)
    if not same or not mine.type.same_targets(a.targets, b.targets):
        raise TercetError(
            f"The two models read the table differently: one by {mine.task.label!r}, the other by"
            f" {theirs.task.label!r}. Name the columns for both, with --text COL and --label COL."
        )
    if len(a) < 2:
        raise TercetError("One row cannot tell two models apart. Give a larger table.")


def _worse_classes(mine: Scored, theirs: Scored, groups: np.ndarray) -> list[dict[str, Any]]:
    """Those whose F1 fell, each with a verdict: first those that are lost or clearly worse, and the largest fall."""
    places = _shared_classes(mine, theirs)
    if not places:
        return []
    own_places = np.array(list(places))
    lost, worse = class_falls(
        class_cells(mine.type, mine.rows.targets, own_places),
        class_cells(mine.type, mine.type.decode(mine.outputs), own_places),
        class_cells(theirs.type, theirs.type.decode(theirs.outputs), np.array(list(places.values()))),
        groups,
    )
    lost |= own_places >= mine.task.type.size  # a model that lacks a class has lost it, however few its rows
    verdicts = np.select([lost, worse], [LOST, WORSE], UNSURE).tolist()
    own, other = (per_class(side.type, side.outputs, side.rows.targets) for side in (mine, theirs))
    fallen: list[dict[str, Any]] = []
    for (place, their_place), verdict in zip(places.items(), verdicts, strict=True):
        label = mine.type.labels[place]
        now = own[label]
        before = other[theirs.type.labels[their_place]]["f1"]
        if now["f1"] < before:
            fallen.append({"label": label, "rows": now["rows"], "f1": now["f1"], "against": before, "verdict": verdict})
    return sorted(fallen, key=lambda entry: (entry["verdict"] == UNSURE, entry["f1"] - entry["against"]))


def _shared_classes(mine: Scored, theirs: Scored) -> dict[int, int]:
    """The other model's number for each of this one's classes."""
    if isinstance(mine.type, Multiclass):  # a published model may have other words for them
        return dict(sorted(set(zip(mine.rows.targets.tolist(), theirs.rows.targets.tolist(), strict=True))))
    others = {label_key(label): place for place, label in enumerate(theirs.type.labels)}
    keys = map(label_key, mine.type.labels)
    return {place: others[key] for place, key in enumerate(keys) if key in others}


def _flips(mine: Scored, theirs: Scored) -> dict[str, Any]:
    """The rows that only one of the two gets right: first those that this model broke, its surest mistakes first."""
    now, before = (right_rows(side.type, side.outputs, side.rows.targets) for side in (mine, theirs))
    broken, fixed = np.flatnonzero(before & ~now), np.flatnonzero(now & ~before)
    broken = broken[np.argsort(-mine.type.severity(mine.outputs[broken], mine.rows.targets[broken]), kind="stable")]
    chosen = np.concatenate([broken, fixed])[:LISTED]
    rows = mine.rows.take(chosen)
    columns = {
        "line": rows.lines.tolist(),
        "text": rows.inputs.rows(),
        "label": _names(mine, rows.targets),
        "prediction": _names(mine, mine.type.decode(mine.outputs[chosen])),
        "against": _names(theirs, theirs.type.decode(theirs.outputs[chosen])),
        "fixed": now[chosen].tolist(),
    }
    flipped = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return {"fixed": len(fixed), "broken": len(broken), "flipped": flipped}


def _names(side: Scored, decoded: np.ndarray) -> list[Any]:
    return side.type.with_labels(side.type.labels).present(decoded)


def described(task: str, found: dict[str, Any]) -> list[str]:
    low, high = found["interval"]
    aside = ", with both answering every row" if "answer_all" in found else ""
    lines = [
        f"{task!r} against the other model{aside}: {found['verdict']}. Its {found['metric']} differs by"
        f" {found['difference']:+.3f} from the other's {found['score']:.3f} (95% interval {low:+.3f} to {high:+.3f})."
    ]
    if worse := found.get("worse_classes"):
        for verdict, said in ((LOST, "It has lost"), (WORSE, "It is clearly worse at")):
            if failed := [entry["label"] for entry in worse if entry["verdict"] == verdict]:
                lines.append(f"{said} {quoted(failed, SHOWN)}.")
        most = ", most in" if len(worse) > SHOWN else ""
        lines.append(f"F1 fell in {counted(len(worse), 'class', 'classes')}{most}:")
        lines += [
            f"  {shortened(c['label'])}: {c['against']:.3f} to {c['f1']:.3f}, on {counted(c['rows'], 'row')}"
            for c in worse[:SHOWN]
        ]
    if found.get("flipped"):
        lines.append(f"It fixed {counted(found['fixed'], 'row')}, and broke {found['broken']:,}. --json lists them.")
        lines += [
            f"  line {row['line']}: {shortened(' / '.join(row['text']))!r} is {row['label']},"
            f" but now gets {row['prediction']}"
            for row in found["flipped"][: min(SHOWN, found["broken"])]
        ]
    return lines
