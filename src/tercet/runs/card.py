"""The model card: a run's `README.md`. People publish it, so it shows only what is shareable."""

import re
from collections.abc import Iterable

from tercet.console import printable
from tercet.metrics.rule import Rule
from tercet.metrics.scores import per_class
from tercet.progress import clock
from tercet.runs.manifest import Task
from tercet.runs.run import Run
from tercet.runs.sharing import shareable

# The most classes that a card lists by name.
MOST_CLASSES = 100


def model_card(run: Run) -> str:
    manifest = shareable(run.manifest)
    first = next(iter(manifest.tasks.values()))
    naming = ", task=NAME" if len(manifest.tasks) > 1 else ""
    usage = first.type.usage(first.is_pair, naming)
    versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    ensemble = f" It has {len(manifest.encoders)} encoders." if len(manifest.encoders) > 1 else ""
    title = f"# {_text(', '.join(manifest.tasks))}"
    code = f'```python\nimport tercet\n\nmodel = tercet.load("THIS_FOLDER")\n{usage}\n```'
    code += "".join(f"\n\n{_rule(name, task.rule)}" for name, task in manifest.tasks.items() if task.rule)
    if first.published:
        return (
            f"{title}\n\nA copy of {_text(manifest.encoder.name)}, with no training. Its licence applies.\n\n{code}\n"
        )
    limits = (
        "Texts unlike the training data may score much lower. The model can repeat its data's biases, and the licences"
        " of the encoder and the data still apply."
    )
    if any(map(manifest.dev_chose_epoch, manifest.tasks)):
        limits = f"The dev rows also chose the best epoch, so their scores lean a little high. {limits}"
    parts = [
        title,
        f"Fine-tuned with Tercet from {_text(manifest.encoder.name)}.{ensemble}",
        code,
        *(part for task in manifest.tasks.values() for part in _task(run, task)),
        "## Training",
        f"It took {clock(manifest.seconds)} on {_text(manifest.device)} in {manifest.precision}, with {versions}."
        " Every setting is in `run.json`.",
        "## Limits",
        limits,
    ]
    if manifest.refit:
        parts.append("The scores are those before refitting: the saved model was then trained on the dev rows too.")
    return "\n\n".join(parts) + "\n"


def _rule(name: str, rule: Rule) -> str:
    aim = f"The rule of {_text(name)} aims at {_text(str(rule.goal))}. It was calibrated on {rule.rows:,} rows"
    if not rule.may_abstain:
        return f"{aim}."
    return f"{aim}, and answered {rule.share_answered:.1%} of them. `predict` gives `None` where it abstains."


def _task(run: Run, task: Task) -> list[str]:
    task_type = task.under(None).type
    rows = run.rows(task.name)
    limit = f"up to {task.max_length} tokens"
    if task.truncate == "ends":
        limit += " from its start and its end"
    reads = f"Reads {' and '.join(map(_text, task.text))}, {limit}, and gives {task_type.answer}."
    if not task.dev_rows:
        listed = ", ".join(map(_text, task_type.labels[:MOST_CLASSES]))
        if task_type.size > MOST_CLASSES:
            listed += ", and more"
        return [f"## Task: {_text(task.name)}", reads, *map(_text, task.caveats()), *filter(None, [listed])]
    columns = [task.baseline, *task.rivals.values()]
    parts = [
        f"## Task: {_text(task.name)}",
        f"{reads} Trained on {task.train_rows:,} rows and scored on {task.dev_rows:,}. {task_type.on_baseline}",
        *map(_text, task.caveats()),
        _table(
            ["Metric", "Dev", "Baseline", *(name[0].upper() + name[1:] for name in task.rivals)],
            (
                [name, f"{value:.3f}", *(f"{scores[name]:.3f}" if name in scores else "" for scores in columns)]
                for name, value in task.scores.items()
            ),
        ),
    ]
    decided = rows.get("decided", rows["outputs"])
    if len(rows["targets"]) and (classes := list(per_class(task_type, decided, rows["targets"]).items())):
        shown = (
            [_text(label), f"{scores['rows']:,}", f"{scores['f1']:.3f}" if scores["rows"] else ""]
            for label, scores in classes[:MOST_CLASSES]
        )
        parts.append(_table(["Label", "Dev rows", "F1"], shown))
        if len(classes) > MOST_CLASSES:
            parts.append(f"The other {len(classes) - MOST_CLASSES:,} labels are in `run.json`.")
    return parts


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _text(text: str) -> str:
    """Words that Markdown shows as they are. An underscore inside a word means nothing to it."""
    return re.sub(
        r"[\\`*\[\]<>|&#$~:@]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", r"\\\g<0>", printable(" ".join(text.split()))
    )
