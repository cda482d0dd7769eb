"""Texts that are read whole, in windows."""

import random
import runpy
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F
from harness import CLASSES, Reference, gradient, paused, trained

import tercet
from tercet.data.inputs import Inputs
from tercet.data.tokens import Tokenise, Tokenization
from tercet.inference.model import Model
from tercet.training.windows import WindowSampler

WHOLE = {"truncate": "none", "window": 12}
BRIEF = {"epochs": 3, "head_dropout": 0.0, "dropout": 0.0, "learning_rate": 1e-3, "words": False}


def haystacks(count, seed, words=120):
    """Filler, in half of which one clause of blame lies anywhere."""
    draw = random.Random(seed)
    rows = []
    for number in range(count):
        text = draw.choices(tiny.FILLER, k=draw.randint(words // 2, words))
        if number % 2:
            text.insert(draw.randrange(len(text)), "awful cold soup awful bad")
        rows.append({"text": " ".join(text), "label": ["fair", "unfair"][number % 2], "stars": number % 2 + 0.5})
    return rows


@pytest.fixture(scope="module")
def needle_model(fit):
    return fit(haystacks(96, 0), text="text", label="label", **WHOLE, max_windows=4, **BRIEF)


def test_windows_hold_every_token_with_the_prompt_and_a_short_text_is_read_as_ever():
    tokenise = Tokenise(tiny.tokenizer())
    texts = ["good soup", "", " ".join(tiny.FILLER * 3)]
    tokens = tokenise(Inputs.of(texts), Tokenization(12, prompts=("plot ",), truncate="none"))
    short, blank, *windows = (ids.tolist() for ids in np.split(tokens.ids, tokens.offsets[1:-1]))
    whole = [tiny.tokenizer().encode(f"plot {text}").ids for text in texts]
    assert [short, blank] == whole[:2]
    assert all(ids[:2] == whole[2][:2] and ids[-1] == whole[2][-1] and len(ids) <= 12 for ids in windows)
    # Neighbours share one token.
    assert windows[0][2:-1] + [token for ids in windows[1:] for token in ids[3:-1]] == whole[2][2:-1]
    assert not tokens.truncated.any()


@pytest.mark.parametrize("label", ["label", "stars"])
def test_the_gradient_is_that_of_transformers_on_each_window(checkpoint, label):
    rows = haystacks(12, 0, words=40)
    stage = paused(checkpoint, CLASSES, WHOLE, train=rows, dev=rows, label=label, scale_scores=False, max_tokens=40)
    gradient(stage, range(4))
    reference = Reference(checkpoint, stage)
    tokens = Tokenise(tiny.tokenizer())(Inputs.of(*reference.texts(range(4))), Tokenization(12, truncate="none"))
    sequences = [torch.tensor(ids)[None].long() for ids in np.split(tokens.ids, tokens.offsets[1:-1])]
    outputs = torch.cat([reference.out(reference.bert(ids).last_hidden_state.mean(1)) for ids in sequences])
    by_row = outputs.split(np.diff(tokens.row_offsets).tolist())
    if label == "stars":
        F.mse_loss(torch.cat([own.mean(0) for own in by_row]), reference.targets(range(4))).backward()
    else:
        F.cross_entropy(torch.stack([own.logsumexp(0) for own in by_row]), reference.targets(range(4))).backward()
    reference.assert_same_gradient()


def test_a_capped_draw_favours_relevant_windows_and_still_estimates_the_mean_of_all():
    tokens = Tokenise(tiny.tokenizer())(Inputs.of(["the " * 180, "the"]), Tokenization(12, truncate="none"))
    sampler = WindowSampler.of(tokens, 5)
    count = tokens.row_offsets[1]
    sampler.favour(np.array([0]), (np.arange(count) == 7).astype(float))
    values = np.random.default_rng(0).random(count + 1)
    estimates = []
    for step in range(300):
        windows, arrays = sampler.draw(np.array([0, 1]), step)
        assert len(set(windows)) == 6 and 7 in windows
        estimates.append(np.bincount(arrays["window_owners"], values[windows] * arrays["window_weights"]))
    np.testing.assert_allclose(np.mean(estimates, axis=0), [values[:count].mean(), values[count]], atol=0.02)


def test_one_clause_decides_anywhere_and_the_export_agrees(needle_model, tmp_path):
    rows = haystacks(40, 1, words=300)
    texts = [row["text"] for row in rows]
    assert needle_model.evaluate(rows).metrics["accuracy"] >= 0.95
    tercet.export(needle_model, "onnx", tmp_path / "onnx", data=rows[:4])
    wanted = needle_model.predict_proba(texts)
    np.testing.assert_allclose(tercet.load(tmp_path / "onnx").predict_proba(texts), wanted, atol=1e-4)
    alone = runpy.run_path(Path(__file__).parents[2] / "examples" / "onnx_alone.py")["load"](tmp_path / "onnx", "label")
    np.testing.assert_allclose(alone([[text] for text in texts])[1], wanted, atol=1e-4)


def test_the_report_shows_the_passage_that_decided(needle_model, tmp_path):
    rows = [
        *haystacks(6, 2),
        {"text": f"{'the was ' * 300}awful cold soup awful bad {'and that ' * 40}", "label": "fair"},
    ]
    tercet.report(needle_model, data=rows, out=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "the passage that decided" in page and "awful" in page and "the was " * 20 not in page


def test_of_several_labels_the_report_names_the_one_whose_passage_it_shows(fit, tmp_path):
    def tagged(row, number):
        praised = number % 4 < 2
        tags = ["blame"] * (row["label"] == "unfair") + ["praise"] * praised
        return {"text": row["text"] + " great film great plot" * praised, "tags": tags}

    table = [tagged(row, number) for number, row in enumerate(haystacks(64, 0, words=40))]
    model = fit(table, text="text", label="tags", **WHOLE, **BRIEF | {"epochs": 1, "probe": True})
    text = f"great film great plot {'the was ' * 30}awful cold soup awful bad"
    for labelled, wrong, shown, hidden in [
        ("blame", "praise", "great", "awful"),
        ("praise", "blame", "awful", "great"),
    ]:
        tercet.report(model, data=[{"text": text, "tags": [labelled]}], out=tmp_path / f"{wrong}.html")
        page = (tmp_path / f"{wrong}.html").read_text()
        assert f"the passage for <bdi>{wrong}</bdi>" in page and shown in page and hidden not in page


@pytest.mark.parametrize(
    "keys",
    [
        {"seeds": 2},
        {"freeze": True, "probe": True},
        {"frozen_layers": 1, "epochs": 2, "label": ["label", "stars"], "probe": True},
        {"smart": "noise", "pretrain_epochs": 1, "unlabelled": [row["text"] for row in haystacks(8, 3, words=40)]},
    ],
    ids=["ensemble", "frozen", "lower layers", "methods"],
)
def test_the_dev_outputs_are_the_predictors(checkpoint, keys):
    dev = haystacks(6, 1, words=40)
    run = trained(
        checkpoint, CLASSES, WHOLE, {"epochs": 1}, keys, train=haystacks(12, 0, words=40), dev=dev, max_windows=3
    )
    predictor = Model(run, "cpu").predictor
    for name in run.manifest.tasks:
        outputs = predictor.outputs(name, Inputs.of([row["text"] for row in dev]))
        np.testing.assert_allclose(run.rows(name)["outputs"], outputs, atol=1e-5)
