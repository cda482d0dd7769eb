"""The model of a whole text's words, and its blend with the encoder."""

import random

import numpy as np
import pytest
import tiny
from safetensors.numpy import load_file
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression

import tercet
from tercet.data.inputs import Inputs
from tercet.data.rows import Rows
from tercet.data.task_types import Multiclass, Regression
from tercet.metrics.blending import Blender
from tercet.shallow.model import Linear
from tercet.shallow.ngrams import Ngrams, hashed

FILLER = [word for words in tiny.TOPICS.values() for word in words]


def long_rows(count, seed):
    """The word that decides lies in the middle, where an encoder of 16 tokens never looks."""
    draw = random.Random(seed)
    rows = []
    for number in range(count):
        label = draw.choice(["pos", "neg"])
        words = [*draw.choices(FILLER, k=10), draw.choice(tiny.WORDS[label]), *draw.choices(FILLER, k=10)]
        rows.append({"text": f"{' '.join(words)} client{number}", "label": label})
    return rows


def test_the_vectors_are_scikit_learns_tfidf():
    seen = [row["text"].upper() + "  ünï!" for row in tiny.reviews(30)]
    unseen = [row["text"] + " unknown" for row in tiny.reviews(9, seed=1)] + ["", "?"]
    ngrams, vectors = Ngrams.learnt(Inputs.of(seen), np.arange(30))
    oracles = [
        TfidfVectorizer(token_pattern=r"\w+|\S", ngram_range=(1, 2), sublinear_tf=True).fit(seen),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True).fit(seen),
    ]
    wanted = sum(oracle.transform(unseen) @ oracle.transform(seen).T for oracle in oracles)
    np.testing.assert_allclose((ngrams.vectors(Inputs.of(unseen)) @ vectors.T).toarray(), wanted.toarray(), atol=1e-5)


def rows_of(targets):
    return Rows.of(Inputs.of([f"row {number}" for number in range(len(targets))]), targets)


def test_the_weights_are_the_likeliest_and_never_negative():
    draw = np.random.default_rng(0)
    parts = draw.normal(size=(3, 2000))
    signal = np.array([0.5, 1.5, -0.5]) @ parts
    scores = (signal + draw.normal(size=2000)).astype(np.float32)
    wanted = LinearRegression(fit_intercept=False, positive=True).fit(parts.T, scores).coef_
    found = Blender(Regression(), np.zeros(1), parts[:, :, None], rows_of(scores)).weights()
    np.testing.assert_allclose(found, wanted, atol=0.01)
    assert found[2] == 0

    classes = (draw.random(2000) < expit(signal)).astype(np.int64)
    wanted = LogisticRegression(C=1e6, fit_intercept=False).fit(parts[:2].T, classes).coef_[0]
    logits = np.stack([np.zeros((2, 2000)), parts[:2]], axis=2)
    found = Blender(Multiclass(["a", "b"]), np.zeros(2), logits, rows_of(classes)).weights()
    np.testing.assert_allclose(found, wanted, atol=0.02)


def test_no_row_is_scored_under_weights_that_it_chose():
    draw = np.random.default_rng(0)
    parts = np.abs(draw.normal(size=(2, 40, 1)))
    scores = parts.sum(axis=0)[:, 0].astype(np.float32)
    before = Blender(Regression(), np.zeros(1), parts, rows_of(scores)).cross_fitted()
    scores[0] += 9
    after = Blender(Regression(), np.zeros(1), parts, rows_of(scores)).cross_fitted()
    assert after[0] == before[0] and (after != before).sum() == 32


def test_a_row_counts_as_its_weight_says():
    texts = Inputs.of([f"{word} {number}" for word in ("up", "down") for number in range(20)])
    rows = Rows.of(texts, np.tile([0, 1], 20))
    for trusted, wanted in (
        (np.arange(40) % 2 == (np.arange(40) < 20), 1),
        (np.arange(40) % 2 != (np.arange(40) < 20), 0),
    ):
        rows.weights[:] = np.where(trusted, 10, 1)
        outputs = Linear.fitted(Multiclass(["a", "b"]), rows).outputs(Inputs.of(["up", "down"]))
        assert outputs.argmax(axis=1).tolist() == [wanted, 1 - wanted]


@pytest.fixture(scope="module")
def blended(fit):
    return fit(long_rows(120, 0), text="text", label="label", max_length=16, epochs=1)


def test_long_texts_get_the_words_unasked(blended):
    new = long_rows(50, 1)
    assert blended.predict([row["text"] for row in new]) == [row["label"] for row in new]
    result = blended.result.tasks["label"]
    assert result.metrics["accuracy"] == 1 and result.rivals["encoder"]["accuracy"] < 0.8


def test_the_export_answers_alike_and_knows_no_word_of_a_single_text(blended, tmp_path):
    folder = tercet.export(blended, out=tmp_path / "export", data=long_rows(20, 1)).folder
    texts = [row["text"] for row in long_rows(9, 2)]
    np.testing.assert_allclose(tercet.load(folder).predict_proba(texts), blended.predict_proba(texts), atol=1e-4)
    terms = load_file(folder / "member-1.safetensors")["phrases.terms"]
    assert np.isin(hashed(FILLER), terms).all()
    assert not np.isin(hashed([f"client{number}" for number in range(120)]), terms).any()


def test_words_that_add_nothing_are_left_out(fit):
    rows = [{"text": chr(0x4E00 + number), "label": number % 2} for number in range(60)]
    model = fit(rows, text="text", label="label", words=True, max_steps=1)
    assert len(model.run.manifest.members) == 1 and not model.task().blend
