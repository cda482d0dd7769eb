"""What becomes of a run's rule, in an export."""

from collections.abc import Iterable
from pathlib import Path

from tercet.console import warn
from tercet.errors import TercetError
from tercet.evaluation.abstention import dev_evidence, table_evidence
from tercet.evaluation.rules import find_rule
from tercet.exports.onnx_folder import GUIDE, write_guide
from tercet.inference.model import Model
from tercet.metrics.rule import Rule
from tercet.runs.atomic import sha256, write_text
from tercet.runs.manifest import Task
from tercet.runs.run import MANIFEST, Run
from tercet.wording import quoted


def rule_notes(tasks: Iterable[Task], to: str) -> list[str]:
    if not (ruled := quoted(task.name for task in tasks if task.rule)):
        return []
    if to in ("onnx", "mlflow"):
        return [f"The rule of {ruled} holds wherever Tercet runs it. Without Tercet, read it from tasks.json."]
    return [
        f"{to} cannot hold the rule of {ruled}: this export answers every text, and the promise"
        " does not hold. An ONNX export keeps the rule."
    ]


def prove_again(run: Run, export: Model, tasks: list[str], how: str) -> list[str]:
    """Seek these tasks' rules again on the same rows. `how` says what moved their answers. Gives the notes."""
    notes = []
    for name in tasks:
        task = run.manifest.tasks[name]
        if not (old := task.rule):
            continue
        try:
            new = _same_rows(run, export, task, old)
            notes.append(f"The rule of {name!r} was proven again {how}: it keeps {new.goal}{_changes(old, new)}.")
        except (TercetError, OSError) as error:
            new = Rule(**old.without_proof().summary())
            warn(f"The rule of {name!r} cannot be proven again. {error}")  # not in a note, which the export keeps
            notes.append(
                f"The export follows the run's rule for {name!r}, but its {old.goal} is NOT proven {how}."
                " To prove it, calibrate the run on a file and export again."
            )
        export.tasks[name] = export.tasks[name].under(new)
    folder = export.run.folder
    manifest = export.run.manifest
    assert folder is not None
    write_guide(manifest, folder)
    manifest.files[GUIDE] = sha256(folder / GUIDE)
    write_text(folder / MANIFEST, manifest.model_dump_json(indent=1))
    return notes


def _changes(old: Rule, new: Rule) -> str:
    """How the rule of the export differs from the run's, to end a sentence."""
    changes = ""
    if new.may_abstain:
        changes += (
            f", answering {new.share_answered:.1%} of its {new.rows:,} rows,"
            f" where the run answers {old.share_answered:.1%}"
        )
    if lost := [label for label in old.classes if label not in new.classes]:
        changes += f", but no longer for {quoted(lost, 8)}"
    return changes


def _same_rows(run: Run, export: Model, task: Task, old: Rule) -> Rule:
    if old.on_dev:
        trial = dev_evidence(export.predictor, run, task)
    elif old.files:
        (trial,) = table_evidence(export.predictor, run, [task], list(map(Path, old.files)), old.reading)
    else:
        raise TercetError("The rows that it was calibrated on were not in a file.")
    if (len(trial), trial.out_of_scope.sum()) != (old.rows, old.out_of_scope):
        raise TercetError("The table that it was calibrated on has changed.")
    return find_rule(trial, old.goal)
