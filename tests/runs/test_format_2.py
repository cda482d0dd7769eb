"""A kept run of format 2 and its ONNX export: a calibrated classifier, and a search that was stored as a regression."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import tercet

HERE = Path(__file__).parent


@pytest.mark.parametrize("folder", ["format-2", "format-2-onnx"])
def test_it_answers_as_it_did(folder):
    assert json.loads((HERE / folder / "run.json").read_text())["format"] == 2
    model = tercet.load(HERE / folder, "cpu")
    found = runpy.run_path(str(HERE / "make_format_2.py"))["answers"](model)
    kept = json.loads((HERE / "format-2.json").read_text())
    for key in ("predictions", "found"):
        assert found[key] == kept[key]
    for key in ("probabilities", "novelty", "scores"):
        np.testing.assert_allclose(found[key], kept[key], rtol=1e-3, atol=1e-4)
    assert model.task("classes").rule.target == 0.8
    assert model.result.tasks["search"].metrics == pytest.approx(model.tasks["search"].scores)
