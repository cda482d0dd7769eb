import math
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import searches
from sklearn.metrics import ndcg_score
from Stemmer import Stemmer

from tercet.data.task_types import Retrieval
from tercet.metrics.scores import score
from tercet.neighbours import index
from tercet.neighbours.nearest import nearest, unit
from tercet.neighbours.shortlist import Shortlist
from tercet.neighbours.words import K1, WEIGHTS, WordScores


def terms(text):
    words = [word for word in text.lower().split() if word not in ("the", "was", "and", "this", "that")]
    stems = Stemmer("english").stemWords(words)
    return [(0, w) for w in words] + [(1, s) for s in stems] + [(2, p) for p in zip(stems, stems[1:], strict=False)]


def bm25(query, corpus):
    counts = [Counter(terms(text)) for text in corpus]
    mean, scores, most = np.mean([c.total() for c in counts]), np.zeros(len(corpus)), 0
    for term in set(terms(query)):
        having = sum(term in c for c in counts)
        weight = WEIGHTS[term[0]] * math.log(1 + (len(corpus) - having + 0.5) / (having + 0.5))
        scores += [weight * c[term] / (c[term] + K1 * (0.25 + 0.75 * c.total() / mean)) for c in counts]
        most += weight
    return scores / (most or 1)


def word_scores(queries, corpus):
    return WordScores.of(pa.array(queries), pa.array(corpus))


def test_word_scores_are_bm25_over_its_ceiling():
    rows = searches.faq(30)
    queries = [row["question"] for row in rows] + ["Soups cakes cakes", "unheard", "the"]
    corpus = [row["answer"] for row in rows] + ["the"]
    words, every = word_scores(queries, corpus), np.arange(len(queries))
    expected = np.array([bm25(query, corpus) for query in queries])
    np.testing.assert_allclose(words.block(every), expected, atol=1e-6)
    places = np.random.default_rng(0).integers(len(corpus), size=(len(queries), 4))
    np.testing.assert_allclose(words.at(every, places), np.take_along_axis(expected, places, 1), atol=1e-6)


def test_texts_without_spaces_or_without_words():
    assert word_scores(["如何退款"], ["今天天气很好", "请问如何申请退款"]).block(np.arange(1)).argmax() == 1
    for queries, corpus in ((["?"], ["!", "..."]), (["word"], ["!"]), (["?"], ["word"])):
        assert not word_scores(queries, corpus).block(np.arange(1)).any()


@pytest.mark.parametrize(
    ("query", "right", "wrong"),
    [
        ("किताब", "मेरी किताबें कहाँ हैं", "कि तो बस कातिब"),
        ("புத்தகம்", "என் புத்தகம் எங்கே", "பத்து தகரம்"),
        ("কিতাব", "আমার কিতাব কোথায়", "কি তো বল"),
        ("re\u0301sume\u0301", "Send the résumé", "Send the re sume"),
        ("resume", "Send the résumé", "Send the form"),
        ("ＡＴＭ", "The ATM is closed", "The bank is closed"),
        ("환불", "환불을 받고 싶어요", "카드가 아직 안 왔어요"),
        ("Häuser", "Wir verkaufen das Haus mit einem großen Garten", "Wir verkaufen die Wohnung mit dem Balkon"),
        ("chevaux", "Nous vendons un cheval dans notre ferme", "Nous vendons une vache dans notre ferme"),
        ("книга", "Где мои книги", "Где мои карты"),
        ("книга", "What is the price of the книги", "What is the price of the карты"),
        ("kitap", "Sipariş ettiğim kitaplar nerede", "Sipariş ettiğim kartlar nerede"),
        ("كتاب", "أين الكِتَاب الذي طلبته", "أين البطاقة التي طلبتها"),
    ],
)
def test_words_match_whole_and_by_the_stems_of_their_language(query, right, wrong):
    (scores,) = word_scores([query], [wrong, right]).block(np.arange(1))
    assert scores[0] == 0 < scores[1]


def test_english_stop_words_are_words_in_german():
    corpus = ["Ich will die Karte heute sperren lassen", "Ich muss die Karte heute sperren lassen"]
    assert word_scores(["will"], corpus).block(np.arange(1))[0, 0] > 0


def test_the_metrics_are_per_query_and_count_every_answer():
    random = np.random.default_rng(0)
    relevant = random.random((40, 30)) < 0.1
    relevant[np.arange(40), random.integers(30, size=40)] = True
    queries, places = relevant.nonzero()  # the texts stand in the order of their ranks
    found = score(Retrieval(), np.column_stack([np.minimum(places + 1, 11), np.ones(len(places))]), queries * 7 - 99)
    first = relevant.argmax(1) + 1
    assert found == pytest.approx(
        {
            "mrr@10": np.mean((first <= 10) / first),
            "ndcg@10": ndcg_score(relevant, np.tile(-np.arange(30), (40, 1)), k=10),
            "recall@1": np.mean(relevant[:, 0] / relevant.sum(1)),
            "recall@10": np.mean(relevant[:, :10].sum(1) / relevant.sum(1)),
        }
    )


@pytest.mark.parametrize("case", ["within", "between", "words"])
def test_the_index_reports_the_recall_that_it_has(case, monkeypatch, capsys):
    monkeypatch.setattr(index, "EXACT_ROWS", 100)
    monkeypatch.setattr(index, "EXACT_QUERIES", 10)
    monkeypatch.setattr(index, "DEPTHS", (6,))  # so shallow that, with words, it misses many
    vectors = unit(np.random.default_rng(0).normal(size=(1400, 96)).astype(np.float32))
    queries, corpus, words = vectors[:400], None if case == "within" else vectors[400:], None
    if case == "words":  # only its rare word leads to a query's answer
        words = word_scores([f"common w{n}" for n in range(400)], [f"common w{n}" for n in range(1000)])
        words = words.of_queries(np.arange(400), 9)
    (places, scores), (exact, _) = index.search(queries, corpus, 5, words), nearest(queries, corpus, 5, words)
    recall = np.mean([len(set(a) & set(b)) / 5 for a, b in zip(places, exact, strict=True)])
    assert (0.4 if case == "words" else 0.95) <= recall + 1e-9 < 1
    assert float(re.search(r"([\d.]+)%", capsys.readouterr().err)[1]) == pytest.approx(100 * recall, abs=0.2)
    every = queries @ (queries if corpus is None else corpus).T + (words.block(np.arange(400)) if words else 0)
    np.testing.assert_allclose(scores, np.take_along_axis(every, places, 1), atol=1e-5)
    assert all(len(set(row)) == 5 for row in places)
    assert case != "within" or (places != np.arange(400)[:, None]).all()
    assert case != "words" or (places[:, 0] == np.arange(400)).all()


@pytest.mark.parametrize("within", [True, False])
def test_the_index_fills_every_list_where_most_vectors_are_equal_or_regions_are_small(within, monkeypatch):
    monkeypatch.setattr(index, "EXACT_ROWS", 100)
    monkeypatch.setattr(index, "EXACT_QUERIES", 10)
    vectors = unit(np.random.default_rng(0).normal(size=(900, 8)).astype(np.float32))
    vectors[20:] = vectors[0]
    places, scores = index.search(vectors, None if within else vectors, 30)
    assert all(len(set(row)) == 30 for row in places)
    np.testing.assert_allclose(scores, np.take_along_axis(vectors @ vectors.T, places, 1), atol=1e-5)
    assert not within or (places != np.arange(900)[:, None]).all()


def test_the_index_tells_apart_vectors_that_point_nearly_one_way(monkeypatch):
    monkeypatch.setattr(index, "EXACT_ROWS", 100)
    monkeypatch.setattr(index, "EXACT_QUERIES", 10)
    vectors = unit((1 + 0.03 * np.random.default_rng(0).normal(size=(1000, 16))).astype(np.float32))
    assert (index.search(vectors, None, 5)[0] == nearest(vectors, None, 5)[0])[:, 0].mean() > 0.95


@pytest.mark.parametrize("shared", [0, 5])
def test_the_shortlist_loses_nothing_to_rounding(shared):
    random = np.random.default_rng(0)
    vectors = unit((shared + random.normal(size=(3000, 24))).astype(np.float32))
    shortlist = Shortlist(vectors[50:])
    for query in vectors[:50]:
        words = random.random(2950, np.float32) * 0.01
        exact = vectors[50:] @ query + words
        places, scores = shortlist.nearest(query, 10, words)
        np.testing.assert_allclose(scores, np.sort(exact)[::-1][:10], atol=1e-6)
        np.testing.assert_allclose(scores, exact[places], atol=1e-6)
