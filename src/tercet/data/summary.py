"""A task's data in the terminal: a few lines before training, and the long form of `tercet check`."""

from typing import Any

from rich.cells import cell_len, set_cell_size

from tercet.console import note, out, printable, warn
from tercet.data.task import TaskData
from tercet.data.task_types import Multiclass, Multilabel, Regression
from tercet.metrics.scores import unbalanced
from tercet.wording import counted, listed, quoted, shortened

BAR = 30
MAX_BARS = 14
TRIVIAL = {Multiclass.name: "commonest class", Multilabel.name: "commonest labels", Regression.name: "the mean"}


def describe(task: TaskData, said: set[str] | None = None) -> None:
    """The short form, on standard error. Share `said` between tasks, and a table's remarks are made once."""
    said = set() if said is None else said
    for line in summary(task) + [f"  {remark}" for remark in _fresh(task.notes, said)]:
        note(line)
    for warning in _fresh(task.warnings, said):
        warn(warning)


def _fresh(remarks: list[str], said: set[str]) -> list[str]:
    fresh = [remark for remark in remarks if remark not in said]
    said.update(fresh)
    return fresh


def summary(task: TaskData) -> list[str]:
    kind, text = task.kind, task.settings.text
    if isinstance(kind, Regression):
        target = f"scores from {kind.low:g} to {kind.high:g}"
    else:
        names = listed((shortened(label, 24) for label in kind.labels), 6)
        target = f"{kind.size:,} {'classes' if isinstance(kind, Multiclass) else 'labels'} ({names})"
    reads = f"the pair {quoted(text)}" if len(text) == 2 else f"the text {quoted(text)}"
    dev = f"{len(task.dev):,} held out as dev" if task.split else f"{len(task.dev):,} from the dev table"
    if task.split and task.settings.group:
        dev += f", by {task.settings.group!r}"
    skipped = f", {task.skipped:,} skipped" if task.skipped else ""
    return [
        f"Task {task.name}: {kind.name}, {target}",
        f"  Reads {reads}; learns {quoted(task.settings.label)}.",
        f"  {counted(task.usable, 'row')}{skipped}: {len(task.train):,} to train on"
        + (f", and {dev}." if len(task.dev) else "."),
    ]


def show_findings(task: TaskData, found: dict[str, Any], said: set[str]) -> None:
    """The long form, on standard output. Warnings go to standard error."""
    _print(*summary(task), *(f"  {remark}" for remark in _fresh(task.notes, said)))
    if "scores" in found:
        scores = found["scores"]
        _chart(f"Scores: mean {scores['mean']:.4g}, standard deviation {scores['std']:.4g}", scores["histogram"])
    else:
        counts = found["classes"]
        if len(counts) > MAX_BARS:
            counts = dict(sorted(counts.items(), key=lambda item: -item[1]))
        _chart("Classes" if isinstance(task.kind, Multiclass) else "Labels", counts, task.usable)
    lengths = found["lengths"]
    sampled = f" of {lengths['rows']:,} sampled rows" if lengths["rows"] < task.usable else ""
    _chart(f"Length in {lengths['unit']}{sampled}: median {lengths['median']:g}", lengths["histogram"])
    _print("", "Findings", *(f"  {line}" for line in _findings(task, found)))
    for warning in _fresh(task.warnings, said):
        warn(warning)


def _findings(task: TaskData, found: dict[str, Any]) -> list[str]:
    lines = []
    if cut := found["cut"]:
        limit = f"at {cut['max_length']} tokens of {cut['model']}"
        some = f"{counted(cut['rows'], 'row')} would be cut {limit}: {cut['where']}."
        lines.append(some if cut["rows"] else f"No row would be cut {limit}.")
    for key, what in (("repeated", "Repeated texts"), ("conflicting", "Texts with conflicting labels")):
        repeats = found[key]
        lines.append(
            f"{what}: {repeats['inputs']:,}, in {repeats['rows']:,} rows." if repeats["rows"] else f"{what}: none."
        )
        for example in repeats["examples"]:
            labels = f" ({' / '.join(map(_label, example['labels']))})" if key == "conflicting" else ""
            lines.append(f"  {example['where']}: {example['text']!r}{labels}")
    if rare := found.get("rare"):
        lines.append(f"Rare: {listed((f'{shortened(label)!r} ({rows})' for label, rows in rare.items()), 12)}.")
    if isinstance(task.kind, Multiclass) and unbalanced(task.kind.counts(task.train.targets)):
        lines.append(
            f"The classes are unbalanced; the best epoch is picked by {found['metric']}."
            " To weight the small ones up: --set class_weights=balanced"
        )
    if len(task.dev) and not task.split:
        lines.append(f"Dev rows that are also in training: {found['overlap']:,} of {len(task.dev):,}.")
    return lines


def _label(label: Any) -> str:
    if isinstance(label, float):
        return f"{label:g}"
    return "|".join(map(str, label)) if isinstance(label, list) else str(label)


def show_baselines(task: TaskData, found: dict[str, Any]) -> None:
    if not found["trivial"]:
        return
    part = f", {found['tfidf_rows']:,} rows" if found["tfidf_rows"] < len(task.train) else ""
    rows = {TRIVIAL[task.kind.name]: found["trivial"], f"TF-IDF, linear{part}": found["tfidf"]}
    names = [name for name in found["trivial"] if name in found["tfidf"]]
    _print("", f"{f'To beat, on {len(task.dev):,} dev rows':<32}" + "".join(f"{name:>13}" for name in names))
    for title, scores in rows.items():
        _print(f"  {title:<30}" + "".join(f"{scores[name]:>13.3f}" for name in names))


def _chart(title: str, counts: dict[str, int], total: int | None = None) -> None:
    """One bar for each count; of very many, the first and the last few."""
    bars = [(_shown(shortened(" ".join(name.split()), 32)), rows) for name, rows in counts.items()]
    total, most = total or sum(counts.values()), max(counts.values())
    hidden = len(bars) - MAX_BARS
    if hidden > 1:
        bars = bars[: MAX_BARS // 2] + bars[-MAX_BARS // 2 :]
    width, block = max(cell_len(name) for name, _ in bars), "█" if out.encoding.startswith("utf") else "#"
    lines = [
        f"  {set_cell_size(name, width)} {rows:>{len(f'{most:,}') + 1},} {rows / total:>6.1%}"
        f" {block * round(BAR * rows / most)}".rstrip()
        for name, rows in bars
    ]
    if hidden > 1:
        lines.insert(MAX_BARS // 2, f"  ({hidden:,} more)")
    _print("", title, *lines)


def _shown(text: str) -> str:
    """Text that the output's encoding can hold, as a pipe on Windows may not."""
    return printable(text).encode(out.encoding, "backslashreplace").decode(out.encoding)


def _print(*lines: str) -> None:
    for line in lines:
        out.print(_shown(line))
