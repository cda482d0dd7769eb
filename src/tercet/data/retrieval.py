"""Tables of queries and the texts that answer them: their columns, their rows and their dev split."""

import re
from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from tercet.data import split
from tercet.data.identity import fingerprints, first_copies
from tercet.data.labelled import Remarks, read_tables, row_groups
from tercet.data.task import Rows, Source, TaskData
from tercet.data.task_types import Retrieval
from tercet.errors import TercetError
from tercet.recipe.settings import TaskSettings
from tercet.schema.column_statistics import ColumnStatistics, column_statistics
from tercet.schema.columns import all_names, has_columns, in_header, likely_texts, resolve, text_columns
from tercet.schema.infer import text_candidates
from tercet.tables import Table
from tercet.tables.table import is_blank
from tercet.wording import counted, on_lines, quoted

# Names that say what a column is. Without them, the order of the columns does.
QUERY = re.compile(r"(?i)query|question|anchor")
ANSWER = re.compile(r"(?i)answer|positive|^pos$|passage|document|context|response")
NEGATIVE = re.compile(r"(?i)negative|(^|[\W_])neg([\W_\d]|$)|wrong|incorrect|distractor")
VERDICT = re.compile(r"(?i)label|duplicate|relevan|match|paraphrase|similar|score|quality|same")
LEAST_ANSWERS = 20  # among fewer, almost any ranking looks good
NAME_THEM = "Give --text for the query, again for its answer, and again for each column of negatives."


def retrieval_task(number: int, name: str | None, settings: TaskSettings, seed: int, remarks: Remarks) -> TaskData:
    given = {"label": settings.label or None, "balance": settings.balance or None}
    given |= {"classes": settings.classes, "unlabelled": settings.unlabelled}
    for key in (key for key, value in given.items() if value is not None):
        raise TercetError(
            f"Retrieval learns from matching pairs alone, and takes no {key!r}. Leave it out, or, in a recipe,"
            " set retrieval only in the table of the task that it is for."
        )
    tables = read_tables(settings.train, settings, settings.text, remarks)
    text = choose_texts(tables[0], [], settings.text, remarks)
    sources: list[Source] = []

    def read(role: str, tables: list[Table], given: list[str]) -> Rows:
        first = len(sources)
        sources.extend(Source.of(role, table) for table in tables)
        return read_pairs(tables, text, given, remarks, first)

    train = read("train", tables, settings.text)
    skipped, held_out = sum(map(len, tables)) - len(train), settings.dev is None and not settings.auxiliary
    if settings.dev is not None:
        dev = read("dev", read_tables(settings.dev, settings, text, remarks), [])
    else:
        in_dev = _hold_out(train, tables, settings, seed, remarks) if held_out else np.zeros(len(train), bool)
        train, dev = train.take(np.flatnonzero(~in_dev)), train.take(np.flatnonzero(in_dev))
    trained = _capped(train, settings.max_rows, seed, "training", remarks)
    scored, unused = _capped(dev, settings.max_dev_rows, seed, "dev", remarks), len(train) - len(trained)
    if seen := np.isin(scored.fingerprints, trained.fingerprints).sum():
        rows = counted(len(scored), "dev row")
        remarks.warnings.append(f"Training also has {seen:,} of the {rows}, which flatters the dev score.")
    for extra in settings.extra:
        more = read("extra", read_tables(extra.train, extra, extra.text or text, remarks), extra.text)
        more = more.take(np.flatnonzero(~np.isin(more.targets, dev.targets)))
        more = _capped(more, extra.max_rows, seed, "extra", remarks)
        remarks.notes.append(f"Added {counted(len(more), 'training row')} whose queries dev lacks.")
        trained += more

    if not settings.auxiliary and len(np.unique(fingerprints(scored.texts[1:]))) < 2:
        remarks.refuse("Scoring a search needs dev rows with two answers or more. Add rows, or give them with --dev.")
    if len(np.unique(trained.targets)) < 2:
        remarks.refuse(f"Training needs two different queries or more, and {tables[0].name} leaves fewer. Add rows.")
    return TaskData(
        name=name or Retrieval.name,
        settings=settings.model_copy(update={"text": text, "label": [text[1]]}),
        type=Retrieval(),
        train=trained,
        dev=scored,
        sources=sources,
        split=held_out,
        table=number,
        skipped=skipped,
        unused=unused,
        notes=list(dict.fromkeys(remarks.notes)),
        warnings=list(dict.fromkeys(remarks.warnings)),
    )


def read_pairs(tables: list[Table], trained: list[str], given: list[str], remarks: Remarks, first: int = 0) -> Rows:
    """The distinct pairs of some tables. `first` is the first table's index among the sources."""
    parts = []
    for number, table in enumerate(tables, first):
        specs = choose_texts(table, trained, given, remarks)
        query, answer, *negatives = text_columns(table, specs)
        whole = ~is_blank(query) & ~is_blank(answer)
        if not whole.any():
            raise TercetError(f"No row of {table.name} has text in both of {quoted(specs[:2])}. {NAME_THEM}")
        if len(lines := table.lines[~whole]):
            where = f"{table.name}, {on_lines(lines)}"
            remarks.warnings.append(f"Skipped {counted(len(lines), 'row')} with no query or no answer: {where}.")
        places = table.lines, np.full(len(table), number, np.int16)
        rows = Rows([query, answer], fingerprints([query]).view(np.int64), *places, negatives)
        parts.append(rows.take(np.flatnonzero(whole)))
    rows = reduce(add, parts)
    once = first_copies(fingerprints(rows.texts, ordered=True))
    if repeats := len(rows) - len(once):
        remarks.notes.append(f"{tables[0].name}: left out {counted(repeats, 'repeated pair')}.")
    return rows.take(once)


def choose_texts(table: Table, trained: list[str], given: list[str], remarks: Remarks) -> list[str]:
    """The columns of the query, the answer and any negatives: those given, those of training, or its own."""
    if len(given) == 1:
        raise TercetError(f"Retrieval reads two texts or more. {NAME_THEM}")
    known = [resolve(table, spec) for spec in trained if has_columns(table, [spec])]
    if not given and trained and has_columns(table, trained[:2]) and (in_header(table, known) or not table.headers):
        specs = known
    else:
        specs = [resolve(table, spec) for spec in given] or _inferred(table)
        if trained and not given:
            remarks.notes.append(f"{table.name}: reading {quoted(specs)} in place of {quoted(trained)}.")
    _refuse_labelled_pairs(table, specs, bool(given or trained), remarks)
    return specs


def _inferred(table: Table) -> list[str]:
    columns = column_statistics(table)
    worded = [column for column in columns if column.holds in ("words", "lists") and not column.named_as_id]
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


def _refuse_labelled_pairs(table: Table, specs: list[str], named: bool, remarks: Remarks) -> None:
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
            remarks.warnings.append(said)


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


def _capped(rows: Rows, most: int | None, seed: int, what: str, remarks: Remarks) -> Rows:
    if most is None or len(rows) <= most:
        return rows
    remarks.notes.append(f"Using a seeded {most:,} of the {len(rows):,} {what} rows.")
    return rows.take(np.flatnonzero(split.cap([np.zeros(len(rows), np.int32)], most, seed)))


def _hold_out(rows: Rows, tables: list[Table], settings: TaskSettings, seed: int, remarks: Remarks) -> np.ndarray:
    """Whole queries, and whole answers too unless that leaves too few rows or too few answers to choose among."""
    share, level = settings.dev_fraction or split.default_dev_share(len(rows)), np.zeros(len(rows), np.int32)
    prints = [rows.targets, fingerprints(rows.texts[1:]).view(np.int64)]
    queries, answers = np.unique(prints, return_inverse=True)[1].reshape(2, -1)
    groups = row_groups(tables, settings.group, rows.sources, rows.lines) if settings.group else None
    by_query = split.units(queries, groups)
    # A text may be the query of one row and the answer of another, as among duplicates.
    by_text = split.units(np.tile(by_query, 2), np.concatenate([queries, answers]))[: len(rows)]
    strict, loose = (split.hold_out(unit, [level], [level], share, seed) for unit in (by_text, by_query))
    least = min(LEAST_ANSWERS, len(np.unique(answers[loose])))
    if strict.sum() >= loose.sum() / 2 and len(np.unique(answers[strict])) >= 0.75 * least:
        return strict
    remarks.notes.append("Many queries share an answer, so dev has new queries for answers that training has too.")
    return loose
