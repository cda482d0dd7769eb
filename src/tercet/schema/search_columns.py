"""Which columns of a table hold a search's queries, their answers and any negatives."""

import re
from collections.abc import Sequence

from tercet.errors import TercetError
from tercet.schema.column_statistics import ColumnStatistics, column_statistics
from tercet.schema.columns import all_names, has_columns, in_header, likely_texts, resolve, unused_columns
from tercet.schema.texts import text_candidates
from tercet.tables import Table
from tercet.wording import quoted

# Names that say what a column is. Without them, the order of the columns does.
QUERY = re.compile(r"(?i)query|question|anchor")
ANSWER = re.compile(r"(?i)answer|positive|^pos$|passage|document|context|response")
NEGATIVE = re.compile(r"(?i)negative|(^|[\W_])neg([\W_\d]|$)|wrong|incorrect|distractor")
VERDICT = re.compile(r"(?i)label|duplicate|relevan|match|paraphrase|similar|score|quality|same")
NAME_THEM = "Give --text for the query, again for its answer, and again for each column of negatives."


def search_columns(
    table: Table,
    trained: list[str],
    given: list[str],
    notes: list[str],
    warnings: list[str],
    also_used: Sequence[str] = (),
) -> list[str]:
    """The columns of the query, the answer and any negatives: those given, those of training, or its own.

    What the user should be told is added to `notes` and `warnings`. `also_used` are columns that serve another end.
    """
    if len(given) == 1:
        raise TercetError(f"Retrieval reads two texts or more. {NAME_THEM}")
    known = [resolve(table, spec) for spec in trained if has_columns(table, [spec])]
    if not given and trained and has_columns(table, trained[:2]) and (in_header(table, known) or not table.headers):
        specs = known
    else:
        specs = [resolve(table, spec) for spec in given] or _inferred(table)
        if trained and not given:
            notes.append(f"{table.name}: reading {quoted(specs)} in place of {quoted(trained)}.")
    _refuse_labelled_pairs(table, specs, bool(given or trained), warnings)
    if not trained:
        notes += unused_columns(table, [*specs, *also_used])
    return specs


def _inferred(table: Table) -> list[str]:
    columns = column_statistics(table)
    worded = [column for column in columns if column.could_be_text and not column.named_as_id]
    likely = worded if len(worded) == 2 else text_candidates(columns)
    texts = [c for c in worded if c in likely or any(role.search(c.name) for role in (QUERY, ANSWER, NEGATIVE))]
    negatives = [column for column in texts if NEGATIVE.search(column.name)]
    rest = [column for column in texts if column not in negatives]
    if len(rest) < 2:
        raise TercetError(f"{table.name} needs a column of queries and one of answers. {NAME_THEM}" + _has(table))
    query = _named(rest, QUERY) or next((c for c in rest if not ANSWER.search(c.name)), rest[0])
    rest.remove(query)
    answer = _named(rest, ANSWER) or rest[0]
    rest.remove(answer)
    # Negatives are texts of the answers' sort. A title or a second question is not, and would be learnt as wrong.
    for column in rest:
        if not 0.5 < column.words / answer.words < 2 or QUERY.search(column.name) or ANSWER.search(column.name):
            raise TercetError(f"It is not plain what {column.name!r} of {table.name} is. {NAME_THEM}" + _has(table))
    return [column.name for column in (query, answer, *rest, *negatives)]


def _named(columns: list[ColumnStatistics], role: re.Pattern[str]) -> ColumnStatistics | None:
    return next((column for column in columns if role.search(column.name)), None)


def _has(table: Table) -> str:
    return f" The columns are {quoted(table.columns)}."


def _refuse_labelled_pairs(table: Table, specs: list[str], named: bool, warnings: list[str]) -> None:
    """Where a label says that some pairs do not match, learning them all as answers would be silently wrong."""
    others = [name for name in table.columns if VERDICT.search(name) and name not in all_names(table, specs)]
    for column in column_statistics(table) if others else []:
        if column.name in others and len(column.values) > 1 and (column.is_flag or column.holds == "numbers"):
            said = (
                f"Retrieval takes every row of {table.name} for a match, and {column.name!r} may say that some are"
                " not. Keep only the rows that match, or leave out --retrieval to learn the label."
            )
            if not named:
                raise TercetError(f"{said} If they all do match, name the texts with --text.")
            warnings.append(said)


def side_column(table: Table, trained: Sequence[str], side: int) -> str:
    """The column of a table of queries (side 0) or of answers (side 1), for a task that was trained on `trained`."""
    if has_columns(table, [trained[side]]) and in_header(table, [trained[side]]):
        return resolve(table, trained[side])
    names = likely_texts(table)
    names = list(filter((QUERY, ANSWER)[side].search, names)) or names
    if len(names) != 1:
        raise TercetError(
            f"{table.name} lacks the column {trained[side]!r} of training, and its own text is not plain."
            f" Name it with --text, or rename it.{_has(table)}"
        )
    return names[0]
