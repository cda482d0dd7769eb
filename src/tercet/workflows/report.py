"""`tercet report`: a run's page, and its suspect labels."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tercet.console import note, warn
from tercet.data.rows import Rows
from tercet.errors import TercetError, require
from tercet.evaluation.evaluate import scored_tasks
from tercet.evaluation.labelled import leak_warning, read_for
from tercet.evaluation.scored import Scored, in_scope
from tercet.exports.target import RECORD
from tercet.inference.model import Model, as_model
from tercet.inference.opening import is_published
from tercet.inference.texts import tell
from tercet.metrics.baselines import trivial
from tercet.neighbours.ranker import Collection, all_answers
from tercet.opened import one_command
from tercet.reports.answering import Answers
from tercet.reports.drift import Drift, drift_of, lacks_labels
from tercet.reports.findings import Findings, add_mistakes, add_suspects, add_training, examine
from tercet.reports.suspects import Suspects, checkable, save_suspects, saved_suspects, seek_suspects, write_table
from tercet.runs.manifest import Task
from tercet.runs.output import output_file
from tercet.runs.sources import SourceMissing, reread
from tercet.schema.infer import NoLabel
from tercet.study.folder import is_study
from tercet.study.results import open_study
from tercet.tables import Table, read_table
from tercet.wording import counted, quoted
from tercet.workflows.predict import choose_texts

PAGE = "report.html"
DRIFT_PAGE = "drift.html"
LACKS = "the page lacks"
REFIT = "These are the predictions before refitting. The saved model was then trained on the dev rows too."
WEIGHS = " It is the one that weighs the words, so it may no longer make the mistake that they pull towards."


@dataclass
class Report:
    """What `tercet.report` wrote.

    Attributes:
        page: The path of the HTML page.
        has_texts: Whether the page shows any of the data's texts.
        suspects: The path of the table of suspect labels, if one was written.
        suspect_rows: The number of rows whose labels are suspect.
        drift: Each task's drift, if the table had no labels.
    """

    page: Path
    has_texts: bool = False
    suspects: Path | None = None
    suspect_rows: int = 0
    drift: list[Drift] = field(default_factory=list)


@one_command()
def report(
    run: Model | str | Path,
    data: Any = None,
    *,
    task: str | None = None,
    find_suspects: bool = False,
    folds: int = 3,
    texts: bool = True,
    source: Any = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    device: str | None = None,
    **reading: Any,
) -> Report:
    """Write a page that shows how a run or a study did.

    Args:
        run: A model, or the folder of a run or of a study.
        data: A table to report on in place of the dev rows. If it has no labels, the page shows its drift.
        task: The task's name. By default, the page has every task.
        find_suspects: Whether to cross-validate the run's rows, and list the labels that are probably wrong.
        folds: The number of folds for that.
        texts: Whether the page may show texts and name files. Without them it can be shared.
        source: The tables of training, if they have moved or were data frames.
        out: The page to write. By default it is `report.html` in the run's folder, or `drift.html` for drift.
        overwrite: Whether it may replace a file that is not an untouched report.
        device: Where to compute, as for `tercet.load`.
        **reading: How to read `data`: `text`, `label`, `header`, `encoding`, `delimiter` and `sheet`.

    Returns:
        The paths of what was written, and any drift that was measured.
    """
    require("report", "jinja2")
    from tercet.reports.render import run_page
    from tercet.study.page import study_page

    if isinstance(run, Model) and run.run.folder is None and (out is None or find_suspects):
        raise TercetError("The model is only in memory. Save it first or, for the page alone, give out=FILE.")
    folder = Path(run).expanduser()
    published = not isinstance(run, Model) and is_published(run)
    if published and data is None:
        raise TercetError("A published model has no rows of its own. Give --data FILE, and leave out --suspects.")
    page_path(folder, out)  # a wrong name is refused before any work
    if is_study(folder) and (data is not None or find_suspects or task or source or reading):
        raise TercetError(
            f"{folder} is a study, whose report takes only --out and --no-texts. The other options are for a run."
        )
    if reading and data is None:
        raise TercetError(f"--{next(iter(reading))} says how to read the table of --data. Give one, or leave it out.")
    if find_suspects and folder.is_dir() and not os.access(folder, os.W_OK):
        raise TercetError(f"--suspects writes into {folder}, which is read-only. Give it a copy of the run.")
    model = None if is_study(folder) else as_model(run, device)  # before the page's folder is made
    unlabelled = None if model is None or data is None else _unlabelled(model, task, data, reading)
    name = PAGE if unlabelled is None else DRIFT_PAGE
    if published or (folder / RECORD).is_file():  # such folders are handed on, and a page may hold texts
        out = out or f"{folder.resolve().name}-{name}"
    done = Report(page_path(folder, out, name))
    with output_file(done.page, overwrite, resembles=_is_report) as scratch:
        if model is None:
            page = study_page(open_study(folder), shared=not texts)
        else:
            if find_suspects and not model.run.has_rows:
                raise TercetError("--suspects checks a run's own rows, and an export or published model has none.")
            sources = _Sources(model, source, texts)
            if data is None:
                scored = _on_dev(model, task, sources)
            elif unlabelled is None:
                scored = _on_table(model, task, data, reading)
            else:
                scored = []
                done.drift = _drift(model, task, *unlabelled, quote=texts)
            if sources.told and not overwrite and _is_whole(done.page):
                raise TercetError(
                    f"{sources.told[0][0]} The earlier {done.page} is kept: a new one would have no texts."
                )
            every = _complete(done, scored, sources, folds if find_suspects else None, texts)
            page = run_page(folder.resolve().name, model.run.manifest, every, done.drift, shared=not texts)
        scratch.write_text(page, "utf-8")
    return done


def _complete(
    done: Report, scored: list[tuple[Findings, Rows]], sources: "_Sources", folds: int | None, texts: bool
) -> list[Findings]:
    """Add the mistakes, the training data and the suspects, which are sought anew if given `folds`."""
    model = sources.model
    known = saved_suspects(model.run) if model.run.folder else {}
    if folds is not None:
        tasks = checkable([found.task for found, _ in scored] or list(model.tasks.values()))
        pools = {chosen.name: sources.pool(chosen) for chosen in tasks}
        known |= seek_suspects(model.run, pools, folds, model.device)
        save_suspects(model.run, known)
        for name in known:  # the file lists every task's, as the page says
            with suppress(SourceMissing):
                pools[name] = sources.pool(model.tasks[name])
        done.suspects = write_table(model.run, {name: known[name] for name in pools}, pools)
        done.suspect_rows = sum(len(known[name].index) for name in pools)

    for found, rows in scored:
        add_mistakes(found, rows, texts, model)
        if model.run.manifest.refit and found.table is None:
            found.notes.append(REFIT + WEIGHS if found.explained else REFIT)
        _add_sources(found, rows, sources, known.get(found.task.name), texts)
    every = [found for found, _ in scored]
    for missing, what in dict.fromkeys(sources.told):
        warn(f"{missing} Until then {LACKS} {what}.")
    done.has_texts = any(found.has_texts for found in every) or any(drift.has_texts for drift in done.drift)
    return every


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return b"Tercet report</title>" in file.read(4096)


def _is_whole(page: Path) -> bool:
    return page.is_file() and _is_report(page) and LACKS.encode() not in page.read_bytes()


def page_path(folder: Path, out: str | Path | None, name: str = PAGE) -> Path:
    """The page to write: `out`, or else the file of that `name` in the folder."""
    path = Path(out).expanduser() if out else folder / name
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise TercetError(f"--out names the page to write, and {path} is no HTML file. Give one such as report.html.")
    return path


@dataclass
class _Sources:
    """The run's own tables, each read once."""

    model: Model
    replacement: Any
    private: bool  # whether the page may name them
    told: list[tuple[str, str]] = field(default_factory=list)  # what is wrong, and what the page lacks for it
    _read: dict[tuple[str, str], Rows] = field(default_factory=dict)

    def rows(self, task: Task, role: Literal["train", "dev"]) -> Rows:
        if (task.name, role) not in self._read:
            self._read[task.name, role] = reread(self.model.run, task.name, role, self.replacement)
        return self._read[task.name, role]

    def pool(self, task: Task) -> Rows:
        return self.rows(task, "train") + self.rows(task, "dev")

    def lacking(self, missing: SourceMissing, what: str) -> str:
        self.told.append((str(missing), what))
        cause = f"{missing} Until then" if self.private else "Without the tables of training,"
        return f"{cause} {LACKS} {what}."


def _on_dev(model: Model, name: str | None, sources: _Sources) -> list[tuple[Findings, Rows]]:
    scored = []
    for task in (task for task in model.chosen_tasks(name) if model.run.has_rows and task.dev_rows):
        saved = model.run.rows(task.name)
        notes = []
        try:
            rows = sources.rows(task, "dev")
        except SourceMissing as missing:
            rows = Rows.of(
                task.input_spec.blanks(len(saved["targets"])), saved["targets"], saved["lines"], saved["sources"]
            )
            notes.append(sources.lacking(missing, "the texts, their lengths and the TF-IDF baseline"))
        found = examine(task, rows, saved["outputs"], task.baseline, None)
        found.groups = saved.get("groups")
        if task.corpus_size and task.split and found.texts_known:
            with suppress(SourceMissing):
                answers = all_answers(rows, sources.rows(task, "train"), task.sources)
                found.corpus = Collection.of(rows, answers).corpus
        if task.rule and found.texts_known and not model.run.manifest.refit:
            predictions = model.predictor.predict([task.name], rows.inputs)[task.name]
            found.answers = Answers.of(Scored(task, rows, predictions, []))
        found.notes += notes
        scored.append((found, rows))
    return scored


def _unlabelled(model: Model, name: str | None, data: Any, reading: dict[str, Any]) -> tuple[Table, list[str]] | None:
    """The table and the text columns that the user named, if it has labels for none of the tasks."""
    tasks = model.chosen_tasks(name)
    if "corpus" in reading or "label" in reading or any(task.published for task in tasks):
        return None
    given, tables = read_for(tasks, data, reading)
    if not all(lacks_labels(table, task, given.text) for table in tables for task in tasks):
        return None
    table = tables[0] if len(tables) == 1 else read_table(data, given, expect=tables[0].columns)
    return table, given.text


def _drift(model: Model, name: str | None, table: Table, given: list[str], quote: bool) -> list[Drift]:
    tell(table)
    specs = choose_texts(model, table, name, given)
    note(f"Found no labels in {table.name}, so the page shows drift. If it has some, name them with --label COL.")
    return [drift_of(model.predictor, model.tasks[task], table, spec, quote) for task, spec in specs.items()]


def _on_table(model: Model, name: str | None, data: Any, reading: dict[str, Any]) -> list[tuple[Findings, Rows]]:
    table = Path(data).name if isinstance(data, str | Path) else "the table given"
    scored = []
    try:
        every = scored_tasks(model, data, name, reading)
    except NoLabel as lacking:
        if not any(task.published for task in model.tasks.values()):
            raise
        raise TercetError(
            f"{lacking} Without labels a report shows drift, and a published model has no dev rows to drift from."
        ) from None
    for answered in every:
        task = answered.task
        outside = answered.out_of_scope
        rows = in_scope(task, answered.rows)
        outputs = answered.predictions.outputs[~outside]
        found = examine(task, rows, outputs, trivial(task.type, rows.targets, rows.targets), table)
        saved = model.run.rows(task.name)
        found.fitted = np.array_equal(rows.lines, saved["lines"]) and np.array_equal(rows.targets, saved["targets"])
        found.answers = Answers.of(answered)
        found.notes += filter(None, [leak_warning(model.run, task, rows)])
        if outside.any():
            labels = f" ({quoted(answered.unknown, 8)})"
            whole = answered.result()
            found.notes.append(
                f"The model lacks the labels of {counted(outside.sum(), 'further row')}{labels}."
                f" With them, as `tercet evaluate` counts, {whole.metric} is {whole.metrics.get(whole.metric, 0):.3f}."
                " Below, they count only in the two parts on answering."
            )
        scored.append((found, rows))
    return scored


def _add_sources(found: Findings, rows: Rows, sources: _Sources, known: Suspects | None, texts: bool) -> None:
    learnt = sources.model.run.has_rows and found.task.train_rows
    if not found.texts_known or not learnt:
        return
    try:
        add_training(found, sources.rows(found.task, "train"), rows)
        if known is not None:
            add_suspects(found, known, sources.pool(found.task), texts)
    except SourceMissing as missing:
        lost = "the suspect labels" if found.tfidf else "the training labels and the TF-IDF baseline"
        found.notes.append(sources.lacking(missing, lost))
