"""What a task's row is: one text, fields of one text, or a pair; and any features. Every interface parses by it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.console import note
from tercet.data.features import Feature, read_features
from tercet.data.inputs import Inputs, blank_column
from tercet.errors import TercetError
from tercet.schema.column_statistics import column_statistics
from tercet.schema.columns import all_names, has_columns, in_header, resolve, text_columns
from tercet.schema.names import last_key
from tercet.schema.texts import as_fields, text_candidates
from tercet.tables import Table, read_table
from tercet.tables.table import TEXT
from tercet.wording import quoted, whole_characters


@dataclass(frozen=True)
class InputSpec:
    """Each entry names a table's column, or several that are fields of one text, as in `subject+body`."""

    text: str
    text_pair: str | None = None  # the second text of a pair
    negatives: tuple[str, ...] = ()  # in retrieval, columns of wrong answers
    features: tuple[Feature, ...] = ()
    # Whether each field of a single text but the last is made one line, so that they can be told apart again.
    on_lines: bool = field(default=True, kw_only=True)

    @classmethod
    def of(cls, columns: Sequence[str], features: Sequence[str] | None = None) -> "InputSpec":
        """From the recipe key `text`: one column, two for pairs, and then any negatives. `features` are `COL:KIND`."""
        text, *others = columns
        return cls(text, next(iter(others), None), tuple(others[1:]), tuple(map(Feature.of, features or ())))

    @property
    def is_pair(self) -> bool:
        return self.text_pair is not None

    @property
    def texts(self) -> list[str]:
        """The column of the text, or those of a pair's two."""
        return [self.text] if self.text_pair is None else [self.text, self.text_pair]

    @property
    def columns(self) -> list[str]:
        """The inverse of `of`."""
        return [*self.texts, *self.negatives]

    @property
    def feature_columns(self) -> list[str]:
        return [feature.column for feature in self.features]

    @property
    def fields(self) -> int:
        """How many columns a single text is joined from."""
        return len(self.field_names)

    @property
    def field_names(self) -> list[str]:
        """Those columns. The first text of a pair counts as one."""
        return [self.text] if self.is_pair else self.text.split("+")

    def fits(self, cells: Sequence[Any]) -> bool:
        """Whether these are as many texts, or as many columns, as a row takes."""
        return len(cells) == len(self.texts)

    def blanks(self, rows: int) -> Inputs:
        """So many rows with nothing in them."""
        features = np.full((rows, len(self.features)), np.nan) if self.features else None
        return Inputs.of(*(blank_column(rows) for _ in self.texts)).with_features(features)

    # Tables

    def read(self, table: Table) -> Inputs:
        """Every row of a table that has these columns, blank ones too."""
        features = read_features(table, self.features) if self.features else None
        return Inputs.of(*self.read_texts(table)).with_features(features)

    def read_texts(self, table: Table) -> list[pa.ChunkedArray]:
        """The texts and any negatives of `read`."""
        return text_columns(table, self.columns, self.on_lines and not self.is_pair)

    def find_in(self, table: Table, given: Sequence[str] = ()) -> tuple["InputSpec", list[str]]:
        """The columns that stand for these in another table, and notes for the user. `given` is the user's choice."""
        if lacking := [column for column in self.feature_columns if not has_columns(table, [column])]:
            raise TercetError(
                f"{table.name} lacks {quoted(lacking)}, which the task learnt from beside its text. Add each, with"
                " blank cells where it is not known."
            )
        spec, notes = self._texts_in(table, given)
        return replace(spec, features=self.features, on_lines=self.on_lines), notes

    def _texts_in(self, table: Table, given: Sequence[str]) -> tuple["InputSpec", list[str]]:
        wanted = "a pair of texts, so give --text twice" if self.is_pair else "one text, so give --text once"
        if given:
            if not self.fits(given):
                raise TercetError(f"The task reads {wanted}.")
            return InputSpec.of([resolve(table, column) for column in given]), []

        trained = self.texts
        own = [resolve(table, column) for column in trained] if has_columns(table, trained) else []
        if own and (in_header(table, own) or not len(table)):
            return InputSpec.of(own), []
        statistics = [column for column in column_statistics(table) if column.name not in self.feature_columns]
        candidates = text_candidates(statistics)
        names = [column.name for column in candidates]
        # With no header, a name is only a position: it stands if the column there could be a text.
        varied = {column.name for column in statistics if column.holds == "words" and column.variety > 0.5}
        if own and table.headers is None and (not self.fits(names) or varied.issuperset(all_names(table, own))):
            return InputSpec.of(own), []

        alike = [name for name in names if last_key(name) in map(last_key, trained)]  # `text` for `data.text`
        if self.fits(statistics):
            names = table.columns
        elif self.fits(alike):
            names = alike
        elif not self.is_pair and "+" in self.text and (joined := as_fields(candidates)):
            names = [joined]
        if not self.fits(names):
            raise TercetError(
                f"{table.name} lacks the text column that the model was trained on, {quoted(trained)},"
                " and it is not clear which to use."
                f" The task reads {wanted}. The columns are {quoted(table.columns)}."
            )
        crossed = any(new.casefold() == old.casefold() for new, old in zip(reversed(names), trained, strict=True))
        if crossed:  # the text of a pair that kept its name keeps its place
            names = names[::-1]
        notes = [] if names == trained else [f"{table.name}: reading {quoted(names)} in place of {quoted(trained)}."]
        return InputSpec.of(names), notes

    # Python

    def parse(self, given: Any) -> Inputs:
        """Every row of what a Python user gives, with a missing text as a blank one.

        That is a list or an array of texts, of pairs, or of a text's fields; or a data frame, or a list of dicts.
        Features have names, so they take one of the last two.
        """
        wanted = "a list of pairs, such as [(first, second)]" if self.is_pair else "a list of texts"
        if self.fields > 1:
            wanted += f", or of {self.fields} fields each"
        if self.features:
            wanted = f"a data frame or a list of dicts, with {quoted([*self.texts, *self.feature_columns])}"
        if isinstance(given, str | bytes | os.PathLike) or not hasattr(given, "__iter__"):
            raise TercetError(f"Give {wanted}, not one {type(given).__name__}.")
        if _is_frame(given):
            return self._parse_frame(given)
        if not (self.is_pair or self.features) and (texts := _plain_texts(given)) is not None:
            return Inputs.of(texts)
        rows = given.to_pylist() if hasattr(given, "to_pylist") else list(given)
        if not rows:
            return self.blanks(0)
        if isinstance(rows[0], Mapping):
            return self._parse_frame(rows)
        if self.features:
            raise TercetError(f"This task reads other columns beside its text. Give {wanted}.")

        parsed = []
        for number, row in enumerate(rows, 1):
            texts = self.joined([_as_text(cell, number) for cell in self._cells(row)])
            if not self.fits(texts):
                raise TercetError(f"This task takes {wanted}, and row {number} has {len(texts)} text(s).")
            parsed.append(texts)
        return Inputs.of_rows(parsed)

    def joined(self, cells: list[str]) -> list[str]:
        """A row's texts. Cells that are as many as the text's fields become that one text, and any others stay."""
        if self.fields == 1 or len(cells) != self.fields:
            return cells
        lines = [cell.replace("\n", " ") for cell in cells[:-1]] if self.on_lines else cells[:-1]
        return ["\n".join(filter(None, [*lines, cells[-1]]))]

    def _cells(self, row: Any) -> list[Any]:
        if isinstance(row, tuple | list | np.ndarray):
            return list(row)
        return [None for _ in self.texts] if is_missing(row) else [row]

    def _parse_frame(self, frame: Any) -> Inputs:
        table = read_table(frame)
        spec, notes = self.find_in(table)
        for remark in notes if len(table.columns) > len(self.texts) else []:  # it has chosen among the columns
            note(remark)
        inputs = spec.read(table)
        # A table leaves out its wholly empty rows, and the answers must line up with the frame's.
        count = len(next(iter(frame.values()))) if isinstance(frame, Mapping) else len(frame)
        places = np.full(count, len(inputs))
        places[table.lines - 1] = np.arange(len(inputs))
        return (inputs + self.blanks(1)).take(places)


# For a model that was not trained on a table, and so knows no columns.
ONE_TEXT = InputSpec("text")
TEXT_PAIR = InputSpec("text1", "text2")


def spec_for_row(cells: Sequence[Any]) -> InputSpec | None:
    """The spec that takes these texts, or these columns, as a row. None if there are too few or too many."""
    return next((spec for spec in (ONE_TEXT, TEXT_PAIR) if spec.fits(cells)), None)


def is_missing(cell: Any) -> bool:
    """Whether a cell is None, NaN or pandas' NA."""
    is_nan = isinstance(cell, float | np.floating) and cell != cell
    return cell is None or is_nan or type(cell).__name__ == "NAType"


def _is_frame(given: Any) -> bool:
    return isinstance(given, Mapping) or hasattr(type(given), "columns") or hasattr(type(given), "column_names")


def _plain_texts(given: Any) -> pa.Array | pa.ChunkedArray | None:
    """A list or a column that holds only texts and nulls, converted in one call. Any other is read row by row."""
    if hasattr(given, "to_arrow"):  # a Polars series
        given = given.to_arrow()
    elif isinstance(given, list | tuple | np.ndarray) or hasattr(given, "iloc"):
        if not isinstance(next(iter(given), None), str):
            return None
        try:
            given = pa.array(given, from_pandas=True)
        except (pa.ArrowException, UnicodeError):  # it has a number, say, or half an emoji
            return None
    if not isinstance(given, pa.Array | pa.ChunkedArray) or given.type not in (pa.string(), TEXT, pa.string_view()):
        return None
    texts = given.cast(TEXT)
    return texts.fill_null("") if texts.null_count else texts


def _as_text(cell: Any, number: int) -> str:
    if isinstance(cell, str):
        return whole_characters(cell)
    if is_missing(cell):
        return ""
    if isinstance(cell, int | float | np.number):
        return str(cell)
    raise TercetError(f"Row {number} holds a {type(cell).__name__}, where a text should be.")
