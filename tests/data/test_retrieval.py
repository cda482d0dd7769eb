import pytest
import searches
import tiny

from tercet.data.load import load_tasks
from tercet.errors import TercetError
from tercet.neighbours.ranker import Collection
from tercet.recipe.recipe import Recipe
from tercet.schema.search_columns import side_columns
from tercet.tables import read_table

FAQ = searches.faq(200)


def load(rows, **keys):
    return load_tasks(Recipe(train=rows, retrieval=True, **keys))[0]


def renamed(**names):
    return [{new: row[old] for new, old in names.items()} for row in FAQ]


def sides(task, *columns):
    return [
        {text.lower() for n in columns for text in rows.inputs.texts[n].to_pylist()} for rows in (task.train, task.dev)
    ]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ({"a": "question", "b": "answer", "c": "wrong"}, ["a", "b", "c"]),
        ({"negative": "wrong", "answer": "answer", "query": "question"}, ["query", "answer", "negative"]),
        ({"passage": "answer", "title": "question"}, ["title", "passage"]),
    ],
)
def test_names_and_then_order_say_what_the_columns_are(names, expected):
    assert load(renamed(**names)).settings.text == expected


def test_a_column_that_may_not_be_a_negative_is_asked_about():
    with pytest.raises(TercetError, match="not clear what 'answer_fr'"):
        load(renamed(question="question", answer="answer", answer_fr="wrong"))


@pytest.mark.parametrize("rows", [searches.pairs(), FAQ])
def test_texts_with_no_label_are_pointed_to_the_option(rows):
    with pytest.raises(TercetError, match="--retrieval"):
        load_tasks(Recipe(train=rows))


def test_no_text_is_on_both_sides_in_either_role():
    rows = searches.pairs(200)
    rows += [
        {"question": a["question"].upper(), "answer": b["question"]}
        for a, b in zip(rows[:40], rows[40:80], strict=True)
    ]
    task = load(rows + rows[:5])
    train, dev = sides(task, 0, 1)
    assert not train & dev and len(task.train) + len(task.dev) == 240 and 40 <= len(task.dev) <= 56


def test_with_few_answers_only_queries_are_kept_apart():
    task = load([{"question": row["question"], "answer": FAQ[n % 12]["answer"]} for n, row in enumerate(FAQ)])
    (train, dev), (_, answers) = sides(task, 0), sides(task, 1)
    assert not train & dev and len(answers) > 9 and "share an answer" in task.notes[-1]


def test_groups_extra_files_and_blanks(tmp_path):
    rows = [row | {"paper": n // 10} for n, row in enumerate(searches.pairs(200))]
    rows[3]["answer"] = ""
    task = load(tiny.write_csv(tmp_path / "a.csv", rows), group="paper", extra=[{"train": FAQ, "text": list(FAQ[0])}])
    papers = [set((part.lines[part.sources == 0] - 2) // 10) for part in (task.train, task.dev)]
    assert not papers[0] & papers[1] and "a.csv, line 5" in task.warnings[0]
    assert not set(task.train.targets) & set(task.dev.targets)
    assert [bool(text) for text in task.train.inputs.negatives[0].to_pylist()] == list(task.train.sources == 1)


def test_a_side_is_known_by_its_name_where_training_had_other_names():
    table = read_table(renamed(answer="answer", question="question"))
    assert [side_columns(table, ["text1", "text2"], side) for side in (0, 1)] == [["question"], ["answer"]]


def test_keys_that_would_do_nothing_are_refused():
    with pytest.raises(TercetError, match="takes no 'label_map'"):
        load(FAQ, extra=[{"train": FAQ, "label_map": {"a": "b"}}])
    dev = [row | {"paper": number // 2} for number, row in enumerate(FAQ[150:])]
    with pytest.raises(TercetError, match="'papr'"):
        load(FAQ[:150], dev=dev, text=list(FAQ[0]), group="papr")
    assert len(set(load(FAQ[:150], dev=dev, text=list(FAQ[0]), group="paper").dev.groups)) <= 25


def test_dev_queries_meet_their_own_answers_and_only_so_many_others():
    task = load(FAQ)
    own = set(task.dev.inputs.texts[1].to_pylist())
    assert set(Collection.of_dev(task).corpus.to_pylist()) == {row[key] for row in FAQ for key in ("answer", "wrong")}
    bounded = Collection.of_dev(task, most=30).corpus.to_pylist()
    assert len(bounded) == len(own) + 30 and own < set(bounded)
