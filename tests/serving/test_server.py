"""The server as its clients see it, over real loopback sockets."""

import http.client
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import tiny
from prometheus_client.parser import text_string_to_metric_families
from servers import LIMITS, serving

import tercet
from tercet.serving.access import Access, Limits
from tercet.serving.app import ROUTES

TEXTS = [row["text"] for row in tiny.reviews(40, seed=5)]
PAIRS = [[row["first"], row["second"]] for row in tiny.pairs(6, seed=5)]


@pytest.fixture(scope="module")
def several(multitask_run):
    model = tercet.load(multitask_run)
    with serving(model) as client:
        yield model, client


def probs(model, answers, task=None):
    return [[{e["label"]: e["score"] for e in answer}[label] for label in model.labels(task)] for answer in answers]


def metric(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_one_text_and_a_large_batch_get_the_answers_of_predict(model, client):
    one = client.post("/predict", json={"inputs": TEXTS[0], "unknown": 1})
    assert [set(entry) for entry in one.json()] == [{"label", "score"}] * 3
    assert one.headers["X-Truncated"] == "0"
    assert client.post("/predict", json={"inputs": TEXTS[:1]}).json() == one.json()

    texts = TEXTS * 7  # several turns of the encoder
    answers = client.post("/predict", json={"inputs": [[text] for text in texts]}).json()
    assert [answer[0]["label"] for answer in answers] == model.predict(texts)
    assert all(a["score"] >= b["score"] >= c["score"] for a, b, c in answers)
    expected = model.predict_proba([TEXTS[0], *texts])
    np.testing.assert_allclose(probs(model, [one.json(), *answers]), expected, atol=1e-5)


def test_pairs_scores_and_the_choice_of_task(several):
    model, client = several
    (entry,) = client.post("/predict", json={"inputs": PAIRS[0], "task": "similarity"}).json()
    assert entry == {"label": "similarity", "score": pytest.approx(model.predict(PAIRS, "similarity")[0], abs=1e-4)}
    answers = client.post("/predict?task=paraphrase", json={"inputs": PAIRS}).json()
    expected = model.predict_proba(PAIRS, "paraphrase")
    np.testing.assert_allclose(probs(model, answers, "paraphrase"), expected, atol=1e-5)
    unnamed = client.post("/predict", json={"inputs": "good"})
    assert unnamed.status_code == 422 and "sentiment" in unnamed.json()["error"]


def test_the_fields_of_a_text_come_as_a_list_or_an_object(fit, tmp_path):
    table = tiny.write_csv(tmp_path / "train.csv", tiny.pairs())
    model = fit(table, text="first+second", label="both", max_steps=2)
    rows = [["good\nsoup", "bad\nsoup"], ["", "good"]]
    objects = [dict(zip(["first", "second"], row, strict=True)) for row in rows]
    with serving(model) as client:

        def scores(inputs):
            return [entry["score"] for row in client.post("/predict", json={"inputs": inputs}).json() for entry in row]

        wanted = model.predict_proba(objects).ravel()
        for inputs in rows, objects, [["good soup\nbad\nsoup"], ["good"]]:
            np.testing.assert_allclose(np.sort(scores(inputs)), np.sort(wanted), atol=1e-5)
        assert len(client.post("/predict", json={"inputs": rows[0]}).json()) == len(model.labels())
        assert '["first", "second"]' in client.post("/predict", json={"inputs": ["a", "b", "c"]}).json()["error"]
        assert "'first' and 'second'" in client.post("/predict", json={"inputs": {"first": "a"}}).json()["error"]


def test_several_labels_are_marked_as_predict_chooses_them(labels_run):
    model = tercet.load(labels_run)
    with serving(model) as client:
        answers = client.post("/predict", json={"inputs": [[text] for text in TEXTS]}).json()
    assert [{e["label"] for e in answer if e["chosen"]} for answer in answers] == list(map(set, model.predict(TEXTS)))


def test_labels_stay_text_in_the_json(fit):
    names = {"pos": 'say "yes", \\ {now}', "neg": "100% 不好", "mid": "]},{"}
    model = fit([{"text": row["text"], "label": names[row["label"]]} for row in tiny.reviews(40)], max_steps=1)
    with serving(model) as client:
        answer = client.post("/predict", json={"inputs": TEXTS[0]}).json()
    np.testing.assert_allclose(probs(model, [answer]), model.predict_proba(TEXTS[:1]), atol=1e-5)


def test_rerank_orders_by_the_class_that_means_a_match(several, client):
    model, pair_client = several
    body = {"query": TEXTS[0], "texts": TEXTS[1:9], "return_text": True}
    ranks = pair_client.post("/rerank", json=body | {"task": "paraphrase"}).json()
    expected = model.predict_proba([(TEXTS[0], text) for text in TEXTS[1:9]], "paraphrase")
    expected = expected[:, model.labels("paraphrase").index("yes")]
    assert [rank["score"] for rank in ranks] == pytest.approx(sorted(expected, reverse=True), abs=1e-5)
    assert [rank["score"] for rank in ranks] == pytest.approx([expected[rank["index"]] for rank in ranks], abs=1e-5)
    assert all(rank["text"] == TEXTS[1 + rank["index"]] for rank in ranks)
    assert pair_client.post("/rerank", json=body).status_code == 422  # two tasks read pairs
    assert client.post("/rerank", json=body).status_code == 422  # none does


def test_the_hub_client(model, client, several, monkeypatch):
    import huggingface_hub

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)  # it would refuse even loopback
    hub = huggingface_hub.InferenceClient(str(client.base_url), token="unused")
    best = hub.text_classification(TEXTS[0], top_k=2)
    assert len(best) == 2 and best[0].label == model.predict(TEXTS[:1])[0]
    assert best[0].score == pytest.approx(model.predict_proba(TEXTS[:1]).max(), abs=1e-5)
    logits = np.array([entry.score for entry in hub.text_classification(TEXTS[0], function_to_apply="none")])
    assert model.task().type.probabilities(logits[None])[0, 0] == pytest.approx(best[0].score, abs=1e-5)

    url, vectors = f"{client.base_url}/embed", model.embed(TEXTS[:3])
    np.testing.assert_allclose(hub.feature_extraction(TEXTS[:3], model=url, normalize=False), vectors, atol=1e-5)
    unit = vectors[:1] / np.linalg.norm(vectors[0])
    np.testing.assert_allclose(hub.feature_extraction(TEXTS[0], model=url), unit, atol=1e-5)

    url, score = f"{several[1].base_url}/?task=similarity", several[0].predict(PAIRS, "similarity")[0]
    for pair in (PAIRS[0], {"text": PAIRS[0][0], "text_pair": PAIRS[0][1]}):
        assert hub.text_classification(pair, model=url)[0].score == pytest.approx(score, abs=1e-4)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_needs_no_content_type(model, client):
    words = ["curl", "-sS", "--noproxy", "*", f"{client.base_url}/predict", "-d", json.dumps({"inputs": TEXTS[0]})]
    assert json.loads(subprocess.check_output(words, timeout=20))[0]["label"] == model.predict(TEXTS[:1])[0]


def test_a_cut_text_is_signalled_or_refused(model, client):
    body = {"inputs": [["good " * 200], ["bad"]]}
    cut = client.post("/predict", json=body)
    assert cut.headers["X-Truncated"] == "1"
    np.testing.assert_allclose(probs(model, cut.json()), model.predict_proba(["good " * 200, "bad"]), atol=1e-5)
    assert client.post("/predict", json=body | {"truncate": False}).status_code == 413


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 422, "JSON"),
        (b"[1]", 422, "JSON object"),
        (b'{"inputs": "caf\xe9"}', 422, "UTF-8"),
        (b'{"inputs": "a \\ud800 b"}', 422, "JSON"),
        (b'{"inputs": ' + b"[" * 9000 + b"]" * 9000 + b"}", 422, "JSON"),
        ({"text": "good"}, 422, "inputs"),
        ({"inputs": 7}, 422, "inputs"),
        ({"inputs": [["good"], [None]]}, 422, "inputs"),
        ({"inputs": []}, 422, "empty"),
        ({"inputs": [[]]}, 422, "The input"),
        ({"inputs": [["good"], [" "]]}, 422, "Row 2"),
        ({"inputs": ["good", "bad"]}, 422, '[["a"], ["b"]]'),
        ({"inputs": "good", "task": "lable"}, 422, "'label'"),
        ({"inputs": "good", "truncation_direction": "up"}, 422, "truncation_direction"),
        ({"inputs": "a" * 2001}, 413, "2,000 characters"),
        ({"inputs": [["a"]] * 301}, 413, "limit is 300"),
        ({"inputs": "good", "more": "a" * 50_000}, 413, "50,000 bytes"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_is_told_why(client, body, status, words):
    response = client.post("/predict", content=body if isinstance(body, bytes) else json.dumps(body))
    assert (response.status_code, response.json()["error_type"]) == (status, "Validation")
    assert words in response.json()["error"]


def test_a_large_body_is_refused_unread_and_when_its_length_is_not_stated(client):
    connection = http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=10)
    connection.request("POST", "/predict", headers={"Content-Length": str(10**10)})
    assert connection.getresponse().status == 413
    connection.close()
    assert client.post("/predict", content=iter([b" " * 30_000] * 3)).status_code == 413


@contextmanager
def held(model, monkeypatch, limits=LIMITS):
    """A server whose encoder stops at a gate, fails on the word `poor`, and records the rows of each pass."""
    gate, passes, outputs = threading.Event(), [], model.predictor.members["encoder"].backend.outputs

    def gated(tasks, batch, with_vectors=()):
        passes.append(len(batch.lengths))
        assert gate.wait(20)
        if tiny.VOCABULARY.index("poor") in batch.ids:
            raise RuntimeError("cannot read " + "secret".upper())
        return outputs(tasks, batch, with_vectors)

    with serving(model, limits) as client, ThreadPoolExecutor(8) as pool:
        client.get("/health")
        monkeypatch.setattr(model.predictor.members["encoder"].backend, "outputs", gated)

        def send(*texts):
            before = metric(client, "tercet_queued_rows")
            sent = pool.submit(client.post, "/predict", json={"inputs": [[text] for text in texts]})
            until(lambda: metric(client, "tercet_queued_rows") > before)
            return sent

        try:
            yield client, send, gate, passes
        finally:
            gate.set()


def test_waiting_requests_share_a_pass_and_a_full_queue_refuses(model, monkeypatch):
    texts = ["good soup", "bad plot", "plain cake", "lovely"]
    expected = model.predict_proba(texts)
    with held(model, monkeypatch, Limits(max_queue=4)) as (client, send, gate, passes):
        sent = [send(text) for text in texts]
        full = client.post("/predict", json={"inputs": "good"})
        assert (full.status_code, full.json()["error_type"], full.headers["Retry-After"]) == (429, "Overloaded", "1")
        assert client.get("/health").status_code == 200
        gate.set()
        np.testing.assert_allclose(probs(model, [one.result().json()[0] for one in sent]), expected, atol=1e-5)
        assert passes == [1, 3]
        assert client.post("/predict", json={"inputs": "good"}).status_code == 200


def test_a_request_that_breaks_the_encoder_fails_alone_and_is_not_logged(model, monkeypatch, capsys):
    with held(model, monkeypatch) as (_, send, gate, _):
        sent = [send(text) for text in ("good", "bad", "poor", "fine")]
        gate.set()
        assert [one.result().status_code for one in sent] == [200, 200, 500, 200]
    log = capsys.readouterr().err
    assert "RuntimeError" in log and "SECRET" not in log and "poor" not in log


def test_a_small_request_does_not_wait_for_all_of_a_large_one(model, monkeypatch):
    monkeypatch.setattr(model.predictor.members["encoder"], "budget", 100)
    with held(model, monkeypatch) as (_, send, gate, passes):
        large, small = send(*["good " * 8] * 96), send("bad")
        gate.set()
        assert len(large.result().json()) == 96 and small.result().status_code == 200
    assert passes[0] == 8 and passes[1] in (1, 9) and sum(passes) == 97  # the odd row is in the second pass


def test_a_key_guards_all_that_tells_of_the_model(model):
    with serving(model, access=Access("sesame")) as client:
        for method, path in [("POST", p) for p in ROUTES] + [("GET", "/info")]:
            for given in (b"", b"Bearer wrong", b"Bearer s\xe9same", b"Basic sesame"):
                assert client.request(method, path, headers={"Authorization": given}).status_code == 401
        assert [client.get(path).status_code for path in ("/metrics", "/health", "/")] == [401, 200, 200]
        headers = {"Authorization": "Bearer sesame", "Host": "models.example"}
        assert client.post("/predict", json={"inputs": "good"}, headers=headers).status_code == 200


def test_without_a_key_only_loopback_names_are_answered(client):
    hosts = ["localhost:80", "[::1]:8000", "127.0.0.1", "localhost.example", "127.0.0.1.example:80"]
    assert [client.get("/info", headers={"Host": host}).status_code for host in hosts] == [200, 200, 200, 403, 403]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_other_addresses_need_a_key_or_a_waiver(host):
    with pytest.raises(tercet.TercetError, match="--no-auth"):
        Access().check_address(host)
    with pytest.raises(tercet.TercetError, match="not empty"):
        Access("").check_address(host)
    Access("sesame").check_address(host)
    Access(waived=True).check_address(host)


def test_the_command_names_a_refused_address_and_a_busy_port(cli, classes_run, client, monkeypatch):
    monkeypatch.delenv("TERCET_API_KEY", raising=False)
    refused = cli("serve", "no-such-run", "--host", "0.0.0.0")
    assert refused.code == 2 and "API key" in refused.err
    busy = cli("serve", classes_run, "--port", client.base_url.port)
    assert busy.code == 2 and "--port" in busy.err


def test_info_openapi_and_the_page(client):
    info = client.get("/info").json()
    assert info["model_type"]["classifier"]["id2label"] == {"0": "mid", "1": "neg", "2": "pos"}
    assert (info["max_input_length"], info["limits"]["max_rows"]) == (tiny.LIMIT, 300)
    spec = client.get("/openapi.json")
    routes = {"/", "/predict", "/embed", "/v1/embeddings", "/rerank", "/health", "/info", "/metrics"}
    assert routes <= set(spec.json()["paths"])
    assert set(re.findall(r'#/components/schemas/(\w+)"', spec.text)) == set(spec.json()["components"]["schemas"])
    page = client.get("/")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert not re.search("https?:|innerHTML", page.text)


def test_sigterm_answers_what_was_accepted_and_exits_cleanly(classes_run):
    words = [sys.executable, "-m", "tercet", "serve", str(classes_run), "--port", "0", "--json"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r"127\.0\.0\.1:(\d+)", server.stderr.readline())[1])
            assert json.loads(server.stdout.readline()) == {"url": f"http://127.0.0.1:{port}"}
            body = json.dumps({"inputs": [["private words"]] * 500}).encode()
            with socket.create_connection(("127.0.0.1", port), 20) as connection:
                head = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
                connection.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
                assert b" 100 " in connection.recv(100)
                server.send_signal(signal.SIGTERM)
                time.sleep(0.3)
                connection.sendall(body)
                response = http.client.HTTPResponse(connection)
                response.begin()
                assert len(json.load(response)) == 500
            assert server.communicate(timeout=20) == ("", "") and server.returncode == 0
        finally:
            server.kill()
