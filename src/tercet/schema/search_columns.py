"""Which columns of a table hold a search's queries, their answers and any negatives."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tercet.errors import TercetError
from tercet.schema.cells import matches
from tercet.schema.column_statistics import ColumnStatistics, column_statistics
from tercet.schema.columns import has_columns, in_header, likely_texts, resolve
from tercet.schema.names import is_heading
from tercet.schema.spreading import EITHER, ROW, Items, alternatives, items
from tercet.schema.texts import text_candidates
from tercet.tables import Table
from tercet.tables.table import TEXT, is_blank
from tercet.wording import quoted

# Names that say what a column is. Without them, the order of the columns does.
QUERY = re.compile(r"(?i)^q_?(text)?$|quer(y|ies)|question|anchor|^patterns$|frage|pregunta|问题|问法|問題|質問|질문")
ANSWER = re.compile(
    r"(?i)^a_?text$|answer|positive|^pos$|passage|document|^docs?$|context|response|antwort|respuesta|réponse|答案|回答|답변"
)
NEGATIVE = re.compile(r"(?i)negative|(^|[\W_])neg([\W_\d]|$)|wrong|incorrect|distractor")
ANY_TEXT = ("text", "content", "body")  # within JSON, the key above such a one says what it is
# Expected in a table of answers, so that a FAQ keeps its list of them, and a folder gives a text for each file.
OF_A_CORPUS = ("answers", "file")
COMPARED_ROWS = 100  # in which one column is looked for within another
NAME_THEM = (
    "Give --text for the query, again for its answer, and again for each column of negatives."
    " --text 'A|B' takes queries from both columns."
)


def search_columns(table: Table, trained: list[str], given: list[str], notes: list[str]) -> list[str]:
    """Choose the columns of a table of queries and answers.

    Args:
        table: A whole table.
        trained: The specs that training read, if the task has been trained.
        given: The specs that the user named, which come first.
        notes: Where what the user should be told is added.

    Returns:
        The specs of the query, the answer and any negatives.
    """
    if len(given) == 1:
        raise TercetError(f"Retrieval reads two texts or more. {NAME_THEM}")
    if given:
        return [EITHER.join(resolve(table, one) for one in alternatives(table, spec)) for spec in given]
    known = [_present(table, spec) for spec in trained]
    if known and all(known[:2]):
        specs = [spec for present in known for spec in present]
        if in_header(table, specs) or not table.headers:
            return [EITHER.join(present) for present in known if present]
    specs = _inferred(table)
    if trained:
        notes.append(f"{table.name}: reading {quoted(specs)} in place of {quoted(trained)}.")
    return specs


def own_name(path: str) -> str:
    """The key of a path that says what it holds: `pos` of `set.pos`, and `answers` of `answers[].text`."""
    keys = path.replace("[]", "").split(".")
    return next((key for key in reversed(keys) if key not in ANY_TEXT), path)


def _present(table: Table, spec: str) -> list[str]:
    """Those of a spec's alternatives that the table has, under its own names."""
    return [resolve(table, one) for one in alternatives(table, spec) if has_columns(table, [one])]


def _inferred(table: Table) -> list[str]:
    columns = _flat_statistics(table)
    worded = [column for column in columns if column.could_be_text and not column.named_as_id]
    likely = worded if len(worded) == 2 else text_candidates(columns)
    texts = [c for c in worded if c in likely or any(_is(role, c) for role in (QUERY, ANSWER, NEGATIVE))]
    negatives = [column for column in texts if _is(NEGATIVE, column)]
    rest = [column for column in texts if column not in negatives]
    if len(rest) < 2:
        raise TercetError(f"{table.name} needs a column of queries and one of answers. {NAME_THEM}" + _has(columns))

    query = _named(rest, QUERY) or next((c for c in rest if not _is(ANSWER, c)), rest[0])
    rest.remove(query)
    # In reading comprehension the answer is a few words of the passage, and it is the passage that a search finds.
    passages = [column for column in rest if _is(ANSWER, column)]
    rest = [column for column in rest if not any(_lies_within(column, other) for other in passages)]
    answer = _named(rest, ANSWER) or rest[0]
    rest.remove(answer)

    wordings = []
    if _is(QUERY, query) and _is(ANSWER, answer) and not _is(QUERY, answer):
        wordings = [column for column in rest if _is_wording(column, query)]
        rest = [column for column in rest if column not in wordings and not _is_title(column)]
        negatives = [column for column in negatives if not _is(QUERY, column)]  # they are no wrong answers
    # Negatives are texts of the answers' sort. Any other would be learnt as wrong.
    for column in rest:
        if not _as_long(column, answer) or _is(QUERY, column) or _is(ANSWER, column):
            raise TercetError(f"It is not clear what {column.name!r} of {table.name} is. {NAME_THEM}" + _has(columns))
    queries = EITHER.join(column.name for column in (query, *wordings))
    return [queries, *(column.name for column in (answer, *rest, *negatives))]


def _flat_statistics(table: Table) -> list[ColumnStatistics]:
    """Of every column and path, with each list stood for by its first entry. So lists are judged as texts are."""
    columns = [column for column in column_statistics(table) if column.holds != "objects"]
    if not any(column.within or matches(column.cells.values, r"^\[").any() for column in columns):
        return columns
    firsts = []
    for column in columns:
        try:
            found = items(table, column.name)
        except TercetError:  # some of its cells hold objects, so it is no text
            found = None
        firsts.append(_first_in_each_row(found, len(table)))
    names = [column.name for column in columns]
    return column_statistics(replace(table, columns=names, headers=table.headers and names, cells=firsts))


def _first_in_each_row(found: Items | None, rows: int) -> pa.ChunkedArray:
    if found is None:
        return pa.chunked_array([pa.repeat(pa.scalar("", TEXT), rows)])
    order = np.lexsort((is_blank(found.texts), found.within[ROW]))
    return pa.chunked_array([found.texts.take(order[np.searchsorted(found.within[ROW], np.arange(rows))])])


def _is(role: re.Pattern[str], column: ColumnStatistics) -> bool:
    return bool(role.search(own_name(column.name)))


def _named(columns: list[ColumnStatistics], role: re.Pattern[str]) -> ColumnStatistics | None:
    return next((column for column in columns if _is(role, column)), None)


def _as_long(column: ColumnStatistics, other: ColumnStatistics) -> bool:
    return 0.5 < column.words / other.words < 2


def _is_title(column: ColumnStatistics) -> bool:
    return is_heading(column.name) and not _is(QUERY, column)


def _is_wording(column: ColumnStatistics, query: ColumnStatistics) -> bool:
    """Whether it asks the query again in other words. A question's type or its body does not."""
    are_fields = is_heading(column.name) or is_heading(query.name)
    return _is(QUERY, column) and _as_long(column, query) and column.variety > query.variety / 2 and not are_fields


def _lies_within(column: ColumnStatistics, other: ColumnStatistics) -> bool:
    """Whether most of the column's texts are parts of the other's, row by row."""
    rows = np.flatnonzero(column.filled & other.filled)[:COMPARED_ROWS]
    if not len(rows) or column.words >= other.words:
        return False
    parts = column.cells.values.take(column.cells.index[rows]).to_pylist()
    wholes = other.cells.values.take(other.cells.index[rows]).to_pylist()
    return 2 * sum(part.casefold() in whole.casefold() for part, whole in zip(parts, wholes, strict=True)) > len(rows)


def _has(columns: Sequence[ColumnStatistics]) -> str:
    return f" The columns are {quoted(column.name for column in columns)}."


def side_columns(table: Table, trained: Sequence[str], side: int) -> list[str]:
    """Choose the texts of a table that is read for only one side of a search.

    Args:
        table: A table of queries, or one of answers.
        trained: The specs that training read.
        side: 0 for queries, and 1 for answers.

    Returns:
        The specs of its texts. There are several where training read several wordings.
    """
    known = _present(table, trained[side])
    if known and in_header(table, known):
        return known
    if side and {"_id", "title", "text"}.issubset(table.columns):  # BEIR's corpus, read as its judgements read it
        return ["title+text"]
    likely = likely_texts(table)
    # A list is no likely text, but it may hold all of a search's answers.
    worded = [column for column in _flat_statistics(table) if column.could_be_text and not column.named_as_id]
    named = [column.name for column in worded if _is((QUERY, ANSWER)[side], column) and not _is(NEGATIVE, column)]
    names = [name for name in named if name in likely] or named or likely
    if len(names) == 1:
        return names
    raise TercetError(
        f"{table.name} lacks the column {trained[side]!r} that the model was trained on,"
        " and it is not clear which to use."
        f" Name it with --text, or rename it. The columns are {quoted(dict.fromkeys([*table.columns, *named]))}."
    )
