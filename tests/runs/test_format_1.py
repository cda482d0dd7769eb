"""A kept run of format 1 and its ONNX export, which every later version must open with the same predictions."""

import json
from pathlib import Path

import numpy as np
import pytest

import tercet

FOLDER = Path(__file__).with_name("format-1")


@pytest.mark.parametrize("folder", ["format-1", "format-1-onnx"])
@pytest.mark.parametrize("task", ["classes", "labels", "cross", "joined", "cosine"])
def test_it_predicts_as_it_did(task, folder):
    model = tercet.load(FOLDER.with_name(folder), "cpu")
    kept = json.loads(FOLDER.with_suffix(".json").read_text())[task]
    found = model.predict(kept["inputs"], task)
    if "probabilities" in kept:
        assert found == kept["predictions"]
        np.testing.assert_allclose(model.predict_proba(kept["inputs"], task), kept["probabilities"], atol=1e-4)
    else:
        np.testing.assert_allclose(found, kept["predictions"], atol=1e-4)
    saved = model.tasks[task].scores
    assert {name: model.result.tasks[task].metrics[name] for name in saved} == pytest.approx(saved)
