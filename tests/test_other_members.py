"""A member that is not an encoder joins a run by one class and one entry, and then works in every interface."""

import dataclasses
import inspect
import json

import numpy as np
import pytest
import tiny
from fastapi.testclient import TestClient

import tercet
from tercet.inference.members import Reading
from tercet.inference.options import PredictOptions
from tercet.inference.predictor import MEMBER_TYPES
from tercet.runs.manifest import Member
from tercet.runs.run import Run, open_run
from tercet.serving.access import Access, Limits
from tercet.serving.app import create_app
from tercet.serving.shapes import PredictRequest
from tercet.workflows.predict import predict_table

TEXTS = ["good", "a bad and very long story", "plain soup"]
SLOPES = np.array([0.3, -0.2, 0.1], np.float32)


class Lengths:
    """Logits from a text's length."""

    budget = 1_000_000
    arithmetic = "numpy"

    def __init__(self, run, tokenise, runtime):
        place = next(place for place, member in enumerate(run.manifest.members) if member.type == "lengths")
        self.slopes = run.weights(place)["slopes"]

    def read(self, inputs, request, progress):
        lengths = np.array([len(text) for (text,) in inputs.rows()], np.float32)
        outputs = dict.fromkeys(request.outputs, lengths[:, None] * self.slopes)
        return Reading(np.zeros(len(inputs), np.int64), np.zeros(len(inputs), bool), outputs)


@pytest.fixture
def blended(classes_run, tmp_path, monkeypatch):
    """The folder of a run with such a member at three times its encoder's weight, and its right probabilities."""
    monkeypatch.setitem(MEMBER_TYPES, "lengths", Lengths)
    run = open_run(classes_run)
    members = [*run.manifest.members, Member(type="lengths", weight=3, tasks=["label"], seed=0)]
    manifest = run.manifest.model_copy(update={"members": members})
    weights = [run.weights(0), {"slopes": SLOPES}]
    both = Run(manifest, run.tokenizer_json, None, weights, {"label": run.rows("label")}, run.novelty_statistics)
    tercet.Model(both).save(tmp_path / "blended")

    alone = tercet.load(classes_run)
    temperature = alone.task().type.temperature
    logits = np.log(alone.predict_proba(TEXTS)) / 4 + 3 / 4 * np.outer(list(map(len, TEXTS)), SLOPES) / temperature
    return tmp_path / "blended", np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def test_python_and_the_onnx_export_blend_the_members(blended):
    folder, wanted = blended
    for model in (tercet.load(folder), tercet.load(tercet.export(folder).folder)):
        np.testing.assert_allclose(model.predict_proba(TEXTS), wanted, atol=1e-4)
        assert np.isfinite(model.novelty(TEXTS)).all() and model.embed(TEXTS).shape[0] == 3


def test_the_command_line_and_the_server_blend_the_members(blended, cli, tmp_path):
    folder, wanted = blended
    table = tiny.write_csv(tmp_path / "new.csv", [{"text": text} for text in TEXTS])
    rows = json.loads(cli("predict", folder, table, "--json").out)["rows"]
    np.testing.assert_allclose([row["label_confidence"] for row in rows], wanted.max(axis=1), atol=1e-4)
    with TestClient(create_app(tercet.load(folder), Limits(), Access()), base_url="http://localhost") as client:
        answers = client.post("/predict", json={"inputs": [[text] for text in TEXTS]}).json()
    np.testing.assert_allclose([answer[0]["score"] for answer in answers], wanted.max(axis=1), atol=1e-4)


def test_a_member_of_an_unknown_type_asks_for_an_upgrade(blended, monkeypatch):
    monkeypatch.delitem(MEMBER_TYPES, "lengths")
    with pytest.raises(tercet.TercetError, match="Upgrade Tercet"):
        tercet.load(blended[0])


def test_no_interface_lacks_an_option_of_prediction():
    options = {field.name for field in dataclasses.fields(PredictOptions)}
    assert options <= set(inspect.signature(predict_table).parameters)
    assert options <= set(PredictRequest.model_fields)
    assert options <= {*inspect.signature(tercet.Model.predict).parameters, *vars(tercet.Model)}


def test_the_server_takes_the_options_of_python(classes_run):
    model = tercet.load(classes_run)
    least = float(np.sort(model.predict_proba(TEXTS).max(axis=1))[:2].mean())
    body = {"inputs": [[text] for text in TEXTS], "top_k": 2, "min_confidence": least, "novelty": True}
    with TestClient(create_app(model, Limits(), Access()), base_url="http://localhost") as client:
        answers = client.post("/predict", json=body).json()
        assert client.post("/predict", json=body | {"min_confidence": 2}).status_code == 422
    assert [len(answer) for answer in answers] == [2, 2, 2]
    unsure = [answer is None for answer in model.predict(TEXTS, min_confidence=least)]
    assert [answer[0]["abstain"] for answer in answers] == unsure and sum(unsure) == 1
    np.testing.assert_allclose([answer[0]["novelty"] for answer in answers], model.novelty(TEXTS), rtol=1e-4)
