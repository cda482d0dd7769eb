"""The model card: a run's `README.md`. People publish it, so it shows only what is shareable."""

import re
from collections.abc import Iterable, Sequence

from tercet.console import printable
from tercet.metrics.rule import Rule
from tercet.metrics.scores import per_class
from tercet.progress import clock
from tercet.runs.manifest import Manifest, Task
from tercet.runs.run import Run
from tercet.runs.sharing import shareable

# The most classes that a card lists by name.
MOST_CLASSES = 100


def model_card(run: Run, usage: Sequence[str] = ()) -> str:
    """The card, in Markdown. The paragraphs of `usage` take the place of those on loading the run and on its rules."""
    manifest = shareable(run.manifest)
    first = next(iter(manifest.tasks.values()))
    naming = ", task=NAME" if len(manifest.tasks) > 1 else ""
    call = first.type.usage(first.is_pair, naming)
    if first.features:  # the columns' names are the user's, and could end the block of code
        call = f"model.predict(data_frame{naming})"
    versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    encoder = markdown_text(manifest.encoder.name)
    training = f"It took {clock(manifest.seconds)} on {markdown_text(manifest.device)} in {manifest.precision}"
    training += f", with {versions}." if usage else f", with {versions}. Every setting is in `run.json`."
    title = f"# {markdown_text(', '.join(manifest.tasks))}"
    code = f'```python\nimport tercet\n\nmodel = tercet.load("THIS_FOLDER")\n{call}\n```'
    code += "".join(f"\n\n{_rule(name, task.rule)}" for name, task in manifest.tasks.items() if task.rule)
    code = "\n\n".join(usage) or code
    if first.published:
        return f"{title}\n\nA copy of {encoder}, with no training. Its licence applies.\n\n{code}\n"
    limits = (
        "Texts unlike the training data may score much lower. The model can repeat its data's biases, and the licences"
        " of the encoder and the data still apply."
    )
    if any(map(manifest.dev_chose_epoch, manifest.tasks)):
        limits = f"The dev rows also chose the best epoch, so their scores are slightly optimistic. {limits}"
    parts = [
        title,
        _origin(manifest),
        code,
        *(part for task in manifest.tasks.values() for part in _task(run, task)),
        "## Training",
        training,
        "## Limits",
        limits,
    ]
    if manifest.refit:
        parts.append("The scores are those before refitting: the saved model was then trained on the dev rows too.")
    return "\n\n".join(parts) + "\n"


def _origin(manifest: Manifest) -> str:
    tuned = f"with Tercet from {markdown_text(manifest.encoder.name)}."
    if not manifest.encoders:
        return f"A static student, with no transformer. Its teacher was made {tuned}"
    ensemble = f" It has {len(manifest.encoders)} encoders." if len(manifest.encoders) > 1 else ""
    cascade = " A static student answers the rows that it is sure of." if manifest.gates else ""
    return f"Fine-tuned {tuned}{ensemble}{cascade}"


def _rule(name: str, rule: Rule) -> str:
    goal = markdown_text(str(rule.goal))
    aim = f"The rule of {markdown_text(name)} aims at {goal}. It was calibrated on {rule.rows:,} rows"
    if not rule.may_abstain:
        return f"{aim}."
    return f"{aim}, and answered {rule.share_answered:.1%} of them. `predict` gives `None` where it abstains."


def _task(run: Run, task: Task) -> list[str]:
    task_type = task.under(None).type
    rows = run.rows(task.name)
    limit = f"up to {task.max_length} tokens"
    if task.truncate == "ends":
        limit += " from its start and its end"
    if task.tokenization.windowed:
        limit = f"whole, in windows of {task.tokenization.max_length} tokens"
    reads = f"Reads {' and '.join(map(markdown_text, task.text))}, {limit}, and gives {task_type.answer}."
    if task.features:
        reads += f" It also reads {', '.join(map(markdown_text, task.input_spec.feature_columns))}."
    if not task.dev_rows:
        listed = ", ".join(map(markdown_text, task_type.labels[:MOST_CLASSES]))
        if task_type.size > MOST_CLASSES:
            listed += ", and more"
        return [
            f"## Task: {markdown_text(task.name)}",
            reads,
            *map(markdown_text, task.caveats()),
            *filter(None, [listed]),
        ]
    columns = [task.baseline, *task.rivals.values()]
    parts = [
        f"## Task: {markdown_text(task.name)}",
        f"{reads} Trained on {task.train_rows:,} rows and scored on {task.dev_rows:,}. {task_type.on_baseline}",
        *map(markdown_text, task.caveats()),
        markdown_table(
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
            [markdown_text(label), f"{scores['rows']:,}", f"{scores['f1']:.3f}" if scores["rows"] else ""]
            for label, scores in classes[:MOST_CLASSES]
        )
        parts.append(markdown_table(["Label", "Dev rows", "F1"], shown))
        if len(classes) > MOST_CLASSES:
            parts.append(f"The other {len(classes) - MOST_CLASSES:,} labels are not shown.")
    return parts


def markdown_table(header: list[str], rows: Iterable[list[str]]) -> str:
    """A table of cells that are Markdown already."""
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def markdown_text(text: str) -> str:
    """Words that Markdown shows as they are. An underscore inside a word means nothing to it."""
    return re.sub(
        r"[\\`*\[\]<>|&#$~:@]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", r"\\\g<0>", printable(" ".join(text.split()))
    )
