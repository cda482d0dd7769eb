"""Reading tables of queries and the texts that answer them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.data import split
from tercet.data.classes import Classes
from tercet.data.identity import fingerprints, first_copies
from tercet.data.input_spec import InputSpec
from tercet.data.labelled import Label, Labelled, Remarks, Selection
from tercet.data.readers.labels import LabelReader
from tercet.data.rows import Rows, linked
from tercet.data.task import TaskData
from tercet.data.task_types import Retrieval, TaskType
from tercet.errors import TercetError
from tercet.recipe.settings import TaskSettings
from tercet.schema.labels import Targets
from tercet.schema.search_columns import NAME_THEM, search_columns
from tercet.tables import Table
from tercet.wording import counted, quoted

LEAST_ANSWERS = 20  # among fewer, almost any ranking looks good


class Pairs(Labelled):
    """Rows of a query and its answer. A query that has been learnt with one answer is no fair test with another."""

    @cached_property
    def keys(self) -> np.ndarray:
        return fingerprints([self.inputs.text])

    @property
    def key_texts(self) -> list[pa.ChunkedArray]:
        return [self.inputs.text]

    def matches(self, remarks: Remarks) -> Targets:
        """Each row's query. A pair that is repeated counts once."""
        self.warn_of_textless(remarks, "no query or no answer")
        first = np.zeros(len(self), bool)
        first[first_copies(self.inputs.ordered_fingerprints)] = True
        if repeats := int((~first).sum()):
            remarks.notes.append(f"{self.tables[0].name}: left out {counted(repeats, 'repeated pair')}.")
        return Targets(self.keys.view(np.int64), labelled=first, unknown=np.zeros(len(self), bool))


class SearchReader(LabelReader):
    def classes(self, settings: TaskSettings, tables: list[Table], remarks: Remarks) -> Classes | None:
        return None

    def training_table(
        self, tables: list[Table], settings: TaskSettings, listed: Sequence[Classes | None], remarks: Remarks
    ) -> tuple[Labelled, list[Label]]:
        _refuse_keys_for_labels(settings)
        splitting = list(filter(None, [settings.group, settings.time]))
        columns = search_columns(tables[0], [], settings.text, remarks.notes, remarks.warnings, splitting)
        spec = InputSpec.of(columns)
        table = self.other_table(tables, spec, settings.text, remarks, group=settings.group)
        label = Label(Retrieval.name, spec.texts[-1], Retrieval(), table.matches(remarks), Remarks(remarks.strict))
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
        specs = []
        for table in tables:
            spec = InputSpec.of(search_columns(table, trained.columns, given, remarks.notes, remarks.warnings))
            if spec.read(table).blank.all():
                raise TercetError(f"No row of {table.name} has text in both of {quoted(spec.texts)}. {NAME_THEM}")
            specs.append(spec)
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
        assert isinstance(table, Pairs)
        if given:
            raise TercetError("This is a retrieval task, which has no label. Leave out --label.")
        return table.matches(remarks)

    def rows_again(
        self, table: Labelled, task_type: TaskType, trained: str, given: str | None, label_map: dict[str, Any]
    ) -> Rows:
        return table.rows(self.targets(table, task_type, trained, None, Remarks()))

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
        remarks.notes.append("Many queries share an answer, so dev has new queries for answers that training has too.")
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
        return f"the query {spec.text!r} and its answer {spec.text_pair!r}{against}"

    def spread(self, task: TaskData, rows: Rows) -> dict[str, Any]:
        queries, answers = (len(np.unique(fingerprints([column]))) for column in rows.inputs.texts)
        return {"queries": queries, "answers": answers}

    def lacks_labels(self, table: Table, task_type: TaskType, spec: InputSpec, label: str, given: list[str]) -> bool:
        """Its pairs are their own labels."""
        return False


def _refuse_keys_for_labels(settings: TaskSettings) -> None:
    given = {
        "label": bool(settings.label),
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
