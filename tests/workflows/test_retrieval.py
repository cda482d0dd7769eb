import csv
import io
import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import searches
import tiny
from scipy.spatial.distance import cdist
from servers import serving
from sklearn.metrics import ndcg_score

import tercet
from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.runs.run import open_run
from tercet.runs.sources import reread
from tercet.training import mixing

TRAIN, DEV = searches.pairs(64), searches.pairs(40, seed=1)
QUESTIONS, ANSWERS = ([row[name] for row in DEV] for name in ("question", "answer"))
PROMPTS = ["very ", "rather here "]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faq")
    return tiny.write_csv(folder / "train.csv", TRAIN), tiny.write_csv(folder / "dev.csv", DEV)


@pytest.fixture(scope="module")
def trained(fit, files):
    """Trained so little that the words still help."""
    return fit(files[0], dev=files[1], retrieval=True, epochs=1, prompts=PROMPTS)


@pytest.fixture(scope="module")
def reranking(fit, files):
    """With a reranker in use, whatever dev made of it."""
    run = open_run(fit(files[0], dev=files[1], retrieval=True, epochs=1, pair="cross", negatives=1).run.folder)
    task = run.manifest.tasks["retrieval"]
    task.type = replace(task.type, words=0.2, reranker=3.0)
    return Model(run)


def mrr(pairs):
    return sum(1 / p["rank"] for p in pairs.to_pylist() if p["row_1"] == p["row_2"]) / len(DEV)


def test_the_scores_stand_beside_their_rivals(trained, checkpoint, files):
    found = trained.result.to_json()["tasks"]["retrieval"]
    own, vectors, untuned = (s["mrr@10"] for s in (found["metrics"], *map(found["rivals"].get, ("vectors", "untuned"))))
    assert trained.task().type.words > 0 and own > vectors > untuned and found["baseline"]["mrr@10"] > untuned
    prompted = [[prompt + text for text in texts] for prompt, texts in zip(PROMPTS, (QUESTIONS, ANSWERS), strict=True)]
    assert mrr(tercet.match(trained, *prompted, encoder=checkpoint)) > untuned  # with the words
    for name, expected in ((None, vectors), (checkpoint, untuned)):
        model = tercet.load(name) if name else trained
        queries, answers = (model.predictor.vectors(model.task().name, texts, prompt="") for texts in prompted)
        distances = cdist(queries, answers, "cosine")
        ranks = 1 + (distances < distances.diagonal()[:, None]).sum(1)
        assert np.mean((ranks <= 10) / ranks) == pytest.approx(expected)
    assert trained.evaluate(files[1]).metrics == pytest.approx(found["metrics"])
    assert "x BM25" in (trained.run.folder / "README.md").read_text()


@pytest.mark.parametrize("name", ["trained", "reranking"])
def test_evaluate_ranks_as_match_does(name, request):
    model, corpus = request.getfixturevalue(name), ANSWERS + [row["wrong"] for row in searches.faq(40, seed=1)]
    corpus += [text.upper() for text in ANSWERS[:9]]
    pairs = tercet.match(model, QUESTIONS, corpus)
    assert max(pairs["row_2"].to_pylist()) <= 80
    assert model.evaluate(DEV, corpus=corpus).metrics["mrr@10"] == pytest.approx(mrr(pairs))
    assert pairs["rank"].to_pylist() == list(range(1, 11)) * 40
    assert (np.diff(pairs["score"].to_numpy().reshape(40, 10)) <= 0).all()
    assert tercet.match(model, QUESTIONS, corpus, top_k=3).to_pylist() == [
        p for p in pairs.to_pylist() if p["rank"] < 4
    ]


def test_the_reranker_adds_its_weighted_score(reranking):
    both, first = (tercet.match(reranking, QUESTIONS[:1], ANSWERS, rescore=on).to_pylist() for on in (True, False))
    added = 3 * np.array(reranking.predict([(pair["text_1"], pair["text_2"]) for pair in first]))
    expected = {pair["row_2"]: pair["score"] + more for pair, more in zip(first, added, strict=True)}
    assert {pair["row_2"]: pair["score"] for pair in both} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("helps", [True, False])
def test_dev_rows_decide_whether_the_reranker_is_used(helps, fit, monkeypatch):
    def oracle(ranker, hits):
        answers = dict(zip(QUESTIONS, range(40), strict=True))
        right = hits.places == np.array([answers[query] for query in ranker.queries.to_pylist()])[:, None]
        return right * (10.0 if helps else -10.0)

    monkeypatch.setattr("tercet.neighbours.ranker.Ranker.reranked", oracle)
    monkeypatch.setattr(mixing, "WORDS", (0.0,))
    model = fit(TRAIN, dev=DEV, retrieval=True, pair="cross", negatives=1, max_steps=1)
    assert (model.task().type.reranker > 0) == helps


def test_words_that_mislead_get_no_weight(fit):
    topics = [("soup", "plot"), ("bread", "actor"), ("cake", "scene"), ("good", "bad")]

    def rows(seed):  # a query's word is in another query's answer
        return [
            {"question": f"{a} {row['question'].split()[-1]} {n}", "answer": f"{b} {topics[n % 4 - 1][0]}"}
            for n, row in enumerate(searches.pairs(48, seed))
            for a, b in [topics[n % 4]]
        ]

    assert fit(rows(0), dev=rows(1), retrieval=True, epochs=4).task().type.words == 0


def test_the_commands(cli, checkpoint, files, tmp_path):
    run, (train, dev) = tmp_path / "run", files
    assert cli("check", train, "--retrieval", "--model", checkpoint).out.count("BM25") == 1
    words = ["train", train, "--retrieval", "--model", checkpoint, "--set=max_steps=2", "--out", run]
    assert "takes no 'unlabelled'" in cli(*words, "--unlabelled", dev).err
    printed = cli(*words).out
    assert "untuned" in printed and "tercet match" in printed and "…" not in printed
    pairs = list(csv.DictReader(io.StringIO(cli("match", run, dev, dev, "--top-k", 2).out)))
    assert [pair["text_1"] for pair in pairs[::2]] == QUESTIONS and {pair["text_2"] for pair in pairs} <= set(ANSWERS)
    assert len(json.loads(cli("match", run, dev, dev, "--top-k", 2, "--json").out)["pairs"]) == 80
    half = tiny.write_csv(tmp_path / "half.csv", [{"body": text} for text in ANSWERS[:20]])
    done = cli("evaluate", run, dev, "--corpus", half, "--json")
    assert "lacks the answer of 20 rows" in done.err
    assert json.loads(done.out)["tasks"]["retrieval"]["metrics"]["recall@10"] <= 0.5
    for words in (["distill", run], ["report", run, "--suspects"], ["calibrate", run, "--accuracy", 0.9]):
        assert cli(*words).code == 2, words


def test_a_run_goes_on_from_another_and_in_a_study(trained, fit, files, checkpoint, tmp_path):
    again = fit(files[0], dev=files[1], retrieval=True, epochs=1, model=trained.run.folder)
    assert again.task().prompts == PROMPTS and again.task().rivals["untuned"] == trained.task().rivals["vectors"]
    base = f'train = "{files[0]}"\nretrieval = true\nmodel = "{checkpoint}"\nmax_steps = 2'
    (tmp_path / "study.toml").write_text(f"[base]\n{base}\n[variants.a]\n[variants.b]\nnegatives = 1\n")
    tercet.compare(tmp_path / "study.toml", seeds=2, out=tmp_path / "study")
    assert "mrr@10" in (tmp_path / "study" / "summary.md").read_text()


def test_the_report_lists_what_was_found_instead(trained, files, tmp_path):
    firsts = tercet.match(trained, QUESTIONS, ANSWERS, top_k=1).to_pylist()
    wrong = [pair for pair in firsts if pair["row_1"] != pair["row_2"]]
    for data in (None, files[1]):
        page = tercet.report(trained, data, out=tmp_path / "page.html").page.read_text()
        assert wrong and page.count('class="instead"') == len(wrong)
        for pair in wrong:
            assert pair["text_2"] in page.split(pair["text_1"])[1].split("</li>")[0]
    page = tercet.report(trained, texts=False, out=tmp_path / "page.html").page.read_text()
    assert not any(text in page for text in QUESTIONS + ANSWERS)


def test_the_report_ranks_in_a_corpus_as_evaluate_does(trained, classes_run, files, tmp_path, cli, page):
    texts = list(dict.fromkeys([row["answer"] for row in searches.pairs(100, seed=7)] + ANSWERS))
    corpus = tiny.write_csv(tmp_path / "corpus.csv", [{"answer": text} for text in texts])
    score = trained.evaluate(DEV, corpus=corpus).metrics["mrr@10"]
    assert score < trained.evaluate(DEV).metrics["mrr@10"]
    firsts = tercet.match(trained, QUESTIONS, texts, top_k=1).to_pylist()
    wrong = {
        pair["text_1"]: pair["text_2"] for pair in firsts if pair["text_2"] != ANSWERS[QUESTIONS.index(pair["text_1"])]
    }
    for table in ([], [files[1]]):
        assert cli("report", trained.run.folder, *table, "--corpus", corpus, "--out", tmp_path / "page.html").code == 0
        page.goto((tmp_path / "page.html").as_uri())
        assert f"{score:.3f}" in page.inner_text(".figure")
        assert f"It ranks {len(texts)} texts" in page.inner_text("body")
        shown = [page.locator(part).all_text_contents() for part in (".miss b", ".instead")]
        assert dict(zip(*shown, strict=True)) == wrong

    query = shown[0][-1]
    page.fill("[type=search]", ANSWERS[QUESTIONS.index(query)])
    assert query in page.locator(".miss:visible b").all_text_contents()
    assert "--retrieval" in cli("report", classes_run, "--corpus", corpus, "--out", tmp_path / "page.html").err


def test_an_onnx_export_ranks_as_the_run_does(reranking, tmp_path):
    done = tercet.export(reranking, out=tmp_path / "onnx")
    assert done.tasks["retrieval"].export_score == pytest.approx(reranking.evaluate(DEV).metrics["mrr@10"])
    ours, theirs = (tercet.match(model, QUESTIONS, ANSWERS) for model in (reranking, done.folder))
    np.testing.assert_allclose(ours["score"], theirs["score"], atol=1e-3)


@pytest.mark.parametrize("name", ["trained", "reranking"])
def test_sentence_transformers_gets_the_vectors_and_the_prompts(name, request, tmp_path):
    from sentence_transformers import SentenceTransformer

    model = request.getfixturevalue(name)
    done = tercet.export(model, "sentence-transformers", tmp_path / "st")
    assert "BM25" in " ".join(done.notes)
    assert done.tasks["retrieval"].export_score == pytest.approx(model.task().rivals["vectors"]["mrr@10"])
    theirs = SentenceTransformer(str(done.folder), device="cpu")
    cosines = theirs.similarity(theirs.encode_query(QUESTIONS), theirs.encode_document(ANSWERS))
    for pair in tercet.match(model, QUESTIONS, ANSWERS).to_pylist():
        assert cosines[pair["row_1"] - 1, pair["row_2"] - 1].item() == pytest.approx(pair["cosine"], abs=1e-4)


@pytest.mark.parametrize("run", ["trained", "scores_run"])
def test_every_two_rows_of_a_cluster_match(run, request):
    model, texts = tercet.load(request.getfixturevalue(run)), [*QUESTIONS, "", QUESTIONS[3]]
    every = tercet.match(model, QUESTIONS, top_k=40, encoder="own")
    scores = every["score" if run == "scores_run" else "cosine"].to_numpy()
    least = float(np.sort(scores)[-80:-78].mean())
    matching = {(p["row_1"] - 1, p["row_2"] - 1) for p in every.filter(scores >= least).to_pylist()}
    table = [{"n": n, "text": text} for n, text in enumerate(texts)]
    found = tercet.match(model, table, clusters=True, min_score=least, encoder="own").to_pydict()
    assert list(found) == ["n", "text", "cluster", "keep"] and found["text"] == texts
    groups = found["cluster"]
    assert found["keep"] == [groups.index(group) == row for row, group in enumerate(groups)]
    together = {(a, b) for a, b in combinations(range(40), 2) if groups[a] == groups[b]}
    assert len(together) > 5 and together <= matching and groups[41] == groups[3] and groups.count(groups[40]) == 1
    with pytest.raises(TercetError, match="needs --min-score"):
        tercet.match(model, table, clusters=True)


@pytest.mark.parametrize("name", ["trained", "reranking"])
def test_the_server_ranks_and_embeds_as_match_does(name, request):
    model, texts = request.getfixturevalue(name), ANSWERS[:13]
    pairs = tercet.match(model, QUESTIONS[:1], texts, top_k=13).to_pylist()
    with serving(model) as client:
        found = client.post("/rerank", json={"query": QUESTIONS[0], "texts": texts}).json()
        assert len(client.post("/rerank", json={"query": "soup", "texts": ["cake", "cake"]}).json()) == 2
        named = {"prompt_name": "document"} if model.task().prompts else {}
        (query,) = client.post("/embed", json={"inputs": QUESTIONS[0]}).json()
        (best,) = client.post("/embed", json={"inputs": pairs[0]["text_2"]} | named).json()
    assert [texts[hit["index"]] for hit in found] == [pair["text_2"] for pair in pairs]
    assert [hit["score"] for hit in found] == pytest.approx([pair["score"] for pair in pairs], abs=1e-4)
    assert np.dot(query, best) == pytest.approx(pairs[0]["cosine"], abs=1e-4)


def test_an_automatic_split_is_ranked_among_all_the_tables_answers(fit, files, tmp_path):
    model = fit(files[0], retrieval=True, epochs=1, refit=False)
    found = model.result.to_json()["tasks"]["retrieval"]
    answers = sorted({row["answer"] for row in TRAIN})
    dev = [TRAIN[line - 2] for line in model.run.rows("retrieval")["lines"]]
    among_all = model.evaluate(dev, corpus=answers).tasks["retrieval"]
    assert found["corpus_size"] == among_all.corpus_size == len(answers) > len(dev)
    assert found["metrics"] == pytest.approx(among_all.metrics)
    assert model.evaluate(dev).tasks["retrieval"].corpus_size == len({row["answer"] for row in dev})
    checked = tercet.check(files[0], retrieval=True, model=model.run.folder)["tasks"]["retrieval"]["baselines"]
    assert checked["bm25"] == pytest.approx(found["baseline"])


def test_graded_ndcg_is_scikit_learns_among_the_wrong_answers_too(trained):
    grades = np.random.default_rng(0).integers(4, size=(6, 16))
    grades[:, -2:] = 0
    rows = [{"question": QUESTIONS[q], "answer": ANSWERS[a], "grade": int(grades[q, a])} for q, a in np.ndindex(6, 16)]
    scores = np.zeros(grades.shape)
    for pair in tercet.match(trained, QUESTIONS[:6], ANSWERS[:16], top_k=16).to_pylist():
        scores[pair["row_1"] - 1, pair["row_2"] - 1] = pair["score"]
    (result,) = trained.evaluate(rows).tasks.values()
    assert result.metrics["ndcg@10"] == pytest.approx(ndcg_score(grades, scores, k=10)) and result.corpus_size == 16


def test_a_run_on_judged_lists_finds_its_rows_again(fit, tmp_path):
    faq = searches.faq(60)
    rows = [
        {"query": [a["question"], b["question"]], "docs": [a["answer"], a["wrong"], b["answer"]], "grades": [2, 0, 1]}
        for a, b in zip(faq[::2], faq[1::2], strict=True)
    ]
    (tmp_path / "lists.jsonl").write_text("\n".join(map(json.dumps, rows)))
    model = fit(tmp_path / "lists.jsonl", retrieval=True, max_steps=1, max_dev_rows=15)
    train, dev = (reread(model.run, "retrieval", role) for role in ("train", "dev"))
    assert (len(train), len(dev)) == (model.task().train_rows, 15) and not set(train.targets) & set(dev.targets)
    assert (dev.weights / dev.weights.min()).tolist() == pytest.approx(
        [1 if answer in [row["answer"] for row in faq[1::2]] else 2 for _, answer in dev.inputs.rows()]
    )
    tercet.report(model, out=tmp_path / "report.html")
    assert any(query in (tmp_path / "report.html").read_text() for query, _ in dev.inputs.rows())
