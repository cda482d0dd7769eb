"""Reading tables of queries and the texts that answer them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tercet.data import split
from tercet.data.classes import Classes
from tercet.data.identity import fingerprints
from tercet.data.input_spec import InputSpec
from tercet.data.labelled import Label, Labelled, Remarks, Selection
from tercet.data.pairs import Matches, Pairs
from tercet.data.readers.labels import LabelReader
from tercet.data.rows import Rows, linked
from tercet.data.task import TaskData
from tercet.data.task_types import Retrieval, TaskType
from tercet.errors import TercetError
from tercet.recipe.settings import TaskSettings
from tercet.schema.columns import has_columns, resolve, unused_columns
from tercet.schema.judgements import ALL_MATCH, NO_JUDGEMENTS, found_grades, named_grades
from tercet.schema.labels import Targets
from tercet.schema.nested import column_of
from tercet.schema.search_columns import search_columns
from tercet.schema.spreading import alternatives
from tercet.tables import Table
from tercet.tables.table import is_blank
from tercet.wording import counted, quoted

LEAST_ANSWERS = 20  # among fewer, almost any ranking looks good


class SearchReader(LabelReader):
    usual = ("answers",)

    def classes(self, settings: TaskSettings, tables: list[Table], remarks: Remarks) -> Classes | None:
        return None

    def training_table(
        self, tables: list[Table], settings: TaskSettings, listed: Sequence[Classes | None], remarks: Remarks
    ) -> tuple[Labelled, list[Label]]:
        _refuse_keys_for_labels(settings)
        spec = InputSpec.of(search_columns(tables[0], [], settings.text, remarks.notes))
        table = self.other_table(tables, spec, settings.text, remarks, group=settings.group)
        given = next(iter(settings.label), None)
        judged_by, matches = _matches(table, given, None, remarks, texts_named=bool(settings.text))

        used = [one for column in spec.columns for one in alternatives(tables[0], column)]
        remarks.notes += unused_columns(tables[0], [*used, *filter(None, [judged_by, settings.group, settings.time])])
        column = judged_by or alternatives(tables[0], spec.texts[-1])[0]
        label = Label(
            Retrieval.name, column, Retrieval(has_judgements=bool(judged_by)), matches, Remarks(remarks.strict)
        )
        label.negatives = int(matches.wrong.sum())
        return table, [label]

    def other_table(
        self,
        tables: list[Table],
        trained: InputSpec,
        given: list[str],
        remarks: Remarks,
        first: int = 0,
        group: str | None = None,
    ) -> Pairs:
        specs = [InputSpec.of(search_columns(table, trained.columns, given, remarks.notes)) for table in tables]
        return Pairs(tables, specs, first, group)

    def targets(
        self,
        table: Labelled,
        task_type: TaskType,
        trained: str,
        given: str | None,
        remarks: Remarks,
        label_map: dict[str, Any] | None = None,
        unknown: list[str] | None = None,
    ) -> Targets:
        assert isinstance(table, Pairs) and isinstance(task_type, Retrieval)
        return _matches(table, given, trained if task_type.has_judgements else None, remarks, texts_named=True)[1]

    def rows_again(
        self, table: Labelled, task_type: TaskType, trained: str, given: str | None, label_map: dict[str, Any]
    ) -> Rows:
        return table.rows(self.targets(table, task_type, trained, given, Remarks()))

    def texts_again(self, table: Labelled, task_type: TaskType, trained: str) -> Rows:
        """Its scores need the grades and the negatives too."""
        return self.rows_again(table, task_type, trained, None, {})

    def hold_out(self, rows: Selection, share: float, seed: int, remarks: Remarks) -> np.ndarray:
        """Whole queries, and whole answers too unless that leaves too few rows or too few answers to choose among."""
        hashes = np.stack([rows.keys, fingerprints(rows.inputs.texts[1:])]).view(np.int64)
        queries, answers = np.unique(hashes, return_inverse=True)[1].reshape(2, -1)
        by_query = linked(queries, rows.groups)
        # A text may be the query of one row and the answer of another, as among duplicates.
        by_text = linked(np.tile(by_query, 2), np.concatenate([queries, answers]))[: len(rows)]

        level = np.zeros(len(rows), np.int32)
        new_answers = split.hold_out(split.Units.of(by_text), [level], [level], share, seed)
        new_queries = split.hold_out(split.Units.of(by_query), [level], [level], share, seed)
        enough_rows = new_answers.sum() >= new_queries.sum() / 2
        least_answers = 0.75 * min(LEAST_ANSWERS, len(np.unique(answers[new_queries])))
        if enough_rows and len(np.unique(answers[new_answers])) >= least_answers:
            return new_answers
        remarks.notes.append(
            "Many queries share an answer, so the dev rows are new queries for answers seen in training."
        )
        return new_queries

    def refuse_too_few(self, task: TaskData, remarks: Remarks) -> None:
        dev_answers = np.unique(fingerprints(task.dev.inputs.texts[1:]))
        if not task.settings.auxiliary and len(dev_answers) < 2:
            remarks.refuse(
                "Scoring a search needs dev rows with two answers or more. Add rows, or give them with --dev."
            )
        if len(np.unique(task.train.targets)) < 2:
            remarks.refuse(f"Training needs two different queries or more, and {task.name!r} has fewer. Add rows.")

    def reads(self, task: TaskData) -> str:
        spec = task.input_spec
        against = f", against {quoted(spec.negatives)}" if spec.negatives else ""
        assert isinstance(task.type, Retrieval)
        label = task.settings.label[0]
        judged = f", as judged by {label!r}" if task.type.has_judgements and label != NO_JUDGEMENTS else ""
        return f"the query {spec.text!r} and its answer {spec.text_pair!r}{against}{judged}"

    def spread(self, task: TaskData, rows: Rows) -> dict[str, Any]:
        queries, answers = (len(np.unique(fingerprints([column]))) for column in rows.inputs.texts)
        return {"queries": queries, "answers": answers}

    def lacks_labels(self, table: Table, task_type: TaskType, spec: InputSpec, label: str, given: list[str]) -> bool:
        """Its pairs are their own labels."""
        return False


def _matches(
    table: Pairs, given: str | None, trained: str | None, remarks: Remarks, texts_named: bool
) -> tuple[str | None, Matches]:
    """The first table's column of judgements, if any, and all the tables' targets.

    The column is the one `given`, or the one that the task was `trained` with, or else any that is plainly so.
    """
    columns = []
    grades = []
    for own, spec, pairs in zip(table.tables, table.specs, table.spreads, strict=True):
        column = given or trained
        if column == NO_JUDGEMENTS and not _is_filled(own, column):
            found = np.ones(len(pairs.rows))
        elif column and (given or _is_filled(own, column)):
            column = resolve(own, column)
            found = named_grades(own, pairs, spec.texts[1], column)
        else:
            column, found = found_grades(own, pairs, spec.columns, remarks.warnings if texts_named else None)
        columns.append(column)
        grades.append(found)

    matches = table.matches(table.with_text(np.concatenate(grades)), remarks)
    judged_by = quoted(dict.fromkeys(filter(None, columns)))
    if not matches.labelled.any():
        raise TercetError(f"By {judged_by}, no pair of {table.name} is a match, with a grade above 0. {ALL_MATCH}")
    if table.further_pairs:
        rows = counted(sum(map(len, table.tables)), "row")
        remarks.notes.append(f"{table.name}: spread the queries and answers of {rows} into {len(table):,} pairs.")
    if matches.wrong.any():
        remarks.notes.append(
            f"{table.name}: by {judged_by}, {matches.labelled.sum():,} pairs match. The {matches.wrong.sum():,} that"
            f" do not are their queries' negatives. {ALL_MATCH}"
        )
    if unanswered := len(np.setdiff1d(matches.values[matches.wrong], matches.values[matches.labelled])):
        remarks.notes.append(f"{table.name}: left out the queries that have no match, which are {unanswered:,}.")
    return columns[0], matches


def _is_filled(table: Table, spec: str) -> bool:
    """Rereading adds an empty column to a file that lacks its run's label, so having the column is not enough."""
    return has_columns(table, [spec]) and not is_blank(column_of(table, resolve(table, spec))).all()


def _refuse_keys_for_labels(settings: TaskSettings) -> None:
    if len(settings.label) > 1:
        raise TercetError("A search has one column of judgements at most. Give --label once.")
    given = {
        "features": bool(settings.features),
        "balance": settings.balance,
        "classes": settings.classes is not None,
        "unlabelled": settings.unlabelled is not None,
        "label_map": any(extra.label_map for extra in settings.extra),
    }
    if unfit := [key for key, is_set in given.items() if is_set]:
        raise TercetError(
            f"Retrieval learns from matching pairs alone, and takes no {unfit[0]!r}. Leave it out, or, in a recipe,"
            " set retrieval only in the table of the task that it is for."
        )
