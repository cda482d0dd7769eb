"""What could be read in two ways is asked about or said aloud, and the option that is named settles it."""

import pytest
from reading import labelled_rows

from tercet.data.input_spec import ONE_TEXT
from tercet.data.load import load_tasks
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import TaskSettings


def rows(labels, name="label", **others):
    labels = list(labels) * 4
    texts = [f"This is the text of letter {n}." for n in range(len(labels))]
    return {"text": texts, name: labels} | {key: list(values) * 4 for key, values in others.items()}


def task(table, **keys):
    return load_tasks(Recipe(train=table, **keys))[0]


@pytest.mark.parametrize(
    ("labels", "name", "task_type", "size"),
    [
        (range(22), "y", "classification", 22),
        (range(101), "intent", "classification", 101),
        (range(40_000, 40_300, 10), "label", "classification", 30),
        (["250.0", "250.00", "401.9"], "code", "classification", 3),
        (["1,0", "0,1", "2,0", "0", "1", "2"], "y", "multilabel", 3),
    ],
)
def test_numbers_that_may_be_names_are_asked_about(labels, name, task_type, size):
    with pytest.raises(TercetError, match=f"--label '{name}:{task_type}'.*--label '{name}:regression'"):
        task(rows(labels, name))
    assert task(rows(labels, name), label=f"{name}:{task_type}").type.size == size


@pytest.mark.parametrize(("labels", "name"), [(range(101), "y"), (range(40), "score"), (range(18, 70), "y")])
def test_plain_scores_are_not(labels, name):
    assert task(rows(labels, name)).type.name == "regression"


def test_the_kind_decides_how_a_cell_is_read():
    found = task(rows(["1,0", "1", "2,0,1"]))
    assert found.class_rows == {"0": 8, "1": 12, "2": 4}
    assert task(rows(["250.0|4", "250.00", "4"])).class_rows == {"4": 8, "250.0": 4, "250.00": 4}


def test_a_comma_that_may_part_thousands_is_asked_about():
    table = rows(["50,776", "4,041", "34,988"])
    with pytest.raises(TercetError, match="'50,776'.*--decimal"):
        task(table, label="label:regression")
    assert [task(table, label="label:regression", decimal=mark).type.high for mark in ".,"] == pytest.approx(
        [50_776, 50.776]
    )


def test_flags_in_a_map_may_be_text_or_missing():
    found = task(rows([{"a": "1", "b": 0}, {"a": None, "b": True}, {"a": None, "b": 0}]))
    assert (found.type.name, found.class_rows, found.skipped) == ("classification", {"a": 4, "b": 4}, 4)


def test_every_merge_is_named():
    assert "'late' and 'late.'" in task(rows(["fee", "late", "late."])).warnings[0]
    assert "'IT' and 'it'; 'US' and 'us'" in task(rows(["US", "us", "IT", "it"])).warnings[0]


@pytest.mark.parametrize(
    "labels", [[0, 1, 2, -1], *(["yes", "no", mark] for mark in ("-", "?", "#N/A", "<NA>", r"\N"))]
)
def test_a_mark_for_no_label_is_skipped_unless_the_kind_is_given(labels):
    found, mark = task(rows(labels)), str(labels[-1])
    assert (found.type.size, found.skipped) == (len(labels) - 1, 4) and "label:classification" in found.warnings[-1]
    scored = labelled_rows(rows(labels), text=["text"], label="label", task_type=found.type, options=TaskSettings())[0]
    assert len(scored) == found.usable
    kept = task(rows(labels), label="label:classification")
    assert mark in kept.type.labels and f"--no-label={mark}" in kept.warnings[-1]


@pytest.mark.parametrize("labels", [[-1, 0, 1], [-1, 0.5, 3.5, 4]])
def test_a_minus_one_that_may_be_meant_is_learnt_aloud(labels):
    assert "--no-label=-1" in task(rows(labels)).warnings[-1]
    assert (task(rows(labels)).skipped, task(rows(labels), no_label="-1").skipped) == (0, 4)


@pytest.mark.parametrize("labels", [[-1, 1], [-2, -1, 0, 1, 2], ["+", "-", "0"]])
def test_the_end_of_a_scale_is_no_mark(labels):
    assert (task(rows(labels)).type.size, task(rows(labels)).warnings) == (len(labels), [])


@pytest.mark.parametrize(
    "labels",
    [
        ["very good", "good", "very bad", "bad"],
        ["toxic", "severe_toxic", "non_toxic"],
        ["FOOD#PRICE", "FOOD#TASTE", "WINE#PRICE", "WINE#TASTE"],
        ["C#", "C", "C++"],
    ],
)
def test_a_name_of_several_words_is_one_class(labels):
    assert task(rows(labels)).type.labels == sorted(labels)


def test_a_finer_column_does_not_hide_a_flag():
    reasons = ["", "rude", "spam", "", "ads"]
    found = task(rows([0, 1, 1, 0, 1], reason=reasons))
    assert found.name == "label" and "'reason'" in found.notes[-1]
    with pytest.raises(TercetError, match="'removed' .*'reason'"):
        task(rows([0, 1, 1, 0, 1], "removed", reason=reasons))


def test_a_column_named_like_a_label_is_named_if_it_is_passed_over():
    assert "'label'" in task(rows(["a", "b"], "verdict", label=["", ""])).notes[-1]


def test_a_few_labels_among_many_rows_are_found():
    labels = [""] * 20_000
    labels[100:140] = ["fee", "late"] * 20
    found = task({"text": [f"This is the text of letter {n}." for n in range(20_000)], "answer": labels})
    assert (found.class_rows, found.skipped) == ({"fee": 20, "late": 20}, 19_960)


def test_probabilities_are_not_the_names_of_labels():
    with pytest.raises(TercetError, match="lists of probabilities"):
        task(rows([[0.8, 0.2], [0.3, 0.7]]))


@pytest.mark.parametrize(("header", "labels"), [("grade,note", "012"), ("label,text", "abc")])
def test_a_header_sorted_into_the_rows_is_no_class(tmp_path, header, labels):
    lines = [f"{labels[n % 3]},This is the text of letter {n}." for n in range(30)]
    (path := tmp_path / "sorted.csv").write_text("\n".join([*lines[:2], header, *lines[2:]]))
    assert task(str(path)).class_rows == dict.fromkeys(labels, 10)


def test_half_an_emoji_is_replaced_before_it_reaches_the_tokenizer():
    assert ONE_TEXT.parse(["so good \ud83d"]).rows() == [["so good \ufffd"]]


def test_a_run_remembers_what_stands_for_no_label(fit):
    table = rows(["fee", "late", "unsure"])
    model = fit(table, no_label="unsure", epochs=1)
    assert model.evaluate(table).to_json()["tasks"]["label"]["rows"] == 8


@pytest.mark.parametrize("word", ["NA", "nan", "NULL"])
def test_a_word_that_may_stand_for_no_label_is_learnt_aloud(word):
    found = task(rows(["EU", "US", word]))
    assert word in found.type.labels and f"--no-label={word}" in found.warnings[-1]


@pytest.mark.parametrize(("label", "kind"), [(None, "classification"), ("stars:regression", "regression")])
def test_the_option_that_is_offered_for_a_map_of_raters_reads_it(label, kind):
    votes = [{"first": star, "second": star, "third": 1 + star % 5} for star in range(1, 6)]
    table = rows(votes, "stars")
    with pytest.raises(TercetError) as refusal:
        task(table, label=label)
    offered = str(refusal.value).rpartition("label")[2].strip(" ='.")
    assert task(table, label=offered).type.name == kind
