"""The layouts that Tercet parses itself give back what was written, and nothing breaks them."""

import csv
import io
import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tercet.data.task_types import type_of_column
from tercet.errors import TercetError
from tercet.recipe.settings import ReadSettings
from tercet.schema.cells import Cells
from tercet.schema.nested import follow, unfolded
from tercet.schema.votes import repeat_labels
from tercet.tables import read_table
from tercet.tables.layouts.fasttext import fasttext_rows
from tercet.tables.layouts.rasa import rasa_rows
from tercet.tables.layouts.trees import phrase_rows
from tercet.tables.table import TEXT

seeded = settings(max_examples=60, derandomize=True, deadline=None)
WORD = st.text("abcé語", min_size=1, max_size=5)
SENTENCE = st.lists(WORD, min_size=1, max_size=5).map(" ".join)
NOTES = [f"The ferry was late on day {n}." for n in range(30)]


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.txt", **options):
        (tmp_path / name).write_text(content, "utf-8")
        table = read_table(tmp_path / name, ReadSettings(**options))
        return table, [list(row) for row in zip(*(column.to_pylist() for column in table.cells), strict=True)]

    return read


@pytest.mark.parametrize("block", [200, 100_000])
def test_surplus_tab_separated_cells_are_further_columns_where_there_is_no_header(read, monkeypatch, block):
    monkeypatch.setattr("tercet.tables.delimited.BLOCK", block)
    written = [[f"{n / 7:.2f}", note, f'A "{n} tram left.'] for n, note in enumerate(NOTES)]
    for row in written[20:23]:
        row += ["diary", "post card"]
    content = "".join("\t".join(row) + "\n" for row in written)
    table, rows = read(content)
    assert rows == [(row + ["", ""])[:5] for row in written]
    assert len(table.warnings) == 1 and "lines 21, 22 and 23: there are over 3 cells" in table.warnings[0]
    with pytest.raises(TercetError, match="line 22: there are 5 cells for 3 columns"):
        read(f"score\tsentence1\tsentence2\n{content}")


def test_apostrophes_that_quote_only_the_cells_with_a_delimiter(read):
    written = [[["bus", "tram"][n % 2], note + ' It\'s "fine"; we walked.' * (n % 3)] for n, note in enumerate(NOTES)]
    content = io.StringIO()
    csv.writer(content, delimiter=";", quotechar="'").writerows(written)
    assert read(content.getvalue(), "table.csv")[1] == written


def test_a_fasttext_label_may_hold_a_comma_even_in_a_sorted_file(read):
    labels = ["Boats,_Ferries"] * 150 + ["trams"] * 5
    rows = read("".join(f"__label__{label} {NOTES[0]}\n" for label in labels))[1]
    assert rows == [[NOTES[0], json.dumps([label])] for label in labels]
    rows = read("".join(f"__label__{n % 2},Day{n} was wet\n" for n in range(30)))[1]
    assert rows[3] == ["__label__1", "Day3 was wet"]


def test_rasa_is_read_as_rasa_reads_it(read):
    content = (
        "nlu:\n- intent: ferry\n  examples: &boats |\n    -no space\n    - to [Hull](port)\n    no dash\n"
        "- intent: later\n- intent: ship\n  examples: *boats\n"
    )
    table, rows = read(content, "nlu.yml")
    assert rows == [[text, intent] for intent in ("ferry", "ship") for text in ("no space", "to Hull")]
    assert "line 6: left out" in table.warnings[0]


@seeded
@given(st.lists(st.tuples(SENTENCE, st.lists(st.sampled_from(["a", "b,_c", "d;e", "語"]), unique=True))))
def test_fasttext_lines_round_trip(rows):
    lines = [" ".join([*(f"__label__{label}" for label in labels), text]) for text, labels in rows]
    assert [(row["text"], row["label"] or []) for _, row in fasttext_rows(lines)] == rows


@seeded
@given(st.dictionaries(WORD, st.lists(SENTENCE), min_size=1), st.sampled_from(["-", "- "]))
def test_rasa_intents_round_trip(intents, dash):
    content = "nlu:\n"
    for intent, texts in intents.items():
        content += f"- intent: {intent}\n  examples: |\n" + "".join(f"    {dash}{text}\n" for text in texts)
    rows = [(row["intent"], row["examples"]) for row in rasa_rows(content, "nlu.yml", lambda *_: None)]
    assert rows == [(intent, text) for intent, texts in intents.items() for text in texts]


LABEL = st.sampled_from("012")


@seeded
@given(st.recursive(st.tuples(LABEL, WORD), lambda below: st.tuples(LABEL, st.lists(below, min_size=1, max_size=3))))
def test_a_tree_gives_each_nodes_words(tree):
    phrases = set()

    def written(node):
        label, below = node
        parts = [(below, below)] if isinstance(below, str) else list(map(written, below))
        phrase = " ".join(words for _, words in parts)
        phrases.add((phrase, label))
        return f"({label} {' '.join(text for text, _ in parts)})", phrase

    rows = phrase_rows([written(tree)[0]], "trees.txt")
    assert sorted((row["text"], row["label"]) for _, row in rows) == sorted(phrases)


KEYS = st.sampled_from(["a", "b", "role", "user", "result", "value", "from_name", "status", "choices"])
JSON = st.recursive(
    st.none() | st.integers(0, 2) | WORD, lambda below: st.lists(below, max_size=3) | st.dictionaries(KEYS, below)
)


@seeded
@given(st.lists(JSON, min_size=1, max_size=4))
def test_each_path_that_is_found_can_be_followed(values):
    cells = pa.chunked_array([list(map(json.dumps, values))], TEXT)
    for path, column in unfolded(cells).items():
        assert len(column) == len(values) and follow(cells, path).equals(column)


@seeded
@given(st.lists(st.lists(WORD, unique=True), min_size=1), st.sampled_from([json.dumps, repr, lambda x: repr(tuple(x))]))
def test_lists_of_labels_round_trip(lists, write):
    lists = [["a", "b"], *lists]
    cells = Cells.of(pa.chunked_array([list(map(write, lists))], TEXT))
    task_type = type_of_column(cells, None, None, "here")
    assert list(map(set, task_type.present(task_type.encode(cells).values))) == list(map(set, lists))
    assert not repeat_labels(cells, takes_one=False)
