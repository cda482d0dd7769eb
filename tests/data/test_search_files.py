"""The files that people keep for training a search give the same pairs as a plain table would."""

import json

import pandas as pd
import pytest

from tercet.data.load import load_tasks
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe
from tercet.schema.search_columns import side_columns
from tercet.tables import read_table

PLANTS = ["rose", "fern", "tulip", "basil", "maple", "orchid", "cactus", "ivy", "lily", "mint", "oak", "daisy"]
PLACES = range(len(PLANTS))
ASKED = [[f"How do I water my {plant}?", f"Does a {plant} need much rain?"] for plant in PLANTS]
TOLD = [f"Give the {plant} a soak each week, and let its soil dry between times." for plant in PLANTS]
ALSO = [f"In summer a {plant} drinks more, so look at its leaves every morning." for plant in PLANTS]
WRONG = [f"Prune the {plant} in early spring, before any of its buds have opened." for plant in PLANTS]

ONE_EACH = {(ASKED[n][0], TOLD[n]): [] for n in PLACES}
WORDINGS = {(query, TOLD[n]): [] for n in PLACES for query in ASKED[n]}
TWO_ANSWERS = {(ASKED[n][0], answer): [WRONG[n]] for n in PLACES for answer in (TOLD[n], ALSO[n])}
LISTS = [{"query": ASKED[n][0], "pos": [TOLD[n], ALSO[n]], "neg": [WRONG[n]]} for n in PLACES]


def load(source, **keys):
    return load_tasks(Recipe(train=source, retrieval=True, **keys))[0]


def read(source, **keys):
    """Each pair, with its negatives."""
    task = load(source, **keys)
    inputs = (task.train + task.dev).inputs
    assert task.usable == len(inputs)
    negatives = [column.to_pylist() for column in inputs.negatives]
    return {tuple(pair): sorted(own[row] for own in negatives if own[row]) for row, pair in enumerate(inputs.rows())}


def saved(path, value):
    lines = value if path.suffix == ".jsonl" else [value]
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


def judged(name, best, good, bad):
    grades = [(TOLD, best), (WRONG, bad), (ALSO, good)]
    return [{"query": ASKED[n][0], "document": texts[n], name: grade} for n in PLACES for texts, grade in grades]


def squad(impossible=False):
    def paragraph(n):
        span = [{"text": f"the {PLANTS[n]} a soak", "answer_start": 5}]
        qas = [{"id": f"x{n}", "question": query, "is_impossible": False, "answers": span} for query in ASKED[n]]
        if impossible:
            qas.append({"id": f"y{n}", "question": f"Who named the {PLANTS[n]}?", "is_impossible": True, "answers": []})
        return {"context": TOLD[n], "qas": qas}

    articles = [
        {"title": f"Care of plants, {word}", "paragraphs": list(map(paragraph, PLACES[start::2]))}
        for start, word in enumerate(["odd", "even"])
    ]
    return {"version": "v2.0", "data": articles}


def dpr(n):
    passages = [
        [{"title": "Garden book", "text": own[n], "score": 9.5 + n} for own in texts]
        for texts in ([TOLD, ALSO], [WRONG])
    ]
    return {
        "question": ASKED[n][0],
        "answers": [PLANTS[n]],
        "positive_ctxs": passages[0],
        "hard_negative_ctxs": passages[1],
    }


BY_IDS = {
    "queries": {f"q{n}-{k}": ASKED[n][k] for n in PLACES for k in (0, 1)},
    "corpus": {f"d{n}": TOLD[n] for n in PLACES},
    "relevant_docs": {f"q{n}-{k}": [f"d{n}"] for n in PLACES for k in (0, 1)},
    "mode": "text",
}
SCORED = {"pos_scores": [90.5, 80.5], "neg_scores": [71.5], "prompt": "Find the advice that answers this gardener."}
FORMS = {
    "lists.jsonl": (LISTS, TWO_ANSWERS),
    "scored.jsonl": ([row | SCORED for row in LISTS], TWO_ANSWERS),
    "wrapped.jsonl": ([{"set": row} for row in LISTS], TWO_ANSWERS),
    "dpr.json": (list(map(dpr, PLACES)), TWO_ANSWERS),
    "questions.jsonl": ([{"questions": ASKED[n], "answer": TOLD[n]} for n in PLACES], WORDINGS),
    "faq.json": ([{"tag": PLANTS[n], "questions": ASKED[n], "answers": [TOLD[n]]} for n in PLACES], WORDINGS),
    "similar.json": (
        [{"question": ASKED[n][0], "similar_questions": ASKED[n][1:], "answers": [TOLD[n]]} for n in PLACES],
        WORDINGS,
    ),
    "columns.jsonl": ([{"标准问题": ASKED[n][0], "相似问题": ASKED[n][1], "答案": TOLD[n]} for n in PLACES], WORDINGS),
    "squad.json": (squad(), WORDINGS),
    "squad2.json": (squad(impossible=True), WORDINGS),
    "ids.json": (BY_IDS, WORDINGS),
    "grades.jsonl": (judged("grade", 3, 1, 0), TWO_ANSWERS),
    "flags.jsonl": (judged("label", True, True, False), TWO_ANSWERS),
    "words.jsonl": (judged("label", "Exact", "Partial", "Irrelevant"), TWO_ANSWERS),
    "inference.jsonl": (judged("label", "entailment", "entailment", "neutral"), TWO_ANSWERS),
    "intents.json": ([{"tag": PLANTS[n], "patterns": ASKED[n], "responses": [TOLD[n]]} for n in PLACES], WORDINGS),
    "parallel.jsonl": (
        [{"query": ASKED[n][0], "docs": [TOLD[n], WRONG[n], ALSO[n]], "labels": [1, 0, 1]} for n in PLACES],
        TWO_ANSWERS,
    ),
    "selected.jsonl": (
        [
            {
                "query": ASKED[n][0],
                "passages": [{"text": own[n], "is_selected": int(own is not WRONG)} for own in (WRONG, TOLD, ALSO)],
            }
            for n in PLACES
        ],
        TWO_ANSWERS,
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_its_pairs_unasked(name, tmp_path):
    value, expected = FORMS[name]
    assert read(saved(tmp_path / name, value)) == expected


def test_lists_are_read_from_frames_and_from_the_files_that_pandas_saves(tmp_path):
    frame = pd.DataFrame(LISTS)
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, tmp_path / "a.csv", tmp_path / "a.parquet"):
        assert read(source) == TWO_ANSWERS
    assert read(BY_IDS | {"relevant_docs": {key: set(ids) for key, ids in BY_IDS["relevant_docs"].items()}}) == WORDINGS


def test_lists_are_split_as_the_same_pairs_are_with_a_row_each():
    listed = load([{"question": ASKED[n], "answer": TOLD[n]} for n in PLACES])
    plain = load([{"question": query, "answer": answer} for query, answer in WORDINGS])
    assert listed.dev.inputs.rows() == plain.dev.inputs.rows()
    assert listed.dev.lines.tolist() == ((plain.dev.lines + 1) // 2).tolist()


def test_a_faqs_answers_are_no_label_to_a_classifier(tmp_path):
    (task,) = load_tasks(Recipe(train=saved(tmp_path / "faq.json", FORMS["faq.json"][0])), strict=False)
    assert task.settings.label == ["tag"]


def test_a_title_joins_its_own_passage():
    rows = [{"q": ASKED[n][0], "p": [{"title": "A", "text": TOLD[n]}, {"text": ALSO[n]}]} for n in PLACES]
    expected = {(ASKED[n][0], answer): [] for n in PLACES for answer in (f"A\n{TOLD[n]}", ALSO[n])}
    assert read(rows, text=["q", "p[].title+p[].text"]) == expected
    with pytest.raises(TercetError, match=r"as in --text 'p\[\].text'"):
        load(rows, text=["q", "p"])


def test_only_a_row_with_no_whole_pair_is_skipped():
    rows = [{"a": ASKED[n][0], "b": "", "c": [TOLD[n], None, " "], "group": n // 3} for n in PLACES]
    rows.append({"a": "Is this answered?", "b": "And this?", "c": [], "group": 9})
    assert read(rows, text=["a|b", "c"]) == ONE_EACH
    task = load(rows, text=["a|b", "c"], group="group")
    assert task.skipped == 1 and "line 13" in task.warnings[0]
    assert not set((task.train.lines - 1) // 3) & set((task.dev.lines - 1) // 3)


def test_an_answer_that_is_a_list_of_numbers_stays_whole():
    rows = [{"question": ASKED[n][0], "answer": TOLD[n] if n else "[1, 2, 3]"} for n in PLACES]
    assert (ASKED[0][0], "[1, 2, 3]") in read(rows)


def test_lists_that_may_be_pairs_already_are_not_crossed():
    with pytest.raises(TercetError, match="as many queries as answers"):
        load([{"query": ASKED[n], "pos": [TOLD[n], ALSO[n]]} for n in PLACES])


def test_lists_that_would_multiply_past_the_limit_are_refused():
    row = {"query": [f"query {n}" for n in range(3000)], "pos": [f"answer {n}" for n in range(3001)]}
    with pytest.raises(TercetError, match="the limit"):
        load([row], text=["query", "pos"])


def test_grades_are_kept_and_repeated_judgements_are_pooled():
    rows = judged("relevance", 3, 1, 0)
    rows += [rows[0] | {"relevance": 2}, rows[1] | {"relevance": 1}, rows[1], rows[2] | {"relevance": None}]
    task = load(rows)
    both = task.train + task.dev
    grades = dict(zip(both.inputs.texts[1].to_pylist(), both.weights / both.weights.min(), strict=True))
    assert grades == pytest.approx(dict.fromkeys(TOLD, 3) | dict.fromkeys(ALSO, 1) | {TOLD[0]: 2.5})
    assert "1 pair with no grade" in task.warnings[0]


@pytest.mark.parametrize("values", [[0, 1, 2, 3], [1, 2, 3, 4], [0.2, 0.9, 0.0, 0.5]])
def test_a_label_that_may_be_a_topic_or_a_score_is_asked_about(values):
    rows = [{"query": ASKED[n][0], "answer": TOLD[n], "label": values[n % 4]} for n in PLACES]
    with pytest.raises(TercetError, match="'label' may say"):
        load(rows)
    assert "'label' may say" in load(rows, text=["query", "answer"]).warnings[0]
    assert read(rows, label="none") == ONE_EACH
    assert set(read(rows, label="label")) == {(row["query"], row["answer"]) for row in rows if row["label"]}


@pytest.mark.parametrize(("name", "values"), [("clicked", [1, 1, 0]), ("passt", ["ja", "ja", "nein"]), ("esci", "ESI")])
def test_a_column_that_sorts_each_querys_answers_is_asked_about_whatever_its_name(name, values):
    with pytest.raises(TercetError, match=f"'{name}' may say"):
        load(judged(name, *values))
    assert len(read(judged(name, *values), label="none")) == 36
    of_the_query = [row | {name: values[place // 3 % 3]} for place, row in enumerate(judged(name, *values))]
    assert len(read(of_the_query)) == 36


def test_pairs_of_one_query_share_out_its_many_negatives():
    wrong = [f"Advice number {n} is about something else altogether." for n in range(32)]
    found = read([row | {"neg": wrong} for row in LISTS], text=["query", "pos", "neg"])
    assert sorted(found[ASKED[3][0], TOLD[3]] + found[ASKED[3][0], ALSO[3]]) == sorted(wrong)


def test_beir_is_joined_by_its_ids(tmp_path):
    texts = {"t": TOLD, "a": ALSO, "w": WRONG, "unjudged": PLANTS}
    corpus = [{"_id": f"{key}{n}", "title": "Care", "text": own[n]} for key, own in texts.items() for n in PLACES]
    saved(tmp_path / "corpus.jsonl", corpus)
    saved(tmp_path / "queries.jsonl", [{"_id": n, "text": ASKED[n][0]} for n in PLACES])
    (tmp_path / "qrels").mkdir()
    lines = [f"{n}\t{key}{n}\t{grade}" for n in PLACES for key, grade in (("t", 2), ("w", 0), ("a", 1))]
    train = tmp_path / "qrels" / "train.tsv"
    train.write_text("\n".join(["query-id\tcorpus-id\tscore", *lines, "0\tlost\t1"]))

    expected = {(query, f"Care\n{answer}"): [f"Care\n{wrong}"] for (query, answer), [wrong] in TWO_ANSWERS.items()}
    assert read(tmp_path) == expected
    task = load(tmp_path)
    assert "line 38" in task.warnings[0] and "36 of the 48 documents" in task.notes[1]
    assert side_columns(read_table(tmp_path / "corpus.jsonl"), task.settings.text, 1) == ["title+text"]

    (tmp_path / "qrels" / "test.tsv").write_text("0\tt0\t1\n1\tt1\t2")
    with pytest.raises(TercetError, match="holds the splits"):
        load(tmp_path)
    assert len(load(train, dev=tmp_path / "qrels" / "test.tsv").dev) == 2
