"""What the clients of OpenAI, Cohere and text-embeddings-inference expect, and clients that stall."""

import json
import socket
import time

import httpx
import numpy as np
import openai
import pytest
import tiny
from pydantic import ValidationError
from servers import serving

import tercet
from tercet.serving import server
from tercet.serving.access import Access, Limits
from tercet.serving.shapes import EmbedRequest

TEXTS = ["good soup", "the plot was bad today", "cake"]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_the_openai_client(model):
    with serving(model, access=Access("sesame")) as client:
        direct = openai.DefaultHttpxClient(trust_env=False)
        api = openai.OpenAI(base_url=f"{client.base_url}/v1", api_key="sesame", max_retries=0, http_client=direct)
        for keys in ({}, {"encoding_format": "float"}, {"dimensions": 5}):  # left to itself, it asks for base64
            answer = api.embeddings.create(model="any", input=TEXTS, **keys)
            wanted = unit(model.embed(TEXTS)[:, : keys.get("dimensions")])
            np.testing.assert_allclose([row.embedding for row in answer.data], wanted, atol=1e-5)
            assert [row.index for row in answer.data] == [0, 1, 2]
            assert answer.usage.prompt_tokens == answer.usage.total_tokens == 8 + 2 * 3
        raw = api.embeddings.create(model="any", input=TEXTS[0], encoding_format="base64")
        assert isinstance(raw.data[0].embedding, str) and (raw.object, raw.model) == ("list", "run")

        for keys, words in [({"input": [[1, 2]]}, "token ids"), ({"input": ""}, "empty"), ({"dimensions": 33}, "32")]:
            with pytest.raises(openai.BadRequestError, match=words) as refused:
                api.embeddings.create(**{"model": "any", "input": "good"} | keys)
            assert refused.value.type == "invalid_request_error"
        with pytest.raises(openai.AuthenticationError) as refused:
            api.with_options(api_key="wrong").embeddings.create(model="any", input="good")
        assert refused.value.code == "invalid_api_key"
        with pytest.raises(openai.NotFoundError, match="no such route"):
            api.models.list()


def test_langchain_is_told_what_to_set_and_its_batches_fit(model, monkeypatch):
    import tiktoken
    from langchain_openai import OpenAIEmbeddings

    ranks = {bytes([byte]): byte for byte in range(256)}
    by_bytes = tiktoken.Encoding("bytes", pat_str=r"\S+|\s+", mergeable_ranks=ranks, special_tokens={})
    monkeypatch.setattr(tiktoken, "encoding_for_model", lambda _: by_bytes)  # the real one is a download
    with serving(model, Limits()) as client:
        direct = openai.DefaultHttpxClient(trust_env=False)
        keys = {"base_url": f"{client.base_url}/v1", "api_key": "unused", "http_client": direct}
        with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
            OpenAIEmbeddings(**keys).embed_documents(TEXTS)
        texts = (TEXTS * 700)[:2048]
        found = OpenAIEmbeddings(**keys, check_embedding_ctx_length=False, chunk_size=2048).embed_documents(texts)
    np.testing.assert_allclose(found, np.tile(unit(model.embed(TEXTS)), (700, 1))[:2048], atol=1e-5)


def test_the_hub_client_gets_a_sentence_encoders_vectors_from_the_root(tmp_path, monkeypatch):
    import huggingface_hub

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)  # it would refuse even loopback
    tiny.save_sentence_model(tmp_path)
    model = tercet.load(tmp_path)
    with serving(model) as client:
        hub = huggingface_hub.InferenceClient(str(client.base_url), token="unused")
        for count in 1, 2, 3:  # two texts are no pair
            np.testing.assert_allclose(
                hub.feature_extraction(TEXTS[:count]), unit(model.embed(TEXTS[:count])), atol=1e-5
            )
        np.testing.assert_allclose(hub.feature_extraction(TEXTS[0], normalize=False), model.embed(TEXTS[:1]), atol=1e-5)
        ((cosine,),) = client.post("/", json={"inputs": {"text": TEXTS[0], "text_pair": TEXTS[1]}}).json()
        assert cosine["score"] == pytest.approx(model.predict([TEXTS[:2]])[0], abs=1e-5)


def test_the_cohere_clients_and_top_n(scores_run):
    import cohere

    model = tercet.load(scores_run)
    scores = model.predict([("fine cake", text) for text in TEXTS])
    best = np.argsort(scores)[::-1][:2].tolist()
    with serving(model, access=Access("sesame")) as client:
        keys = {"api_key": "sesame", "base_url": str(client.base_url), "httpx_client": httpx.Client(trust_env=False)}
        asked = {"query": "fine cake", "top_n": 2}
        new = cohere.ClientV2(**keys).rerank(model="any", documents=TEXTS, **asked).results
        objects = [{"text": text} for text in TEXTS]
        old = cohere.Client(**keys).rerank(documents=objects, return_documents=True, **asked).results
        for results in new, old:
            assert [result.index for result in results] == best
            assert [result.relevance_score for result in results] == pytest.approx([scores[i] for i in best], abs=1e-4)
        assert [result.document.text for result in old] == [TEXTS[index] for index in best]
        with pytest.raises(cohere.UnauthorizedError):
            cohere.ClientV2(**keys | {"api_key": "wrong"}).rerank(model="any", documents=TEXTS, **asked)

        client.headers["Authorization"] = "Bearer sesame"
        assert [rank["index"] for rank in client.post("/rerank", json=asked | {"texts": TEXTS}).json()] == best
        assert len(client.post("/rerank", json=asked | {"documents": TEXTS}).json()["results"]) == 2
        for wrong in {}, {"texts": TEXTS, "documents": TEXTS}, {"texts": TEXTS, "top_n": 0}:
            assert client.post("/rerank", json=asked | wrong).status_code == 422


def test_embed_keeps_the_first_dimensions_and_cuts_on_either_side(model, client):
    def embed(text, **keys):
        return np.array(client.post("/embed", json={"inputs": text} | keys).json())

    np.testing.assert_allclose(embed(TEXTS, dimensions=4), unit(model.embed(TEXTS)[:, :4]), atol=1e-5)
    room = tiny.LIMIT - 2
    for side, kept in [("Left", "bad "), ("left", "bad "), ("Right", "good ")]:
        found = embed("good " * room + "bad " * room, truncation_direction=side)
        np.testing.assert_allclose(found, embed(kept * room), atol=1e-5)
    for keys in ({"dimensions": 0}, {"dimensions": 33}, {"prompt_name": "query"}):
        assert client.post("/embed", json={"inputs": "good"} | keys).status_code == 422


def test_a_published_encoder_is_served_with_its_prompts(tmp_path):
    tiny.save_sentence_model(tmp_path, prompts={"query": "fine "})
    model = tercet.load(tmp_path)
    with serving(model) as client:
        found = client.post("/embed", json={"inputs": "soup", "prompt_name": "query"}).json()
        np.testing.assert_allclose(found, unit(model.embed(["fine soup"])), atol=1e-5)
        assert "'query'" in client.post("/embed", json={"inputs": "soup", "prompt_name": "qery"}).json()["error"]
        assert "no classifier" in client.post("/predict", json={"inputs": "soup"}).json()["error"]
        info = client.get("/info").json()
        assert (info["model_id"], info["model_type"]) == (tmp_path.name, {"embedding": {"pooling": "mean"}})


@pytest.mark.parametrize(("path", "status"), [("/nowhere", 404), ("/embed", 405)])
def test_a_wrong_route_gets_the_usual_error(client, path, status):
    response = client.get(path)
    assert (response.status_code, set(response.json())) == (status, {"error", "error_type"})
    assert response.headers.get("Allow") == ("POST" if status == 405 else None)


@pytest.mark.parametrize("first", [b"", b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"])
def test_half_a_header_times_out(client, first, monkeypatch):
    monkeypatch.setattr(server, "STALL_SECONDS", 0.1)
    with socket.create_connection(("127.0.0.1", client.base_url.port), 20) as connection:
        connection.sendall(first)
        while first and b"}" not in connection.recv(1000):
            pass
        connection.sendall(b"POST /predict HTTP/1.1\r\nHost: loc")
        assert connection.recv(1000) == b""


def test_a_client_that_stops_reading_is_dropped_and_one_that_waits_is_not(model, monkeypatch):
    monkeypatch.setattr(server, "STALL_SECONDS", 0.1)
    monkeypatch.setattr(
        model.predictor.members["encoder"].backend,
        "vectors",
        lambda _, batch: np.full((len(batch.lengths), 4000), 1 / 3),
    )
    body = json.dumps({"inputs": ["a"] * 200}).encode()  # the answer is more than the sockets can hold
    with serving(model, Limits()) as client, socket.create_connection(("127.0.0.1", client.base_url.port), 20) as slow:
        slow.sendall(b"POST /embed HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        head = slow.recv(200)
        time.sleep(1)
        received = sum(map(len, iter(lambda: slow.recv(1 << 20), b"")))
        assert received < int(head.split(b"content-length: ")[1].split()[0])

        monkeypatch.setattr(
            model.predictor.members["encoder"].backend, "vectors", lambda *_: time.sleep(0.3) or np.ones((1, 2))
        )
        assert httpx.post(f"{client.base_url}/embed", json={"inputs": "a"}, trust_env=False).status_code == 200


def test_a_long_list_of_mistakes_is_refused_at_the_first():
    """Else a small body would cost memory for every item. pydantic before 2.8 ignores `fail_fast`."""
    with pytest.raises(ValidationError) as refused:
        EmbedRequest.model_validate_json(json.dumps({"inputs": [0] * 1000}))
    assert refused.value.error_count() < 5
