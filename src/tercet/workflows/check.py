"""How a table is understood, and what is wrong with it. Loads a tokenizer at most, and never torch."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from rich.cells import cell_len, set_cell_size

from tercet.console import out, show, shown, verbose, warn
from tercet.data import audit
from tercet.data.histogram import histogram
from tercet.data.load import load_tasks
from tercet.data.readers import reader_for
from tercet.data.rows import Rows
from tercet.data.summary import describe, summary, unsaid
from tercet.data.task import TaskData
from tercet.data.task_types import Retrieval
from tercet.data.tokens import Tokenise, Tokenization
from tercet.errors import TercetError
from tercet.metrics import mistakes
from tercet.metrics.baselines import bm25, tfidf, tfidf_rows, trivial
from tercet.metrics.column_worth import judge_columns
from tercet.metrics.scores import main_metric
from tercet.neighbours.ranker import Collection
from tercet.plan.long_texts import with_reading
from tercet.plan.start import starting_point, with_earlier_features
from tercet.recipe.heads import head_named
from tercet.recipe.load import load_recipe
from tercet.recipe.recipe import Recipe
from tercet.runs.callbacks import Callback
from tercet.wording import counted, listed, shortened

# The rows whose lengths are measured. More take longer.
LENGTH_SAMPLE = 2_000
# A limit in tokens so high that lengths are measured before any cut.
UNCUT = 100_000
# An upper bound on the special tokens that an encoder adds to a row.
MARKERS = 8
# The width of the longest bar, in characters.
BAR_WIDTH = 30
# The most bars that a chart shows without --verbose.
MAX_BARS = 14


def check(source: Any, *, baselines: bool = True, draw: bool = False, **keys: Any) -> dict[str, Any]:
    """Find out how a table is understood, and what is wrong with it, without training.

    Args:
        source: A table or a recipe, as for `tercet.train`.
        baselines: Whether to score the baselines that a model must beat, which takes a while.
        draw: Whether to print the findings as they come.
        **keys: The recipe's keys, such as `text` and `label`.

    Returns:
        Plain data, with each task's findings under `"tasks"`.
    """
    said: set[str] = set()
    tasks: dict[str, Any] = {}
    for task, found in _examine(load_recipe(source, keys)):
        found["other_columns"] = asdict(judge_columns(task, estimate=baselines))
        if draw and tasks:
            show("")
        _show_findings(task, found, said) if draw else describe(task, said)
        if baselines and task.usable:
            found["baselines"] = _baselines(task)
            if draw:
                _show_baselines(task, found["baselines"])
        tasks[task.name] = found
    return {"tasks": tasks}


class _Remarks(Callback):
    """Adds what is said about the encoder to a task's own remarks."""

    def __init__(self, task: TaskData) -> None:
        super().__init__()
        self.task = task

    def note(self, message: str) -> None:
        self.task.notes.append(message)

    def warn(self, message: str) -> None:
        self.task.warnings.append(message)


def _examine(recipe: Recipe) -> Iterator[tuple[TaskData, dict[str, Any]]]:
    tasks = load_tasks(with_earlier_features(recipe), strict=False)
    try:
        start = starting_point(recipe.model, tasks, _Remarks(tasks[0]), bool(recipe.large))
    except TercetError as error:
        start = None
        tasks[0].warnings.append(f"Rows that would be cut are not counted, for lack of a tokenizer. {error}")
    tokenise = start and Tokenise(start.checkpoint.tokenizer())
    for task in tasks:
        settings = with_reading(task, start, Callback()).settings if start else task.settings
        task = replace(task, train=_users_rows(task))
        rows = audit.table_rows(task) if task.usable else task.train
        sample = rows.sampled(LENGTH_SAMPLE)
        if start and tokenise:
            limit = settings.max_length or start.checkpoint.max_length
            apart = settings.retrieval or head_named(settings.pair).apart
            tokenization = Tokenization(limit, settings.cleanup, not apart)
            lengths = _lengths(tokenise(sample.inputs, replace(tokenization, max_length=UNCUT)).row_lengths(), "tokens")
            if settings.truncate == "none":
                tokenization = replace(tokenization, truncate="none")
            cut = {"model": start.checkpoint.name, "max_length": limit, "truncate": settings.truncate}
            cut |= _cut(task, tokenise, tokenization)
        else:
            words = mistakes.lengths([column.to_pylist() for column in sample.inputs.texts])
            lengths = _lengths(words, "words")
            cut = None
        yield task, {**_findings(task, rows), "lengths": lengths, "cut": cut}


def _users_rows(task: TaskData) -> Rows:
    """A class's name is no row of the user's. With no labels, the unlabelled texts are what there is to check."""
    if len(task.labelled) or not task.unlabelled:
        return task.labelled or task.train
    no_targets = np.zeros((len(task.unlabelled), *task.train.targets.shape[1:]), task.train.targets.dtype)
    return Rows.of(task.unlabelled, no_targets)


def _findings(task: TaskData, rows: Rows) -> dict[str, Any]:
    repeated, conflicting = audit.repeats(task, rows)
    spread = reader_for(task.type).spread(task, rows)
    return {
        "kind": task.type.name,
        "text": task.settings.text,
        "features": {feature.column: feature.holds for feature in task.input_spec.features},
        "label": task.settings.label[0],
        "rows": task.usable,
        "skipped": task.skipped,
        **spread,
        "train_rows": len(task.train) if task.usable else 0,
        "unlabelled_rows": len(task.unlabelled or ()),
        "dev_rows": len(task.dev),
        "metric": main_metric(task.type, task.train.targets, task.settings.metric),
        "repeated": asdict(repeated),
        "conflicting": asdict(conflicting),
        "groups": len(np.unique(rows.units())),
        "overlap": audit.overlap(task),
        "notes": task.notes,
        "warnings": task.warnings,
    }


def _lengths(lengths: np.ndarray, unit: str) -> dict[str, Any]:
    chart = histogram(lengths, whole=True)
    return {"unit": unit, "rows": len(lengths), "median": float(np.median(lengths)), "histogram": chart}


def _cut(task: TaskData, tokenise: Tokenise, tokenization: Tokenization) -> dict[str, Any]:
    rows = task.train + task.dev
    # A token takes at least a byte, so shorter rows need no tokenising.
    long = np.flatnonzero((audit.byte_lengths(rows.inputs) + MARKERS > tokenization.max_length) & (rows.lines > 0))
    cut = long[tokenise(rows.inputs.take(long), tokenization).truncated] if len(long) else long
    return {"rows": len(cut), "where": audit.places(task, rows, cut, 20)}


def _baselines(task: TaskData) -> dict[str, Any]:
    """The dev scores to beat."""
    if isinstance(task.type, Retrieval):
        if not len(task.dev):
            return {"bm25": {}}
        collection = Collection.of_dev(task)
        return {"bm25": bm25(collection.by_words(), task.dev.targets), "corpus_size": len(collection.corpus)}
    return {
        "trivial": trivial(task.type, task.train.targets, task.dev.targets),
        "tfidf": tfidf(task.type, task.train, task.dev, task.settings.metric),
        "tfidf_rows": tfidf_rows(task.train),
    }


def _show_findings(task: TaskData, found: dict[str, Any], said: set[str]) -> None:
    """The long form, on standard output. Warnings go to standard error."""
    show(*summary(task), *(f"  {remark}" for remark in unsaid(task.notes, said)))
    if "queries" in found:
        show(f"  Distinct: {found['queries']:,} queries and {found['answers']:,} answers.")
    elif "scores" in found:
        scores = found["scores"]
        _chart(f"Scores: mean {scores['mean']:.4g}, standard deviation {scores['std']:.4g}", scores["histogram"])
    elif task.usable:
        counts = found["classes"]
        if len(counts) > MAX_BARS:
            counts = dict(sorted(counts.items(), key=lambda item: -item[1]))
        _chart(task.type.noun.capitalize(), counts, task.usable)
    lengths = found["lengths"]
    sampled = f" of {lengths['rows']:,} sampled rows" if lengths["rows"] < task.usable else ""
    title = f"Length in {lengths['unit']}{sampled}: median {lengths['median']:g}"
    _chart(title, lengths["histogram"]) if verbose() else show("", title)
    show("", "Findings", *(f"  {line}" for line in _finding_lines(task, found)))
    for warning in unsaid(task.warnings, said):
        warn(warning)


def _finding_lines(task: TaskData, found: dict[str, Any]) -> list[str]:
    lines = []
    cut = found["cut"]
    if cut and cut["truncate"] == "none":
        lines.append("No row would be cut: the texts are read whole, in windows.")
    elif cut:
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
    if task.type.unbalanced(task.train.targets):
        lines.append(f"The classes are unbalanced. The main metric is {found['metric']}.")
    if len(task.dev) and not task.split:
        lines.append(f"Dev rows that are also in training: {found['overlap']:,} of {len(task.dev):,}.")
    return lines


def _label(label: Any) -> str:
    if isinstance(label, float):
        return f"{label:g}"
    return "|".join(map(str, label)) if isinstance(label, list) else str(label)


def _show_baselines(task: TaskData, found: dict[str, Any]) -> None:
    if "bm25" in found:
        rows = {f"BM25, among {found.get('corpus_size', 0):,} texts": found["bm25"]}
    else:
        part = f", {found['tfidf_rows']:,} rows" if found["tfidf_rows"] < len(task.train) else ""
        rows = {task.type.trivial: found["trivial"], f"TF-IDF, linear{part}": found["tfidf"]}
    names = [name for name in next(iter(rows.values())) if all(name in scores for scores in rows.values())]
    if not names:
        return
    widths = {name: max(len(name), len("-0.000")) + 2 for name in names}
    headings = "".join(f"{name:>{width}}" for name, width in widths.items())
    show("", f"{f'To beat, on {len(task.dev):,} dev rows':<32}{headings}")
    for title, scores in rows.items():
        show(f"  {title:<30}" + "".join(f" {scores[name]:>{width - 1}.3f}" for name, width in widths.items()))


def _chart(title: str, counts: dict[str, int], total: int | None = None) -> None:
    """One bar for each count; of very many, the first and the last few."""
    bars = [(shown(shortened(" ".join(name.split()), 32)), rows) for name, rows in counts.items()]
    total = total or sum(counts.values())
    most = max(counts.values())
    hidden = 0 if verbose() else len(bars) - MAX_BARS
    if hidden > 1:
        bars = bars[: MAX_BARS // 2] + bars[-MAX_BARS // 2 :]
    width = max(cell_len(name) for name, _ in bars)
    block = "█" if out.encoding.startswith("utf") else "#"
    lines = [
        f"  {set_cell_size(name, width)} {rows:>{len(f'{most:,}') + 1},} {rows / total:>6.1%}"
        f" {block * round(BAR_WIDTH * rows / most)}".rstrip()
        for name, rows in bars
    ]
    if hidden > 1:
        lines.insert(MAX_BARS // 2, f"  ({hidden:,} more, which --verbose shows)")
    show("", title, *lines)
