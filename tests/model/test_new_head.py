"""The contract of the head table: one entry is all that a new head needs."""

import numpy as np
import pytest
import tiny
from harness import SCORES, recipe

import tercet
from tercet.recipe.heads import HEADS, HeadSpec
from tercet.workflows.export import export


class Gated(HeadSpec):
    name = "gated"

    def layers(self, hidden):
        return {"gate": (hidden, 5)}

    def width(self, hidden):
        return hidden + 5

    def features(self, ops, vectors):
        a, b = ops.halves(vectors)
        return ops.concat(ops.dropout(a + 2 * b), ops.sigmoid(ops.linear("gate", a * b)) - 1)


def test_a_registered_head_trains_saves_predicts_and_exports(checkpoint, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="projected-cosine"):
        recipe(checkpoint, SCORES, pair="gated")
    monkeypatch.setitem(HEADS, "gated", Gated())
    folder, pairs = tmp_path / "run", [(row["first"], row["second"]) for row in SCORES["dev"]]
    tercet.train(recipe(checkpoint, SCORES, pair="gated", epochs=8, out=str(folder)))
    model = tercet.load(folder, "cpu")
    assert model.task().scores["pearson"] > 0.6

    weights, task_type = model.run.weights(0), model.task().type
    assert not np.allclose(weights["heads.0.gate.weight"], np.eye(5, 32))
    a, b = (model.predictor.vectors("score", list(texts)) for texts in zip(*pairs, strict=True))
    gate = 1 / (1 + np.exp(-(a * b) @ weights["heads.0.gate.weight"].T - weights["heads.0.gate.bias"]))
    raw = np.hstack([a + 2 * b, gate - 1]) @ weights["heads.0.out.weight"][0] + weights["heads.0.out.bias"]
    wanted = task_type.mean + task_type.std * raw
    np.testing.assert_allclose(model.predict(pairs), wanted, atol=1e-4)

    data = tiny.write_csv(tmp_path / "dev.csv", SCORES["dev"])
    exported = export(folder, "onnx", tmp_path / "onnx", data=data).folder
    np.testing.assert_allclose(tercet.load(exported).predict(pairs), wanted, atol=1e-4)
    with pytest.raises(tercet.TercetError, match="nothing like the head `gated`"):
        export(folder, "sentence-transformers", tmp_path / "other", data=data)

    monkeypatch.delitem(HEADS, "gated")
    for saved in (folder, exported):
        with pytest.raises(tercet.TercetError, match="no head 'gated'"):
            tercet.load(saved, "cpu").predict(pairs)
