"""`/search`, while its table changes."""

import threading
import time

import pytest
import searches
import tiny
from servers import serving

import tercet
from tercet.serving import corpus_watcher
from tercet.serving.corpus_watcher import CorpusWatcher

ROWS = [{"id": f"a{place}", "answer": row["answer"]} for place, row in enumerate(searches.faq(20, seed=1))]


@pytest.fixture
def table(tmp_path):
    return tiny.write_csv(tmp_path / "faq.csv", ROWS)


@pytest.fixture
def client(search_run, table, monkeypatch):
    monkeypatch.setattr(corpus_watcher, "POLL_SECONDS", 0.02)
    model = tercet.load(search_run)
    with serving(model, corpus=CorpusWatcher(str(table), model.index)) as client:
        yield client


def ids(client):
    response = client.post("/search", json={"query": "good soup", "top_k": 100})
    assert response.status_code == 200
    return {hit["id"] for hit in response.json()}


def once(client, condition):
    """What `/info` says of the corpus, as soon as that meets the condition."""
    for _ in range(3000):
        if condition(corpus := client.get("/info").json()["corpus"]):
            return corpus
        time.sleep(0.01)
    raise AssertionError(corpus)


def test_requests_are_answered_by_the_old_table_until_the_new_one_is_whole(client, table, monkeypatch):
    began, go_on = threading.Event(), threading.Event()
    in_turns = CorpusWatcher._in_turns

    def slowly(watcher, submit, texts, side):
        assert texts.to_pylist() == ["good soup"]
        began.set()
        go_on.wait(30)
        return in_turns(watcher, submit, texts, side)

    monkeypatch.setattr(CorpusWatcher, "_in_turns", slowly)
    old = ids(client)
    tiny.write_csv(table.with_name("new.csv"), [{"id": "new", "answer": "good soup"}, *ROWS[2:]]).replace(table)
    assert began.wait(30)
    assert ids(client) == old
    go_on.set()
    once(client, lambda corpus: corpus["texts"] == 19)
    assert ids(client) == old - {"a0", "a1"} | {"new"}


def test_a_bad_table_leaves_the_old_one_with_an_error(client, table, capsys):
    old = ids(client)
    good = table.read_bytes()
    table.with_stem(f"{table.stem}-private").touch()
    faults = {
        "half written": lambda: table.write_bytes(good[: good.index(b"a9,") + 8]),
        "it is empty": lambda: table.write_bytes(b""),
        "no text": lambda: table.write_bytes(b"id,answer\n"),
        "no column 'answer'": lambda: table.write_bytes(good.replace(b"answer", b"reply")),
        "lost its column 'id'": lambda: table.write_bytes(good.replace(b"id,", b"key,")),
        "no file": table.unlink,
        "quot": lambda: table.write_bytes(good + b'a98,"good soup, and\nthen'),
    }
    for words, spoil in faults.items():
        spoil()
        error = once(client, lambda corpus: words in (corpus["error"] or ""))["error"]  # noqa: B023
        assert ids(client) == old and str(table.parent) not in error and "private" not in error
    assert "tercet_corpus_error 1.0" in client.get("/metrics").text
    assert "still answers from its earlier texts" in capsys.readouterr().err
    table.write_bytes(good + b"a99,good soup")
    assert once(client, lambda corpus: not corpus["error"])["texts"] == 21


def test_bad_requests_are_told_why(client):
    for body, status, words in [
        ({}, 422, "query"),
        ({"query": " "}, 422, "empty text"),
        ({"query": "good", "top_k": 0}, 422, "top_k"),
        ({"query": "good", "task": "other"}, 422, "no task"),
        ({"query": "good " * 500}, 413, "characters"),
        ({"query": "good " * 100, "truncate": False}, 413, "truncate is false"),
    ]:
        response = client.post("/search", json=body)
        assert response.status_code == status and words in response.json()["error"]
    assert client.post("/search", json={"query": "good " * 100}).headers["X-Truncated"] == "1"
    assert client.post("/search", json={"query": "good", "min_score": 99}).json() == []


def test_without_a_corpus_the_remedy_is_named(model, classes_run, cli):
    with serving(model) as client:
        assert "--corpus" in client.post("/search", json={"query": "good"}).json()["error"]
    assert "--corpus" in cli("serve", classes_run, "--keep", "url").err


def test_the_page_searches_and_shows_texts_as_text(client, table, page):
    long = f"<img src=x> {'the ' * 150} good soup"
    tiny.write_csv(table, [{"id": "<b>", "answer": long}])
    once(client, lambda corpus: corpus["texts"] == 1)
    page.goto(str(client.base_url))
    page.get_by_label("Query", exact=True).fill("good soup")
    page.keyboard.press("Enter")
    assert page.locator("#scores small").text_content() == "1. row 1 · id <b>"
    assert page.locator("#scores details bdi").text_content() == long


def test_rerank_reads_a_long_text_by_passage_too(search_run):
    model = tercet.load(search_run)
    texts = [f"{'the ' * 150} good soup", "bad plot"]
    with serving(model) as client:
        response = client.post("/rerank", json={"query": "good soup", "texts": texts})
    wanted = model.index(texts).search("good soup")
    assert [rank["score"] for rank in response.json()] == pytest.approx([hit["score"] for hit in wanted], abs=1e-5)
