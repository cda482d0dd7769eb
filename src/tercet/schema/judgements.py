"""The column that says how well each answer suits its query: 0 or 1, a grade, or a word."""

import re

import numpy as np
import pyarrow as pa

from tercet.errors import TercetError
from tercet.schema.cells import Cells, label_key, matches
from tercet.schema.column_statistics import FLAGS, OBJECT
from tercet.schema.columns import UNFOLDED_ROWS, all_names
from tercet.schema.names import is_own
from tercet.schema.nested import unfolded
from tercet.schema.search_columns import own_name
from tercet.schema.spreading import Spread, alternatives, one_for_each
from tercet.tables import Table
from tercet.wording import quoted

NO_JUDGEMENTS = "none"  # as a search's label
ALL_MATCH = f"If every pair matches, give --label {NO_JUDGEMENTS}."
QREL = "qrel"  # as the layouts with ids name their grades, which are judgements even where none is 0
# Names that can mean nothing else.
JUDGES = re.compile(r"(?i)relevan|duplicate|paraphrase|match|judge?ment|grade|selected|(?<!in)correct|same|^q?rel$")
DENIES = re.compile(r"(?i)impossible|unanswerable|irrelevant")  # where true means no match
# Names that a topic, or a model's score, may have as well.
MAY_JUDGE = re.compile(r"(?i)label|score|quality|similar|rating")
OF_ONE_SIDE = re.compile(r"(?i)(^|[\W_])(pos|neg|positive|negative)[\W_].*scores?$")  # as `pos_scores`
NO_MATCH = r"(?i)^(ir|not?[ _-]?|non[ _-]?|un)(relevant|related|match(ing)?|duplicate|similar)$|^(wrong|incorrect)$"
ENTAILMENT = "entailment"  # of the classes of inference, the only one that is a match
HIGHEST_GRADE = 4  # of the scales in use. A column that goes higher is not taken for judgements unasked.
MOST_SORTS = HIGHEST_GRADE + 2  # the values of such a scale, and a blank


def named_grades(table: Table, pairs: Spread, answer: str, spec: str) -> np.ndarray:
    """Read the judgements in a column that the user named, or that training read.

    Args:
        table: A whole table.
        pairs: Its pairs.
        answer: The spec of their answers.
        spec: The column.

    Returns:
        Each pair's grade, which is above 0 for a match, or NaN if it has none.
    """
    grades = _grades(spec, one_for_each(table, pairs, answer, spec), table.options.decimal)
    if grades is None:
        raise TercetError(
            f"{spec!r} of {table.name} does not say which pairs match. A search's label holds true or false, or grades"
            f" of which 0 is no match. {ALL_MATCH}"
        )
    return grades


def found_grades(
    table: Table, pairs: Spread, texts: list[str], warnings: list[str] | None
) -> tuple[str | None, np.ndarray]:
    """Look for judgements. Where some pairs may not match, learning them all as answers would be silently wrong.

    Args:
        table: A whole table.
        pairs: Its pairs.
        texts: The specs of the query, the answer and any negatives.
        warnings: Where to mention a column that may hold judgements. With None, such a column is an error.

    Returns:
        The column, or None if every pair is taken for a match, and each pair's grade.
    """
    queries = np.asarray(pairs.queries.dictionary_encode().indices)
    plain = {}
    doubtful = []
    for name in _candidates(table, texts):
        try:
            grades = _grades(name, one_for_each(table, pairs, texts[1], name), table.options.decimal)
        except TercetError:  # it describes something other than the pairs
            continue
        if grades is None or (name != QREL and grades[0] > 0 and (grades == grades[0]).all()):
            continue
        if _are_plain(own_name(name), grades, queries):
            plain[name] = grades
        else:
            doubtful.append(name)
    if len(plain) == 1:
        return plain.popitem()
    if plain:
        raise TercetError(
            f"Each of {quoted(plain)} may say which pairs of {table.name} match. Choose with --label COL."
        )
    if doubtful := doubtful or _sorting_answers(table, pairs, texts, queries):
        said = (
            f"Retrieval takes every row of {table.name} for a match, and {doubtful[0]!r} may say that some are not."
            f" If it holds flags, or grades that are above 0 for a match, give --label {doubtful[0]!r}. {ALL_MATCH}"
        )
        if warnings is None:
            raise TercetError(said)
        warnings.append(said)
    return None, np.ones(len(pairs.rows))


def _sorting_answers(table: Table, pairs: Spread, texts: list[str], queries: np.ndarray) -> list[str]:
    """The columns that put most queries' answers into a few sorts, as judgements do under any name and in any words."""
    if (np.bincount(queries)[queries] > 1).mean() <= 0.5:
        return []
    found = []
    for name in _other_columns(table, texts):
        try:
            coded = one_for_each(table, pairs, texts[1], name).dictionary_encode()
        except TercetError:
            continue
        count = len(coded.dictionary)
        if 1 < count <= MOST_SORTS:
            sorts = np.unique(queries.astype(np.int64) * count + np.asarray(coded.indices))
            if (np.bincount(sorts // count)[queries] > 1).mean() > 0.5:
                found.append(name)
    return found


def _candidates(table: Table, texts: list[str]) -> list[str]:
    """The columns and paths that are named as judgements."""
    names = _other_columns(table, texts)
    return [name for name in names if any(role.search(own_name(name)) for role in (JUDGES, DENIES, MAY_JUDGE))]


def _other_columns(table: Table, texts: list[str]) -> list[str]:
    """The columns and paths that hold no texts, less the scores that a model gave to either side's list."""
    names = list(table.columns)
    for name in table.columns:
        if matches(table.column(name)[:UNFOLDED_ROWS], OBJECT).any():
            names += [name + path for path in unfolded(table.column(name)[:UNFOLDED_ROWS])]
    used = all_names(table, [one for spec in texts for one in alternatives(table, spec)])
    return [name for name in names if name not in used and not OF_ONE_SIDE.search(name) and not is_own(name)]


def _grades(name: str, column: pa.Array, decimal: str | None) -> np.ndarray | None:
    """From numbers, flags, or words of which one says that there is no match. None for any other cells."""
    cells = Cells.as_written(pa.chunked_array([column]), decimal)
    keys = [label_key(value) for value in cells.values.to_pylist()]
    filled = np.array([bool(key) for key in keys])
    if not filled.any():
        return None
    if all(key in FLAGS for key in keys if key):
        grades = np.array([FLAGS.get(key, np.nan) for key in keys], float)
    elif ENTAILMENT in keys:
        grades = np.where(filled, np.array(keys) == ENTAILMENT, np.nan)
    elif (no_match := matches(cells.values, NO_MATCH)).any():
        grades = np.where(filled, ~no_match, np.nan)
    elif np.isfinite(cells.numbers[cells.index]).sum() > filled[cells.index].sum() / 2:
        grades = np.where(np.isfinite(cells.numbers), cells.numbers, np.nan)
    else:
        return None
    if DENIES.search(name):
        grades = 1 - np.nan_to_num(grades)
    return grades[cells.index]


def _are_plain(name: str, grades: np.ndarray, queries: np.ndarray) -> bool:
    """Whether it is a short scale with a 0, and either its name says so or the same queries have both sorts of pair."""
    if name == QREL:
        return True
    stated = grades[~np.isnan(grades)]
    if (stated % 1).any() or stated.max() > HIGHEST_GRADE or not (stated == 0).any():
        return False
    if JUDGES.search(name) or DENIES.search(name):
        return True
    return bool(np.isin(queries[grades <= 0], queries[grades > 0]).mean() > 0.5)
