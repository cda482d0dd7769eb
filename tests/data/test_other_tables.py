"""Reading a new table for a trained task."""

import pytest
from reading import find_texts, labelled_rows

from tercet.data.task_types import Multiclass, Multilabel, Regression
from tercet.errors import TercetError
from tercet.recipe.settings import ReadSettings, TaskSettings
from tercet.schema.columns import has_columns, text_columns
from tercet.tables import read_table

KIND = Multiclass(["mid", "neg", "pos"])


def evaluated(rows, task_type=KIND, trained="y", **options):
    return labelled_rows(rows, text=["text"], label=trained, task_type=task_type, options=TaskSettings(**options))


def test_labels_are_matched_by_name():
    rows, notes, warnings = evaluated([{"text": "so good", "y": " POS"}, {"text": "so bad", "y": "neg"}])
    assert (rows.targets.tolist(), warnings) == ([2, 1], [])


def test_an_unknown_label_is_named_with_its_row():
    with pytest.raises(TercetError, match="line 2: 'y' holds 'great'"):
        evaluated([{"text": "so good", "y": "pos"}, {"text": "wow", "y": "great"}])


def test_renamed_columns_are_taken_and_that_is_said():
    table = [{"n": 7, "verdict": "pos", "site": "web", "review": "I liked it a lot"}]
    rows, notes, _ = evaluated(table)
    assert (rows.inputs.text.to_pylist(), rows.targets.tolist()) == (["I liked it a lot"], [2])
    assert "'review' in place of 'text'" in notes[-2] and "'verdict' in place of 'y'" in notes[-1]


def test_two_fitting_columns_ask_for_label():
    table = [{"text": "so good", "a": "pos", "b": "neg"}]
    with pytest.raises(TercetError, match="'a' and 'b'.*--label"):
        evaluated(table)
    assert evaluated(table, label="b")[0].targets.tolist() == [1]


def test_a_row_counter_is_not_taken_for_a_missing_score():
    with pytest.raises(TercetError, match="no other column fits"):
        evaluated([{"n": n, "text": f"text number {n}"} for n in range(9)], Regression())


def test_joined_labels_stand_in_for_flag_columns():
    rows, _, _ = evaluated(
        [{"text": "one text", "tags": "b|a"}, {"text": "two", "tags": "c"}], Multilabel(list("abc")), "a+b+c"
    )
    assert rows.targets.tolist() == [[1, 1, 0], [0, 0, 1]]


def test_specs_are_names_positions_and_joins_and_a_name_wins():
    table = read_table([{"a": "x", "b": "y", "a+b": "z", "1": "w", "c++": ""}])
    found = text_columns(table, ["a+b", "1", "2", "b+a", "c+++a"])
    assert [column[0].as_py() for column in found] == ["z", "w", "y", "y\nx", "x"]
    assert has_columns(table, ["b+a"]) and not has_columns(table, ["2"])
    with pytest.raises(TercetError, match="no column 'd'"):
        text_columns(table, ["a+d"])


@pytest.mark.parametrize(
    ("row", "trained", "expected"),
    [
        ({"id": "A17", "message": "hi", "sent": "2024-01-02"}, ["text"], ["message"]),
        ({"message": "12345"}, ["text"], ["message"]),
        ({"Text": "hi", "other": "a much longer sentence"}, ["text"], ["Text"]),
        ({"id": 1, "内容": "很好"}, ["subject+body"], ["内容"]),
        (
            {"hypothesis": "A dog runs.", "context": "A dog runs fast."},
            ["premise", "hypothesis"],
            ["context", "hypothesis"],
        ),
    ],
)
def test_the_only_candidate_is_the_text_even_in_one_row(row, trained, expected):
    assert find_texts(read_table([row]), trained, [])[0] == expected


def test_two_candidates_ask_for_text():
    table = read_table([{"a": "one fine sentence", "b": "another fine sentence"}])
    with pytest.raises(TercetError, match="--text once"):
        find_texts(table, ["text"], [])
    assert find_texts(table, ["text"], ["2"]) == (["b"], [])


@pytest.mark.parametrize(("header", "head"), [(False, ""), (True, ",review\n")])
def test_a_position_from_a_headerless_table_is_not_trusted_blindly(tmp_path, header, head):
    (tmp_path / "new.csv").write_text(head + "0,The soup was cold\n1,A lovely quiet room\n2,Never again for me\n")
    table = read_table(tmp_path / "new.csv", ReadSettings(header=header))
    assert find_texts(table, ["column 1"], [])[0] == [table.columns[1]]
