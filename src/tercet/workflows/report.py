"""`tercet report`: a run's page, and its suspect labels."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tercet.console import note, warn
from tercet.data.rows import Rows
from tercet.data.task_types import Retrieval
from tercet.errors import TercetError, require
from tercet.evaluation.labelled import read_for
from tercet.evaluation.scored import NO_SEARCH
from tercet.exports.target import RECORD
from tercet.inference.model import Model, as_model
from tercet.inference.opening import is_published
from tercet.inference.texts import tell
from tercet.neighbours.ranker import Collection, all_answers
from tercet.opened import one_command
from tercet.reports.drift import Drift, drift_of, lacks_labels
from tercet.reports.findings import Findings, add_mistakes, add_suspects, add_training
from tercet.reports.scoring import on_dev, on_dev_in_corpus, on_table
from tercet.reports.suspects import Suspects, checkable, save_suspects, saved_suspects, seek_suspects, write_table
from tercet.runs.manifest import Task
from tercet.runs.output import output_file
from tercet.runs.sources import SourceMissing, reread
from tercet.study.folder import is_study
from tercet.study.results import open_study
from tercet.tables import Table, read_table
from tercet.workflows.predict import choose_texts

PAGE = "report.html"
DRIFT_PAGE = "drift.html"
LACKS = "the page lacks"
REFIT = "These are the predictions before refitting. The saved model was then trained on the dev rows too."
WEIGHS = " The words are shaded by that saved model, which may no longer make the same mistakes."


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
    corpus: Any = None,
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
        corpus: For a search, a table or list of the texts to rank. By default they are the rows' answers.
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
    if is_study(folder) and (data is not None or find_suspects or task or source or reading or corpus is not None):
        raise TercetError(
            f"{folder} is a study, whose report takes only --out and --no-texts. The other options are for a run."
        )
    if reading and data is None:
        raise TercetError(f"--{next(iter(reading))} says how to read the table of --data. Give one, or leave it out.")
    if corpus is not None:
        reading["corpus"] = corpus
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
                scored = _on_dev(model, task, corpus, sources)
            elif unlabelled is None:
                scored = on_table(model, task, data, reading)
            else:
                scored = []
                done.drift = _drift(model, task, *unlabelled, quote=texts)
            if sources.told and not overwrite and _is_whole(done.page):
                raise TercetError(
                    f"{sources.told[0][0]} The earlier {done.page} is kept: a new one would have no texts."
                )
            _complete(done, scored, sources, folds if find_suspects else None, texts)
            page = run_page(folder.resolve().name, model.run.manifest, scored, done.drift, shared=not texts)
        scratch.write_text(page, "utf-8")
    return done


def _complete(done: Report, every: list[Findings], sources: "_Sources", folds: int | None, texts: bool) -> None:
    """Add the mistakes, the training data and the suspects, which are sought anew if given `folds`."""
    model = sources.model
    known = saved_suspects(model.run) if model.run.folder else {}
    if folds is not None:
        tasks = checkable([found.task for found in every] or list(model.tasks.values()))
        pools = {chosen.name: sources.pool(chosen) for chosen in tasks}
        known |= seek_suspects(model.run, pools, folds, model.device)
        save_suspects(model.run, known)
        for name in known:  # the file lists every task's, as the page says
            with suppress(SourceMissing):
                pools[name] = sources.pool(model.tasks[name])
        done.suspects = write_table(model.run, {name: known[name] for name in pools}, pools)
        done.suspect_rows = sum(len(known[name].index) for name in pools)

    for found in every:
        add_mistakes(found, texts, model)
        if model.run.manifest.refit and found.table is None:
            found.notes.append(REFIT + WEIGHS if found.explained else REFIT)
        _add_sources(found, sources, known.get(found.task.name), texts)
    for missing, what in dict.fromkeys(sources.told):
        warn(f"{missing} Until then {LACKS} {what}.")
    done.has_texts = any(found.has_texts for found in every) or any(drift.has_texts for drift in done.drift)


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return b"Tercet report</title>" in file.read(4096)


def _is_whole(page: Path) -> bool:
    return page.is_file() and _is_report(page) and LACKS.encode() not in page.read_bytes()


def page_path(folder: Path, out: str | Path | None, name: str = PAGE) -> Path:
    """The page to write: `out`, or else the file of that `name` in the folder."""
    path = Path(out).expanduser() if out else folder / name
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise TercetError(
            f"--out names the page to write, and {path} is not an HTML file. Give one such as report.html."
        )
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
        cause = f"{missing} Until then" if self.private else "Without the training tables,"
        return f"{cause} {LACKS} {what}."


def _on_dev(model: Model, name: str | None, corpus: Any, sources: _Sources) -> list[Findings]:
    tasks = [task for task in model.chosen_tasks(name) if model.run.has_rows and task.dev_rows]
    searches = [task.name for task in tasks if corpus is not None and isinstance(task.type, Retrieval)]
    if corpus is not None and not searches:
        raise TercetError(NO_SEARCH if tasks else "The model keeps no queries to look up in --corpus. Give --data too.")
    every = []
    for task in tasks:
        if task.name in searches:
            every.append(on_dev_in_corpus(model, task, sources.rows(task, "dev"), corpus))
            continue
        try:
            found = on_dev(model, task, sources.rows(task, "dev"))
        except SourceMissing as missing:
            found = on_dev(model, task, None)
            found.notes.append(sources.lacking(missing, "the texts, their lengths and the TF-IDF baseline"))
        if task.corpus_size and task.split and found.texts_known:  # training ranked all the table's answers
            with suppress(SourceMissing):
                answers = all_answers(found.scored.rows, sources.rows(task, "train"), task.sources)
                found.scored.corpus = Collection.of(found.scored.rows, answers).corpus
        every.append(found)
    return every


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


def _add_sources(found: Findings, sources: _Sources, known: Suspects | None, texts: bool) -> None:
    learnt = sources.model.run.has_rows and found.task.train_rows
    if not found.texts_known or not learnt:
        return
    try:
        add_training(found, sources.rows(found.task, "train"))
        if known is not None:
            add_suspects(found, known, sources.pool(found.task), texts)
    except SourceMissing as missing:
        lost = "the suspect labels" if found.tfidf else "the training labels and the TF-IDF baseline"
        found.notes.append(sources.lacking(missing, lost))
