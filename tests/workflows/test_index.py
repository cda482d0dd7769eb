"""`Model.index`, its cache, and long answers."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import searches
import tiny

import tercet
from tercet.inference.model import Model
from tercet.neighbours import corpus as corpus_module
from tercet.runs.run import open_run

ROWS = searches.faq(30, seed=1)
QUESTIONS = [row["question"] for row in ROWS]
ANSWERS = [row["answer"] for row in ROWS]
PADDING = " ".join(tiny.FILLER * 12)
# The answer lies far beyond what the encoder reads at once.
LONG = [f"{PADDING} {answer} {PADDING[: 40 * place]}".strip() for place, answer in enumerate(ANSWERS[:8])]


def mixed(run, **mix):
    run = open_run(run)
    task = run.manifest.tasks["retrieval"]
    task.type = replace(task.type, **mix)
    return Model(run)


@pytest.fixture(scope="module")
def model(search_run):
    return mixed(search_run, words=0.5, reranker=0.1)


@pytest.fixture
def table(tmp_path):
    rows = [{"id": f"{place:03}", "answer": answer, "score": "x"} for place, answer in enumerate(ANSWERS)]
    return tiny.write_csv(tmp_path / "faq.csv", rows)


def ranking(hits):
    return [(hit["row"], pytest.approx(hit["score"], abs=1e-5)) for hit in hits]


@pytest.mark.parametrize("shortlist", [False, True])
def test_an_index_ranks_as_match_does(model, shortlist, monkeypatch):
    if shortlist:
        monkeypatch.setattr(corpus_module, "LEAST_CELLS", 0)
    corpus = [*ANSWERS, "", ANSWERS[0].upper(), *LONG]
    index = model.index(corpus)
    pairs = tercet.match(model, QUESTIONS[:6], corpus, top_k=12).to_pylist()
    for found in index.search(QUESTIONS[:6], 12), [index.search(query, 12) for query in QUESTIONS[:6]]:
        hits = [hit for own in found for hit in own]
        assert ranking(hits) == [(pair["row_2"], pair["score"]) for pair in pairs]
        assert [hit.get("passage", hit["text"]) for hit in hits] == [pair["passage"] for pair in pairs]
        assert all(("passage" in hit) == (hit["text"] in LONG) for hit in hits)


def test_hits_have_their_columns_and_odd_queries_their_place(model, table):
    (hit,) = model.index(table).search(QUESTIONS[0], 1)
    assert list(hit) == ["row", "id", "text", "score"]
    assert (hit["id"], hit["text"]) == (f"{hit['row'] - 1:03}", ANSWERS[hit["row"] - 1])
    index = model.index(table, keep="score")
    assert index.search(QUESTIONS[0])[0]["score (2)"] == "x"
    assert [len(hits) for hits in index.search([None, QUESTIONS[0], " ", "?"], 99)] == [0, 30, 0, 30]
    assert index.search([]) == []
    hits = index.search(QUESTIONS[0])
    assert index.search(QUESTIONS[0], min_score=hits[3]["score"] + 1e-6) == hits[:3]
    with pytest.raises(tercet.TercetError, match="top_k"):
        index.search("good", 0)
    with pytest.raises(tercet.TercetError, match="no column 'url'"):
        model.index(table, keep="url")


@pytest.mark.parametrize("name", ["answer", "passages"])
def test_each_entry_of_a_list_is_a_text_to_search(model, name, tmp_path):
    rows = [{"_id": f"d{n}", "question": QUESTIONS[n : n + 2], name: ANSWERS[n : n + 2]} for n in range(0, 30, 2)]
    path = tmp_path / "faq.jsonl"
    path.write_text("\n".join(map(json.dumps, [*rows, {"_id": "none", "question": [], name: []}])))
    hits = model.index(path).search(QUESTIONS[0], 99)
    places = [hit["row"] - 1 for hit in model.index(ANSWERS).search(QUESTIONS[0], 99)]
    expected = [(n // 2 + 1, f"d{n - n % 2}", ANSWERS[n]) for n in places]
    assert [(hit["row"], hit["_id"], hit["text"]) for hit in hits] == expected

    pairs = tercet.match(model, path, path, top_k=1)
    assert pairs["text_1"].to_pylist() == QUESTIONS
    assert pairs["text_2"] == tercet.match(model, QUESTIONS, ANSWERS, top_k=1)["text_2"]
    asked = {"question": QUESTIONS[:9], "answer": ANSWERS[:9]}
    assert model.evaluate(asked, corpus=path).metrics == model.evaluate(asked, corpus=ANSWERS).metrics


@pytest.mark.parametrize("published", [False, True])
def test_a_folder_of_documents_is_searched_file_by_file(model, checkpoint, published, tmp_path):
    texts = {"returns.md": "\n".join(ANSWERS[:2]), "shipping.md": ANSWERS[2], "test/keys.md": ANSWERS[3]}
    (tmp_path / "test").mkdir()
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    index = tercet.load(checkpoint).index(tmp_path, encoder=checkpoint) if published else model.index(tmp_path)
    assert {hit["file"]: hit["text"] for hit in index.search(QUESTIONS[0])} == texts


def test_a_long_answer_scores_as_its_best_passage(search_run, capsys):
    model = mixed(search_run, words=0.0, reranker=0.0)
    corpus = LONG + ANSWERS[8:11]
    pairs = tercet.match(model, QUESTIONS[:4], corpus, top_k=9).to_pylist()
    assert "were cut" not in capsys.readouterr().err
    windows = model.predictor.tokenise.windows(corpus, tiny.LIMIT - 2, (tiny.LIMIT - 2) // 4, full=True)
    passages = np.array(windows.passages(corpus))
    queries, vectors = (v / np.linalg.norm(v, axis=1)[:, None] for v in map(model.embed, (QUESTIONS[:4], passages)))
    for row, cosines in enumerate(queries @ vectors.T, 1):
        best = np.maximum.reduceat(cosines, windows.offsets[:-1])
        own = [pair for pair in pairs if pair["row_1"] == row]
        assert [pair["score"] for pair in own] == pytest.approx(np.sort(best)[::-1][:9], abs=1e-5)
        for pair in own:
            assert pair["passage"] in pair["text_2"]
            assert cosines[passages == pair["passage"]].max() == pytest.approx(best[pair["row_2"] - 1], abs=1e-5)


def test_one_answer_with_many_good_passages_does_not_crowd_out_the_others(search_run):
    model = mixed(search_run, words=5.0, reranker=0.0)
    hits = model.index([f"{QUESTIONS[0]} " * 400, *ANSWERS]).search(QUESTIONS[0], 10)
    assert hits[0]["row"] == 1 and len({hit["row"] for hit in hits}) == 10


def test_evaluate_finds_the_end_of_a_long_answer_as_match_does(search_run):
    model = mixed(search_run, words=5.0, reranker=0.0)
    pairs = tercet.match(model, QUESTIONS[:8], LONG).to_pylist()
    right = [pair for pair in pairs if pair["row_1"] == pair["row_2"]]
    assert all(set(ANSWERS[pair["row_1"] - 1].split()[:3]) <= set(pair["passage"].split()) for pair in right)
    result = model.evaluate({"question": QUESTIONS[:8], "answer": LONG})
    assert result.metrics["mrr@10"] == pytest.approx(sum(1 / pair["rank"] for pair in right) / 8)


def test_a_long_text_still_finds_its_own_copy(search_run):
    long = " ".join(ANSWERS[:14])
    (pair,) = tercet.match(mixed(search_run, words=0.0, reranker=0.0), [long], [*ANSWERS, long], top_k=1).to_pylist()
    assert pair["text_2"] == long and pair["cosine"] == pytest.approx(1, abs=1e-5)


def test_a_restart_or_an_edit_encodes_only_what_changed(model, tmp_path):
    table = tiny.write_csv(tmp_path / "faq.csv", [{"answer": text} for text in ANSWERS + LONG])
    first = model.index(table)
    assert (first.encoded, model.index(table).encoded) == (38, 0)
    edited = [f"{LONG[3]} soup", *LONG[::-1], "good cake", *ANSWERS[1:], ANSWERS[0].title()]
    tiny.write_csv(table, [{"answer": text} for text in edited])
    fresh = model.index(table, cache=False)
    for index in model.index(table), first.updated():
        assert index.encoded == 3
        found, wanted = index.search(QUESTIONS[3], 40), fresh.search(QUESTIONS[3], 40)
        assert ranking(found) == [(hit["row"], hit["score"]) for hit in wanted]
        assert [hit.get("passage") for hit in found] == [hit.get("passage") for hit in wanted]
    assert len(first) == 38 and model.index(table).encoded == 0


def test_the_cache_follows_the_models_content_and_not_its_path(search_run, table, tmp_path):
    def encoded(model, **keys):
        return model.index(table, cache=tmp_path / "cache", **keys).encoded

    assert encoded(tercet.load(search_run)) == 30
    assert encoded(tercet.load(shutil.copytree(search_run, tmp_path / "moved"))) == 0
    for change in {"max_length": 6}, {"prompts": ["good "]}, {"pooling": "cls"}:
        run = open_run(search_run)
        run.manifest.tasks["retrieval"] = run.manifest.tasks["retrieval"].model_copy(update=change)
        assert encoded(Model(run)) == 30
    for size in 64, 48:  # other weights in the same place
        tiny.save_sentence_model(tmp_path / "published")
        tiny.save_checkpoint(tmp_path / "published", intermediate_size=size)
        assert [encoded(tercet.load(tmp_path / "published"), text="answer") for _ in range(2)] == [30, 0]
    files = list((tmp_path / "cache").iterdir())
    assert len(files) == 3 and {file.stat().st_mode & 0o777 for file in files} == {0o600}


@pytest.mark.parametrize("damage", ["empty", "halved", "a flipped bit", "unwritable"])
def test_a_bad_cache_costs_only_time(model, table, tmp_path, damage, capsys):
    cache = tmp_path / "cache"
    wanted = model.index(table, cache=cache).search(QUESTIONS[0])
    (file,) = cache.iterdir()
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes({"empty": b"", "halved": content[:2000]}.get(damage, content))
    index = model.index(table, cache=table / "no folder" if damage == "unwritable" else cache)
    assert index.encoded == 30 and index.search(QUESTIONS[0]) == wanted
    assert "Warning: Cannot" in capsys.readouterr().err


def test_texts_in_memory_reach_the_disk_only_if_asked(model, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert model.index(ANSWERS).updated([*ANSWERS, "good cake"]).encoded == 1
    assert not list(tmp_path.iterdir())
    assert [model.index(ANSWERS, cache=tmp_path).encoded for _ in range(2)] == [30, 0]
