import csv
import io
import json

import numpy as np
import pytest
import tiny
from scipy.spatial.distance import cdist

import tercet
from tercet import progress as shared
from tercet.checkpoints import language
from tercet.data.task_types import Multiclass
from tercet.matching.pair_scorer import PairScorer
from tercet.workflows.match import match

TEXTS = [row["text"] for row in tiny.reviews(30, seed=4)]


@pytest.fixture(autouse=True)
def tiny_default(checkpoint, monkeypatch):
    monkeypatch.setitem(language.ENGLISH, False, checkpoint)
    monkeypatch.setattr(language, "MULTILINGUAL", checkpoint)


@pytest.fixture(scope="module")
def model(scores_run):
    return tercet.load(scores_run)


def cosines(model, first, second):
    return 1 - cdist(model.embed(first), model.embed(second), "cosine")


def test_within_a_table_each_pair_stands_once_with_the_pair_tasks_score(model):
    found = match(model, TEXTS, top_k=3, encoder="own").to_pylist()
    expected = cosines(model, TEXTS, TEXTS)
    nearest = np.argsort(-expected + 9 * np.eye(30), axis=1)[:, :3]
    pairs = {(min(a, b) + 1, max(a, b) + 1) for a in range(30) for b in nearest[a]}
    assert sorted((pair["row_1"], pair["row_2"]) for pair in found) == sorted(pairs)
    for pair in found:
        assert (pair["text_1"], pair["text_2"]) == (TEXTS[pair["row_1"] - 1], TEXTS[pair["row_2"] - 1])
        assert pair["cosine"] == pytest.approx(expected[pair["row_1"] - 1, pair["row_2"] - 1], abs=1e-5)
    scores = [pair["score"] for pair in found]
    assert scores == sorted(scores, reverse=True)
    assert scores == pytest.approx(model.predict([(pair["text_1"], pair["text_2"]) for pair in found]), abs=1e-4)


def test_copies_are_paired_with_the_first_and_crowd_out_nothing(model):
    found = match(model, [TEXTS[0]] * 6 + TEXTS[1:3], top_k=2, rescore=False).to_pylist()
    pairs = {(pair["row_1"], pair["row_2"]) for pair in found}
    assert {pair for pair in pairs if pair[1] <= 6} == {(1, copy) for copy in range(2, 7)}
    assert pairs >= {(1, 7), (1, 8), (7, 8)} and len(found) == 5 + 3 + 5


def test_candidates_come_from_the_untuned_encoder(model, checkpoint):
    import torch
    import transformers

    encoder, tokenizer = transformers.AutoModel.from_pretrained(checkpoint), tiny.tokenizer()
    ids = [torch.tensor([tokenizer.encode(text).ids]) for text in TEXTS[:2]]
    pooled = [encoder(row).last_hidden_state.mean(1).detach() for row in ids]
    (pair,) = match(model, TEXTS[:2], rescore=False).to_pylist()
    assert "score" not in pair
    assert pair["cosine"] == pytest.approx(torch.cosine_similarity(*pooled).item(), abs=1e-5)


def test_without_that_encoder_the_runs_own_vectors_serve(model, monkeypatch, capsys):
    monkeypatch.setitem(language.ENGLISH, False, "no/such-model")
    assert match(model, TEXTS) == match(model, TEXTS, encoder="own")
    assert "own vectors, which may miss" in capsys.readouterr().err


def test_a_run_that_trained_the_cosine_searches_with_its_own_vectors(fit, tables):
    model = fit(tables / "scores.csv", pair="cosine", epochs=1)
    (pair,) = match(model, TEXTS[:2], rescore=False).to_pylist()
    assert pair["cosine"] == pytest.approx(cosines(model, TEXTS[:1], TEXTS[1:2]).item(), abs=1e-5)


def test_the_limits_keep_the_nearest_candidates(model):
    every = match(model, TEXTS, rescore=False)["cosine"].to_pylist()
    assert sorted(match(model, TEXTS, max_pairs=5)["cosine"].to_pylist(), reverse=True) == every[:5]
    assert len(match(model, TEXTS, min_cosine=(every[6] + every[7]) / 2)) == 7
    assert len(match(model, TEXTS[:1])) == 0


def test_two_tables_keep_their_rows_ids_and_text(cli, classes_run, tmp_path):
    questions = [{"id": "007", "ask": "=good soup"}, {"id": "8", "ask": ""}, {"id": "9", "ask": TEXTS[4]}]
    first = tiny.write_csv(tmp_path / "a.csv", questions)
    second = tiny.write_csv(tmp_path / "b.csv", [{"known": text} for text in [*TEXTS, "=good soup"]])
    done = cli("match", classes_run, first, second, "--text", "ask", "--text", "known", "--top-k", 1)
    rows = sorted(csv.DictReader(io.StringIO(done.out)), key=lambda row: row["row_1"])
    assert [(row["row_1"], row["id_1"], row["row_2"]) for row in rows] == [("1", "007", "31"), ("3", "9", "5")]
    assert rows[0]["text_2"] == "'=good soup" and "1 empty text" in done.err
    assert "is the input" in cli("match", classes_run, first, second, "--out", second).err
    assert "'nope'" in cli("match", classes_run, second, "--keep", "nope").err


def test_a_table_of_pairs_is_pooled(cli, multitask_run, tmp_path):
    rows = [{"first": a, "second": b} for a, b in zip(TEXTS[:4], [*TEXTS[4:7], TEXTS[0]], strict=True)]
    table, out = tiny.write_csv(tmp_path / "pairs.csv", rows), tmp_path / "out.json"
    assert "--task" in cli("match", multitask_run, table).err
    assert cli("match", multitask_run, table, "--task", "paraphrase", "--max-pairs", 1, "--out", out).code == 0
    (pair,) = json.loads(out.read_text())
    assert [pair[key] for key in ("row_1", "column_1", "row_2", "column_2")] == [1, "first", 4, "second"]
    probs = tercet.load(multitask_run).predict_proba([(TEXTS[0], TEXTS[0])], "paraphrase")
    assert pair["score"] == pytest.approx(probs[0, 1], abs=1e-5)


@pytest.mark.parametrize(
    ("labels", "same", "column"),
    [
        (["0.0", "1.0"], None, 1),
        (["Duplicate", "not duplicate"], None, 0),
        (["contradiction", "entailment", "neutral"], None, 1),
        (["0", "1", "2"], None, None),
        (["0", "1", "2"], "2.0", 2),
        (["a", "b"], None, None),
        (["0", "1"], "yes", None),
    ],
)
def test_the_class_that_means_a_match_is_known_or_asked_for(model, labels, same, column):
    task = model.task().model_copy(update={"type": Multiclass(labels)})
    if column is None:
        with pytest.raises(tercet.TercetError, match="--same"):
            PairScorer.of(task, same, "--same")
    else:
        assert PairScorer.of(task, same, "--same").column == column


def test_a_distance_is_not_taken_for_a_similarity(model, monkeypatch):
    def distance(task, columns):
        first, second = (column.to_pylist() for column in columns.texts)
        return np.array([[len(set(a.split()) ^ set(b.split()))] for a, b in zip(first, second, strict=True)], "f4")

    monkeypatch.setattr(model.predictor, "outputs", distance)
    with pytest.raises(tercet.TercetError, match="--same"):
        match(model, TEXTS)
    scores = match(model, TEXTS, same="low")["score"].to_pylist()
    assert scores == sorted(scores) and scores[0] < scores[-1]


def test_a_long_job_says_what_it_will_cost(monkeypatch, capsys):
    now = iter([0, 2, 4, 6])
    monkeypatch.setattr(shared, "time", type("Clock", (), {"monotonic": lambda: next(now)}))
    progress = shared.Progress("Re-scoring", 1000, "Or skip it.")
    for _ in range(3):
        progress.advance(10)
    assert capsys.readouterr().err == "  Re-scoring: 2%, about 3:16 left. Or skip it.\n"


@pytest.mark.parametrize(
    ("other", "keys"), [(None, {"top_k": 2}), (TEXTS, {"top_k": 1}), (None, {"clusters": True, "min_score": 3})]
)
def test_a_result_too_long_for_a_sheet_is_refused_before_any_text_is_read(model, other, keys, monkeypatch, tmp_path):
    monkeypatch.setattr("tercet.tables.write_sheet.ROWS", 30)
    monkeypatch.setattr(model.predictor, "read", None)
    with pytest.raises(tercet.TercetError, match="A sheet holds 30 rows"):
        match(model, TEXTS, other, out=tmp_path / "out.xlsx", encoder="own", **keys)


def test_where_only_the_search_can_tell_that_comes_before_rescoring(model, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("tercet.tables.write_sheet.ROWS", 31)
    with pytest.raises(tercet.TercetError, match="A sheet holds 31 rows"):
        match(model, TEXTS, out=tmp_path / "out.ods", encoder="own", top_k=2)
    assert "Re-scoring" not in capsys.readouterr().err
    match(model, TEXTS, out=tmp_path / "out.ods", encoder="own", max_pairs=30)


def test_the_vectors_of_words_are_their_tf_idf_sum(model, checkpoint):
    from safetensors.numpy import load_file
    from sklearn.feature_extraction.text import TfidfVectorizer

    table = load_file(f"{checkpoint}/model.safetensors")["embeddings.word_embeddings.weight"]
    vectors = (
        TfidfVectorizer(analyzer=str.split, lowercase=False, vocabulary=tiny.VOCABULARY).fit_transform(TEXTS) @ table
    )
    expected = 1 - cdist(vectors, vectors, "cosine")
    found = match(model, TEXTS, encoder="words", rescore=False).to_pydict()
    places = np.array([found["row_1"], found["row_2"]]) - 1
    assert len(found["cosine"]) >= 150 and found["cosine"] == pytest.approx(expected[*places], abs=1e-5)
    with pytest.raises(tercet.TercetError, match="within one table"):
        match(model, TEXTS, TEXTS, encoder="words")
