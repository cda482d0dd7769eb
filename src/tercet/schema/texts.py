"""Choosing the text columns from what the columns hold, and whether two of them are one text or a pair."""

from collections.abc import Sequence

from tercet.errors import TercetError
from tercet.schema.column_statistics import FILE_NAME, ColumnStatistics
from tercet.schema.infer import determines, label_candidates
from tercet.schema.labels import FEW
from tercet.schema.names import is_body, is_heading, is_label, is_like_label, is_like_text, is_side_of_pair
from tercet.wording import quoted

SENTENCE_END = r"[.!?。！？।؟]\W*$"
QUESTION_END = r"[?？؟]\W*$"
LIST = r"""^\[\s*(["'].*["'](\]$|,)|\]$)"""
PERSON = r"^(\p{Lu}[\pL'’.-]*,? ){1,3}\p{Lu}[\pL'’-]*$"
PROSE_WORDS = 4  # the mean length from which values that seldom recur are surely somebody's own words
MOST_CATEGORIES = 300  # distinct values in the sample; queries and premises recur too, but are more


def text_candidates(
    columns: list[ColumnStatistics], labelled: bool = False, labels: Sequence[ColumnStatistics] = ()
) -> list[ColumnStatistics]:
    """The column that is most like a text and any that are its peers, in the table's order.

    With `labelled`, one of the columns is the label, so the only one with recurring values is not a text. `labels` are
    the label columns, where those are known.
    """
    wordy = [column for column in columns if column.could_be_text and column.share(LIST) < 0.9]
    wordy = [column for column in wordy if "[]" not in column.name.removeprefix(column.within) or not column.within]
    wordy = [column for column in wordy if not is_label(column.name)] or [c for c in wordy if c.variety > 0.5]
    # With nothing better beside it, a wordy category may be a text that was made from a few templates.
    has_prose = any(map(_is_prose, wordy))
    wordy = [c for c in wordy if not (_is_category(c, labels) and (has_prose or c.words < 2 or is_like_label(c.name)))]
    if not wordy:
        return []

    # A column that is seldom filled holds remarks, unless no other holds a text.
    most_rows = max(column.filled.sum() for column in wordy)
    dense = [column for column in wordy if column.filled.sum() > 0.25 * most_rows]
    has_text = any(column.words >= PROSE_WORDS or is_like_text(column.name) for column in dense)
    main = max(dense if has_text else wordy, key=_likeness)
    peers = [column for column in dense if column.within == main.within and _peer(column, main)]
    texts = [column for column in wordy if column is main or (main in dense and column in peers)]
    if labelled and not label_candidates([column for column in columns if column not in texts], texts)[0]:
        return [column for column in texts if column is main or column.variety > 0.75 or len(column.values) > 2 * FEW]
    return texts


def _is_prose(column: ColumnStatistics) -> bool:
    is_long = column.words >= PROSE_WORDS or is_like_text(column.name)
    return is_long and column.variety > 0.5 and len(column.values) >= FEW / 2 and column.holds == "words"


def _is_category(column: ColumnStatistics, labels: Sequence[ColumnStatistics]) -> bool:
    """Whether the values were picked from a list, however wordy they are. A query or a premise recurs, but is not."""
    few = len(column.values) <= 2 * FEW
    if column.variety > 0.5 or is_like_text(column.name) or (is_heading(column.name) and not few):
        return False
    if column.share(QUESTION_END) > 0.5:
        return False
    sentences = column.share(SENTENCE_END) > 0.5
    if few:
        return not (sentences and column.variety > 0.15)
    if not sentences and any(determines(column, label, where=column.filled) for label in labels):
        return True
    return not sentences and column.variety < 0.25 and len(column.values) <= MOST_CATEGORIES


def _likeness(column: ColumnStatistics) -> float:
    """How like a text a column is: long, varied, and neither people's names nor joined labels."""
    weight = 1.0
    if column.holds == "lists":
        weight = 0.1
    elif _people(column):
        weight = 0.2
    if column.within:  # Beside a text at the top of a JSON row, what lies deeper only describes it.
        weight *= 0.1
    return column.words * column.variety * float(column.filled.mean()) * weight


def _people(column: ColumnStatistics) -> bool:
    return column.share(PERSON) > 0.9


def _peer(column: ColumnStatistics, main: ColumnStatistics) -> bool:
    alike = column.words >= 0.6 * main.words
    if is_heading(column.name) and column.variety > 0.5:
        return True
    if column.holds == "lists" or (_people(column) and not _people(main)):
        return False
    if column.variety > 0.5:
        return column.words >= 2.5 or (alike and column.variety >= 0.9 * main.variety)
    sentences = column.words >= 2.5 and column.share(SENTENCE_END) > 0.5
    return sentences or column.words >= 6 or (alike and column.words >= 3 and column.variety >= 0.5 * main.variety)


def as_fields(texts: list[ColumnStatistics]) -> str | None:
    """The spec that joins two text columns, if they are a heading and its body. None if they are a pair, or not two."""
    if len(texts) != 2:
        return None
    short, long = sorted(texts, key=lambda column: (not is_heading(column.name), column.words))
    joined = f"{short.name}+{long.name}"
    if is_heading(short.name):
        is_its_body = is_body(long.name) or (long.words > short.words and not is_side_of_pair(long.name))
        return joined if is_its_body and not is_heading(long.name) else None
    if is_side_of_pair(short.name) or is_side_of_pair(long.name) or long.words < 2 * short.words:
        return None
    # As a pair, the rows that lack one of the two would be lost.
    has_gaps = (short.filled != long.filled).any()
    reads_as_heading = long.words >= 3 * short.words and short.variety > 0.75 and short.share(SENTENCE_END) < 0.5
    return joined if has_gaps or reads_as_heading else None


def choose_texts(
    columns: list[ColumnStatistics], table: str, labels: Sequence[ColumnStatistics] | None
) -> tuple[list[str], list[str]]:
    """The specs of the texts to train on, and notes.

    `columns` are those of the table called `table`, less the `labels`. Those are None if they are yet to be chosen.
    """
    texts = text_candidates(columns, labels is None, labels or ())
    names = [column.name for column in texts]
    if not texts:
        if files := [column.name for column in columns if len(column.values) and column.share(FILE_NAME) > 0.9]:
            raise TercetError(
                f"{table} holds the names of files in {quoted(files)}, and no texts. Put each file's text in the table,"
                " or sort the files into a subfolder for each class and name their folder."
            )
        raise TercetError(
            f"No column of {table} looks like text. Name it with --text COL; the columns are"
            f" {quoted(column.name for column in columns)}."
        )
    if len(texts) > 2:
        raise TercetError(
            f"{table} has several text columns: {quoted(names)}. Choose with --text COL: once for single texts,"
            " twice for pairs, or --text A+B to join columns. If they are queries, their answers and wrong answers,"
            " give --retrieval."
        )
    if len(texts) == 1:
        return names, []
    if joined := as_fields(texts):
        return [joined], [f"{quoted(names)} are joined into one text. For a pair, give --text twice."]
    short, long = sorted(texts, key=lambda column: column.words)
    if long.words < 2 * short.words:
        return names, []
    return names, [f"{quoted(names)} are read as a pair. For one text, give --text '{short.name}+{long.name}'."]
