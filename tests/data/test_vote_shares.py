"""Votes that are learnt as shares, and row weights."""

import json
import random

import numpy as np
import pytest
import tiny
import torch
from harness import CLASSES, gradient, paused

import tercet
from tercet.data.load import load_tasks
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe

STARS = [1, 2, 3]
TEXTS = [row["text"] for row in tiny.reviews(60)]


def panel(number):
    """Four votes that mostly agree. Every tenth row is a tie."""
    usual = STARS[number % 3]
    other = STARS[(number + 1) % 3]
    against = 2 if number % 10 == 0 else int(number % 4 == 0)
    return [*[usual] * (4 - against), *[other] * against]


VOTES = [panel(number) for number in range(len(TEXTS))]
SHARES = np.array([[votes.count(star) / 4 for star in STARS] for votes in VOTES])
FORMS = {
    "list": lambda votes: votes,
    "words with gaps": lambda votes: [*map(str, votes), None, "", "?"],
    "counts": lambda votes: {star: votes.count(star) for star in set(votes)},
    "counts of any panel": lambda votes: {s: votes.count(s) * (1 + sum(votes) % 3) for s in STARS},
    "probabilities": lambda votes: {str(star): votes.count(star) / 4 for star in STARS},
    "per cent": lambda votes: {star: f"{votes.count(star) * 25}%" for star in STARS},
    "raters": lambda votes: dict(zip(random.Random(str(votes)).sample("abcdefghi", 4), votes, strict=True)),
    "one panel": lambda votes: dict(zip(["ann", "bo", "cy", "di"], votes, strict=True)),
    "printed by Python": lambda votes: repr(tuple(map(str, votes))).replace("(", "[").replace(")", "]"),
}


def loaded(cells, label="votes:votes", **keys):
    table = cells if isinstance(cells, dict) else {"votes": [c if isinstance(c, str) else json.dumps(c) for c in cells]}
    (task,) = load_tasks(Recipe(train={"text": TEXTS} | table, text="text", label=label, **keys))
    return task


def in_order(task):
    rows = task.train + task.dev
    return rows.take(np.argsort(rows.places))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_votes_gives_their_shares(form):
    task = loaded(list(map(FORMS[form], VOTES)))
    assert task.type.typed_labels == STARS
    np.testing.assert_allclose(in_order(task).votes, SHARES)
    assert (task.dev.votes.max(axis=1) > 0.5).all()  # ties are learnt, and not scored
    assert task.dev.targets.tolist() == task.dev.votes.argmax(axis=1).tolist()


def test_votes_may_be_columns_or_go_by_position():
    raters = {f"rater{place}": [votes[place] for votes in VOTES] for place in range(4)}
    counts = {name: (SHARES[:, place] * 4).astype(int).tolist() for place, name in enumerate("abc")}
    for table in (raters, counts):
        np.testing.assert_allclose(in_order(loaded(table, "+".join(table) + ":votes")).votes, SHARES)
    for lists in (SHARES, (SHARES * 4).astype(int)):
        np.testing.assert_allclose(in_order(loaded(lists.tolist())).votes, SHARES)
    np.testing.assert_allclose(in_order(loaded(SHARES[:, 0].tolist())).votes[:, 1], SHARES[:, 0])


@pytest.mark.parametrize(
    ("cell", "words"),
    [({"a": 0.9, "b": 0.8}, "add up to 1.7"), ({"a": -0.1, "b": -2.3}, "negative"), ([["a"], ["b"]], "one class")],
)
def test_what_is_no_vote_is_refused_with_its_line(cell, words):
    with pytest.raises(TercetError, match=f"line 60: .*{words}"):
        loaded([*[{"a": 0.3, "b": 0.7}] * 59, cell])


def test_a_weighted_extra_file_of_probabilities_joins_trusted_labels():
    guessed = {"text": [row["text"] for row in tiny.reviews(20, seed=5)], "p": ['{"one": 0.75, "2": 0.25}'] * 20}
    extra = {"train": guessed, "label": "p:votes", "label_map": {"one": 1}, "row_weight": 0.25}
    task = loaded([votes[0] for votes in VOTES], "votes", extra=[extra])
    own = task.train.sources == 0
    np.testing.assert_array_equal(task.learnt_targets[own], np.eye(3)[task.train.targets[own]])
    np.testing.assert_array_equal(task.learnt_targets[~own], [[0.75, 0.25, 0]] * 20)
    assert task.train.weights.mean() == pytest.approx(1)
    np.testing.assert_allclose(task.train.weights[~own], task.train.weights[0] / 4)
    assert task.dev.votes is None


def test_a_weight_of_zero_leaves_a_row_out_and_a_missing_one_is_refused():
    table = {"votes": [votes[0] for votes in VOTES], "trust": ["0", *["2"] * 59]}
    assert in_order(loaded(table, "votes", row_weight="trust")).lines.tolist() == list(range(2, 61))
    for wrong in ("", "-1", "high"):
        with pytest.raises(TercetError, match="line 1: the weight in 'trust' is"):
            loaded(table | {"trust": [wrong, *["2"] * 59]}, "votes", row_weight="trust")


def test_rows_of_weight_zero_are_not_counted_and_may_not_take_a_class_with_them():
    stars = [votes[0] for votes in VOTES]
    task = loaded({"votes": stars, "trust": [0, *[1, 2] * 29, 1]}, "votes", row_weight="trust")
    assert task.class_rows == {"1": 19, "2": 20, "3": 20}
    with pytest.raises(TercetError, match="every row whose 'votes' is '3' has the weight 0"):
        loaded({"votes": stars, "trust": [3 - star for star in stars]}, "votes", row_weight="trust")


@pytest.mark.parametrize("label", ["votes:votes", "votes.*", "votes.*:votes"])
def test_one_raters_vote_is_no_feature_of_the_label_that_holds_it(label):
    cells = [json.dumps(FORMS["one panel"](votes)) for votes in VOTES]
    table = {"votes": cells, "votes_seen": [number % 7 for number in range(60)]}
    assert [feature.column for feature in loaded(table, label).other_columns.unused()] == ["votes_seen"]
    assert loaded(table, label, features=True).input_spec.feature_columns == ["votes_seen"]


def test_later_tables_may_hold_maps_of_votes(fit, tmp_path):
    table = {"text": TEXTS, "votes": [json.dumps(FORMS["counts"](votes)) for votes in VOTES]}
    model = fit(table, text="text", label="votes:votes", epochs=1)
    new = [row["text"] for row in tiny.reviews(60, seed=7)]
    tercet.report(model, table | {"text": new}, out=tmp_path / "report.html")
    assert "54 rows of" in (tmp_path / "report.html").read_text()  # six are ties
    begun = {"text": new, "votes": table["votes"][:50] + [""] * 10}
    assert set(tercet.suggest(begun, 5, model)["text"].to_pylist()) <= set(new[50:])


def test_votes_and_weights_give_the_gradient_of_repeated_rows(checkpoint):
    names = list(tiny.WORDS)
    voted = [{"text": TEXTS[n], "label": [names[n % 3]] * (1 + n % 2) + ["pos"], "count": 2 + n % 2} for n in range(6)]
    repeated = [row | {"label": vote} for row in voted for vote in row["label"]]
    soft = paused(checkpoint, CLASSES, train=voted, label="label:votes", row_weight="count")
    hard = paused(checkpoint, CLASSES, train=repeated)
    torch.testing.assert_close(gradient(soft, range(6)), gradient(hard, range(len(repeated))))
