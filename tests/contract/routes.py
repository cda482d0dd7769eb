"""The uses of a run over HTTP."""

import numpy as np
from sklearn.preprocessing import normalize

import tercet
from contract.case import assert_close, use


@use("serve /predict /")
def predict(case):
    rows = case.rows
    requests = [("/predict", {"inputs": rows})] if not case.model.task(case.task_key.get("task")).published else []
    if not case.task.features and not case.task.joined:  # those have names
        requests += [(route, {"inputs": [list(row.values()) for row in rows]}) for route in ("/predict", "/")]
    response, *others = case.post(*requests)
    answers = response.json()
    assert all(other.json() == answers for other in others)

    labels = case.model.labels(**case.task_key) or [case.task.name]
    guesses = [answer[1:] if answer[0].get("abstain") else answer for answer in answers]
    scores = [{entry["label"]: entry["score"] for entry in answer} for answer in guesses]
    assert_close([[row[label] for label in labels] for row in scores], case.numbers().reshape(len(rows), -1))
    after_first = [list(row.values())[1:] for row in scores]
    assert all(row == sorted(row, reverse=True) for row in after_first)

    wanted = case.model.predict(case.inputs, **case.task_key)
    if case.task.answer == "class":
        assert [answer[0]["label"] for answer in answers] == [answer or "(abstained)" for answer in wanted]
    assert [answer[0].get("abstain", False) for answer in answers] == [answer is None for answer in wanted]
    assert int(response.headers["X-Abstained"]) == wanted.count(None)
    if case.task.answer == "labels":
        chosen = [{entry["label"] for entry in answer if entry["chosen"]} for answer in answers]
        assert chosen == [set(answer) for answer in wanted]


@use("serve /embed /v1/embeddings")
def embed(case):
    plain, openai = case.post(("/embed", {"inputs": case.texts}), ("/v1/embeddings", {"input": case.texts}))
    vectors = normalize(case.model.embed(case.texts, **case.task_key))
    assert_close(plain.json(), vectors)
    assert_close([entry["embedding"] for entry in openai.json()["data"]], vectors)


@use("serve /rerank")
def rerank(case):
    query, *texts = case.texts
    (response,) = case.post(("/rerank", {"query": query, "texts": texts}))
    ranked = response.json()
    hits = tercet.match(case.model, [query], texts, top_k=len(texts), encoder="own", **case.task_key).to_pylist()
    wanted = {hit["row_2"] - 1: hit.get("score", hit["cosine"]) for hit in hits}
    scores = [entry["score"] for entry in ranked]
    assert sorted(entry["index"] for entry in ranked) == list(range(len(texts)))
    assert_close(scores, [wanted[entry["index"]] for entry in ranked])
    assert (np.diff(scores) <= 0).all()


@use("serve /search")
def search(case):
    query, *texts = case.texts
    texts.append(" ".join(texts * 2))  # too long to be read in one piece
    corpus = case.table([{"id": f"a{number}", "body": text} for number, text in enumerate(texts)])
    asked = {"query": query, "top_k": len(texts)}
    options = ["--corpus", corpus, "--text", "body", "--encoder", "own"]
    hits = case.serve(lambda client: client.post("/search", json=asked), *options).json()
    keys = {"top_k": len(texts), "encoder": "own"} | case.task_key
    pairs = tercet.match(case.model, [query], texts, **keys).to_pylist()
    assert [hit["id"] for hit in hits] == [f"a{pair['row_2'] - 1}" for pair in pairs]
    assert [hit.get("passage", hit["text"]) for hit in hits] == [pair["passage"] for pair in pairs]
    assert_close([hit["score"] for hit in hits], [pair.get("score", pair["cosine"]) for pair in pairs])
