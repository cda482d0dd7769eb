import json

import numpy as np
import pyarrow as pa
import pytest

from tercet.data.task_types import type_of_column
from tercet.errors import TercetError
from tercet.schema.cells import Cells, numbers
from tercet.schema.labels import MAX_CLASSES


def cells(values):
    return Cells.of(pa.chunked_array([[str(value) for value in values]], pa.large_string()))


def parsed(values, asked=None):
    task_type = type_of_column(cells(values), asked, None, "y")
    targets = task_type.encode(cells(values))
    shown = iter(task_type.present(targets.values[targets.labelled]))
    return task_type, [next(shown) if labelled else None for labelled in targets.labelled]


@pytest.mark.parametrize(
    ("values", "asked", "task_type"),
    [
        (["3.2", "1.0", "4"], None, "regression"),
        (list(range(101)) * 3, None, "regression"),
        ([3, 97, 45, 61, 20, 88], None, "regression"),
        ([1, 2, 3, 4, 5], None, "classification"),
        ([-1, 1, 1], None, "classification"),
        (list(range(20)) * 2, None, "classification"),
        ([1, 2, 3, 4, 5], "regression", "regression"),
        (list(range(77)) * 2, "classification", "classification"),
        (["0", "1", "unsure"], None, "classification"),
        (["Yes, often", "Yes, rarely", "No"], None, "classification"),
        (["a|b", "a", "c"], "classification", "classification"),
        (["a;b", "a", "b"], None, "multilabel"),
        (["1,2,3", "1", "2,3"], None, "multilabel"),
        (["0,4", "1,2", "2,4", "4", "2"], None, "multilabel"),
        (["0,5", "1,5", "2,5", "3", "4,5", "5"], None, "regression"),
        (['["a"]', '["b"]'], None, "classification"),
    ],
)
def test_the_kind_comes_from_the_values_unless_asked_for(values, asked, task_type):
    assert parsed(values, asked)[0].name == task_type


def test_spellings_are_one_class_under_the_commonest():
    task_type, shown = parsed(["Spam", " spam ", "spam", "SPAM", "ham", ""])
    assert task_type.labels == ["ham", "spam"]
    assert shown == ["spam"] * 4 + ["ham", None]


def test_numbered_classes_are_merged_and_in_numeric_order():
    assert parsed(["10", "1.0", "1", "1", "2", "2,0", "2", "10"])[0].labels == ["1", "2", "10"]


def test_labels_stay_as_typed():
    values = ["null", "NA", "None", "nan", "007", "7"]
    assert parsed(values)[1] == values
    assert parsed(["007", "008", "7"])[1] == ["007", "008", "7"]


def test_what_is_no_number_among_scores_has_no_label():
    assert parsed(["0.5", "NaN", "inf", "", "1e99", "-2.25", "#N/A"], "regression")[1] == [
        0.5, None, None, None, None, -2.25, None,
    ]  # fmt: skip
    assert parsed(["0.5", "NaN", "-inf", "1.5"])[1] == [0.5, None, None, 1.5]
    assert parsed(["0", "1", "NaN", "1"])[1] == ["0", "1", None, "1"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["3,5", "4", "-0,25"], [3.5, 4, -0.25]),
        (["3,125", "4"], [3.125, 4]),
        (["1,250", "987"], [1250, 987]),
        (["1,250.5", "3.5"], [1250.5, 3.5]),
        (["1.250,5", "3,5"], [1250.5, 3.5]),
        (["1.250", "987,5", "2.300,5"], [1250, 987.5, 2300.5]),
        (["45%", "−3", "$2.50", "1e-3", ".5", "+2"], [45, -3, 2.5, 0.001, 0.5, 2]),
    ],
)
def test_numbers_as_people_write_them(values, expected):
    assert numbers(pa.array(values, pa.large_string())).tolist() == expected


@pytest.mark.parametrize("write", ["|".join, "; ".join, ",".join, json.dumps, repr, lambda row: str(np.array(row))])
def test_every_way_of_listing_labels_gives_the_same_targets(write):
    rows = [["fear", "joy"], ["joy"], ["anger", "fear", "mild surprise"], ["anger"], ["mild surprise"]]
    assert parsed([write(row) for row in rows])[1] == rows


def test_an_empty_list_is_a_row_without_labels_but_a_blank_is_skipped():
    assert parsed(["[1, 2]", "[]", "", "[2]"])[1] == [[1, 2], [], None, [2]]


def test_too_many_classes_are_refused():
    with pytest.raises(TercetError, match="limit is 10,000"):
        parsed([f"c{index}" for index in range(MAX_CLASSES + 1)])


def test_full_width_characters_read_as_plain_ones():
    task_type, labels = parsed(["OK", "OK", "ＯＫ", "NG"])
    assert (task_type.labels, labels) == (["NG", "OK"], ["OK", "OK", "OK", "NG"])
    read = numbers(pa.array(["３．５", "－１2", "４５％", "2.5", "10²", "Ａ"], pa.large_string()))
    np.testing.assert_array_equal(read, [3.5, -12, 45, 2.5, np.nan, np.nan])
