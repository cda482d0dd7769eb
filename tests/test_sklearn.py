import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import tiny
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer

from tercet.sklearn import TextClassifier, TextRegressor

REVIEWS, PAIRS = pd.DataFrame(tiny.reviews()), pd.DataFrame(tiny.pairs())
TEXTS = list(REVIEWS.text)


@pytest.fixture(scope="module")
def keys(checkpoint):
    return {"model": checkpoint, **tiny.QUICK}


@pytest.fixture(scope="module")
def fitted(keys):
    return TextClassifier(**keys).fit(TEXTS, REVIEWS.label)


def test_it_learns_and_reads_every_container_alike(fitted):
    assert list(fitted.classes_) == ["mid", "neg", "pos"] and fitted.score(TEXTS, REVIEWS.label) > 0.9
    expected = fitted.predict_proba(TEXTS)
    frame = REVIEWS[["text"]].set_axis(["other"], axis=1).set_axis(range(500, 660))
    for texts in (REVIEWS.text, frame, np.array(TEXTS), np.array(TEXTS)[:, None], pl.DataFrame({"a": TEXTS})):
        np.testing.assert_array_equal(fitted.predict_proba(texts), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict_proba(TEXTS), expected)
    assert fitted.predict([]).shape == (0,)


def test_a_row_with_no_text_gets_the_shares_of_the_classes(fitted):
    shares = REVIEWS.label.value_counts(normalize=True).sort_index()
    probs = fitted.predict_proba(["", None, "good great soup", np.nan])
    np.testing.assert_allclose(probs[[0, 1, 3]], [shares] * 3)
    assert list(fitted.predict([" ", "good great soup"])) == [shares.idxmax(), "pos"]


@pytest.mark.parametrize(
    "names", [["Yes", "yes", " yes"], ["1", "1.0", ""], ["a|b", "[]", "nan"], np.int8([10, -3, 2])]
)
def test_classes_come_back_exactly_as_given(keys, names):
    y = np.array(names)[REVIEWS.label.factorize()[0]]
    model = TextClassifier(**keys, class_weights={names[0]: 1.5}).fit(TEXTS, y)
    predicted = model.predict(TEXTS)
    assert list(model.classes_) == sorted(names) and predicted.dtype == y.dtype
    assert (predicted == y).mean() > 0.9


def test_many_classes_keep_their_columns_even_if_one_has_no_text(keys):
    y = np.arange(len(TEXTS)) % 12 + 2
    y[REVIEWS.label == "pos"], y[0] = 20, 0
    with pytest.warns(UserWarning, match="1 row"):
        model = TextClassifier(**keys).fit([None, *TEXTS[1:]], y)
    assert model.predict(["good great soup was here"])[0] == 20
    assert model.predict_proba(["good"])[0, 0] == 0


def test_several_labels(keys):
    y = MultiLabelBinarizer(classes=["never", *tiny.WORDS, *tiny.TOPICS]).fit_transform(REVIEWS.tags.str.split("|"))
    predicted = TextClassifier(**keys | {"epochs": 16}).fit(TEXTS, y).predict(TEXTS)
    assert predicted.dtype == y.dtype and not predicted[:, 0].any() and (predicted == y).mean() > 0.9


def test_pairs_and_scores_with_nothing_written(keys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = PAIRS[["first", "second"]]
    model = TextRegressor(**keys).fit(frame, PAIRS.score.round().astype(int))
    assert model.score(frame, PAIRS.score) > 0.7 and not list(tmp_path.iterdir())
    for same in (list(zip(PAIRS["first"], PAIRS.second, strict=True)), frame.to_numpy(), frame[["second", "first"]]):
        np.testing.assert_array_equal(model.predict(same), model.predict(frame))


@pytest.mark.filterwarnings("ignore:.*no better than")
def test_pipelines_cross_validation_and_grids(keys):
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame.text), TextClassifier(**keys))
    grid = {"textclassifier__learning_rate": np.array([1e-9, 5e-3]), "textclassifier__probe": [False]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="roc_auc", refit=False, error_score="raise")
    worse, better = search.fit(REVIEWS, REVIEWS.label == "pos").cv_results_["mean_test_score"]
    assert better > max(0.9, worse)
    errors = cross_val_score(TextRegressor(**keys), TEXTS, 100 * (REVIEWS.label == "pos"), cv=2, error_score="raise")
    assert errors.min() > 0.3


def test_parameters_and_mistakes(keys, fitted):
    assert repr(clone(TextClassifier("a-model", epochs=2))) == "TextClassifier(epochs=2, model='a-model')"
    with pytest.raises(TypeError, match="Did you mean 'epochs'"):
        TextClassifier(epoch=2)
    with pytest.raises(NotFittedError):
        clone(fitted).predict(TEXTS)
    for X, y, words in [
        (REVIEWS, REVIEWS.label, "4 columns"),
        (np.ones((160, 2)), REVIEWS.label, "numbers"),
        (TEXTS[1:], REVIEWS.label, "inconsistent"),
        (TEXTS, PAIRS.score, "continuous"),
        (TEXTS, ["a"] * 160, "at least two"),
        ("text", ["a", "b"], "not one str"),
    ]:
        with pytest.raises(ValueError, match=words):
            TextClassifier(**keys).fit(X, y)
    with pytest.raises(ValueError, match="NaN"):
        TextRegressor(**keys).fit(TEXTS[:3], [1, np.nan, 2])
    with pytest.raises(ValueError, match="2 text"):
        fitted.predict([("a", "b")])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("own", [{"probe": False}, {"learning_rate": 1e-9}], ids=["training", "probe"])
def test_sample_weight_decides_between_rows_that_disagree(keys, own):
    right = (REVIEWS.label == "pos").to_numpy()
    X, y = TEXTS * 2, np.concatenate([right, ~right])
    for weights, wanted in [([1, 0.05], right), ([0.05, 1], ~right), ([0, 7], ~right)]:
        model = TextClassifier(**keys | own).fit(X, y, sample_weight=np.repeat(weights, len(TEXTS)))
        assert (model.predict(TEXTS) == wanted).mean() > 0.75


@pytest.mark.filterwarnings("ignore")
def test_a_weighted_score_is_the_weighted_mean(keys):
    y, weights = np.repeat([0.0, 10.0], len(TEXTS)), np.repeat([3, 1], len(TEXTS))
    assert TextRegressor(**keys).fit(TEXTS * 2, y, weights).predict(TEXTS).mean() == pytest.approx(2.5, abs=0.7)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_conventions(keys):
    quick, frame, y = keys | {"epochs": 1}, REVIEWS[["text"]], REVIEWS.label == "pos"
    model = TextClassifier(**quick, class_weights={1: 3, np.False_: 2}).fit(frame, y)
    assert (list(model.feature_names_in_), model.n_features_in_) == (["text"], 1)
    assert model.model_.task().settings["class_weights"] == {"True": 3, "False": 2}
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(REVIEWS[["topic"]])
    assert not hasattr(model.fit(TEXTS, y), "feature_names_in_")
    for X, labels, more, words in [
        (pd.DataFrame({"a": range(160)}), y, {}, "numbers"),
        (REVIEWS[["text"]].assign(age=1.5), y, {}, "numbers"),
        (TEXTS, [None, *REVIEWS.label[1:]], {}, "NaN"),
        (TEXTS, [np.nan, *REVIEWS.label[1:]], {}, "NaN"),
        (TEXTS, y, {"sample_weight": -np.ones(160)}, "negative"),
        (TEXTS, y, {"sample_weight": [1, 2]}, "inconsistent"),
    ]:
        with pytest.raises(ValueError, match=words):
            TextClassifier(**quick).fit(X, labels, **more)
    with pytest.raises(ValueError, match="class_weights names"):
        TextClassifier(**quick, class_weights={"yes": 2}).fit(TEXTS, y)


@pytest.mark.filterwarnings("ignore")
def test_min_confidence_is_that_of_predict_proba_where_an_earlier_run_has_more_classes(classes_run):
    rows = REVIEWS[REVIEWS.label != "mid"]
    continued = TextClassifier(classes_run, max_steps=1).fit(rows.text, rows.label)
    sure = continued.predict_proba(TEXTS).max(axis=1)
    least = np.sort(sure)[19:21].mean()
    answers = continued.predict(TEXTS, min_confidence=least)
    assert [answer is None for answer in answers] == list(sure < least)
