"""`match --clusters` advises deleting a row only on evidence about its whole text, and keeps large groups whole."""

import re
from itertools import combinations, permutations

import numpy as np
import pytest
import tiny

import tercet
from tercet.checkpoints import language
from tercet.matching.grouping import group
from tercet.neighbours.nearest import nearest, unit

NOTICE = "this was really the usual soup and " * 12  # longer than the tiny encoder reads


class Angles:
    """A judge of unit vectors, which counts the pairs that it compares."""

    all_pairs = 12

    def __init__(self, vectors, least, top_k):
        self.vectors = vectors.astype(np.float32)
        self.least = least
        self.top_k = top_k
        self.compared = 0

    def candidates(self, texts):
        places, _ = nearest(self.vectors[texts], None, self.top_k)
        return np.unique(np.sort([texts.repeat(places.shape[1]), texts[places.ravel()]], axis=0), axis=1)

    def strengths(self, left, right):
        self.compared += len(left)
        cosines = (self.vectors[left] * self.vectors[right]).sum(axis=1)
        return np.where(cosines >= self.least, cosines, -np.inf)


def on_a_circle(angles):
    return np.column_stack([np.cos(angles), np.sin(angles)])


def clusters(model, texts, **keys):
    return tercet.match(model, texts, clusters=True, encoder="own", **keys)["cluster"].to_pylist()


def test_a_chain_of_near_texts_is_not_one_group():
    judge = Angles(on_a_circle(np.array([0, 0.05, 0.11, 0.18, 0.2, 0.9])), np.cos(0.1), 10)
    assert group(6, judge).tolist() == [0, 0, 2, 2, 2, 5]


@pytest.mark.parametrize("seed", range(12))
def test_every_text_matches_the_first_of_its_group_and_in_a_small_group_every_other(seed):
    random = np.random.default_rng(seed)
    vectors = unit(random.normal(size=(300, random.integers(2, 6))))
    judge = Angles(vectors, random.uniform(0.6, 0.99), random.integers(1, 12))
    firsts = group(300, judge)
    matches = vectors @ vectors.T >= judge.least - 1e-6
    assert matches[np.arange(300), firsts].all() and len(set(firsts)) < 290
    for first in set(firsts):
        members = np.flatnonzero(firsts == first)
        assert members[0] == first
        assert len(members) > judge.all_pairs or matches[np.ix_(members, members)].all()


@pytest.mark.parametrize("top_k", [1, 3, 10])
@pytest.mark.parametrize("spread", ["even", "shrinking", "none"])
def test_large_groups_stay_whole_however_few_the_candidates(top_k, spread):
    random = np.random.default_rng(0)
    truth = random.choice(4, 1500, p=[0.7, 0.2, 0.09, 0.01])
    sizes = {
        "even": np.full(1500, 0.2),
        "shrinking": np.linspace(0.2, 0, 1500),
        "none": np.zeros(1500),
    }
    vectors = unit(np.eye(64)[truth] + sizes[spread][:, None] * unit(random.normal(size=(1500, 64))))
    judge = Angles(vectors, 0.8, top_k)
    assert group(1500, judge).tolist() == [truth.tolist().index(own) for own in truth]
    assert judge.compared < 1500 * (2 * top_k + 15)


@pytest.mark.parametrize("shape", ["chain", "cloud"])
def test_texts_that_only_partly_match_take_no_more_comparisons(shape):
    if shape == "chain":  # each text's nearest is the one before it
        angles = np.linspace(0.002, 0.003, 2000).cumsum()
        judge = Angles(on_a_circle(angles), np.cos(0.004), 10)
    else:  # half of all pairs match
        judge = Angles(unit(np.random.default_rng(0).normal(size=(2000, 32))), 0, 10)
    group(2000, judge)
    assert judge.compared < 2000 * 100


@pytest.mark.parametrize("run", ["classes_run", "scores_run"])
def test_what_the_model_did_not_read_is_no_evidence(run, request, capsys):
    unlike = [
        *("lovely 😍", "lovely 🤮", "lovely"),
        *("ขอเปลี่ยนที่อยู่", "บัตรของฉันหาย"),
        *(NOTICE + ending for ending in ("good", "bad", "cold")),
        *("the cáke", "the càke"),  # the tokenizer drops accents, and gives no unknown token for them
    ]
    alike = ["really lovely 😍", "ขอเปลี่ยนที่อยู่ ", NOTICE.upper() + "bad", "fine"]
    found = clusters(request.getfixturevalue(run), unlike + alike, min_score=-100, **pair_keys(run))
    assert found == [*range(1, 11), 1, 4, 7, 3]
    assert "reads only part of 10 texts" in capsys.readouterr().err


def pair_keys(run):
    return {"same": "high"} if run == "scores_run" else {}


def test_a_pair_that_is_cut_is_no_match(scores_run, capsys):
    texts = ["the soup " * 20 + ending for ending in ("good", "bad")]
    assert clusters(scores_run, texts, min_score=-100, same="high") == [1, 2]
    assert "not counted as duplicates: 1 pair" in capsys.readouterr().err


def test_a_pair_task_scores_few_pairs_a_text_and_says_how_many(scores_run, monkeypatch, capsys):
    model = tercet.load(scores_run)
    texts = [" ".join(words) for words in combinations(tiny.FILLER, 4)]
    scored = []
    read = model.predictor.read

    def counting(inputs, *given):
        scored.append(len(inputs) if inputs.is_pair else 0)
        return read(inputs, *given)

    monkeypatch.setattr(model.predictor, "read", counting)
    assert set(clusters(model, texts, min_score=-100, same="high")) == {1}
    said = re.search(r"Re-scored ([\d,]+) pairs in all", capsys.readouterr().err)
    assert int(said[1].replace(",", "")) == sum(scored) < 15 * len(texts)


def test_the_limits_on_candidates_hold(classes_run):
    texts = [row["text"] for row in tiny.reviews(20, seed=4)]
    assert len(set(clusters(classes_run, texts, min_score=-1, top_k=1))) == 1
    assert len(set(clusters(classes_run, texts, min_score=-1, max_pairs=1))) == 19
    assert len(set(clusters(classes_run, texts, min_score=-1, min_cosine=1.01))) == 20


@pytest.mark.parametrize("listed", [0, 1000])
def test_listing_every_match_and_searching_in_rounds_both_find_the_groups(classes_run, checkpoint, monkeypatch, listed):
    monkeypatch.setitem(language.ENGLISH, False, checkpoint)
    monkeypatch.setattr("tercet.matching.judges.MATCHES_A_TEXT", listed)
    families = [("good", "soup", "today", "here"), ("awful", "plot", "again", "really")]
    texts = [" ".join(order) + ending for words in families for order in permutations(words) for ending in ("", " 😍")]
    found = tercet.match(classes_run, texts, clusters=True, min_score=0.999, encoder="words", top_k=1)
    assert found["cluster"].to_pylist() == [1, 2] * 24 + [3, 4] * 24
