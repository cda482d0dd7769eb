import numpy as np
import pytest
import searches
import torch
import torch.nn.functional as F
from harness import CLASSES, Reference, assert_same_weights, gradient, paused, planned, stop_at, trained

import tercet
from tercet.errors import Interrupted, TercetError
from tercet.training.methods import alike_batches, negatives

FAQ = searches.faq(24)
SEARCH = {"train": FAQ, "dev": searches.pairs(12, seed=1), "retrieval": True}
TEXT = ["question", "answer", "wrong"]


def plain_loss(reference, rows, table, reranks=False):
    """One query at a time, from strings."""

    def same(text):
        return " ".join(text.lower().split())

    def logit(query, text):
        return 20 * F.cosine_similarity(reference.vectors([query]), reference.vectors([text]))[0]

    def allowed(query, text):
        known = [{same(row["question"]), same(row["answer"])} for row in table]
        return text and same(query) != same(text) and {same(query), same(text)} not in known

    total, batch = 0, [table[row] for row in rows]
    for row in batch:
        query, answer = row["question"], row["answer"]
        texts = {same(text) for other in batch for text in (other["answer"], other["wrong"]) if allowed(query, text)}
        total -= torch.stack([logit(query, text) for text in [answer, *texts]]).log_softmax(0)[0]
        if reranks and allowed(query, row["wrong"]):
            total -= reference.out(reference.vectors([query] * 2, [answer, row["wrong"]]))[:, 0].log_softmax(0)[0]
    return total / len(batch)


@pytest.mark.parametrize(("pair", "max_tokens"), [("cosine", 2048), ("cosine", 40), ("cross", 60)])
def test_the_gradient_is_that_of_a_plain_statement_however_the_batch_is_split(pair, max_tokens, checkpoint):
    table = [dict(row) for row in FAQ]
    table[1]["question"] = table[0]["question"].upper()  # a second answer to one query
    table[2]["answer"] = table[0]["answer"] + " "  # a second query for one answer
    table[20] |= {"question": table[3]["question"], "answer": table[4]["wrong"]}  # known only outside the batch
    table[4]["answer"], table[3]["wrong"] = table[2]["question"], ""
    stage = paused(checkpoint, SEARCH, train=table, text=TEXT, pair=pair, negatives=0, max_tokens=max_tokens)
    (loss,), _ = gradient(stage, range(5))
    reference = Reference(checkpoint, stage)
    expected = plain_loss(reference, range(5), table, pair == "cross")
    expected.backward()
    assert loss.item() == pytest.approx(expected.item(), abs=1e-4)
    ours = stage.network.encoder.layers[0].parameters()
    theirs = reference.bert.encoder.layer[0].parameters()
    norms = [torch.cat([p.grad.flatten() for p in part]).sort().values for part in (ours, theirs)]
    torch.testing.assert_close(*norms, atol=2e-4, rtol=1e-3)
    if pair == "cross":
        reference.assert_same_gradient(2e-4)


def test_a_text_that_recurs_in_a_batch_is_encoded_once(checkpoint):
    table = [row | {"answer": FAQ[n % 3]["answer"]} for n, row in enumerate(FAQ)]
    objective = paused(checkpoint, SEARCH, train=table, text=TEXT[:2]).objective
    lengths = objective.packed(np.arange(8), np.arange(8)).lengths.reshape(8, 2)
    assert (lengths[:, 0] > 1).all() and (lengths[:, 1] > 1).tolist() == [n < 3 for n in range(8)]


@pytest.mark.parametrize("rows_an_answer", [1, 2, 40])
def test_an_epoch_has_every_row_once_beside_rows_with_alike_answers(rows_an_answer):
    random = np.random.default_rng(0)
    topics = np.arange(48) % 6
    vectors = np.eye(6)[topics] + random.normal(0, 0.05, (48, 6))
    answers = np.arange(48).repeat(rows_an_answer)
    order = alike_batches.AlikeOrder(answers, vectors)
    first, second = order(random), order(random)
    assert sorted(first) == list(range(len(answers))) and first.tolist() != second.tolist()
    runs = answers[first].reshape(-1, 8)
    assert np.mean([len(set(topics[run])) == 1 for run in runs]) > 0.8
    assert np.mean([len(set(run)) >= 4 for run in runs]) > 0.9


def test_training_draws_its_batches_by_the_answers_vectors(checkpoint):
    stage = paused(checkpoint, SEARCH, train=searches.pairs(64), batch_size=8)
    answers = F.normalize(Reference(checkpoint, stage).vectors([row["answer"] for row in searches.pairs(64)])).detach()
    distances = torch.cdist(answers, answers)
    within = [distances[rows][:, rows].sum() / (8 * 7) for [(_, rows)] in stage.schedule.epoch(0)]
    assert np.mean(within) < 0.9 * distances.sum() / (64 * 63)


def test_mined_negatives_are_the_best_that_are_clearly_under_the_answer(checkpoint, monkeypatch):
    monkeypatch.setattr(negatives, "WORDS", 0)
    monkeypatch.setattr(negatives, "MARGIN", 0.01)
    stage = paused(checkpoint, SEARCH, text=TEXT[:2], negatives=1)
    reference, texts = Reference(checkpoint, stage), stage.objective.texts
    queries, answers = (
        F.normalize(reference.vectors(column)).detach().numpy() for column in reference.texts(range(24))
    )
    cosines = queries @ answers.T
    under = np.where(cosines < cosines.diagonal()[:, None] - 0.01, cosines, -9)
    has = under.max(1) > -9
    assert has.sum() > 12 and (under.argmax(1) != cosines.argmax(1)).any()
    np.testing.assert_equal(texts[has, 1], texts[under.argmax(1)[has], 0])


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"smart": "noise"}, "smart acts"),
        ({"bregman": 1}, "bregman acts"),
        ({"freeze": True}, "Drop freeze"),
        ({"pair": "joined"}, "add a reranker"),
        ({"seeds": 2}, 'ensemble = "weights"'),
        ({"label": "wrong"}, "does not say which pairs match"),
        ({"pair": "cross", "negatives": 0, "text": TEXT[:2]}, "learns from negatives"),
    ],
)
def test_what_retrieval_cannot_do_is_refused(keys, said, checkpoint):
    with pytest.raises(TercetError, match=said):
        planned(checkpoint, SEARCH, **keys)


def test_it_shares_an_encoder_and_resumes_to_the_same_run(fit, tmp_path):
    recipe = {"tasks": {"search": SEARCH | {"pair": "cross", "negatives": 1}, "sentiment": CLASSES}}
    whole = fit(tercet.Recipe(**recipe), epochs=2)
    with stop_at(4), pytest.raises(Interrupted):
        fit(tercet.Recipe(**recipe), epochs=2, out=tmp_path)
    resumed = fit(tercet.Recipe(**recipe), epochs=2, out=tmp_path, resume=True)
    assert_same_weights(whole.run, resumed.run)
    assert len(whole.run.manifest.members) == 1 and resumed.result.to_json() == whole.result.to_json()


def test_training_that_does_harm_is_undone_in_the_refit_too(fit):
    rows = searches.pairs(100)
    earlier = fit(rows, retrieval=True, epochs=4)
    others = searches.pairs(100, seed=5)
    harmed = fit(others, retrieval=True, model=earlier, epochs=1, learning_rate=0.5, refit=True)
    assert harmed.task().type.tuned == 0 and harmed.task().rivals["vectors"] == harmed.task().rivals["untuned"]
    assert_same_weights(earlier.run, harmed.run)


def test_training_with_no_clear_gain_is_halved(checkpoint, monkeypatch):
    whole = trained(checkpoint, SEARCH, dev=searches.pairs(40, seed=1), epochs=4)
    monkeypatch.setattr("tercet.metrics.intervals.Groups.shifts", lambda groups, name, ranks, most: 100 * ranks[:, 0])
    half = trained(checkpoint, SEARCH, dev=searches.pairs(40, seed=1), epochs=4)
    assert [run.manifest.tasks["retrieval"].type.tuned for run in (whole, half)] == [1, 0.5]
    for name, first in tercet.load(checkpoint).run.weights(0).items():
        np.testing.assert_allclose(half.weights(0)[name], (first + whole.weights(0)[name]) / 2, atol=1e-6)


def test_a_refit_that_goes_on_is_halved_once(checkpoint, monkeypatch):
    keys = {"dev": searches.pairs(40, seed=1), "epochs": 4, "refit": "continue"}
    whole = trained(checkpoint, SEARCH, keys)
    monkeypatch.setattr("tercet.metrics.intervals.Groups.shifts", lambda groups, name, ranks, most: 100 * ranks[:, 0])
    half = trained(checkpoint, SEARCH, keys)
    for name, first in tercet.load(checkpoint).run.weights(0).items():
        np.testing.assert_allclose(half.weights(0)[name], (first + whole.weights(0)[name]) / 2, atol=1e-6)


def test_a_search_on_an_encoder_of_its_own_is_drawn_back_as_if_alone(checkpoint, monkeypatch):
    monkeypatch.setattr("tercet.metrics.intervals.Groups.shifts", lambda groups, name, ranks, most: 100 * ranks[:, 0])
    alone = trained(checkpoint, tasks={"search": SEARCH})
    apart = trained(checkpoint, tasks={"search": SEARCH, "label": CLASSES}, groups="apart")
    assert apart.manifest.tasks["search"].type.tuned < 1
    np.testing.assert_equal(apart.weights(0), alone.weights(0))
